//! Lists the windows of one epoch of one shard, shuffled or not.

use std::ops::Range;
use std::sync::Arc;

use super::random::{SplitMix64, fingerprint};
use super::shard::Shard;
use crate::util::names::named;

/// How the windows of each epoch are ordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shuffle {
    /// Every order is equally likely. A chunk that spans several steps is decompressed once for each
    /// of those steps, unless the whole series fits the memory budget.
    Exact,
    /// Blocks of whole chunks are shuffled, and then the windows within as many blocks as half the
    /// budget holds. Each chunk is decompressed once, and again if a window that starts in another
    /// run of blocks reaches into it.
    Blocks,
    /// Mixes well at any size of frame: as [`Self::Blocks`] where its blocks come from enough places, and
    /// else as [`Self::Exact`]. Where chunks span several steps, it first tries a larger budget, unless
    /// one is stated.
    Auto,
}

named!(Shuffle, "shuffle": Exact = "exact", Blocks = "blocks", Auto = "auto");

/// The two levels of [`Shuffle::Blocks`]. First the runs are shuffled. Then consecutive runs form a
/// *pool*, and the windows within each pool are shuffled.
#[derive(Clone)]
pub(crate) struct BlockShuffle {
    /// Each *run* lists the windows that start in a few neighbouring blocks.
    pub runs: Arc<[Vec<u32>]>,
    pub runs_per_pool: usize,
}

/// All that decides the order of the windows in each epoch.
#[derive(Clone)]
pub(crate) struct EpochOrder {
    /// The number of windows in all shards together.
    pub window_count: usize,
    /// `None` without a shuffle.
    pub seed: Option<u64>,
    /// `None` with a seed means an exact shuffle.
    pub block_shuffle: Option<BlockShuffle>,
    /// An exact shuffle keeps this many consecutive windows together. They are crops of the same frames.
    pub repeats: usize,
    pub shard: Shard,
}

impl EpochOrder {
    /// The number of windows in one epoch of this shard.
    pub fn len(&self) -> usize {
        self.shard.range(self.window_count).len()
    }

    /// About how many windows a block-wise shuffle has in a pool. For any other order, the whole shard.
    pub fn pool_len(&self) -> usize {
        let Some(shuffle) = &self.block_shuffle else { return self.len() };
        self.len().min(self.run_len(shuffle) * shuffle.runs_per_pool)
    }

    /// About how many windows a run has.
    pub fn run_len(&self, shuffle: &BlockShuffle) -> usize {
        self.window_count.div_ceil(shuffle.runs.len().max(1))
    }

    /// This shard's windows in `epoch`. All ranks make the same list, and each takes one range of it.
    pub fn windows_of(&self, epoch: u64) -> Vec<u32> {
        let shard_range = self.shard.range(self.window_count);
        let Some(seed) = self.seed else {
            return (shard_range.start as u32..shard_range.end as u32).collect();
        };
        let mut shared_generator = SplitMix64::seeded([seed, epoch]);
        match &self.block_shuffle {
            Some(shuffle) => {
                let runs = shuffle.shuffled_runs(shard_range, shared_generator);
                let rank_generator = SplitMix64::seeded([seed, epoch, self.shard.rank as u64]);
                shuffle.shuffle_within_pools(&runs, rank_generator)
            }
            None => {
                let repeats = self.repeats;
                let mut firsts: Vec<u32> = (0..self.window_count as u32).step_by(repeats).collect();
                shared_generator.shuffle(&mut firsts);
                shard_range
                    .map(|index| firsts[index / repeats] + (index % repeats) as u32)
                    .collect()
            }
        }
    }

    /// A hash of the shuffle and of the kind of sharding. It is the same for every rank.
    pub fn fingerprint(&self) -> u64 {
        let sizes = self.block_shuffle.iter().flat_map(|shuffle| {
            shuffle.runs.iter().map(Vec::len).chain([shuffle.runs_per_pool]).map(|len| len as u64)
        });
        let hash = fingerprint(self.seed.into_iter().chain(sizes));
        if self.shard.is_equal || self.shard.world_size == 1 { hash } else { !hash }
    }
}

impl BlockShuffle {
    /// Shuffles all runs, and keeps the windows that then lie in `shard_range`.
    fn shuffled_runs(&self, shard_range: Range<usize>, mut generator: SplitMix64) -> Vec<&[u32]> {
        let mut runs: Vec<&[u32]> = self.runs.iter().map(Vec::as_slice).collect();
        generator.shuffle(&mut runs);
        let mut run_start = 0;
        for run in &mut runs {
            let run_end = run_start + run.len();
            let from = shard_range.start.clamp(run_start, run_end) - run_start;
            let to = shard_range.end.clamp(run_start, run_end) - run_start;
            *run = &run[from..to];
            run_start = run_end;
        }
        runs.retain(|run| !run.is_empty());
        runs
    }

    fn shuffle_within_pools(&self, runs: &[&[u32]], mut generator: SplitMix64) -> Vec<u32> {
        // The pools are of even size, so that the last is shuffled as well as the others.
        let pool_count = runs.len().div_ceil(self.runs_per_pool);
        let first_run_of = |pool: usize| pool * runs.len() / pool_count;
        let shuffled_pool = |pool: usize| {
            let mut windows = runs[first_run_of(pool)..first_run_of(pool + 1)].concat();
            generator.shuffle(&mut windows);
            windows
        };
        (0..pool_count).flat_map(shuffled_pool).collect()
    }
}
