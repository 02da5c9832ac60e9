//! [`Samples`]: assembles one batch for each stack, in its own buffers or in the caller's memory.
//!
//! Windows are copied and released before the next one is waited for, so the ring need not hold a whole
//! batch. Windows that are resident together share their kernel launches.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::array::{Batch, Sample};
use super::assembler::{Assembler, ReadyWindows};
use super::info::BatchInfo;
use super::plan::{BUFFER_COUNT, BatchPlan};
use crate::device::Memory;
use crate::frames::iterator::{Frames, expect_ready};
use crate::frames::order::position::Position;
use crate::load::Counter;
use crate::{Error, Result, Stream};

/// Batches of samples, each with one array for every [`Stack`](crate::Stack). No batch crosses epochs.
///
/// ```
/// use ncfeed::{Frames, Offset, Series, Shuffle, Stack};
///
/// let series = Series::open("data/storm")?;
/// let inputs = Stack::new(["U", "V"]).window([Offset::hours(-6), Offset::hours(0)]);
/// let targets = Stack::new(["U"]).window([Offset::hours(6)]);
/// let options = Frames::builder(&series).shuffle(Shuffle::Auto, 7).crop("lon", 16).drop_last(true);
/// for sample in options.samples([("x", inputs), ("y", targets)], 4)? {
///     let sample = sample?;
///     assert_eq!(sample.batch("x")?.shape(), [4, 2, 12, 37, 16]);
///     assert_eq!(sample.batch("y")?.shape(), [4, 1, 6, 37, 16]);
/// }
/// # Ok::<(), ncfeed::Error>(())
/// ```
///
/// An error takes the place of a whole batch, just as it takes the place of a window in [`Frames`].
pub struct Samples {
    frames: Frames,
    plan: BatchPlan,
    assembler: Assembler,
    /// By stack, with the least recently filled buffer first. Empty until the buffers are allocated.
    buffers: Vec<Vec<Arc<Memory>>>,
    stream: Stream,
    /// The batch that is being assembled. It is valid only while `frames.batch_start` is set.
    partial: Option<PartialBatch>,
    /// Set when the schedule has been rewound. Loading starts again only with the next call, so that a retry
    /// reads the files as they are by then.
    must_reschedule: bool,
}

struct PartialBatch {
    epoch: u64,
    windows: Vec<usize>,
    /// By stack, the address of the array.
    targets: Vec<usize>,
    /// The buffers that hold the arrays. Empty if those are the caller's.
    memories: Vec<Arc<Memory>>,
}

/// What one call asks for.
#[derive(Clone, Copy)]
struct BatchRequest<'a> {
    deadline: Option<Instant>,
    only_epoch: Option<u64>,
    /// The addresses of the caller's arrays. `None` for the buffers.
    targets: Option<&'a [usize]>,
    /// The caller's stream. With `None`, the call waits for the kernels.
    stream: Option<&'a Stream>,
}

impl BatchRequest<'_> {
    fn for_buffers(timeout: Duration, only_epoch: Option<u64>) -> Self {
        Self {
            deadline: Instant::now().checked_add(timeout),
            only_epoch,
            targets: None,
            stream: None,
        }
    }
}

impl Samples {
    pub(crate) fn new(frames: Frames, plan: BatchPlan) -> Result<Self> {
        let assembler =
            Assembler::new(Arc::clone(&plan.samples), &plan.forcing_angles, &frames.prefetcher)?;
        frames.buffer().counters().add(Counter::DeviceBytes, plan.table_bytes());
        let stream = frames.device().high_priority_stream()?;
        let mut samples = Self {
            frames,
            plan,
            assembler,
            buffers: Vec::new(),
            stream,
            partial: None,
            must_reschedule: false,
        };
        if samples.plan.reserves_buffers {
            samples.allocate_buffers()?;
        }
        Ok(samples)
    }

    /// The underlying frames, which have the device, the metrics and the list of skipped steps.
    pub fn frames(&self) -> &Frames {
        &self.frames
    }

    /// For each stack, what its batches are like: the info of a batch with no sample.
    pub fn layouts(&self) -> Vec<BatchInfo> {
        BatchInfo::of_stacks(&self.plan.samples, Arc::default(), 0)
    }

    /// The most samples in a batch: the size that was asked for, unless an epoch has fewer.
    pub fn capacity(&self) -> usize {
        self.plan.capacity
    }

