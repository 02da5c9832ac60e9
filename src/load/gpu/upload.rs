//! Deflated chunks as they lie in the file, with the tables to decode them.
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
use super::job::{InflateJob, WorkSplit};
use super::scratch::ScratchSize;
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
    jobs: Vec<InflateJob>,
    /// Where the inflated chunks go. `inflated.end` is the scratch that the whole upload takes.
    pub(super) inflated: Range<usize>,
    /// Kept so that the CPU can read and decompress them again if the inflate kernel refuses a
    /// chunk.
    pub(super) pieces: Vec<Piece>,
    pub(super) file_read: Arc<FileRead>,
}

impl CompressedUpload {
    /// Whether a worker can inflate a group of deflated chunks in one launch, if `copied_bytes` are
    /// copied into scratch for it.
    pub fn fits(
        file_read: &FileRead,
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
        let inflating =
            ScratchSize::inflating_bytes(size.pieces, size.stored_bytes, size.piece_bytes);
        size.pieces <= scratch.max_chunks()
            && size.pieces * size_of::<InflateJob>() + findings <= scratch.job_table_bytes()
            && copied_bytes + ALIGNMENT + inflating <= scratch.bytes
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
        jobs: Vec<InflateJob>,
        inflating_bytes: usize,
        chunks: Vec<FetchedPiece>,
    ) -> Self {
        let inflated_start = tables.end.next_multiple_of(ALIGNMENT);
        let inflated = inflated_start..inflated_start + inflating_bytes;
        let pieces = chunks.into_iter().map(|fetched| fetched.piece).collect();
        Self { source, tables, jobs, inflated, pieces, file_read }
    }

    pub(super) fn chunk_count(&self) -> usize {
        self.jobs.len()
    }

    /// The jobs, for an upload that is copied to `address`.
    pub(super) fn jobs_at(&self, address: usize) -> impl Iterator<Item = InflateJob> {
        let input_base = match &self.source {
            Source::Staging(_) => address,
            Source::Arena { reservation, .. } => reservation.address(),
        };
        let output_base = address + self.inflated.start;
        self.jobs.iter().map(move |job| job.with_base_addresses(input_base, output_base))
    }

    /// What the upload takes of a worker's job table: its jobs and its findings.
    pub(super) fn job_table_bytes(&self) -> usize {
        size_of_val(&self.jobs[..]) + self.tables.findings.len()
    }

    /// The bytes that cross the bus for it.
    pub(super) fn uploaded_bytes(&self) -> usize {
        match self.source {
            Source::Staging(_) => self.tables.end,
            Source::Arena { .. } => self.tables.end + self.jobs[0].input_len as usize,
        }
    }
}

/// Where chunks inflate to, in offsets from the first inflated chunk.
struct InflatePlan {
    jobs: Vec<InflateJob>,
    tiles: Vec<Tile>,
    bytes: usize,
}

impl InflatePlan {
    fn new(file_read: &FileRead, chunks: &[FetchedPiece]) -> Self {
        let mut jobs = Vec::with_capacity(chunks.len());
        let mut tiles = Vec::with_capacity(chunks.len());
        let mut bytes = 0;
        for FetchedPiece { piece, position } in chunks {
            let chunk = piece.as_zlib_chunk(file_read.request.element_bytes());
            let chunk = chunk.expect("only deflated chunks are fetched for the GPU");
            let output = bytes;
            let workspace = output + chunk.wanted_len.next_multiple_of(ALIGNMENT);
            bytes = workspace + WorkSplit::FINEST.workspace_bytes(position.len(), chunk.wanted_len);
            jobs.push(InflateJob::new(position.clone(), output, workspace, chunk));
            tiles.extend(piece.tiles(0).map(|tile| {
                let tile = tile.shuffled(chunk.shuffle_width, chunk.inflated_len);
                Tile { source: tile.source + output as u64, ..tile }
            }));
        }
        Self { jobs, tiles, bytes }
    }
}
