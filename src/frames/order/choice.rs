//! Decides what kind of shuffle the caller's option stands for, and for which budget it is planned.

use super::epoch::Shuffle;
use super::shuffle_budget::DEFAULT_BUDGET;
use super::shuffle_plan::{ShuffleInputs, ShufflePlan};

/// A block-wise shuffle mixes well if its pool has this many runs.
const WELL_MIXED_RUNS: usize = 8;
/// Where chunks are deep, the planned budget is doubled until the pool has this many runs.
const MIN_RUNS_OF_DEEP_CHUNKS: usize = 4;
/// The planned budget is doubled up to 32 GiB.
const MAX_DOUBLINGS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChosenShuffle {
    Exact,
    /// The budget is that of the plan if the caller states none.
    Blocks {
        default_budget: usize,
    },
}

impl ChosenShuffle {
    const DEFAULT_BLOCKS: Self = Self::Blocks { default_budget: DEFAULT_BUDGET };

    pub fn new(shuffle: Shuffle, inputs: &ShuffleInputs<'_>) -> Self {
        match shuffle {
            Shuffle::Exact => Self::Exact,
            Shuffle::Blocks => Self::blocks(inputs),
            Shuffle::Auto => Self::auto(inputs),
        }
    }

    /// A job that the default budget cannot hold is planned for twice its least need.
    fn blocks(inputs: &ShuffleInputs<'_>) -> Self {
        match ShufflePlan::new(inputs, DEFAULT_BUDGET) {
            Ok(_) => Self::DEFAULT_BLOCKS,
            Err(shortfall) => {
                Self::Blocks { default_budget: shortfall.needed_bytes.saturating_mul(2) }
            }
        }
    }

    fn auto(inputs: &ShuffleInputs<'_>) -> Self {
        let mixes = |budget, runs: usize| {
            ShufflePlan::new(inputs, budget)
                .is_ok_and(|plan| plan.shuffle.runs_per_pool >= runs.min(plan.shuffle.runs.len()))
        };
        let has_deep_chunks =
            inputs.groups.iter().any(|group| group.boundaries.time_chunks.longest() > 1);
        if !has_deep_chunks {
            // No chunk is then decompressed for a step that the window at hand does not want.
            return if mixes(DEFAULT_BUDGET, WELL_MIXED_RUNS) {
                Self::DEFAULT_BLOCKS
            } else {
                Self::Exact
            };
        }
        if mixes(DEFAULT_BUDGET, 2) {
            return Self::DEFAULT_BLOCKS;
        }
        let largest_budget = DEFAULT_BUDGET << MAX_DOUBLINGS;
        let mut budgets = (1..=MAX_DOUBLINGS).map(|doublings| DEFAULT_BUDGET << doublings);
        match budgets.find(|&budget| mixes(budget, MIN_RUNS_OF_DEEP_CHUNKS)) {
            Some(default_budget) => Self::Blocks { default_budget },
            None if mixes(largest_budget, 2) => Self::Blocks { default_budget: largest_budget },
            None => Self::Exact,
        }
    }
}
