//! The part of a load that one channel takes from one file, or several that want the same chunks. It starts
//! as a [`FileRequest`], and locating turns it into a [`FileRead`], which all its later jobs and uploads share.
//!
//! If the open file goes stale, the file read is abandoned, and its request is located again. A reopened
//! file may hold its chunks elsewhere, so nothing of the old plan is kept.

use std::ops::Range;
use std::sync::Arc;

use super::admission::{Cost, Permit};
use super::attempt::Attempt;
use super::channels::{RequestedChannel, RequestedChannels};
use super::findings::Findings;
use super::progress::Load;
use super::tables::{ALIGNMENT, Tables};
use super::workload::WorkloadEntry;
use crate::dataset::FileSelection;
use crate::decode::Tile;
use crate::format::{Coalescer, OpenVariable, chunks_touched};
use crate::layout::{GroupSize, JoinedRead, Piece, PieceSource};
use crate::store::Purpose;
use crate::store::descriptors::FileUse;
use crate::util::escape::format_escaped;
use crate::{Error, Result};

/// What is to be read from the file, and where it goes.
pub(super) struct FileRequest {
    pub load: Arc<Load>,
    /// The boxes of all channels, with the decoding of the first.
    pub selection: FileSelection,
    pub channels: RequestedChannels,
}

impl FileRequest {
    /// Whether even an append spoils what was read meanwhile. A program that appends to a NetCDF-4 file
    /// rewrites its chunk index and its last chunks, and a follower reads just those.
    pub fn needs_file_at_rest(&self) -> bool {
        self.channels.0[0].state.channel.is_followed()
            && self.selection.file().header.format == crate::layout::Format::Netcdf4
    }

    /// The size of a stored element.
    pub fn element_bytes(&self) -> usize {
        self.selection.decoding.stored.size()
    }

    /// What the request counts against the limits of the fetch stage.
    pub fn cost(&self) -> Cost {
        let chunks = chunks_touched(self.selection.variable(), &self.selection.boxes_to_read());
        // Planning takes memory for each channel that wants a chunk.
        Cost::OpenFile { chunks: (chunks as usize).saturating_mul(self.channels.0.len()) }
    }

    /// The most bytes that the tables of an upload with `tiles` tiles take.
    pub fn tables_len(&self, tiles: usize) -> usize {
        Tables::len_for(&self.selection.decoding, tiles, self.channels.0.len())
    }

    /// An upper bound on the staging that a group of reads takes with its tables.
    pub fn staged_len(&self, size: &GroupSize) -> usize {
        size.read_bytes.saturating_add(size.reads * ALIGNMENT + self.tables_len(size.tiles))
    }

    /// Writes the tables of an upload into `buffer` from `start` on.
    pub fn write_tables(&self, buffer: &mut [u8], start: usize, tiles: Vec<Tile>) -> Tables {
        Tables::write(buffer, start, &self.selection.decoding, self.channels.divide(tiles))
    }

    /// `file: variable`, to start a message with.
    pub fn describe(&self) -> String {
        let path = self.selection.file().path.display();
        format_escaped!("{path}: {}", self.selection.variable().name)
    }
}

/// A request whose file is open and whose pieces are planned. It may take many reads of the file.
pub(super) struct FileRead {
    pub variable: OpenVariable,
    pub coalescer: Option<Coalescer>,
    pub _workload_entry: Arc<WorkloadEntry>,
    pub _file_use: FileUse,
    pub _open_file: Permit,
    /// This and `attempt` are declared last, and so dropped last, so that libnetcdf has closed the file
    /// by the time the load reports or the request is tried again.
    pub request: Arc<FileRequest>,
    pub attempt: Attempt,
}

impl FileRead {
    pub fn load(&self) -> &Arc<Load> {
        &self.request.load
    }

    /// Fills `out`, which is `read.len()` bytes long.
    pub fn read(&self, read: &JoinedRead, out: &mut [u8], purpose: Purpose<'_>) -> Result<()> {
        match (&self.coalescer, &read.pieces[0].source) {
            (Some(coalescer), PieceSource::Hyperslab(ranges)) => {
                coalescer.read(&self.variable, ranges, out, purpose)
            }
            _ => self.variable.read(read, out, purpose),
        }
    }

    /// Whether the reads that are left are of no use.
    pub fn should_stop(&self) -> bool {
        self.load().cancel.is_cancelled() || self.attempt.is_abandoned()
    }

    /// As [`Attempt::mark_bad`], for the frames that a piece would have filled.
    pub fn mark_bad(&self, piece: &Piece, error: Error) -> Result<()> {
        let error = error.for_file(self.variable.path());
        piece.copies.iter().try_for_each(|copy| {
            let frames = self.request.channels.frames_of(copy);
            self.attempt.mark_bad(frames, copy.elements(), error.clone())
        })
    }

    /// Records that the launches of an upload have finished, and have written `findings`.
    pub fn count_decoded(&self, tables: &Tables, findings: &[u8]) {
        for launch in &tables.launches {
            let findings = launch.findings_layout.read(&findings[launch.findings_offset..]);
            self.note_findings(&self.request.channels.0[launch.channel], &findings);
            self.attempt.count_done(launch.elements);
        }
    }

    fn note_findings(&self, channel: &RequestedChannel, findings: &Findings<'_>) {
        if findings.has_overflowed {
            channel.state.overflow_warning.call_once(|| {
                let what = self.request.describe();
                let output = channel.decoding.output;
                log::warn!("{what} has values too large for {output}; they became infinite");
            });
        }
        let warning = &channel.state.range_warning;
        if !findings.frames.is_empty() && !warning.is_completed() {
            let mut marks = self.load().marks.lock();
            marks.add(channel.target_offset, findings, warning, || self.request.describe());
        }
    }
}

/// A piece whose stored bytes have been read into a buffer.
pub(super) struct FetchedPiece {
    pub piece: Piece,
    /// Where the stored bytes lie in that buffer.
    pub position: Range<usize>,
}
