//! The tables that tell the decode kernel what to do. They follow an upload's bytes in its buffer:
//!
//! ```text
//! | bytes | bytes | ... | findings of each launch | missing values | tiles of each launch |
//! ```
//!
//! The kernel is launched once for each channel that the upload has elements of.

use std::ops::Range;

use bytemuck::cast_slice;

use super::findings::FindingsLayout;
use crate::decode::{Decoding, Tile};

/// Reads, pieces and tables start on multiples of this, so that kernels can load whole elements.
pub(crate) const ALIGNMENT: usize = 16;
/// `DECODE_ELEMENTS_PER_THREAD_BLOCK` in kernels/decode.cuh.
const THREAD_BLOCK_ELEMENTS: u64 = 8192;

/// The tiles of an upload that fill one channel. Their targets count from the channel's first frame.
pub(crate) struct ChannelTiles {
    /// The index among the channels of the file request.
    pub channel: usize,
    pub frame_len: usize,
    pub tiles: Vec<Tile>,
}

/// Where an upload's tables lie, in bytes from the start of its buffer.
pub(crate) struct Tables {
    pub findings: Range<usize>,
    pub missing_values: usize,
    pub launches: Vec<Launch>,
    /// The end of the tables, and so the length of the upload.
    pub end: usize,
}

/// One launch of the decode kernel.
pub(crate) struct Launch {
    /// The index among the channels of the file request.
    pub channel: usize,
    /// In bytes from the start of the upload's findings.
    pub findings_offset: usize,
    pub findings_layout: FindingsLayout,
    /// In bytes from the start of the buffer.
    pub tiles: usize,
    pub tile_count: usize,
    pub thread_blocks: u32,
    /// How many elements the tiles write.
    pub elements: u64,
}

impl Tables {
    /// The most bytes that the tables take, for `tiles` tiles of up to `channels` channels.
    pub fn len_for(decoding: &Decoding, tiles: usize, channels: usize) -> usize {
        FindingsLayout::max_bytes(decoding, channels.min(tiles))
            + size_of_val(decoding.missing())
            + tiles * size_of::<Tile>()
    }

    /// Writes the tables into `buffer` from `start` on, which is aligned. All channels have the mask
    /// of `decoding`.
    pub fn write(
        buffer: &mut [u8],
        start: usize,
        decoding: &Decoding,
        channels: Vec<ChannelTiles>,
    ) -> Self {
        let findings_layout = |channel: &ChannelTiles| {
            FindingsLayout::new(decoding, &channel.tiles, channel.frame_len, channels.len())
        };
        let findings_layouts: Vec<_> = channels.iter().map(findings_layout).collect();
        let findings_len: usize = findings_layouts.iter().map(FindingsLayout::bytes).sum();
        let findings = start..start + findings_len;
        buffer[findings.clone()].fill(0);

        let mut end = findings.end;
        let mut append = |table: &[u8]| {
            buffer[end..][..table.len()].copy_from_slice(table);
            end += table.len();
            end - table.len()
        };
        let missing_values = append(cast_slice(decoding.missing()));
        let mut launches = Vec::with_capacity(channels.len());
        let mut findings_offset = 0;
        for (channel, findings_layout) in channels.into_iter().zip(findings_layouts) {
            let ChannelTiles { channel, mut tiles, .. } = channel;
            let thread_blocks = assign_thread_blocks(&mut tiles);
            let findings_len = findings_layout.bytes();
            launches.push(Launch {
                channel,
                findings_offset,
                findings_layout,
                tiles: append(cast_slice(&tiles)),
                tile_count: tiles.len(),
                thread_blocks,
                elements: tiles.iter().map(Tile::elements).sum(),
            });
            findings_offset += findings_len;
        }
        Self { findings, missing_values, launches, end }
    }
}

/// Gives each tile its first thread block, and returns the number of thread blocks.
fn assign_thread_blocks(tiles: &mut [Tile]) -> u32 {
    let mut thread_blocks = 0;
    for tile in tiles {
        tile.first_thread_block = thread_blocks;
        thread_blocks += tile.elements().div_ceil(THREAD_BLOCK_ELEMENTS);
    }
    thread_blocks.try_into().expect("no slot holds 2^43 elements")
}
