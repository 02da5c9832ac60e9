//! How much staging and scratch a loader has, and how large its jobs are.
//!
//! These numbers may be retuned freely: the order of a shuffle does not depend on them.

use std::sync::Arc;

use super::gpu::ScratchSize;
use super::gpu::job::{InflateJob, WorkSplit};
use super::options::{Chunks, Inflate, LoaderOptions, Processor};
use super::tables::ALIGNMENT;
use crate::codec::GpuKernel;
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
/// The cap on staging and scratch together, unless the chunks are so large that overlapping them needs more.
const MAX_BYTES: usize = 1 << 30;
/// Spare fetch threads are added only while one read for each fetch thread fits in these bytes.
const MAX_SPARE_READS_BYTES: usize = 256 << 20;

/// A larger chunk for the GPU is read in parts. A smaller one is read whole, so that a core can take it
/// instead when the GPU is behind.
const MAX_STAGED_GPU_CHUNK_BYTES: usize = 16 << 20;
/// One worker gathers while three run. With more, their streams would share the GPU's hardware queues.
const INFLATE_WORKERS: usize = 4;
/// With less, launches of small chunks would be too short to be worth their cost.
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
    /// Zero unless the GPU inflates chunks that are too large for a staging buffer.
    pub(super) arena_bytes: usize,
    /// The largest chunk for which scratch is sized.
    largest_gpu_chunk: usize,
    largest_chunk: usize,
}

impl Sizing {
    /// Takes at most `budget` bytes of the device, or the smallest working size if that is more.
    pub fn new(channels: &[Arc<ResolvedChannel>], options: LoaderOptions, budget: usize) -> Self {
        let sizes = channels.iter().flat_map(|channel| {
            // A followed variable may grow to any size.
            let least_bytes = if channel.is_followed() { usize::MAX } else { 0 };
            channel.stored_sizes().map(move |size| StoredSize {
                variable_bytes: size.variable_bytes.max(least_bytes),
                ..size
            })
        });
        let sizes: Vec<_> = sizes.collect();
        Self::for_sizes(&sizes, options, budget)
    }

    /// The device memory with which a GPU reads some of the channels' chunks while it inflates others.
    pub fn bytes_to_overlap_chunks(channels: &[Arc<ResolvedChannel>], inflate: Inflate) -> usize {
        let sizes = channels.iter().flat_map(|channel| channel.stored_sizes());
        let is_for_gpu =
            |chunk: &GpuChunkSize| inflate != Inflate::Cpu && InflateJob::can_hold(0, chunk.bytes);
        let chunks = sizes.filter_map(|size| GpuChunkSize::of(&size)).filter(is_for_gpu);
        chunks.map(GpuChunkSize::bytes_to_overlap).max().unwrap_or(0)
    }

    /// This sizing without the memory that only makes loading faster: staging for spare fetch threads, and scratch
    /// that the caller did not ask for.
    pub fn minimal(self, channels: &[Arc<ResolvedChannel>], budget: usize) -> Self {
        let options = LoaderOptions { reads: self.options.threads, has_gpu: false, ..self.options };
        Self { options: self.options, ..Self::new(channels, options, budget) }
    }

