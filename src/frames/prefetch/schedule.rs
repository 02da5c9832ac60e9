//! Which window comes next, and which after it: direction, looping, seeks and bad steps.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::frames::order::epoch::Order;
use crate::frames::order::windows::Windows;

/// Read-ahead looks no further than this, however small the frames are.
const MAX_AHEAD: usize = 1 << 15;

/// A place in an epoch, counted in the direction of play.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub epoch: u64,
    /// Entries of the epoch's order that lie behind.
    pub passed: usize,
}

impl Cursor {
    pub fn at(epoch: u64, passed: usize) -> Self {
        Self { epoch, passed }
    }
}

/// A window that is coming.
#[derive(Clone, Copy)]
pub(crate) struct ScheduledWindow {
    pub window: usize,
    /// The cursor once it has been given.
    pub after: Cursor,
}

/// What the cursor was last moved by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Move {
    Restart,
    Seek,
    Play,
}

pub(crate) struct Schedule {
    pub windows: Arc<Windows>,
    pub order: Order,
    looping: bool,
    is_reversed: bool,
    cursor: Cursor,
    last_move: Move,
    /// Follows on from the cursor.
    ahead: VecDeque<ScheduledWindow>,
    /// The orders of the epochs that were asked for last.
    epochs: VecDeque<(u64, Vec<u32>)>,
    /// For each rank, whether its step cannot be read. Empty while none is known.
    is_bad: Vec<bool>,
}

