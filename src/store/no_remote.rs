//! Stands in for `remote/` in a build without that feature, and refuses every URL.

use std::path::{Path, PathBuf};

use super::handle::{CancelFlag, FileVersion};
use super::location::{FileLocation, Listed};
use super::options::StorageOptions;
use crate::{Error, Result};

pub(super) struct Remote;

fn refuse<T>() -> Result<T> {
    let fault = "a URL cannot be read, because ncfeed was built without its `remote` feature";
    Err(Error::InvalidArgument(fault.into()))
}

impl Remote {
    pub fn new(_: &StorageOptions) -> Self {
        Self
    }

    pub fn identity(_: &Path) -> Result<PathBuf> {
        refuse()
    }

    pub fn locate(&self, _: &Path, _: Option<FileVersion>) -> Result<FileLocation> {
        refuse()
    }

    pub fn list(&self, _: &Path, _: &CancelFlag) -> Result<Option<Listed>> {
        refuse()
    }

    pub fn write(&self, _: &Path, _: Vec<u8>) -> Result<()> {
        refuse()
    }

    pub fn stay_connected(&self) -> impl Send + use<> {}
}
