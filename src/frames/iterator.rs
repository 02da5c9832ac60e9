//! [`Frames`]: the iterator over windows, with its seeks, epochs and positions.

use std::fmt;
use std::sync::OnceLock;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use super::builder::FramesBuilder;
use super::errors::{no_such_step, steps_have_no_times};
use super::follower::Follower;
use super::frame::Window;
use super::order::position::{Cursor, Extent, Fingerprints, Position};
use super::order::resume::{OrderOptions, ResumedOrder, Resumption};
use super::prefetch::prefetcher::Prefetcher;
use super::run::Run;
use crate::error::check_count;
use crate::{Device, Dimension, Error, GpuBuffer, Metrics, Result, Series, Skipped, Steps, Time};

/// How often a timed wait checks whether another thread has dropped the frames that fill the ring.
const ALL_HELD_RETRY_INTERVAL: Duration = Duration::from_millis(1);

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
/// An error takes the place of a window and does not move the position, so calling
/// [`next`](Iterator::next) again retries that window. If the retry fails too, it gives `None`, so
/// that no loop over a bad file is endless.
pub struct Frames {
    pub(super) prefetcher: Prefetcher,
    /// While [`Batches`](crate::Batches) has a partly assembled batch: where that batch began.
    pub(super) batch_start: Option<Cursor>,
    /// The options that are in effect.
    pub(super) options: FramesBuilder,
    pub(super) follower: Option<Follower>,
    last_call_failed: bool,
    decodes_per_chunk: f64,
    order_options: OrderOptions,
    /// These two are computed when a position is first saved or resumed, because that visits every step.
    fingerprints: OnceLock<Fingerprints>,
    extent: OnceLock<Extent>,
    /// The position that was resumed last, which describes the order of its epoch.
    resumed: Option<Position>,
}

impl Frames {
    /// Starts from the default options.
    pub fn builder(series: &Series) -> FramesBuilder {
        FramesBuilder::new(series)
    }

    pub(super) fn new(
        prefetcher: Prefetcher,
        options: FramesBuilder,
        order_options: OrderOptions,
        decodes_per_chunk: f64,
    ) -> Self {
        Self {
            prefetcher,
            batch_start: None,
            options,
            follower: None,
            last_call_failed: false,
            decodes_per_chunk,
            order_options,
            fingerprints: OnceLock::new(),
            extent: OnceLock::new(),
            resumed: None,
        }
    }

    /// Forgets all that followed from the earlier options, once the prefetcher has switched to these.
    pub(super) fn set_options(
        &mut self,
        options: FramesBuilder,
        order_options: OrderOptions,
        decodes_per_chunk: f64,
    ) {
        self.options = options;
        self.order_options = order_options;
        self.decodes_per_chunk = decodes_per_chunk;
        self.fingerprints.take();
        self.extent.take();
        self.resumed = None;
    }

    /// The next window if it is resident, without waiting. `Ready(None)` is the end.
    ///
    /// A render loop calls this once for each picture, and draws the last window again while the
    /// result is `Pending`.
    ///
    /// A seek cancels an earlier one that a poll has found loading. If it is polled and superseded in turn,
    /// scrubbing begins: polled loads are left to end, and a poll gives their windows in place of `Pending`,
    /// without moving the position. That lasts until the window of the last seek has been given. So a slider
    /// may seek and poll for each picture: it gets windows as fast as they load, and last the one that it
    /// sought last.
    pub fn poll(&mut self) -> Poll<Option<Result<Window>>> {
        self.poll_for(Duration::ZERO)
    }

    /// As [`Self::poll`], after waiting at most `timeout`. It also waits for other threads to drop
    /// the frames that fill the ring.
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Window>>> {
        let deadline = Instant::now().checked_add(timeout);
        let Some(overtaken) = ready!(self.prefetcher.finish_overtaken_seek(deadline)) else {
            return self.poll_until(deadline);
        };
        // This window may fill the ring, and no other thread can drop it.
        match self.next_or_arrival(deadline) {
            Poll::Pending => self.prefetcher.note_polled(),
            Poll::Ready(Some(Err(Error::AllHeld { .. }))) => {}
            outcome => return outcome,
        }
        Poll::Ready(Some(Ok(overtaken)))
    }

    /// As [`Self::poll_for`], but never gives the window of an earlier seek. It is for a wait for
    /// [`next`](Iterator::next) that is made in parts, so that it can be interrupted.
    #[doc(hidden)]
    pub fn next_for(&mut self, timeout: Duration) -> Poll<Option<Result<Window>>> {
        self.next_until(Instant::now().checked_add(timeout))
    }

    fn poll_until(&mut self, deadline: Option<Instant>) -> Poll<Option<Result<Window>>> {
        let outcome = self.next_until(deadline);
        if outcome.is_pending() {
            self.prefetcher.note_polled();
        }
        outcome
    }

