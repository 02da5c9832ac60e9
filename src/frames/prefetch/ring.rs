//! One group's slots: which blocks the coming windows need, and where each lies.
//!
//! Windows are numbered as they are given, through all seeks and epochs; `now` is the next one's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::buffer::Claim;
use crate::frames::budget::plan::RingPlan;
use crate::frames::order::blocks::Partition;
use crate::frames::order::windows::Windows;
use crate::frames::prefetch::schedule::{Schedule, ScheduledWindow};
use crate::load::BadFrames;
use crate::{DataHandle, Error, GpuBuffer, Result};

/// Of a pass in order, one slot in so many keeps what was just played, for a step back.
const KEPT_BEHIND: usize = 4;

/// A block, with its epoch where each has its own copy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    epoch: u64,
    pub block: usize,
}

#[derive(Default)]
enum Content {
    #[default]
    Empty,
    Loading(Key, Claim),
    Valid(Key, Arc<DataHandle>, BadFrames),
    /// The number of a load that may still be on its way out.
    Cancelled(u64),
    /// A block that is to be loaded anew. The caller may still have frames of it.
    Stale(Arc<DataHandle>),
}

#[derive(Default)]
struct Slot {
    content: Content,
    is_needed: bool,
    /// One more than the last window that it gave, or 0.
    used: u64,
}

impl Slot {
    fn key(&self) -> Option<Key> {
        match self.content {
            Content::Loading(key, ..) | Content::Valid(key, ..) => Some(key),
            _ => None,
        }
    }

    /// Whether its block lies in a cache, which cannot evict it from here.
    fn is_cached(&self) -> bool {
        match &self.content {
            Content::Loading(_, claim) => matches!(claim, Claim::Cached(_)),
            Content::Valid(_, handle, _) => handle.is_cached(),
            _ => false,
        }
    }

    /// Whether the caller has a frame of it.
    fn is_held(&self) -> bool {
        let (Content::Valid(_, handle, _) | Content::Stale(handle)) = &self.content else {
            return false;
        };
        Arc::strong_count(handle) > 1
    }

    /// Least for the slot that is best loaded next. Of cancelled loads, the latest has done least,
    /// and so is the first to let go.
    fn worth(&self) -> impl Ord + use<> {
        match self.content {
            Content::Empty | Content::Stale(_) => (None, None),
            Content::Cancelled(number) => (None, Some(Reverse(number))),
            Content::Loading(..) | Content::Valid(..) => (Some(self.used), None),
        }
    }
}

/// A block that the windows `from..=until` include the first and the last user of, as far as seen.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub from: u64,
    until: u64,
    pub slot: Option<usize>,
}

pub(crate) struct PrefetchRing {
    pub blocks: Partition,
    /// The buffer's number for the first slot.
    first_slot: usize,
    slots: Vec<Slot>,
    pub needs: BTreeMap<Key, Need>,
    /// The most needs, unless the next window alone has more.
    capacity: usize,
    /// The first window whose blocks are not all among the needs.
    horizon: u64,
    /// Whether the blocks between a window's steps count as needed.
    needs_spans: bool,
    keeps_blocks: bool,
    /// Whether a block can be loaded anew beside a window that the caller holds.
    has_second_window: bool,
}

