//! The compressors, as other crates have them.
//!
//! Each function returns the number of bytes that it has written, or what is wrong with its input.

use bzip2::Status;
use libdeflater::DecompressionError;

use super::blosc::{self, BloscFrame};
use super::chain::BloscCompressor;

pub(super) const BAD_STREAM: &str = "it does not inflate, or fails its checksum";
pub(super) const TOO_LONG: &str = "it holds more bytes than a chunk has";

/// The states that one thread reuses. Each is made when it is first needed.
#[derive(Default)]
pub(super) struct Compressors {
    deflate: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Compressors {
    pub fn zlib(&mut self, input: &[u8], out: &mut [u8]) -> Result<usize, String> {
        self.deflate.get_or_insert_default().zlib_decompress(input, out).map_err(deflate_fault)
    }

    pub fn gzip(&mut self, input: &[u8], out: &mut [u8]) -> Result<usize, String> {
        self.deflate.get_or_insert_default().gzip_decompress(input, out).map_err(deflate_fault)
    }

    pub fn zstd(&mut self, input: &[u8], out: &mut [u8]) -> Result<usize, String> {
        let zstd = self.zstd.get_or_insert_default();
        zstd.decompress_to_buffer(input, out).map_err(|fault| format!("zstd: {fault}"))
    }

    /// Fills `out` from the `count` streams of a Blosc block.
    pub fn blosc_streams(
        &mut self,
        compressor: BloscCompressor,
        count: usize,
        mut input: &[u8],
        out: &mut [u8],
    ) -> Result<usize, String> {
        const CUT_SHORT: &str = "a Blosc block is cut short";
        if out.is_empty() || !out.len().is_multiple_of(count) {
            return Err("a Blosc block does not divide into its streams".into());
        }
        for part in out.chunks_exact_mut(out.len() / count) {
            let (stored_len, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
            let stored_len = u32::from_le_bytes(*stored_len) as usize;
            let (stream, later) = rest.split_at_checked(stored_len).ok_or(CUT_SHORT)?;
            input = later;
            if stream.len() == part.len() {
                part.copy_from_slice(stream);
                continue;
            }
            let len = match compressor {
                BloscCompressor::BloscLz => blosclz(stream, part),
                BloscCompressor::Lz4 => lz4(stream, part),
                BloscCompressor::Zlib => self.zlib(stream, part),
                BloscCompressor::Zstd => self.zstd(stream, part),
            }?;
            if len != part.len() {
                return Err(format!("a Blosc stream holds {len} bytes, not {}", part.len()));
            }
        }
        Ok(out.len())
    }
}

fn deflate_fault(fault: DecompressionError) -> String {
    match fault {
        DecompressionError::BadData => BAD_STREAM.into(),
        DecompressionError::InsufficientSpace => TOO_LONG.into(),
    }
}

fn lz4(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    lz4_flex::block::decompress_into(input, out).map_err(|fault| format!("lz4: {fault}"))
}

pub(super) fn lz4_with_length(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    let (stated_len, block) = input.split_first_chunk().ok_or("it is too short for lz4")?;
    let stated_len = u32::from_le_bytes(*stated_len) as usize;
    match lz4(block, out.get_mut(..stated_len).ok_or(TOO_LONG)?)? {
        len if len == stated_len => Ok(len),
        len => Err(format!("it holds {len} bytes, but says {stated_len}")),
    }
}

pub(super) fn bzip2(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    const SAVES_MEMORY: bool = false;
    let mut stream = bzip2::Decompress::new(SAVES_MEMORY);
    match stream.decompress(input, out) {
        Ok(Status::StreamEnd) => Ok(stream.total_out() as usize),
        Ok(_) => Err("bzip2: it is cut short, or holds more bytes than a chunk has".into()),
        Err(fault) => Err(fault.to_string()),
    }
}

pub(super) fn lzf(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    const FAULT: &str = "lzf: it does not decompress to a chunk";
    // liblzf reads a first byte whatever the length.
    let input_len = u32::try_from(input.len()).ok().filter(|&len| len > 0).ok_or(FAULT)?;
    let out_len = u32::try_from(out.len()).unwrap_or(u32::MAX);
    // SAFETY: liblzf checks its reads and writes against these lengths, which the buffers have.
    let len = unsafe {
        lzf_sys::lzf_decompress(input.as_ptr().cast(), input_len, out.as_mut_ptr().cast(), out_len)
    };
    if len == 0 { Err(FAULT.into()) } else { Ok(len as usize) }
}

/// c-blosc has no public call for a single stream, so the stream is put into a frame of one block.
fn blosclz(stream: &[u8], out: &mut [u8]) -> Result<usize, String> {
    const COMPRESSOR_VERSION: u8 = 1;
    const WIDTH: u8 = 1;
    const THREADS: i32 = 1;
    const FAULT: &str = "blosclz: it does not decompress to its block";
    let block_start = BloscFrame::head_bytes(1);
    let frame_len = block_start + size_of::<u32>() + stream.len();
    let mut frame = vec![blosc::FORMAT_VERSION, COMPRESSOR_VERSION, blosc::NOT_SPLIT, WIDTH];
    for word in [out.len(), out.len(), frame_len, block_start, stream.len()] {
        frame.extend(i32::try_from(word).map_err(|_| FAULT)?.to_le_bytes());
    }
    frame.extend_from_slice(stream);
    // SAFETY: c-blosc reads no more of the frame than its header says, and writes at most `out.len()` bytes.
    let len = unsafe {
        blosc_src::blosc_decompress_ctx(
            frame.as_ptr().cast(),
            out.as_mut_ptr().cast(),
            out.len(),
            THREADS,
        )
    };
    usize::try_from(len).map_err(|_| FAULT.into())
}
