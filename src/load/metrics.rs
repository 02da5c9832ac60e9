//! Counts work and time, stage by stage.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Stage, limit};
use crate::format::Cost;

/// Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Loads,
    BytesDelivered,
    BytesCached,
    BytesRead,
    BytesUploaded,
    /// Those of the uploaded bytes that `Uploading` and `Decoding` were measured on.
    BytesTimed,
    ChunksDecoded,
    ChunksOnDevice,
    Waves,
    /// Those that `InflatingOnDevice` was measured on.
    WavesTimed,
    /// Bytes a second of the fastest upload that a wave has timed.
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

const COUNTERS: usize = Counter::Blocked as usize + 1;

pub(crate) struct Counters {
    counts: [AtomicU64; COUNTERS],
    is_on_host: bool,
}

impl Counters {
    pub fn new(is_on_host: bool) -> Self {
        Self { counts: Default::default(), is_on_host }
    }

    pub fn add(&self, counter: Counter, amount: usize) {
        self.counts[counter as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn raise(&self, counter: Counter, to: u64) {
        self.counts[counter as usize].fetch_max(to, Ordering::Relaxed);
    }

    pub fn add_time(&self, counter: Counter, time: Duration) {
        self.counts[counter as usize].fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    pub fn add_cost(&self, cost: &Cost) {
        self.add_time(Counter::Reading, cost.reading);
        self.add_time(Counter::Inflating, cost.inflating);
        self.add(Counter::BytesRead, cost.bytes_read);
        self.add(Counter::ChunksDecoded, cost.chunks_decoded);
    }

    pub fn snapshot(&self) -> Metrics {
        let mut counts = self.counts.each_ref().map(|counter| counter.load(Ordering::Relaxed));
        use Counter::*;
        for sampled in [
            [Uploading, BytesUploaded, BytesTimed],
            [Decoding, BytesUploaded, BytesTimed],
            [InflatingOnDevice, Waves, WavesTimed],
        ] {
            let [time, all, timed] = sampled.map(|counter| counts[counter as usize] as f64);
            counts[sampled[0] as usize] = (time * all / timed.max(1.0)) as u64;
        }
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
        /// Bytes that went through staging, tables included.
        bytes_uploaded = BytesUploaded;
        /// Chunks whose filters the direct path undid.
        chunks_decoded = ChunksDecoded;
        /// Those of them that were inflated on the device.
        chunks_on_device = ChunksOnDevice;
        /// Files that loads opened through libnetcdf.
        library_opens = LibraryOpens;
        /// Pinned host memory that staging holds.
        pinned_bytes = PinnedBytes;
        /// Device memory that the ring, staging and the scratch for inflating hold.
        device_bytes = DeviceBytes;
    }

    getters! {
        Duration, Duration::from_nanos;
        /// Opening files and reading chunk tables.
        planning = Planning;
        /// Reading files. On the library path this includes inflating, and waiting for the lock.
        reading = Reading;
        /// Decompressing and verifying chunks on the CPU.
        inflating = Inflating;
        /// The same on the device, where several launches run at once. Estimated from a sample.
        inflating_on_device = InflatingOnDevice;
        /// Readers waiting for a staging buffer, because the bus or the device is behind.
        awaiting_staging = AwaitingStaging;
        /// Readers queueing copies and kernels.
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
    /// The stage that sets the pace of [`Frames`](crate::Frames), once they have given a frame.
    pub fn limit(&self) -> Option<Stage> {
        limit::find(self).map(|(stage, _)| stage)
    }

    /// About how long the bus was busy. Unlike [`Self::uploading`], it leaves out all queueing.
    pub(super) fn bus_seconds(&self) -> f64 {
        self.bytes_uploaded() as f64 / self.counts[Counter::BusRate as usize] as f64
    }

    pub(super) fn playing(&self) -> Duration {
        Duration::from_nanos(self.counts[Counter::Playing as usize])
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, sentence)) = limit::find(self) {
            write!(f, "{sentence} ")?;
        }
        let [delivered, read] =
            [self.bytes_delivered(), self.bytes_read()].map(|bytes| bytes as f64 / 1e6);
        write!(f, "{} loads gave {delivered:.1} MB from {read:.1} MB read", self.loads())?;
        match self.bytes_cached() {
            0 => f.write_str("; ")?,
            bytes => write!(f, ", and the cache {:.1} MB; ", bytes as f64 / 1e6)?,
        }
        write!(
            f,
            "plan {:.1?}, read {:.1?}, inflate {:.1?}, ",
            self.planning(),
            self.reading(),
            self.inflating()
        )?;
        write!(f, "wait for staging {:.1?}, ", self.awaiting_staging())?;
        write!(f, "launch {:.1?}, upload {:.1?}, ", self.launching(), self.uploading())?;
        if self.chunks_on_device() > 0 {
            write!(f, "inflate on the device {:.1?}, ", self.inflating_on_device())?;
        }
        write!(f, "decode {:.1?}; callers blocked {:.1?}", self.decoding(), self.blocked())
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Metrics({self})")
    }
}
