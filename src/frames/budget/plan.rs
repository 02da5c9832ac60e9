//! The blocks and the number of slots of each prefetch ring.

use super::request::PlanRequest;
use crate::buffer::Ring;
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::partition::{Partition, WindowFootprint};

/// The most slots in one ring, unless a window or a shuffle needs more. Each slot is an allocation,
/// and is scanned for each frame.
pub(super) const MAX_SLOTS: usize = 512;

/// The blocks and slots of one channel group.
pub(crate) struct RingPlan {
    pub blocks: Partition,
    /// How many blocks one window needs.
    pub footprint: WindowFootprint,
    pub ring: Ring,
    /// With this many slots, no block is ever evicted.
    pub max_useful_slots: usize,
}

impl RingPlan {
    /// A ring with slots for two windows, so that a window which the caller holds never keeps the
    /// next one from loading.
    pub fn new(
        request: &PlanRequest<'_>,
        group: &ChannelGroup,
        blocks: Partition,
        footprint: WindowFootprint,
    ) -> Self {
        let max_useful_slots = request.copies_per_block() * blocks.len();
        let slots = footprint.touched.saturating_mul(2).min(max_useful_slots);
        let is_in_group = |channel| group.channels.contains(&channel);
        let ring = Ring::new(&request.buffer_plan.channels, is_in_group, slots, blocks.longest());
        Self { blocks, footprint, ring, max_useful_slots }
    }

    /// Whether play in order can keep the blocks between a window's steps for later windows.
    pub fn holds_spanned_blocks(&self) -> bool {
        let WindowFootprint { touched, spanned } = self.footprint;
        spanned.is_some_and(|spanned| spanned < self.ring.slots || spanned == touched)
    }

    /// The bytes of the slots from a window's first step to its last, or 0 if the steps do not ascend.
    pub(super) fn spanned_bytes(&self) -> usize {
        self.ring.slot_bytes.saturating_mul(self.footprint.spanned.unwrap_or(0))
    }

    /// The number of slots if the ring grew by `extra_steps`, as far as more slots are of use.
    fn slots_with(&self, extra_steps: usize) -> usize {
        let slots_for_windows = self.footprint.spanned.unwrap_or(0) + 2 * self.footprint.touched;
        let limit = MAX_SLOTS.max(slots_for_windows).min(self.max_useful_slots);
        let extra_slots = extra_steps / self.ring.slot_steps.max(1);
        (self.ring.slots + extra_slots).min(limit).max(self.ring.slots)
    }
}

pub(crate) struct Plan {
    /// One for each channel group.
    pub rings: Vec<RingPlan>,
}

impl Plan {
    /// The bytes of all slots.
    pub fn bytes(&self) -> usize {
        self.rings.iter().map(|plan| plan.ring.bytes()).fold(0, usize::saturating_add)
    }

    /// Whether each ring has a slot for every one of its blocks.
    pub(super) fn holds_every_block(&self) -> bool {
        self.rings.iter().all(|plan| plan.ring.slots >= plan.blocks.len())
    }

    /// Adds slots for the same number of steps to each ring, as many as fit `max_bytes` in all.
    pub(super) fn grow(&mut self, max_bytes: usize) {
        let fits = |extra_steps| {
            let ring_bytes = |plan: &RingPlan| {
                plan.ring.slot_bytes as u128 * plan.slots_with(extra_steps) as u128
            };
            self.rings.iter().map(ring_bytes).sum::<u128>() <= max_bytes as u128
        };
        // A binary search, one bit at a time. No ring can use 2^40 steps.
        let mut extra_steps = 0;
        for bit in (0..40).rev() {
            if fits(extra_steps | 1 << bit) {
                extra_steps |= 1 << bit;
            }
        }
        for plan in &mut self.rings {
            plan.ring.slots = plan.slots_with(extra_steps);
        }
    }
}
