//! Fits blocks and slots to the memory budget.

use std::iter::successors;

use crate::buffer::{BufferPlan, lead, step_bytes};
use crate::frames::budget::amplification::ReadAmplification;
use crate::frames::budget::plan::{ChannelGroup, MAX_SLOTS, Plan, RingPlan};
use crate::frames::order::epoch::{Order, Shard, Shuffle};
use crate::frames::order::windows::Windows;
use crate::{Error, Result};

/// A block of this for each reader is loaded in full batches. A larger one makes a seek slower.
const BLOCK_BYTES_PER_THREAD: usize = 4 << 20;
const BLOCK_BYTES: [usize; 2] = [16 << 20, 64 << 20];
/// Those of a block-wise shuffle, whose order must not depend on the machine.
const SHUFFLED_BLOCK_BYTES: usize = 32 << 20;
/// Blocks are made small enough for the ring to hold so many, where the chunks allow it.
const BLOCKS_IN_RING: usize = 16;
const MAX_BLOCK_STEPS: usize = 4096;
/// With no budget given, a single pass in order reads this many blocks ahead, and no more.
const BLOCKS_OF_A_PASS: usize = 16;

/// What the blocks are for.
#[derive(Clone, Copy)]
pub(crate) struct PlanRequest<'a> {
    pub prepared: &'a BufferPlan,
    pub windows: &'a Windows,
    pub groups: &'a [ChannelGroup],
    pub shuffle: Option<(Shuffle, u64)>,
    pub shard: Shard,
    pub looping: bool,
    pub keeps_blocks: bool,
    /// Bytes of the budget that batches take.
    pub reserved: usize,
}

