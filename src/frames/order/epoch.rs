//! The order of an epoch's windows: shuffles and shards.
//!
//! It is a function of the options, the series and the epoch alone. Saved positions depend on it.

use std::ops::Range;
use std::sync::Arc;

use crate::frames::order::random::Random;
use crate::util::names::named;

/// How the windows of each epoch are ordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shuffle {
    /// Every order is as likely. A chunk that spans several steps is decoded for each of them,
    /// unless the whole series fits the memory budget.
    Exact,
    /// Blocks of whole chunks are shuffled, and then the windows of as many blocks as half the
    /// budget holds. Each chunk is decoded once, and again where a window of another run of blocks
    /// reaches into it.
    Blocks,
}

named!(Shuffle, "shuffle": Exact = "exact", Blocks = "blocks");

/// What a block-wise shuffle moves about.
#[derive(Clone)]
pub(crate) struct BlockShuffle {
    /// Windows that start in neighbouring blocks, and stay together.
    pub runs: Arc<[Vec<u32>]>,
    /// How many runs have their windows mixed.
    pub per_group: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shard {
    pub rank: usize,
    pub world_size: usize,
    /// Whether all shards have one length, at the cost of some windows.
    pub is_equal: bool,
}

impl Shard {
    /// Its places in the common list of so many windows.
    pub fn stretch(&self, windows: usize) -> Range<usize> {
        let longer = if self.is_equal { 0 } else { windows % self.world_size };
        let start = |rank: usize| rank * (windows / self.world_size) + rank.min(longer);
        start(self.rank)..start(self.rank + 1)
    }

    /// Whether it has others to keep in step with.
    pub fn keeps_step(&self) -> bool {
        self.is_equal && self.world_size > 1
    }
}

pub(crate) struct Order {
    /// Of all shards together.
    pub windows: usize,
    pub seed: Option<u64>,
    /// `None` with a seed is an exact shuffle.
    pub mixing: Option<BlockShuffle>,
    pub shard: Shard,
}

impl Order {
    /// The windows in one epoch of one shard.
    pub fn len(&self) -> usize {
        self.shard.stretch(self.windows).len()
    }

    /// About how many windows a block-wise shuffle mixes at a time; else all of the shard.
    pub fn mixed(&self) -> usize {
        let Some(mixing) = &self.mixing else { return self.len() };
        self.len().min(self.per_run(mixing) * mixing.per_group)
    }

    /// About how many windows a run has.
    pub fn per_run(&self, mixing: &BlockShuffle) -> usize {
        self.windows.div_ceil(mixing.runs.len().max(1))
    }

    /// This shard's windows. Each shard takes its own stretch of one common list.
    pub fn epoch(&self, epoch: u64) -> Vec<u32> {
        let own = self.shard.stretch(self.windows);
        let Some(seed) = self.seed else { return (own.start as u32..own.end as u32).collect() };
        let mut common = Random::of([seed, epoch]);
        match &self.mixing {
            Some(mixing) => {
                mixing.order(own, common, Random::of([seed, epoch, self.shard.rank as u64]))
            }
            None => {
                let mut all: Vec<u32> = (0..self.windows as u32).collect();
                common.shuffle(&mut all);
                all[own].into()
            }
        }
    }

    /// Stands for the shuffle and the way of sharding, but not for the rank.
    pub fn fingerprint(&self) -> u64 {
        let mixing = self.mixing.iter().flat_map(|mixing| {
            mixing.runs.iter().map(Vec::len).chain([mixing.per_group]).map(|len| len as u64)
        });
        let print = Random::of(self.seed.into_iter().chain(mixing)).draw();
        if self.shard.is_equal || self.shard.world_size == 1 { print } else { !print }
    }
}

impl BlockShuffle {
    fn order(&self, own: Range<usize>, mut common: Random, mut private: Random) -> Vec<u32> {
        let mut runs: Vec<&[u32]> = self.runs.iter().map(Vec::as_slice).collect();
        common.shuffle(&mut runs);
        let mut end = 0;
        for run in &mut runs {
            let start = end;
            end += run.len();
            let [from, to] = [own.start, own.end].map(|bound| bound.clamp(start, end) - start);
            *run = &run[from..to];
        }
        runs.retain(|run| !run.is_empty());

        // Groups of one size, so that the last does not mix less than the others.
        let groups = runs.len().div_ceil(self.per_group);
        let group = |at: usize| {
            let mut windows =
                runs[at * runs.len() / groups..(at + 1) * runs.len() / groups].concat();
            private.shuffle(&mut windows);
            windows
        };
        (0..groups).flat_map(group).collect()
    }
}
