//! Undoes a codec chain on the calling thread.

use libdeflater::DecompressionError;

use super::chain::{Codec, CodecChain};
use super::fletcher32::verify_fletcher32;
use super::shuffle::unshuffle;
use crate::util::bytes::grow;
use crate::{Error, Result};

/// The buffers and codec states that one thread reuses from chunk to chunk.
#[derive(Default)]
pub(crate) struct Decompressor {
    /// The output of the last codec that was undone, which is the input of the next.
    input: Vec<u8>,
    output: Vec<u8>,
    states: CodecStates,
}

/// Each state is made when it is first needed.
#[derive(Default)]
struct CodecStates {
    deflate: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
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
                len = self.states.undo(codec, input, out).map_err(&damaged)?;
            } else {
                let max_len =
                    remaining.iter().fold(out.len(), |len, codec| codec.max_compressed_len(len));
                let output = grow(&mut self.output, max_len)?;
                len = self.states.undo(codec, input, output).map_err(&damaged)?;
                std::mem::swap(&mut self.input, &mut self.output);
            }
        }
        if len != out.len() {
            return Err(damaged(format!("it holds {len} bytes, not {}", out.len())));
        }
        Ok(())
    }
}

impl CodecStates {
    /// Returns the number of bytes written, or what is wrong with the input.
    fn undo(&mut self, codec: Codec, input: &[u8], out: &mut [u8]) -> Result<usize, String> {
        const TOO_LONG: &str = "it holds more bytes than a chunk has";
        match codec {
            Codec::Deflate => {
                let deflate = self.deflate.get_or_insert_default();
                deflate.zlib_decompress(input, out).map_err(|fault| match fault {
                    DecompressionError::BadData => {
                        "it does not inflate, or fails its checksum".into()
                    }
                    DecompressionError::InsufficientSpace => TOO_LONG.into(),
                })
            }
            Codec::Zstd => {
                let zstd = self.zstd.get_or_insert_default();
                zstd.decompress_to_buffer(input, out).map_err(|fault| format!("zstd: {fault}"))
            }
            Codec::Shuffle { width } => {
                unshuffle(width, input, out.get_mut(..input.len()).ok_or(TOO_LONG)?);
                Ok(input.len())
            }
            Codec::Fletcher32 => {
                let data = verify_fletcher32(input).ok_or("it fails its fletcher32 checksum")?;
                out.get_mut(..data.len()).ok_or(TOO_LONG)?.copy_from_slice(data);
                Ok(data.len())
            }
            Codec::Unsupported { .. } => Err(format!("the {codec} filter is not available")),
        }
    }
}
