//! The part of a load that one channel takes from one file. It starts as a [`FileRequest`], and
//! locating turns it into a [`FileRead`], which all later jobs and uploads of that part share.
//!
//! If the open file goes stale, the file read is abandoned, and its request is located again. A reopened
//! file may hold its chunks elsewhere, so nothing of the old plan is kept.

use std::ops::Range;
use std::sync::{Arc, Once};

use super::admission::{Cost, Permit};
use super::attempt::Attempt;
use super::findings::Findings;
use super::progress::Load;
use super::workload::WorkloadEntry;
use crate::dataset::{FileSelection, ResolvedChannel};
use crate::device::Memory;
use crate::format::{Coalescer, OpenVariable, chunks_touched};
use crate::layout::{JoinedRead, Piece, PieceSource};
use crate::store::Purpose;
use crate::store::descriptors::FileUse;
use crate::util::escape::format_escaped;
use crate::{Device, Error, Result};

/// A channel, with what all its loads share.
pub(super) struct ChannelState {
    pub channel: Arc<ResolvedChannel>,
    /// The table of the channel's normalisation, on the device.
    pub normalisation: Option<Memory>,
    pub library_path_warning: Once,
    overflow_warning: Once,
    range_warning: Arc<Once>,
}

impl ChannelState {
    pub fn new(device: &Device, channel: &Arc<ResolvedChannel>) -> Result<Arc<Self>> {
        let table = channel.normalisation().map(|table| bytemuck::cast_slice(&table.levels));
        Ok(Arc::new(Self {
            channel: Arc::clone(channel),
            normalisation: table.map(|bytes| Memory::with_contents(device, bytes)).transpose()?,
            library_path_warning: Once::new(),
            overflow_warning: Once::new(),
            range_warning: Arc::new(Once::new()),
        }))
    }
}

/// What is to be read from the file, and where it goes.
pub(super) struct FileRequest {
    pub load: Arc<Load>,
    pub channel_state: Arc<ChannelState>,
    pub selection: FileSelection,
    /// The byte of the load's target at which the channel's frames start.
    pub target_offset: usize,
}

impl FileRequest {
    /// The size of a stored element.
    pub fn element_bytes(&self) -> usize {
        self.selection.decoding.stored.size()
    }

    /// What the request counts against the limits of the fetch stage.
    pub fn cost(&self) -> Cost {
        let chunks = chunks_touched(self.selection.variable(), &self.selection.boxes_to_read());
        Cost::OpenFile { chunks: chunks as usize }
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

    pub fn frame_len(&self) -> usize {
        self.request.channel_state.channel.frame_len()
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
        let frame_len = self.frame_len() as u64;
        piece.copies.iter().try_for_each(|copy| {
            let [first, last] = copy.target_ends().map(|element| (element / frame_len) as usize);
            self.attempt.mark_bad(first..last + 1, copy.elements(), error.clone())
        })
    }

    /// Records that a decode kernel has finished writing `elements`.
    pub fn count_decoded(&self, elements: u64, findings: &Findings<'_>) {
        if findings.has_overflowed {
            self.request.channel_state.overflow_warning.call_once(|| {
                let what = self.request.describe();
                let output = self.request.selection.decoding.output;
                log::warn!("{what} has values too large for {output}; they became infinite");
            });
        }
        let request = &self.request;
        let warning = &request.channel_state.range_warning;
        if !findings.frames.is_empty() && !warning.is_completed() {
            let mut marks = self.load().marks.lock();
            marks.add(request.target_offset, findings, warning, || request.describe());
        }
        self.attempt.count_done(elements);
    }
}

/// A piece whose stored bytes have been read into a buffer.
pub(super) struct FetchedPiece {
    pub piece: Piece,
    /// Where the stored bytes lie in that buffer.
    pub position: Range<usize>,
}
