//! [`Batches`]: assembles batches on the device.
//!
//! Windows are copied and released before the next one is waited for, so the ring need not hold a
//! whole batch. Small windows that are resident together share one kernel launch.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::array::Batch;
use super::layout::BatchLayout;
use crate::device::Memory;
use crate::frames::frame::{Frame, Window};
use crate::frames::iterator::{Frames, expect_ready};
use crate::frames::order::position::Position;
use crate::load::Counter;
use crate::ops::gather;
use crate::{Error, Field, Result, Stream};

/// The caller's kernels read one buffer while the next batch is assembled in the other.
const BUFFER_COUNT: usize = 2;
/// At 64 windows or 16 MiB, the cost of a launch is small beside that of the copy.
const MAX_WINDOWS_PER_LAUNCH: usize = 64;
const TARGET_BYTES_PER_LAUNCH: usize = 16 << 20;

/// What is known about the batches before any memory is allocated.
pub(crate) struct BatchPlan {
    pub layout: BatchLayout,
    /// The number of windows in a full batch.
    pub size: usize,
    pub drop_last: bool,
    /// The bytes of the largest batch that an epoch can give.
    pub buffer_bytes: usize,
}

impl BatchPlan {
    /// What all batch buffers together take of the memory budget.
    pub fn device_bytes(&self) -> usize {
        self.buffer_bytes.saturating_mul(BUFFER_COUNT)
    }
}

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
/// An error takes the place of a whole batch, just as it takes the place of a window in [`Frames`].
pub struct Batches {
    frames: Frames,
    layout: Arc<BatchLayout>,
    size: usize,
    drop_last: bool,
    /// The least recently filled buffer comes first.
    buffers: Vec<Arc<Memory>>,
    stream: Stream,
    /// The batch that is being assembled. It is valid only while `frames.batch_start` is set.
    partial: Option<Batch>,
    /// Set when a failure has rewound the schedule. Loading starts again only with the next call, so
    /// that a retry reads the files as they are by then.
    must_reschedule: bool,
}

impl Batches {
    pub(crate) fn new(frames: Frames, plan: BatchPlan) -> Result<Self> {
        let allocate = |_| Memory::new(frames.device(), plan.buffer_bytes).map(Arc::new);
        let buffers = (0..BUFFER_COUNT).map(allocate).collect::<Result<_>>()?;
        let stream = frames.device().high_priority_stream()?;
        frames.buffer().counters().add(Counter::DeviceBytes, plan.device_bytes());
        Ok(Self {
            frames,
            layout: plan.layout.into(),
            size: plan.size,
            drop_last: plan.drop_last,
            buffers,
            stream,
            partial: None,
            must_reschedule: false,
        })
    }

    /// The underlying frames, which have the device, the metrics and the list of skipped steps.
    pub fn frames(&self) -> &Frames {
        &self.frames
    }

    /// The number of batches in one epoch, unless skipped steps make the epoch shorter.
    pub fn epoch_len(&self) -> usize {
        let windows = self.frames.epoch_len();
        if self.drop_last { windows / self.size } else { windows.div_ceil(self.size) }
    }

