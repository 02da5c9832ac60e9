//! Fits blocks and slots to the memory budget.

use std::iter::successors;

use super::amplification::ReadAmplification;
use super::plan::{MAX_SLOTS, Plan, RingPlan};
use super::request::PlanRequest;
use crate::buffer::{lead, step_bytes};
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::epoch::EpochOrder;
use crate::{Error, Result};

/// A block of this for each reader is loaded in full batches. A larger one makes a seek slower.
const BLOCK_BYTES_PER_THREAD: usize = 4 << 20;
const BLOCK_BYTES: [usize; 2] = [16 << 20, 64 << 20];
/// Those of a block-wise shuffle, whose order must not depend on the machine.
const SHUFFLED_BLOCK_BYTES: usize = 32 << 20;
/// Blocks are made small max_useful_slots for the ring to hold so many, where the chunks allow it.
const BLOCKS_IN_RING: usize = 16;
const MAX_BLOCK_STEPS: usize = 4096;
/// With no budget given, a single pass in order reads this many blocks ahead, and no more.
const BLOCKS_OF_A_PASS: usize = 16;

pub(crate) struct FittedPlan {
    pub plan: Plan,
    pub order: EpochOrder,
    pub amplification: ReadAmplification,
}

pub(crate) fn fit(request: &PlanRequest<'_>) -> Result<FittedPlan> {
    request.fit()
}

impl PlanRequest<'_> {
    fn fit(&self) -> Result<FittedPlan> {
        let (room, threads) = (self.room(), self.buffer_plan.sizing.options.threads);
        let block_bytes = match self.is_block_shuffle() {
            true => SHUFFLED_BLOCK_BYTES.min(room / (2 * BLOCKS_IN_RING)),
            false => (threads * BLOCK_BYTES_PER_THREAD)
                .clamp(BLOCK_BYTES[0], BLOCK_BYTES[1])
                .min(room / BLOCKS_IN_RING),
        };
        let target = (block_bytes / step_bytes(&self.buffer_plan.channels).max(1))
            .clamp(1, MAX_BLOCK_STEPS)
            .max(self.joined_steps());

        // Smaller and smaller blocks: first of whole chunks, and then of parts of them.
        let depth = self
            .groups
            .iter()
            .map(|group| group.boundaries.time_chunks.longest())
            .fold(1, usize::max);
        let whole = successors(Some(target), |&steps| (steps > 1).then_some(steps / 2));
        let parts = successors(Some(2), |&parts| (parts < depth).then_some(parts + 1 + parts / 8));
        let sizes = whole
            .map(|steps| (steps, depth.max(steps)))
            .chain(parts.map(|parts| (1, depth.div_ceil(parts))));
        let mut plans = sizes.map(|(target, most)| self.plan(target, most));
        let plan = plans.find(|plan| plan.bytes() <= room).ok_or_else(|| self.refusal())?;
        let fitted = self.finish(plan, block_bytes);

        // An order that jumps about is better off loading no step that it does not want.
        if self.is_in_order() || self.is_block_shuffle() {
            return Ok(fitted);
        }
        let single = self.plan(1, 1);
        let single = (single.bytes() <= room).then(|| self.finish(single, block_bytes));
        Ok(single
            .filter(|single| {
                single.amplification.decompressed_bytes < fitted.amplification.decompressed_bytes
            })
            .unwrap_or(fitted))
    }

    /// The budget that the least plan is held to, and what goes beside the slots.
    fn budget(&self) -> (usize, usize) {
        let (budget, beside) = match self.is_block_shuffle() {
            true => self.buffer_plan.portable(),
            false => (self.buffer_plan.budget, self.buffer_plan.beside()),
        };
        (budget, beside.saturating_add(self.batch_buffer_bytes))
    }

    fn room(&self) -> usize {
        let (budget, beside) = self.budget();
        budget.saturating_sub(beside)
    }

    /// Whether the ring is worth more than reading ahead, so that it takes all the budget.
    fn takes_all(&self) -> bool {
        self.buffer_plan.stated_budget.is_some()
            || !self.is_in_order()
            || (self.looping && self.reuses_between_epochs && !self.epoch_fits_cache())
    }

    /// Short files are joined into blocks of up to so many steps, where the slots would else run out
    /// before the budget does. Play in order gains from that only if the whole series stays.
    fn joined_steps(&self) -> usize {
        let fitting = self.room() / step_bytes(&self.buffer_plan.channels).max(1);
        let wanted = self.windows.used_steps.len() * self.copies_per_block();
        let all_stay = self.takes_all() && self.reuses_between_epochs && wanted <= fitting;
        match fitting.min(wanted) {
            steps if steps > MAX_SLOTS && (all_stay || !self.is_in_order()) => {
                steps.div_ceil(MAX_SLOTS / 2)
            }
            _ => 1,
        }
    }

    fn plan(&self, target: usize, most: usize) -> Plan {
        let ring_plan = |group: &ChannelGroup| {
            let blocks = group.boundaries.cut(target, most).joined(self.joined_steps().min(target));
            RingPlan::new(
                &self.buffer_plan.channels,
                group,
                self.windows,
                blocks,
                self.copies_per_block(),
            )
        };
        let mut plan =
            Plan { rings: self.groups.iter().map(ring_plan).collect(), block_shuffle: None };
        if self.is_block_shuffle() {
            plan.mix(self.windows, self.room() / 2);
        }
        plan
    }

    fn finish(&self, mut plan: Plan, block_bytes: usize) -> FittedPlan {
        let mut room = self
            .buffer_plan
            .budget
            .saturating_sub(self.buffer_plan.beside())
            .saturating_sub(self.batch_buffer_bytes);
        if !self.takes_all() {
            let spans = plan.rings.iter().map(|ring_plan| {
                ring_plan.ring.slot_bytes.saturating_mul(ring_plan.span.unwrap_or(0))
            });
            let ahead = (BLOCKS_OF_A_PASS
                * block_bytes
                    .max(BLOCK_BYTES_PER_THREAD * self.buffer_plan.sizing.options.threads))
            .max(2 * plan.bytes())
            // The waves are full only with more chunks asked for than they hold.
            .max(2 * self.buffer_plan.sizing.scratch_bytes());
            room = room.min(spans.fold(ahead, usize::saturating_add));
        }
        plan.deepen(room);
        let seed = self.shuffle.map(|_| self.seed);
        let order = EpochOrder {
            window_count: self.windows.len(),
            seed,
            block_shuffle: plan.block_shuffle.clone(),
            shard: self.shard,
        };
        let amplification = ReadAmplification::estimate(self, &plan, &order);
        FittedPlan { plan, order, amplification }
    }

    fn refusal(&self) -> Error {
        let (frame, steps) = (step_bytes(&self.buffer_plan.channels), self.windows.shape.len);
        let (budget, beside) = self.budget();
        let windows =
            if steps == 1 { "frames".into() } else { format!("windows of {steps} frames") };
        let batches = if self.batch_buffer_bytes > 0 { ", two batches" } else { "" };
        let lead = lead(&self.buffer_plan.channels);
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
