//! Undoes a codec chain on the calling thread.

use zlib_rs::{InflateFlush, Status};

use super::blosc::BloscFrame;
use super::chain::{Codec, CodecChain, max_compressed_len};
use super::compressors::{self, BAD_STREAM, Compressors, TOO_LONG};
use super::fletcher32::verify_fletcher32;
use super::gpu::ZlibChunk;
use super::shuffle::{join_bit_planes, unshuffle};
use crate::util::bytes::grow;
use crate::{Error, Result};

/// libdeflate cannot stop early, and zlib-rs takes 1.2 to 1.6 times as long for the same bytes. So
/// stopping early saves time only if at most this share of a stream's output is wanted.
const MAX_FRONT_PERCENT: u64 = 60;

/// The buffers and codec states that one thread reuses from chunk to chunk.
#[derive(Default)]
pub(crate) struct Decompressor {
    /// The output of the last codec that was undone, which is the input of the next.
    input: Vec<u8>,
    output: Vec<u8>,
    compressors: Compressors,
    /// Made when it is first needed.
    deflate_front: Option<zlib_rs::Inflate>,
}

impl Decompressor {
    /// How many buffers of about a chunk's size it takes to undo `codecs`.
    pub fn buffers_for(codecs: &CodecChain) -> usize {
        codecs.len().saturating_sub(1).min(2)
    }

    /// Undoes `codecs` on `stored`. The result must fill `out` exactly. `damaged` turns the
    /// description of a fault in the chunk into an error.
    pub fn decompress(
        &mut self,
        codecs: &CodecChain,
        stored: &[u8],
        out: &mut [u8],
        damaged: impl Fn(String) -> Error,
    ) -> Result<()> {
        // The longer buffer is written first, so that a chain which needs one buffer never grows both.
        if self.input.len() > self.output.len() {
            std::mem::swap(&mut self.input, &mut self.output);
        }
        let mut len = stored.len();
        for (position, &codec) in codecs.iter().enumerate().rev() {
            let is_undone_first = position + 1 == codecs.len();
            let input = if is_undone_first { stored } else { &self.input[..len] };
            let remaining = &codecs[..position];
            if remaining.is_empty() {
                len = undo(codec, input, out, &mut self.compressors).map_err(&damaged)?;
            } else {
                let output = grow(&mut self.output, max_compressed_len(remaining, out.len()))?;
                len = undo(codec, input, output, &mut self.compressors).map_err(&damaged)?;
                std::mem::swap(&mut self.input, &mut self.output);
            }
        }
        if len != out.len() {
            return Err(damaged(format!("it holds {len} bytes, not {}", out.len())));
        }
        Ok(())
    }

    /// Fills `front` with the first bytes of a zlib stream's output, which must be longer than that.
    /// It verifies no checksum. Returns what is wrong with the stream, if it does not get that far.
    pub fn inflate_front(&mut self, stream: &[u8], front: &mut [u8]) -> Result<(), String> {
        const HAS_HEADER: bool = true;
        const WINDOW_BITS: u8 = 15;
        let new_inflater = || zlib_rs::Inflate::new(HAS_HEADER, WINDOW_BITS);
        let inflater = self.deflate_front.get_or_insert_with(new_inflater);
        inflater.reset(HAS_HEADER);
        let status = inflater.decompress(stream, front, InflateFlush::NoFlush);
        let len = inflater.total_out();
        match status {
            Ok(Status::StreamEnd) => Err(format!("it holds only {len} bytes")),
            Ok(_) if len == front.len() as u64 => Ok(()),
            _ => Err(BAD_STREAM.into()),
        }
    }
}

impl ZlibChunk {
    /// Whether the CPU should [inflate only the front](Decompressor::inflate_front). A stream that was
    /// shuffled together with its checksum is left out, because it is unshuffled whole.
    pub fn cpu_should_stop_early(&self) -> bool {
        self.shuffle_width == 1
            && 100 * self.wanted_len as u64 <= MAX_FRONT_PERCENT * self.inflated_len as u64
    }
}

