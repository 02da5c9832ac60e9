//! Bytes that restore a series give one that answers every question, and that saves as it was.
#![no_main]

use ncfeed::Series;
use ncfeed_fuzz::{accepted, heap, series};

const STARTS: [&[u8]; 3] = [b"ncfeed-series/1\n", b"ncfeed-series/2\n", b"ncfeed-series/3\n"];
const MOST_BYTES: usize = 32 << 10;

/// An input keeps the version of the format that it has.
fn start_of(input: &[u8]) -> &'static [u8] {
    STARTS.into_iter().find(|start| input.starts_with(start)).unwrap_or(STARTS[2])
}

fn unpacked(input: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::decompress(input.strip_prefix(start_of(input))?, MOST_BYTES).ok()
}

// What is inside the zstd frame is mutated, because the frame's checksum would stop nearly all else.
libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], len: usize, max_len: usize, _seed: u32| {
    let mut inner = unpacked(&input[..len]).unwrap_or_default();
    let before = inner.len();
    inner.resize(MOST_BYTES, 0);
    let after = libfuzzer_sys::fuzzer_mutate(&mut inner, before, MOST_BYTES);
    let start = start_of(&input[..len]);
    let packed = [start, &zstd::bulk::compress(&inner[..after], 1).unwrap()].concat();
    let len = packed.len().min(max_len);
    input[..len].copy_from_slice(&packed[..len]);
    len
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let restored = heap::within(200 * MOST_BYTES, || accepted(Series::from_bytes(input)));
    restored.inspect(series::check_round_trip);
});
