//! Drives the buffer along the schedule: reads ahead, cancels, and puts windows together.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use crate::frames::frame::{Frame, Window};
use crate::frames::prefetch::ring::{Key, Need, PrefetchRing};
use crate::frames::prefetch::schedule::{Schedule, ScheduledWindow};
use crate::load::Counter;
use crate::util::names::named;
use crate::{Error, GpuBuffer, Result, Skipped};

/// What [`Frames`](crate::Frames) do when a file turns out damaged, changed or gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum OnBadFile {
    /// Give the error in place of the first window that needs what is bad.
    #[default]
    Stop,
    /// Leave out the windows that need what is bad, warn once for each file, and list the steps in
    /// [`Frames::skipped`](crate::Frames::skipped).
    Skip,
}

named!(OnBadFile, "answer to a bad file": Stop = "stop", Skip = "skip");

pub(crate) struct Prefetcher {
    /// Before the buffer, so that loads are cancelled before it waits for them.
    lanes: Vec<PrefetchRing>,
    pub buffer: GpuBuffer,
    pub schedule: Schedule,
    /// The lane of each channel. A static one can be had from any.
    lane_of: Arc<[usize]>,
    on_bad_file: OnBadFile,
    pub skipped: Vec<Skipped>,
    /// How many windows have been given.
    now: u64,
    /// From a seek until its window is there, nothing else starts to load. Busy readers would keep
    /// the threads that report that window waiting for a core, for milliseconds each.
    is_seeking: bool,
    /// Up to when the time of play has been counted.
    counted_until: Option<Instant>,
    /// Since when the next window has been waited or polled for.
    stalled_since: Option<Instant>,
}

/// Why a window is not given now.
enum NotReady {
    Loading,
    /// One of its frames in this slot could not be read.
    Spoiled {
        lane: usize,
        slot: usize,
        error: Error,
    },
    Failed(Error),
}

impl Prefetcher {
    pub fn new(
        buffer: GpuBuffer,
        lanes: Vec<PrefetchRing>,
        lane_of: Arc<[usize]>,
        schedule: Schedule,
        on_bad_file: OnBadFile,
    ) -> Self {
        Self {
            lanes,
            buffer,
            schedule,
            lane_of,
            on_bad_file,
            skipped: Vec::new(),
            now: 0,
            is_seeking: false,
            counted_until: None,
            stalled_since: None,
        }
    }

    /// Follows a change of the schedule. Loads are served in the order they were asked for, so one
    /// that has not ended goes on only if none that is needed sooner would queue behind it.
    pub fn reroute(&mut self) -> Result<()> {
        self.is_seeking = self.schedule.was_sought();
        for lane in &mut self.lanes {
            lane.forget_needs();
            lane.look_ahead(self.now, &mut self.schedule);
            lane.cancel_unneeded();
        }
        let mut earliest = 0;
        for (at, _, need) in self.needs(|_| true) {
            let lane = &mut self.lanes[at];
            match need.slot.map(|slot| (slot, lane.unfinished(slot))) {
                Some((_, None)) => {}
                Some((_, Some(number))) if number >= earliest => earliest = number,
                Some((slot, _)) => {
                    lane.empty(slot);
                    earliest = u64::MAX;
                }
                None => earliest = u64::MAX,
            }
        }
        self.read_ahead()
    }

    /// Those of all lanes that pass `test`, each with its lane, soonest first.
    fn needs(&self, test: impl Fn(&Need) -> bool) -> Vec<(usize, Key, Need)> {
        let lanes = self.lanes.iter().enumerate();
        let needs = lanes
            .flat_map(|(at, lane)| lane.needs.iter().map(move |(key, need)| (at, *key, *need)));
        let mut needs: Vec<_> = needs.filter(|(.., need)| test(need)).collect();
        needs.sort_by_key(|(.., need)| need.from);
        needs
    }

