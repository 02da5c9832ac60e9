//! The Blosc 1 frame: a header, a table of where its blocks start, and blocks that are compressed apart.
//!
//! | bytes | contents, little-endian |
//! |---|---|
//! | 2 | the versions of the frame's format and of its compressor's |
//! | 1 | flags, with the compressor in the top three bits |
//! | 1 | the width of an element |
//! | 4, 4, 4 | the decompressed length of the frame, that of a block, and the frame's stored length |
//! | 4 for each block | where the block starts in the frame. Threads write blocks in any order |
//!
//! Each block is shuffled by itself, so a block is decompressed like a chunk with a chain of its own.

use std::ops::Range;

use super::chain::{BloscCompressor, Codec, CodecChain};

pub(super) const HEADER_BYTES: usize = 16;
pub(super) const FORMAT_VERSION: u8 = 2;
const BYTE_SHUFFLE: u8 = 0x01;
const STORED: u8 = 0x02;
const BIT_SHUFFLE: u8 = 0x04;
pub(super) const NOT_SPLIT: u8 = 0x10;
const COMPRESSOR_SHIFT: u32 = 5;

/// A block is split into a stream for each byte of an element, within these limits.
const MAX_SPLIT_WIDTH: usize = 16;
const MIN_SPLIT_ELEMENTS: usize = 128;

/// c-blosc chooses no larger blocks by itself.
pub(crate) const USUAL_MAX_BLOSC_BLOCK_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct BloscFrame {
    decompressed_len: usize,
    /// The decompressed length of each block but the last. It is not zero.
    block_bytes: usize,
    /// Where each block lies in the frame. A frame that is stored as it is has one block.
    stored_blocks: Vec<Range<u32>>,
    /// Of the blocks that have `block_bytes`, and of a shorter last one.
    full_codecs: CodecChain,
    last_codecs: CodecChain,
}

pub(crate) struct BloscBlock<'a> {
    /// In the frame.
    pub stored: Range<usize>,
    /// In the frame's output.
    pub decompressed: Range<usize>,
    /// Empty, or any shuffles and then [`Codec::BloscStreams`].
    pub codecs: &'a CodecChain,
}

impl BloscFrame {
    /// The bytes of the header and of the table of a frame with this many blocks.
    pub fn head_bytes(blocks: usize) -> usize {
        HEADER_BYTES + blocks * size_of::<u32>()
    }

    /// Parses the `head` of a frame that has `stored_len` bytes, and that may decompress to at most
    /// `max_len`. The error says what is wrong, which may be that `head` lacks some of the table.
    pub fn parse(head: &[u8], stored_len: usize, max_len: usize) -> Result<Self, String> {
        let word = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
        let (words, _) = head.as_chunks::<4>();
        let [[version, _, flags, width], decompressed_len, block_bytes, frame_len, table @ ..] =
            words
        else {
            return Err("it is too short for a Blosc header".into());
        };
        let [decompressed_len, block_bytes] =
            [decompressed_len, block_bytes].map(|bytes| word(bytes) as usize);
        let frame_len = word(frame_len);
        match *version {
            FORMAT_VERSION => {}
            3..=5 => return Err("it is in the format of Blosc 2, and ncfeed reads Blosc 1".into()),
            _ => return Err("it has no Blosc header".into()),
        }
        if frame_len as usize > stored_len {
            return Err(format!(
                "it has {stored_len} bytes, but its Blosc header says {frame_len}"
            ));
        }
        if decompressed_len > max_len {
            return Err(format!(
                "it holds {decompressed_len} bytes, which is more than a chunk has"
            ));
        }
        if flags & STORED != 0 {
            return Self::stored(decompressed_len, frame_len);
        }
        if block_bytes == 0 || *width == 0 {
            return Err("its Blosc header is impossible".into());
        }

        let compressor = compressor_of(*flags)?;
        let starts = table.get(..decompressed_len.div_ceil(block_bytes));
        let starts = starts.ok_or("its table of Blosc blocks is cut short")?;
        let codecs_of =
            |len| block_codecs(*flags, usize::from(*width), compressor, len, block_bytes);
        Ok(Self {
            decompressed_len,
            block_bytes,
            stored_blocks: stored_blocks(starts.iter().map(word).collect(), frame_len)?,
            full_codecs: codecs_of(block_bytes),
            last_codecs: codecs_of(decompressed_len % block_bytes),
        })
    }

