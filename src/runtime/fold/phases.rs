//! The timings of one run of a fold.

use std::fmt;
use std::time::Duration;

/// The time that a fold spent in each phase, summed over its chunks. It prints as one line.
///
/// The phases of different chunks overlap, so they add up to more than [`Self::elapsed`]. Copy and
/// compute come from a [`Timer`](crate::Timer) in their streams; the other two are the CPU's work.
#[derive(Debug, Clone, Default)]
pub struct Phases {
    pub(super) prepare: Duration,
    pub(super) copy: Duration,
    pub(super) compute: Duration,
    pub(super) release: Duration,
    pub(super) elapsed: Duration,
    pub(super) chunks: usize,
    pub(super) bytes: usize,
    pub(super) staged_bytes: usize,
}

impl Phases {
    /// Filling staging, or pinning in place.
    pub fn prepare(&self) -> Duration {
        self.prepare
    }

    /// Copying or prefetching to the device.
    pub fn copy(&self) -> Duration {
        self.copy
    }

    /// The work that the caller queued. Under zero-copy it includes the reads over the bus.
    pub fn compute(&self) -> Duration {
        self.compute
    }

    /// Unpinning, or bringing unified memory back.
    pub fn release(&self) -> Duration {
        self.release
    }

    /// The whole fold, from its call to its return.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The number of chunks.
    pub fn chunks(&self) -> usize {
        self.chunks
    }

    /// The bytes of all slices.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes that the fold's threads copied into staging.
    pub fn staged_bytes(&self) -> usize {
        self.staged_bytes
    }

    /// The throughput: [`Self::bytes`] divided by [`Self::elapsed`].
    pub fn gb_per_s(&self) -> f64 {
        self.bytes as f64 / self.elapsed.as_nanos().max(1) as f64
    }
}

impl fmt::Display for Phases {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { prepare, copy, compute, release, elapsed, chunks, bytes, .. } = self;
        write!(
            f,
            "{bytes} bytes in {chunks} chunks and {elapsed:.1?}, {:.2} GB/s; ",
            self.gb_per_s()
        )?;
        write!(
            f,
            "prepare {prepare:.1?}, copy {copy:.1?}, compute {compute:.1?}, release {release:.1?}"
        )
    }
}
