//! Earlier scans of files, which are used again where they are still true.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;

use crate::dataset::catalog::{Scan, ScannedFile};
use crate::format::FileMetadata;
use crate::layout::{Format, ZarrRoot};
use crate::store::{CacheTag, FileLocation};

/// Whether a file that has this tag now is as it was scanned.
pub(super) type IsUnchanged = fn(&FileMetadata, CacheTag) -> bool;

pub(super) struct EarlierScans {
    /// By absolute path.
    files: HashMap<PathBuf, Arc<ScannedFile>>,
    is_unchanged: IsUnchanged,
    reused: AtomicUsize,
    changed: AtomicUsize,
}

impl EarlierScans {
    pub fn new(is_unchanged: IsUnchanged) -> Self {
        Self { files: HashMap::default(), is_unchanged, reused: 0.into(), changed: 0.into() }
    }

    /// Leaves out Zarr stores, because a store's times can change while its root document stays the same.
    pub fn add(&mut self, scan: &Scan) {
        self.add_with_stores(scan, |_| false);
    }

    /// As [`Self::add`], but keeps Zarr stores with consolidated metadata. The first load of such a store checks its times.
    pub fn add_with_consolidated_stores(&mut self, scan: &Scan) {
        self.add_with_stores(scan, ZarrRoot::is_consolidated);
    }

    fn add_with_stores(&mut self, scan: &Scan, takes_store: fn(ZarrRoot) -> bool) {
        let is_taken = |file: &&Arc<ScannedFile>| match file.header().format {
            Format::Zarr(root) => takes_store(root),
            _ => true,
        };
        let keyed = |file: &Arc<ScannedFile>| (file.metadata.absolute.clone(), Arc::clone(file));
        self.files.extend(scan.files.iter().filter(is_taken).map(keyed));
    }

    /// `None` also if the file cannot be asked for its tag. Its scan then reports that.
    pub fn find(&self, location: &FileLocation) -> Option<Arc<ScannedFile>> {
        let earlier = self.files.get(&location.absolute)?;
        let is_unchanged = (self.is_unchanged)(&earlier.metadata, location.cache_tag().ok()?);
        let count = if is_unchanged { &self.reused } else { &self.changed };
        count.fetch_add(1, Relaxed);
        is_unchanged.then(|| Arc::clone(earlier))
    }

    pub fn reused_count(&self) -> usize {
        self.reused.load(Relaxed)
    }

    pub fn changed_count(&self) -> usize {
        self.changed.load(Relaxed)
    }
}
