//! How much staging and scratch a loader has, and how large its jobs are.
//!
//! These numbers may be retuned freely: the order of a shuffle does not depend on them.

use std::sync::Arc;

use super::gpu::ScratchSize;
use super::options::{Backlog, Chunks, Inflate, LoaderOptions, Processor};
use crate::dataset::{ResolvedChannel, StoredSize};
use crate::device::StagingPool;

/// Large enough that a copy runs at the bus's rate and launches cost little, and small enough that one
/// file keeps every core busy.
const UPLOAD_BYTES: usize = 2 << 20;
const MIN_UPLOAD_BYTES: usize = 64 << 10;
/// Work is not spread over more cores if that would make smaller jobs than this.
const MIN_JOB_BYTES: usize = 256 << 10;
/// The part of each staging buffer that is kept for an upload's tables.
const TABLE_BYTES: usize = 16 << 10;
/// Pinning is slow, and pinned memory is taken from everything else on the machine.
const MAX_STAGING_BYTES: usize = 448 << 20;
/// The cap on pinned staging across all loaders of a node.
const MAX_NODE_STAGING_BYTES: usize = 2 << 30;
/// The cap on staging and scratch together.
const MAX_BYTES: usize = 1 << 30;
/// Spare fetch threads are added only while one chunk for each fetch thread fits in these bytes.
const MAX_SPARE_READS_BYTES: usize = 256 << 20;

/// One worker gathers while three run. With more, their streams would share the GPU's hardware queues.
const INFLATE_WORKERS: usize = 4;
/// A worker's scratch should hold 32 chunks, and at least 64 MiB.
const SCRATCH_CHUNKS: usize = 32;
const MIN_SCRATCH_BYTES: usize = 64 << 20;
/// The driver rounds large allocations up to a multiple of this.
const ALLOCATION_GRAIN: usize = 2 << 20;
/// 16 fetch threads saturate PCIe with compressed data.
const THREADS_TO_FILL_BUS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizing {
    /// As they were given, but with fewer reads where chunks are large.
    pub options: LoaderOptions,
    pub(super) staging_buffers: usize,
    /// The size of each staging buffer.
    pub(super) buffer_bytes: usize,
    pub(super) scratch: ScratchSize,
    largest_chunk: usize,
}

impl Sizing {
    /// Takes at most `budget` bytes of the device, or the smallest working size if that is more.
    pub fn new(channels: &[Arc<ResolvedChannel>], options: LoaderOptions, budget: usize) -> Self {
        let sizes: Vec<_> = channels.iter().flat_map(|channel| channel.stored_sizes()).collect();
        Self::for_sizes(&sizes, options, budget)
    }

    /// This sizing without the memory that only makes loading faster: staging for spare fetch threads, and scratch
    /// that the caller did not ask for.
    pub fn minimal(self, channels: &[Arc<ResolvedChannel>], budget: usize) -> Self {
        let options = LoaderOptions { reads: self.options.threads, has_gpu: false, ..self.options };
        Self { options: self.options, ..Self::new(channels, options, budget) }
    }

