//! The store behind the location of one URL.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::fault::Fault;
use super::file::RemoteFile;
use super::folder::RemoteFolder;
use super::object::{Head, KnownVersion, Object};
use crate::store::handle::{CacheTag, CancelFlag, FileHandle, FileVersion, Folder, Store};

/// It holds the parsed URL with its secrets, and so ignores the paths that it is given.
pub(super) struct UrlStore(pub Arc<Object>);

impl UrlStore {
    /// Only an object of which nothing is known costs a request. Any read finds out if it was replaced.
    fn version(&self, cancel: &CancelFlag) -> Result<FileVersion, Fault> {
        let service = &self.0.service;
        match self.0.known() {
            KnownVersion::Confirmed(found) => Ok(found.version),
            // Reads from the disk cache would never show that an assumed version is stale.
            KnownVersion::Assumed(version) if service.disk_cache.is_none() => Ok(version),
            _ => {
                let object = Arc::clone(&self.0);
                let probe = async move { object.fetch_head(0).await };
                Ok(service.network.get()?.run(probe, &[cancel])?.version)
            }
        }
    }
}

impl Store for UrlStore {
    fn cache_tag(&self, _: &Path) -> io::Result<CacheTag> {
        let version = match self.0.known() {
            KnownVersion::Assumed(version) => version,
            _ => self.version(&CancelFlag::default()).map_err(Fault::into_io)?,
        };
        Ok(CacheTag::of_object(version))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn FileHandle>> {
        self.open_unless(path, &CancelFlag::default())
    }

    fn open_unless(&self, _: &Path, cancel: &CancelFlag) -> io::Result<Arc<dyn FileHandle>> {
        let network = self.0.service.network.get().map_err(Fault::into_io)?;
        let version = self.version(cancel).map_err(Fault::into_io)?;
        let head = Head { version, body: None };
        Ok(Arc::new(RemoteFile::with_head(Arc::clone(&self.0), head, network)))
    }

    fn folder(&self, _: &Path) -> Arc<dyn Folder> {
        Arc::new(RemoteFolder { service: Arc::clone(&self.0.service), url: self.0.url.clone() })
    }
}

impl fmt::Debug for UrlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("UrlStore")
    }
}
