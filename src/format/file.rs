//! A scanned file: its header, and what is needed to tell that it is still the same file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hdf5::AttributeMemo;
use super::input::{Input, Stamp};
use super::{libnetcdf, limits};
use crate::layout::{Attribute, Format, Header, Route, Variable};
use crate::saved::saved;
use crate::util::names::named;
use crate::{DType, Error, Result};

/// Which code reads the files. Both paths give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Reader {
    /// The direct path, and the library path for whatever that does not recognise.
    #[default]
    Auto,
    /// ncfeed's own parallel reader, or an error that says why it cannot be used.
    Direct,
    /// libnetcdf, which reads on one core at a time.
    Library,
}

named!(Reader, "reader": Auto = "auto", Direct = "direct", Library = "library");
saved!(enum Reader { 0: Auto, 1: Direct, 2: Library });

/// No descriptor is kept open: a series may have more files than a process may open.
#[derive(Debug)]
pub(crate) struct FileMetadata {
    /// As the caller gave it, for messages.
    pub path: PathBuf,
    /// Survives a change of directory, and is never taken for a URL by libnetcdf.
    absolute: PathBuf,
    pub header: Header,
    pub reader: Reader,
    stamp: Stamp,
    /// It may then have been scanned on another machine, where it has another inode.
    is_restored: bool,
}

saved!(struct FileMetadata { path, absolute, header, reader, stamp } with { is_restored: true });

/// A scanned file while it is open. Whatever is read through one shares its parsed metadata.
pub(crate) struct OpenFile {
    pub file: Arc<FileMetadata>,
    pub(super) input: Input,
}

impl OpenFile {
    /// Whether it has been appended to since it was scanned, or is a copy of what was.
    pub fn has_another_stamp(&self) -> bool {
        self.input.stamp != self.file.stamp
    }
}

/// Scans file after file on one thread. What one has in common with the last is parsed and kept once.
#[derive(Default)]
pub(crate) struct Scanner {
    memo: AttributeMemo,
    last: Option<Arc<FileMetadata>>,
}

impl Scanner {
    pub fn scan(&mut self, path: &Path, reader: Reader) -> Result<OpenFile> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let input = Input::open(path, &absolute)?;
        let mut header = input.read_header(reader, Some(&mut self.memo))?;
        if let Some(last) = &self.last {
            header.share_with(&last.header);
        }
        let (path, stamp) = (path.into(), input.stamp);
        let file = FileMetadata { path, absolute, header, reader, stamp, is_restored: false };
        Ok(OpenFile { file: Arc::clone(self.last.insert(file.into())), input })
    }
}

impl FileMetadata {
    /// The stored type of a variable, which must be numeric.
    pub fn numeric_type(&self, variable: &Variable) -> Result<DType> {
        let (path, name) = (&self.path, &variable.name);
        variable.dtype.ok_or_else(|| Error::NotNumeric { path: path.clone(), name: name.clone() })
    }

    /// Its length when it was scanned.
    pub fn bytes(&self) -> u64 {
        self.stamp.len
    }

    /// Refuses a variable that is over a limit, or needs the library path where that is forbidden or
    /// of no use.
    pub fn check_route(&self, variable: &Variable) -> Result<()> {
        limits::check_variable(&self.path, variable)?;
        match &variable.route {
            Route::Library { reason } => self.allow_library(variable, reason),
            _ => Ok(()),
        }
    }

    pub(super) fn allow_library(&self, variable: &Variable, reason: &str) -> Result<()> {
        if self.reader == Reader::Direct {
            let fault = format!("the direct path cannot read {}: {reason}", variable.name);
            return Err(Error::unsupported(&self.path, fault));
        }
        libnetcdf::check_filters(&self.path, variable)
    }

    /// Opens the file again. It may have been appended to, if its variables mean what they meant.
    pub fn reopen(self: &Arc<Self>) -> Result<OpenFile> {
        let input = Input::open(&self.path, &self.absolute)?;
        if input.stamp != self.stamp && !self.is_copy(&input)? && !self.was_appended_to(&input)? {
            return Err(Error::Changed { path: self.path.clone() });
        }
        Ok(OpenFile { file: Arc::clone(self), input })
    }

    fn is_copy(&self, input: &Input) -> Result<bool> {
        Ok(self.is_restored
            && (input.stamp.len, input.stamp.modified) == (self.stamp.len, self.stamp.modified)
            && input.read_header(self.reader, None)?.variables == self.header.variables)
    }

    fn was_appended_to(&self, input: &Input) -> Result<bool> {
        if input.stamp.identity != self.stamp.identity {
            return Ok(false);
        }
        let header = input.read_header(self.reader, None)?;
        let extents = |header: &Header| {
            header.variables.iter().flat_map(|v| &v.extent).map(|&len| len as u128).sum::<u128>()
        };
        // A classic file gets its records before it counts them. The length of any other tells
        // nothing: the same steps written again may compress less well.
        let has_uncounted = header.format != Format::Netcdf4 && input.stamp.len > self.stamp.len;
        let longer = has_uncounted || extents(&header) > extents(&self.header);
        Ok(longer
            && self.header.variables.iter().all(|before| {
                header
                    .find(&before.name)
                    .is_some_and(|at| has_only_grown(before, &header.variables[at]))
            }))
    }
}

fn has_only_grown(before: &Variable, now: &Variable) -> bool {
    // An appender may keep attributes such as `actual_range` up to date.
    let [before, mut shrunk] = [before, now].map(|variable| {
        let mut variable = variable.clone();
        Arc::make_mut(&mut variable.attributes)
            .retain(|(name, _)| Attribute::bears_on_values(name));
        variable
    });
    let dimensions = shrunk.dimensions.iter_mut().zip(&before.dimensions);
    for ((now, before), (extent, earlier)) in
        dimensions.zip(shrunk.extent.iter_mut().zip(&before.extent))
    {
        if before.unlimited {
            now.len = now.len.min(before.len);
            *extent = *earlier.min(extent);
        }
    }
    shrunk == before
}
