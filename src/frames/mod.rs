//! [`Frames`]: which step comes next, and the read-ahead that has it ready.
//!
//! ```text
//! chosen steps ─▶ windows ─▶ order (shuffle, shard) ─▶ schedule ─▶ lanes ─▶ GpuBuffer
//!                    └─▶ blocks, fitted to the budget ────────────────┘
//! ```

mod batch;
mod budget;
mod builder;
mod frame;
mod order;
mod pinned_orders;
mod prefetch;
mod start;

use std::fmt;
use std::sync::OnceLock;
use std::task::Poll;
use std::time::{Duration, Instant};

pub use self::batch::array::Batch;
pub use self::batch::batches::Batches;
pub use self::builder::FramesBuilder;
pub use self::frame::{Frame, Window};
pub use self::order::epoch::Shuffle;
use self::order::position::Fingerprints;
pub use self::order::position::Position;
pub use self::prefetch::prefetcher::OnBadFile;
use self::prefetch::prefetcher::Prefetcher;
use self::prefetch::schedule::Cursor;

use crate::{Device, Dimension, Error, GpuBuffer, Metrics, Result, Series, Skipped, Steps, Time};

/// How often a wait looks whether another thread has dropped the frames that are in its way.
const HELD_RETRY: Duration = Duration::from_millis(1);

/// The windows of a [`Series`], one after another, loaded ahead of their use.
///
/// ```
/// use ncfeed::{Frames, Series};
///
/// let series = Series::open("data/storm")?;
/// let mut frames = Frames::builder(&series).variables(["U", "V"]).window(2).build()?;
/// frames.seek(7)?;
/// let window = frames.next().unwrap()?; // the last step of one file, and the first of the next
/// assert_eq!((window[0].step(), window[1].step()), (7, 8));
/// assert_eq!(window[1].field("V")?.shape(), [6, 37, 48]);
/// # Ok::<(), ncfeed::Error>(())
/// ```
///
/// An error takes the place of a window without passing it, so calling [`next`](Iterator::next)
/// again tries that window again. Where that fails too it gives `None`, so that no loop over a bad
/// file is endless.
pub struct Frames {
    prefetcher: Prefetcher,
    has_failed: bool,
    /// Where a batch began that is not complete yet.
    batch_start: Option<Cursor>,
    decodes_per_chunk: f64,
    prints: OnceLock<Fingerprints>,
}

impl Frames {
    /// Starts from the default options.
    pub fn builder(series: &Series) -> FramesBuilder {
        FramesBuilder::new(series)
    }

    /// The next window if it is resident, without waiting. `Ready(None)` is the end.
    ///
    /// A render loop calls this once for each picture, and draws the last window while it is
    /// `Pending`.
    pub fn poll(&mut self) -> Poll<Option<Result<Window>>> {
        self.poll_for(Duration::ZERO)
    }

