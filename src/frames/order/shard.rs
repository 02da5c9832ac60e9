//! The part of each epoch that one rank of a distributed job plays.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shard {
    pub rank: usize,
    pub world_size: usize,
    /// Whether all shards have the same length, at the cost of leaving some windows out.
    pub is_equal: bool,
}

impl Shard {
    /// This shard's range of the list of `window_count` windows that all ranks have in common.
    pub fn range(&self, window_count: usize) -> Range<usize> {
        let shortest_len = window_count / self.world_size;
        let longer_shards = if self.is_equal { 0 } else { window_count % self.world_size };
        let start_of = |rank: usize| rank * shortest_len + rank.min(longer_shards);
        start_of(self.rank)..start_of(self.rank + 1)
    }

    /// Whether there are other ranks, and this one must give as many windows as they do.
    pub fn must_stay_in_sync(&self) -> bool {
        self.is_equal && self.world_size > 1
    }
}
