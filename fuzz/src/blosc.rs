//! Blosc frames by c-blosc, with none of the library's code.

use std::ffi::CStr;

const COMPRESSORS: [&CStr; 5] = [c"lz4", c"lz4hc", c"blosclz", c"zlib", c"zstd"];
/// These choose a compressor.
pub const LZ4: u8 = 0;
pub const ZSTD: u8 = 4;
const HEADER_BYTES: usize = 16;
const THREADS: i32 = 1;

/// Any four bytes choose the compressor, the shuffle, the width of an element and the size of a block.
pub fn compress([compressor, shuffle, width, block]: [u8; 4], data: &[u8]) -> Vec<u8> {
    const LEVEL: i32 = 3;
    let mut frame = vec![0; data.len() + HEADER_BYTES];
    // SAFETY: both buffers are as long as is said.
    let len = unsafe {
        blosc_src::blosc_compress_ctx(
            LEVEL,
            i32::from(shuffle % 3),
            usize::from(width % 20) + 1,
            data.len(),
            data.as_ptr().cast(),
            frame.as_mut_ptr().cast(),
            frame.len(),
            COMPRESSORS[usize::from(compressor) % COMPRESSORS.len()].as_ptr(),
            usize::from(block) * 8,
            THREADS,
        )
    };
    frame.truncate(len.try_into().unwrap());
    frame
}

/// `None` unless c-blosc finds `len` bytes in the frame.
pub fn decompress(frame: &[u8], len: usize) -> Option<Vec<u8>> {
    let (mut out, mut stated_len) = (vec![0; len], 0);
    let source = frame.as_ptr().cast();
    // SAFETY: c-blosc stays within a frame that it has validated, and writes at most `len` bytes.
    let is_whole = unsafe {
        blosc_src::blosc_cbuffer_validate(source, frame.len(), &mut stated_len) == 0
            && blosc_src::blosc_decompress_ctx(source, out.as_mut_ptr().cast(), len, THREADS)
                == len as i32
    };
    is_whole.then_some(out)
}
