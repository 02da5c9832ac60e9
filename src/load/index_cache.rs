//! Opens files for loads, and keeps each file's [`FileIndex`], within a byte budget.
//!
//! Every load asks the store for its file's version. While the version is unchanged, the load reads
//! no metadata that an earlier load has read. A new version starts with an empty index, and is
//! checked against the scan. So does a file that only has another inode, because its chunks may lie elsewhere.

use std::io;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;

use crate::dataset::FileSelection;
use crate::format::{FileIndex, FileMetadata, OpenFile};
use crate::store::descriptors::KeptFiles;
use crate::store::{Advice, CacheTag, CancelFlag, FileHandle, Store, advised};
use crate::{Error, Result};

/// The address of a file's [`FileMetadata`]. Its [`Entry`] keeps any other file from getting that address.
type FileId = usize;

fn id_of(file: &Arc<FileMetadata>) -> FileId {
    Arc::as_ptr(file).addr()
}

pub(crate) struct IndexCache {
    /// If given, files are read through this store rather than through the store of the scan.
    store: Option<Arc<dyn Store>>,
    indexes: Mutex<Indexes>,
    /// The files that were used last stay open.
    kept_open: KeptFiles,
}

struct Indexes {
    entries: LruCache<FileId, Entry>,
    bytes: usize,
    max_bytes: usize,
}

struct Entry {
    /// The loader may outlive the channels that have this file.
    _file: Weak<FileMetadata>,
    tag: CacheTag,
    index: Arc<FileIndex>,
    /// The memory that the index took when a load last used it.
    bytes: usize,
}

impl IndexCache {
    pub fn new(store: Option<Arc<dyn Store>>, max_bytes: usize, kept_open: KeptFiles) -> Self {
        Self {
            store,
            indexes: Mutex::new(Indexes { entries: LruCache::unbounded(), bytes: 0, max_bytes }),
            kept_open,
        }
    }

    /// Runs `work` on the selection's file, if the file still holds what was scanned.
    pub fn with_file<T>(
        &self,
        selection: &FileSelection,
        cancel: &CancelFlag,
        work: impl FnOnce(&OpenFile) -> Result<T>,
    ) -> Result<T> {
        let file = selection.file();
        let open_and_work = || {
            let handle = self.handle(file, cancel).map_err(|cause| Error::io(&file.path, cause))?;
            let handle = advised(&handle, Advice::Locate(cancel));
            let index = self.indexes.lock().find_or_add(
                id_of(file),
                Arc::downgrade(file),
                handle.cache_tag(),
            );
            let open = OpenFile::new(file, handle, Arc::clone(&index), cancel);
            open.check_once(|| selection.check_unchanged(&open))?;
            let value = work(&open)?;
            let bytes = index.bytes();
            self.indexes.lock().set_bytes(id_of(file), &index, bytes);
            Ok(value)
        };
        open_and_work().inspect_err(|error| self.forget_after(error, file))
    }

    /// After a failure, makes the next load start afresh: a descriptor may have gone stale.
    pub fn forget_after(&self, failure: &Error, file: &Arc<FileMetadata>) {
        if matches!(failure, Error::Cancelled) {
            return;
        }
        self.indexes.lock().remove(id_of(file));
        self.kept_open.remove(id_of(file));
    }

    fn handle(
        &self,
        file: &Arc<FileMetadata>,
        cancel: &CancelFlag,
    ) -> io::Result<Arc<dyn FileHandle>> {
        let store = self.store.as_ref().unwrap_or(&file.store);
        // Opening a remote file takes no request, but asking for its tag may. Its handle is kept all the
        // same, because that keeps the connections open.
        if !file.is_remote()
            && let Some(handle) = self.kept_open.get(id_of(file))
            && store.cache_tag(&file.absolute).is_ok_and(|tag| tag == handle.cache_tag())
        {
            return Ok(handle);
        }
        let handle = store.open_unless(&file.absolute, cancel)?;
        self.kept_open.insert(id_of(file), Arc::clone(&handle));
        Ok(handle)
    }
}

impl Indexes {
    fn find_or_add(
        &mut self,
        file: FileId,
        metadata: Weak<FileMetadata>,
        tag: CacheTag,
    ) -> Arc<FileIndex> {
        if self.entries.peek(&file).is_some_and(|entry| entry.tag != tag) {
            self.remove(file);
        }
        let empty = || Entry { _file: metadata, tag, index: Arc::default(), bytes: 0 };
        Arc::clone(&self.entries.get_or_insert(file, empty).index)
    }

    /// Records the memory that `index` takes now, and evicts the least recently used indexes until
    /// the rest fit the budget.
    fn set_bytes(&mut self, file: FileId, index: &Arc<FileIndex>, bytes: usize) {
        if let Some(entry) = self.entries.peek_mut(&file)
            && Arc::ptr_eq(&entry.index, index)
        {
            self.bytes = self.bytes - entry.bytes + bytes;
            entry.bytes = bytes;
        }
        while self.bytes > self.max_bytes
            && let Some((_, evicted)) = self.entries.pop_lru()
        {
            self.bytes -= evicted.bytes;
        }
    }

    fn remove(&mut self, file: FileId) {
        self.bytes -= self.entries.pop(&file).map_or(0, |entry| entry.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::FileVersion;

    const VERSION: FileVersion = FileVersion {
        inode: 1,
        created_nanos: None,
        len: 1,
        modified_seconds: 0,
        modified_nanos: 0,
    };

    const TAG: CacheTag = CacheTag { version: VERSION, status_changed_nanos: 0 };

    fn indexes() -> Indexes {
        Indexes { entries: LruCache::unbounded(), bytes: 0, max_bytes: 10 }
    }

    fn use_file(indexes: &mut Indexes, file: FileId, bytes: usize) -> Arc<FileIndex> {
        let index = indexes.find_or_add(file, Weak::new(), TAG);
        indexes.set_bytes(file, &index, bytes);
        index
    }

    #[test]
    fn the_least_recently_used_index_goes_when_the_budget_is_exceeded() {
        let mut indexes = indexes();
        let first = use_file(&mut indexes, 0, 4);
        use_file(&mut indexes, 1, 4);
        assert!(Arc::ptr_eq(&first, &use_file(&mut indexes, 0, 5)));
        use_file(&mut indexes, 2, 4);
        assert_eq!([0, 1, 2].map(|file| indexes.entries.contains(&file)), [true, false, true]);
        assert_eq!(indexes.bytes, 9);
        use_file(&mut indexes, 3, 11);
        assert_eq!((indexes.entries.len(), indexes.bytes), (0, 0));
    }

    #[test]
    fn another_tag_gets_another_index() {
        let mut indexes = indexes();
        let old = use_file(&mut indexes, 0, 4);
        let new = indexes.find_or_add(0, Weak::new(), CacheTag { status_changed_nanos: 1, ..TAG });
        indexes.set_bytes(0, &old, 7);
        assert!(!Arc::ptr_eq(&old, &new) && indexes.bytes == 0);
    }
}
