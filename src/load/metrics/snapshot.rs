//! The counters as the caller sees them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::counters::{COUNTERS, Counter, Counters};

impl Counters {
    pub fn snapshot(&self) -> Metrics {
        let mut counts = self.counts.each_ref().map(|counter| counter.load(Ordering::Relaxed));
        // A time that was measured on a sample of the work is scaled up to all of it.
        let mut scale_up = |time: Counter, all: Counter, sampled: Counter| {
            let factor = counts[all as usize] as f64 / counts[sampled as usize].max(1) as f64;
            counts[time as usize] = (counts[time as usize] as f64 * factor) as u64;
        };
        scale_up(Counter::Uploading, Counter::BytesUploaded, Counter::BytesTimed);
        scale_up(Counter::Decoding, Counter::BytesUploaded, Counter::BytesTimedDecoding);
        scale_up(
            Counter::InflatingOnDevice,
            Counter::InflateLaunches,
            Counter::InflateLaunchesTimed,
        );
        Metrics { counts, is_on_host: self.is_on_host }
    }
}

/// What a buffer has done since it was built. It prints as one line, which for
/// [`Frames`](crate::Frames) starts with a sentence on the stage that limits them.
///
/// A stage's time is summed over threads and streams, so it can exceed the time that has passed.
#[derive(Clone)]
pub struct Metrics {
    counts: [u64; COUNTERS],
    pub(super) is_on_host: bool,
}

macro_rules! getters {
    ($output:ty, $convert:expr; $($(#[$doc:meta])* $name:ident = $counter:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> $output {
            $convert(self.counts[Counter::$counter as usize])
        }
    )*};
}

impl Metrics {
    getters! {
        u64, u64::from;
        /// Loads that became valid.
        loads = Loads;
        /// Bytes of frames in those loads.
        bytes_delivered = BytesDelivered;
        /// Bytes of frames that a [`Cache`](crate::Cache) had, and that took no load.
        bytes_cached = BytesCached;
        /// Bytes read from files. On the library path, bytes that libnetcdf gave.
        bytes_read = BytesRead;
        /// Bytes that the CPU decompressed chunks to. Where inflating stops early, only those up to there.
        bytes_inflated = BytesInflated;
        /// Bytes that went through staging, tables included.
        bytes_uploaded = BytesUploaded;
        /// Chunks whose filters the direct path undid.
        chunks_decoded = ChunksDecoded;
        /// The chunks among those that were inflated on the device.
        chunks_on_device = ChunksOnDevice;
        /// How often a load has taken a file through libnetcdf.
        library_opens = LibraryOpens;
        /// Pinned host memory that staging holds.
        pinned_bytes = PinnedBytes;
        /// Device memory that the ring, staging and the scratch for inflating hold.
        device_bytes = DeviceBytes;
    }

    getters! {
        Duration, Duration::from_nanos;
        /// Opening files, reading chunk indexes and planning reads.
        planning = Planning;
        /// Reading files. On the library path this includes inflating, and waiting for the lock.
        reading = Reading;
        /// Decompressing and verifying chunks on the CPU.
        inflating = Inflating;
        /// The same on the device, where several launches run at once. Estimated from a sample.
        inflating_on_device = InflatingOnDevice;
        /// Threads waiting for a staging buffer or for room on the device, because the bus or the device is behind.
        awaiting_staging = AwaitingStaging;
        /// Threads queueing copies and kernels.
        launching = Launching;
        /// Copying to the device, or queueing for the bus. Estimated from a sample on a GPU.
        uploading = Uploading;
        /// In the decode kernel. Estimated from a sample on a GPU.
        decoding = Decoding;
        /// No load running, because the next one waited for the caller's kernels to leave its slot.
        awaiting_kernels = AwaitingKernels;
        /// Callers waiting while frames that have arrived are copied into batches.
        stacking = Stacking;
        /// Callers waiting for a slot or a frame.
        blocked = Blocked;
    }
}

impl Metrics {
    /// About how long the bus was busy. Unlike [`Self::uploading`], it leaves out all queueing.
    pub(super) fn bus_seconds(&self) -> f64 {
        self.bytes_uploaded() as f64 / self.counts[Counter::BusRate as usize] as f64
    }

    pub(super) fn playing(&self) -> Duration {
        Duration::from_nanos(self.counts[Counter::Playing as usize])
    }
}
