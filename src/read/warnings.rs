//! The warnings that a read shares with a load. Each is logged once for a variable of a series.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Once;

use parking_lot::Mutex;

use crate::dataset::FileSelection;
use crate::decode::{Decoding, FrameMarks, Mark, StridedCopy};
use crate::layout::{Piece, PieceSource};
use crate::util::escape::{escape_controls, format_escaped};
use crate::{Reader, Steps};

pub(super) struct Warnings {
    library_path: Once,
    overflow: Once,
    range: Once,
    absence: Once,
}

impl Default for Warnings {
    fn default() -> Self {
        Self {
            library_path: Once::new(),
            overflow: Once::new(),
            range: Once::new(),
            absence: Once::new(),
        }
    }
}

impl Warnings {
    pub fn library_path(&self, selection: &FileSelection, reason: &str) {
        self.library_path.call_once(|| {
            let was_asked_for = selection.file().reader == Reader::Library;
            let level = if was_asked_for { log::Level::Info } else { log::Level::Warn };
            let what = describe(selection);
            let reason = escape_controls(reason);
            log::log!(level, "{what} is read by libnetcdf, on one core, because {reason}");
        });
    }

    pub fn overflow(&self, selection: &FileSelection) {
        self.overflow.call_once(|| {
            let what = describe(selection);
            let output = selection.decoding.output;
            log::warn!("{what} has values too large for {output}; they became infinite");
        });
    }
}

fn describe(selection: &FileSelection) -> String {
    format_escaped!("{}: {}", selection.file().path.display(), selection.variable().name)
}

/// Finds the frames of one read that the valid range has emptied, or that have no stored chunk.
pub(super) struct FrameTally {
    frame_len: usize,
    /// By frame. It stays empty without a valid range.
    marks: Mutex<Vec<Mark>>,
    absent_elements: Mutex<HashMap<usize, u64>>,
}

impl FrameTally {
    pub fn new(frame_len: usize) -> Self {
        Self { frame_len, marks: Mutex::default(), absent_elements: Mutex::default() }
    }

    /// Runs `decode` with marks for the piece's frames, if there is a valid range.
    pub fn with_marks<T>(
        &self,
        decoding: &Decoding,
        piece: &Piece,
        decode: impl FnOnce(Option<FrameMarks<'_>>) -> T,
    ) -> T {
        if !decoding.has_range() {
            return decode(None);
        }
        let frames = piece.copies.iter().map(|copy| self.frames_of(copy));
        let frames = frames.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let frames = frames.unwrap_or_default();
        let mut found = vec![Mark::default(); frames.len()];
        let frame_len = self.frame_len;
        let start = frames.start * frame_len;
        let outcome = decode(Some(FrameMarks { marks: &mut found, start, frame_len }));
        let mut marks = self.marks.lock();
        let len = marks.len().max(frames.end);
        marks.resize(len, Mark::default());
        marks[frames].iter_mut().zip(found).for_each(|(mark, found)| mark.add(found));
        outcome
    }

    /// Counts the elements of a Zarr array's pieces that lie in absent chunks.
    pub fn count_absent(&self, pieces: &[Piece]) {
        let fills = pieces.iter().filter(|piece| matches!(piece.source, PieceSource::InMemory(_)));
        let mut absent_elements = self.absent_elements.lock();
        for copy in fills.flat_map(|piece| &piece.copies) {
            let frames = self.frames_of(copy);
            // A box has equally many elements in each of its frames.
            let elements = copy.elements() / frames.len() as u64;
            frames.for_each(|frame| *absent_elements.entry(frame).or_default() += elements);
        }
    }

    /// Call this once the read is complete. `steps` has the files that were read.
    pub fn warn(&self, warnings: &Warnings, steps: &Steps, name: &str) {
        let what = || format_escaped!("{}: {name}", steps.path(0).unwrap_or("".as_ref()).display());
        if self.marks.lock().iter().any(|mark| mark.is_emptied_by_range()) {
            warnings.range.call_once(|| {
                log::warn!(
                    "{} has a frame with no value inside its valid range, so the whole frame is \
                     missing; if the range is wrong, switch it off with valid_range=False",
                    what()
                );
            });
        }
        if self.absent_elements.lock().values().any(|&count| count == self.frame_len as u64) {
            warnings.absence.call_once(|| {
                log::warn!(
                    "{} has frames with no stored chunk, which hold only its fill value",
                    what()
                );
            });
        }
    }

    fn frames_of(&self, copy: &StridedCopy) -> Range<usize> {
        let [first, last] = copy.target_ends().map(|element| element as usize / self.frame_len);
        first..last + 1
    }
}
