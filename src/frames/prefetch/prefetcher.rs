//! Follows the schedule: starts and cancels loads, and puts each window together from loaded blocks.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use super::ring::{FramePlace, NeededBlock, PrefetchRing};
use super::schedule::{Schedule, ScheduledWindow};
use super::skip_log::SkipLog;
use super::slot::BlockKey;
use crate::buffer::PreparedSwitch;
use crate::frames::crop::patches::PatchPlanner;
use crate::frames::frame::{Frame, FrameLocation, Window};
use crate::frames::run::Run;
use crate::load::Counter;
use crate::util::names::named;
use crate::{Error, GpuBuffer, Result};

/// What [`Frames`](crate::Frames) do when a file turns out damaged, changed or gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum OnBadFile {
    /// Give the error in place of the first window that needs an unreadable step.
    #[default]
    Stop,
    /// Leave out the windows that need an unreadable step, warn once for each outage of a file, and
    /// list the steps in [`Frames::skipped`](crate::Frames::skipped). Each epoch tries them again.
    Skip,
}

named!(OnBadFile, "answer to a bad file": Stop = "stop", Skip = "skip");

impl OnBadFile {
    /// A load lists absent frames only if the caller wants them left out.
    fn skips(self, error: &Error) -> bool {
        self == Self::Skip || matches!(error, Error::Absent { .. })
    }
}

pub(crate) struct Prefetcher {
    /// Declared before `buffer`, so that a drop cancels the loads before the buffer waits for them.
    pub rings: Vec<PrefetchRing>,
    pub buffer: GpuBuffer,
    pub schedule: Schedule,
    /// A static channel can be read through any ring, and has the first.
    pub ring_of_channel: Arc<[usize]>,
    /// `None` if blocks are loaded whole.
    patch_planner: Option<PatchPlanner>,
    on_bad_file: OnBadFile,
    pub skip_log: SkipLog,
    /// The epoch that skipped steps are left out of. `None` after that epoch has run out of windows.
    present_epoch: Option<u64>,
    /// The tick of the next window, which is the number of windows given so far.
    now: u64,
    /// From a seek until its window is given, no other block starts to load. Other loads would keep
    /// every core busy, and the threads that report that window would each wait milliseconds for
    /// one.
    is_seeking: bool,
    /// The sought window that a poll has found loading. In scrubbing, later seeks let its load end.
    pub(super) polled_seek: Option<PolledSeek>,
    /// From a seek that cancels a polled one, until the window of the last seek is given.
    pub(super) is_scrubbing: bool,
    /// The time up to which [`Counter::Playing`] has been counted.
    timed_until: Option<Instant>,
    /// When the caller first waited or polled for the next window.
    stalled_since: Option<Instant>,
}

pub(super) struct PolledSeek {
    pub scheduled: ScheduledWindow,
    /// Whether the schedule has moved on since. The rings then still serve this window.
    pub is_overtaken: bool,
}

/// Why the next window cannot be given now.
pub(super) enum NotReady {
    /// The deadline came before a load ended.
    Loading,
    /// A frame of the window, in this slot, is unreadable.
    BadFrame { ring: usize, slot: usize, error: Error },
    /// A load failed as a whole, but had begun before the last error was given.
    OutdatedFailure,
    /// A load failed as a whole, or could not be started.
    Failed(Error),
}

/// A needed block of one of the rings.
struct QueuedBlock {
    ring: usize,
    key: BlockKey,
    block: NeededBlock,
}

impl Prefetcher {
    pub fn new(
        buffer: GpuBuffer,
        rings: Vec<PrefetchRing>,
        ring_of_channel: Arc<[usize]>,
        schedule: Schedule,
        patch_planner: Option<PatchPlanner>,
        on_bad_file: OnBadFile,
    ) -> Self {
        Self {
            rings,
            buffer,
            schedule,
            ring_of_channel,
            patch_planner,
            on_bad_file,
            skip_log: SkipLog::default(),
            present_epoch: Some(0),
            now: 0,
            is_seeking: false,
            polled_seek: None,
            is_scrubbing: false,
            timed_until: None,
            stalled_since: None,
        }
    }

    /// Brings the loads into line with the schedule, after the schedule has changed.
    pub fn reschedule(&mut self) -> Result<()> {
        self.polled_seek = None;
        self.is_seeking = self.schedule.is_at_seek_target();
        for ring in &mut self.rings {
            ring.clear_needed();
            ring.look_ahead(self.now, &mut self.schedule);
            ring.cancel_unneeded_loads();
        }
        self.cancel_out_of_order_loads();
        self.prefetch()
    }

