//! What the scan found out about a file: its header, and the version that the header belongs to.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::reader::Reader;
use super::saved_tables::SavedTables;
use super::{libnetcdf, limits};
use crate::layout::{Format, Header, Route, Variable};
use crate::store::{FileLocation, FileVersion, Store, is_url};
use crate::{DType, Error, Result};

/// It keeps no descriptor, because a series may have more files than a process may open.
#[derive(Debug)]
pub(crate) struct FileMetadata {
    /// See [`FileLocation`].
    pub path: PathBuf,
    pub absolute: PathBuf,
    pub header: Header,
    pub reader: Reader,
    /// The version that was scanned.
    pub version: FileVersion,
    pub store: Arc<dyn Store>,
    /// Whether the file may have another time of modification, if all else is as scanned.
    pub(super) allows_touched: bool,
    /// Set if the file is listed in an index.
    pub saved_tables: OnceLock<SavedTables>,
}

impl FileMetadata {
    pub fn new(
        location: FileLocation,
        header: Header,
        reader: Reader,
        version: FileVersion,
        allows_touched: bool,
    ) -> Self {
        let FileLocation { path, absolute, store } = location;
        let saved_tables = OnceLock::new();
        Self { path, absolute, header, reader, version, store, allows_touched, saved_tables }
    }

    pub fn location(&self) -> FileLocation {
        let store = Arc::clone(&self.store);
        FileLocation { path: self.path.clone(), absolute: self.absolute.clone(), store }
    }

    pub fn is_remote(&self) -> bool {
        is_url(&self.absolute)
    }

    /// The stored type of a variable, which must be numeric.
    pub fn numeric_type(&self, variable: &Variable) -> Result<DType> {
        variable.dtype.ok_or_else(|| match &variable.route {
            Route::Unreadable { reason } => self.unreadable(variable, reason),
            _ => Error::NotNumeric { path: self.path.clone(), name: variable.name.clone() },
        })
    }

    pub(super) fn unreadable(&self, variable: &Variable, reason: &str) -> Error {
        Error::unsupported(&self.path, format!("{} cannot be read: {reason}", variable.name))
    }

    pub fn is_zarr_store(&self) -> bool {
        matches!(self.header.format, Format::Zarr(_))
    }

    /// The file's length when it was scanned, for the limits that grow with it.
    pub fn bytes(&self) -> u64 {
        if self.is_zarr_store() { limits::ZARR_STORE_BYTES } else { self.version.len }
    }

    /// Refuses a variable that is over a limit, or that needs the library path and cannot have it.
    pub fn check_route(&self, variable: &Variable) -> Result<()> {
        limits::check_variable(&self.path, variable)?;
        match &variable.route {
            Route::Library { reason } => self.check_library_path(variable, reason),
            Route::Unreadable { reason } => Err(self.unreadable(variable, reason)),
            _ => Ok(()),
        }
    }

    /// Refuses the library path where the caller has forbidden it, or libnetcdf cannot serve it.
    pub(super) fn check_library_path(&self, variable: &Variable, reason: &str) -> Result<()> {
        if self.reader == Reader::Direct {
            let fault = format!("the direct path cannot read {}: {reason}", variable.name);
            return Err(Error::unsupported(&self.path, fault));
        }
        if self.is_remote() {
            limits::check_library_copy(&self.path, self.bytes(), reason)?;
        }
        libnetcdf::check_filters(&self.path, variable)
    }
}
