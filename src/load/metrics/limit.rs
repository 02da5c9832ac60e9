//! Tells from the metrics which stage limits the throughput, and prints them.

use std::fmt;
use std::time::Duration;

use super::snapshot::Metrics;
use crate::util::names::named;

/// A fraction of the run above this is no noise.
const NOTICEABLE: f64 = 0.1;
/// A bus that is busy for less of the run than this is not what loads wait for.
const BUSY_BUS: f64 = 0.75;

/// A stage that can set the pace of [`Frames`](crate::Frames).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Opening and reading files, from a disk or from the page cache.
    Disk,
    /// Decompressing chunks, on the CPU or on the GPU.
    Inflate,
    /// The way to the GPU.
    Bus,
    /// The caller, or the caller's kernels.
    Consumer,
    /// Reading through libnetcdf, which cannot tell the disk from inflating.
    Library,
    /// Masking and unpacking, on the host back end.
    Decode,
    /// Copying frames into batches.
    Stacking,
}

named!(Stage, "stage": Disk = "disk", Inflate = "inflate", Bus = "bus", Consumer = "consumer",
    Library = "library", Decode = "decode", Stacking = "stacking");

impl Metrics {
    /// The stage that sets the pace of [`Frames`](crate::Frames), once they have given a frame.
    pub fn limit(&self) -> Option<Stage> {
        find_limit(self).map(|limit| limit.stage)
    }
}

struct Limit {
    stage: Stage,
    /// Says so, with the evidence.
    sentence: String,
}

/// `part` as a fraction of `whole`, and at most 1.
fn fraction(part: Duration, whole: Duration) -> f64 {
    (part.as_secs_f64() / whole.as_secs_f64()).min(1.0)
}

fn percent(fraction: f64) -> String {
    format!("{:.0}%", 100.0 * fraction)
}

/// `None` before any frame has been given.
fn find_limit(metrics: &Metrics) -> Option<Limit> {
    let run = Some(metrics.playing()).filter(|run| !run.is_zero())?;
    let blocked = fraction(metrics.blocked(), run);
    let awaiting_kernels = fraction(metrics.awaiting_kernels(), run);
    let stacking = fraction(metrics.stacking(), run);
    let consumer = |what: &str, fraction: f64| Limit {
        stage: Stage::Consumer,
        sentence: format!("The consumer limits: {what} for {} of the run.", percent(fraction)),
    };
    Some(if awaiting_kernels > NOTICEABLE {
        consumer("loading waited for its kernels", awaiting_kernels)
    } else if stacking + blocked < NOTICEABLE {
        consumer("it waited for frames", blocked)
    } else if stacking > blocked {
        let sentence =
            format!("Stacking batches limits: it took {} of the run.", percent(stacking));
        Limit { stage: Stage::Stacking, sentence }
    } else {
        slowest_loading_stage(metrics, run, blocked)
    })
}

fn slowest_loading_stage(metrics: &Metrics, run: Duration, blocked: f64) -> Limit {
    let reading = metrics.planning() + metrics.reading();
    let awaiting_device = metrics.awaiting_staging() + metrics.launching();
    // Several workers inflate at once, but the bus carries one copy at a time.
    let is_inflate_bound =
        metrics.chunks_on_device() > 0 && metrics.bus_seconds() < BUSY_BUS * run.as_secs_f64();
    let stages = [
        match metrics.library_opens() {
            0 => (reading, Stage::Disk, "The disk or the page cache"),
            _ => (reading, Stage::Library, "Reading through libnetcdf"),
        },
        (metrics.inflating(), Stage::Inflate, "Inflating"),
        match metrics.is_on_host {
            true => (metrics.awaiting_staging().max(metrics.decoding()), Stage::Decode, "Decoding"),
            false if is_inflate_bound => (awaiting_device, Stage::Inflate, "Inflating on the GPU"),
            false => (awaiting_device, Stage::Bus, "The bus"),
        },
    ];
    let total = stages.iter().map(|(time, ..)| *time).sum();
    let slowest = stages.into_iter().max_by_key(|(time, ..)| *time);
    let (time, stage, subject) = slowest.expect("there are three stages");
    let sentence = format!(
        "{subject} limits: it took {} of the loading time, and the consumer waited for {} of the run.",
        percent(fraction(time, total)),
        percent(blocked),
    );
    Limit { stage, sentence }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Limit { sentence, .. }) = find_limit(self) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Counter::{self, *};
    use crate::load::Counters;

    #[test]
    fn the_limit_is_the_consumer_unless_it_waits_and_else_the_slowest_stage() {
        let limit = |is_on_host, times: &[(Counter, u64)]| {
            let counters = Counters::new(is_on_host);
            let common = [
                (Playing, 100),
                (Reading, 20),
                (BytesUploaded, 1),
                (BytesTimed, 1),
                (BytesTimedDecoding, 1),
            ];
            for &(counter, seconds) in common.iter().chain(times) {
                counters.add_time(counter, Duration::from_secs(seconds));
            }
            counters.snapshot().limit().unwrap()
        };
        assert_eq!(limit(false, &[(Blocked, 5), (Inflating, 900)]), Stage::Consumer);
        assert_eq!(limit(false, &[(Blocked, 95), (AwaitingKernels, 40)]), Stage::Consumer);
        assert_eq!(limit(false, &[(Blocked, 50), (Inflating, 10)]), Stage::Disk);
        assert_eq!(limit(false, &[(Blocked, 50), (Inflating, 30)]), Stage::Inflate);
        assert_eq!(
            limit(false, &[(Blocked, 50), (AwaitingStaging, 30), (Decoding, 90)]),
            Stage::Bus
        );
        let on_gpu = |bytes| {
            [
                (Blocked, 50),
                (AwaitingStaging, 30),
                (ChunksOnDevice, 1),
                (BytesUploaded, bytes),
                (BusRate, 1),
            ]
        };
        assert_eq!(
            [10, 90].map(|bytes| limit(false, &on_gpu(bytes))),
            [Stage::Inflate, Stage::Bus]
        );
        assert_eq!(limit(false, &[(Blocked, 5), (Stacking, 80)]), Stage::Stacking);
        assert_eq!(limit(false, &[(Blocked, 50), (Stacking, 20)]), Stage::Disk);
        assert_eq!(limit(true, &[(Blocked, 50), (Decoding, 30)]), Stage::Decode);
        assert_eq!(Counters::new(true).snapshot().limit(), None);
    }
}