    /// Cancels all loads, and goes on with other rings and another schedule, for which `switch` has
    /// prepared the buffer. The caller then reschedules.
    pub fn switch(
        &mut self,
        switch: PreparedSwitch,
        rings: Vec<PrefetchRing>,
        ring_of_channel: Arc<[usize]>,
        schedule: Schedule,
        on_bad_file: OnBadFile,
    ) -> Result<()> {
        self.rings = rings;
        self.ring_of_channel = ring_of_channel;
        self.schedule = schedule;
        self.on_bad_file = on_bad_file;
        self.skip_log = SkipLog::default();
        self.present_epoch = Some(0);
        self.buffer.switch(switch)
    }

    /// Tries every skipped step again, from `epoch` on. The caller then reschedules.
    pub fn retry_skipped_steps(&mut self, epoch: u64) {
        self.schedule.forget_all_bad_steps();
        self.begin_epoch(epoch);
    }

    /// From here on, a step is skipped only if a load that starts after this call cannot read it.
    fn begin_epoch(&mut self, epoch: u64) {
        self.present_epoch = Some(epoch);
        if self.on_bad_file == OnBadFile::Skip {
            self.rings.iter_mut().for_each(PrefetchRing::forget_failures);
        }
    }

    /// The stages serve loads in the order they were started. So a pending load is cancelled, to be
    /// started again, if a block that is needed sooner would have to queue behind it.
    fn cancel_out_of_order_loads(&mut self) {
        /// Any load that has yet to be started comes after all pending ones.
        const NOT_STARTED: u64 = u64::MAX;

        // The highest load number among the blocks that are needed sooner.
        let mut latest_load = 0;
        for queued in self.needed_blocks(|_| true) {
            let ring = &mut self.rings[queued.ring];
            let Some(slot) = queued.block.slot else {
                latest_load = NOT_STARTED;
                continue;
            };
            match ring.pending_load(slot) {
                None => {}
                Some(load_number) if load_number >= latest_load => latest_load = load_number,
                Some(_) => {
                    ring.evict(slot);
                    latest_load = NOT_STARTED;
                }
            }
        }
    }

    /// The needed blocks of all rings that pass `filter`, the soonest needed first.
    fn needed_blocks(&self, filter: impl Fn(&NeededBlock) -> bool) -> Vec<QueuedBlock> {
        let mut queue = Vec::new();
        for (index, ring) in self.rings.iter().enumerate() {
            let wanted = ring.needed.iter().filter(|(_, block)| filter(block));
            queue.extend(wanted.map(|(&key, &block)| QueuedBlock { ring: index, key, block }));
        }
        queue.sort_by_key(|queued| queued.block.first_use);
        queue
    }

    /// Starts loading the needed blocks for which a slot can be evicted.
    pub fn prefetch(&mut self) -> Result<()> {
        for ring in &mut self.rings {
            ring.look_ahead(self.now, &mut self.schedule);
        }
        let is_due = |block: &NeededBlock| !self.is_seeking || block.first_use <= self.now;
        for queued in self.needed_blocks(|block| block.slot.is_none() && is_due(block)) {
            if let Some(slot) = self.rings[queued.ring].evictable_slot() {
                self.start_load(queued.ring, queued.key, slot)?;
            }
        }
        Ok(())
    }

    fn start_load(&mut self, ring: usize, key: BlockKey, slot: usize) -> Result<()> {
        self.rings[ring].start_load(key, slot, &self.buffer, self.patch_planner.as_ref())
    }

    /// The next window, where there is one source. After an error, the same window is next.
    pub fn next(&mut self, deadline: Option<Instant>) -> Poll<Option<Result<Window>>> {
        self.wait_for_next(deadline, None).map_ok(|scheduled| {
            let mut places = Vec::new();
            self.take_if_ready(scheduled.epoch(), &mut places)
                .expect("the window has been waited for");
            self.window_at(scheduled, &places)
        })
    }

    /// The window whose frames lie at `places`, ring after ring.
    pub(super) fn window_at(&self, scheduled: ScheduledWindow, places: &[FramePlace]) -> Window {
        let windows = self.schedule.sources.lead();
        let frame_count = windows.shape.len;
        let frame = |frame: usize| {
            let of_frame = places[frame..].iter().step_by(frame_count);
            let locations = self.rings.iter().zip(of_frame).map(|(ring, place)| FrameLocation {
                block: Arc::clone(ring.block_in(place.slot)),
                index_in_block: place.index_in_block,
            });
            let step = windows.step(scheduled.window, frame);
            let time = self.buffer.steps().time(step);
            Frame::new(step, time, locations.collect(), Arc::clone(&self.ring_of_channel))
        };
        Window::new((0..frame_count).map(frame).collect(), scheduled.epoch())
    }

