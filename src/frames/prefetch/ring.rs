//! The slots of one channel group: which blocks the coming windows need, and which slot has each.
//!
//! Time is counted in *ticks*: one for each window given, through all seeks and epochs. `now` is the
//! tick of the next window.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::schedule::{Schedule, ScheduledWindow};
use super::slot::{BlockKey, Slot, SlotState};
use crate::frames::budget::plan::RingPlan;
use crate::frames::crop::patches::PatchPlanner;
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::partition::Partition;
use crate::load::BadFrames;
use crate::{DataHandle, Error, GpuBuffer, Result};

/// During play in order, one slot in 4 keeps a block that was just played, for a seek backwards.
const HISTORY_DIVISOR: usize = 4;

/// A block that coming windows need.
#[derive(Clone, Copy)]
pub(super) struct NeededBlock {
    /// The tick of the first window that needs the block.
    pub first_use: u64,
    /// The tick of the last such window, up to the horizon.
    last_use: u64,
    /// `None` until a load of the block has been started.
    pub slot: Option<usize>,
}

/// Where a ring holds one frame. It is valid until the ring starts another load.
#[derive(Clone, Copy)]
pub(crate) struct FramePlace {
    pub slot: usize,
    pub index_in_block: usize,
}

pub(crate) struct PrefetchRing {
    pub group: ChannelGroup,
    pub(super) blocks: Partition,
    pub(super) needed: BTreeMap<BlockKey, NeededBlock>,
    /// The `GpuBuffer`'s number for this ring's first slot.
    first_slot: usize,
    slots: Vec<Slot>,
    /// The most entries in `needed`, unless the next window alone needs more.
    max_needed: usize,
    /// The tick of the first window whose blocks are not all in `needed`.
    horizon: u64,
    /// Whether the blocks between a window's steps count as needed, because later windows use them.
    keeps_spanned_blocks: bool,
    reuses_between_epochs: bool,
    /// The most blocks that hold the steps of one window.
    blocks_per_window: usize,
}

