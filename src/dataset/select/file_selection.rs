//! The elements that one file contributes to one channel of a load.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::dataset::catalog::FileVariable;
use crate::decode::Decoding;
use crate::format::{CoalescedAxis, FileMetadata, OpenFile};
use crate::layout::{Route, Selection, Variable};

#[derive(Clone)]
pub(crate) struct FileSelection {
    /// The file's number among the channel's files.
    pub file_number: usize,
    pub decoding: Arc<Decoding>,
    /// Their targets are counted from the first frame of the channel in this load.
    pub boxes: Vec<Selection>,
    /// The frames of the load that the boxes fill.
    pub frames: Range<usize>,
    /// If there is such an axis, the boxes have only its first index.
    pub coalesced: Option<CoalescedAxis>,
    /// If not, inflating may stop after the last wanted element of a chunk.
    pub verifies_checksums: bool,
    /// Whether a frame that has no stored chunk counts as bad.
    pub skips_absent: bool,
    pub(super) source: FileVariable,
}

impl FileSelection {
    /// The same elements, in the variable that stores them. Slices of one array then share its chunks.
    pub(super) fn into_stored(mut self) -> Self {
        if let Route::Slice(slice) = self.variable().route {
            self.boxes.iter_mut().for_each(|part| part.insert_axis(slice.axis, slice.index));
            if let Some(coalesced) =
                self.coalesced.as_mut().filter(|other| other.axis >= slice.axis)
            {
                coalesced.axis += 1;
            }
            self.source = FileVariable::new(&self.source.scanned, slice.variable_index);
        }
        self
    }

    pub fn file(&self) -> &Arc<FileMetadata> {
        &self.source.scanned.metadata
    }

    pub fn variable(&self) -> &Variable {
        self.source.variable()
    }

    /// The variable's position in the file's header.
    pub fn variable_index(&self) -> usize {
        self.source.index
    }

    /// Refuses the open file unless it holds what was scanned, perhaps with steps appended.
    pub fn check_unchanged(&self, open: &OpenFile) -> Result<()> {
        self.source.scanned.check_unchanged(open)
    }

    /// The boxes of all elements that may have to be read.
    pub fn boxes_to_read(&self) -> Cow<'_, [Selection]> {
        let Some(coalesced) = &self.coalesced else { return Cow::Borrowed(&self.boxes) };
        let len = self.variable().dimensions[coalesced.axis].len;
        Cow::Owned(coalesced.widen(&self.boxes, len))
    }

    pub fn elements(&self) -> u64 {
        self.boxes.iter().map(Selection::elements).sum()
    }
}
