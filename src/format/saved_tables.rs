//! Where the variables of one HDF5 file lie, in the form that an index keeps.
//!
//! **Frozen** with `ncfeed-index/1`. The bytes are empty, or one zstd frame of little-endian 64-bit words.
//! Each variable has its position in the header, the number of words that follow, and then these words:
//!
//! | words | meaning |
//! |---|---|
//! | 1 | 1 if the elements are big-endian, and else 0 |
//! | 1 | the kind of storage: 0 contiguous, 1 in the header, 2 never written, 3 chunked |
//! | kind 0: 1 | the offset in the file |
//! | kinds 1 and 2 | the values, or the one element that all have, with a byte in each word |
//! | kind 3 | the element of unwritten chunks, likewise; then four columns, with a word for each chunk |
//!
//! Chunks are numbered in row-major order, and listed in that order. The columns are the chunk's number
//! minus the previous one's, its offset minus the previous one's end, its length, and its mask of skipped
//! filters. Differences wrap, and start from 0. Most are small and repeat, so a chunk takes about 3 bytes.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use super::limits::MAX_CHUNKS_IN_LOAD;
use crate::decode::dense_strides;
use crate::layout::{ChunkInterior, ChunkTable, Corner, Storage, StoredChunk, Variable};
use crate::store::CacheTag;

const CONTIGUOUS: u64 = 0;
const INLINE: u64 = 1;
const CONSTANT: u64 = 2;
const CHUNKED: u64 = 3;
const COLUMNS: usize = 4;
/// Holds the largest table that a load could use, and no variable is added beyond it.
const MAX_WORDS: usize = 2 * COLUMNS * MAX_CHUNKS_IN_LOAD as usize;
const ZSTD_LEVEL: i32 = 3;

/// How a variable is stored.
pub(super) struct Located {
    pub storage: Storage,
    pub is_big_endian: bool,
}

#[derive(Clone)]
pub(crate) struct SavedTables {
    /// The tables are true only of the file that has this tag.
    pub tag: CacheTag,
    pub bytes: Arc<[u8]>,
}

pub(super) struct TablesEncoder(Vec<u64>);

impl SavedTables {
    pub(super) fn encoder() -> TablesEncoder {
        TablesEncoder(Vec::new())
    }

    /// `None` if the tables lack the variable, or what they say cannot be true of it.
    pub(super) fn find(&self, variable_index: usize, variable: &Variable) -> Option<Located> {
        let mut bytes = Vec::new();
        let decoder = zstd::Decoder::with_buffer(&*self.bytes).ok()?;
        decoder.take((MAX_WORDS * size_of::<u64>()) as u64).read_to_end(&mut bytes).ok()?;
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let mut rest = &words[..];
        while let [position, len, after @ ..] = rest {
            let (record, later) = after.split_at_checked(*len as usize)?;
            if *position == variable_index as u64 {
                return decode(record, variable, self.tag.version.len);
            }
            rest = later;
        }
        None
    }
}

#[cfg(feature = "testing")]
impl SavedTables {
    /// What the tables say of a variable, and the pieces of its first elements, as text.
    pub fn describe(&self, variable_index: usize, variable: &Variable) -> Option<String> {
        use crate::layout::{PieceLimits, Selection, Slice, VariableLayout, plan};
        let Located { storage, is_big_endian } = self.find(variable_index, variable)?;
        let table = match &storage {
            Storage::Chunked { table, unwritten, .. } => format!("{table:?} {unwritten:?}"),
            _ => String::new(),
        };
        let element_bytes = variable.stored_type()?.size();
        let extent = variable.extent.clone();
        let first = extent
            .iter()
            .enumerate()
            .map(|(axis, &len)| Slice::all(len.min(1 + usize::from(axis < 8))));
        let boxes = [Selection::dense(first.collect())];
        let layout =
            VariableLayout { element_bytes, extent, fill: vec![0; element_bytes], storage };
        let pieces = plan(&layout, &boxes, PieceLimits { max_bytes: 1 << 20, max_gap: 0 });
        let sources: Vec<_> = pieces.iter().map(|piece| piece.file_range()).collect();
        Some(format!("{}: {is_big_endian} {table} {sources:?}", variable.name))
    }
}

impl TablesEncoder {
    /// `located` must cover the whole variable.
    pub fn add(&mut self, variable_index: usize, variable: &Variable, located: &Located) {
        let as_words = |bytes: &[u8]| bytes.iter().copied().map(u64::from).collect::<Vec<_>>();
        let (kind, words) = match &located.storage {
            Storage::Strided { offset, .. } => (CONTIGUOUS, vec![*offset]),
            Storage::Inline(bytes) => (INLINE, as_words(bytes)),
            Storage::Constant(bytes) => (CONSTANT, as_words(bytes)),
            Storage::Chunked { chunk_shape, table, unwritten, .. } => {
                let columns = encode_chunks(table, chunk_shape, &variable.extent);
                (CHUNKED, [as_words(unwritten), columns].concat())
            }
            Storage::ShortRecords { .. } | Storage::Hyperslabs { .. } => return,
        };
        let start =
            [variable_index as u64, 2 + words.len() as u64, located.is_big_endian.into(), kind];
        if self.0.len() + start.len() + words.len() <= MAX_WORDS {
            self.0.extend(start.into_iter().chain(words));
        }
    }

