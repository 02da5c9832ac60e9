//! Where a box of elements lies among stored bytes, and where it goes in a frame.
//!
//! A [`StridedCopy`] has any rank and size, and is what planning works with. A [`Tile`] is the
//! fixed-size form that the decoders read.

use bytemuck::{Pod, Zeroable};

const TILE_RANK: usize = 4;
/// Keeps a tile's element numbers within 32 bits, where a GPU divides quickly.
const TILE_ELEMENTS: u64 = 1 << 30;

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
    axes: Vec<CopyAxis>,
}

/// A block of rank 4. Byte `k` of the element at index `i` lies at
/// `source + i · source_stride + k * plane`, which covers plain and shuffled bytes alike.
// The layout is shared with kernels/decode.cuh.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tile {
    pub source: u64,
    pub target: u64,
    /// 1, or the number of elements in a shuffled chunk.
    pub plane: u64,
    /// The first thread block of the launch that works on this tile.
    pub first_group: u64,
    pub source_stride: [u64; TILE_RANK],
    pub target_stride: [i64; TILE_RANK],
    pub count: [u32; TILE_RANK],
}

impl Tile {
    pub fn elements(&self) -> u64 {
        self.count.iter().map(|&count| u64::from(count)).product()
    }

    /// The same elements, once the `bytes` that they lie in are shuffled by `width`: their own, or 1.
    pub fn shuffled(self, width: usize, bytes: usize) -> Self {
        if width == 1 {
            return self;
        }
        let (width, plane) = (width as u64, (bytes / width) as u64);
        let source_stride = self.source_stride.map(|stride| stride / width);
        Self { source: self.source / width, source_stride, plane, ..self }
    }
}

/// The strides of a dense, C-ordered array whose innermost stride is `unit`.
pub(crate) fn dense_strides(shape: &[usize], unit: u64) -> Vec<u64> {
    let mut strides = vec![unit; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as u64);
    }
    strides
}

impl StridedCopy {
    /// Drops axes of length one, and joins neighbours that run on in both source and target.
    pub fn new(source: u64, target: u64, axes: impl IntoIterator<Item = CopyAxis>) -> Self {
        let mut joined: Vec<CopyAxis> = Vec::new();
        for axis in axes.into_iter().filter(|axis| axis.count != 1) {
            match joined.last_mut() {
                Some(outer)
                    if outer.source_stride == axis.count * axis.source_stride
                        && outer.target_stride == axis.count as i64 * axis.target_stride =>
                {
                    *outer = CopyAxis { count: outer.count * axis.count, ..axis };
                }
                _ => joined.push(axis),
            }
        }
        Self { source, target, axes: joined }
    }

