//! The store of the file system. It reads with `pread`, straight into the caller's memory.
//!
//! It maps nothing, because a file that is cut short under a mapping kills the process. On many threads, a copy from
//! a mapping is also less than half as fast, and pinning a mapping for the GPU is slower still.

mod file;
mod folder;
mod writer;
mod writing;

use std::io;
use std::path::Path;
use std::sync::Arc;

use self::file::LocalFile;
use self::folder::LocalFolder;
pub(crate) use self::writing::LocalCopy;
pub(super) use self::writing::write_whole;
use super::handle::{CacheTag, FileHandle, Folder, Store};

#[derive(Debug)]
pub(crate) struct LocalStore;

impl LocalStore {
    pub fn shared() -> Arc<dyn Store> {
        Arc::new(Self)
    }
}

impl Store for LocalStore {
    fn cache_tag(&self, absolute_path: &Path) -> io::Result<CacheTag> {
        absolute_path.metadata().map(Into::into)
    }

    fn open(&self, absolute_path: &Path) -> io::Result<Arc<dyn FileHandle>> {
        Ok(Arc::new(LocalFile::open(absolute_path)?))
    }

    fn folder(&self, absolute_path: &Path) -> Arc<dyn Folder> {
        Arc::new(LocalFolder(absolute_path.into()))
    }
}
