//! The staging, streams and settings that a fold's threads share, and that it keeps between runs.

use std::sync::Arc;

use parking_lot::{FairMutex, Mutex};

use crate::device::{Cpus, Device, StagingPool, Stream, Transfer};

/// Each slice's part of a chunk starts on a multiple of this, as a GPU allocation does.
pub(super) const ALIGNMENT: usize = 256;

pub(super) struct FoldResources {
    pub device: Device,
    pub transfer: Transfer,
    pub threads: usize,
    pub cpus: Cpus,
    pub staging: Arc<StagingPool>,
    /// Locked while a chunk's copies are queued, so that its timer measures only those copies.
    pub upload_stream: Mutex<Stream>,
    /// Moves unified memory back to the host, in parallel with the uploads of later chunks.
    pub return_stream: Stream,
    /// While one thread pins, prefetches or copies pageable memory, a GPU's driver delays other
    /// threads' launches, which would be timed as compute. So fillers and launches take turns.
    pub driver_lock: Option<FairMutex<()>>,
}
