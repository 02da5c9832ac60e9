//! Lists the coming windows, given the direction, looping, seeks and unreadable steps.

use std::collections::VecDeque;

use super::bad_steps::BadSteps;
use crate::frames::order::epoch::EpochOrder;
use crate::frames::order::position::{Cursor, Fingerprints, Position};
use crate::frames::order::resume::ResumedOrder;
use crate::frames::order::sources::Sources;
use crate::frames::order::substitutes::substitutes;

/// Prefetching looks at most this many windows ahead, however small the frames are.
const MAX_LOOKAHEAD: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) struct ScheduledWindow {
    pub window: usize,
    /// Where the cursor will be once this window has been given.
    pub cursor_after: Cursor,
}

impl ScheduledWindow {
    pub fn epoch(&self) -> u64 {
        self.cursor_after.epoch
    }
}

/// What last moved the cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CursorMove {
    EpochStart,
    Seek,
    Play,
}

/// The result of [`EpochOrder::windows_of`] for one epoch.
struct CachedEpoch {
    epoch: u64,
    windows: Vec<u32>,
}

pub(crate) struct Schedule {
    pub sources: Sources,
    pub order: EpochOrder,
    looping: bool,
    is_reversed: bool,
    cursor: Cursor,
    last_move: CursorMove,
    /// The windows that follow the cursor, as far as they have been asked for.
    upcoming: VecDeque<ScheduledWindow>,
    /// The two epochs that were listed last, the newer first.
    cached_epochs: VecDeque<CachedEpoch>,
    /// An epoch that was resumed in another order than its own.
    resumed_epoch: Option<CachedEpoch>,
    bad_steps: BadSteps,
}

