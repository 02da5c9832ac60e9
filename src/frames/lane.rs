//! One family's slots: which blocks the coming windows need, and where each lies.
//!
//! Windows are numbered as they are given, through all seeks and epochs; `now` is the next one's.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::blocks::Runs;
use super::itinerary::{Itinerary, Stop};
use super::plan::LanePlan;
use crate::buffer::Claim;
use crate::{DataHandle, GpuBuffer, Result};

/// Of a pass in order, one slot in so many keeps what was just played, for a step back.
const KEPT_BEHIND: usize = 4;

/// A block, with its epoch where each has its own copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    epoch: u64,
    pub block: usize,
}

#[derive(Default)]
enum Content {
    #[default]
    Empty,
    /// The number orders it among the loads of all lanes.
    Loading(Key, Claim, u64),
    Valid(Key, Arc<DataHandle>),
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
            Content::Empty => None,
            Content::Loading(key, ..) | Content::Valid(key, _) => Some(key),
        }
    }

    /// Whether the caller has a frame of it.
    fn is_held(&self) -> bool {
        matches!(&self.content, Content::Valid(_, handle) if Arc::strong_count(handle) > 1)
    }
}

/// A block that the windows `from..=until` include the first and the last user of, as far as seen.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub key: Key,
    pub from: u64,
    until: u64,
    pub slot: Option<usize>,
}

pub(super) struct Lane {
    pub blocks: Runs,
    /// The buffer's number for the first slot.
    first_slot: usize,
    slots: Vec<Slot>,
    /// In the order of their first use.
    pub needs: Vec<Need>,
    /// The most needs, unless the next window alone has more.
    capacity: usize,
    /// The first window whose blocks are not all among the needs.
    horizon: u64,
    /// Whether the blocks between a window's steps count as needed.
    needs_spans: bool,
    keeps_blocks: bool,
}

