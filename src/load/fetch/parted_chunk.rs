//! A deflated chunk whose parts are on their way into the arena.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use parking_lot::Mutex;

use crate::layout::Piece;
use crate::load::file_read::FileRead;
use crate::load::gpu::{ExpectedUpload, Reservation};

pub(super) struct PartedChunk {
    pub reservation: Arc<Reservation>,
    /// Where the chunk starts in its file.
    pub file_offset: u64,
    /// `None` once the chunk has gone on, to the inflate queue or to the CPU.
    pub piece: Mutex<Option<Piece>>,
    pub parts_left: AtomicUsize,
    pub expected: ExpectedUpload,
    pub file_read: Arc<FileRead>,
}

/// One read of a chunk's stored bytes.
pub(in crate::load) struct PartJob {
    pub(super) chunk: Arc<PartedChunk>,
    pub(super) bytes: Range<usize>,
}

impl PartJob {
    pub fn file_read(&self) -> &Arc<FileRead> {
        &self.chunk.file_read
    }
}

impl PartedChunk {
    pub fn count_arrived_part(&self) {
        if self.parts_left.fetch_sub(1, AcqRel) == 1
            && let Some(piece) = self.piece.lock().take()
        {
            self.reservation.mark_filled();
            self.expected.push_from_arena(&self.file_read, piece, Arc::clone(&self.reservation));
        }
    }
}
