//! Turns planned pieces into read jobs, each for the stage that will take its bytes.

use std::sync::Arc;

use super::fetcher::Fetcher;
use super::job::{NextStage, ReadJob};
use crate::codec::GpuChunk;
use crate::layout::{GroupSize, Piece, group_reads};
use crate::load::file_read::FileRead;
use crate::load::gpu::CompressedUpload;
use crate::load::options::{Chunks, Processor};
use crate::load::workload::WorkloadSize;

/// The most bytes that the chunks of one GPU job inflate to. Small jobs fill a launch more evenly.
const MAX_INFLATED_BYTES: usize = 16 << 20;

impl Fetcher {
    /// Queues the reads of `pieces`, which are in the file's order. A job's pieces hold about
    /// `job_bytes`, unless the GPU decompresses them.
    pub fn submit(
        &self,
        file_read: &Arc<FileRead>,
        pieces: Vec<Piece>,
        job_bytes: usize,
        workload: WorkloadSize,
    ) {
        let mut for_gpu = Vec::new();
        let mut for_cpu = Vec::new();
        let mut for_upload = Vec::new();
        for piece in pieces {
            if !piece.is_compressed() && self.fits_staging(file_read, &GroupSize::of(&piece)) {
                for_upload.push(piece);
                continue;
            }
            let Some(gpu_chunk) = piece.as_gpu_chunk(file_read.request.element_bytes()) else {
                for_cpu.push(piece);
                continue;
            };
            let size = GroupSize::of(&piece);
            let fits_whole = self.fits_gpu(file_read, gpu_chunk, &size);
            let arena = self.arena.as_ref();
            let arena = arena
                .filter(|_| !fits_whole && self.fits_gpu_in_parts(file_read, gpu_chunk, &size));
            let chunks = Chunks {
                kernel: (fits_whole || arena.is_some()).then_some(gpu_chunk.kernel()),
                concurrent: workload.gpu_chunks,
                bytes_each: gpu_chunk.wanted_len(),
            };
            match (self.sizing.options.choose_processor(chunks), arena) {
                (Processor::Gpu, Some(arena)) => self.submit_in_parts(arena, file_read, piece),
                (Processor::Gpu, None) => for_gpu.push(piece),
                (Processor::Cpu, _) => for_cpu.push(piece),
            }
        }
        self.submit_for_gpu(file_read, for_gpu, workload.file_reads);
        self.submit_for_cpu(file_read, for_cpu, job_bytes);
        let fits =
            |size: &GroupSize| size.read_bytes <= job_bytes && self.fits_staging(file_read, size);
        self.push_jobs(file_read, for_upload, fits, || NextStage::Upload);
    }

    /// Queues the reads of chunks that were meant for the GPU, and failed on the way or there.
    pub fn submit_again_for_cpu(&self, file_read: &Arc<FileRead>, pieces: Vec<Piece>) {
        self.submit_for_cpu(file_read, pieces, self.sizing.max_job_bytes());
    }

    fn submit_for_cpu(&self, file_read: &Arc<FileRead>, pieces: Vec<Piece>, job_bytes: usize) {
        let fits = |size: &GroupSize| {
            size.piece_bytes <= job_bytes && size.read_bytes <= self.sizing.buffer_bytes
        };
        self.push_jobs(file_read, pieces, fits, || NextStage::Cpu);
    }

    /// The CPU only reads the chunks of a GPU job, so such a job is sized by its compressed bytes.
    fn submit_for_gpu(&self, file_read: &Arc<FileRead>, pieces: Vec<Piece>, file_reads: usize) {
        let chunks =
            pieces.iter().filter_map(|piece| piece.as_gpu_chunk(file_read.request.element_bytes()));
        let costliest = chunks.max_by_key(|chunk| (chunk.kernel(), chunk.has_bit_planes()));
        let Some(chunk) = costliest else { return };
        let ranges = pieces.iter().filter_map(Piece::file_range);
        let stored_bytes = ranges.map(|range| range.end - range.start).fold(0, u64::saturating_add);
        let job_bytes = self.sizing.job_bytes(stored_bytes as usize, file_reads);
        let fits = |size: &GroupSize| {
            size.read_bytes <= job_bytes
                && size.piece_bytes <= MAX_INFLATED_BYTES
                && self.fits_gpu(file_read, chunk, size)
        };
        self.push_jobs(file_read, pieces, fits, || {
            NextStage::Gpu(self.inflate_queue.expect_upload())
        });
    }

    fn push_jobs(
        &self,
        file_read: &Arc<FileRead>,
        pieces: Vec<Piece>,
        fits: impl Fn(&GroupSize) -> bool,
        next_stage: impl Fn() -> NextStage,
    ) {
        let groups = group_reads(pieces, file_read.variable.max_gap(), fits);
        let job =
            |reads| ReadJob { file_read: Arc::clone(file_read), reads, next_stage: next_stage() };
        let jobs: Vec<_> =
            groups.into_iter().map(|group| job(group.reads).into_queue_entry()).collect();
        self.queue.push(file_read.load().number, jobs);
    }

    fn fits_staging(&self, file_read: &FileRead, size: &GroupSize) -> bool {
        file_read.request.staged_len(size) <= self.sizing.buffer_bytes
    }

    fn fits_gpu(&self, file_read: &FileRead, chunk: GpuChunk, size: &GroupSize) -> bool {
        let staged_bytes = file_read.request.staged_len(size);
        self.fits_staging(file_read, size)
            && CompressedUpload::fits(file_read, chunk, size, staged_bytes, self.sizing.scratch)
    }

    fn fits_gpu_in_parts(&self, file_read: &FileRead, chunk: GpuChunk, size: &GroupSize) -> bool {
        let table_bytes = file_read.request.tables_len(size.tiles);
        (1..=self.sizing.arena_bytes).contains(&size.read_bytes)
            && CompressedUpload::fits(file_read, chunk, size, table_bytes, self.sizing.scratch)
    }
}
