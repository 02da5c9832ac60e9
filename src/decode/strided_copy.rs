//! Where a box of elements lies among stored bytes, and where it goes in a frame.
//!
//! A [`StridedCopy`] has any size and number of dimensions, and planning works with it. A [`Tile`]
//! is the fixed-size form that the decoders read.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::{SmallVec, smallvec};

const TILE_NDIM: usize = 4;
/// Keeps a tile's element numbers within 32 bits, where a GPU divides quickly.
const MAX_TILE_ELEMENTS: u64 = 1 << 30;

/// One value for each axis. Planning makes several such lists for each chunk, so up to four axes
/// take no allocation.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// One axis of a [`StridedCopy`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CopyAxis {
    pub count: u64,
    /// In bytes.
    pub source_stride: u64,
    /// In elements. Negative along an axis that is flipped.
    pub target_stride: i64,
}

/// A box of elements, never empty. Its axes are in the source's order, outermost first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StridedCopy {
    /// Where the first element starts, in bytes.
    pub source: u64,
    /// Where the first element goes, in elements.
    pub target: u64,
    axes: PerAxis<CopyAxis>,
}

/// A strided copy with 4 dimensions. Byte `k` of the element at index `i` lies at
/// `source + i · source_stride + k * plane_stride`, which covers plain and shuffled bytes alike.
// The layout is shared with kernels/decode.cuh.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tile {
    pub source: u64,
    pub target: u64,
    /// The distance between the bytes of one element: 1, or the element count of a shuffled chunk.
    pub plane_stride: u64,
    /// The first thread block of the launch that works on this tile.
    pub first_thread_block: u64,
    pub source_stride: [u64; TILE_NDIM],
    pub target_stride: [i64; TILE_NDIM],
    pub count: [u32; TILE_NDIM],
}

impl Tile {
    pub fn elements(&self) -> u64 {
        self.count.iter().map(|&count| u64::from(count)).product()
    }

    /// The lowest and the highest element of the target that the tile writes.
    pub fn target_ends(&self) -> [u64; 2] {
        let axes = self.count.iter().zip(self.target_stride);
        ends(self.target, axes.map(|(&count, stride)| i64::from(count - 1) * stride))
    }

    /// The same elements in a source of `bytes` bytes that is shuffled by `width`. That is the size
    /// of an element, or 1 for no shuffle.
    pub fn shuffled(self, width: usize, bytes: usize) -> Self {
        if width == 1 {
            return self;
        }
        let plane_stride = (bytes / width) as u64;
        let width = width as u64;
        let source_stride = self.source_stride.map(|stride| stride / width);
        Self { source: self.source / width, source_stride, plane_stride, ..self }
    }
}

/// The lowest and the highest position of a box that reaches from `first` by these `extents`.
fn ends(first: u64, extents: impl Iterator<Item = i64>) -> [u64; 2] {
    extents.fold([first; 2], |[low, high], extent| {
        [low.wrapping_add_signed(extent.min(0)), high.wrapping_add_signed(extent.max(0))]
    })
}

/// The strides of a dense, C-ordered array whose innermost stride is `unit`.
pub(crate) fn dense_strides(shape: &[usize], unit: u64) -> PerAxis<u64> {
    let mut strides: PerAxis<u64> = smallvec![unit; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as u64);
    }
    strides
}

/// As [`dense_strides`], for an array that has its axes in `order`, outermost first.
pub(crate) fn strides_in_order(shape: &[usize], order: &[usize], unit: u64) -> PerAxis<u64> {
    let stored_shape: PerAxis<usize> = order.iter().map(|&axis| shape[axis]).collect();
    let mut strides: PerAxis<u64> = smallvec![0; shape.len()];
    for (&axis, stride) in order.iter().zip(dense_strides(&stored_shape, unit)) {
        strides[axis] = stride;
    }
    strides
}

impl StridedCopy {
    /// Drops axes of length one, and merges neighbours that are contiguous in source and target.
    pub fn new(source: u64, target: u64, axes: impl IntoIterator<Item = CopyAxis>) -> Self {
        let mut merged = PerAxis::<CopyAxis>::new();
        for axis in axes.into_iter().filter(|axis| axis.count != 1) {
            match merged.last_mut() {
                Some(outer)
                    if outer.source_stride == axis.count * axis.source_stride
                        && outer.target_stride == axis.count as i64 * axis.target_stride =>
                {
                    *outer = CopyAxis { count: outer.count * axis.count, ..axis };
                }
                _ => merged.push(axis),
            }
        }
        Self { source, target, axes: merged }
    }