    /// As [`Frames::set_epoch`].
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.frames.set_epoch(epoch)
    }

    /// The position after the batch that was given last.
    pub fn current_position(&self) -> Position {
        self.frames.current_position()
    }

    /// As [`Frames::resume`].
    pub fn resume(&mut self, position: &Position) -> Result<()> {
        self.frames.resume(position)
    }

    /// The next batch if it is complete within `timeout`, as [`Frames::poll_for`] gives a window. A
    /// partly assembled batch is kept for the next call. The timeout does not cut short the wait for
    /// kernels that still read the batch before last.
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.next_batch(Instant::now().checked_add(timeout), None)
    }

    /// As [`Self::poll_for`], but gives `Ready(None)` at the end of `epoch`. A loop can thus stop
    /// between epochs while the next epoch is prefetched.
    pub fn poll_in(&mut self, epoch: u64, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.next_batch(Instant::now().checked_add(timeout), Some(epoch))
    }

    /// The next batch that `drop_last` does not leave out.
    fn next_batch(
        &mut self,
        deadline: Option<Instant>,
        only_epoch: Option<u64>,
    ) -> Poll<Option<Result<Batch>>> {
        if self.drop_last && self.frames.epoch_len() < self.size {
            return Poll::Ready(None);
        }
        // The last batch of an epoch may be short. If the first of the next is too, all will be.
        for _ in 0..2 {
            match ready!(self.assemble(deadline, only_epoch)).transpose() {
                Some(Ok(batch)) if self.drop_last && batch.sample_count() < self.size => {}
                outcome => return Poll::Ready(outcome),
            }
        }
        Poll::Ready(None)
    }

    /// Completes one batch. On a failure, the position goes back to the start of that batch.
    fn assemble(
        &mut self,
        deadline: Option<Instant>,
        only_epoch: Option<u64>,
    ) -> Poll<Result<Option<Batch>>> {
        if std::mem::take(&mut self.must_reschedule) {
            self.frames.prefetcher.reschedule()?;
        }
        let batch_start = *self.frames.batch_start.get_or_insert_with(|| {
            self.partial = None;
            self.frames.prefetcher.schedule.cursor()
        });
        let filled = ready!(self.fill(deadline, only_epoch));
        let copied = self.timed(Counter::Stacking, || self.stream.synchronize());
        let outcome = copied.and(filled);

        let batch = self.partial.take();
        self.frames.batch_start = None;
        let schedule = &mut self.frames.prefetcher.schedule;
        if outcome.is_err() && schedule.cursor() != batch_start {
            schedule.go_to(batch_start, schedule.is_reversed());
            self.must_reschedule = true;
        }
        Poll::Ready(outcome.map(|()| batch))
    }

    /// Queues copies of windows into the partial batch, until it is full or the epoch ends.
    fn fill(&mut self, deadline: Option<Instant>, only_epoch: Option<u64>) -> Poll<Result<()>> {
        // Empty whenever the prefetcher may have to wait, so that no window holds a slot meanwhile.
        let mut uncopied: Vec<Window> = Vec::new();
        while self.partial.as_ref().map_or(0, Batch::sample_count) + uncopied.len() < self.size {
            let epoch = self.partial.as_ref().map(Batch::epoch).or(only_epoch);
            let next = ready!(self.frames.prefetcher.next(deadline, epoch));
            let Some(window) = next.transpose()? else { break };
            if self.partial.is_none() {
                self.partial = Some(self.empty_batch(window.len(), window.epoch())?);
            }
            let window_bytes = window.len() * self.layout.frame_bytes;
            uncopied.push(window);
            let fills_a_launch = uncopied.len() * window_bytes >= TARGET_BYTES_PER_LAUNCH
                || uncopied.len() == MAX_WINDOWS_PER_LAUNCH;
            if fills_a_launch || !self.frames.prefetcher.is_next_ready() {
                self.append(std::mem::take(&mut uncopied))?;
            }
        }
        Poll::Ready(self.append(uncopied))
    }

    /// Queues one copy of `windows` to the end of the partial batch, and releases them.
    fn append(&mut self, windows: Vec<Window>) -> Result<()> {
        if windows.is_empty() {
            return Ok(());
        }
        let Some(mut batch) = self.partial.take() else { return Ok(()) };
        let frames = || windows.iter().flat_map(|window| window.iter());
        let fields: Vec<Field<'_>> = frames().flat_map(Frame::fields).collect();
        let offset = batch.steps.len() * self.layout.frame_bytes;
        // SAFETY: the earlier readers of this memory have finished, each call has its own part of it,
        // and the batch is given out only after the stream has been synchronised.
        self.timed(Counter::Stacking, || unsafe {
            gather(&fields, &batch.memory, offset, &self.stream)
        })?;
        batch.steps.extend(frames().map(Frame::step));
        batch.times.extend(frames().map(Frame::time));
        batch.shape[0] += windows.len();
        self.partial = Some(batch);
        Ok(())
    }

    /// Takes a buffer that the caller does not hold, and waits for the kernels that still read it.
    fn empty_batch(&mut self, window_len: usize, epoch: u64) -> Result<Batch> {
        // Unlike `strong_count`, `get_mut` synchronises with the drop of the last `Batch`. What
        // another thread read through that batch thus happens before the buffer is overwritten.
        let free = self.buffers.iter_mut().position(|buffer| Arc::get_mut(buffer).is_some());
        let free = free.ok_or(Error::AllHeld {
            what: "batches",
            slots: BUFFER_COUNT,
            mend: "drop each batch once its work is queued, or copy what must be kept",
        })?;
        let memory = self.buffers.remove(free);
        self.buffers.push(Arc::clone(&memory));
        self.timed(Counter::AwaitingKernels, || memory.wait_until_released());
        Ok(Batch {
            memory,
            layout: Arc::clone(&self.layout),
            shape: [&[0, window_len], &self.layout.frame_shape[..]].concat(),
            steps: Vec::new(),
            times: Vec::new(),
            epoch,
        })
    }

    fn timed<T>(&self, counter: Counter, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.frames.buffer().counters().add_time(counter, start.elapsed());
        outcome
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    /// Waits until the next batch is complete.
    fn next(&mut self) -> Option<Result<Batch>> {
        let outcome = expect_ready(self.next_batch(None, None));
        self.frames.end_on_second_error(outcome)
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batches(of {} from {:?})", self.size, self.frames)
    }
}
