//! How many staging buffers there are, and how large.

use std::sync::Arc;

use crate::dataset::Track;
use crate::device::StagingPool;

/// Large enough that a copy runs at the bus's rate and launches cost little; small enough that one
/// file keeps every reader busy.
const BATCH_BYTES: usize = 2 << 20;
const MIN_BATCH_BYTES: usize = 64 << 10;
/// Room in each buffer for a batch's tables.
const TABLE_BYTES: usize = 16 << 10;
/// Pinning is slow, and pinned memory is taken from everything else on the machine.
const MAX_STAGING_BYTES: usize = 448 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizing {
    pub threads: usize,
    pub buffers: usize,
    pub capacity: usize,
}

impl Sizing {
    /// Takes at most `budget` bytes, or the least that works where that is more.
    pub fn new(tracks: &[Arc<Track>], threads: usize, budget: usize) -> Self {
        Self::for_sizes(tracks.iter().flat_map(|track| track.stored_sizes()), threads, budget)
    }

    /// `sizes` holds the stored bytes of each variable in each file, and of its chunks.
    fn for_sizes(
        sizes: impl Iterator<Item = (usize, Option<usize>)>,
        threads: usize,
        budget: usize,
    ) -> Self {
        let budget = budget.min(MAX_STAGING_BYTES);
        // Each reader fills one buffer while others are on the bus.
        let (fewest, most) = (threads + 2, threads + threads.max(2));
        let pages = budget / fewest / StagingPool::GRAIN;
        let room = (pages * StagingPool::GRAIN).saturating_sub(TABLE_BYTES);
        // A chunk that fits is inflated straight into staging; a larger one costs a copy.
        let wanted = sizes.map(|(whole, chunk)| {
            whole.min(BATCH_BYTES).max(chunk.filter(|&n| n <= room).unwrap_or(0))
        });
        let payload = wanted.max().unwrap_or(0).min(room).max(MIN_BATCH_BYTES);
        let capacity = (payload + TABLE_BYTES).next_multiple_of(StagingPool::GRAIN);
        // Buffers of one large chunk are filled far more slowly than they are emptied.
        let most = if payload > 2 * BATCH_BYTES { fewest + threads / 8 } else { most };
        Self { threads, buffers: (budget / capacity).clamp(2, most), capacity }
    }

    /// The most that [`Self::new`] takes of `budget`, for any tracks and any number of threads.
    pub fn most_bytes(budget: usize) -> usize {
        budget.clamp(2 * (MIN_BATCH_BYTES + TABLE_BYTES), MAX_STAGING_BYTES)
    }

    pub fn bytes(&self) -> usize {
        self.buffers * self.capacity
    }

    /// The size of batch that spreads a read of `bytes` over all readers.
    pub fn batch_bytes(&self, bytes: usize) -> usize {
        let largest = BATCH_BYTES.min(self.capacity - TABLE_BYTES);
        (bytes / self.threads).clamp(largest.min(4 * MIN_BATCH_BYTES), largest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizing(whole: usize, chunk: usize, threads: usize) -> Sizing {
        Sizing::for_sizes([(whole, Some(chunk))].into_iter(), threads, usize::MAX)
    }

    #[test]
    fn staging_stays_under_its_limit_for_any_chunk_and_thread_count() {
        for chunk in [4, 50_000, 12 << 20, 100 << 20, 1500 << 20] {
            for threads in [1, 16, 64, 1000] {
                let sizing = sizing(usize::MAX, chunk, threads);
                assert!(
                    sizing.bytes() <= MAX_STAGING_BYTES && sizing.buffers > threads,
                    "{sizing:?}"
                );
            }
        }
    }

    #[test]
    fn buffers_fit_the_chunks_where_they_can_and_small_series_pin_little() {
        assert!(sizing(100 << 20, 12 << 20, 16).capacity > 12 << 20);
        assert!(sizing(3000 << 20, 1500 << 20, 16).capacity < 3 << 20);
        assert!(sizing(1000, 100, 16).bytes() < 3 << 20);
    }
}
