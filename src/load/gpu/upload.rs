//! A staging buffer of deflated chunks as they lie in the file, with the tables to decode them.
//!
//! ```text
//! in staging, and then in scratch       in scratch only
//! | read | read | ... | tables |        | inflated chunk | inflated chunk | ... |
//! ```

use std::ops::Range;
use std::sync::Arc;

use super::kernel::InflateJob;
use super::scratch::ScratchSize;
use crate::decode::Tile;
use crate::device::Staging;
use crate::layout::{GroupSize, Piece};
use crate::load::file_read::{FetchedPiece, FileRead};
use crate::load::findings::FindingsLayout;
use crate::load::tables::{ALIGNMENT, Tables};

/// All offsets in it count from the address in scratch to which a worker copies it.
pub(in crate::load) struct CompressedUpload {
    /// `None` once a worker has taken the buffer, to give it back as soon as it is copied.
    pub(super) staging: Option<Staging>,
    pub(super) tables: Tables,
    /// One for each chunk.
    pub(super) jobs: Vec<InflateJob>,
    /// Where the inflated chunks go. `inflated.end` is the scratch that the whole upload takes.
    pub(super) inflated: Range<usize>,
    /// The inflated length of the largest chunk.
    pub(super) largest_chunk: usize,
    /// Kept so that the CPU can read and decompress them again if the inflate kernel refuses a
    /// chunk.
    pub(super) pieces: Vec<Piece>,
    pub(super) file_read: Arc<FileRead>,
}

impl CompressedUpload {
    /// Whether a worker can inflate a group of deflated chunks in one launch.
    pub fn fits(file_read: &FileRead, size: &GroupSize, scratch: ScratchSize) -> bool {
        let staged = file_read.request.staged_len(size);
        // Each chunk may need extra bytes for a checksum after its data, and for padding to
        // alignment.
        let inflated = size.piece_bytes.saturating_add(size.pieces * 2 * ALIGNMENT);
        let request = &file_read.request;
        let launches = request.channels.0.len().min(size.tiles);
        let findings = FindingsLayout::max_bytes(&request.selection.decoding, launches);
        size.pieces <= scratch.max_chunks()
            && size.pieces * size_of::<InflateJob>() + findings <= scratch.job_table_bytes()
            && staged.saturating_add(inflated) <= scratch.bytes.saturating_sub(ALIGNMENT)
            && staged.max(inflated) < InflateJob::TOO_LONG
    }

    /// What the upload takes of a worker's job table: its jobs and its findings.
    pub(super) fn job_table_bytes(&self) -> usize {
        size_of_val(&self.jobs[..]) + self.tables.findings.len()
    }

    /// `chunks` lie in the first `len` bytes of `staging`, and [`fit`](Self::fits) a worker.
    pub fn new(
        file_read: Arc<FileRead>,
        mut staging: Staging,
        len: usize,
        chunks: Vec<FetchedPiece>,
    ) -> Self {
        let mut jobs = Vec::with_capacity(chunks.len());
        let mut tiles = Vec::with_capacity(chunks.len());
        let mut inflated_len = 0;
        let mut largest_chunk = 0;
        for FetchedPiece { piece, position } in &chunks {
            let chunk = piece.as_zlib_chunk(file_read.request.element_bytes());
            let chunk = chunk.expect("only deflated chunks are fetched for the GPU");
            jobs.push(InflateJob::new(position.start, position.len(), inflated_len, chunk));
            tiles.extend(piece.tiles(0).map(|tile| {
                let tile = tile.shuffled(chunk.shuffle_width, chunk.inflated_len);
                Tile { source: tile.source + inflated_len as u64, ..tile }
            }));
            inflated_len += chunk.inflated_len.next_multiple_of(ALIGNMENT);
            largest_chunk = largest_chunk.max(chunk.inflated_len);
        }
        let tables = file_read.request.write_tables(staging.bytes(), len, tiles);
        let inflated_start = tables.end.next_multiple_of(ALIGNMENT);
        Self {
            staging: Some(staging),
            tables,
            jobs: jobs.into_iter().map(|job| job.with_base_addresses(0, inflated_start)).collect(),
            inflated: inflated_start..inflated_start + inflated_len,
            largest_chunk,
            pieces: chunks.into_iter().map(|fetched| fetched.piece).collect(),
            file_read,
        }
    }
}