    /// Moves past the next window, if it is of `epoch` and needs neither a wait nor a load. Returns the
    /// window's number, and appends the places of its frames to `places`, ring after ring.
    pub fn take_if_ready(&mut self, epoch: u64, places: &mut Vec<FramePlace>) -> Option<usize> {
        let scheduled = self.schedule.peek(0).filter(|scheduled| scheduled.epoch() == epoch)?;
        let first_place = places.len();
        for ring in &self.rings {
            for used_index in ring.group.windows.used_indices(scheduled.window) {
                let Some(place) = ring.ready_frame(scheduled, used_index) else {
                    places.truncate(first_place);
                    return None;
                };
                places.push(place);
            }
        }
        let mut taken = places[first_place..].iter();
        for ring in &mut self.rings {
            for (frame, place) in (0..ring.group.windows.shape.len).zip(&mut taken) {
                ring.note_used(place.slot, self.now);
                let used_index = ring.group.windows.used_index(scheduled.window, frame);
                self.skip_log.note_given(ring.group.source, used_index);
            }
        }
        self.advance();
        Some(scheduled.window)
    }

    /// Waits until [`Self::take_if_ready`] can give the next window. With `only_epoch`, a window of another
    /// epoch counts as the end. It may start loads, so earlier places become invalid.
    pub fn wait_for_next(
        &mut self,
        deadline: Option<Instant>,
        only_epoch: Option<u64>,
    ) -> Poll<Option<Result<ScheduledWindow>>> {
        self.timed_until.get_or_insert_with(Instant::now);
        if self.polled_seek.take().is_some_and(|polled| polled.is_overtaken) {
            self.reschedule()?;
        }
        let outcome = loop {
            let Some(scheduled) = self.schedule.peek(0) else {
                self.rings.iter_mut().for_each(PrefetchRing::clear_needed);
                break self.fail_if_ended_early().map(Err);
            };
            if only_epoch.is_some_and(|epoch| epoch != scheduled.epoch()) {
                break None;
            }
            if self.present_epoch != Some(scheduled.epoch()) {
                self.begin_epoch(scheduled.epoch());
            }
            match self.wait_for_window(scheduled, deadline) {
                Ok(()) => break Some(Ok(scheduled)),
                Err(NotReady::Loading) => return Poll::Pending,
                Err(NotReady::BadFrame { ring, slot, error }) => {
                    if self.rings[ring].evict_outdated_failure(slot) {
                        continue;
                    }
                    if !self.on_bad_file.skips(&error) {
                        self.rings.iter_mut().for_each(PrefetchRing::forget_failures);
                        break Some(Err(error));
                    }
                    self.skip_bad_steps(scheduled.epoch(), ring, slot)?;
                }
                Err(NotReady::OutdatedFailure) => {}
                Err(NotReady::Failed(error)) => {
                    self.rings.iter_mut().for_each(PrefetchRing::forget_failures);
                    break Some(Err(error));
                }
            }
        };
        self.record_times(outcome.is_some());
        Poll::Ready(outcome)
    }

    /// Extends a window of one frame, which [`Self::next`] has just given, by the frames that follow it
    /// both in the schedule and in every ring's block.
    pub fn extend_to_run(&mut self, window: &Window, max_frames: usize) -> Run {
        let epoch = window.epoch();
        let first = window[0].clone();
        let windows = Arc::clone(self.schedule.sources.lead());
        let start = windows.used_steps.partition_point(|&step| step < first.step());
        let readable_ends = self.rings.iter().map(|ring| ring.readable_end(epoch, start));
        let max_end = readable_ends.fold(start.saturating_add(max_frames), usize::min);

        let mut end = start + 1;
        while end < max_end
            && let Some(scheduled) = self.schedule.peek(0)
            && scheduled.epoch() == epoch
            && windows.used_index(scheduled.window, 0) == end
        {
            self.skip_log.note_given(0, end);
            self.advance();
            end += 1;
        }
        Run::new(first, windows.used_steps[start..end].to_vec(), epoch)
    }

    /// Moves past a window that is being given.
    fn advance(&mut self) {
        self.schedule.advance();
        self.now += 1;
        self.is_scrubbing = false;
    }