impl Schedule {
    pub fn new(windows: Arc<Windows>, order: Order, looping: bool, is_reversed: bool) -> Self {
        Self {
            windows,
            order,
            looping,
            is_reversed,
            cursor: Cursor::at(0, 0),
            last_move: Move::Restart,
            ahead: VecDeque::new(),
            epochs: VecDeque::new(),
            is_bad: Vec::new(),
        }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn is_reversed(&self) -> bool {
        self.is_reversed
    }

    /// Whether the next window is the one that a seek asked for.
    pub fn was_sought(&self) -> bool {
        self.last_move == Move::Seek
    }

    /// The window that comes after `before` others.
    pub fn peek(&mut self, before: usize) -> Option<ScheduledWindow> {
        while self.ahead.len() <= before && before < MAX_AHEAD.min(2 * self.order.len()) {
            let stop = self.stop_from(self.ahead.back().map_or(self.cursor, |last| last.after))?;
            self.ahead.push_back(stop);
        }
        self.ahead.get(before).copied()
    }

    /// Passes the window that is next.
    pub fn advance(&mut self) {
        if let Some(stop) = self.ahead.pop_front() {
            (self.cursor, self.last_move) = (stop.after, Move::Play);
        }
    }

    /// Whether, with no window to come, more were promised: all that are left are bad.
    pub fn falls_short(&self) -> bool {
        let len = self.order.len();
        (self.looping && len > 0) || (self.order.shard.keeps_step() && self.cursor.passed < len)
    }

    pub fn go_to(&mut self, cursor: Cursor, is_reversed: bool) {
        let last_move = if cursor.passed == 0 { Move::Restart } else { Move::Play };
        (self.cursor, self.is_reversed, self.last_move) = (cursor, is_reversed, last_move);
        self.ahead.clear();
    }

    /// Makes the window of this epoch next whose first step is nearest, and gives that step.
    pub fn seek(&mut self, step: usize) -> Option<usize> {
        let (epoch, windows) = (self.cursor.epoch, Arc::clone(&self.windows));
        let is_sorted = self.order.seed.is_none() && windows.ascend && self.is_bad.is_empty();
        let place = self.place_of(epoch);
        let order = &self.epochs[place].1;
        let first_step = |at: usize| windows.first_step(order[at] as usize);
        let candidates = match is_sorted {
            true => {
                let after =
                    order.partition_point(|&window| windows.first_step(window as usize) < step);
                after.saturating_sub(1)..order.len().min(after + 1)
            }
            false => 0..order.len(),
        };
        let candidates = candidates.filter(|&at| self.is_sound(order[at] as usize));
        let at = candidates.min_by_key(|&at| (first_step(at).abs_diff(step), first_step(at)))?;
        let found = first_step(at);
        self.go_to(Cursor::at(epoch, self.counted(at)), self.is_reversed);
        self.last_move = Move::Seek;
        Some(found)
    }

    /// Goes the other way from the window that was given or sought last.
    pub fn turn(&mut self) {
        let (Cursor { epoch, passed }, len, last_move) =
            (self.cursor, self.order.len(), self.last_move);
        let passed = match last_move {
            Move::Restart => 0,
            Move::Seek => len - 1 - passed,
            Move::Play => len + 1 - passed,
        };
        self.go_to(Cursor::at(epoch, passed), !self.is_reversed);
        self.last_move = last_move;
    }

    /// Leaves out every window that has this rank.
    pub fn skip(&mut self, rank: usize) {
        self.is_bad.resize(self.windows.used.len(), false);
        self.is_bad[rank] = true;
        self.ahead.clear();
    }

    /// An equal shard gives another of its windows in the place of a bad one. So all keep in step,
    /// and one's position is every other's.
    fn stop_from(&mut self, mut cursor: Cursor) -> Option<ScheduledWindow> {
        let len = self.order.len();
        // Two epochs without a window that can be read mean that there is none.
        for _ in 0..2 * len {
            if cursor.passed == len {
                cursor = self.looping.then(|| Cursor::at(cursor.epoch.wrapping_add(1), 0))?;
            }
            let (epoch, at) = (cursor.epoch, self.counted(cursor.passed));
            cursor.passed += 1;
            if let Some(window) = self.sound_window(epoch, at) {
                return Some(ScheduledWindow { window, after: cursor });
            } else if self.order.shard.keeps_step() {
                let window = stand_ins(at, len, self.order.mixed())
                    .find_map(|at| self.sound_window(epoch, at))?;
                return Some(ScheduledWindow { window, after: cursor });
            }
        }
        None
    }

    /// The window at a place in an epoch's order, unless it is known to be bad.
    fn sound_window(&mut self, epoch: u64, at: usize) -> Option<usize> {
        let place = self.place_of(epoch);
        Some(self.epochs[place].1[at] as usize).filter(|&window| self.is_sound(window))
    }

    fn is_sound(&self, window: usize) -> bool {
        self.is_bad.is_empty() || self.windows.ranks(window).all(|rank| !self.is_bad[rank])
    }

    /// Turns a place in the order into one in the direction of play, and back.
    fn counted(&self, at: usize) -> usize {
        if self.is_reversed { self.order.len() - 1 - at } else { at }
    }

    /// Where an epoch's order is among those that are kept, once it has been made.
    fn place_of(&mut self, epoch: u64) -> usize {
        let epoch = self.order.seed.map_or(0, |_| epoch);
        self.epochs.iter().position(|(own, _)| *own == epoch).unwrap_or_else(|| {
            self.epochs.truncate(1);
            self.epochs.push_front((epoch, self.order.epoch(epoch)));
            0
        })
    }
}

/// Every place but `at` of `len`, in strides near the golden section of the `mixed` windows.
/// Neighbours thus get different stand-ins, which under a block-wise shuffle lie in blocks that are
/// resident or coming. Saved positions depend on it.
fn stand_ins(at: usize, len: usize, mixed: usize) -> impl Iterator<Item = usize> {
    let is_coprime = |&stride: &usize| {
        let (mut a, mut b) = (len, stride);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let stride = (mixed * 618 / 1000..len).find(is_coprime).unwrap_or(1);
    (1..len).map(move |turn| (at + turn * stride) % len)
}

#[cfg(test)]
mod tests {
    #[test]
    fn stand_ins_are_all_other_places() {
        for len in 1..200 {
            let mut places: Vec<usize> =
                super::stand_ins(len / 3, len, len / (1 + len % 4)).chain([len / 3]).collect();
            places.sort_unstable();
            assert!(places.into_iter().eq(0..len));
        }
    }
}