impl PrefetchRing {
    pub fn new(plan: &RingPlan, first_slot: usize, is_in_order: bool, keeps_blocks: bool) -> Self {
        let (slots, needs_spans) = (plan.ring.slots, is_in_order && plan.holds_a_span());
        let behind = if is_in_order && slots < plan.enough { slots / KEPT_BEHIND } else { 0 };
        let least = plan.span.filter(|_| needs_spans).unwrap_or(plan.per_window) + 1;
        Self {
            blocks: plan.blocks.clone(),
            first_slot,
            slots: (0..slots).map(|_| Slot::default()).collect(),
            needs: BTreeMap::new(),
            capacity: (slots - behind).max(least).min(slots),
            horizon: 0,
            needs_spans,
            keeps_blocks,
            has_second_window: slots >= 2 * plan.per_window,
        }
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The blocks of a window.
    pub fn keys(&self, stop: ScheduledWindow, windows: &Windows) -> Vec<Key> {
        let blocks = self.blocks.touched_by(windows, stop.window);
        blocks.map(|block| self.key_of(stop, block)).collect()
    }

    /// The block that a window has one of its steps from.
    pub fn key(&self, stop: ScheduledWindow, rank: usize) -> Key {
        self.key_of(stop, self.blocks.of(rank))
    }

    fn key_of(&self, stop: ScheduledWindow, block: usize) -> Key {
        Key { epoch: if self.keeps_blocks { 0 } else { stop.after.epoch }, block }
    }

    /// For when the schedule has changed. What has been loaded into the slots stays.
    pub fn forget_needs(&mut self) {
        self.expire(u64::MAX);
        self.horizon = 0;
    }

    fn expire(&mut self, now: u64) {
        self.needs.retain(|_, need| {
            if let Some(slot) = need.slot.map(|at| &mut self.slots[at]) {
                slot.is_needed = need.until >= now;
                if !slot.is_needed && slot.is_cached() {
                    *slot = Slot::default();
                }
            }
            need.until >= now
        });
    }

    /// Drops the needs that are past, and adds as many as there are slots for.
    pub fn look_ahead(&mut self, now: u64, schedule: &mut Schedule) {
        self.expire(now);
        self.horizon = self.horizon.max(now);
        while let Some(stop) = schedule.peek((self.horizon - now) as usize) {
            let windows = &schedule.windows;
            let own = self.keys(stop, windows);
            let between = match self.needs_spans && own.len() > 1 {
                true => self.blocks.spanned_by(windows, stop.window),
                false => Range::default(),
            };
            if !(own.into_iter().all(|key| self.admit(key, now))
                && between.into_iter().all(|block| self.admit(self.key_of(stop, block), now)))
            {
                return;
            }
            self.horizon += 1;
        }
    }

    fn admit(&mut self, key: Key, now: u64) -> bool {
        if let Some(need) = self.needs.get_mut(&key) {
            need.until = self.horizon;
        } else if self.needs.len() < self.capacity || self.horizon == now {
            let slot = self.slots.iter().position(|slot| slot.key() == Some(key));
            slot.inspect(|&slot| self.slots[slot].is_needed = true);
            self.needs.insert(key, Need { from: self.horizon, until: self.horizon, slot });
        } else {
            return false;
        }
        true
    }

    /// The slot that is least missed, of those that are neither needed nor held.
    pub fn spare_slot(&self) -> Option<usize> {
        let spare =
            self.slots.iter().enumerate().filter(|(_, slot)| !slot.is_needed && !slot.is_held());
        spare.min_by_key(|(_, slot)| slot.worth()).map(|(at, _)| at)
    }

    /// The slot whose block is needed last, of those that are neither held nor among `keys`.
    pub fn slot_to_take_back(&self, keys: &[Key]) -> Option<usize> {
        let others = self.needs.iter().filter(|(key, _)| !keys.contains(key));
        let slots = others.filter_map(|(_, need)| Some((need.from, need.slot?)));
        slots.filter(|&(_, slot)| !self.slots[slot].is_held()).max().map(|(_, slot)| slot)
    }

    pub fn slot_of(&self, key: Key) -> Option<usize> {
        self.needs.get(&key)?.slot
    }

    /// Whether the block has been played from, and is sound.
    pub fn has_at_hand(&self, key: Key) -> bool {
        let content = self.slot_of(key).map(|slot| &self.slots[slot].content);
        matches!(content, Some(Content::Valid(.., faults)) if faults.is_empty())
    }

    /// Starts loading a needed block into a slot that is not held.
    pub fn load(
        &mut self,
        key: Key,
        slot: usize,
        buffer: &GpuBuffer,
        used: &[usize],
    ) -> Result<()> {
        self.empty(slot);
        let steps = used[self.blocks.range(key.block)].iter().copied().collect();
        let claim = buffer.claim(steps, self.first_slot + slot)?;
        self.slots[slot] = Slot { content: Content::Loading(key, claim), is_needed: true, used: 0 };
        self.needs.entry(key).and_modify(|need| need.slot = Some(slot));
        Ok(())
    }

    /// Cancels the slot's load, or forgets its block.
    pub fn empty(&mut self, slot: usize) {
        let content = match &self.slots[slot].content {
            Content::Valid(_, handle, _) if self.slots[slot].is_held() => {
                Content::Stale(Arc::clone(handle))
            }
            _ => self.unfinished(slot).map_or(Content::Empty, Content::Cancelled),
        };
        let before = std::mem::replace(&mut self.slots[slot], Slot { content, ..Slot::default() });
        if let Some(need) = before.key().and_then(|key| self.needs.get_mut(&key)) {
            need.slot = None;
        }
    }

    /// The number of the slot's load, if that has not ended.
    pub fn unfinished(&self, slot: usize) -> Option<u64> {
        match &self.slots[slot].content {
            Content::Loading(_, claim) => claim.unfinished(),
            _ => None,
        }
    }

    /// Forgets the blocks that have faults, so that a retry reads the files as they are then. One
    /// that is held stays if its slot cannot be spared.
    pub fn forget_faults(&mut self) {
        for at in 0..self.slots.len() {
            let slot = &self.slots[at];
            let has_faults = match &slot.content {
                Content::Loading(_, claim) => claim.has_faults(),
                Content::Valid(.., faults) => !faults.is_empty(),
                _ => false,
            };
            if has_faults && (self.has_second_window || !slot.is_held()) {
                self.empty(at);
            }
        }
    }

    pub fn cancel_unneeded(&mut self) {
        for slot in 0..self.slots.len() {
            if !self.slots[slot].is_needed && self.unfinished(slot).is_some() {
                self.empty(slot);
            }
        }
    }

    /// The block in a slot that has one, or `None` if the deadline comes first. A load that failed
    /// leaves the slot empty.
    pub fn wait(
        &mut self,
        slot: usize,
        now: u64,
        deadline: Option<Instant>,
    ) -> Option<Result<(Arc<DataHandle>, &BadFrames)>> {
        self.slots[slot].used = now + 1;
        if let Content::Loading(key, claim) = &mut self.slots[slot].content {
            match claim.wait(deadline)? {
                Ok((handle, faults)) => {
                    self.slots[slot].content = Content::Valid(*key, handle.into(), faults);
                }
                Err(error) => {
                    self.empty(slot);
                    return Some(Err(error));
                }
            }
        }
        match &self.slots[slot].content {
            Content::Valid(_, handle, faults) => Some(Ok((Arc::clone(handle), faults))),
            _ => unreachable!("a window's blocks have slots before it is waited for"),
        }
    }

    /// The ranks of the slot's block that could not be read, each with the cause.
    pub fn faults(&self, slot: usize) -> Vec<(usize, &Error)> {
        let Content::Valid(key, _, faults) = &self.slots[slot].content else { return Vec::new() };
        let first = self.blocks.range(key.block).start;
        faults.iter().map(|(index, error)| (first + index, error)).collect()
    }
}
