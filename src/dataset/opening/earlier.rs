//! Earlier scans of files, which are used again where they are still true.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;

use crate::dataset::catalog::{Scan, ScannedFile};
use crate::format::FileMetadata;
use crate::layout::Format;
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

    /// Leaves out a Zarr store without consolidated metadata, because no one tag vouches for its arrays.
    pub fn add(&mut self, scan: &Scan) {
        let has_tag = |file: &&Arc<ScannedFile>| match file.header().format {
            Format::Zarr(root) => root.is_consolidated(),
            _ => true,
        };
        let keyed = |file: &Arc<ScannedFile>| (file.metadata.absolute.clone(), Arc::clone(file));
        self.files.extend(scan.files.iter().filter(has_tag).map(keyed));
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