    fn read_ahead(&mut self) -> Result<()> {
        self.lanes.iter_mut().for_each(|lane| lane.look_ahead(self.now, &mut self.schedule));
        let is_due = |need: &Need| !self.is_seeking || need.from <= self.now;
        for (at, key, _) in self.needs(|need| need.slot.is_none() && is_due(need)) {
            if let Some(slot) = self.lanes[at].spare_slot() {
                self.load(at, key, slot)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, lane: usize, key: Key, slot: usize) -> Result<()> {
        self.lanes[lane].load(key, slot, &self.buffer, &self.schedule.windows.used)
    }

    /// Whether the next window needs neither a wait nor a slot, whatever the caller holds.
    pub fn has_next_at_hand(&mut self) -> bool {
        let Some(stop) = self.schedule.peek(0) else { return false };
        let windows = &self.schedule.windows;
        let has_all =
            |lane: &PrefetchRing| lane.keys(stop, windows).iter().all(|key| lane.has_at_hand(*key));
        self.lanes.iter().all(has_all)
    }

    /// The next window, if it belongs to `epoch` or that is `None`. After an error the same window
    /// is next.
    pub fn next(
        &mut self,
        deadline: Option<Instant>,
        epoch: Option<u64>,
    ) -> Poll<Option<Result<Window>>> {
        self.counted_until.get_or_insert_with(Instant::now);
        let outcome = loop {
            let Some(stop) = self.schedule.peek(0) else {
                self.lanes.iter_mut().for_each(PrefetchRing::forget_needs);
                let cause = self.skipped.last().filter(|_| self.schedule.falls_short());
                let fault = "with its bad steps skipped, this loop or shard has no window left";
                break cause.map(|skipped| Err(Error::mismatch(skipped.path(), fault)));
            };
            if epoch.is_some_and(|epoch| epoch != stop.after.epoch) {
                break None;
            }
            match self.assemble(stop, deadline) {
                Ok(window) => {
                    self.schedule.advance();
                    self.now += 1;
                    break Some(Ok(window));
                }
                Err(NotReady::Loading) => return Poll::Pending,
                Err(NotReady::Spoiled { lane, slot, .. })
                    if self.on_bad_file == OnBadFile::Skip =>
                {
                    for (rank, error) in self.lanes[lane].faults(slot) {
                        Skipped::note(&mut self.skipped, self.schedule.windows.used[rank], error);
                        self.schedule.skip(rank);
                    }
                    self.reroute()?;
                }
                Err(NotReady::Spoiled { error, .. }) => {
                    self.lanes.iter_mut().for_each(PrefetchRing::forget_faults);
                    break Some(Err(error));
                }
                Err(NotReady::Failed(error)) => break Some(Err(error)),
            }
        };
        self.count_time(outcome.is_some());
        Poll::Ready(outcome)
    }

    fn count_time(&mut self, is_playing: bool) {
        let (now, counters) = (Instant::now(), self.buffer.counters());
        let since = self
            .stalled_since
            .take()
            .inspect(|&since| counters.add_time(Counter::Blocked, now - since));
        if let Some(before) =
            self.counted_until.replace(now).filter(|_| is_playing || since.is_some())
        {
            counters.add_time(Counter::Playing, now - before);
        }
    }

    fn assemble(
        &mut self,
        stop: ScheduledWindow,
        deadline: Option<Instant>,
    ) -> Result<Window, NotReady> {
        let windows = Arc::clone(&self.schedule.windows);
        self.read_ahead().and_then(|()| self.make_room(stop)).map_err(NotReady::Failed)?;
        let frame = |rank: usize| {
            let block = |(at, lane): (usize, &mut PrefetchRing)| {
                let key = lane.key(stop, rank);
                let slot = lane.slot_of(key).expect("room was made");
                let index = rank - lane.blocks.range(key.block).start;
                if lane.unfinished(slot).is_some() {
                    self.stalled_since.get_or_insert_with(Instant::now);
                }
                let loaded = lane.wait(slot, self.now, deadline).ok_or(NotReady::Loading)?;
                let (handle, faults) = loaded.map_err(NotReady::Failed)?;
                match faults.get(&index) {
                    Some(error) => Err(NotReady::Spoiled { lane: at, slot, error: error.clone() }),
                    None => Ok((handle, index)),
                }
            };
            let blocks = self.lanes.iter_mut().enumerate().map(block).collect::<Result<_, _>>()?;
            let step = windows.used[rank];
            Ok(Frame::new(step, self.buffer.steps().time(step), blocks, Arc::clone(&self.lane_of)))
        };
        let frames = windows.ranks(stop.window).map(frame).collect::<Result<_, _>>()?;
        if std::mem::take(&mut self.is_seeking) {
            self.read_ahead().map_err(NotReady::Failed)?;
        }
        Ok(Window::new(frames, stop.after.epoch))
    }

    /// Gives the window's blocks slots at the cost of read-ahead, where the caller holds the rest.
    fn make_room(&mut self, stop: ScheduledWindow) -> Result<()> {
        for at in 0..self.lanes.len() {
            let keys = self.lanes[at].keys(stop, &self.schedule.windows);
            for &key in &keys {
                let lane = &self.lanes[at];
                if lane.slot_of(key).is_none() {
                    let slot = lane.spare_slot().or_else(|| lane.slot_to_take_back(&keys));
                    let mend = "drop each frame once its work is queued, copy what must be kept, or raise the memory budget";
                    self.load(
                        at,
                        key,
                        slot.ok_or(Error::AllHeld { what: "frames", slots: lane.slots(), mend })?,
                    )?;
                }
            }
        }
        Ok(())
    }
}
