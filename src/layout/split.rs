//! Splits a selection of very many chunks into parts, because planning takes memory for each chunk.

use std::collections::BTreeSet;
use std::ops::Range;

use super::chunk_index::Corner;
use super::selection::Selection;

/// An upper bound on the chunks that `boxes` touch. Boxes may share chunks, and the box around them all
/// may hold many that no box touches; so this is the lesser of the two counts.
pub(crate) fn chunk_count(boxes: &[Selection], chunk_shape: &[usize]) -> u64 {
    let by_boxes = boxes.iter().map(|part| part.chunks(chunk_shape)).fold(0, u64::saturating_add);
    let around = chunk_ranges(boxes, chunk_shape).map(|range| range.len() as u64);
    by_boxes.min(around.fold(1, u64::saturating_mul))
}

/// Parts of `boxes` that each touch at most `max_chunks` chunks, in the order of the chunks' corners.
/// No two parts touch the same chunk.
pub(crate) fn split_by_chunks(
    boxes: Vec<Selection>,
    chunk_shape: &[usize],
    max_chunks: u64,
) -> Vec<Vec<Selection>> {
    let outermost =
        chunk_ranges(&boxes, chunk_shape).enumerate().find(|(_, range)| range.len() > 1);
    let Some((axis, chunks)) = outermost.filter(|_| chunk_count(&boxes, chunk_shape) > max_chunks)
    else {
        return vec![boxes];
    };
    let middle = chunks.start.midpoint(chunks.end) * chunk_shape[axis];
    let split_half = |range: Range<usize>| {
        let mut half = boxes.clone();
        half.iter_mut().for_each(|part| part.restrict(axis, range.clone()));
        half.retain(|part| part.elements() > 0);
        split_by_chunks(half, chunk_shape, max_chunks)
    };
    [0..middle, middle..usize::MAX].into_iter().flat_map(split_half).collect()
}

/// Along each axis, the numbers of the chunks from the first that `boxes` touch to the last.
pub(crate) fn chunk_ranges(
    boxes: &[Selection],
    chunk_shape: &[usize],
) -> impl Iterator<Item = Range<usize>> {
    let axes = Selection::bounding_box(boxes).into_iter().zip(chunk_shape);
    axes.map(|(range, &len)| range.start / len..range.end.div_ceil(len))
}

/// The corners of the chunks that hold elements of `boxes`.
pub(crate) fn touched_corners(boxes: &[Selection], chunk_shape: &[usize]) -> BTreeSet<Corner> {
    let mut corners = BTreeSet::new();
    for part in boxes.iter().filter(|part| part.elements() > 0) {
        part.for_each_cell(chunk_shape, &mut |cell| {
            let axes = cell.slices.iter().zip(chunk_shape);
            corners.insert(axes.map(|(slice, len)| slice.start / len * len).collect());
        });
    }
    corners
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;
    use crate::layout::Indices;

    /// The index of each element of two-dimensional boxes, by its target.
    fn elements(boxes: &[Selection]) -> Vec<(i64, [usize; 2])> {
        let mut elements = Vec::new();
        for Selection { slices, target_strides, target } in boxes {
            for row in 0..slices[0].count {
                for column in 0..slices[1].count {
                    let offset = row as i64 * target_strides[0] + column as i64 * target_strides[1];
                    let index = [slices[0].index(row), slices[1].index(column)];
                    elements.push((*target as i64 + offset, index));
                }
            }
        }
        elements.sort_unstable();
        elements
    }

    proptest! {
        #[test]
        fn parts_hold_each_element_once_and_share_no_chunk(
            indices in prop::array::uniform2(prop::collection::vec(0..20usize, 1..12)),
            chunk_shape in prop::array::uniform2(1..5usize),
            max_chunks in 1..9u64,
        ) {
            let indices = indices.map(Indices::from_iter);
            let boxes = Selection::all(&indices.each_ref().map(Indices::len)).boxes(&indices);
            let parts = split_by_chunks(boxes.clone(), &chunk_shape, max_chunks);
            prop_assert_eq!(elements(&parts.concat()), elements(&boxes));
            let mut part_of_chunk = BTreeMap::new();
            for (number, part) in parts.iter().enumerate() {
                let chunk_of = |(_, [row, column]): (i64, [usize; 2])| [row / chunk_shape[0], column / chunk_shape[1]];
                let chunks: BTreeSet<[usize; 2]> = elements(part).into_iter().map(chunk_of).collect();
                prop_assert!((1..=max_chunks).contains(&(chunks.len() as u64)));
                prop_assert!(chunks.into_iter().all(|chunk| part_of_chunk.insert(chunk, number).is_none()));
            }
        }
    }
}