    /// The number of batches in one epoch, unless skipped steps make the epoch shorter.
    pub fn epoch_len(&self) -> usize {
        let windows = self.frames.epoch_len();
        if self.plan.drop_last {
            windows / self.plan.size
        } else {
            windows.div_ceil(self.plan.size)
        }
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

    /// As [`Batches::poll_for`](crate::Batches::poll_for).
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Sample>>> {
        self.next_batch(BatchRequest::for_buffers(timeout, None))
            .map_ok(|batch| self.to_sample(batch))
    }

    /// As [`Batches::poll_in`](crate::Batches::poll_in).
    pub fn poll_in(&mut self, epoch: u64, timeout: Duration) -> Poll<Option<Result<Sample>>> {
        self.next_batch(BatchRequest::for_buffers(timeout, Some(epoch)))
            .map_ok(|batch| self.to_sample(batch))
    }

    /// As [`Self::poll_in`], but writes the batch straight into the caller's memory, one array for each
    /// stack. The kernels are queued on `stream`, and not waited for. With `None` they run on another
    /// stream, and have ended when the call returns.
    ///
    /// After `Pending` the arrays are partly written. Call again with the same arrays and stream, or else
    /// call [`Self::abandon_batch`].
    ///
    /// # Safety
    /// Each target must be memory of the frames' device, aligned for its stack's type, with space for
    /// [`Self::capacity`] samples. Nothing else may use it until the kernels have run.
    pub unsafe fn poll_into(
        &mut self,
        targets: &[*mut c_void],
        stream: Option<&Stream>,
        epoch: u64,
        timeout: Duration,
    ) -> Poll<Option<Result<Vec<BatchInfo>>>> {
        let stack_count = self.plan.samples.stacks.len();
        if targets.len() != stack_count {
            let fault =
                format!("there are {stack_count} stacks, but {} arrays to write", targets.len());
            return Poll::Ready(Some(Err(Error::InvalidArgument(fault))));
        }
        stream.map_or(Ok(()), |stream| self.frames.device().check_stream(stream))?;
        let addresses: Vec<usize> =
            targets.iter().map(|target| target.expose_provenance()).collect();
        let request = BatchRequest {
            targets: Some(&addresses),
            stream,
            ..BatchRequest::for_buffers(timeout, Some(epoch))
        };
        self.next_batch(request).map_ok(|batch| {
            BatchInfo::of_stacks(&self.plan.samples, batch.windows.into(), batch.epoch)
        })
    }

    /// Forgets a partly assembled batch, so that the next call starts that batch again.
    pub fn abandon_batch(&mut self) {
        self.partial = None;
        let schedule = &mut self.frames.prefetcher.schedule;
        if let Some(start) =
            self.frames.batch_start.take().filter(|&start| start != schedule.cursor())
        {
            schedule.go_to(start, schedule.is_reversed());
            self.must_reschedule = true;
        }
    }

    pub(super) fn size(&self) -> usize {
        self.plan.size
    }

    fn to_sample(&self, batch: PartialBatch) -> Sample {
        let infos = BatchInfo::of_stacks(&self.plan.samples, batch.windows.into(), batch.epoch);
        Sample::new(
            infos
                .into_iter()
                .zip(batch.memories)
                .map(|(info, memory)| Batch { memory, info })
                .collect(),
        )
    }

    /// The next batch that `drop_last` does not leave out.
    fn next_batch(&mut self, request: BatchRequest<'_>) -> Poll<Option<Result<PartialBatch>>> {
        let BatchPlan { size, drop_last, .. } = self.plan;
        if drop_last && self.frames.epoch_len() < size {
            return Poll::Ready(None);
        }
        // The last batch of an epoch may be short. If the first of the next is too, all will be.
        for _ in 0..2 {
            match ready!(self.assemble(request)).transpose() {
                Some(Ok(batch)) if drop_last && batch.windows.len() < size => {}
                outcome => return Poll::Ready(outcome),
            }
        }
        Poll::Ready(None)
    }

    /// Completes one batch. On a failure, the position goes back to the start of that batch.
    fn assemble(&mut self, request: BatchRequest<'_>) -> Poll<Result<Option<PartialBatch>>> {
        let has_other_arrays = |partial: &PartialBatch| match request.targets {
            Some(targets) => partial.targets != targets,
            None => partial.memories.is_empty(),
        };
        if self.frames.batch_start.is_none() || self.partial.as_ref().is_some_and(has_other_arrays)
        {
            self.abandon_batch();
        }
        if std::mem::take(&mut self.must_reschedule) {
            self.frames.prefetcher.reschedule()?;
        }
        self.frames.batch_start.get_or_insert(self.frames.prefetcher.schedule.cursor());

        let filled = self.fill(request);
        // The caller's arrays may be freed after any call, and the buffers only with a batch.
        let must_wait =
            request.stream.is_none() && (filled.is_ready() || request.targets.is_some());
        let written = if must_wait {
            self.timed(Counter::Stacking, || self.stream.synchronize())
        } else {
            Ok(())
        };
        if let Err(error) =
            written.and(if let Poll::Ready(outcome) = &filled { outcome.clone() } else { Ok(()) })
        {
            self.abandon_batch();
            return Poll::Ready(Err(error));
        }
        filled.map(|_| {
            self.frames.batch_start = None;
            Ok(self.partial.take())
        })
    }

    /// Queues windows into the partial batch, until it is full or the epoch ends.
    fn fill(&mut self, request: BatchRequest<'_>) -> Poll<Result<()>> {
        let mut places = Vec::new();
        while self.partial.as_ref().is_none_or(|partial| partial.windows.len() < self.plan.capacity)
        {
            let epoch = self.partial.as_ref().map(|partial| partial.epoch).or(request.only_epoch);
            let next = ready!(self.frames.prefetcher.wait_for_next(request.deadline, epoch));
            let Some(scheduled) = next.transpose()? else { return Poll::Ready(Ok(())) };
            let mut partial = match self.partial.take() {
                Some(partial) => partial,
                None => self.empty_batch(scheduled.epoch(), request.targets)?,
            };

            let start = Instant::now();
            let first_sample = partial.windows.len();
            places.clear();
            while partial.windows.len() < self.plan.capacity
                && let Some(window) =
                    self.frames.prefetcher.take_if_ready(partial.epoch, &mut places)
            {
                partial.windows.push(window);
            }
            let ready = ReadyWindows {
                epoch: partial.epoch,
                first_sample,
                windows: &partial.windows[first_sample..],
                places: &places,
            };
            let queue = request.stream.unwrap_or(&self.stream).queue();
            // SAFETY: the windows have just been taken, and fit the arrays. The caller vouches for its own
            // arrays. The earlier readers of a buffer have finished, and a batch is given out only after
            // the stream has been synchronised.
            unsafe {
                self.assembler.queue(
                    &ready,
                    &self.frames.prefetcher,
                    &partial.targets,
                    &partial.memories,
                    queue,
                )
            }?;
            self.frames.buffer().counters().add_time(Counter::Stacking, start.elapsed());
            self.partial = Some(partial);
        }
        // The slots of the last windows can be loaded again while the caller works.
        Poll::Ready(self.frames.prefetcher.prefetch())
    }

    fn empty_batch(&mut self, epoch: u64, targets: Option<&[usize]>) -> Result<PartialBatch> {
        let memories = if targets.is_some() { Vec::new() } else { self.take_buffers()? };
        let targets = targets
            .map_or_else(|| memories.iter().map(|memory| memory.address()).collect(), Vec::from);
        Ok(PartialBatch { epoch, windows: Vec::new(), targets, memories })
    }

    /// Takes a buffer of each stack that the caller does not hold, and waits for the kernels that still read it.
    fn take_buffers(&mut self) -> Result<Vec<Arc<Memory>>> {
        if self.buffers.is_empty() {
            self.allocate_buffers()?;
        }
        let mut memories = Vec::new();
        for buffers in &mut self.buffers {
            // Unlike `strong_count`, `get_mut` synchronises with the drop of the last `Batch`. What
            // another thread read through that batch thus happens before the buffer is overwritten.
            let free = buffers.iter_mut().position(|buffer| Arc::get_mut(buffer).is_some());
            let free = free.ok_or(Error::AllHeld {
                what: "batches",
                slots: BUFFER_COUNT,
                mend: "drop each batch once its work is queued, or copy what must be kept",
            })?;
            memories.push(Arc::clone(&buffers[free]));
            buffers[free..].rotate_left(1);
        }
        self.timed(Counter::AwaitingKernels, || {
            memories.iter().for_each(|memory| memory.wait_until_released())
        });
        Ok(memories)
    }

    fn allocate_buffers(&mut self) -> Result<()> {
        let buffers_of = |sample_bytes: usize| {
            let allocate = |_| {
                Memory::new(self.frames.device(), sample_bytes.saturating_mul(self.plan.capacity))
                    .map(Arc::new)
            };
            (0..BUFFER_COUNT).map(allocate).collect()
        };
        self.buffers = self
            .plan
            .samples
            .stacks
            .iter()
            .map(|stack| buffers_of(stack.sample_bytes()))
            .collect::<Result<_>>()?;
        self.frames.buffer().counters().add(Counter::DeviceBytes, self.plan.buffer_bytes());
        Ok(())
    }

    fn timed<T>(&self, counter: Counter, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.frames.buffer().counters().add_time(counter, start.elapsed());
        outcome
    }
}

impl Iterator for Samples {
    type Item = Result<Sample>;

    /// Waits until the next batch is complete.
    fn next(&mut self) -> Option<Result<Sample>> {
        let outcome = expect_ready(self.poll_for(Duration::MAX));
        self.frames.end_on_second_error(outcome)
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Samples(in batches of {} from {:?})", self.plan.size, self.frames)
    }
}