/// Undoes one codec. Returns the number of bytes written, or what is wrong with the input.
fn undo(
    codec: Codec,
    input: &[u8],
    out: &mut [u8],
    compressors: &mut Compressors,
) -> Result<usize, String> {
    let copy = |data: &[u8], out: &mut [u8]| {
        out.get_mut(..data.len()).ok_or(TOO_LONG)?.copy_from_slice(data);
        Ok(data.len())
    };
    match codec {
        Codec::Deflate => compressors.zlib(input, out),
        Codec::Gzip => compressors.gzip(input, out),
        Codec::Zstd => compressors.zstd(input, out),
        Codec::Lz4 => compressors::lz4_with_length(input, out),
        Codec::Bzip2 => compressors::bzip2(input, out),
        Codec::Lzf => compressors::lzf(input, out),
        Codec::Blosc => undo_blosc(input, out, compressors),
        Codec::BloscStreams { compressor, count } => {
            compressors.blosc_streams(compressor, count.into(), input, out)
        }
        Codec::Shuffle { width } => {
            unshuffle(width, input, out.get_mut(..input.len()).ok_or(TOO_LONG)?);
            Ok(input.len())
        }
        Codec::BitPlanes { width } => {
            join_bit_planes(width, input, out.get_mut(..input.len()).ok_or(TOO_LONG)?);
            Ok(input.len())
        }
        Codec::Fletcher32 => {
            copy(verify_fletcher32(input).ok_or("it fails its fletcher32 checksum")?, out)
        }
        Codec::Crc32c => copy(verify_crc32c(input).ok_or("it fails its crc32c checksum")?, out),
        Codec::Unsupported { .. } => Err(format!("the {codec} filter is not available")),
    }
}

/// Undoes a whole frame, block by block.
fn undo_blosc(
    input: &[u8],
    out: &mut [u8],
    compressors: &mut Compressors,
) -> Result<usize, String> {
    let frame = BloscFrame::parse(input, input.len(), out.len())?;
    let mut buffer = Vec::new();
    for block in frame.blocks() {
        let stored = &input[block.stored];
        let out = &mut out[block.decompressed];
        let Some((&streams, shuffles)) = block.codecs.split_last() else {
            out.copy_from_slice(stored);
            continue;
        };
        undo(streams, stored, out, compressors)?;
        for &shuffle in shuffles.iter().rev() {
            let shuffled = grow(&mut buffer, out.len()).map_err(|_| "its blocks are too large")?;
            shuffled.copy_from_slice(out);
            undo(shuffle, shuffled, out, compressors)?;
        }
    }
    Ok(frame.decompressed_len())
}

/// The data without the checksum that ends it, or `None` if the checksum is wrong.
pub(crate) fn verify_crc32c(input: &[u8]) -> Option<&[u8]> {
    let (data, stored) = input.split_last_chunk()?;
    (crc32c::crc32c(data).to_le_bytes() == *stored).then_some(data)
}

#[cfg(test)]
mod tests {
    use libdeflater::{CompressionLvl, Compressor};

    use super::*;

    fn squares_and_their_stream(level: i32) -> (Vec<u8>, Vec<u8>) {
        let bytes: Vec<u8> = (0..200_000u64).map(|index| (index * index / 999) as u8).collect();
        let mut stream = vec![0; 2 * bytes.len()];
        let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
        let len = compressor.zlib_compress(&bytes, &mut stream).unwrap();
        stream.truncate(len);
        (bytes, stream)
    }

    #[test]
    fn a_front_of_any_length_is_inflated_from_stored_and_compressed_blocks() {
        let mut decompressor = Decompressor::default();
        for level in [0, 1, 9] {
            let (bytes, stream) = squares_and_their_stream(level);
            for len in (1..bytes.len()).step_by(9973) {
                let mut front = vec![0; len];
                decompressor.inflate_front(&stream, &mut front).unwrap();
                assert!(front == bytes[..len], "{len} bytes at level {level}");
            }
        }
    }

    #[test]
    fn a_stream_that_does_not_reach_past_the_front_is_refused() {
        let (bytes, stream) = squares_and_their_stream(1);
        let mut decompressor = Decompressor::default();
        let mut inflate = |stream, len| decompressor.inflate_front(stream, &mut vec![0; len]);
        assert_eq!(inflate(&stream[..100], 100_000).unwrap_err(), BAD_STREAM);
        assert_eq!(inflate(&stream[1..], 10).unwrap_err(), BAD_STREAM);
        assert_eq!(inflate(&[], 10).unwrap_err(), BAD_STREAM);
        assert_eq!(inflate(&stream, bytes.len() + 1).unwrap_err(), "it holds only 200000 bytes");
        assert_eq!(inflate(&stream, 10), Ok(()));
    }
}