    fn next_until(&mut self, deadline: Option<Instant>) -> Poll<Option<Result<Window>>> {
        loop {
            match self.next_or_arrival(deadline) {
                Poll::Ready(Some(Err(Error::AllHeld { .. })))
                    if deadline.is_none_or(|end| Instant::now() < end) =>
                {
                    std::thread::sleep(ALL_HELD_RETRY_INTERVAL);
                }
                outcome => return outcome,
            }
        }
    }

    /// The coming frames in [`Run`]s of up to `max_frames`. Where frames are small, a launch for each
    /// frame limits the rate, and a run needs only one.
    ///
    /// A run ends with its block, so its length depends on the budget and the threads. It also ends
    /// with an epoch, before an unreadable frame, and wherever the order does not go on to the next
    /// chosen step: in reverse play every run has one frame. Errors come as from
    /// [`next`](Iterator::next), and the two may be mixed. Windows of several frames are refused.
    ///
    /// ```
    /// let series = ncfeed::Series::open("data/storm")?;
    /// let mut frames = ncfeed::Frames::builder(&series).variables(["T"]).build()?;
    /// for run in frames.runs(usize::MAX) {
    ///     let run = run?;
    ///     assert_eq!(run.field("T")?.shape(), [run.steps().len(), 6, 37, 48]);
    /// }
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn runs(&mut self, max_frames: usize) -> impl Iterator<Item = Result<Run>> {
        std::iter::from_fn(move || {
            let outcome = self.next_run(max_frames, |frames| frames.next_or_arrival(None));
            self.end_on_second_error(expect_ready(outcome))
        })
    }

    /// The next of [`Self::runs`], if its first frame comes within `timeout`. Unlike a
    /// [poll](Self::poll), it never gives the frames of an earlier seek.
    pub fn next_run_for(
        &mut self,
        max_frames: usize,
        timeout: Duration,
    ) -> Poll<Option<Result<Run>>> {
        self.next_run(max_frames, |frames| frames.next_for(timeout))
    }

    /// The run that starts with the window that `next_window` gives.
    fn next_run(
        &mut self,
        max_frames: usize,
        next_window: impl FnOnce(&mut Self) -> Poll<Option<Result<Window>>>,
    ) -> Poll<Option<Result<Run>>> {
        check_count("frames in a run", max_frames, usize::MAX)?;
        let window_len = self.prefetcher.schedule.sources.lead().shape.len;
        if window_len != 1 {
            let fault = format!("a run is of single frames, but a window here has {window_len}");
            return Poll::Ready(Some(Err(Error::InvalidArgument(fault))));
        }
        next_window(self).map_ok(|window| self.prefetcher.extend_to_run(&window, max_frames))
    }

    /// Moves to the window that starts at `step`, or else nearest to `step`, and returns that
    /// window's first step. It does not wait.
    ///
    /// Loads that are no longer needed are cancelled, but for one that [scrubbing](Self::poll)
    /// leaves to end. Resident blocks are reused. Prefetching
    /// resumes once the window has been given. Under a shuffle or in a shard, a seek moves within
    /// the present epoch's order.
    pub fn seek(&mut self, step: usize) -> Result<usize> {
        if step >= self.steps().len() {
            return Err(no_such_step(step, self.steps()));
        }
        let found = self.prefetcher.schedule.seek(step);
        let found =
            found.ok_or_else(|| Error::InvalidArgument("there is no window to seek to".into()))?;
        self.note_move();
        self.prefetcher.reschedule_after_seek().map(|()| found)
    }

    /// As [`Self::seek`], to the step nearest to `time`.
    pub fn seek_time(&mut self, time: Time) -> Result<usize> {
        let step = self.steps().nearest(time).ok_or_else(|| steps_have_no_times(self.steps()))?;
        self.seek(step)
    }

    /// Sets the direction. After a change, play goes on from the window that was given last, so the
    /// next window is its neighbour. Right after a seek, the next window is still the one sought.
    pub fn set_reverse(&mut self, reverse: bool) -> Result<()> {
        if reverse == self.is_reversed() {
            return Ok(());
        }
        self.prefetcher.schedule.reverse_direction();
        self.note_move();
        self.prefetcher.reschedule_unless_scrubbing()
    }

    /// Whether the windows are played from last to first.
    pub fn is_reversed(&self) -> bool {
        self.prefetcher.schedule.is_reversed()
    }

