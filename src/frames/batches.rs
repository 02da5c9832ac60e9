//! Assembles batches on the device.
//!
//! Windows are copied and let go before the next has to be waited for, so the ring need not hold a
//! whole batch. Small ones that are resident together share a launch.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::stack::Stack;
use super::{Batch, Frame, Frames, FramesBuilder, Position, Window, waited};
use crate::device::Memory;
use crate::error::check_count;
use crate::load::Counter;
use crate::ops::gather;
use crate::{Error, Field, Result, Stream};

/// One for the caller's kernels to read, and one to assemble meanwhile.
const BUFFERS: usize = 2;
/// Windows share a launch until they are so many, or so large that it costs little beside them.
const LAUNCH_WINDOWS: usize = 64;
const LAUNCH_BYTES: usize = 16 << 20;

/// The windows of [`Frames`], stacked into one array for each batch. No batch crosses epochs.
///
/// ```
/// use ncfeed::{Frames, Series, Shuffle};
///
/// let series = Series::open("data/storm")?;
/// let frames = Frames::builder(&series).variables(["U", "V"]).window(3);
/// for batch in frames.shuffle(Shuffle::Blocks, 7).drop_last(true).batches(4)? {
///     assert_eq!(batch?.shape(), [4, 3, 12, 37, 48]);
/// }
/// # Ok::<(), ncfeed::Error>(())
/// ```
///
/// An error takes the place of a whole batch, as it does that of a window in [`Frames`].
pub struct Batches {
    frames: Frames,
    stack: Arc<Stack>,
    size: usize,
    drop_last: bool,
    /// The one that was filled last comes last.
    buffers: Vec<Arc<Memory>>,
    stream: Stream,
    /// Good only while the frames have a `batch_start`.
    partial: Option<Batch>,
    /// After a failure, reading starts again only with the next call, so that a retry finds the files
    /// as they are then.
    has_gone_back: bool,
}

impl Batches {
    pub(super) fn new(options: &FramesBuilder, size: usize) -> Result<Self> {
        check_count("windows in a batch", size, usize::MAX)?;
        let (prepared, windows) = options.prepare()?;
        let stack = Stack::new(&prepared.channels)?;
        let most = size.min(options.own_shard()?.stretch(windows.len()).len());
        if options.drop_last && most < size {
            log::warn!("an epoch has {most} windows, which fill no batch of {size}");
        }
        let bytes = stack.bytes.saturating_mul(most * options.sliding.len);
        let frames = options.start(prepared, windows, bytes.saturating_mul(BUFFERS))?;
        let buffers = (0..BUFFERS).map(|_| Memory::new(frames.device(), bytes).map(Arc::new));
        let (buffers, stream) = (buffers.collect::<Result<_>>()?, frames.device().urgent_stream()?);
        frames.buffer().counters().add(Counter::DeviceBytes, BUFFERS * bytes);
        Ok(Self {
            frames,
            stack: stack.into(),
            size,
            drop_last: options.drop_last,
            buffers,
            stream,
            partial: None,
            has_gone_back: false,
        })
    }

    /// The frames that are stacked: their device, their metrics, and what they have skipped.
    pub fn frames(&self) -> &Frames {
        &self.frames
    }

    /// The batches in one epoch, unless skipped steps make it shorter.
    pub fn epoch_len(&self) -> usize {
        let windows = self.frames.epoch_len();
        if self.drop_last { windows / self.size } else { windows.div_ceil(self.size) }
    }

