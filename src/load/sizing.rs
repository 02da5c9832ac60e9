//! How many staging buffers and waves there are, and how large.

use std::sync::Arc;

use super::Inflate;
use super::inflate::Waves;
use crate::dataset::{ResolvedChannel, StoredSize};
use crate::device::StagingPool;

/// Large enough that a copy runs at the bus's rate and launches cost little; small enough that one
/// file keeps every reader busy.
const BATCH_BYTES: usize = 2 << 20;
const MIN_BATCH_BYTES: usize = 64 << 10;
/// Room in each buffer for a batch's tables.
const TABLE_BYTES: usize = 16 << 10;
/// Pinning is slow, and pinned memory is taken from everything else on the machine.
const MAX_STAGING_BYTES: usize = 448 << 20;
/// Of all who share a machine.
const MAX_NODE_STAGING_BYTES: usize = 2 << 30;
/// Of staging and scratch together.
const MAX_BYTES: usize = 1 << 30;
/// Each reader keeps room for a chunk, so there are spares only as far as their chunks fit in this.
const READERS_BYTES: usize = 256 << 20;

/// One gathers while three run. With more, their streams would share the GPU's hardware queues.
const WAVES: usize = 4;
/// A wave has room for this many chunks, and for no less than so many bytes.
const WAVE_CHUNKS: usize = 32;
const WAVE_BYTES: usize = 64 << 20;
/// So many readers fill the bus with deflated chunks.
const READERS_FOR_THE_BUS: usize = 16;

/// What the caller asked for, or the defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoaderOptions {
    /// The cores to keep busy.
    pub threads: usize,
    /// The most reads in flight, and so the number of readers.
    pub reads: usize,
    /// Never `Auto` on the host.
    pub inflate: Inflate,
    /// How many share the machine's pinned memory.
    pub sharers: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizing {
    pub options: LoaderOptions,
    pub buffers: usize,
    pub capacity: usize,
    pub waves: Waves,
}

impl Sizing {
    /// Takes at most `budget` bytes, or the least that works where that is more.
    pub fn new(channels: &[Arc<ResolvedChannel>], options: LoaderOptions, budget: usize) -> Self {
        let sizes: Vec<_> = channels.iter().flat_map(|channel| channel.stored_sizes()).collect();
        Self::for_sizes(&sizes, options, budget)
    }

    /// Without what only makes loading faster: buffers for spare readers, and waves that were not
    /// asked for.
    pub fn lean(self, channels: &[Arc<ResolvedChannel>], budget: usize) -> Self {
        let LoaderOptions { threads, inflate, .. } = self.options;
        let inflate = if inflate == Inflate::Auto { Inflate::Cpu } else { inflate };
        Self {
            options: self.options,
            ..Self::new(channels, LoaderOptions { reads: threads, inflate, ..self.options }, budget)
        }
    }