    /// Goes to the start of an epoch. Epochs count from 0, and a shuffle orders each differently.
    /// Steps that were skipped are tried again, even if the epoch is the present one.
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.resumed = None;
        let is_reversed = self.is_reversed();
        self.prefetcher.schedule.restart(
            Cursor::start_of(epoch),
            is_reversed,
            ResumedOrder::Unchanged,
        );
        self.prefetcher.retry_skipped_steps(epoch);
        self.reschedule()
    }

    /// The position after the window that was given last. Prefetching does not move it.
    // Not `position`: on a `&mut Frames`, that would name the iterator's method.
    pub fn current_position(&self) -> Position {
        let cursor = self.cursor();
        if let Some(resumed) =
            self.resumed.as_ref().filter(|resumed| resumed.epoch() == cursor.epoch)
        {
            return Position { cursor, is_reversed: self.is_reversed(), ..resumed.clone() };
        }
        let extent = self.extent.get_or_init(|| self.order_options.extent());
        Position {
            extent: Some(extent.clone()),
            ..self.prefetcher.schedule.position(cursor, self.fingerprints())
        }
    }

    /// Goes on from a saved position, or fails with [`Error::WrongPosition`] and does not move.
    ///
    /// On another world size, the ranks divide the windows that no rank had been given. If later files
    /// have arrived, the epoch ends as it would have, and the next one has their windows too.
    pub fn resume(&mut self, position: &Position) -> Result<()> {
        let present_order = &self.prefetcher.schedule.order;
        let Resumption { position, order } =
            self.order_options.resume(position, present_order, self.fingerprints())?;
        if matches!(order, ResumedOrder::Replaced(_)) {
            self.fingerprints.take();
        }
        self.prefetcher.schedule.restart(position.cursor, position.is_reversed, order);
        self.prefetcher.retry_skipped_steps(position.epoch());
        self.resumed = Some(position);
        self.reschedule()
    }

    /// The number of windows in one epoch of this shard. Without equal shards, skipped steps make an
    /// epoch shorter.
    pub fn epoch_len(&self) -> usize {
        self.prefetcher.schedule.order.len()
    }

    /// The epoch that the position lies in.
    pub fn epoch(&self) -> u64 {
        self.cursor().epoch
    }

    /// The number of windows from the position to the end of its epoch.
    #[doc(hidden)]
    pub fn windows_left(&self) -> usize {
        let Cursor { epoch, passed } = self.cursor();
        self.prefetcher.schedule.len_of(epoch) - passed
    }

    /// All steps of the channels, chosen or not. In following, they grow when play reaches their end.
    pub fn steps(&self) -> &Steps {
        self.buffer().steps()
    }

    /// The dimensions of a channel's frames, as its first file has them.
    pub fn dimensions(&self, name: &str) -> Result<Vec<Dimension>> {
        self.buffer().channel(name).map(|channel| channel.dimensions(0))
    }

    /// The device that holds the frames.
    pub fn device(&self) -> &Device {
        self.buffer().device()
    }

    /// The number of cores that loading may keep busy.
    pub fn threads(&self) -> usize {
        self.buffer().threads()
    }

    /// What [`OnBadFile::Skip`](crate::OnBadFile::Skip) and [`skip_absent`](crate::FramesBuilder::skip_absent)
    /// have left out of any epoch so far, file by file.
    pub fn skipped(&self) -> &[Skipped] {
        self.prefetcher.skip_log.files()
    }

    /// About how often one epoch reads and decompresses each chunk, for the channel where that is
    /// most often. It is 1 unless the budget or the order forces more; the log then says why.
    pub fn decodes_per_chunk(&self) -> f64 {
        self.decodes_per_chunk
    }

    /// The work done so far, the time that each stage took, and which stage limits throughput.
    pub fn metrics(&self) -> Metrics {
        self.buffer().metrics()
    }

    pub(crate) fn buffer(&self) -> &GpuBuffer {
        &self.prefetcher.buffer
    }

    /// After the window or the batch that was given last.
    fn cursor(&self) -> Cursor {
        self.batch_start.unwrap_or(self.prefetcher.schedule.cursor())
    }

    fn fingerprints(&self) -> Fingerprints {
        let schedule = &self.prefetcher.schedule;
        *self.fingerprints.get_or_init(|| {
            Fingerprints::new(self.buffer().channels(), &schedule.sources, &schedule.order)
        })
    }

    /// Follows any move of the position but play, a seek or a change of direction.
    pub(super) fn reschedule(&mut self) -> Result<()> {
        self.note_move();
        self.prefetcher.reschedule()
    }

    fn note_move(&mut self) {
        self.last_call_failed = false;
        self.batch_start = None;
        if let Some(follower) = &mut self.follower {
            follower.is_waiting = false;
        }
    }

    /// Turns a second error in a row into the end of the iterator, so that no loop is endless.
    pub(super) fn end_on_second_error<T>(
        &mut self,
        outcome: Option<Result<T>>,
    ) -> Option<Result<T>> {
        let is_error = matches!(outcome, Some(Err(_)));
        let follows_error = std::mem::replace(&mut self.last_call_failed, is_error);
        if is_error && follows_error { None } else { outcome }
    }
}

impl Iterator for Frames {
    type Item = Result<Window>;

    /// Waits for the next window.
    fn next(&mut self) -> Option<Result<Window>> {
        let outcome = expect_ready(self.next_or_arrival(None));
        self.end_on_second_error(outcome)
    }
}

/// The outcome of a wait that had no deadline.
pub(super) fn expect_ready<T>(outcome: Poll<T>) -> T {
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