    pub fn elements(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// The lowest and the highest element of the target that the copy writes.
    pub fn target_ends(&self) -> [u64; 2] {
        let extents = self.axes.iter().map(|axis| (axis.count - 1) as i64 * axis.target_stride);
        ends(self.target, extents)
    }

    /// Bytes from the start of the first element to the end of the last, each `width` bytes long.
    pub fn span(&self, width: u64) -> u64 {
        width + self.axes.iter().map(|axis| (axis.count - 1) * axis.source_stride).sum::<u64>()
    }

    /// Counts the source in elements of `width` bytes, which is how a byte plane has them.
    pub fn count_source_in(&mut self, width: u64) {
        self.source /= width;
        self.axes.iter_mut().for_each(|axis| axis.source_stride /= width);
    }

    /// The elements that start within `range` of the source, as copies that count their source from
    /// the start of the range. The copy must be a box of a dense array.
    pub fn within(&self, range: Range<u64>) -> Vec<Self> {
        let last = self.source + self.span(0);
        if last < range.start || self.source >= range.end {
            return Vec::new();
        }
        if self.source >= range.start && last < range.end {
            return vec![Self { source: self.source - range.start, ..self.clone() }];
        }
        // Along the outermost axis some indices lie wholly within the range, and one at each end may cross it.
        let outer = self.axes[0];
        let indices_before = |byte: u64, first_byte: u64| {
            byte.saturating_sub(first_byte).div_ceil(outer.source_stride).min(outer.count)
        };
        let last_of_first_index = last - (outer.count - 1) * outer.source_stride;
        let start = indices_before(range.start, self.source);
        let end = indices_before(range.end, last_of_first_index).max(start);
        let parts = [start.saturating_sub(1)..start, start..end, end..outer.count.min(end + 1)];
        let part = |indices: Range<u64>| {
            let source = self.source + indices.start * outer.source_stride;
            let target =
                self.target.wrapping_add_signed(indices.start as i64 * outer.target_stride);
            let shortened = CopyAxis { count: indices.end - indices.start, ..outer };
            Self::new(source, target, [shortened].into_iter().chain(self.axes[1..].iter().copied()))
        };
        let parts = parts.into_iter().filter(|indices| !indices.is_empty());
        parts.flat_map(|indices| part(indices).within(range.clone())).collect()
    }

    /// Splits the copy into parts that span at most `max_span` source bytes (or one element), and
    /// skip at most `max_gap` bytes between two elements.
    pub fn split(&self, width: u64, max_span: u64, max_gap: u64) -> impl Iterator<Item = Self> {
        let mut span = width;
        self.split_by(move |axis| {
            let part_len = match axis.source_stride {
                0 => axis.count,
                stride if stride.saturating_sub(span) > max_gap => 1,
                stride => axis.count.min(1 + max_span.saturating_sub(span) / stride),
            };
            span += (part_len - 1) * axis.source_stride;
            part_len
        })
    }

    /// Splits the copy into parts that each fit one tile.
    pub fn tile_parts(&self) -> impl ExactSizeIterator<Item = Self> {
        let mut ndim = 0;
        let mut elements = 1;
        self.split_by(move |axis| {
            ndim += 1;
            let part_len =
                if ndim > TILE_NDIM { 1 } else { axis.count.min(MAX_TILE_ELEMENTS / elements) };
            elements *= part_len;
            part_len
        })
    }

    /// The same elements as tiles, with `base` added to the source.
    pub fn tiles(&self, base: u64, plane_stride: u64) -> impl ExactSizeIterator<Item = Tile> {
        self.tile_parts().map(move |part| {
            let mut tile = Tile {
                source: base + part.source,
                target: part.target,
                plane_stride,
                count: [1; TILE_NDIM],
                ..Tile::zeroed()
            };
            for (tile_axis, axis) in (TILE_NDIM - part.axes.len()..).zip(&part.axes) {
                tile.count[tile_axis] = axis.count as u32;
                tile.source_stride[tile_axis] = axis.source_stride;
                tile.target_stride[tile_axis] = axis.target_stride;
            }
            tile
        })
    }

    /// Calls `choose_len` for the length of a part along each axis, from the innermost outwards,
    /// until an axis is split. Along the axes outside that one, a part has length 1.
    fn split_by<F: FnMut(&CopyAxis) -> u64>(
        &self,
        mut choose_len: F,
    ) -> impl ExactSizeIterator<Item = Self> + use<'_, F> {
        let mut part_shape: PerAxis<u64> = smallvec![1; self.axes.len()];
        for (axis, part_len) in self.axes.iter().zip(&mut part_shape).rev() {
            *part_len = choose_len(axis);
            if *part_len < axis.count {
                break;
            }
        }
        let parts_per_axis = self
            .axes
            .iter()
            .zip(&part_shape)
            .map(|(axis, &part_len)| axis.count.div_ceil(part_len));
        let part_count: u64 = parts_per_axis.product();
        (0..part_count as usize).map(move |number| self.part(number as u64, &part_shape))
    }

