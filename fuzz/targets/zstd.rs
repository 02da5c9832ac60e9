//! The zstd kernel, compiled for the host, accepts what libzstd writes, and nothing that libzstd refuses.
#![no_main]

use std::io::Write;

use ncfeed::testing::{StoredStreams, StreamCompressor};
use ncfeed_fuzz::blosc;
use ncfeed_fuzz::streams::{decompress, zstd_on_host};

const MOST_BYTES: usize = 300 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[mode, variant, level, blocks, place_high, place_low, flip, ref data @ ..] = input else {
        return;
    };
    let is_written_by_libzstd = mode % 4 > 0;
    let streams = match mode % 4 {
        0 => Some(as_chunk(data)),
        1 => StoredStreams::of_blosc_frame(&blosc::compress([blosc::ZSTD, level, blocks, 0], data))
            .and_then(|blocks| blocks.into_iter().next()),
        _ => Some(compress(data, i32::from(level % 25) - 5, blocks)),
    };
    let Some(mut streams) = streams.filter(|streams| streams.len > 0) else { return };
    let is_damaged = variant >= 64;
    if is_damaged && !streams.bytes.is_empty() {
        let place = usize::from(u16::from_be_bytes([place_high, place_low])) % streams.bytes.len();
        streams.bytes[place] ^= flip;
    }

    let actual = decompress(zstd_on_host, &streams, variant);
    if actual.is_some() || (is_written_by_libzstd && !is_damaged) {
        assert!(actual == streams.decompress_on_cpu(), "{}", actual.is_some());
    }
});

/// Takes the bytes for frames, and adds the length that they give.
fn as_chunk(frames: &[u8]) -> StoredStreams {
    let len = zstd::bulk::decompress_to_buffer(frames, &mut vec![0; MOST_BYTES]);
    // A frame that libzstd refuses has its best chance with the length that it states.
    let stated_len = zstd::zstd_safe::get_frame_content_size(frames).ok().flatten();
    let len = len.unwrap_or(stated_len.unwrap_or(0).min(MOST_BYTES as u64) as usize);
    StoredStreams::of_chunk(StreamCompressor::Zstd, frames.into(), len)
}

/// `blocks` chooses the number of blocks, and whether there is a checksum.
fn compress(data: &[u8], level: i32, blocks: u8) -> StoredStreams {
    // The zeros keep 3-byte matches within the kernel's limit on sequences.
    let data = [data, &vec![0; data.len() / 2]].concat();
    let mut encoder = zstd::Encoder::new(Vec::new(), level).unwrap();
    encoder.set_pledged_src_size(Some(data.len() as u64)).unwrap();
    encoder.include_checksum(blocks >= 192).unwrap();
    for part in data.chunks(data.len() / usize::from(1 + blocks % 8) + 1) {
        encoder.write_all(part).unwrap();
        encoder.flush().unwrap();
    }
    StoredStreams::of_chunk(StreamCompressor::Zstd, encoder.finish().unwrap(), data.len())
}
