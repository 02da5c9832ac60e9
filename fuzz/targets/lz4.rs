//! The LZ4 kernel, compiled for the host, gives the CPU's verdict and bytes for any stream.
#![no_main]

use ncfeed::testing::{StoredStreams, StreamCompressor};
use ncfeed_fuzz::blosc;

unsafe extern "C" {
    /// In src/lz4.cpp.
    fn lz4_on_host(
        stored: *const u8,
        len: u32,
        out: *mut u8,
        out_len: u32,
        blosc_streams: u32,
        bit_planes: u32,
        variant: u32,
    ) -> bool;
}

const MOST_BYTES: usize = 80 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[mode, variant, shuffle, width, place, flip, ref data @ ..] = input else { return };
    let streams = match mode % 2 {
        0 => StoredStreams::of_blosc_frame(&blosc::compress([blosc::LZ4, shuffle, width, 0], data))
            .and_then(|blocks| blocks.into_iter().next()),
        _ => Some(as_chunk(data)),
    };
    let Some(mut streams) = streams.filter(|streams| streams.len > 0) else { return };
    if variant >= 128 {
        let at = usize::from(place) * streams.bytes.len() / 256;
        streams.bytes[at] ^= flip;
    }

    let mut own = vec![0; streams.len];
    // SAFETY: both buffers are as long as is said.
    let is_decompressed = unsafe {
        lz4_on_host(
            streams.bytes.as_ptr(),
            streams.bytes.len() as u32,
            own.as_mut_ptr(),
            streams.len as u32,
            streams.blosc_streams.unwrap_or(0).into(),
            streams.bit_planes.unwrap_or(0) as u32,
            variant.into(),
        )
    };
    assert!(is_decompressed.then_some(own) == streams.decompress_on_cpu(), "{is_decompressed}");
});

/// Takes the bytes for LZ4's sequences, and adds the length that they give.
fn as_chunk(sequences: &[u8]) -> StoredStreams {
    let len = lz4_flex::block::decompress_into(sequences, &mut vec![0; MOST_BYTES]);
    let len = len.unwrap_or(sequences.len());
    let bytes = [&(len as u32).to_le_bytes(), sequences].concat();
    StoredStreams::of_chunk(StreamCompressor::Lz4, bytes, len)
}