impl Schedule {
    pub fn new(sources: Sources, order: EpochOrder, looping: bool, is_reversed: bool) -> Self {
        Self {
            sources,
            order,
            looping,
            is_reversed,
            cursor: Cursor::start_of(0),
            last_move: CursorMove::EpochStart,
            upcoming: VecDeque::new(),
            cached_epochs: VecDeque::new(),
            resumed_epoch: None,
            bad_steps: BadSteps::default(),
        }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn is_reversed(&self) -> bool {
        self.is_reversed
    }

    /// The saved form of `cursor`, in the present direction.
    pub fn position(&self, cursor: Cursor, fingerprints: Fingerprints) -> Position {
        let world_size = self.order.shard.world_size;
        Position { cursor, is_reversed: self.is_reversed, world_size, fingerprints, extent: None }
    }

    /// The number of windows that this shard has in an epoch.
    pub fn len_of(&self, epoch: u64) -> usize {
        let resumed = self.resumed_epoch.as_ref().filter(|resumed| resumed.epoch == epoch);
        resumed.map_or_else(|| self.order.len(), |resumed| resumed.windows.len())
    }

    /// Goes to a cursor, and plays its epoch in this order.
    pub fn restart(&mut self, cursor: Cursor, is_reversed: bool, order: ResumedOrder) {
        self.resumed_epoch = None;
        match order {
            ResumedOrder::Unchanged => {}
            ResumedOrder::Replaced(order) => {
                self.order = order;
                self.cached_epochs.clear();
            }
            ResumedOrder::ForOneEpoch(windows) => {
                self.resumed_epoch = Some(CachedEpoch { epoch: cursor.epoch, windows });
            }
        }
        self.go_to(cursor, is_reversed);
    }

    /// Whether the next window is the one that a seek asked for.
    pub fn is_at_seek_target(&self) -> bool {
        self.last_move == CursorMove::Seek
    }

    /// The window that comes `offset` windows after the next one.
    pub fn peek(&mut self, offset: usize) -> Option<ScheduledWindow> {
        while self.upcoming.len() <= offset && offset < MAX_LOOKAHEAD.min(2 * self.order.len()) {
            let cursor = self.upcoming.back().map_or(self.cursor, |last| last.cursor_after);
            let scheduled = self.window_after(cursor)?;
            self.upcoming.push_back(scheduled);
        }
        self.upcoming.get(offset).copied()
    }

    /// Moves past the next window, which must have been peeked at.
    pub fn advance(&mut self) {
        if let Some(scheduled) = self.upcoming.pop_front() {
            self.cursor = scheduled.cursor_after;
            self.last_move = CursorMove::Play;
        }
    }

    /// Whether a loop or an equal shard still owes windows. If there is no next window all the same,
    /// every remaining one is unreadable.
    pub fn owes_windows(&self) -> bool {
        (self.looping && self.order.len() > 0)
            || (self.order.shard.must_stay_in_sync()
                && self.cursor.passed < self.len_of(self.cursor.epoch))
    }

    pub fn go_to(&mut self, cursor: Cursor, is_reversed: bool) {
        self.cursor = cursor;
        self.is_reversed = is_reversed;
        self.last_move = if cursor.passed == 0 { CursorMove::EpochStart } else { CursorMove::Play };
        self.upcoming.clear();
    }

    /// Moves to the readable window of this epoch that starts nearest to `step`, and returns that
    /// window's first step.
    pub fn seek(&mut self, step: usize) -> Option<usize> {
        let epoch = self.cursor.epoch;
        self.list_epoch(epoch);
        let epoch_windows = self.listed_windows(epoch);
        let first_step = |window: u32| self.sources.lead().first_step(window as usize);

        let can_bisect = self.order.seed.is_none()
            && self.sources.lead().is_ascending
            && !self.bad_steps.has_any(epoch);
        let candidates = if can_bisect {
            let after = epoch_windows.partition_point(|&window| first_step(window) < step);
            after.saturating_sub(1)..epoch_windows.len().min(after + 1)
        } else {
            0..epoch_windows.len()
        };
        let readable = candidates.filter(|&index| {
            self.bad_steps.is_readable(epoch, epoch_windows[index] as usize, &self.sources)
        });
        let nearest = readable.min_by_key(|&index| {
            let start = first_step(epoch_windows[index]);
            (start.abs_diff(step), start)
        })?;
        let found_step = first_step(epoch_windows[nearest]);

        self.go_to(
            Cursor { epoch, passed: self.mirror_if_reversed(epoch, nearest) },
            self.is_reversed,
        );
        self.last_move = CursorMove::Seek;
        Some(found_step)
    }

    /// The first step of the window that was last given or sought. `None` at the start of an epoch.
    pub fn present_step(&mut self) -> Option<usize> {
        let Cursor { epoch, passed } = self.cursor;
        let count = match self.last_move {
            CursorMove::EpochStart => return None,
            CursorMove::Seek => passed,
            CursorMove::Play => passed.checked_sub(1)?,
        };
        let index = (count < self.len_of(epoch)).then(|| self.mirror_if_reversed(epoch, count))?;
        self.list_epoch(epoch);
        Some(self.sources.lead().first_step(self.listed_windows(epoch)[index] as usize))
    }

    /// Takes the place of a schedule whose steps are the first of this one's. Both must be in order.
    pub fn continue_from(&mut self, earlier: &mut Self) {
        self.go_to(Cursor::start_of(earlier.cursor.epoch), earlier.is_reversed);
        let Some(step) = earlier.present_step() else { return };
        let Some(found) = self.seek(step) else { return };
        let is_behind = if self.is_reversed { found >= step } else { found <= step };
        if is_behind && !earlier.is_at_seek_target() && self.peek(0).is_some() {
            self.advance();
        }
    }

    /// Goes the other way from the window that was last given or sought.
    pub fn reverse_direction(&mut self) {
        let Cursor { epoch, passed } = self.cursor;
        let last_move = self.last_move;
        let passed = match last_move {
            CursorMove::EpochStart => 0,
            CursorMove::Seek => self.len_of(epoch) - 1 - passed,
            CursorMove::Play => self.len_of(epoch) + 1 - passed,
        };
        self.go_to(Cursor { epoch, passed }, !self.is_reversed);
        self.last_move = last_move;
    }

    /// Leaves every window that has this step out of one epoch.
    pub fn mark_bad_step(&mut self, epoch: u64, source: usize, used_index: usize) {
        self.bad_steps.mark(epoch, source, used_index, &self.sources);
        self.upcoming.clear();
    }

    /// Puts the windows that were left out of an epoch back into it.
    pub fn forget_bad_steps(&mut self, epoch: u64) {
        self.bad_steps.forget(epoch);
        self.upcoming.clear();
    }

    /// Puts the windows that were left out back into every epoch.
    pub fn forget_all_bad_steps(&mut self) {
        self.bad_steps = BadSteps::default();
        self.upcoming.clear();
    }

    /// The first readable window from `cursor` on.
    ///
    /// An equal shard does not skip an unreadable window, but substitutes another of the shard's
    /// windows. All ranks thus stay in sync, and the position of one is valid for every other.
    fn window_after(&mut self, mut cursor: Cursor) -> Option<ScheduledWindow> {
        // If two epochs have no readable window, none has.
        for _ in 0..2 * self.order.len() {
            if cursor.passed == self.len_of(cursor.epoch) {
                if !self.looping || self.has_only_bad_windows(cursor.epoch) {
                    return None;
                }
                cursor = Cursor::start_of(cursor.epoch.wrapping_add(1));
            }
            let index = self.mirror_if_reversed(cursor.epoch, cursor.passed);
            cursor.passed += 1;
            if let Some(window) = self.readable_window(cursor.epoch, index) {
                return Some(ScheduledWindow { window, cursor_after: cursor });
            }
            if self.order.shard.must_stay_in_sync() {
                let window =
                    substitutes(index, self.len_of(cursor.epoch), self.order.pool_len())
                        .find_map(|substitute| self.readable_window(cursor.epoch, substitute))?;
                return Some(ScheduledWindow { window, cursor_after: cursor });
            }
        }
        None
    }

    /// The window at `index` of an epoch's order, unless it is known to be unreadable.
    fn readable_window(&mut self, epoch: u64, index: usize) -> Option<usize> {
        self.list_epoch(epoch);
        let window = self.listed_windows(epoch)[index] as usize;
        self.bad_steps.is_readable(epoch, window, &self.sources).then_some(window)
    }

    /// Whether `epoch` has found all its windows unreadable, and later epochs have no others.
    fn has_only_bad_windows(&mut self, epoch: u64) -> bool {
        let epochs_have_same_windows =
            self.order.seed.is_none() || self.order.shard.world_size == 1;
        epochs_have_same_windows
            && self.len_of(epoch) == self.order.len()
            && (0..self.order.len()).all(|index| self.readable_window(epoch, index).is_none())
    }

    /// Turns an index into an epoch's order into a count in the direction of play, and back.
    fn mirror_if_reversed(&self, epoch: u64, index: usize) -> usize {
        if self.is_reversed { self.len_of(epoch) - 1 - index } else { index }
    }

    /// Lists an epoch's windows, unless they are cached.
    fn list_epoch(&mut self, epoch: u64) {
        if self.find_listed(epoch).is_none() {
            self.cached_epochs.truncate(1);
            self.cached_epochs
                .push_front(CachedEpoch { epoch, windows: self.order.windows_of(epoch) });
        }
    }

    fn listed_windows(&self, epoch: u64) -> &[u32] {
        &self.find_listed(epoch).expect("an epoch is listed before it is read").windows
    }

    fn find_listed(&self, epoch: u64) -> Option<&CachedEpoch> {
        let resumed = self.resumed_epoch.as_ref().filter(|resumed| resumed.epoch == epoch);
        // Without a shuffle, all epochs have the same order.
        let has_same_order =
            |cached: &&CachedEpoch| cached.epoch == epoch || self.order.seed.is_none();
        resumed.or_else(|| self.cached_epochs.iter().find(has_same_order))
    }
}
