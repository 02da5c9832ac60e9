//! Patches: the parts of frames that a load fills, where whole frames are not needed.

use std::ops::Range;

use super::region::Region;
use crate::dataset::catalog::FileVariable;
use crate::decode::PerAxis;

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
}

/// Cuts one dimension of a frame into *cells*: runs of points that are read together, as those of one
/// chunk are. Returns the first point of each cell.
pub(super) fn cell_starts(file: &FileVariable, region: &Region, dimension: usize) -> Vec<usize> {
    // All stations are read together.
    let Some(axis) = region.kept_axes().nth(dimension) else { return vec![0] };
    let frame_axis = file.frame_axes()[axis];
    let variable = file.variable();
    let cell_len = match &variable.chunks {
        Some(chunk_shape) => chunk_shape[frame_axis.axis].max(1),
        None => {
            let inner_dimensions = variable.dimensions[frame_axis.axis + 1..].iter();
            let stride = inner_dimensions.map(|inner| inner.len).fold(1, usize::saturating_mul);
            MIN_PLAIN_CELL_ELEMENTS.div_ceil(stride.max(1))
        }
    };
    let stored_indices = file.stored_indices(frame_axis, &region.indices[axis]);
    let cells: Vec<usize> = stored_indices.iter().map(|index| index / cell_len).collect();
    (0..cells.len()).filter(|&point| point == 0 || cells[point] != cells[point - 1]).collect()
}
