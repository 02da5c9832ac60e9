//! The objects that one read of an array needs, shown as one file.
//!
//! Object `n` starts at byte `n * MAX_OBJECT_BYTES` of that file. So planning, joining and fetching
//! treat its chunks as they treat those of any file, and no read reaches from one object into the next.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::store::{Advice, CacheTag, FileHandle, FileVersion, Purpose};
use crate::{Error, Result};

/// With the limit on a load's chunks, this keeps every offset within 63 bits.
pub(super) const MAX_OBJECT_BYTES: u64 = 1 << 40;

#[derive(Clone)]
pub(super) struct Objects {
    /// The store's own document, whose version stands for the file's.
    root: Arc<dyn FileHandle>,
    names: ObjectNames,
    /// A chunk that cannot be located has an error here, which each read of it gives.
    handles: Vec<Result<Arc<dyn FileHandle>>>,
}

/// Traces an offset back to its object, for messages.
#[derive(Clone)]
pub(in crate::format) struct ObjectNames {
    store: Arc<Path>,
    keys: Arc<Vec<String>>,
}

impl ObjectNames {
    /// The object's path, and the offset in it.
    pub fn place_of(&self, offset: u64) -> (PathBuf, u64) {
        let (number, offset) = split(offset);
        (self.store.join(&self.keys[number]), offset)
    }
}

fn split(offset: u64) -> (usize, u64) {
    ((offset / MAX_OBJECT_BYTES) as usize, offset % MAX_OBJECT_BYTES)
}

impl Objects {
    pub fn new(store: &Path, root: &Arc<dyn FileHandle>) -> Self {
        let names = ObjectNames { store: store.into(), keys: Arc::default() };
        Self { root: Arc::clone(root), names, handles: Vec::new() }
    }

    /// Returns the offset at which the object starts.
    pub fn add(&mut self, key: &str, handle: Result<Arc<dyn FileHandle>>) -> u64 {
        Arc::make_mut(&mut self.names.keys).push(key.into());
        self.handles.push(handle);
        (self.handles.len() as u64 - 1) * MAX_OBJECT_BYTES
    }

    pub fn names(&self) -> ObjectNames {
        self.names.clone()
    }
}

impl FileHandle for Objects {
    fn cache_tag(&self) -> CacheTag {
        self.root.cache_tag()
    }

    /// Each read is of the version of its object that was located, or fails.
    fn stat(&self) -> io::Result<FileVersion> {
        Ok(self.version())
    }

    /// An error holds an [`Error`] that names the object.
    fn read_at(&self, offset: u64, out: &mut [u8], purpose: Purpose<'_>) -> io::Result<()> {
        let (number, offset_in_object) = split(offset);
        let handle = self.handles[number].as_ref().map_err(Error::clone);
        let outcome = handle.and_then(|handle| {
            let outcome = handle.read_at(offset_in_object, out, purpose);
            outcome.map_err(|cause| Error::io(&self.names.place_of(offset).0, cause))
        });
        outcome.map_err(io::Error::other)
    }

    fn prepare_library_read(&self, _: Purpose<'_>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn max_gap(&self) -> u64 {
        self.root.max_gap()
    }

    fn has_writer(&self) -> bool {
        false
    }

    fn advise(&self, advice: Advice<'_>) -> Option<Arc<dyn FileHandle>> {
        let Advice::WillRead { ranges, share } = advice else { return None };
        let mut by_object: BTreeMap<usize, Vec<Range<u64>>> = BTreeMap::new();
        for range in ranges {
            let (number, start) = split(range.start);
            by_object.entry(number).or_default().push(start..start + (range.end - range.start));
        }
        let mut advised: Option<Self> = None;
        for (number, ranges) in by_object {
            let Ok(handle) = &self.handles[number] else { continue };
            let handle =
                handle.advise(Advice::WillRead { ranges: &mut ranges.into_iter(), share })?;
            advised.get_or_insert_with(|| self.clone()).handles[number] = Ok(handle);
        }
        Some(Arc::new(advised?))
    }
}
