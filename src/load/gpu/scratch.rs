//! The size of the device memory in which inflate workers gather and inflate chunks.
//!
//! ```text
//! one worker's scratch   | jobs | findings | upload | its chunks | upload | its chunks | ... |
//!                        └─── job table ───┘
//! ```

use super::job::{InflateJob, WorkSplit};
use super::zstd::ZstdJob;
use crate::codec::GpuKernel;
use crate::load::findings::{FLAG_BYTES, MAX_FINDINGS_BYTES};
use crate::load::tables::ALIGNMENT;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ScratchSize {
    /// Zero where the device does not inflate.
    pub workers: usize,
    /// The bytes that each worker has for uploads, their inflated chunks and their workspaces.
    pub bytes: usize,
}

impl ScratchSize {
    /// For workers that each take `total_bytes` of the device, the job table included.
    pub fn within(workers: usize, total_bytes: usize) -> Self {
        let table_bytes = Self { workers, bytes: total_bytes }.job_table_bytes();
        Self { workers, bytes: total_bytes.saturating_sub(table_bytes) }
    }

    /// The most scratch that `chunks` chunks take for their outputs and workspaces, given the bytes
    /// that they have in all. Bit planes take `chunk_bytes` more.
    pub fn inflating_bytes(
        kernel: GpuKernel,
        chunks: usize,
        stored_bytes: usize,
        chunk_bytes: usize,
    ) -> usize {
        // For a checksum after the data, a stretch, a checkpoint, and the padding of each.
        const INFLATE_BYTES_PER_CHUNK: usize = 96;
        let workspaces = match kernel {
            GpuKernel::Lz4 => chunks * 2 * ALIGNMENT,
            GpuKernel::Inflate => {
                WorkSplit::FINEST.workspace_bytes(stored_bytes, chunk_bytes)
                    + chunks * INFLATE_BYTES_PER_CHUNK
            }
            GpuKernel::Zstd => ZstdJob::max_workspace_bytes(chunks, chunk_bytes),
        };
        chunk_bytes + workspaces
    }

    /// The most chunks in one launch.
    pub fn max_chunks(self) -> usize {
        (self.bytes >> 10).clamp(1, 8192)
    }

    /// Holds the jobs and the findings of any one upload to one channel, and of all that fit if they mark no frames.
    pub(super) fn job_table_bytes(self) -> usize {
        let bytes_per_chunk = size_of::<InflateJob>() + FLAG_BYTES;
        (self.max_chunks() * bytes_per_chunk + MAX_FINDINGS_BYTES).next_multiple_of(ALIGNMENT)
    }

    /// The device memory of all workers together.
    pub fn device_bytes(self) -> usize {
        self.workers * (self.job_table_bytes() + self.bytes)
    }
}
