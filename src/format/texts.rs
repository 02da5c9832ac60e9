//! Reads text that the header leaves out: global attributes, and variables of strings.
//!
//! Only some files need them for their times or labels. Global attributes such as `history` also differ from
//! file to file, so keeping them would cost memory for each file.

use super::open_file::OpenFile;
use super::reader::Reader;
use super::refusal::Refusal;
use super::{classic, hdf5};
use crate::layout::{Attribute, Format};
use crate::{Error, Result};

/// The length that a string is padded to if it holds a time. No time is longer.
pub(crate) const STRING_ROW_BYTES: usize = 64;

/// What libnetcdf keeps in the root group for itself, and does not show.
const HIDDEN_GLOBAL_ATTRIBUTES: [&str; 2] = ["_NCProperties", "_nc3_strict"];

impl OpenFile {
    /// The global attributes that libnetcdf shows, sorted by name.
    pub fn shown_global_attributes(&self) -> Result<Vec<(String, Attribute)>> {
        let mut attributes = self.global_attributes(|_| true)?;
        attributes.retain(|(name, _)| !HIDDEN_GLOBAL_ATTRIBUTES.contains(&&**name));
        attributes.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(attributes)
    }

    /// The global text attributes whose names are wanted, each as its name and its text.
    ///
    /// No value depends on them, so a file whose attributes cannot be parsed has none.
    pub fn global_texts(&self, is_wanted: fn(&str) -> bool) -> Result<Vec<(String, String)>> {
        let attributes = match self.global_attributes(is_wanted) {
            Err(Error::Damaged { .. } | Error::Unsupported { .. }) => Vec::new(),
            outcome => outcome?,
        };
        let as_text = |(name, value): (String, Attribute)| match value {
            Attribute::Text(text) if is_wanted(&name) => Some((name, text)),
            _ => None,
        };
        Ok(attributes.into_iter().filter_map(as_text).collect())
    }

    /// The result may hold attributes that are not wanted, too.
    pub fn global_attributes(
        &self,
        is_wanted: fn(&str) -> bool,
    ) -> Result<Vec<(String, Attribute)>> {
        let path = &self.file.path;
        if let Some(store) = &self.parsers.zarr {
            return store.root_attributes();
        }
        if let Format::Classic(version) = self.file.header.format {
            return classic::read_global_attributes(path, &*self.parsers.handle, version);
        }
        match self.parsers.hdf5().and_then(|parser| hdf5::read_root_attributes(parser, is_wanted)) {
            Ok(attributes) => Ok(attributes),
            Err(Refusal::Fault(error)) => Err(error),
            // libnetcdf is given only a file that was checked for it, as one on the library path was.
            Err(Refusal::Unrecognised(_)) if self.is_on_library_path() => {
                self.parsers.library()?.global_attributes(path, is_wanted)
            }
            Err(Refusal::Unrecognised(reason)) => Err(Error::unsupported(
                path,
                format!("its global attributes cannot be read: {reason}"),
            )),
        }
    }

    /// The strings of a variable, each up to its first NUL.
    pub fn strings(&self, index: usize) -> Result<Vec<Vec<u8>>> {
        let variable = &self.file.header.variables[index];
        let unreadable = |reason: &str| self.file.unreadable(variable, reason);
        if self.file.header.format != Format::Netcdf4 {
            return Err(unreadable("ncfeed reads strings only from NetCDF-4 and HDF5 files"));
        }
        match self.parsers.hdf5().and_then(|parser| hdf5::read_strings(parser, variable)) {
            Ok(strings) => Ok(strings),
            Err(Refusal::Fault(error)) => Err(error),
            Err(Refusal::Unrecognised(reason)) => Err(unreadable(&reason)),
        }
    }

    fn is_on_library_path(&self) -> bool {
        self.file.reader != Reader::Direct
            && !self.file.header.variables.iter().any(|variable| variable.is_direct())
    }

    /// The strings of a variable, each padded with NULs to [`STRING_ROW_BYTES`]. A longer one is left empty.
    pub fn string_rows(&self, index: usize) -> Result<Vec<u8>> {
        let variable = &self.file.header.variables[index];
        if self.file.is_zarr_store() {
            return Err(self.file.unreadable(variable, "ncfeed reads no strings of a Zarr store"));
        }
        let parser = self.parsers.hdf5();
        match parser.and_then(|parser| hdf5::read_string_rows(parser, variable, STRING_ROW_BYTES)) {
            Ok(rows) => Ok(rows),
            Err(Refusal::Fault(error)) => Err(error),
            Err(Refusal::Unrecognised(reason)) => {
                let fault = format!("the strings of {} cannot be read: {reason}", variable.name);
                Err(Error::unsupported(&self.file.path, fault))
            }
        }
    }
}
