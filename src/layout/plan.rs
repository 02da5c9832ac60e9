//! Planning: a pure function from a variable's layout and a selection to the pieces to fetch.

use std::collections::HashMap;

use super::piece::{Fetch, MAX_GAP, Piece, coalesce};
use super::selection::Selection;
use crate::codec::CodecChain;
use crate::decode::{CopyAxis, StridedCopy, dense_strides};

/// libhdf5 takes kilobytes of memory for each chunk of a read, however small.
const CHUNKS_IN_A_HYPERSLAB: usize = 1024;

/// Chunks by the index of their first element, and sorted by it.
pub(crate) type ChunkTable = Vec<(Vec<usize>, StoredChunk)>;

/// How a variable is stored.
pub(crate) struct Layout {
    /// Bytes per element.
    pub width: usize,
    /// Beyond this, elements read as `fill`.
    pub extent: Vec<usize>,
    /// One element, in the stored byte order.
    pub fill: Vec<u8>,
    pub storage: Storage,
}

pub(crate) enum Storage {
    /// In the file from `offset` on; strides are in bytes.
    Strided { offset: u64, strides: Vec<u64> },
    /// In the header.
    Inline(Vec<u8>),
    /// Never written: every element is this one.
    Constant(Vec<u8>),
    Chunked {
        shape: Vec<usize>,
        codecs: CodecChain,
        table: ChunkTable,
        /// Every element of a chunk that is not in the table.
        unwritten: Vec<u8>,
    },
    /// Behind libnetcdf, which is best asked for whole chunks of this shape.
    Library { chunks: Option<Vec<usize>> },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct StoredChunk {
    pub offset: u64,
    pub len: usize,
    /// Bit `i` is set if filter `i` was left out for this chunk.
    pub skipped: u32,
}

/// Pieces that hold each element of `boxes` once, in the file's order. Only a chunk or inline data
/// exceeds `max_bytes`, and a chunk that several boxes touch is one piece.
pub(crate) fn plan(layout: &Layout, boxes: &[Selection], max_bytes: usize) -> Vec<Piece> {
    let mut planner = Planner {
        width: layout.width as u64,
        max_bytes: max_bytes as u64,
        pieces: Vec::new(),
        chunks: (boxes.len() > 1).then(HashMap::new),
    };
    for selection in boxes {
        let mut stored = selection.clone();
        for (axis, &extent) in layout.extent.iter().enumerate() {
            let mut beyond = stored.clone();
            beyond.narrow(axis, extent..usize::MAX);
            if beyond.elements() > 0 {
                planner.constant(&beyond, &layout.fill);
            }
            stored.narrow(axis, 0..extent);
        }
        if stored.elements() > 0 {
            planner.stored(layout, &stored);
        }
    }
    coalesce(&mut planner.pieces, max_bytes);
    planner.pieces
}

struct Planner {
    width: u64,
    max_bytes: u64,
    pieces: Vec<Piece>,
    /// The piece of each chunk so far, where a chunk can come up again.
    chunks: Option<HashMap<Vec<usize>, usize>>,
}

impl Planner {
    fn stored(&mut self, layout: &Layout, selection: &Selection) {
        let origin = vec![0; selection.slices.len()];
        match &layout.storage {
            Storage::Strided { offset, strides } => {
                self.ranges(*offset, &block(selection, &origin, strides))
            }
            Storage::Constant(element) => self.constant(selection, element),
            Storage::Inline(bytes) => {
                let strides = dense_strides(&layout.extent, self.width);
                self.given(block(selection, &origin, &strides), bytes);
            }
            Storage::Chunked { shape, codecs: filters, table, unwritten } => {
                for_each_chunk(selection, shape, table, 0, &mut |part, found| match found {
                    Some((corner, chunk)) => self.chunk(part, corner, shape, filters, *chunk),
                    None => self.constant(part, unwritten),
                });
            }
            Storage::Library { chunks } => {
                let cell = match chunks {
                    Some(chunks) => self.hyperslab_shape(selection, chunks, CHUNKS_IN_A_HYPERSLAB),
                    None => self.hyperslab_shape(selection, &vec![1; origin.len()], usize::MAX),
                };
                for_each_cell(selection, &cell, 0, &mut |part| self.hyperslab(part));
            }
        }
    }

