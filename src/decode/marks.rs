//! The marks by which the decoders tell that the valid range has left a frame without values.
//!
//! A frame may be decoded in many uploads. Each marks what it has seen, and the host adds them up.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::Unpacking;
use super::normalise::TargetRange;
use super::stored::Stored;

/// What has been seen of one frame. Each field is 0 or 1.
// The layout is shared with kernels/decode.cuh.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Mark {
    has_valid: u8,
    /// A value is missing only because it is outside the range. Once the frame has a valid value,
    /// a decoder need not set this.
    has_out_of_range: u8,
}

impl Mark {
    pub const VALID: Self = Self { has_valid: 1, has_out_of_range: 0 };

    pub fn add(&mut self, other: Self) {
        self.has_valid |= other.has_valid;
        self.has_out_of_range |= other.has_out_of_range;
    }

    /// Whether the frame has no value, but would have one without the range test.
    pub fn is_emptied_by_range(self) -> bool {
        self.has_valid == 0 && self.has_out_of_range != 0
    }
}

/// The marks of consecutive frames of a target. Later frames are not marked.
pub(crate) struct FrameMarks<'a> {
    pub marks: &'a mut [Mark],
    /// The element of the target at which the first frame starts.
    pub start: usize,
    pub frame_len: usize,
}

/// Marks the frames that the elements of `stored` go to, as `ranges` and `stride` say.
pub(super) fn mark_frames<S: Stored>(
    frames: &mut FrameMarks<'_>,
    unpacking: &Unpacking,
    stored: &[u64],
    ranges: &[TargetRange],
    stride: isize,
) {
    // The last frame is usually the last to get a value.
    if frames.marks.iter().rev().all(|mark| mark.has_valid != 0) {
        return;
    }
    let mut stored: &[S] = cast_slice(stored);
    for range in ranges {
        let mut position = range.first - frames.start;
        let mut remaining = range.len;
        while remaining > 0 {
            let offset_in_frame = position % frames.frame_len;
            let distance_to_edge =
                if stride < 0 { offset_in_frame } else { frames.frame_len - 1 - offset_in_frame };
            let count = (1 + distance_to_edge / stride.unsigned_abs().max(1)).min(remaining);
            let (in_frame, later) = stored.split_at(count);
            if let Some(mark) = frames.marks.get_mut(position / frames.frame_len)
                && mark.has_valid == 0
            {
                mark.add(mark_of(unpacking, in_frame));
            }
            stored = later;
            remaining -= count;
            position = position.wrapping_add_signed(count as isize * stride);
        }
    }
}

fn mark_of<S: Stored>(unpacking: &Unpacking, values: &[S]) -> Mark {
    let low = S::from_low_bits(unpacking.low);
    let high = S::from_low_bits(unpacking.high);
    let is_fill = |value: S| unpacking.missing.iter().any(|&bits| value == S::from_low_bits(bits));
    let mut mark = Mark::default();
    for &value in values.iter().filter(|&&value| !is_fill(value)) {
        // NaN passes neither test.
        if low <= value && value <= high {
            return Mark::VALID;
        }
        mark.has_out_of_range |= u8::from(value < low || value > high);
    }
    mark
}
