//! Compressed chunks as they lie in the file, with the tables to decode them.
//!
//! ```text
//! copied into scratch                   in scratch only
//! | read | read | ... | tables |        | inflated chunk | its workspace | inflated chunk | ... |
//! ```
//!
//! A chunk that is too large for staging stays in the arena, and only its tables are copied.

use std::ops::Range;
use std::sync::Arc;

use super::arena::Reservation;
use super::job::InflateJob;
use super::jobs::Jobs;
use super::scratch::ScratchSize;
use crate::codec::GpuChunk;
use crate::decode::Tile;
use crate::device::Staging;
use crate::layout::{GroupSize, Piece};
use crate::load::file_read::{FetchedPiece, FileRead};
use crate::load::findings::FindingsLayout;
use crate::load::tables::{ALIGNMENT, Tables};

/// Where an upload's compressed bytes and its tables are.
pub(super) enum Source {
    /// `None` once a worker has taken the buffer, to give it back as soon as it is copied.
    Staging(Option<Staging>),
    Arena {
        reservation: Arc<Reservation>,
        tables: Vec<u8>,
    },
}

/// All offsets in it count from the address in scratch to which a worker copies it, except that
/// the input of a chunk in the arena counts from its reservation.
pub(in crate::load) struct CompressedUpload {
    pub(super) source: Source,
    pub(super) tables: Tables,
    /// One for each chunk.
    pub(super) jobs: Jobs,
    /// Where the inflated chunks go. `inflated.end` is the scratch that the whole upload takes.
    pub(super) inflated: Range<usize>,
    /// Kept so that the CPU can read and decompress them again if the device refuses a chunk.
    pub(super) pieces: Vec<Piece>,
    pub(super) file_read: Arc<FileRead>,
}

impl CompressedUpload {
    /// Whether a worker can inflate a group of chunks in one launch, if `copied_bytes` are
    /// copied into scratch for it. None of them takes more memory for its size than `chunk`.
    pub fn fits(
        file_read: &FileRead,
        chunk: GpuChunk,
        size: &GroupSize,
        copied_bytes: usize,
        scratch: ScratchSize,
    ) -> bool {
        if !InflateJob::can_hold(size.stored_bytes, size.piece_bytes) {
            return false;
        }
        let request = &file_read.request;
        let launches = request.channels.0.len().min(size.tiles);
        let findings = FindingsLayout::max_bytes(&request.selection.decoding, launches);
        let inflating = ScratchSize::inflating_bytes(
            chunk.kernel(),
            size.pieces,
            size.stored_bytes,
            size.piece_bytes,
        );
        let bit_planes = if chunk.has_bit_planes() { size.piece_bytes } else { 0 };
        size.pieces <= scratch.max_chunks()
            && size.pieces * size_of::<InflateJob>() + findings <= scratch.job_table_bytes()
            && copied_bytes + ALIGNMENT + inflating + bit_planes <= scratch.bytes
    }

    /// `chunks` lie in the first `len` bytes of `staging`, and [`fit`](Self::fits) a worker.
    pub fn staged(
        file_read: Arc<FileRead>,
        mut staging: Staging,
        len: usize,
        chunks: Vec<FetchedPiece>,
    ) -> Self {
        let plan = InflatePlan::new(&file_read, &chunks);
        let tables = file_read.request.write_tables(staging.bytes(), len, plan.tiles);
        let source = Source::Staging(Some(staging));
        Self::new(file_read, source, tables, plan.jobs, plan.bytes, chunks)
    }

    /// `piece` lies at the start of `reservation`, and [`fits`](Self::fits) a worker.
    pub(super) fn in_arena(
        file_read: Arc<FileRead>,
        piece: Piece,
        reservation: Arc<Reservation>,
    ) -> Self {
        let position = 0..GroupSize::of(&piece).read_bytes;
        let chunks = vec![FetchedPiece { piece, position }];
        let plan = InflatePlan::new(&file_read, &chunks);
        let mut table_bytes = vec![0; file_read.request.tables_len(plan.tiles.len())];
        let tables = file_read.request.write_tables(&mut table_bytes, 0, plan.tiles);
        let source = Source::Arena { reservation, tables: table_bytes };
        Self::new(file_read, source, tables, plan.jobs, plan.bytes, chunks)
    }

    fn new(
        file_read: Arc<FileRead>,
        source: Source,
        tables: Tables,
        jobs: Jobs,
        inflating_bytes: usize,
        chunks: Vec<FetchedPiece>,
    ) -> Self {
        let inflated_start = tables.end.next_multiple_of(ALIGNMENT);
        let inflated = inflated_start..inflated_start + inflating_bytes;
        let pieces = chunks.into_iter().map(|fetched| fetched.piece).collect();
        Self { source, tables, jobs, inflated, pieces, file_read }
    }

    /// Adds its jobs to those of a launch, for which it is copied to `address`.
    pub(super) fn add_jobs_to(&self, launch: &mut Jobs, address: usize) {
        let input_base = match &self.source {
            Source::Staging(_) => address,
            Source::Arena { reservation, .. } => reservation.address(),
        };
        launch.extend(&self.jobs, input_base, address + self.inflated.start);
    }

    /// What the upload takes of a worker's job table: its jobs and its findings.
    pub(super) fn job_table_bytes(&self) -> usize {
        self.jobs.bytes() + self.tables.findings.len()
    }

    /// The bytes that cross the bus for it.
    pub(super) fn uploaded_bytes(&self) -> usize {
        match self.source {
            Source::Staging(_) => self.tables.end,
            Source::Arena { .. } => self.tables.end + GroupSize::of(&self.pieces[0]).read_bytes,
        }
    }
}

/// Where chunks inflate to, in offsets from the first inflated chunk.
struct InflatePlan {
    jobs: Jobs,
    tiles: Vec<Tile>,
    bytes: usize,
}

impl InflatePlan {
    fn new(file_read: &FileRead, chunks: &[FetchedPiece]) -> Self {
        let mut jobs = Jobs::default();
        let mut tiles = Vec::with_capacity(chunks.len());
        let mut bytes = 0;
        for FetchedPiece { piece, position } in chunks {
            let chunk = piece.as_gpu_chunk(file_read.request.element_bytes());
            let chunk =
                chunk.expect("only chunks that it has a kernel for are fetched for the GPU");
            let output = bytes;
            let workspace = output + chunk.wanted_len().next_multiple_of(ALIGNMENT);
            jobs.add(chunk, position.clone(), output, workspace);
            bytes = workspace + Jobs::workspace_bytes(chunk, position.len());
            tiles.extend(piece.tiles(0).map(|tile| {
                let tile = match chunk {
                    GpuChunk::Zlib(chunk) => tile.shuffled(chunk.shuffle_width, chunk.inflated_len),
                    GpuChunk::Streams(_) => tile,
                };
                Tile { source: tile.source + output as u64, ..tile }
            }));
        }
        Self { jobs, tiles, bytes }
    }
}