impl PrefetchRing {
    pub fn new(
        group: &ChannelGroup,
        plan: &RingPlan,
        first_slot: usize,
        is_in_order: bool,
        reuses_between_epochs: bool,
    ) -> Self {
        let slot_count = plan.ring.slots;
        let keeps_spanned_blocks = is_in_order && plan.holds_spanned_blocks();
        let has_history = is_in_order && slot_count < plan.max_useful_slots;
        let history_slots = if has_history { slot_count / HISTORY_DIVISOR } else { 0 };
        let window_blocks = match plan.footprint.spanned {
            Some(spanned) if keeps_spanned_blocks => spanned,
            _ => plan.footprint.touched,
        };
        Self {
            group: group.clone(),
            blocks: plan.blocks.clone(),
            needed: BTreeMap::new(),
            first_slot,
            slots: (0..slot_count).map(|_| Slot::default()).collect(),
            max_needed: (slot_count - history_slots).max(window_blocks + 1).min(slot_count),
            horizon: 0,
            keeps_spanned_blocks,
            reuses_between_epochs,
            blocks_per_window: plan.footprint.touched,
        }
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// The blocks that hold a window's steps.
    pub(super) fn keys_of(&self, scheduled: ScheduledWindow) -> SmallVec<[BlockKey; 4]> {
        let blocks = self.blocks.touched_by(&self.group.windows, scheduled.window);
        blocks.map(|block| self.key(scheduled.epoch(), block)).collect()
    }

    /// The block that holds one step of a window.
    pub(super) fn key_of_step(&self, scheduled: ScheduledWindow, used_index: usize) -> BlockKey {
        self.key(scheduled.epoch(), self.blocks.part_of(used_index))
    }

    fn key(&self, epoch: u64, block: usize) -> BlockKey {
        BlockKey { epoch: if self.reuses_between_epochs { 0 } else { epoch }, block }
    }

    /// Forgets which blocks are needed, after the schedule has changed. Loaded blocks stay resident.
    pub(super) fn clear_needed(&mut self) {
        self.expire_needed(u64::MAX);
        self.horizon = 0;
    }

    /// Forgets the blocks that no window needs from `now` on.
    fn expire_needed(&mut self, now: u64) {
        self.needed.retain(|_, block| {
            let is_needed = block.last_use >= now;
            if let Some(slot) = block.slot {
                let slot = &mut self.slots[slot];
                slot.is_needed = is_needed;
                if !is_needed && slot.is_cached() {
                    *slot = Slot::default();
                }
            }
            is_needed
        });
    }

    /// Forgets the blocks of past windows, and notes those of coming windows until the ring is full.
    pub(super) fn look_ahead(&mut self, now: u64, schedule: &mut Schedule) {
        self.expire_needed(now);
        self.horizon = self.horizon.max(now);
        while let Some(scheduled) = schedule.peek((self.horizon - now) as usize) {
            let touched = self.keys_of(scheduled);
            let mut spanned = if self.keeps_spanned_blocks && touched.len() > 1 {
                self.blocks.spanned_by(&self.group.windows, scheduled.window)
            } else {
                Range::default()
            };
            let fits = touched.into_iter().all(|key| self.try_add_needed(key, now))
                && spanned
                    .all(|block| self.try_add_needed(self.key(scheduled.epoch(), block), now));
            if !fits {
                return;
            }
            self.horizon += 1;
        }
    }

    /// Notes that the window at the horizon needs a block. Returns false if the ring is full.
    fn try_add_needed(&mut self, key: BlockKey, now: u64) -> bool {
        if let Some(block) = self.needed.get_mut(&key) {
            block.last_use = self.horizon;
            return true;
        }
        let is_for_next_window = self.horizon == now;
        if self.needed.len() >= self.max_needed && !is_for_next_window {
            return false;
        }
        let slot = self.slots.iter().position(|slot| slot.key() == Some(key));
        if let Some(slot) = slot {
            self.slots[slot].is_needed = true;
        }
        let block = NeededBlock { first_use: self.horizon, last_use: self.horizon, slot };
        self.needed.insert(key, block);
        true
    }

    /// The best slot to evict, among those that are neither needed nor held by the caller.
    pub(super) fn evictable_slot(&self) -> Option<usize> {
        let slots = self.slots.iter().enumerate();
        let evictable = slots.filter(|(_, slot)| !slot.is_needed && !slot.is_held());
        evictable.min_by_key(|(_, slot)| slot.eviction_key()).map(|(index, _)| index)
    }

    /// The slot whose block is needed furthest ahead, leaving out `protected` blocks and those that
    /// the caller holds.
    pub(super) fn slot_needed_last(&self, protected: &[BlockKey]) -> Option<usize> {
        self.needed
            .iter()
            .filter(|(key, _)| !protected.contains(key))
            .filter_map(|(_, block)| Some((block.first_use, block.slot?)))
            .filter(|&(_, slot)| !self.slots[slot].is_held())
            .max()
            .map(|(_, slot)| slot)
    }

    /// Whether the loads of all blocks of a window have ended, be they needed or not.
    pub(super) fn is_resident(&self, scheduled: ScheduledWindow) -> bool {
        let has = |slot: &Slot, key| slot.key() == Some(key) && slot.pending_load().is_none();
        self.keys_of(scheduled).into_iter().all(|key| self.slots.iter().any(|slot| has(slot, key)))
    }

    /// The `GpuBuffer`'s numbers of the slots that the caller's frames lease.
    pub fn leased_slots(&self) -> impl Iterator<Item = usize> {
        let slots = self.slots.iter().zip(self.first_slot..);
        slots.filter(|(slot, _)| slot.is_held() && !slot.is_cached()).map(|(_, number)| number)
    }

    /// The slot of a needed block, once its load has been started.
    pub(super) fn slot_of(&self, key: BlockKey) -> Option<usize> {
        self.needed.get(&key)?.slot
    }

    /// The used index at which the readable frames from `used_index` on end: at a bad frame, or at the
    /// end of the block. A frame must just have been taken from that block.
    pub(super) fn readable_end(&self, epoch: u64, used_index: usize) -> usize {
        let key = self.key(epoch, self.blocks.part_of(used_index));
        let state = self.slot_of(key).map(|slot| &self.slots[slot].state);
        let Some(SlotState::Loaded { bad_frames, .. }) = state else {
            unreachable!("a block stays in its slot until the next call");
        };
        let block = self.blocks.range(key.block);
        let next_bad_frame = bad_frames.range(used_index - block.start..).next();
        next_bad_frame.map_or(block.end, |(index_in_block, _)| block.start + index_in_block)
    }

    /// The number of the slot's load, if that load has not ended.
    pub(super) fn pending_load(&self, slot: usize) -> Option<u64> {
        self.slots[slot].pending_load()
    }

    /// Starts loading a needed block into a slot that the caller does not hold.
    pub(super) fn start_load(
        &mut self,
        key: BlockKey,
        slot: usize,
        buffer: &GpuBuffer,
        patch_planner: Option<&PatchPlanner>,
    ) -> Result<()> {
        self.evict(slot);
        let used_indices = self.blocks.range(key.block);
        let steps = self.group.windows.used_steps[used_indices.clone()].iter().copied().collect();
        let patches = patch_planner
            .map(|planner| planner.patches(key.epoch, used_indices, &self.group.channels));
        let request =
            buffer.request_block(steps, patches.unwrap_or_default(), self.first_slot + slot)?;
        let state = SlotState::Loading { key, request };
        self.slots[slot] = Slot { state, is_needed: true, ..Slot::default() };
        self.needed.entry(key).and_modify(|block| block.slot = Some(slot));
        Ok(())
    }

    /// Cancels the slot's load, or forgets its block.
    pub(super) fn evict(&mut self, slot: usize) {
        let slot = &mut self.slots[slot];
        let state = match (&slot.state, slot.pending_load()) {
            (SlotState::Loaded { handle, .. }, _) if slot.is_held() => {
                SlotState::Stale { handle: Arc::clone(handle) }
            }
            (_, Some(load_number)) => SlotState::Cancelled { load_number },
            (_, None) => SlotState::Empty,
        };
        let evicted = std::mem::replace(slot, Slot { state, ..Slot::default() });
        if let Some(block) = evicted.key().and_then(|key| self.needed.get_mut(&key)) {
            block.slot = None;
        }
    }

    /// Makes the failures of all loads so far outdated, even those that are yet to be reported. A retry
    /// or a new epoch thus reads the files as they are by then.
    pub(super) fn forget_failures(&mut self) {
        for slot in 0..self.slots.len() {
            self.slots[slot].predates_retry = true;
            self.evict_outdated_failure(slot);
        }
    }

    /// Whether a failure of the slot's load would be outdated.
    pub(super) fn predates_retry(&self, slot: usize) -> bool {
        self.slots[slot].predates_retry
    }

    /// Evicts the slot's block if it has unreadable frames from an outdated load, and says whether it
    /// did. A block that the caller holds stays if too few slots are free to load it anew.
    pub(super) fn evict_outdated_failure(&mut self, index: usize) -> bool {
        let slot = &self.slots[index];
        let free_slots = || self.slots.iter().filter(|slot| !slot.is_held()).count();
        let should_evict = slot.predates_retry
            && slot.has_bad_frames()
            && (!slot.is_held() || free_slots() >= self.blocks_per_window);
        if should_evict {
            self.evict(index);
        }
        should_evict
    }

    pub(super) fn cancel_unneeded_loads(&mut self) {
        for slot in 0..self.slots.len() {
            if !self.slots[slot].is_needed && self.pending_load(slot).is_some() {
                self.evict(slot);
            }
        }
    }

    /// Waits for the block in a slot that is loading or loaded. Returns `None` if the deadline comes
    /// first. A failed load leaves the slot empty.
    pub(super) fn wait(
        &mut self,
        slot: usize,
        now: u64,
        deadline: Option<Instant>,
    ) -> Option<Result<&BadFrames>> {
        self.note_used(slot, now);
        if let SlotState::Loading { key, request } = &mut self.slots[slot].state {
            match request.wait(deadline)? {
                Ok((handle, bad_frames)) => {
                    self.slots[slot].state =
                        SlotState::Loaded { key: *key, handle: handle.into(), bad_frames };
                }
                Err(error) => {
                    self.evict(slot);
                    return Some(Err(error));
                }
            }
        }
        let SlotState::Loaded { bad_frames, .. } = &self.slots[slot].state else {
            unreachable!("a window's blocks have slots before it is waited for");
        };
        Some(Ok(bad_frames))
    }

    /// Where a step of a window lies, if its block has been waited for and has the frame.
    pub(super) fn ready_frame(
        &self,
        scheduled: ScheduledWindow,
        used_index: usize,
    ) -> Option<FramePlace> {
        let key = self.key_of_step(scheduled, used_index);
        let slot = self.slot_of(key)?;
        let index_in_block = used_index - self.blocks.range(key.block).start;
        let SlotState::Loaded { bad_frames, .. } = &self.slots[slot].state else { return None };
        (!bad_frames.contains_key(&index_in_block)).then_some(FramePlace { slot, index_in_block })
    }

    pub(super) fn note_used(&mut self, slot: usize, now: u64) {
        self.slots[slot].last_used = now + 1;
    }

    /// The block of a [`FramePlace`].
    pub fn block_in(&self, slot: usize) -> &Arc<DataHandle> {
        let SlotState::Loaded { handle, .. } = &self.slots[slot].state else {
            unreachable!("a block stays in its slot until the next load starts");
        };
        handle
    }

    /// The used index of each unreadable step in the slot's block, with the cause.
    pub(super) fn bad_steps(&self, slot: usize) -> Vec<(usize, &Error)> {
        let SlotState::Loaded { key, bad_frames, .. } = &self.slots[slot].state else {
            return Vec::new();
        };
        let block_start = self.blocks.range(key.block).start;
        bad_frames.iter().map(|(index, error)| (block_start + index, error)).collect()
    }
}
