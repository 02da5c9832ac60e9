//! Planning: a pure function from a variable's layout and a selection to the pieces to fetch.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::chunk_index::{ChunkTable, Corner, StoredChunk};
use super::piece::{Piece, PieceSource};
use super::selection::Selection;
use crate::codec::{BloscBlock, BloscFrame, CodecChain};
use crate::decode::{CopyAxis, PerAxis, StridedCopy, dense_strides, strides_in_order};

/// libhdf5 takes kilobytes of memory for each chunk of a read, however small the chunk is.
const MAX_CHUNKS_IN_HYPERSLAB: usize = 1024;

/// How a variable is stored.
pub(crate) struct VariableLayout {
    pub element_bytes: usize,
    /// How far the variable is stored along each dimension. Beyond this, elements read as `fill`.
    pub extent: Vec<usize>,
    /// One element, in the stored byte order.
    pub fill: Vec<u8>,
    pub storage: Storage,
}

#[derive(Clone)]
pub(crate) enum Storage {
    /// In the file from `offset` on. The strides are in bytes.
    Strided { offset: u64, strides: PerAxis<u64> },
    /// As `Strided`, but the file ends after `written` indices of the first dimension. No piece
    /// reaches across that end, so only the reads of what is missing fail.
    ShortRecords { offset: u64, strides: PerAxis<u64>, written: usize },
    /// In the header.
    Inline(Vec<u8>),
    /// Never written: every element has these bytes.
    Constant(Vec<u8>),
    Chunked {
        chunk_shape: Vec<usize>,
        codecs: CodecChain,
        /// The written chunks that the selection may touch.
        table: ChunkTable,
        /// Every element of a chunk that is not in the table.
        unwritten: Vec<u8>,
        interior: ChunkInterior,
    },
    /// Read box by box, by libnetcdf or a coalescer. Both are fastest when asked for whole chunks.
    Hyperslabs { chunk_shape: Option<Vec<usize>> },
}

/// What is known of the inside of chunks, beyond their codecs.
#[derive(Clone, Default)]
pub(crate) struct ChunkInterior {
    /// The axes as they are stored, outermost first. `None` for the variable's own order.
    pub axis_order: Option<Vec<usize>>,
    /// The chunks whose Blosc blocks are read apart. Each such block holds whole elements.
    pub blosc_frames: BTreeMap<Corner, BloscFrame>,
}

impl ChunkInterior {
    pub fn with_axis_order(order: Vec<usize>) -> Self {
        Self { axis_order: Some(order), ..Self::default() }
    }