    fn for_sizes(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Self {
        let chunk = sizes.iter().filter_map(|size| size.chunk).fold(1, usize::max);
        let options = LoaderOptions {
            reads: options.reads.min(READERS_BYTES / chunk).max(options.threads),
            ..options
        };
        Self::with_waves(sizes, options, budget.min(MAX_BYTES))
            .unwrap_or_else(|| Self::staging(sizes, options, options.threads, budget))
    }

    /// With buffers so small that each of so many `fillers` has one.
    fn staging(
        sizes: &[StoredSize],
        options: LoaderOptions,
        fillers: usize,
        budget: usize,
    ) -> Self {
        let most = MAX_STAGING_BYTES.min(MAX_NODE_STAGING_BYTES / options.sharers);
        let (budget, threads) = (budget.min(most), options.threads);
        let pages = budget / (fillers + 2) / StagingPool::GRAIN;
        let room = (pages * StagingPool::GRAIN).saturating_sub(TABLE_BYTES);
        // A chunk that fits is inflated straight into staging; a larger one costs a copy.
        let wanted = sizes.iter().map(|size| {
            size.whole.min(BATCH_BYTES).max(size.chunk.filter(|&n| n <= room).unwrap_or(0))
        });
        let payload = wanted.max().unwrap_or(0).min(room).max(MIN_BATCH_BYTES);
        let capacity = (payload + TABLE_BYTES).next_multiple_of(StagingPool::GRAIN);
        // Each reader fills one buffer while others are on the bus. Buffers of one large chunk are
        // filled far more slowly than they are emptied.
        let most = match payload > 2 * BATCH_BYTES {
            true => (threads + 2 + threads / 8).max(options.reads * 2 * BATCH_BYTES / payload),
            false => (2 * threads).max(options.reads + 2),
        };
        let buffers = (budget / capacity).clamp(2, most);
        Self { options, buffers, capacity, waves: Waves::default() }
    }

    /// `None` where the device should not inflate, or cannot.
    fn with_waves(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Option<Self> {
        let staging =
            Self::staging(sizes, options, options.threads.min(READERS_FOR_THE_BUS), budget / 2);
        let taken = || sizes.iter().filter_map(|size| Some((size.whole, staging.chunk_of(size)?)));
        let chunk = taken().map(|(_, chunk)| chunk).max()?;
        let all = taken().fold(0, |all: usize, (whole, _)| all.saturating_add(whole));
        let (least, usual) = (2 * chunk + chunk / 8 + 2 * TABLE_BYTES, chunk + chunk / 2);
        let wanted = (WAVE_CHUNKS * usual).max(WAVE_BYTES).min(all.saturating_mul(2));

        let room = budget.saturating_sub(staging.bytes());
        let count = WAVES.min(room / least);
        let each = wanted.max(least).min(room.checked_div(count)?);
        // The driver rounds large allocations up to this.
        let each = if each > 4 * least.max(2 << 20) { each >> 21 << 21 } else { each };
        let waves = Waves::within(count, each);
        let is_of_use = match options.inflate {
            Inflate::Cpu => false,
            Inflate::Gpu => true,
            // Each running chunk is about as fast as a core.
            Inflate::Auto => (count - 1) * (waves.bytes / usual) > options.threads,
        };
        is_of_use.then_some(Self { waves, ..staging })
    }

    /// What was wished for, unless there are no waves.
    pub fn inflate(&self) -> Inflate {
        if self.waves.count == 0 { Inflate::Cpu } else { self.options.inflate }
    }

    /// Whether the channels have deflated chunks that the waves were not made for.
    pub fn leaves_out(&self, channels: &[Arc<ResolvedChannel>]) -> bool {
        let mut deflated =
            channels.iter().flat_map(|own| own.stored_sizes()).filter(|own| own.is_deflated);
        deflated.any(|size| self.waves.count == 0 || self.chunk_of(&size).is_none())
    }

    /// The bytes of a deflated chunk, if a buffer holds it even where it did not shrink.
    fn chunk_of(&self, size: &StoredSize) -> Option<usize> {
        size.chunk.filter(|&chunk| size.is_deflated && chunk <= self.capacity - TABLE_BYTES)
    }

    /// The most that [`Self::new`] takes of `budget`, for any channels and any options.
    pub fn most_bytes(budget: usize) -> usize {
        budget.clamp(2 * (MIN_BATCH_BYTES + TABLE_BYTES), MAX_BYTES)
    }

    /// Of the device, for staging and scratch.
    pub fn bytes(&self) -> usize {
        self.buffers * self.capacity + self.waves.device_bytes()
    }

    pub fn scratch_bytes(&self) -> usize {
        self.waves.device_bytes()
    }

    /// The size of batch that spreads a read of `bytes` over all cores. It is whole cache lines, which
    /// the decode kernel takes fastest.
    pub fn batch_bytes(&self, bytes: usize) -> usize {
        let largest = BATCH_BYTES.min(self.capacity - TABLE_BYTES);
        let even = (bytes / self.options.threads).clamp(largest.min(4 * MIN_BATCH_BYTES), largest);
        even.next_multiple_of(64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizing(
        whole: usize,
        chunk: usize,
        threads: usize,
        inflate: Inflate,
        budget: usize,
    ) -> Sizing {
        let size = StoredSize { whole, chunk: Some(chunk), is_deflated: true };
        let options = LoaderOptions { threads, reads: threads.max(32), inflate, sharers: 1 };
        Sizing::for_sizes(&[size], options, budget)
    }

    #[test]
    fn staging_and_scratch_stay_under_their_limits_for_any_chunk_and_thread_count() {
        for chunk in [4, 50_000, 12 << 20, 100 << 20, 1500 << 20] {
            for threads in [1, 16, 64, 1000] {
                let on_cpu = sizing(usize::MAX, chunk, threads, Inflate::Cpu, usize::MAX);
                assert!(
                    on_cpu.bytes() <= MAX_STAGING_BYTES && on_cpu.buffers > threads,
                    "{on_cpu:?}"
                );
                for budget in [0, 200_000, 1 << 20, 50 << 20, 900 << 20, usize::MAX] {
                    let on_gpu = sizing(usize::MAX, chunk, threads, Inflate::Gpu, budget);
                    assert!(on_gpu.bytes() <= Sizing::most_bytes(budget), "{on_gpu:?}");
                    assert!(on_gpu.buffers * on_gpu.capacity <= MAX_STAGING_BYTES, "{on_gpu:?}");
                }
            }
        }
    }

    #[test]
    fn buffers_fit_the_chunks_where_they_can_and_small_series_take_little() {
        for &inflate in Inflate::ALL {
            let sizing = |whole, chunk| sizing(whole, chunk, 16, inflate, usize::MAX);
            assert!(sizing(100 << 20, 12 << 20).capacity > 12 << 20);
            assert!(sizing(3000 << 20, 1500 << 20).capacity < 3 << 20);
            assert!(sizing(1000, 100).bytes() < 3 << 20);
        }
    }

    #[test]
    fn the_ranks_of_a_large_node_share_a_limit_and_still_have_waves() {
        let size = StoredSize { whole: usize::MAX, chunk: Some(12 << 20), is_deflated: true };
        let options = LoaderOptions { threads: 24, reads: 24, inflate: Inflate::Auto, sharers: 8 };
        let own = Sizing::for_sizes(&[size], options, 1 << 30);
        assert!(8 * own.buffers * own.capacity <= MAX_NODE_STAGING_BYTES, "{own:?}");
        assert!(own.waves.count > 0, "{own:?}");
    }

    #[test]
    fn there_are_fewer_spare_readers_for_large_chunks() {
        let reads = |chunk| sizing(usize::MAX, chunk, 4, Inflate::Cpu, usize::MAX).options.reads;
        assert_eq!([4 << 20, 16 << 20, 96 << 20].map(reads), [32, 16, 4]);
    }

    #[test]
    fn auto_has_waves_where_they_would_run_more_chunks_than_the_cores() {
        let has_waves = |chunk, threads, inflate, budget| {
            sizing(usize::MAX, chunk, threads, inflate, budget).waves.count > 0
        };
        assert!(has_waves(50_000, 64, Inflate::Auto, 64 << 20));
        assert!(has_waves(12 << 20, 16, Inflate::Auto, 1 << 30));
        assert!(!has_waves(12 << 20, 64, Inflate::Auto, 1 << 30));
        assert!(has_waves(12 << 20, 64, Inflate::Gpu, 1 << 30));
        assert!(!has_waves(12 << 20, 4, Inflate::Auto, 160 << 20));
        assert!(has_waves(12 << 20, 4, Inflate::Gpu, 160 << 20));
        assert!(!has_waves(100 << 20, 4, Inflate::Gpu, 1 << 30));
        assert!(!has_waves(50_000, 4, Inflate::Cpu, 1 << 30));
    }
}