impl PlanRequest<'_> {
    pub fn is_in_order(&self) -> bool {
        self.shuffle.is_none() && self.windows.ascend
    }

    pub fn fit(&self) -> Result<(Plan, Order, ReadAmplification)> {
        let (room, threads) = (self.room(), self.prepared.sizing.options.threads);
        let block_bytes = match self.is_block_wise() {
            true => SHUFFLED_BLOCK_BYTES.min(room / (2 * BLOCKS_IN_RING)),
            false => (threads * BLOCK_BYTES_PER_THREAD)
                .clamp(BLOCK_BYTES[0], BLOCK_BYTES[1])
                .min(room / BLOCKS_IN_RING),
        };
        let target = (block_bytes / step_bytes(&self.prepared.channels).max(1))
            .clamp(1, MAX_BLOCK_STEPS)
            .max(self.joined_steps());

        // Smaller and smaller blocks: first of whole chunks, and then of parts of them.
        let depth =
            self.groups.iter().map(|group| group.grain.layers.longest()).fold(1, usize::max);
        let whole = successors(Some(target), |&steps| (steps > 1).then_some(steps / 2));
        let parts = successors(Some(2), |&parts| (parts < depth).then_some(parts + 1 + parts / 8));
        let sizes = whole
            .map(|steps| (steps, depth.max(steps)))
            .chain(parts.map(|parts| (1, depth.div_ceil(parts))));
        let mut plans = sizes.map(|(target, most)| self.plan(target, most));
        let plan = plans.find(|plan| plan.bytes() <= room).ok_or_else(|| self.refusal())?;
        let fitted = self.finish(plan, block_bytes);

        // An order that jumps about is better off loading no step that it does not want.
        if self.is_in_order() || self.is_block_wise() {
            return Ok(fitted);
        }
        let single = self.plan(1, 1);
        let single = (single.bytes() <= room).then(|| self.finish(single, block_bytes));
        Ok(single.filter(|single| single.2.bytes < fitted.2.bytes).unwrap_or(fitted))
    }

    pub fn is_block_wise(&self) -> bool {
        matches!(self.shuffle, Some((Shuffle::Blocks, _)))
    }

    /// The budget that the least plan is held to, and what goes beside the slots.
    fn budget(&self) -> (usize, usize) {
        let (budget, beside) = match self.is_block_wise() {
            true => self.prepared.portable(),
            false => (self.prepared.budget, self.prepared.beside()),
        };
        (budget, beside.saturating_add(self.reserved))
    }

    fn room(&self) -> usize {
        let (budget, beside) = self.budget();
        budget.saturating_sub(beside)
    }

    /// How many epochs may have their own copy of a block at once.
    fn copies(&self) -> usize {
        if self.keeps_blocks { 1 } else { 2 }
    }

    /// Whether the ring is worth more than reading ahead, so that it takes all the budget.
    fn takes_all(&self) -> bool {
        self.prepared.stated_budget.is_some()
            || !self.is_in_order()
            || (self.looping && self.keeps_blocks && !self.fits_the_cache())
    }

    /// About the bytes of all frames that this shard uses in an epoch.
    pub fn epoch_bytes(&self) -> usize {
        let steps = self.windows.used.len().div_ceil(self.shard.world_size);
        steps.saturating_mul(step_bytes(&self.prepared.channels))
    }

    pub fn fits_the_cache(&self) -> bool {
        self.prepared.cache.as_ref().is_some_and(|cache| self.epoch_bytes() <= cache.capacity())
    }

    /// Short files are joined into blocks of up to so many steps, where the slots would else run out
    /// before the budget does. Play in order gains from that only if the whole series stays.
    fn joined_steps(&self) -> usize {
        let fitting = self.room() / step_bytes(&self.prepared.channels).max(1);
        let wanted = self.windows.used.len() * self.copies();
        let all_stay = self.takes_all() && self.keeps_blocks && wanted <= fitting;
        match fitting.min(wanted) {
            steps if steps > MAX_SLOTS && (all_stay || !self.is_in_order()) => {
                steps.div_ceil(MAX_SLOTS / 2)
            }
            _ => 1,
        }
    }

    fn plan(&self, target: usize, most: usize) -> Plan {
        let lane = |group: &ChannelGroup| {
            let blocks = group.grain.cut(target, most).joined(self.joined_steps().min(target));
            RingPlan::new(&self.prepared.channels, group, self.windows, blocks, self.copies())
        };
        let mut plan = Plan { lanes: self.groups.iter().map(lane).collect(), mixing: None };
        if self.is_block_wise() {
            plan.mix(self.windows, self.room() / 2);
        }
        plan
    }

    fn finish(&self, mut plan: Plan, block_bytes: usize) -> (Plan, Order, ReadAmplification) {
        let mut room = self
            .prepared
            .budget
            .saturating_sub(self.prepared.beside())
            .saturating_sub(self.reserved);
        if !self.takes_all() {
            let spans = plan
                .lanes
                .iter()
                .map(|lane| lane.ring.slot_bytes.saturating_mul(lane.span.unwrap_or(0)));
            let ahead = (BLOCKS_OF_A_PASS
                * block_bytes.max(BLOCK_BYTES_PER_THREAD * self.prepared.sizing.options.threads))
            .max(2 * plan.bytes())
            // The waves are full only with more chunks asked for than they hold.
            .max(2 * self.prepared.sizing.scratch_bytes());
            room = room.min(spans.fold(ahead, usize::saturating_add));
        }
        plan.deepen(room);
        let seed = self.shuffle.map(|(_, seed)| seed);
        let order = Order {
            windows: self.windows.len(),
            seed,
            mixing: plan.mixing.clone(),
            shard: self.shard,
        };
        let repeats = ReadAmplification::estimate(self, &plan, &order);
        (plan, order, repeats)
    }

    fn refusal(&self) -> Error {
        let (frame, steps) = (step_bytes(&self.prepared.channels), self.windows.sliding.len);
        let (budget, beside) = self.budget();
        let windows =
            if steps == 1 { "frames".into() } else { format!("windows of {steps} frames") };
        let batches = if self.reserved > 0 { ", two batches" } else { "" };
        let lead = lead(&self.prepared.channels);
        let (name, path) = (&lead.name, lead.steps.path(0).unwrap_or("".as_ref()).display());
        Error::OverBudget {
            what: format!(
                "for {name} in {path}, a frame has {frame} bytes, so a ring of two {windows} with its staging{batches} and static variables"
            ),
            needed: self.plan(1, 1).bytes().saturating_add(beside) as u64,
            limit: budget as u64,
            mend: "raise the memory budget, or select less",
        }
    }
}