    fn constant(&mut self, selection: &Selection, element: &[u8]) {
        let rank = selection.slices.len();
        self.given(block(selection, &vec![0; rank], &vec![0; rank]), element);
    }

    fn given(&mut self, block: StridedCopy, bytes: &[u8]) {
        self.pieces.push(Piece::plain(Fetch::Given(bytes.to_vec()), bytes.len(), block));
    }

    fn ranges(&mut self, offset: u64, block: &StridedCopy) {
        for mut block in block.split(self.width, self.max_bytes, MAX_GAP) {
            let fetch = Fetch::Range { offset: offset + std::mem::take(&mut block.source) };
            self.pieces.push(Piece::plain(fetch, block.span(self.width) as usize, block));
        }
    }

    fn chunk(
        &mut self,
        part: &Selection,
        corner: &[usize],
        shape: &[usize],
        filters: &CodecChain,
        chunk: StoredChunk,
    ) {
        let mut filters = filters.without(chunk.skipped);
        if filters.is_empty() {
            return self
                .ranges(chunk.offset, &block(part, corner, &dense_strides(shape, self.width)));
        }
        let elements: usize = shape.iter().product();
        // A shuffle that is undone last is left to the decoder.
        let (unit, plane) = match filters.after_shuffle(self.width as usize) {
            Some(rest) => {
                filters = rest;
                (1, elements as u64)
            }
            None => (self.width, 1),
        };
        let fetch = match filters.is_empty() {
            true => Fetch::Range { offset: chunk.offset },
            false => Fetch::Chunk { offset: chunk.offset, len: chunk.len, filters },
        };
        let block = block(part, corner, &dense_strides(shape, unit));
        let next = self.pieces.len();
        let at =
            self.chunks.as_mut().map_or(next, |known| *known.entry(corner.into()).or_insert(next));
        let bytes = elements * self.width as usize;
        match self.pieces.get_mut(at) {
            Some(piece) => piece.blocks.push(block),
            None => self.pieces.push(Piece { fetch, bytes, blocks: vec![block], plane }),
        }
    }

    /// As many whole chunks as fit a piece, up to `most`, without reading skipped ones between them.
    fn hyperslab_shape(
        &self,
        selection: &Selection,
        chunks: &[usize],
        mut most: usize,
    ) -> Vec<usize> {
        let mut cell = chunks.to_vec();
        for (axis, slice) in selection.slices.iter().enumerate().rev() {
            if slice.stride > chunks[axis] && axis + 1 < chunks.len() {
                break;
            }
            let bytes =
                cell.iter().fold(self.width, |bytes, &len| bytes.saturating_mul(len as u64));
            let wanted = slice.bounds().end.div_ceil(chunks[axis]);
            let taken = wanted.min((self.max_bytes / bytes) as usize).min(most).max(1);
            cell[axis] *= taken;
            most /= taken;
            if taken < wanted {
                break;
            }
        }
        cell
    }