    pub fn elements(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// The lowest and the highest element of the target that it writes.
    pub fn target_ends(&self) -> [u64; 2] {
        let reaches = self.axes.iter().map(|axis| (axis.count - 1) as i64 * axis.target_stride);
        reaches.fold([self.target; 2], |[low, high], reach| {
            [low.wrapping_add_signed(reach.min(0)), high.wrapping_add_signed(reach.max(0))]
        })
    }

    /// Bytes from the start of the first element to the end of the last, each `width` bytes long.
    pub fn span(&self, width: u64) -> u64 {
        width + self.axes.iter().map(|axis| (axis.count - 1) * axis.source_stride).sum::<u64>()
    }

    /// Cuts the block into parts that span at most `max_span` bytes (or one element), and hold no
    /// unused stretch longer than `max_gap`.
    pub fn split(&self, width: u64, max_span: u64, max_gap: u64) -> impl Iterator<Item = Self> {
        let mut span = width;
        self.cut(move |axis| {
            let take = match axis.source_stride {
                0 => axis.count,
                stride if stride.saturating_sub(span) > max_gap => 1,
                stride => axis.count.min(1 + max_span.saturating_sub(span) / stride),
            };
            span += (take - 1) * axis.source_stride;
            take
        })
    }

    /// Cuts the block into parts that are one tile each.
    pub fn tile_parts(&self) -> impl ExactSizeIterator<Item = Self> {
        let (mut rank, mut elements) = (0, 1);
        self.cut(move |axis| {
            rank += 1;
            let take = if rank > TILE_RANK { 1 } else { axis.count.min(TILE_ELEMENTS / elements) };
            elements *= take;
            take
        })
    }

    /// The same elements as tiles, with `base` added to the source.
    pub fn tiles(&self, base: u64, plane: u64) -> impl ExactSizeIterator<Item = Tile> {
        self.tile_parts().map(move |part| {
            let (source, target) = (base + part.source, part.target);
            let mut tile = Tile { source, target, plane, count: [1; TILE_RANK], ..Tile::zeroed() };
            for (at, axis) in (TILE_RANK - part.axes.len()..).zip(&part.axes) {
                tile.count[at] = axis.count as u32;
                tile.source_stride[at] = axis.source_stride;
                tile.target_stride[at] = axis.target_stride;
            }
            tile
        })
    }

    /// Asks `take` how much of each axis a part holds, from the innermost outwards, until one is
    /// not taken whole. Parts hold one index of every axis outside that one.
    fn cut<F: FnMut(&CopyAxis) -> u64>(
        &self,
        mut take: F,
    ) -> impl ExactSizeIterator<Item = Self> + use<'_, F> {
        let mut takes = vec![1; self.axes.len()];
        for (axis, taken) in self.axes.iter().zip(&mut takes).rev() {
            *taken = take(axis);
            if *taken < axis.count {
                break;
            }
        }
        let parts: u64 = self.axes.iter().zip(&takes).map(|(a, &t)| a.count.div_ceil(t)).product();
        (0..parts as usize).map(move |number| {
            let mut number = number as u64;
            let (mut source, mut target, mut axes) = (self.source, self.target, self.axes.clone());
            for (axis, &take) in axes.iter_mut().zip(&takes).rev() {
                let along = axis.count.div_ceil(take);
                let start = number % along * take;
                number /= along;
                source += start * axis.source_stride;
                target = target.wrapping_add_signed(start as i64 * axis.target_stride);
                axis.count = take.min(axis.count - start);
            }
            Self::new(source, target, axes)
        })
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

    /// Boxes of 4-byte elements, cut out of larger arrays, with some axes flipped.
    fn boxes() -> impl Strategy<Value = Vec<CopyAxis>> {
        let axis = (1..4usize, 0..2usize, 0..2usize, prop::sample::select(&[1, 1, -1][..]));
        prop::collection::vec(axis, 0..7).prop_map(|axes| {
            let sources = dense_strides(&axes.iter().map(|a| a.0 + a.1).collect::<Vec<_>>(), 4);
            let targets = dense_strides(&axes.iter().map(|a| a.0 + a.2).collect::<Vec<_>>(), 1);
            (0..axes.len())
                .map(|at| CopyAxis {
                    count: axes[at].0 as u64,
                    source_stride: sources[at],
                    target_stride: targets[at] as i64 * axes[at].3,
                })
                .collect()
        })
    }

    proptest! {
        #[test]
        fn parts_hold_each_element_once(axes in boxes(), max_span in 4..300u64, gap in 0..40u64) {
            let mut found = Vec::new();
            for part in StridedCopy::new(8, 3, axes.clone()).split(4, max_span, gap) {
                let own = pairs(part.source, part.target, &part.axes);
                prop_assert!(part.span(4) <= max_span);
                prop_assert!(own.windows(2).all(|pair| pair[1].0 - pair[0].0 - 4 <= gap));
                found.extend(own);
            }
            prop_assert_eq!(found, pairs(8, 3, &axes));
        }

        #[test]
        fn tiles_hold_each_element_once(axes in boxes()) {
            let found: Vec<_> = StridedCopy::new(8, 3, axes.clone()).tiles(100, 1).flat_map(|tile| {
                let axes: [_; TILE_RANK] = std::array::from_fn(|at| CopyAxis {
                    count: tile.count[at].into(),
                    source_stride: tile.source_stride[at],
                    target_stride: tile.target_stride[at],
                });
                pairs(tile.source, tile.target, &axes)
            }).collect();
            prop_assert_eq!(found, pairs(108, 3, &axes));
        }
    }

    #[test]
    fn a_fill_of_billions_of_elements_becomes_several_tiles() {
        let block = StridedCopy::new(
            0,
            0,
            [CopyAxis { count: 5 << 30, source_stride: 0, target_stride: 1 }],
        );
        let targets: Vec<_> =
            block.tiles(0, 1).map(|tile| (tile.target, tile.elements())).collect();
        assert_eq!(targets, (0..5).map(|i| (i << 30, 1 << 30)).collect::<Vec<_>>());
    }
}
