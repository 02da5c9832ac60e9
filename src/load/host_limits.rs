//! How much ordinary memory a loader may take, beside the device memory of its budget.
//!
//! The limits follow the budget. They are wide enough that only very large chunks, or very many small
//! ones, ever meet them.

/// The least that is allowed for chunks: 32 reads and 16 threads, for chunks of 4 MiB that compress to half.
const MIN_CHUNK_BYTES: usize = 128 << 20;
/// Carries 20 GB/s where a request takes 120 ms.
const MAX_PREFETCHED_BYTES: usize = 3 << 30;
/// The plan of one chunk takes up to this much, from its entry in the chunk index to its tile.
const PLAN_BYTES_PER_CHUNK: usize = 512;
const MIN_PLAN_BYTES: usize = 16 << 20;
const MAX_PLAN_BYTES: usize = 128 << 20;
/// With four parts in flight, some are read while the next are planned.
const PARTS_IN_FLIGHT: usize = 4;
const MIN_INDEX_BYTES: usize = 32 << 20;
/// Holds the indexes of about 300 files of 1,000 chunks, or of 1,800 files of a few chunks.
const MAX_INDEX_BYTES: usize = 128 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct HostLimits {
    budget: usize,
}

impl HostLimits {
    pub const fn for_budget(budget: usize) -> Self {
        Self { budget }
    }

    /// For chunks that have been read and wait to be decompressed.
    pub(super) fn fetched_bytes(self) -> usize {
        self.budget.max(MIN_CHUNK_BYTES) / 2
    }

    /// For the bytes of remote files that are in transit, or have arrived ahead of their reads.
    pub(super) fn prefetched_bytes(self) -> usize {
        (self.budget / 2).clamp(MIN_CHUNK_BYTES, MAX_PREFETCHED_BYTES)
    }

    /// For chunks that cannot be decompressed straight into staging.
    pub(super) fn workspace_bytes(self) -> usize {
        self.budget.max(MIN_CHUNK_BYTES) / 2
    }

    /// The most chunks that are planned and not yet decoded.
    pub(super) fn planned_chunks(self) -> usize {
        (self.budget / 4).clamp(MIN_PLAN_BYTES, MAX_PLAN_BYTES) / PLAN_BYTES_PER_CHUNK
    }

    /// A file request of more chunks than this is split.
    pub(super) fn chunks_per_request(self) -> usize {
        self.planned_chunks() / PARTS_IN_FLIGHT
    }

    /// For the cache of metadata and chunk indexes.
    pub(super) fn index_bytes(self) -> usize {
        (self.budget / 2).clamp(MIN_INDEX_BYTES, MAX_INDEX_BYTES)
    }
}