    /// As [`Self::poll`], after waiting at most `timeout`. It also waits for other threads to drop
    /// the frames that fill the ring.
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Window>>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            match self.prefetcher.next(deadline, None) {
                Poll::Ready(Some(Err(Error::AllHeld { .. })))
                    if deadline.is_none_or(|end| Instant::now() < end) =>
                {
                    std::thread::sleep(HELD_RETRY);
                }
                outcome => return outcome,
            }
        }
    }

    /// Makes the window next that starts at `step`, or else nearest to it, and returns the step at
    /// which it starts. It does not wait.
    ///
    /// Read-ahead that is no longer wanted is cancelled, and resident blocks are used again. New
    /// read-ahead starts when the window is given. Under a shuffle or in a shard, it moves within
    /// this epoch's order.
    pub fn seek(&mut self, step: usize) -> Result<usize> {
        if step >= self.steps().len() {
            return Err(start::no_step(step, self.steps()));
        }
        let found = self.prefetcher.schedule.seek(step);
        let found =
            found.ok_or_else(|| Error::InvalidArgument("there is no window to seek to".into()))?;
        self.reroute().map(|()| found)
    }

    /// As [`Self::seek`], to the step nearest to `time`.
    pub fn seek_time(&mut self, time: Time) -> Result<usize> {
        let step = self.steps().nearest(time).ok_or_else(|| start::no_times(self.steps()))?;
        self.seek(step)
    }

    /// Sets the direction. After a change, play goes on from the window that was given last, so the
    /// next is its neighbour; right after a seek, it is still the one sought.
    pub fn set_reverse(&mut self, reverse: bool) -> Result<()> {
        if reverse == self.is_reversed() {
            return Ok(());
        }
        self.prefetcher.schedule.turn();
        self.reroute()
    }

    /// Whether the windows are played from last to first.
    pub fn is_reversed(&self) -> bool {
        self.prefetcher.schedule.is_reversed()
    }

    /// Goes to the start of an epoch. A shuffle gives each its own order; the first is 0.
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.prefetcher.schedule.go_to(Cursor::at(epoch, 0), self.is_reversed());
        self.reroute()
    }

    /// The place after the window that was given last. Read-ahead does not move it.
    // Not `position`: on a `&mut Frames`, that would name the iterator's method.
    pub fn current_position(&self) -> Position {
        let schedule = &self.prefetcher.schedule;
        Position::new(self.batch_start.unwrap_or(schedule.cursor()), schedule, self.prints())
    }

    /// Goes on from a saved position, or fails with [`Error::WrongPosition`] and stays where it is.
    pub fn resume(&mut self, position: &Position) -> Result<()> {
        let prints = self.prints();
        position.resume(&mut self.prefetcher.schedule, prints)?;
        self.reroute()
    }

    /// The windows in one epoch of this shard. Without equal shards, skipped steps make it fewer.
    pub fn epoch_len(&self) -> usize {
        self.prefetcher.schedule.order.len()
    }

    /// All steps of the channels, chosen or not.
    pub fn steps(&self) -> &Steps {
        self.buffer().steps()
    }

    /// The dimensions of a channel's frames, as its first file has them.
    pub fn dimensions(&self, name: &str) -> Result<Vec<Dimension>> {
        self.buffer().channel(name).map(|channel| channel.dimensions(0))
    }

    /// Where the frames are.
    pub fn device(&self) -> &Device {
        self.buffer().device()
    }

    /// The number of reader threads.
    pub fn threads(&self) -> usize {
        self.buffer().threads()
    }

    /// What [`OnBadFile::Skip`] has left out so far, file by file.
    pub fn skipped(&self) -> &[Skipped] {
        &self.prefetcher.skipped
    }

    /// About how often one epoch decodes each chunk of the channel that fares worst. It is 1 unless
    /// the budget or the order forces more; the log then says why.
    pub fn decodes_per_chunk(&self) -> f64 {
        self.decodes_per_chunk
    }

    /// The work done so far, the time that each stage took, and which stage limits.
    pub fn metrics(&self) -> Metrics {
        self.buffer().metrics()
    }

    pub(crate) fn buffer(&self) -> &GpuBuffer {
        &self.prefetcher.buffer
    }

    fn prints(&self) -> Fingerprints {
        *self
            .prints
            .get_or_init(|| Fingerprints::new(self.buffer().channels(), &self.prefetcher.schedule))
    }

    fn reroute(&mut self) -> Result<()> {
        (self.has_failed, self.batch_start) = (false, None);
        self.prefetcher.reroute()
    }

    /// Ends an iterator in place of a second error running, so that no loop over it is endless.
    fn unless_failed_twice<T>(&mut self, outcome: Option<Result<T>>) -> Option<Result<T>> {
        let fails = matches!(outcome, Some(Err(_)));
        let had_failed = std::mem::replace(&mut self.has_failed, fails);
        outcome.filter(|_| !(fails && had_failed))
    }
}

impl Iterator for Frames {
    type Item = Result<Window>;

    /// Waits for the next window.
    fn next(&mut self) -> Option<Result<Window>> {
        let outcome = waited(self.prefetcher.next(None, None));
        self.unless_failed_twice(outcome)
    }
}

/// The outcome of a wait that had no deadline.
fn waited<T>(outcome: Poll<T>) -> T {
    match outcome {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("only a deadline ends a wait early"),
    }
}

impl fmt::Debug for Frames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frames({} windows on {})", self.epoch_len(), self.device())
    }
}
