//! The tables that tell the decode kernel what to do. They follow an upload's bytes in its buffer:
//!
//! ```text
//! | bytes | bytes | ... | findings | missing values | tiles |
//! ```

use bytemuck::cast_slice;

use crate::decode::{Decoding, Tile};
use crate::layout::GroupSize;
use crate::load::file_read::FileRead;
use crate::load::findings::FindingsLayout;

/// Reads, pieces and tables start on multiples of this, so that kernels can load whole elements.
pub(crate) const ALIGNMENT: usize = 16;
/// `DECODE_ELEMENTS_PER_THREAD_BLOCK` in kernels/decode.cuh.
const THREAD_BLOCK_ELEMENTS: u64 = 8192;

/// Where an upload's tables lie, in bytes from the start of its buffer.
pub(crate) struct Tables {
    pub findings: usize,
    pub findings_layout: FindingsLayout,
    pub missing_values: usize,
    pub tiles: usize,
    /// The end of the tables, and so the length of the upload.
    pub end: usize,
    pub tile_count: usize,
    pub thread_blocks: u32,
    /// How many elements the tiles write.
    pub elements: u64,
}

impl Tables {
    /// The length of the tables for an upload with `tiles` tiles.
    pub fn len_for(decoding: &Decoding, tiles: usize) -> usize {
        FindingsLayout::max_bytes(decoding)
            + size_of_val(decoding.missing())
            + tiles * size_of::<Tile>()
    }

    /// Writes the tables into `buffer` from `start` on, which is aligned.
    pub fn write(
        buffer: &mut [u8],
        start: usize,
        decoding: &Decoding,
        frame_len: usize,
        mut tiles: Vec<Tile>,
    ) -> Self {
        let mut thread_blocks = 0;
        for tile in &mut tiles {
            tile.first_thread_block = thread_blocks;
            thread_blocks += tile.elements().div_ceil(THREAD_BLOCK_ELEMENTS);
        }
        let findings_layout = FindingsLayout::new(decoding, &tiles, frame_len);
        let mut end = start + findings_layout.bytes();
        buffer[start..end].fill(0);
        let mut append = |table: &[u8]| {
            buffer[end..][..table.len()].copy_from_slice(table);
            end += table.len();
            end - table.len()
        };
        Self {
            findings: start,
            findings_layout,
            missing_values: append(cast_slice(decoding.missing())),
            tiles: append(cast_slice(&tiles)),
            end,
            tile_count: tiles.len(),
            thread_blocks: thread_blocks.try_into().expect("no slot holds 2^43 elements"),
            elements: tiles.iter().map(Tile::elements).sum(),
        }
    }
}

/// An upper bound on the staging that a group of reads takes with its tables.
pub(in crate::load) fn staged_len(file_read: &FileRead, size: &GroupSize) -> usize {
    let tables = Tables::len_for(&file_read.request.selection.decoding, size.tiles);
    size.read_bytes.saturating_add(size.reads * ALIGNMENT + tables)
}