    /// In bytes, along each of the variable's axes.
    fn strides(&self, chunk_shape: &[usize], element_bytes: u64) -> PerAxis<u64> {
        match &self.axis_order {
            Some(order) => strides_in_order(chunk_shape, order, element_bytes),
            None => dense_strides(chunk_shape, element_bytes),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PieceLimits {
    /// The longest piece. A chunk, and data that lie in the header, may exceed it.
    pub max_bytes: usize,
    /// The longest run of unwanted bytes inside a plain piece.
    pub max_gap: u64,
}

/// Pieces that hold each element of `boxes` once, in the file's order. A compressed chunk or Blosc
/// block is one piece, however many boxes touch it.
pub(crate) fn plan(
    layout: &VariableLayout,
    boxes: &[Selection],
    limits: PieceLimits,
) -> Vec<Piece> {
    let has_blosc_blocks = matches!(&layout.storage,
        Storage::Chunked { interior, .. } if !interior.blosc_frames.is_empty());
    let mut planner = Planner {
        element_bytes: layout.element_bytes as u64,
        limits,
        pieces: Vec::new(),
        known_pieces: (boxes.len() > 1 || has_blosc_blocks).then(HashMap::new),
    };
    for selection in boxes {
        let mut stored = selection.clone();
        for (axis, &extent) in layout.extent.iter().enumerate() {
            let mut beyond = stored.clone();
            beyond.restrict(axis, extent..usize::MAX);
            if beyond.elements() > 0 {
                planner.add_constant(&beyond, &layout.fill);
            }
            stored.restrict(axis, 0..extent);
        }
        if stored.elements() > 0 {
            planner.add_stored(layout, &stored);
        }
    }
    planner.pieces.sort_by_key(|piece| piece.file_range().map(|range| range.start));
    planner.pieces
}

/// How the elements of a chunk, or of a Blosc block, lie once it is decompressed.
struct PieceFormat {
    /// The codecs to undo before the decoder takes the bytes.
    codecs: CodecChain,
    len: usize,
    plane_stride: u64,
}

impl PieceFormat {
    fn new(len: usize, element_bytes: usize, codecs: CodecChain) -> Self {
        match codecs.after_shuffle(element_bytes) {
            // The decoders undo a shuffle that the writer applied first. They read it as byte planes.
            Some(codecs) if element_bytes > 1 => {
                Self { codecs, len, plane_stride: (len / element_bytes) as u64 }
            }
            rest => Self { codecs: rest.unwrap_or(codecs), len, plane_stride: 1 },
        }
    }
}

struct Planner {
    element_bytes: u64,
    limits: PieceLimits,
    pieces: Vec<Piece>,
    /// Positions in `pieces`, by the chunk's corner and the Blosc block's number. `None` where no piece
    /// can come twice.
    known_pieces: Option<HashMap<(Corner, usize), usize>>,
}

impl Planner {
    fn add_stored(&mut self, layout: &VariableLayout, selection: &Selection) {
        let origin = vec![0; selection.slices.len()];
        match &layout.storage {
            Storage::Strided { offset, strides } => {
                self.add_plain(*offset, &copy_of(selection, &origin, strides));
            }
            Storage::ShortRecords { offset, strides, written } => {
                for records in [0..*written, *written..usize::MAX] {
                    let mut part = selection.clone();
                    part.restrict(0, records);
                    if part.elements() > 0 {
                        self.add_plain(*offset, &copy_of(&part, &origin, strides));
                    }
                }
            }
            Storage::Constant(element) => self.add_constant(selection, element),
            Storage::Inline(bytes) => {
                let strides = dense_strides(&layout.extent, self.element_bytes);
                self.add_in_memory(copy_of(selection, &origin, &strides), bytes);
            }
            Storage::Chunked { chunk_shape, codecs, table, unwritten, interior } => {
                let strides = interior.strides(chunk_shape, self.element_bytes);
                let len = chunk_shape.iter().product::<usize>() * layout.element_bytes;
                let format_without = |skip_mask| {
                    PieceFormat::new(len, layout.element_bytes, codecs.without(skip_mask))
                };
                let usual_format = format_without(0);
                for_each_chunk(selection, chunk_shape, table, 0, &mut |part, entry| {
                    let Some((corner, chunk)) = entry else {
                        return self.add_constant(part, unwritten);
                    };
                    let copy = copy_of(part, corner, &strides);
                    let stored = chunk.offset..chunk.offset + chunk.len as u64;
                    match (interior.blosc_frames.get(corner), chunk.skip_mask) {
                        (Some(frame), _) => self.add_blosc_blocks(&copy, corner, chunk, frame),
                        (None, 0) => self.add_piece(copy, (corner, 0), stored, &usual_format),
                        (None, mask) => {
                            self.add_piece(copy, (corner, 0), stored, &format_without(mask));
                        }
                    }
                });
            }
            Storage::Hyperslabs { chunk_shape } => {
                let cell_shape = match chunk_shape {
                    Some(shape) => self.hyperslab_shape(selection, shape, MAX_CHUNKS_IN_HYPERSLAB),
                    None => self.hyperslab_shape(selection, &vec![1; origin.len()], usize::MAX),
                };
                selection.for_each_cell(&cell_shape, &mut |part| self.add_hyperslab(part));
            }
        }
    }

    fn add_constant(&mut self, selection: &Selection, element: &[u8]) {
        let ndim = selection.slices.len();
        self.add_in_memory(copy_of(selection, &vec![0; ndim], &vec![0; ndim]), element);
    }

    fn add_in_memory(&mut self, copy: StridedCopy, bytes: &[u8]) {
        let source = PieceSource::InMemory(bytes.to_vec());
        self.pieces.push(Piece::unshuffled(source, bytes.len(), copy));
    }

    /// `copy` counts its source from `offset` of the file.
    fn add_plain(&mut self, offset: u64, copy: &StridedCopy) {
        let PieceLimits { max_bytes, max_gap } = self.limits;
        for mut part in copy.split(self.element_bytes, max_bytes as u64, max_gap) {
            let source = PieceSource::Plain { offset: offset + std::mem::take(&mut part.source) };
            let len = part.span(self.element_bytes) as usize;
            self.pieces.push(Piece::unshuffled(source, len, part));
        }
    }

    /// Makes a piece of each block that holds elements of `copy`, so that no other block is read.
    fn add_blosc_blocks(
        &mut self,
        copy: &StridedCopy,
        corner: &Corner,
        chunk: &StoredChunk,
        frame: &BloscFrame,
    ) {
        let [first, last] = [copy.source, copy.source + copy.span(0)]
            .map(|byte| byte as usize / frame.block_bytes());
        for number in first..=last {
            let BloscBlock { stored, decompressed, codecs } = frame.block(number);
            let stored = chunk.offset + stored.start as u64..chunk.offset + stored.end as u64;
            let format =
                PieceFormat::new(decompressed.len(), self.element_bytes as usize, codecs.clone());
            for part in copy.within(decompressed.start as u64..decompressed.end as u64) {
                self.add_piece(part, (corner, number), stored.clone(), &format);
            }
        }
    }

    /// `copy` counts its source in the unshuffled bytes of a chunk, or of the Blosc block with this
    /// number. `stored` is where that lies in the file.
    fn add_piece(
        &mut self,
        mut copy: StridedCopy,
        (corner, block_number): (&Corner, usize),
        stored: Range<u64>,
        format: &PieceFormat,
    ) {
        let &PieceFormat { ref codecs, len, plane_stride } = format;
        if plane_stride != 1 {
            copy.count_source_in(self.element_bytes);
        } else if codecs.is_empty() {
            return self.add_plain(stored.start, &copy);
        }
        if let Some(known_pieces) = &mut self.known_pieces {
            let key = (corner.clone(), block_number);
            let position = *known_pieces.entry(key).or_insert(self.pieces.len());
            if let Some(piece) = self.pieces.get_mut(position) {
                return piece.copies.push(copy);
            }
        }
        let offset = stored.start;
        let stored_len = (stored.end - offset) as usize;
        let source = match codecs.is_empty() {
            true => PieceSource::Plain { offset },
            false => PieceSource::Compressed { offset, stored_len, codecs: codecs.clone() },
        };
        self.pieces.push(Piece { source, len, copies: vec![copy], plane_stride, front: None });
    }

    /// The shape of as many whole chunks as fit a piece, up to `max_chunks`. It never reaches over
    /// chunks that the selection skips.
    fn hyperslab_shape(
        &self,
        selection: &Selection,
        chunk_shape: &[usize],
        mut max_chunks: usize,
    ) -> Vec<usize> {
        let mut shape = chunk_shape.to_vec();
        for (axis, slice) in selection.slices.iter().enumerate().rev() {
            if slice.stride > chunk_shape[axis] && axis + 1 < chunk_shape.len() {
                break;
            }
            let bytes = shape
                .iter()
                .fold(self.element_bytes as usize, |bytes, &len| bytes.saturating_mul(len));
            let wanted = slice.bounds().end.div_ceil(chunk_shape[axis]);
            let taken = wanted.min(self.limits.max_bytes / bytes).min(max_chunks).max(1);
            shape[axis] *= taken;
            max_chunks /= taken;
            if taken < wanted {
                break;
            }
        }
        shape
    }

    fn add_hyperslab(&mut self, part: &Selection) {
        let ranges: Vec<_> = part.slices.iter().map(|slice| slice.bounds()).collect();
        let corner: Vec<usize> = ranges.iter().map(|range| range.start).collect();
        let shape: Vec<usize> = ranges.iter().map(|range| range.len()).collect();
        let copy = copy_of(part, &corner, &dense_strides(&shape, self.element_bytes));
        let len = shape.iter().product::<usize>() * self.element_bytes as usize;
        self.pieces.push(Piece::unshuffled(PieceSource::Hyperslab(ranges), len, copy));
    }
}

/// The copy of `selection` out of an array that starts at index `corner`. `strides` are in bytes.
fn copy_of(selection: &Selection, corner: &[usize], strides: &[u64]) -> StridedCopy {
    let slices = || selection.slices.iter().zip(strides);
    let offsets =
        slices().zip(corner).map(|((slice, stride), first)| (slice.start - first) as u64 * stride);
    let axes =
        slices().zip(&selection.target_strides).map(|((slice, stride), &target_stride)| CopyAxis {
            count: slice.count as u64,
            source_stride: slice.stride as u64 * stride,
            target_stride,
        });
    // A transposed chunk has its axes in another order than its variable.
    let mut axes: PerAxis<CopyAxis> = axes.collect();
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.source_stride));
    StridedCopy::new(offsets.sum(), selection.target, axes)
}

/// Visits the part of `selection` in each chunk of `table`, and the unwritten stretches between those.
/// A stretch is one visit, however many chunks it would fill.
///
/// On the axes before `axis`, the selection and all chunks of the table lie in one cell of the grid.
fn for_each_chunk(
    selection: &Selection,
    chunk_shape: &[usize],
    mut table: &[(Corner, StoredChunk)],
    axis: usize,
    visit: &mut impl FnMut(&Selection, Option<&(Corner, StoredChunk)>),
) {
    let Some(&chunk_len) = chunk_shape.get(axis).filter(|_| !table.is_empty()) else {
        return visit(selection, table.first());
    };
    let slice = selection.slices[axis];
    let mut position = 0;
    while position < slice.count {
        let start = slice.index(position) / chunk_len * chunk_len;
        table = &table[table.partition_point(|(corner, _)| corner[axis] < start)..];
        let at_start = &table[..table.partition_point(|(corner, _)| corner[axis] == start)];
        let next_written = table.first().map_or(usize::MAX, |(corner, _)| corner[axis]);
        let mut part = selection.clone();
        part.restrict(axis, start..next_written.max(start + chunk_len));
        position += part.slices[axis].count;
        for_each_chunk(&part, chunk_shape, at_start, axis + 1, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Codec;
    use crate::layout::Slice;

    fn floats(extent: &[usize], storage: Storage) -> VariableLayout {
        VariableLayout { element_bytes: 4, extent: extent.to_vec(), fill: vec![9; 4], storage }
    }

    fn sources(
        layout: &VariableLayout,
        selection: Selection,
        max_bytes: usize,
    ) -> Vec<(PieceSource, usize)> {
        let pieces = plan(layout, &[selection], PieceLimits { max_bytes, max_gap: 4096 });
        pieces.into_iter().map(|piece| (piece.source, piece.len)).collect()
    }

    /// The wanted and the whole length of the stream of one chunk of 10 x 10 floats, with checksums waived.
    fn front(codecs: &[Codec], boxes: &[[Range<usize>; 2]]) -> Option<(usize, usize)> {
        let storage = Storage::Chunked {
            chunk_shape: vec![10, 10],
            codecs: codecs.iter().copied().collect(),
            table: [(vec![0, 0].into(), StoredChunk { offset: 0, len: 3, skip_mask: 0 })].into(),
            unwritten: vec![7; 4],
            interior: ChunkInterior::default(),
        };
        let selection = |ranges: &[Range<usize>; 2]| {
            let mut selection = Selection::all(&[10, 10]);
            (0..2).for_each(|axis| selection.restrict(axis, ranges[axis].clone()));
            selection
        };
        let boxes: Vec<_> = boxes.iter().map(selection).collect();
        let limits = PieceLimits { max_bytes: 1 << 20, max_gap: 0 };
        let [piece] = &mut plan(&floats(&[10, 10], storage), &boxes, limits)[..] else {
            panic!("one piece")
        };
        let lens = |piece: &Piece| {
            piece.as_zlib_chunk(4).map(|chunk| (chunk.wanted_len, chunk.inflated_len))
        };
        assert!(lens(piece).is_none_or(|(wanted, whole)| wanted == whole));
        piece.waive_checksums(4);
        lens(piece)
    }

    #[test]
    fn with_checksums_waived_a_stream_is_wanted_up_to_the_last_byte_of_the_last_element() {
        use Codec::{Deflate, Fletcher32, Zstd};
        const SHUFFLE: Codec = Codec::Shuffle { width: 4 };
        // The last wanted element is the 25th.
        let boxes = [[2..3, 0..5], [0..2, 7..10]];
        assert_eq!(front(&[Deflate], &boxes), Some((100, 400)));
        assert_eq!(front(&[Deflate, Fletcher32], &boxes), Some((100, 400)));
        assert_eq!(front(&[Fletcher32, Deflate], &boxes), Some((100, 404)));
        assert_eq!(front(&[SHUFFLE, Deflate], &boxes), Some((3 * 100 + 25, 400)));
        assert_eq!(front(&[SHUFFLE, Fletcher32, Deflate], &boxes), Some((3 * 100 + 25, 404)));
        assert_eq!(front(&[Fletcher32, SHUFFLE, Deflate], &boxes), Some((3 * 101 + 25, 404)));
        assert_eq!(front(&[Zstd], &boxes), None);

        assert_eq!(front(&[Deflate], &[[0..9, 0..10]]), Some((360, 400)));
        assert_eq!(front(&[Deflate], &[[0..10, 0..1]]), Some((400, 400)));
        let last_element = [[9..10, 9..10]];
        assert_eq!(front(&[SHUFFLE, Deflate], &last_element), Some((400, 400)));
        assert_eq!(front(&[Fletcher32, SHUFFLE, Deflate], &last_element), Some((404, 404)));
    }

    #[test]
    fn contiguous_data_is_read_in_pieces_of_the_size_asked_for() {
        let layout =
            floats(&[5, 10], Storage::Strided { offset: 100, strides: vec![40, 4].into() });
        let expected = [(100, 96), (196, 96), (292, 8)]
            .map(|(offset, len)| (PieceSource::Plain { offset }, len));
        assert_eq!(sources(&layout, Selection::all(&[5, 10]), 96), expected);
    }

    #[test]
    fn near_records_are_read_together_and_far_ones_apart() {
        let count = |stride| {
            let layout =
                floats(&[50], Storage::Strided { offset: 0, strides: vec![stride].into() });
            sources(&layout, Selection::all(&[50]), 1 << 20).len()
        };
        assert_eq!((count(200), count(10_000)), (1, 50));
    }

    #[test]
    fn only_chunks_that_the_selection_touches_are_fetched_in_the_order_of_the_file() {
        let chunk =
            |(corner, offset)| (vec![corner].into(), StoredChunk { offset, len: 3, skip_mask: 0 });
        let storage = Storage::Chunked {
            chunk_shape: vec![4],
            codecs: CodecChain::from_iter([Codec::Shuffle { width: 4 }, Codec::Deflate]),
            table: [(0, 8), (4, 4), (8, 0)].map(chunk).into(),
            unwritten: vec![7; 4],
            interior: ChunkInterior::default(),
        };
        let selection =
            Selection { slices: vec![Slice::new(3, 4, 5)].into(), ..Selection::all(&[4]) };
        let deflated = |offset| {
            let codecs = CodecChain::from_iter([Codec::Deflate]);
            (PieceSource::Compressed { offset, stored_len: 3, codecs }, 16)
        };
        let beyond = (PieceSource::InMemory(vec![9; 4]), 4);
        let unwritten = (PieceSource::InMemory(vec![7; 4]), 4);
        assert_eq!(
            sources(&floats(&[16], storage), selection, 1 << 20),
            [beyond, unwritten, deflated(0), deflated(8)]
        );
    }
}