    fn for_sizes(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Self {
        let with_reads_of =
            |read_bytes| LoaderOptions { reads: max_reads(options, read_bytes), ..options };
        let chunk = largest_chunk(sizes);
        let gpu_read_bytes = if chunk > MAX_STAGED_GPU_CHUNK_BYTES { UPLOAD_BYTES } else { chunk };
        let gpu_chunks = sizes.iter().filter_map(GpuChunkSize::of);
        let max_bytes = gpu_chunks.map(GpuChunkSize::bytes_to_overlap).fold(MAX_BYTES, usize::max);
        Self::with_scratch(sizes, with_reads_of(gpu_read_bytes), budget.min(max_bytes))
            .unwrap_or_else(|| {
                Self::staging_only(sizes, with_reads_of(chunk), options.threads, usize::MAX, budget)
            })
    }

    /// The buffers are small enough that `filling_threads` can each have one. They are not made
    /// to hold chunks above `max_chunk`.
    fn staging_only(
        sizes: &[StoredSize],
        options: LoaderOptions,
        filling_threads: usize,
        max_chunk: usize,
        budget: usize,
    ) -> Self {
        let LoaderOptions { threads, reads, loaders_on_node, .. } = options;
        let budget = budget.min(MAX_STAGING_BYTES).min(MAX_NODE_STAGING_BYTES / loaders_on_node);
        let max_pages = budget / (filling_threads + 2) / StagingPool::PAGE_BYTES;
        let max_payload = (max_pages * StagingPool::PAGE_BYTES).saturating_sub(TABLE_BYTES);
        // A chunk that fits is decompressed straight into staging. A larger one costs a copy.
        let wanted_payload = |size: &StoredSize| {
            let fitting_chunk =
                size.chunk_bytes.filter(|&chunk| chunk <= max_payload.min(max_chunk));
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
            arena_bytes: 0,
            largest_gpu_chunk: 0,
            largest_chunk: largest_chunk(sizes),
        }
    }

    /// `None` where the device should not inflate, or cannot.
    fn with_scratch(sizes: &[StoredSize], options: LoaderOptions, budget: usize) -> Option<Self> {
        let filling_threads = options.threads.min(THREADS_TO_FILL_BUS);
        let staging = Self::staging_only(
            sizes,
            options,
            filling_threads,
            MAX_STAGED_GPU_CHUNK_BYTES,
            budget / 2,
        );
        let free_bytes = budget.saturating_sub(staging.bytes());
        let fits_gpu = |chunk: GpuChunkSize| {
            InflateJob::can_hold(0, chunk.bytes)
                && staging.min_worker_bytes(chunk) + staging.min_arena_bytes(chunk.bytes)
                    <= free_bytes
        };
        let for_gpu = || sizes.iter().filter(|size| GpuChunkSize::of(size).is_some_and(fits_gpu));
        let chunks = || for_gpu().filter_map(GpuChunkSize::of);
        let costliest = chunks().max_by_key(|&chunk| staging.min_worker_bytes(chunk))?;
        let largest_gpu_chunk = chunks().map(|chunk| chunk.bytes).max()?;
        let all_bytes = for_gpu().map(|size| size.variable_bytes).fold(0, usize::saturating_add);

        let min_arena_bytes = staging.min_arena_bytes(largest_gpu_chunk);
        let scratch = staging.scratch_for(costliest, min_arena_bytes, all_bytes, free_bytes);
        let arena_bytes = staging.arena_for(largest_gpu_chunk, all_bytes, scratch, free_bytes);

        let goes_to_gpu = |chunk: GpuChunkSize| {
            // One worker is always gathering.
            let concurrent =
                (scratch.workers - 1) * (scratch.bytes / staging.usual_worker_bytes(chunk));
            let chunks = Chunks { kernel: Some(chunk.kernel), concurrent, bytes_each: chunk.bytes };
            options.choose_processor(chunks) == Processor::Gpu
        };
        chunks().any(goes_to_gpu).then_some(Self {
            scratch,
            arena_bytes,
            largest_gpu_chunk,
            ..staging
        })
    }

    /// The workers for `all_bytes` in chunks like `chunk`. They leave room in `free_bytes` for an
    /// arena, if one is needed.
    fn scratch_for(
        &self,
        chunk: GpuChunkSize,
        min_arena_bytes: usize,
        all_bytes: usize,
        free_bytes: usize,
    ) -> ScratchSize {
        // A launch fills the GPU if it has a span for each thread block that the GPU holds.
        let filling_bytes =
            self.options.resident_spans * chunk.bytes.min(WorkSplit::FINEST.span_bytes);
        let wanted_bytes = (filling_bytes.div_ceil(chunk.bytes) * self.usual_worker_bytes(chunk))
            .max(MIN_SCRATCH_BYTES)
            .min(all_bytes.saturating_mul(chunk.device_bytes_per_byte()));

        let min_bytes = self.min_worker_bytes(chunk);
        let arena_share = match min_arena_bytes {
            0 => 0,
            _ => min_arena_bytes.max(free_bytes / 5),
        };
        let workers_share = (free_bytes - arena_share).max(min_bytes);
        let chunk_count = all_bytes.div_ceil(chunk.bytes).max(1);
        let workers = INFLATE_WORKERS.min(workers_share / min_bytes).min(chunk_count);
        let mut worker_bytes = wanted_bytes.max(min_bytes).min(workers_share / workers);
        if worker_bytes > 4 * min_bytes.max(ALLOCATION_GRAIN) {
            worker_bytes -= worker_bytes % ALLOCATION_GRAIN;
        }
        ScratchSize::within(workers, worker_bytes)
    }

    /// The arena holds the chunks that the workers have, and about as many that are being read.
    fn arena_for(
        &self,
        chunk: usize,
        all_bytes: usize,
        scratch: ScratchSize,
        free_bytes: usize,
    ) -> usize {
        if self.holds(chunk) {
            return 0;
        }
        let wanted_bytes =
            (scratch.device_bytes() / 2).min(all_bytes).max(self.min_arena_bytes(chunk));
        let bytes = wanted_bytes.min(free_bytes - scratch.device_bytes());
        bytes - bytes % ALIGNMENT
    }

    /// Real fields shrink to about half.
    fn usual_worker_bytes(&self, chunk: GpuChunkSize) -> usize {
        self.worker_bytes(chunk, chunk.bytes / 2)
    }

    /// What one chunk takes of a worker's scratch. That has the compressed bytes too, unless they are
    /// in the arena.
    fn worker_bytes(&self, chunk: GpuChunkSize, stored_bytes: usize) -> usize {
        let copied_bytes = if self.holds(chunk.bytes) { stored_bytes } else { 0 };
        copied_bytes + ScratchSize::inflating_bytes(chunk.kernel, 1, stored_bytes, chunk.bytes)
    }

    /// The least device memory with which a worker takes any chunk of this size.
    fn min_worker_bytes(&self, chunk: GpuChunkSize) -> usize {
        let bytes = self.worker_bytes(chunk, incompressible_bytes(chunk.bytes)) + TABLE_BYTES;
        // The job table grows with the scratch that it is part of.
        ScratchSize { workers: 1, bytes: bytes + bytes / 64 }.device_bytes()
    }

    fn min_arena_bytes(&self, chunk: usize) -> usize {
        if self.holds(chunk) { 0 } else { incompressible_bytes(chunk) }
    }

    /// Whether a loader of this size serves the channels that `other` was sized for, and no slower.
    pub fn covers(&self, other: &Self) -> bool {
        self.options.remote_requests == other.options.remote_requests
            && self.buffer_bytes >= other.buffer_bytes
            && self.scratch.workers >= other.scratch.workers
            && self.scratch.bytes >= other.scratch.bytes
            && self.arena_bytes >= other.arena_bytes
            && self.largest_gpu_chunk >= other.largest_gpu_chunk
            && self.largest_chunk >= other.largest_chunk
    }

    /// The choice that is in effect: the caller's, unless there is no scratch.
    pub fn inflate(&self) -> Inflate {
        if self.scratch.workers == 0 { Inflate::Cpu } else { self.options.inflate }
    }

    /// Whether the channels have chunks for the GPU that scratch is too small for.
    pub fn has_chunks_too_large_for_gpu(&self, channels: &[Arc<ResolvedChannel>]) -> bool {
        let sizes = channels.iter().flat_map(|channel| channel.stored_sizes());
        let mut chunks = sizes.filter_map(|size| GpuChunkSize::of(&size));
        chunks.any(|chunk| chunk.bytes > self.largest_gpu_chunk)
    }

    /// The device memory of staging and scratch.
    pub fn bytes(&self) -> usize {
        self.staging_buffers * self.buffer_bytes + self.scratch_bytes()
    }

    /// The device memory for inflating: the workers' scratch, and the arena.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.device_bytes() + self.arena_bytes
    }

