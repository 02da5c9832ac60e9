//! No index panics, and the chunk tables that it gives can be planned with. No file is touched.
#![no_main]

use ncfeed::fuzzing::describe_index;
use ncfeed_fuzz::{accepted, heap};

const FIXTURE: &[u8] = include_bytes!("../../tests/fixtures/index_v1/fixtures.ncfeed");
const FIRST_LINE: &[u8] = b"ncfeed-index/1\n";
/// A catalog may unpack to 16 MiB, and a file's tables to 256 MiB.
const MOST_HEAP_BYTES: usize = 1 << 30;

/// The fixture's catalog, unpacked, and its tables.
fn fixture_parts() -> (Vec<u8>, &'static [u8]) {
    let (len, rest) = FIXTURE[FIRST_LINE.len()..FIXTURE.len() - 4].split_first_chunk().unwrap();
    let (catalog, tables) = rest.split_at(u64::from_le_bytes(*len) as usize);
    (zstd::decode_all(catalog).unwrap(), tables)
}

fn with_checksum(contents: &[u8]) -> Vec<u8> {
    [contents, &libdeflater::crc32(contents).to_le_bytes()].concat()
}

/// Each three bytes of `edits` give a position and a byte.
fn edited(mut bytes: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    for &[high, low, byte] in edits.as_chunks().0 {
        let position = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        bytes[position] = byte;
    }
    zstd::bulk::compress(&bytes, 1).unwrap()
}

// The checksum and the zstd frames would stop nearly every mutation, so the first byte chooses which
// layer the rest of the input stands for.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((layer, edits)) = input.split_first() else { return };
    let (catalog, tables) = fixture_parts();
    let (index, other_tables) = match layer % 3 {
        0 => {
            let catalog = edited(catalog, edits);
            let len = (catalog.len() as u64).to_le_bytes();
            (with_checksum(&[FIRST_LINE, &len, &catalog, tables].concat()), None)
        }
        1 => {
            let file = usize::from(layer / 3 % 2);
            let first_len = zstd::zstd_safe::find_frame_compressed_size(tables).unwrap();
            let frame = [&tables[..first_len], &tables[first_len..]][file];
            (FIXTURE.into(), Some(edited(zstd::decode_all(frame).unwrap(), edits)))
        }
        _ => (with_checksum(&input[..input.len().saturating_sub(4)]), None),
    };
    let describe = || accepted(describe_index(&index, other_tables.as_deref()));
    if let Some((series, _)) = heap::within(MOST_HEAP_BYTES, describe) {
        for variable in series.variables() {
            drop(accepted(series.steps(variable.name())).map(|steps| steps.gaps()));
        }
    }
});
