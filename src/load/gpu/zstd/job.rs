//! One chunk's job for the zstd kernel, and the memory that the job takes. The layouts and the sizes must
//! match kernels/zstd/job.cuh.

use bytemuck::{Pod, Zeroable};

use crate::codec::{Decompressor, StreamCompressor, StreamsChunk};
use crate::load::gpu::job::WorkSplit;
use crate::load::gpu::streams::StreamsJob;
use crate::load::tables::ALIGNMENT;

const SPAN_RECORD_BYTES: usize = 16;
const BLOCK_RECORD_BYTES: usize = 96;
const SEQUENCE_BYTES: usize = 8;
/// The workspace has room for a zstd block for each 2 KiB of output, and for a sequence for each 4 bytes.
const OUTPUT_PER_BLOCK: usize = 2048;
const OUTPUT_PER_SEQUENCE: usize = 4;
/// A Blosc block has up to 16 streams.
const SPARE_BLOCKS: usize = 16;
const SPARE_SEQUENCES: usize = 16;

/// The status of a job whose whole output is there.
const DECOMPRESSED: u32 = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::load::gpu) struct ZstdJob {
    pub streams: StreamsJob,
    pub(super) first_span: u32,
    /// In job number N, the number of the launch's Nth longest job.
    pub(super) job_by_length: u32,
    /// Zero until the kernel has run.
    status: u32,
    /// What the passes leave for each other. It starts as zero.
    shared_by_passes: [u32; 3],
}

const _: () = assert!(size_of::<ZstdJob>() == 64);

impl ZstdJob {
    /// The memory that a job needs beside its output. It is a multiple of 16.
    pub fn workspace_bytes(chunk: StreamsChunk) -> usize {
        StreamsJob::bit_plane_bytes(chunk) + Self::frames_workspace_bytes(chunk.len)
    }

    /// The most that `chunks` jobs without bit planes need beside their `output_bytes`, with the padding of those.
    pub fn max_workspace_bytes(chunks: usize, output_bytes: usize) -> usize {
        let bytes_per_chunk = Self::frames_workspace_bytes(0) + 2 * ALIGNMENT;
        Self::frames_workspace_bytes(output_bytes) + chunks * bytes_per_chunk
    }

    fn frames_workspace_bytes(output_len: usize) -> usize {
        let spans = WorkSplit::FINEST.spans(output_len) + 1;
        let blocks = SPARE_BLOCKS + output_len / OUTPUT_PER_BLOCK;
        let sequences = SPARE_SEQUENCES + output_len / OUTPUT_PER_SEQUENCE;
        let markers = output_len.saturating_sub(WorkSplit::FINEST.span_bytes);
        let bytes = spans * SPAN_RECORD_BYTES
            + blocks * BLOCK_RECORD_BYTES
            + sequences * SEQUENCE_BYTES
            + markers * size_of::<u16>();
        bytes.next_multiple_of(ALIGNMENT)
    }

    pub fn new(streams: StreamsJob) -> Self {
        Self { streams, ..Self::zeroed() }
    }

    /// Whether the kernel has run, the whole output is there, and its checksums hold.
    pub fn has_succeeded(&self) -> bool {
        self.status == DECOMPRESSED
    }

    pub(super) fn output_len(&self) -> usize {
        self.streams.output_len as usize
    }

    /// The host back end's stand-in for the kernel.
    ///
    /// # Safety
    /// The input and the output must be host memory that nothing else touches.
    pub(super) unsafe fn run_on_host(&mut self, decompressor: &mut Decompressor) {
        // SAFETY: the same contract.
        if unsafe { self.streams.run_on_host(StreamCompressor::Zstd, decompressor) } {
            self.status = DECOMPRESSED;
        }
    }
}
