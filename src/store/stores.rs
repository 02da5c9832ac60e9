//! Finds the store for a path or a URL.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::handle::{CancelFlag, FileVersion};
use super::local::{LocalStore, write_whole};
use super::location::{FileLocation, Listed, is_url, without_file_scheme};
use super::options::StorageOptions;
use super::remote::Remote;
use crate::{Error, Result};

/// The stores of one series. Clones share their connections and credentials. Making it touches no file
/// and no network.
#[derive(Clone)]
pub(crate) struct Stores(Arc<Remote>);

impl Stores {
    pub fn new(options: &StorageOptions) -> Self {
        Self(Arc::new(Remote::new(options)))
    }

    /// What [`FileLocation::absolute`] is for a file, also for a folder or a glob.
    pub fn absolute(path: &Path) -> Result<PathBuf> {
        match without_file_scheme(path) {
            url if is_url(&url) => Remote::identity(&url),
            path => Ok(FileLocation::local(&path)?.absolute),
        }
    }

    pub fn locate(&self, path: &Path) -> Result<FileLocation> {
        match without_file_scheme(path) {
            url if is_url(&url) => self.0.locate(&url, None),
            path => FileLocation::local(&path),
        }
    }

    /// The location of a file that an earlier scan saw in `version`. A remote object is taken to have
    /// that version until a read says otherwise, which saves a request.
    pub fn restore(
        &self,
        path: PathBuf,
        absolute: PathBuf,
        version: FileVersion,
    ) -> Result<FileLocation> {
        match is_url(&absolute) {
            true => self.0.locate(&absolute, Some(version)),
            false => Ok(FileLocation { path, absolute, store: LocalStore::shared() }),
        }
    }

    /// What is visible in a prefix, or what a glob matches. `None` if the URL names one object.
    pub fn list(&self, url: &Path, cancel: &CancelFlag) -> Result<Option<Listed>> {
        self.0.list(url, cancel)
    }

    /// Keeps the connections open while the result lives. Otherwise they close whenever no remote file is open.
    pub fn stay_connected(&self) -> impl Send + use<> {
        self.0.stay_connected()
    }

    /// Replaces a file whole or not at all.
    pub fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        match without_file_scheme(path) {
            url if is_url(&url) => self.0.write(&url, bytes),
            path => write_whole(&path, &bytes).map_err(|cause: io::Error| Error::io(&path, cause)),
        }
    }
}