    /// The part with this number, in C order, when the copy is split into parts of `part_shape`.
    fn part(&self, mut number: u64, part_shape: &[u64]) -> Self {
        let Self { mut source, mut target, mut axes } = self.clone();
        for (axis, &part_len) in axes.iter_mut().zip(part_shape).rev() {
            let parts_along_axis = axis.count.div_ceil(part_len);
            let start = number % parts_along_axis * part_len;
            number /= parts_along_axis;
            source += start * axis.source_stride;
            target = target.wrapping_add_signed(start as i64 * axis.target_stride);
            axis.count = part_len.min(axis.count - start);
        }
        Self::new(source, target, axes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Every (source, target) pair of a box, in order.
    fn pairs(source: u64, target: u64, axes: &[CopyAxis]) -> Vec<(u64, u64)> {
        let Some((outer, inner)) = axes.split_first() else { return vec![(source, target)] };
        (0..outer.count)
            .flat_map(|i| {
                let target = target.wrapping_add_signed(i as i64 * outer.target_stride);
                pairs(source + i * outer.source_stride, target, inner)
            })
            .collect()
    }

    /// An axis of a box inside larger source and target arrays.
    #[derive(Debug)]
    struct PaddedAxis {
        count: usize,
        source_len: usize,
        target_len: usize,
        /// 1, or -1 if the axis is flipped.
        direction: i64,
    }

    /// Boxes of 4-byte elements, cut out of larger arrays, with some axes flipped.
    fn boxes() -> impl Strategy<Value = Vec<CopyAxis>> {
        let axis = (1..4usize, 0..2usize, 0..2usize, prop::sample::select(&[1, 1, -1][..]))
            .prop_map(|(count, source_padding, target_padding, direction)| PaddedAxis {
                count,
                source_len: count + source_padding,
                target_len: count + target_padding,
                direction,
            });
        prop::collection::vec(axis, 0..7).prop_map(|axes| {
            let source_shape: Vec<_> = axes.iter().map(|axis| axis.source_len).collect();
            let target_shape: Vec<_> = axes.iter().map(|axis| axis.target_len).collect();
            let source_strides = dense_strides(&source_shape, 4);
            let target_strides = dense_strides(&target_shape, 1);
            let copy_axis = |(i, axis): (usize, &PaddedAxis)| CopyAxis {
                count: axis.count as u64,
                source_stride: source_strides[i],
                target_stride: target_strides[i] as i64 * axis.direction,
            };
            axes.iter().enumerate().map(copy_axis).collect()
        })
    }

    proptest! {
        #[test]
        fn parts_hold_each_element_once(axes in boxes(), max_span in 4..300u64, gap in 0..40u64) {
            let mut found = Vec::new();
            for part in StridedCopy::new(8, 3, axes.clone()).split(4, max_span, gap) {
                let part_pairs = pairs(part.source, part.target, &part.axes);
                prop_assert!(part.span(4) <= max_span);
                prop_assert!(part_pairs.windows(2).all(|pair| pair[1].0 - pair[0].0 - 4 <= gap));
                found.extend(part_pairs);
            }
            prop_assert_eq!(found, pairs(8, 3, &axes));
        }

        #[test]
        fn ranges_of_the_source_divide_the_elements_between_them(axes in boxes(), elements in 1..40u64) {
            let copy = StridedCopy::new(8, 3, axes.clone());
            let mut found = Vec::new();
            for start in (0..copy.source + copy.span(4)).step_by(4 * elements as usize) {
                for part in copy.within(start..start + 4 * elements) {
                    prop_assert!(part.source + part.span(4) <= 4 * elements);
                    found.extend(pairs(start + part.source, part.target, &part.axes));
                }
            }
            prop_assert_eq!(found, pairs(8, 3, &axes));
        }

        #[test]
        fn tiles_hold_each_element_once(axes in boxes()) {
            let found: Vec<_> = StridedCopy::new(8, 3, axes.clone()).tiles(100, 1).flat_map(|tile| {
                let axes: [_; TILE_NDIM] = std::array::from_fn(|axis| CopyAxis {
                    count: tile.count[axis].into(),
                    source_stride: tile.source_stride[axis],
                    target_stride: tile.target_stride[axis],
                });
                pairs(tile.source, tile.target, &axes)
            }).collect();
            prop_assert_eq!(found, pairs(108, 3, &axes));
        }
    }

    #[test]
    fn a_fill_of_billions_of_elements_becomes_several_tiles() {
        let fill = StridedCopy::new(
            0,
            0,
            [CopyAxis { count: 5 << 30, source_stride: 0, target_stride: 1 }],
        );
        let targets: Vec<_> = fill.tiles(0, 1).map(|tile| (tile.target, tile.elements())).collect();
        assert_eq!(targets, (0..5).map(|i| (i << 30, 1 << 30)).collect::<Vec<_>>());
    }
}
