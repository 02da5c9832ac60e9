//! Plans a block-wise shuffle: its blocks, its runs, and how many runs are shuffled together.
//!
//! `budget/` sizes the blocks of all other orders in a similar way. The two share no constant, because
//! those in `budget/` may be retuned and these may not.

use std::collections::HashSet;
use std::sync::Arc;

use super::blocks::{BlockSize, ChannelGroup};
use super::epoch::BlockShuffle;
use super::partition::{Partition, WindowFootprint};
use super::shard::Shard;
use super::shuffle_budget::{ShuffleBudget, slot_bytes, step_bytes};
use super::windows::Windows;
use crate::dataset::ResolvedChannel;

/// Where the chunks allow, a block has at most 32 MiB and 4096 steps, and 32 blocks fit the budget.
const MAX_BLOCK_BYTES: usize = 32 << 20;
const MAX_BLOCK_STEPS: usize = 4096;
const MIN_BLOCKS_IN_BUDGET: usize = 32;
/// If more than 512 steps can be resident, short files are joined so that about 256 blocks hold them.
const JOIN_ABOVE_STEPS: usize = 512;
const JOINED_BLOCK_COUNT: usize = 256;
/// The pool gets half of the bytes for slots, which leaves the other half to prefetch the next pool.
const POOL_DIVISOR: usize = 2;
/// A run is up to 4 times as long as a window's reach beyond its first block. Few of the blocks that
/// a run needs are then loaded only to be reached into.
const RUN_BLOCKS_PER_REACH: usize = 4;

/// Everything that the plan depends on.
#[derive(Clone, Copy)]
pub(crate) struct ShuffleInputs<'a> {
    pub channels: &'a [Arc<ResolvedChannel>],
    pub groups: &'a [ChannelGroup],
    pub shard: Shard,
    pub stated_budget: Option<usize>,
    /// The number of windows in a batch, or 0 without batches.
    pub batch_size: usize,
    /// What one window takes of a batch.
    pub sample_bytes: usize,
    pub reuses_between_epochs: bool,
}

pub(crate) struct ShufflePlan {
    pub shuffle: BlockShuffle,
    /// One for each channel group.
    pub rings: Vec<ShuffleRing>,
}

/// The blocks of one channel group, and the slots that the shuffle needs for them.
pub(crate) struct ShuffleRing {
    pub blocks: Partition,
    pub footprint: WindowFootprint,
    /// Enough for one pool and one more window.
    pub min_slots: usize,
    slot_bytes: usize,
    windows: Arc<Windows>,
}

/// Not even blocks of one step fit the budget.
pub(crate) struct BudgetShortfall {
    pub needed_bytes: usize,
    pub budget_bytes: usize,
}

/// The windows, divided into runs of one length.
struct RunCandidate {
    runs: Vec<Vec<u32>>,
    /// For each ring, the most blocks that the windows of one run lie in.
    blocks_per_run: Vec<usize>,
    /// 0 if the pool cannot hold even one run.
    runs_that_fit: usize,
}

impl ShufflePlan {
    /// The plan with the largest blocks that fits the stated budget, or else `default_budget`.
    pub fn new(inputs: &ShuffleInputs<'_>, default_budget: usize) -> Result<Self, BudgetShortfall> {
        let budget = inputs.budget(default_budget);
        let bytes_for_slots = budget.bytes_for_slots();
        let step_bytes = step_bytes(inputs.channels).max(1);
        let max_joined_steps = inputs.max_joined_steps(bytes_for_slots / step_bytes);
        let block_bytes = MAX_BLOCK_BYTES.min(bytes_for_slots / MIN_BLOCKS_IN_BUDGET);
        let target_steps =
            (block_bytes / step_bytes).clamp(1, MAX_BLOCK_STEPS).max(max_joined_steps);

        let pool_bytes = bytes_for_slots / POOL_DIVISOR;
        let plan_for = |size| Self::with_block_size(inputs, size, max_joined_steps, pool_bytes);
        let mut plans = BlockSize::candidates(target_steps, inputs.groups).map(plan_for);
        plans.find(|plan| plan.bytes() <= bytes_for_slots).ok_or_else(|| {
            let smallest = plan_for(BlockSize::SINGLE_STEP);
            let needed_bytes = smallest.bytes().saturating_add(budget.overhead_bytes);
            BudgetShortfall { needed_bytes, budget_bytes: budget.total_bytes }
        })
    }

