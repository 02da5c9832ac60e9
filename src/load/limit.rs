//! Tells from the metrics which stage sets the pace.

use std::time::Duration;

use super::Metrics;
use crate::util::names::named;

/// A share of the run above this is no noise.
const NOTICEABLE: f64 = 0.1;
/// A bus that is busy for less of the run than this is not what the readers wait for.
const BUSY: f64 = 0.75;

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

/// The stage, and a sentence that says so.
pub(super) fn find(metrics: &Metrics) -> Option<(Stage, String)> {
    let run = Some(metrics.playing()).filter(|run| !run.is_zero())?;
    let share =
        |part: Duration, whole: Duration| (part.as_secs_f64() / whole.as_secs_f64()).min(1.0);
    let (waited, held_up) = (share(metrics.blocked(), run), share(metrics.awaiting_kernels(), run));
    let stacked = share(metrics.stacking(), run);
    let consumer = |what, share: f64| {
        Some((
            Stage::Consumer,
            format!("The consumer limits: {what} for {:.0}% of the run.", 100.0 * share),
        ))
    };
    if held_up > NOTICEABLE {
        return consumer("loading waited for its kernels", held_up);
    } else if stacked > waited && stacked + waited >= NOTICEABLE {
        let sentence =
            format!("Stacking batches limits: it took {:.0}% of the run.", 100.0 * stacked);
        return Some((Stage::Stacking, sentence));
    } else if stacked + waited < NOTICEABLE {
        return consumer("it waited for frames", waited);
    }

    let reading = metrics.planning() + metrics.reading();
    let behind = metrics.awaiting_staging() + metrics.launching();
    // Several waves inflate at once, but the bus carries one thing at a time.
    let is_inflate_bound =
        metrics.chunks_on_device() > 0 && metrics.bus_seconds() < BUSY * run.as_secs_f64();
    let stages = [
        match metrics.library_opens() {
            0 => (reading, Stage::Disk, "The disk or the page cache"),
            _ => (reading, Stage::Library, "Reading through libnetcdf"),
        },
        (metrics.inflating(), Stage::Inflate, "Inflating"),
        match metrics.is_on_host {
            true => (metrics.awaiting_staging().max(metrics.decoding()), Stage::Decode, "Decoding"),
            false if is_inflate_bound => (behind, Stage::Inflate, "Inflating on the GPU"),
            false => (behind, Stage::Bus, "The bus"),
        },
    ];
    let total = stages.iter().map(|(time, ..)| *time).sum();
    let (time, stage, subject) = stages.into_iter().max_by_key(|(time, ..)| *time)?;
    let [own, waited] = [share(time, total), waited].map(|share| 100.0 * share);
    let sentence = format!(
        "{subject} limits: it took {own:.0}% of the loading time, and the consumer waited for {waited:.0}% of the run."
    );
    Some((stage, sentence))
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
            let common = [(Playing, 100), (Reading, 20), (BytesUploaded, 1), (BytesTimed, 1)];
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
        let waves = |bytes| {
            [
                (Blocked, 50),
                (AwaitingStaging, 30),
                (ChunksOnDevice, 1),
                (BytesUploaded, bytes),
                (BusRate, 1),
            ]
        };
        assert_eq!([10, 90].map(|bytes| limit(false, &waves(bytes))), [Stage::Inflate, Stage::Bus]);
        assert_eq!(limit(false, &[(Blocked, 5), (Stacking, 80)]), Stage::Stacking);
        assert_eq!(limit(false, &[(Blocked, 50), (Stacking, 20)]), Stage::Disk);
        assert_eq!(limit(true, &[(Blocked, 50), (Decoding, 30)]), Stage::Decode);
        assert_eq!(Counters::new(true).snapshot().limit(), None);
    }
}