    fn for_sizes(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Self {
        let max_reads = MAX_SPARE_READS_BYTES / largest_chunk(sizes);
        let options =
            LoaderOptions { reads: options.reads.min(max_reads).max(options.threads), ..options };
        Self::with_scratch(sizes, options, budget.min(MAX_BYTES))
            .unwrap_or_else(|| Self::staging_only(sizes, options, options.threads, budget))
    }

    /// The buffers are small enough that `filling_threads` can each have one.
    fn staging_only(
        sizes: &[StoredSize],
        options: LoaderOptions,
        filling_threads: usize,
        budget: usize,
    ) -> Self {
        let LoaderOptions { threads, reads, loaders_on_node, .. } = options;
        let budget = budget.min(MAX_STAGING_BYTES).min(MAX_NODE_STAGING_BYTES / loaders_on_node);
        let max_pages = budget / (filling_threads + 2) / StagingPool::PAGE_BYTES;
        let max_payload = (max_pages * StagingPool::PAGE_BYTES).saturating_sub(TABLE_BYTES);
        // A chunk that fits is decompressed straight into staging. A larger one costs a copy.
        let wanted_payload = |size: &StoredSize| {
            let fitting_chunk = size.chunk_bytes.filter(|&chunk| chunk <= max_payload);
            size.variable_bytes.min(UPLOAD_BYTES).max(fitting_chunk.unwrap_or(0))
        };
        let payload = sizes.iter().map(wanted_payload).max().unwrap_or(0);
        let payload = payload.min(max_payload).max(MIN_UPLOAD_BYTES);
        let buffer_bytes = (payload + TABLE_BYTES).next_multiple_of(StagingPool::PAGE_BYTES);

        // Each thread fills one buffer while other buffers are on the bus.
        let wanted_buffers = if payload > 2 * UPLOAD_BYTES {
            // A buffer of one large chunk is filled far more slowly than it is emptied.
            (threads + 2 + threads / 8).max(reads * 2 * UPLOAD_BYTES / payload)
        } else {
            // On slow storage every read holds a buffer all the time, so uploads need more. Small
            // files cannot keep that many reads going.
            let for_uploads = if payload >= UPLOAD_BYTES { (reads - threads) / 3 } else { 0 };
            (2 * threads).max(reads + 2 + for_uploads)
        };
        Self {
            options,
            staging_buffers: (budget / buffer_bytes).clamp(2, wanted_buffers),
            buffer_bytes,
            scratch: ScratchSize::default(),
            largest_chunk: largest_chunk(sizes),
        }
    }

    /// `None` where the device should not inflate, or cannot.
    fn with_scratch(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Option<Self> {
        let filling_threads = options.threads.min(THREADS_TO_FILL_BUS);
        let staging = Self::staging_only(sizes, options, filling_threads, budget / 2);
        let for_gpu = || sizes.iter().filter(|size| staging.holds_deflated_chunk(size));
        let chunk = for_gpu().filter_map(|size| size.chunk_bytes).max()?;
        let all_bytes = for_gpu().map(|size| size.variable_bytes).fold(0, usize::saturating_add);
        // Scratch holds a chunk twice, compressed and inflated. At worst, compression has made it longer.
        let worst_case = 2 * chunk + chunk / 8 + 2 * TABLE_BYTES;
        let usual_case = chunk + chunk / 2;
        let wanted =
            (SCRATCH_CHUNKS * usual_case).max(MIN_SCRATCH_BYTES).min(all_bytes.saturating_mul(2));

        let free_bytes = budget.saturating_sub(staging.bytes());
        let workers = INFLATE_WORKERS.min(free_bytes / worst_case);
        let mut worker_bytes = wanted.max(worst_case).min(free_bytes.checked_div(workers)?);
        if worker_bytes > 4 * worst_case.max(ALLOCATION_GRAIN) {
            worker_bytes -= worker_bytes % ALLOCATION_GRAIN;
        }
        let scratch = ScratchSize::within(workers, worker_bytes);
        // One worker is always gathering.
        let chunks = Chunks {
            gpu_can_inflate: true,
            concurrent: (workers - 1) * (scratch.bytes / usual_case),
        };
        let is_used = options.choose_processor(chunks, Backlog::default) == Processor::Gpu;
        is_used.then_some(Self { scratch, ..staging })
    }

    /// Whether the chunks are deflated, and a staging buffer holds one even if it did not shrink.
    fn holds_deflated_chunk(&self, size: &StoredSize) -> bool {
        size.is_deflated && size.chunk_bytes.is_some_and(|chunk| self.holds(chunk))
    }

    /// The choice that is in effect: the caller's, unless there is no scratch.
    pub fn inflate(&self) -> Inflate {
        if self.scratch.workers == 0 { Inflate::Cpu } else { self.options.inflate }
    }

    /// Whether the channels have deflated chunks that staging or scratch is too small for.
    pub fn has_chunks_too_large_for_gpu(&self, channels: &[Arc<ResolvedChannel>]) -> bool {
        let sizes = channels.iter().flat_map(|channel| channel.stored_sizes());
        let mut deflated = sizes.filter(|size| size.is_deflated);
        deflated.any(|size| self.scratch.workers == 0 || !self.holds_deflated_chunk(&size))
    }

    /// The device memory of staging and scratch.
    pub fn bytes(&self) -> usize {
        self.staging_buffers * self.buffer_bytes + self.scratch_bytes()
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch.device_bytes()
    }

    /// The fetch stage's limit: one full buffer, or one chunk, for each read, as far as the host's memory
    /// allows. It never keeps a staging buffer from being filled.
    pub(super) fn max_bytes_in_flight(&self) -> usize {
        let wanted = self.options.reads.saturating_mul(self.buffer_bytes.max(self.largest_chunk));
        let staging_bytes = self.staging_buffers * self.buffer_bytes;
        wanted.min(self.options.host_limits.fetched_bytes().max(staging_bytes))
    }

    /// Whether a staging buffer holds a piece of `len` bytes with the usual tables.
    pub(super) fn holds(&self, len: usize) -> bool {
        len <= self.buffer_bytes - TABLE_BYTES
    }

    pub(super) fn max_job_bytes(&self) -> usize {
        UPLOAD_BYTES.min(self.buffer_bytes - TABLE_BYTES)
    }

    /// The size of job that keeps all cores busy with `file_reads` file reads of `bytes` each. Larger jobs cost
    /// less, so among many file reads, one is not spread over all cores.
    pub(super) fn job_bytes(&self, bytes: usize, file_reads: usize) -> usize {
        // The decode kernel is fastest on whole cache lines.
        const CACHE_LINE: usize = 64;
        let per_core = bytes.saturating_mul(file_reads) / self.options.threads;
        per_core.max(MIN_JOB_BYTES).min(self.max_job_bytes()).next_multiple_of(CACHE_LINE)
    }
}

fn largest_chunk(sizes: &[StoredSize]) -> usize {
    sizes.iter().filter_map(|size| size.chunk_bytes).fold(1, usize::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::HostLimits;

    fn sizing(
        variable_bytes: usize,
        chunk: usize,
        threads: usize,
        inflate: Inflate,
        budget: usize,
    ) -> Sizing {
        let size = StoredSize { variable_bytes, chunk_bytes: Some(chunk), is_deflated: true };
        let options = LoaderOptions {
            threads,
            reads: threads.max(32),
            inflate,
            has_gpu: true,
            loaders_on_node: 1,
            host_limits: HostLimits::for_budget(budget.saturating_mul(4)),
        };
        Sizing::for_sizes(&[size], options, budget)
    }

    #[test]
    fn staging_and_scratch_stay_under_their_limits_for_any_chunk_and_thread_count() {
        for chunk in [4, 50_000, 12 << 20, 100 << 20, 1500 << 20] {
            for threads in [1, 16, 64, 1000] {
                let on_cpu = sizing(usize::MAX, chunk, threads, Inflate::Cpu, usize::MAX);
                assert!(
                    on_cpu.bytes() <= MAX_STAGING_BYTES && on_cpu.staging_buffers > threads,
                    "{on_cpu:?}"
                );
                for budget in [0, 200_000, 1 << 20, 50 << 20, 900 << 20, usize::MAX] {
                    let on_gpu = sizing(usize::MAX, chunk, threads, Inflate::Gpu, budget);
                    let max_bytes = budget.clamp(2 * (MIN_UPLOAD_BYTES + TABLE_BYTES), MAX_BYTES);
                    assert!(on_gpu.bytes() <= max_bytes, "{on_gpu:?}");
                    assert!(
                        on_gpu.staging_buffers * on_gpu.buffer_bytes <= MAX_STAGING_BYTES,
                        "{on_gpu:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn buffers_fit_the_chunks_where_they_can_and_small_series_take_little() {
        for &inflate in Inflate::ALL {
            let sizing =
                |variable_bytes, chunk| sizing(variable_bytes, chunk, 16, inflate, usize::MAX);
            assert!(sizing(100 << 20, 12 << 20).buffer_bytes > 12 << 20);
            assert!(sizing(3000 << 20, 1500 << 20).buffer_bytes < 3 << 20);
            assert!(sizing(1000, 100).bytes() < 3 << 20);
        }
    }

    #[test]
    fn the_ranks_of_a_large_node_share_a_limit_and_still_have_scratch() {
        let size = StoredSize {
            variable_bytes: usize::MAX,
            chunk_bytes: Some(12 << 20),
            is_deflated: true,
        };
        let options = LoaderOptions {
            threads: 24,
            reads: 24,
            inflate: Inflate::Auto,
            has_gpu: true,
            loaders_on_node: 8,
            host_limits: HostLimits::for_budget(4 << 30),
        };
        let sizing = Sizing::for_sizes(&[size], options, 1 << 30);
        assert!(
            8 * sizing.staging_buffers * sizing.buffer_bytes <= MAX_NODE_STAGING_BYTES,
            "{sizing:?}"
        );
        assert!(sizing.scratch.workers > 0, "{sizing:?}");
    }

    #[test]
    fn only_large_chunks_under_a_small_budget_have_fewer_bytes_in_flight() {
        let reads_in_flight = |chunk, budget: usize| {
            let sizing = sizing(usize::MAX, chunk, 16, Inflate::Auto, budget / 4);
            sizing.max_bytes_in_flight() / sizing.buffer_bytes.max(chunk)
        };
        for budget in [256 << 20, 512 << 20, 4 << 30] {
            assert_eq!([50_000, 4_000_000].map(|chunk| reads_in_flight(chunk, budget)), [32, 32]);
        }
        assert_eq!([512 << 20, 4 << 30].map(|budget| reads_in_flight(12 << 20, budget)), [21, 21]);
        assert_eq!([256 << 20, 4 << 30].map(|budget| reads_in_flight(64 << 20, budget)), [2, 16]);
    }

    #[test]
    fn there_are_fewer_spare_reads_for_large_chunks() {
        let reads = |chunk| sizing(usize::MAX, chunk, 4, Inflate::Cpu, usize::MAX).options.reads;
        assert_eq!([4 << 20, 16 << 20, 96 << 20].map(reads), [32, 16, 4]);
    }

    #[test]
    fn auto_has_scratch_where_it_would_hold_more_chunks_than_the_cores() {
        let has_scratch = |chunk, threads, inflate, budget| {
            sizing(usize::MAX, chunk, threads, inflate, budget).scratch.workers > 0
        };
        assert!(has_scratch(50_000, 64, Inflate::Auto, 64 << 20));
        assert!(has_scratch(12 << 20, 16, Inflate::Auto, 1 << 30));
        assert!(!has_scratch(12 << 20, 64, Inflate::Auto, 1 << 30));
        assert!(has_scratch(12 << 20, 64, Inflate::Gpu, 1 << 30));
        assert!(!has_scratch(12 << 20, 4, Inflate::Auto, 160 << 20));
        assert!(has_scratch(12 << 20, 4, Inflate::Gpu, 160 << 20));
        assert!(!has_scratch(100 << 20, 4, Inflate::Gpu, 1 << 30));
        assert!(!has_scratch(50_000, 4, Inflate::Cpu, 1 << 30));
    }
}
