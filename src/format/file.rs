//! What the scan found out about a file: its header, and the version that the header belongs to.

use std::path::PathBuf;
use std::sync::Arc;

use super::reader::Reader;
use super::{libnetcdf, limits};
use crate::layout::{Header, Route, Variable};
use crate::store::{FileVersion, LocalStore, Store};
use crate::{DType, Error, Result};

/// It keeps no descriptor, because a series may have more files than a process may open.
#[derive(Debug)]
pub(crate) struct FileMetadata {
    /// As the caller gave it, for messages.
    pub path: PathBuf,
    /// This path survives a change of directory, and libnetcdf never takes it for a URL.
    pub absolute: PathBuf,
    pub header: Header,
    pub reader: Reader,
    /// The version that was scanned.
    pub version: FileVersion,
    pub store: Arc<dyn Store>,
    /// Whether the file may have another time of modification, if all else is as scanned.
    pub(super) allows_touched: bool,
}

impl FileMetadata {
    /// A local file as an earlier scan found it, perhaps on another machine.
    pub fn restored(
        path: PathBuf,
        absolute: PathBuf,
        header: Header,
        reader: Reader,
        version: FileVersion,
        allows_touched: bool,
    ) -> Self {
        let store = LocalStore::shared();
        Self { path, absolute, header, reader, version, store, allows_touched }
    }

    /// The stored type of a variable, which must be numeric.
    pub fn numeric_type(&self, variable: &Variable) -> Result<DType> {
        let not_numeric =
            || Error::NotNumeric { path: self.path.clone(), name: variable.name.clone() };
        variable.dtype.ok_or_else(not_numeric)
    }

    /// The file's length when it was scanned.
    pub fn bytes(&self) -> u64 {
        self.version.len
    }

    /// Refuses a variable that is over a limit, or that needs the library path and cannot have it.
    pub fn check_route(&self, variable: &Variable) -> Result<()> {
        limits::check_variable(&self.path, variable)?;
        match &variable.route {
            Route::Library { reason } => self.check_library_path(variable, reason),
            _ => Ok(()),
        }
    }

    /// Refuses the library path where the caller has forbidden it, or libnetcdf lacks a filter.
    pub(super) fn check_library_path(&self, variable: &Variable, reason: &str) -> Result<()> {
        if self.reader == Reader::Direct {
            let fault = format!("the direct path cannot read {}: {reason}", variable.name);
            return Err(Error::unsupported(&self.path, fault));
        }
        libnetcdf::check_filters(&self.path, variable)
    }
}