    pub fn finish(self, tag: CacheTag) -> SavedTables {
        let bytes: Vec<u8> = self.0.into_iter().flat_map(u64::to_le_bytes).collect();
        let compressed = match bytes.is_empty() {
            true => Vec::new(),
            false => zstd::bulk::compress(&bytes, ZSTD_LEVEL).expect("any bytes can be compressed"),
        };
        SavedTables { tag, bytes: compressed.into() }
    }
}

fn encode_chunks(table: &ChunkTable, chunk_shape: &[usize], extent: &[usize]) -> Vec<u64> {
    let mut columns: [Vec<u64>; COLUMNS] = Default::default();
    let mut previous_number = 0;
    let mut previous_end = 0;
    for (corner, chunk) in table {
        let axes = corner.iter().zip(chunk_shape).zip(extent);
        let number = axes.fold(0, |number, ((index, &chunk_len), len)| {
            number * len.div_ceil(chunk_len) + index / chunk_len
        }) as u64;
        let row = [
            number - previous_number,
            chunk.offset.wrapping_sub(previous_end),
            chunk.len as u64,
            chunk.skip_mask.into(),
        ];
        columns.iter_mut().zip(row).for_each(|(column, word)| column.push(word));
        previous_number = number;
        previous_end = chunk.offset + chunk.len as u64;
    }
    columns.concat()
}

fn decode(record: &[u64], variable: &Variable, file_len: u64) -> Option<Located> {
    let [byte_order @ (0 | 1), kind, words @ ..] = record else { return None };
    let element_bytes = variable.stored_type()?.size();
    let whole_bytes = bytes_in(&variable.extent, element_bytes)?;
    let as_bytes =
        |words: &[u64]| words.iter().map(|&word| word.try_into().ok()).collect::<Option<_>>();
    let storage = match (*kind, words) {
        (CONTIGUOUS, &[offset]) if offset.checked_add(whole_bytes)? <= file_len => {
            Storage::Strided {
                offset,
                strides: dense_strides(&variable.extent, element_bytes as u64),
            }
        }
        (INLINE, _) if words.len() as u64 == whole_bytes => Storage::Inline(as_bytes(words)?),
        (CONSTANT, _) if words.len() == element_bytes => Storage::Constant(as_bytes(words)?),
        (CHUNKED, _) => {
            let (unwritten, columns) = words.split_at_checked(element_bytes)?;
            let chunk_shape = variable.chunks.clone()?;
            Storage::Chunked {
                table: decode_chunks(columns, variable, &chunk_shape, file_len)?,
                chunk_shape,
                codecs: variable.codecs.clone(),
                unwritten: as_bytes(unwritten)?,
                interior: ChunkInterior::default(),
            }
        }
        _ => return None,
    };
    Some(Located { storage, is_big_endian: *byte_order == 1 })
}

fn decode_chunks(
    columns: &[u64],
    variable: &Variable,
    chunk_shape: &[usize],
    file_len: u64,
) -> Option<ChunkTable> {
    let count = columns.len() / COLUMNS;
    if columns.len() != count * COLUMNS || chunk_shape.len() != variable.extent.len() {
        return None;
    }
    let chunk_bytes = bytes_in(chunk_shape, variable.stored_type()?.size())?;
    let mut table = ChunkTable::with_capacity(count);
    let mut number = 0u64;
    let mut end = 0u64;
    for row in 0..count {
        let [number_step, gap, len, mask] =
            std::array::from_fn(|column| columns[column * count + row]);
        number = number.checked_add(number_step)?;
        let offset = end.wrapping_add(gap);
        end = offset.checked_add(len)?;
        let skip_mask = mask.try_into().ok()?;
        let is_repeat = row > 0 && number_step == 0;
        if is_repeat
            || end > file_len
            || !variable.codecs.without(skip_mask).could_store(chunk_bytes, len)
        {
            return None;
        }
        let corner = corner_of(number as usize, chunk_shape, &variable.extent)?;
        table.push((corner, StoredChunk { offset, len: len as usize, skip_mask }));
    }
    Some(table)
}

/// `None` if the variable has no chunk of this number.
fn corner_of(mut number: usize, chunk_shape: &[usize], extent: &[usize]) -> Option<Corner> {
    let mut corner = Corner::new();
    for (&chunk_len, len) in chunk_shape.iter().zip(extent).rev() {
        let chunks = (chunk_len > 0).then(|| len.div_ceil(chunk_len))?;
        corner.push(number.checked_rem(chunks)? * chunk_len);
        number /= chunks;
    }
    corner.reverse();
    (number == 0).then_some(corner)
}

fn bytes_in(shape: &[usize], element_bytes: usize) -> Option<u64> {
    shape.iter().try_fold(element_bytes as u64, |bytes, &len| bytes.checked_mul(len as u64))
}

impl fmt::Debug for SavedTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SavedTables({} bytes)", self.bytes.len())
    }
}