    fn with_block_size(
        inputs: &ShuffleInputs<'_>,
        size: BlockSize,
        max_joined_steps: usize,
        pool_bytes: usize,
    ) -> Self {
        let ring_without_slots = |group: &ChannelGroup| {
            let blocks = group.blocks(size, max_joined_steps);
            let footprint = WindowFootprint::new(&blocks, &group.windows);
            let slot_bytes = slot_bytes(inputs.channels, group, blocks.longest());
            ShuffleRing {
                blocks,
                footprint,
                min_slots: 0,
                slot_bytes,
                windows: Arc::clone(&group.windows),
            }
        };
        let mut rings: Vec<ShuffleRing> = inputs.groups.iter().map(ring_without_slots).collect();

        let chosen = choose_runs(&rings, pool_bytes);
        let runs_per_pool = chosen.runs_that_fit.clamp(1, chosen.runs.len().max(1));
        for (ring, blocks_per_run) in rings.iter_mut().zip(chosen.blocks_per_run) {
            let wanted_slots = runs_per_pool * blocks_per_run + ring.footprint.touched;
            ring.min_slots = wanted_slots.min(inputs.copies_per_block() * ring.blocks.len());
        }
        Self { shuffle: BlockShuffle { runs: chosen.runs.into(), runs_per_pool }, rings }
    }

    fn bytes(&self) -> usize {
        let ring_bytes =
            self.rings.iter().map(|ring| ring.slot_bytes.saturating_mul(ring.min_slots));
        ring_bytes.fold(0, usize::saturating_add)
    }
}

impl ShuffleInputs<'_> {
    /// The windows of the first source.
    pub fn windows(&self) -> &Windows {
        &self.groups[0].windows
    }

    fn budget(&self, default_budget: usize) -> ShuffleBudget {
        let epoch_len = self.shard.range(self.windows().len()).len();
        let batch_bytes = self.sample_bytes.saturating_mul(self.batch_size.min(epoch_len));
        ShuffleBudget::new(self.stated_budget.unwrap_or(default_budget), self.channels, batch_bytes)
    }

    /// Without reuse, two epochs may each have a resident copy of a block.
    fn copies_per_block(&self) -> usize {
        if self.reuses_between_epochs { 1 } else { 2 }
    }

    /// The most steps in a block that is joined from several short files.
    fn max_joined_steps(&self, steps_in_budget: usize) -> usize {
        let useful_steps = self.windows().used_steps.len() * self.copies_per_block();
        let resident_steps = steps_in_budget.min(useful_steps);
        if resident_steps > JOIN_ABOVE_STEPS {
            resident_steps.div_ceil(JOINED_BLOCK_COUNT)
        } else {
            1
        }
    }
}

/// The longest runs of which the pool holds at least two; else the longest of which it holds one; else
/// the shortest.
fn choose_runs(rings: &[ShuffleRing], pool_bytes: usize) -> RunCandidate {
    // Runs are cut along the blocks of the ring with the longest ones.
    let coarsest = rings.iter().max_by_key(|ring| ring.blocks.longest());
    let coarsest = coarsest.expect("at least one channel is stepped");
    let candidate = |run_blocks: usize| {
        let runs = cut_runs(&coarsest.blocks, &coarsest.windows, run_blocks);
        RunCandidate::new(runs, rings, pool_bytes)
    };
    let reach_in_blocks = coarsest.footprint.spanned.map_or(0, |spanned| spanned - 1);
    let mut run_blocks = (RUN_BLOCKS_PER_REACH * reach_in_blocks).max(1);
    let mut best = candidate(run_blocks);
    while best.runs_that_fit < 2 && run_blocks > 1 {
        run_blocks /= 2;
        let shorter = candidate(run_blocks);
        if best.runs_that_fit == 0 || shorter.runs_that_fit >= 2 {
            best = shorter;
        }
    }
    best
}

/// Each run has the windows that start in `run_blocks` consecutive blocks.
fn cut_runs(blocks: &Partition, windows: &Windows, run_blocks: usize) -> Vec<Vec<u32>> {
    let mut runs = vec![Vec::new(); blocks.len().div_ceil(run_blocks)];
    for window in 0..windows.len() {
        let first_block = blocks.part_of(windows.used_index(window, 0));
        runs[first_block / run_blocks].push(window as u32);
    }
    runs.retain(|run| !run.is_empty());
    runs
}

impl RunCandidate {
    fn new(runs: Vec<Vec<u32>>, rings: &[ShuffleRing], pool_bytes: usize) -> Self {
        let mut blocks_per_run = Vec::new();
        let mut run_bytes = 0usize;
        for ring in rings {
            let block_counts =
                runs.iter().map(|run| blocks_touched(&ring.blocks, &ring.windows, run));
            let most_blocks = block_counts.max().unwrap_or(0);
            blocks_per_run.push(most_blocks);
            run_bytes = run_bytes.saturating_add(ring.slot_bytes.saturating_mul(most_blocks));
        }
        Self { runs, blocks_per_run, runs_that_fit: pool_bytes / run_bytes.max(1) }
    }
}

/// The number of blocks that the windows of one run lie in.
fn blocks_touched(blocks: &Partition, windows: &Windows, run: &[u32]) -> usize {
    let touched = run.iter().flat_map(|&window| blocks.touched_by(windows, window as usize));
    touched.collect::<HashSet<_>>().len()
}
