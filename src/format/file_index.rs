//! What has been learnt about one version of a file since it was scanned. Loads share it, so that
//! they read and parse the file's metadata once.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::hdf5::Dataset;
use super::libnetcdf::LibraryFile;
use super::zarr::ShardIndexes;
use crate::store::{LocalCopy, MetadataPages};

#[derive(Default)]
pub(crate) struct FileIndex {
    /// Whether this version is known to hold what was scanned. It is locked during that check.
    pub(super) is_checked: Mutex<bool>,
    pub(super) pages: Arc<MetadataPages>,
    /// The parsed HDF5 datasets, each with its chunk index, by the variable's position in the
    /// header.
    pub(super) datasets: Mutex<HashMap<usize, Arc<Dataset>>>,
    pub(super) shards: ShardIndexes,
    /// libnetcdf keeps writers out of a file that it has open, so only running loads keep it open.
    pub(super) library: Mutex<Weak<LibraryFile>>,
    /// What libnetcdf reads in place of a remote file. It is locked while the file is fetched.
    pub(super) local_copy: Mutex<Option<Arc<LocalCopy>>>,
}

impl FileIndex {
    /// An estimate of the memory that the index takes. A local copy counts too, since temporary
    /// files often lie in memory.
    pub fn bytes(&self) -> usize {
        // For the index itself, and its entry in a cache.
        const FIXED_BYTES: usize = 1024;
        let datasets: usize = self.datasets.lock().values().map(|dataset| dataset.bytes()).sum();
        let copied_bytes = self.local_copy.lock().as_ref().map_or(0, |copy| copy.version.len);
        FIXED_BYTES + self.pages.bytes() + datasets + self.shards.bytes() + copied_bytes as usize
    }
}
