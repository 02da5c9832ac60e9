//! Patches: the parts of frames that a load fills, where whole frames are not needed.

use std::ops::Range;

use crate::dataset::catalog::FileVariable;
use crate::decode::PerAxis;
use crate::layout::Indices;

/// An uncompressed frame is read in stretches of at least this many elements.
const MIN_PLAIN_CELL_ELEMENTS: usize = 1 << 14;

/// A box of one frame of a load. It is written where it would lie in the whole frame.
pub(crate) struct Patch {
    /// The frame's position in the load.
    pub frame: usize,
    /// The points along each dimension of the frame.
    pub points: PerAxis<Range<usize>>,
}

impl Patch {
    pub fn elements(&self) -> usize {
        self.points.iter().map(ExactSizeIterator::len).product()
    }

    /// The indices that the patch keeps of a channel's `region`.
    pub(super) fn of_region(&self, region: &[Indices]) -> PerAxis<Indices> {
        let keep = |(indices, points): (&Indices, &Range<usize>)| match points.len() {
            len if len == indices.len() => indices.clone(),
            len => indices.iter().skip(points.start).take(len).collect(),
        };
        region.iter().zip(&self.points).map(keep).collect()
    }
}

/// Cuts one dimension of a frame into *cells*: runs of points that are read together, as those of one
/// chunk are. Returns the first point of each cell.
pub(super) fn cell_starts(file: &FileVariable, region: &[Indices], dimension: usize) -> Vec<usize> {
    let frame_axis = file.frame_axes()[dimension];
    let variable = file.variable();
    let cell_len = match &variable.chunks {
        Some(chunk_shape) => chunk_shape[frame_axis.axis].max(1),
        None => {
            let inner_dimensions = variable.dimensions[frame_axis.axis + 1..].iter();
            let stride = inner_dimensions.map(|inner| inner.len).fold(1, usize::saturating_mul);
            MIN_PLAIN_CELL_ELEMENTS.div_ceil(stride.max(1))
        }
    };
    let stored_indices = file.stored_indices(frame_axis, &region[dimension]);
    let cells: Vec<usize> = stored_indices.iter().map(|index| index / cell_len).collect();
    (0..cells.len()).filter(|&point| point == 0 || cells[point] != cells[point - 1]).collect()
}
