//! The staging, streams and settings that a fold's threads share, and that it keeps between runs.

use std::sync::Arc;

use parking_lot::{FairMutex, Mutex};

use crate::device::{Cpus, Device, StagingPool, Stream, Transfer};

/// Each slice's part of a chunk starts as well aligned as an allocation.
pub(super) const ALIGNMENT: usize = 256;

pub(super) struct Resources {
    pub device: Device,
    pub transfer: Transfer,
    pub threads: usize,
    pub cpus: Cpus,
    pub staging: Arc<StagingPool>,
    /// Locked while a chunk's copies are queued, so that its timer sees only them.
    pub outward: Mutex<Stream>,
    /// Unified memory comes back on this one, beside the copies of later chunks.
    pub homeward: Stream,
    /// While one thread pins, prefetches or copies pageable memory, a GPU's driver holds up the
    /// others' launches, which would be timed as compute. So fillers and launches take turns.
    pub turn: Option<FairMutex<()>>,
}