    /// As [`Frames::set_epoch`].
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.frames.set_epoch(epoch)
    }

    /// The place after the batch that was given last.
    pub fn current_position(&self) -> Position {
        self.frames.current_position()
    }

    /// As [`Frames::resume`].
    pub fn resume(&mut self, position: &Position) -> Result<()> {
        self.frames.resume(position)
    }

    /// The next batch if it is complete within `timeout`, as [`Frames::poll_for`] gives a window. What
    /// has been assembled is kept for the next call. The wait for kernels that still read the batch
    /// before last is not cut short.
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.next_kept(Instant::now().checked_add(timeout), None)
    }

    /// As [`Self::poll_for`], but the end comes with that of `epoch`. So a loop can stop between
    /// epochs, while the next is read ahead.
    pub fn poll_in(&mut self, epoch: u64, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.next_kept(Instant::now().checked_add(timeout), Some(epoch))
    }

    fn next_kept(
        &mut self,
        deadline: Option<Instant>,
        epoch: Option<u64>,
    ) -> Poll<Option<Result<Batch>>> {
        let is_never_full = self.drop_last && self.frames.epoch_len() < self.size;
        // The end of one epoch may be dropped. If the start of the next is too, none fills a batch.
        for _ in 0..if is_never_full { 0 } else { 2 } {
            match ready!(self.assemble(deadline, epoch)).transpose() {
                Some(Ok(batch)) if self.drop_last && batch.shape[0] < self.size => {}
                outcome => return Poll::Ready(outcome),
            }
        }
        Poll::Ready(None)
    }

    /// A batch that fails leaves the position where it was.
    fn assemble(
        &mut self,
        deadline: Option<Instant>,
        epoch: Option<u64>,
    ) -> Poll<Result<Option<Batch>>> {
        if std::mem::take(&mut self.has_gone_back) {
            self.frames.player.reroute()?;
        }
        let before = *self.frames.batch_start.get_or_insert_with(|| {
            self.partial = None;
            self.frames.player.itinerary.cursor()
        });
        let filled = ready!(self.fill(deadline, epoch));
        let outcome = self.timed(Counter::Stacking, || self.stream.synchronize()).and(filled);
        let (batch, player) = (self.partial.take(), &mut self.frames.player);
        self.frames.batch_start = None;
        if outcome.is_err() && player.itinerary.cursor() != before {
            player.itinerary.go_to(before, player.itinerary.is_reversed());
            self.has_gone_back = true;
        }
        Poll::Ready(outcome.map(|()| batch))
    }

    fn fill(&mut self, deadline: Option<Instant>, epoch: Option<u64>) -> Poll<Result<()>> {
        // Empty whenever the player may have to wait.
        let mut waiting: Vec<Window> = Vec::new();
        while self.partial.as_ref().map_or(0, |batch| batch.shape[0]) + waiting.len() < self.size {
            let epoch = self.partial.as_ref().map(Batch::epoch).or(epoch);
            let Some(window) = ready!(self.frames.player.next(deadline, epoch)).transpose()? else {
                break;
            };
            if self.partial.is_none() {
                self.partial = Some(self.empty_batch(window.len(), window.epoch())?);
            }
            let bytes = (waiting.len() + 1) * window.len() * self.stack.bytes;
            waiting.push(window);
            let is_enough = bytes >= LAUNCH_BYTES || waiting.len() == LAUNCH_WINDOWS;
            if is_enough || !self.frames.player.has_next_at_hand() {
                self.append(std::mem::take(&mut waiting))?;
            }
        }
        Poll::Ready(self.append(waiting))
    }

    fn append(&mut self, windows: Vec<Window>) -> Result<()> {
        let Some(mut batch) = self.partial.take_if(|_| !windows.is_empty()) else { return Ok(()) };
        let frames = || windows.iter().flat_map(|window| window.iter());
        let fields: Vec<Field<'_>> = frames().flat_map(Frame::fields).collect();
        let at = batch.steps.len() * self.stack.bytes;
        // SAFETY: the earlier readers of this memory have finished, each call has its own part of it,
        // and the batch is given out only after the stream has been synchronised.
        self.timed(Counter::Stacking, || unsafe {
            gather(&fields, &batch.memory, at, &self.stream)
        })?;
        batch.steps.extend(frames().map(Frame::step));
        batch.times.extend(frames().map(Frame::time));
        batch.shape[0] += windows.len();
        self.partial = Some(batch);
        Ok(())
    }

    /// Waits for the kernels that still read its memory.
    fn empty_batch(&mut self, window: usize, epoch: u64) -> Result<Batch> {
        let free = self.buffers.iter().position(|buffer| Arc::strong_count(buffer) == 1);
        let mend = "drop each batch once its work is queued, or copy what must be kept";
        let memory = self.buffers.remove(free.ok_or(Error::AllHeld {
            what: "batches",
            slots: BUFFERS,
            mend,
        })?);
        self.buffers.push(Arc::clone(&memory));
        self.timed(Counter::AwaitingKernels, || memory.wait_until_released());
        let (stack, shape) =
            (Arc::clone(&self.stack), [&[0, window], &self.stack.shape[..]].concat());
        Ok(Batch { memory, stack, shape, steps: Vec::new(), times: Vec::new(), epoch })
    }

    fn timed<T>(&self, counter: Counter, work: impl FnOnce() -> T) -> T {
        let (start, outcome) = (Instant::now(), work());
        self.frames.buffer().counters().add_time(counter, start.elapsed());
        outcome
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    /// Waits until the next batch is complete.
    fn next(&mut self) -> Option<Result<Batch>> {
        let outcome = waited(self.next_kept(None, None));
        self.frames.unless_failed_twice(outcome)
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batches(of {} from {:?})", self.size, self.frames)
    }
}
