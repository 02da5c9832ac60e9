//! A folder that counts as one file of a series, as a Zarr store does.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use super::handle::{CacheTag, CancelFlag, FileHandle, Folder, OpenOptions, Store};
use super::location::FileLocation;

/// Opening the folder opens one document in it, whose version stands for the folder's.
struct FolderAsFile {
    folder: Arc<dyn Folder>,
    document: &'static str,
}

impl FileLocation {
    /// The files below this path.
    pub fn folder(&self) -> Arc<dyn Folder> {
        self.store.folder(&self.absolute)
    }

    /// The folder at this path as one file, for which the `document` in it stands.
    pub fn with_document(self, document: &'static str) -> Self {
        Self { store: Arc::new(FolderAsFile { folder: self.folder(), document }), ..self }
    }
}

impl Store for FolderAsFile {
    fn cache_tag(&self, absolute_path: &Path) -> io::Result<CacheTag> {
        Ok(self.open(absolute_path)?.cache_tag())
    }

    fn open(&self, absolute_path: &Path) -> io::Result<Arc<dyn FileHandle>> {
        self.open_unless(absolute_path, &CancelFlag::default())
    }

    fn open_unless(&self, _: &Path, cancel: &CancelFlag) -> io::Result<Arc<dyn FileHandle>> {
        let options = OpenOptions { head_bytes: 0, cancel, share: None };
        let opened = self.folder.open(self.document, options)?;
        let not_found = || format!("the Zarr store or its {} is gone", self.document);
        opened.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, not_found()))
    }

    fn folder(&self, _: &Path) -> Arc<dyn Folder> {
        Arc::clone(&self.folder)
    }

    fn document(&self) -> Option<&'static str> {
        Some(self.document)
    }
}

impl fmt::Debug for FolderAsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FolderAsFile({})", self.document)
    }
}