    /// The fetch stage's limit: one full buffer, or one chunk, for each read, as far as the host's memory
    /// allows. It never keeps a staging buffer from being filled.
    pub(super) fn max_bytes_in_flight(&self) -> usize {
        let reads = max_reads(self.options, self.largest_chunk);
        let wanted = reads.saturating_mul(self.buffer_bytes.max(self.largest_chunk));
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

/// How many reads of `read_bytes` each may be in flight.
fn max_reads(options: LoaderOptions, read_bytes: usize) -> usize {
    options.reads.min(MAX_SPARE_READS_BYTES / read_bytes).max(options.threads)
}

/// The size of a variable's chunks, and the kernel that may be able to decompress them.
#[derive(Clone, Copy)]
struct GpuChunkSize {
    bytes: usize,
    kernel: GpuKernel,
}

impl GpuChunkSize {
    fn of(size: &StoredSize) -> Option<Self> {
        Some(Self { bytes: size.chunk_bytes?, kernel: size.gpu_kernel? })
    }

    /// The GPU decompresses any chunk within this many times its size: the compressed bytes, the output, and
    /// the kernel's workspace.
    fn device_bytes_per_byte(self) -> usize {
        match self.kernel {
            GpuKernel::Lz4 | GpuKernel::Inflate => 4,
            GpuKernel::Zstd => 7,
        }
    }

    /// The device memory with which reading overlaps inflating.
    fn bytes_to_overlap(self) -> usize {
        let chunks = match self.kernel {
            GpuKernel::Lz4 | GpuKernel::Inflate => 3,
            // A launch mostly waits for its serial passes, so each worker needs a chunk.
            GpuKernel::Zstd => INFLATE_WORKERS,
        };
        self.bytes.saturating_mul(chunks * self.device_bytes_per_byte())
    }
}

/// The stored size of a chunk that deflate could not shrink.
fn incompressible_bytes(chunk: usize) -> usize {
    (chunk + chunk / 64 + TABLE_BYTES).min(InflateJob::MAX_INPUT_BYTES).next_multiple_of(ALIGNMENT)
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
        let size = StoredSize {
            variable_bytes,
            chunk_bytes: Some(chunk),
            gpu_kernel: Some(GpuKernel::Inflate),
        };
        let options = LoaderOptions {
            threads,
            reads: threads.max(32),
            remote_requests: None,
            inflate,
            has_gpu: true,
            resident_spans: 528,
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
                    // Only a chunk of over 85 MiB raises the cap.
                    let cap = MAX_BYTES.max(12 * chunk);
                    let max_bytes = budget.clamp(2 * (MIN_UPLOAD_BYTES + TABLE_BYTES), cap);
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
            gpu_kernel: Some(GpuKernel::Inflate),
        };
        let options = LoaderOptions {
            threads: 24,
            reads: 24,
            remote_requests: None,
            inflate: Inflate::Auto,
            has_gpu: true,
            resident_spans: 528,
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
    fn auto_has_scratch_for_large_chunks_and_for_more_small_ones_than_cores() {
        let has_scratch = |chunk, threads, inflate, budget| {
            sizing(usize::MAX, chunk, threads, inflate, budget).scratch.workers > 0
        };
        assert!(has_scratch(50_000, 64, Inflate::Auto, 64 << 20));
        assert!(!has_scratch(500_000, 64, Inflate::Auto, 64 << 20));
        assert!(has_scratch(500_000, 64, Inflate::Gpu, 64 << 20));
        assert!(has_scratch(12 << 20, 64, Inflate::Auto, 1 << 30));
        assert!(has_scratch(12 << 20, 4, Inflate::Auto, 160 << 20));
        assert!(has_scratch(100 << 20, 4, Inflate::Auto, 1 << 30));
        assert!(!has_scratch(100 << 20, 4, Inflate::Gpu, 256 << 20));
        assert!(!has_scratch(50_000, 4, Inflate::Cpu, 1 << 30));
    }

    #[test]
    fn wherever_there_is_scratch_it_takes_a_chunk_that_did_not_shrink() {
        let mut sized = 0;
        for chunk in [4, 8192, 130_000, 1_200_000, 4_152_960, 17 << 20, 154_000_000, 500 << 20] {
            for budget in (0..60).map(|step| (200_000.0 * 1.2f64.powi(step)) as usize) {
                let sizing = sizing(usize::MAX, chunk, 16, Inflate::Gpu, budget);
                if sizing.scratch.workers == 0 {
                    assert!(budget < 8 * chunk + (2 << 20), "{chunk} within {budget}");
                    continue;
                }
                sized += 1;
                let stored = chunk + chunk / 1000 + 64;
                let is_in_parts = !sizing.holds(chunk);
                let copied = TABLE_BYTES + if is_in_parts { 0 } else { stored };
                let needed =
                    copied + ScratchSize::inflating_bytes(GpuKernel::Inflate, 1, stored, chunk);
                assert!(needed <= sizing.scratch.bytes && sizing.bytes() <= budget, "{sizing:?}");
                assert!(!is_in_parts || stored <= sizing.arena_bytes, "{sizing:?}");
            }
        }
        assert!(sized > 200, "{sized}");
    }

    fn sizing_of(
        kernels_and_chunks: &[(GpuKernel, usize)],
        threads: usize,
        budget: usize,
    ) -> Sizing {
        let size = |&(kernel, chunk)| StoredSize {
            variable_bytes: 1 << 40,
            chunk_bytes: Some(chunk),
            gpu_kernel: Some(kernel),
        };
        let options = sizing(1, 1, threads, Inflate::Auto, budget).options;
        Sizing::for_sizes(&Vec::from_iter(kernels_and_chunks.iter().map(size)), options, budget)
    }

    #[test]
    fn scratch_takes_a_chunk_of_zstd_that_did_not_shrink() {
        for chunk in [8192, 130_000, 4_152_960, 54_000_000, 154_000_000] {
            let sizing = sizing_of(&[(GpuKernel::Zstd, chunk)], 4, 2 << 30);
            let copied = TABLE_BYTES + if sizing.holds(chunk) { chunk } else { 0 };
            let needed = copied + ScratchSize::inflating_bytes(GpuKernel::Zstd, 1, chunk, chunk);
            assert!(needed <= sizing.scratch.bytes && sizing.bytes() <= 2 << 30, "{sizing:?}");
        }
    }

    #[test]
    fn zstd_takes_neither_scratch_nor_the_arena_from_deflate_beside_it() {
        let small_zstd = (GpuKernel::Zstd, 1 << 20);
        assert_eq!(sizing_of(&[small_zstd], 16, 192 << 20).scratch.workers, 0);
        let both = sizing_of(&[small_zstd, (GpuKernel::Inflate, 1 << 20)], 16, 192 << 20);
        assert!(both.scratch.workers > 0, "{both:?}");

        let both =
            sizing_of(&[(GpuKernel::Zstd, 12 << 20), (GpuKernel::Inflate, 20 << 20)], 16, 1 << 30);
        assert!(both.arena_bytes >= 20 << 20 && both.bytes() <= 1 << 30, "{both:?}");
    }

    #[test]
    fn scratch_follows_what_the_device_runs_at_once() {
        let size = StoredSize {
            variable_bytes: usize::MAX,
            chunk_bytes: Some(4 << 20),
            gpu_kernel: Some(GpuKernel::Inflate),
        };
        let options = sizing(usize::MAX, 4 << 20, 16, Inflate::Auto, usize::MAX).options;
        let [small, medium, large] = [40, 264, 528].map(|resident_spans| {
            let options = LoaderOptions { resident_spans, ..options };
            Sizing::for_sizes(&[size], options, usize::MAX).scratch_bytes()
        });
        assert!(small <= INFLATE_WORKERS * MIN_SCRATCH_BYTES, "{small}");
        assert!(small < medium && medium < large, "{small}, {medium}, {large}");
    }

    #[test]
    fn chunks_that_are_read_in_parts_pin_little_and_keep_all_reads() {
        let sizing = sizing(usize::MAX, 154_000_000, 4, Inflate::Auto, 1 << 30);
        assert_eq!((sizing.options.reads, sizing.scratch.workers), (32, 2));
        assert!(sizing.staging_buffers * sizing.buffer_bytes < 100 << 20, "{sizing:?}");
    }
}
