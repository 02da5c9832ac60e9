//! Which codec chains the GPU can undo, and what its kernel must know of such a chunk.

use super::chain::{Codec, CodecChain};
use super::fletcher32::CHECKSUM_BYTES;

/// Where a chunk's Fletcher-32 checksum lies, as seen from its zlib stream.
// The numbers are shared with kernels/inflate.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Fletcher32 {
    /// The chunk has none.
    Absent,
    /// After the stream, as h5py writes it.
    EndsInput,
    /// After the data in the stream, and shuffled with them, as libnetcdf writes it.
    EndsOutput,
}

/// A chunk that is one zlib stream, whose output the decode kernel can read as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ZlibChunk {
    pub fletcher32: Fletcher32,
    /// The element width by which the data and the checksum were shuffled together, or 1.
    pub shuffle_width: usize,
    /// The length of the stream's output, with any checksum in it.
    pub inflated_len: usize,
    /// How much of that output is needed. If it is less than `inflated_len`, inflating stops there,
    /// and no checksum is verified.
    pub wanted_len: usize,
}

impl CodecChain {
    /// Describes a chunk of `len` decompressed bytes for the inflate kernel, if the GPU can undo
    /// this chain. `decoder_shuffle_width` is the element width by which the decode kernel can
    /// unshuffle, or `None` if the kernel already has a shuffle to undo for this chunk.
    pub fn as_zlib_chunk(
        &self,
        len: usize,
        decoder_shuffle_width: Option<usize>,
    ) -> Option<ZlibChunk> {
        use Codec::{Deflate, Fletcher32 as Checksum, Shuffle};
        let without_checksum = ZlibChunk {
            fletcher32: Fletcher32::Absent,
            shuffle_width: 1,
            inflated_len: len,
            wanted_len: len,
        };
        let with_inner_checksum = ZlibChunk {
            fletcher32: Fletcher32::EndsOutput,
            inflated_len: len + CHECKSUM_BYTES,
            wanted_len: len + CHECKSUM_BYTES,
            ..without_checksum
        };
        match self[..] {
            [Deflate] => Some(without_checksum),
            [Deflate, Checksum] => {
                Some(ZlibChunk { fletcher32: Fletcher32::EndsInput, ..without_checksum })
            }
            [Checksum, Deflate] => Some(with_inner_checksum),
            [Checksum, Shuffle { width }, Deflate] if decoder_shuffle_width == Some(width) => {
                Some(ZlibChunk { shuffle_width: width, ..with_inner_checksum })
            }
            _ => None,
        }
    }
}