    fn hyperslab(&mut self, part: &Selection) {
        let ranges: Vec<_> = part.slices.iter().map(|slice| slice.bounds()).collect();
        let (corner, shape): (Vec<_>, Vec<_>) = ranges.iter().map(|r| (r.start, r.len())).unzip();
        let block = block(part, &corner, &dense_strides(&shape, self.width));
        let bytes = shape.iter().product::<usize>() * self.width as usize;
        self.pieces.push(Piece::plain(Fetch::Hyperslab(ranges), bytes, block));
    }
}

/// The selection within an array that starts at index `corner`.
fn block(selection: &Selection, corner: &[usize], strides: &[u64]) -> StridedCopy {
    let slices = || selection.slices.iter().zip(strides);
    let source = slices().zip(corner).map(|((s, stride), at)| (s.start - at) as u64 * stride).sum();
    let axes =
        slices().zip(&selection.target_strides).map(|((slice, stride), &target_stride)| CopyAxis {
            count: slice.count as u64,
            source_stride: slice.stride as u64 * stride,
            target_stride,
        });
    StridedCopy::new(source, selection.target, axes)
}

/// Visits the part of `selection` in each chunk of `table`, and the stretches between those. So what
/// was never written takes few pieces, however many chunks it would fill. Up to `axis`, the selection
/// and all chunks of the table lie in one cell of the grid.
fn for_each_chunk(
    selection: &Selection,
    shape: &[usize],
    mut table: &[(Vec<usize>, StoredChunk)],
    axis: usize,
    visit: &mut impl FnMut(&Selection, Option<&(Vec<usize>, StoredChunk)>),
) {
    let Some(&len) = shape.get(axis).filter(|_| !table.is_empty()) else {
        return visit(selection, table.first());
    };
    let slice = selection.slices[axis];
    let mut position = 0;
    while position < slice.count {
        let start = slice.index(position) / len * len;
        table = &table[table.partition_point(|(corner, _)| corner[axis] < start)..];
        let here = &table[..table.partition_point(|(corner, _)| corner[axis] == start)];
        let next = table.first().map_or(usize::MAX, |(corner, _)| corner[axis]);
        let mut part = selection.clone();
        part.narrow(axis, start..next.max(start + len));
        position += part.slices[axis].count;
        for_each_chunk(&part, shape, here, axis + 1, visit);
    }
}

/// Visits the part of `selection` in each cell that it touches, of a grid from `axis` inwards.
fn for_each_cell(
    selection: &Selection,
    cell: &[usize],
    axis: usize,
    visit: &mut impl FnMut(&Selection),
) {
    let Some(&len) = cell.get(axis) else { return visit(selection) };
    let slice = selection.slices[axis];
    let mut position = 0;
    while position < slice.count {
        let start = slice.index(position) / len * len;
        let mut part = selection.clone();
        part.narrow(axis, start..start + len);
        position += part.slices[axis].count;
        for_each_cell(&part, cell, axis + 1, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Codec;
    use crate::layout::Slice;

    fn floats(extent: &[usize], storage: Storage) -> Layout {
        Layout { width: 4, extent: extent.to_vec(), fill: vec![9; 4], storage }
    }

    fn fetches(layout: &Layout, selection: &Selection, max_bytes: usize) -> Vec<(Fetch, usize)> {
        plan(layout, std::slice::from_ref(selection), max_bytes)
            .into_iter()
            .map(|piece| (piece.fetch, piece.bytes))
            .collect()
    }

    #[test]
    fn contiguous_data_is_read_in_pieces_of_the_size_asked_for() {
        let layout = floats(&[5, 10], Storage::Strided { offset: 100, strides: vec![40, 4] });
        let expected =
            [(100, 96), (196, 96), (292, 8)].map(|(offset, n)| (Fetch::Range { offset }, n));
        assert_eq!(fetches(&layout, &Selection::all(&[5, 10]), 96), expected);
    }

    #[test]
    fn near_records_are_read_together_and_far_ones_apart() {
        let count = |stride| {
            let layout = floats(&[50], Storage::Strided { offset: 0, strides: vec![stride] });
            plan(&layout, &[Selection::all(&[50])], 1 << 20).len()
        };
        assert_eq!((count(200), count(10_000)), (1, 50));
    }

    #[test]
    fn only_chunks_that_the_selection_touches_are_fetched() {
        let chunk = |at: usize| (vec![at], StoredChunk { offset: at as u64, len: 3, skipped: 0 });
        let (filters, table) = (
            CodecChain::from_iter([Codec::Shuffle { width: 4 }, Codec::Deflate]),
            [0, 4, 8].map(chunk).into(),
        );
        let layout = floats(
            &[16],
            Storage::Chunked { shape: vec![4], codecs: filters, table, unwritten: vec![7; 4] },
        );
        let selection = Selection { slices: vec![Slice::new(3, 4, 5)], ..Selection::all(&[4]) };
        let inflate = |offset| {
            (Fetch::Chunk { offset, len: 3, filters: CodecChain::from_iter([Codec::Deflate]) }, 16)
        };
        let (beyond, unwritten) = ((Fetch::Given(vec![9; 4]), 4), (Fetch::Given(vec![7; 4]), 4));
        assert_eq!(
            fetches(&layout, &selection, 1 << 20),
            [beyond, unwritten, inflate(0), inflate(8)]
        );
    }
}