    fn stored(decompressed_len: usize, frame_len: u32) -> Result<Self, String> {
        if frame_len as usize != HEADER_BYTES + decompressed_len {
            return Err("the lengths in its Blosc header disagree".into());
        }
        Ok(Self {
            decompressed_len,
            block_bytes: decompressed_len.max(1),
            stored_blocks: std::iter::once(HEADER_BYTES as u32..frame_len).collect(),
            full_codecs: CodecChain::default(),
            last_codecs: CodecChain::default(),
        })
    }

    pub fn decompressed_len(&self) -> usize {
        self.decompressed_len
    }

    pub fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    pub fn block(&self, number: usize) -> BloscBlock<'_> {
        let stored = &self.stored_blocks[number];
        let start = number * self.block_bytes;
        let decompressed = start..self.decompressed_len.min(start + self.block_bytes);
        let is_full = decompressed.len() == self.block_bytes;
        BloscBlock {
            stored: stored.start as usize..stored.end as usize,
            decompressed,
            codecs: if is_full { &self.full_codecs } else { &self.last_codecs },
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = BloscBlock<'_>> {
        (0..self.stored_blocks.len()).map(|number| self.block(number))
    }
}

fn compressor_of(flags: u8) -> Result<BloscCompressor, String> {
    match flags >> COMPRESSOR_SHIFT {
        0 => Ok(BloscCompressor::BloscLz),
        1 => Ok(BloscCompressor::Lz4),
        2 => Err("it uses Blosc's snappy compressor, which ncfeed lacks".into()),
        3 => Ok(BloscCompressor::Zlib),
        4 => Ok(BloscCompressor::Zstd),
        number => Err(format!("it uses Blosc's compressor number {number}, which ncfeed lacks")),
    }
}

/// A block ends where the next in the frame starts.
fn stored_blocks(starts: Vec<u32>, frame_len: u32) -> Result<Vec<Range<u32>>, String> {
    let mut bounds = starts.clone();
    bounds.sort_unstable();
    bounds.push(frame_len);
    let follows_table = bounds[0] as usize >= BloscFrame::head_bytes(starts.len());
    if !follows_table || !bounds.is_sorted_by(|start, next| start < next) {
        return Err("its table of Blosc blocks is impossible".into());
    }
    let end_of = |start: u32| bounds[bounds.partition_point(|&bound| bound <= start)];
    Ok(starts.into_iter().map(|start| start..end_of(start)).collect())
}

/// The chain of a block of `len` bytes, in a frame whose full blocks have `block_bytes`.
fn block_codecs(
    flags: u8,
    width: usize,
    compressor: BloscCompressor,
    len: usize,
    block_bytes: usize,
) -> CodecChain {
    let elements = len / width;
    let has_byte_shuffle = flags & BYTE_SHUFFLE != 0 && width > 1;
    let has_bit_shuffle =
        !has_byte_shuffle && flags & BIT_SHUFFLE != 0 && elements.is_multiple_of(8);
    let is_split = flags & NOT_SPLIT == 0
        && width <= MAX_SPLIT_WIDTH
        && elements >= MIN_SPLIT_ELEMENTS
        && len == block_bytes;
    let codecs = [
        ((has_byte_shuffle || has_bit_shuffle) && width > 1).then_some(Codec::Shuffle { width }),
        has_bit_shuffle.then_some(Codec::BitPlanes { width }),
        Some(Codec::BloscStreams { compressor, count: if is_split { width as u8 } else { 1 } }),
    ];
    codecs.into_iter().flatten().collect()
}
