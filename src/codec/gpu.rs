//! Which codec chains the GPU can undo, and what its kernels must know of such a chunk.

use super::chain::{BloscCompressor, Codec, CodecChain};
use super::fletcher32::CHECKSUM_BYTES;

/// One warp decompresses an LZ4 stream, and takes about 10 ms for this many bytes.
const MAX_LZ4_STREAM_BYTES: usize = 1 << 20;

/// The kernels that decompress, in the order of the memory that they take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GpuKernel {
    Lz4,
    Inflate,
    Zstd,
}

/// A chunk, or a Blosc block, as the kernel that decompresses it sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GpuChunk {
    Zlib(ZlibChunk),
    Streams(StreamsChunk),
}

impl GpuChunk {
    pub fn kernel(self) -> GpuKernel {
        match self {
            Self::Zlib(_) => GpuKernel::Inflate,
            Self::Streams(chunk) => match chunk.compressor {
                StreamCompressor::Lz4 => GpuKernel::Lz4,
                StreamCompressor::Zstd => GpuKernel::Zstd,
            },
        }
    }

    pub fn has_bit_planes(self) -> bool {
        matches!(self, Self::Streams(StreamsChunk { bit_planes: Some(_), .. }))
    }

    /// The bytes that the kernel writes.
    pub fn wanted_len(self) -> usize {
        match self {
            Self::Zlib(chunk) => chunk.wanted_len,
            Self::Streams(chunk) => chunk.len,
        }
    }
}

/// The compressors that the GPU undoes both by themselves and within Blosc.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamCompressor {
    /// A stream is one LZ4 block.
    Lz4,
    /// A stream is any number of frames.
    Zstd,
}

/// The one stream of a chunk, or the streams of a Blosc block, whose outputs follow one another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamsChunk {
    pub compressor: StreamCompressor,
    /// The length of all outputs together.
    pub len: usize,
    /// The number of streams of a Blosc block, or `None` for [`Codec::Lz4`] and [`Codec::Zstd`].
    pub blosc_streams: Option<u8>,
    /// The width of [`Codec::BitPlanes`], if the outputs are bit planes.
    pub bit_planes: Option<usize>,
}

impl StreamsChunk {
    /// The codecs that the kernel undoes.
    pub fn codecs(self) -> CodecChain {
        let (alone, compressor) = match self.compressor {
            StreamCompressor::Lz4 => (Codec::Lz4, BloscCompressor::Lz4),
            StreamCompressor::Zstd => (Codec::Zstd, BloscCompressor::Zstd),
        };
        let streams =
            self.blosc_streams.map_or(alone, |count| Codec::BloscStreams { compressor, count });
        let bit_planes = self.bit_planes.map(|width| Codec::BitPlanes { width });
        bit_planes.into_iter().chain([streams]).collect()
    }
}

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
    /// The kernel that may be able to decompress the chunks of a variable that has this chain. What a Blosc
    /// frame holds is known only once its header has been read, and its blocks are small, so it counts as deflate.
    pub fn likely_gpu_kernel(&self, chunk_bytes: usize) -> Option<GpuKernel> {
        match self[..] {
            _ if self.contains(&Codec::Deflate) => Some(GpuKernel::Inflate),
            [Codec::Blosc] => Some(GpuKernel::Inflate),
            [Codec::Zstd] | [Codec::Shuffle { .. }, Codec::Zstd] => Some(GpuKernel::Zstd),
            [.., Codec::Lz4] if chunk_bytes <= MAX_LZ4_STREAM_BYTES => Some(GpuKernel::Lz4),
            _ => None,
        }
    }

    /// Describes a chunk of `len` decompressed bytes for the LZ4 kernel or the zstd kernel, if one of them
    /// can undo this chain.
    pub fn as_streams_chunk(&self, len: usize) -> Option<StreamsChunk> {
        let (bit_planes, streams) = match self[..] {
            [streams] => (None, streams),
            [Codec::BitPlanes { width }, streams] if len.is_multiple_of(8 * width) => {
                (Some(width), streams)
            }
            _ => return None,
        };
        let (compressor, blosc_streams) = match streams {
            Codec::Lz4 => (StreamCompressor::Lz4, None),
            Codec::Zstd => (StreamCompressor::Zstd, None),
            Codec::BloscStreams { compressor: BloscCompressor::Lz4, count } => {
                (StreamCompressor::Lz4, Some(count))
            }
            Codec::BloscStreams { compressor: BloscCompressor::Zstd, count } => {
                (StreamCompressor::Zstd, Some(count))
            }
            _ => return None,
        };
        let count = usize::from(blosc_streams.unwrap_or(1));
        let is_too_slow = compressor == StreamCompressor::Lz4 && len / count > MAX_LZ4_STREAM_BYTES;
        let suits = len.is_multiple_of(count) && !is_too_slow;
        suits.then_some(StreamsChunk { compressor, len, blosc_streams, bit_planes })
    }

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