    /// The error for a loop or an equal shard whose remaining windows have all been skipped. The next
    /// call tries those windows again.
    fn fail_if_ended_early(&mut self) -> Option<Error> {
        let last_skipped = self.skip_log.files().last().filter(|_| self.schedule.owes_windows())?;
        if let Some(epoch) = self.present_epoch.take() {
            self.schedule.forget_bad_steps(epoch);
        }
        let fault = "with its bad steps skipped, this loop or shard has no window left";
        Some(Error::mismatch(last_skipped.path(), fault))
    }

    /// Takes the unreadable steps of a slot's block out of one epoch.
    fn skip_bad_steps(&mut self, epoch: u64, ring: usize, slot: usize) -> Result<()> {
        let ring = &self.rings[ring];
        let source = ring.group.source;
        let bad_steps = ring.bad_steps(slot).into_iter();
        for (used_index, error) in bad_steps.filter(|(_, error)| self.on_bad_file.skips(error)) {
            self.skip_log.note_failed(source, &ring.group.windows.used_steps, used_index, error);
            self.schedule.mark_bad_step(epoch, source, used_index);
        }
        self.reschedule()
    }

    /// Adds the time since the last call to the metrics. Idling at the end does not count as play.
    fn record_times(&mut self, is_playing: bool) {
        let now = Instant::now();
        let counters = self.buffer.counters();
        let stalled_since = self.stalled_since.take();
        if let Some(since) = stalled_since {
            counters.add_time(Counter::Blocked, now - since);
        }
        let timed_until = self.timed_until.replace(now);
        if let Some(since) = timed_until.filter(|_| is_playing || stalled_since.is_some()) {
            counters.add_time(Counter::Playing, now - since);
        }
    }

    fn wait_for_window(
        &mut self,
        scheduled: ScheduledWindow,
        deadline: Option<Instant>,
    ) -> Result<(), NotReady> {
        self.prefetch().map_err(NotReady::Failed)?;
        self.ensure_slots(scheduled).map_err(NotReady::Failed)?;
        let frame_counts = self.schedule.sources.iter().map(|source| source.windows.shape.len);
        for frame in 0..frame_counts.fold(0, usize::max) {
            self.wait_for_frame(scheduled, frame, deadline)?;
        }
        if std::mem::take(&mut self.is_seeking) {
            self.prefetch().map_err(NotReady::Failed)?;
        }
        Ok(())
    }

    /// Waits for one frame of a window, in each ring whose windows have so many.
    pub(super) fn wait_for_frame(
        &mut self,
        scheduled: ScheduledWindow,
        frame: usize,
        deadline: Option<Instant>,
    ) -> Result<(), NotReady> {
        for (ring_index, ring) in self.rings.iter_mut().enumerate() {
            if frame >= ring.group.windows.shape.len {
                continue;
            }
            let used_index = ring.group.windows.used_index(scheduled.window, frame);
            let key = ring.key_of_step(scheduled, used_index);
            let slot = ring.slot_of(key).expect("the window's blocks have been given slots");
            let index_in_block = used_index - ring.blocks.range(key.block).start;
            if ring.pending_load(slot).is_some() {
                self.stalled_since.get_or_insert_with(Instant::now);
            }
            let predates_retry = ring.predates_retry(slot);
            let bad_frames = match ring.wait(slot, self.now, deadline).ok_or(NotReady::Loading)? {
                Ok(bad_frames) => bad_frames,
                Err(_) if predates_retry => return Err(NotReady::OutdatedFailure),
                Err(error) => return Err(NotReady::Failed(error)),
            };
            if let Some(error) = bad_frames.get(&index_in_block) {
                return Err(NotReady::BadFrame { ring: ring_index, slot, error: error.clone() });
            }
        }
        Ok(())
    }

    /// Gives each block of a window a slot. If the caller holds all others, a prefetched block is
    /// evicted.
    fn ensure_slots(&mut self, scheduled: ScheduledWindow) -> Result<()> {
        for ring_index in 0..self.rings.len() {
            let keys = self.rings[ring_index].keys_of(scheduled);
            for &key in &keys {
                let ring = &self.rings[ring_index];
                if ring.slot_of(key).is_some() {
                    continue;
                }
                let Some(slot) = ring.evictable_slot().or_else(|| ring.slot_needed_last(&keys))
                else {
                    return Err(Error::AllHeld {
                        what: "frames",
                        slots: ring.slot_count(),
                        mend: "drop each frame once its work is queued, copy what must be kept, or raise the memory budget; series.read gives many steps as one array",
                    });
                };
                self.start_load(ring_index, key, slot)?;
            }
        }
        Ok(())
    }
}
