//! What the decode kernel reports about the values of one launch. It is all zeros before the launch.
//!
//! ```text
//! | overflow flag | a mark for each frame, if the variable has a valid range |
//! ```

use std::ops::Range;

use bytemuck::cast_slice;

use crate::decode::{Decoding, Mark, Tile};

pub(super) const FLAG_BYTES: usize = 8;
/// Bounds the marks of one upload, whose launches have equal shares. Frames beyond these are taken to have
/// valid values.
const MAX_MARKS: usize = 2048;
/// Of an upload with one launch.
pub(super) const MAX_FINDINGS_BYTES: usize = FLAG_BYTES + MAX_MARKS * size_of::<Mark>();

/// Which frames a launch's findings are about.
#[derive(Default)]
pub(crate) struct FindingsLayout {
    /// From the first frame that the launch writes to, to the last. Empty without a valid range.
    pub frames: Range<usize>,
    pub frame_len: usize,
    mark_count: usize,
}

impl FindingsLayout {
    /// For one of the `launches` of an upload.
    pub fn new(decoding: &Decoding, tiles: &[Tile], frame_len: usize, launches: usize) -> Self {
        if !decoding.has_range() {
            return Self::default();
        }
        let ends = tiles.iter().flat_map(Tile::target_ends);
        let frames = ends.map(|element| element as usize / frame_len);
        let bounds = frames.clone().min().zip(frames.max());
        let frames = bounds.map_or(0..0, |(first, last)| first..last + 1);
        Self { mark_count: frames.len().min(MAX_MARKS / launches), frames, frame_len }
    }

    /// The most bytes that the findings of an upload with up to `launches` launches take.
    pub fn max_bytes(decoding: &Decoding, launches: usize) -> usize {
        let first_launch = if decoding.has_range() { MAX_FINDINGS_BYTES } else { FLAG_BYTES };
        // Each further launch adds a flag, and the padding of its marks.
        first_launch + launches.saturating_sub(1) * 2 * FLAG_BYTES
    }

    pub fn mark_count(&self) -> usize {
        self.mark_count
    }

    /// A multiple of 8, so that what follows is aligned.
    pub fn bytes(&self) -> usize {
        FLAG_BYTES + (self.mark_count() * size_of::<Mark>()).next_multiple_of(8)
    }

    /// The findings at the start of `bytes`.
    pub fn read<'a>(&self, bytes: &'a [u8]) -> Findings<'a> {
        let (flag, marks) = bytes[..self.bytes()].split_at(FLAG_BYTES);
        Findings {
            has_overflowed: flag != [0; FLAG_BYTES],
            frames: self.frames.clone(),
            marks: &cast_slice(marks)[..self.mark_count()],
        }
    }
}

pub(crate) struct Findings<'a> {
    /// Whether a value was too large for the output type.
    pub has_overflowed: bool,
    pub frames: Range<usize>,
    marks: &'a [Mark],
}

impl Findings<'_> {
    /// One for each of `frames`.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.marks.iter().copied().chain(std::iter::repeat(Mark::VALID)).take(self.frames.len())
    }
}
