//! The LZ4 kernel, compiled for the host, gives the CPU's verdict and bytes for any stream.
#![no_main]

use ncfeed::testing::{StoredStreams, StreamCompressor};
use ncfeed_fuzz::blosc;
use ncfeed_fuzz::streams::{decompress, lz4_on_host};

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

    let actual = decompress(lz4_on_host, &streams, variant);
    assert!(actual == streams.decompress_on_cpu(), "{}", actual.is_some());
});

/// Takes the bytes for LZ4's sequences, and adds the length that they give.
fn as_chunk(sequences: &[u8]) -> StoredStreams {
    let len = lz4_flex::block::decompress_into(sequences, &mut vec![0; MOST_BYTES]);
    let len = len.unwrap_or(sequences.len());
    let bytes = [&(len as u32).to_le_bytes(), sequences].concat();
    StoredStreams::of_chunk(StreamCompressor::Lz4, bytes, len)
}
