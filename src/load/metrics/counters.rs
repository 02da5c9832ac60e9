//! The counters that every stage adds to.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Loads,
    BytesDelivered,
    BytesCached,
    BytesRead,
    BytesInflated,
    BytesUploaded,
    /// The uploaded bytes that `Uploading` and `Decoding` were measured on.
    BytesTimed,
    /// The uploaded bytes whose decode kernels were timed.
    BytesTimedDecoding,
    ChunksDecoded,
    ChunksOnDevice,
    InflateLaunches,
    /// The launches that `InflatingOnDevice` was measured on.
    InflateLaunchesTimed,
    /// Bytes a second of the fastest upload that an inflate worker has timed.
    BusRate,
    LibraryOpens,
    PinnedBytes,
    DeviceBytes,
    Planning,
    Reading,
    Inflating,
    InflatingOnDevice,
    AwaitingStaging,
    Launching,
    Uploading,
    Decoding,
    AwaitingKernels,
    Stacking,
    /// From the first call for a frame to the last frame given. Only `Frames` counts it.
    Playing,
    Blocked,
}

pub(super) const COUNTERS: usize = Counter::Blocked as usize + 1;

pub(crate) struct Counters {
    pub(super) counts: [AtomicU64; COUNTERS],
    pub(super) is_on_host: bool,
}

impl Counters {
    pub fn new(is_on_host: bool) -> Self {
        Self { counts: Default::default(), is_on_host }
    }

    pub fn add(&self, counter: Counter, amount: usize) {
        self.counts[counter as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn subtract(&self, counter: Counter, amount: usize) {
        self.counts[counter as usize].fetch_sub(amount as u64, Ordering::Relaxed);
    }

    /// Keeps the highest value that it is given.
    pub fn raise(&self, counter: Counter, to: u64) {
        self.counts[counter as usize].fetch_max(to, Ordering::Relaxed);
    }

    pub fn add_time(&self, counter: Counter, time: Duration) {
        self.counts[counter as usize].fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }
}