impl Lane {
    pub fn new(plan: &LanePlan, first_slot: usize, is_in_order: bool, keeps_blocks: bool) -> Self {
        let (slots, needs_spans) = (plan.ring.slots, is_in_order && plan.holds_a_span());
        let behind = if is_in_order && slots < plan.enough { slots / KEPT_BEHIND } else { 0 };
        let least = plan.span.filter(|_| needs_spans).unwrap_or(plan.per_window) + 1;
        Self {
            blocks: plan.blocks.clone(),
            first_slot,
            slots: (0..slots).map(|_| Slot::default()).collect(),
            needs: Vec::new(),
            capacity: (slots - behind).max(least).min(slots),
            horizon: 0,
            needs_spans,
            keeps_blocks,
        }
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The block that a window has one of its steps from.
    pub fn key(&self, stop: Stop, rank: usize) -> Key {
        self.key_of(stop, self.blocks.of(rank))
    }

    fn key_of(&self, stop: Stop, block: usize) -> Key {
        Key { epoch: if self.keeps_blocks { 0 } else { stop.after.epoch }, block }
    }

    /// For when the itinerary has changed. What the slots hold stays.
    pub fn forget_needs(&mut self) {
        self.expire(u64::MAX);
        self.horizon = 0;
    }

    fn expire(&mut self, now: u64) {
        for need in self.needs.extract_if(.., |need| need.until < now) {
            need.slot.inspect(|&slot| self.slots[slot].is_needed = false);
        }
    }

    /// Drops the needs that are past, and adds as many as there are slots for.
    pub fn look_ahead(&mut self, now: u64, itinerary: &mut Itinerary) {
        self.expire(now);
        self.horizon = self.horizon.max(now);
        while let Some(stop) = itinerary.peek((self.horizon - now) as usize) {
            let windows = &itinerary.windows;
            let mut own = windows.ranks(stop.window);
            let between = match self.needs_spans && own.len() > 1 {
                true => self.blocks.spanned_by(windows, stop.window),
                false => Range::default(),
            };
            if !(own.all(|rank| self.admit(self.key(stop, rank), now))
                && between.into_iter().all(|block| self.admit(self.key_of(stop, block), now)))
            {
                return;
            }
            self.horizon += 1;
        }
    }

    fn admit(&mut self, key: Key, now: u64) -> bool {
        if let Some(need) = self.needs.iter_mut().rfind(|need| need.key == key) {
            need.until = self.horizon;
        } else if self.needs.len() < self.capacity || self.horizon == now {
            let slot = self.slots.iter().position(|slot| slot.key() == Some(key));
            slot.inspect(|&slot| self.slots[slot].is_needed = true);
            self.needs.push(Need { key, from: self.horizon, until: self.horizon, slot });
        } else {
            return false;
        }
        true
    }

    /// The slot that is least missed, of those that are neither needed nor held.
    pub fn spare_slot(&self) -> Option<usize> {
        let spare =
            self.slots.iter().enumerate().filter(|(_, slot)| !slot.is_needed && !slot.is_held());
        spare.min_by_key(|(_, slot)| (slot.key().is_some(), slot.used)).map(|(at, _)| at)
    }

    /// The slot whose block is needed last, of those that are neither held nor among `keys`.
    pub fn slot_to_take_back(&self, keys: &[Key]) -> Option<usize> {
        let others = self.needs.iter().filter(|need| !keys.contains(&need.key));
        others.filter_map(|need| need.slot).rfind(|&slot| !self.slots[slot].is_held())
    }

    pub fn slot_of(&self, key: Key) -> Option<usize> {
        self.needs.iter().find(|need| need.key == key)?.slot
    }

    /// Starts loading a needed block into a slot that is not held.
    pub fn load(
        &mut self,
        key: Key,
        slot: usize,
        number: u64,
        buffer: &GpuBuffer,
        used: &[usize],
    ) -> Result<()> {
        self.empty(slot);
        let steps = used[self.blocks.range(key.block)].iter().copied().collect();
        let claim = buffer.claim(steps, self.first_slot + slot)?;
        self.slots[slot] =
            Slot { content: Content::Loading(key, claim, number), is_needed: true, used: 0 };
        self.needs
            .iter_mut()
            .filter(|need| need.key == key)
            .for_each(|need| need.slot = Some(slot));
        Ok(())
    }

    /// Cancels the slot's load, or ends its lease.
    pub fn empty(&mut self, slot: usize) {
        self.slots[slot] = Slot::default();
        self.needs.iter_mut().for_each(|need| need.slot = need.slot.filter(|&own| own != slot));
    }

    /// The number of the slot's load, if that has not ended.
    pub fn unfinished(&self, slot: usize) -> Option<u64> {
        match &self.slots[slot].content {
            Content::Loading(_, claim, number) if !claim.has_ended() => Some(*number),
            _ => None,
        }
    }

    pub fn cancel_unneeded(&mut self) {
        for slot in 0..self.slots.len() {
            if !self.slots[slot].is_needed && self.unfinished(slot).is_some() {
                self.empty(slot);
            }
        }
    }

    /// The block in a slot that is not empty, or `None` if the deadline comes first. A load that
    /// failed leaves the slot empty.
    pub fn wait(
        &mut self,
        slot: usize,
        now: u64,
        deadline: Option<Instant>,
    ) -> Option<Result<Arc<DataHandle>>> {
        let own = &mut self.slots[slot];
        own.used = now + 1;
        match &mut own.content {
            Content::Empty => unreachable!("a window's blocks have slots before it is waited for"),
            Content::Valid(_, handle) => Some(Ok(Arc::clone(handle))),
            Content::Loading(key, claim, _) => {
                let outcome = claim.wait(deadline)?.map(Arc::new);
                match &outcome {
                    Ok(handle) => own.content = Content::Valid(*key, Arc::clone(handle)),
                    Err(_) => self.empty(slot),
                }
                Some(outcome)
            }
        }
    }
}
