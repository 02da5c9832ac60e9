//! The part of a load that one channel takes from one file. It starts as a [`FileRequest`], and
//! locating turns it into a [`FileRead`], which all later jobs and uploads of that part share.
//!
//! If the open file goes stale, the file read is abandoned, and its request is located again. A reopened
//! file may hold its chunks elsewhere, so nothing of the old plan is kept.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

use super::admission::{Cost, Permit};
use super::findings::Findings;
use super::progress::Load;
use super::workload::WorkloadEntry;
use crate::dataset::{FileSelection, ResolvedChannel};
use crate::device::Memory;
use crate::format::{Coalescer, OpenVariable, chunks_touched};
use crate::layout::{JoinedRead, Piece, PieceSource};
use crate::store::Purpose;
use crate::store::descriptors::FileUse;
use crate::store::retry::{MAX_ATTEMPTS, may_be_stale};
use crate::util::escape::format_escaped;
use crate::{Device, Error, Result};

/// libnetcdf may have to open its file again for any read. If it finds no descriptor, fewer files are
/// opened at once for the next attempt, so these attempts come to an end sooner than this.
const MAX_ATTEMPTS_WITHOUT_DESCRIPTORS: usize = 32;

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

/// One attempt at a request. When it is dropped, it counts its elements for the load, or starts the next.
pub(super) struct Attempt {
    load: Arc<Load>,
    /// From 1.
    number: usize,
    /// The elements that a finished kernel has written, or that are in a bad frame.
    elements_done: AtomicU64,
    is_abandoned: AtomicBool,
    start_next: Box<dyn Fn() + Send + Sync>,
}

impl Attempt {
    pub fn new(
        load: &Arc<Load>,
        number: usize,
        start_next: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            load: Arc::clone(load),
            number,
            elements_done: 0.into(),
            is_abandoned: false.into(),
            start_next: Box::new(start_next),
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// Abandons this attempt if another may avoid `error`. Returns whether it is abandoned.
    pub fn abandon_for(&self, error: &Error) -> bool {
        let max_attempts = match error {
            _ if may_be_stale(error) => MAX_ATTEMPTS,
            _ if error.is_out_of_descriptors() => MAX_ATTEMPTS_WITHOUT_DESCRIPTORS,
            _ => 1,
        };
        if self.number < max_attempts && !self.is_abandoned.swap(true, Relaxed) {
            log::debug!("trying again: {error}");
        }
        self.is_abandoned()
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if !self.is_abandoned() {
            self.load.count_written(*self.elements_done.get_mut());
        } else if !self.load.cancel.is_cancelled() {
            (self.start_next)();
        }
    }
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

    /// As [`Load::mark_bad`], unless another attempt may avoid the error. No kernel will write `elements`.
    pub fn mark_frames_bad(&self, frames: Range<usize>, elements: u64, error: Error) -> Result<()> {
        if !self.attempt.abandon_for(&error) {
            self.load().mark_bad(frames, error)?;
            self.attempt.elements_done.fetch_add(elements, Relaxed);
        }
        Ok(())
    }

    /// As [`Self::mark_frames_bad`], for the frames that a piece would have filled.
    pub fn mark_bad(&self, piece: &Piece, error: Error) -> Result<()> {
        let error = error.for_file(self.variable.path());
        let frame_len = self.frame_len() as u64;
        piece.copies.iter().try_for_each(|copy| {
            let [first, last] = copy.target_ends().map(|element| (element / frame_len) as usize);
            self.mark_frames_bad(first..last + 1, copy.elements(), error.clone())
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
        self.attempt.elements_done.fetch_add(elements, Relaxed);
    }
}

/// A piece whose stored bytes have been read into a buffer.
pub(super) struct FetchedPiece {
    pub piece: Piece,
    /// Where the stored bytes lie in that buffer.
    pub position: Range<usize>,
}
