//! Any Zarr store takes little memory, and gives the same values however they are selected.
//!
//! An input is a byte that chooses the root's document, that document, a zero, and the bytes of every chunk.
#![no_main]

use ncfeed::fuzzing::Probe;
use ncfeed::{Reader, Series};
use ncfeed_fuzz::{ScratchFolder, accepted, heap, series, values};

/// Twice the limit on a header, and some more for its times.
const MEMORY: usize = 384 << 20;
const DOCUMENTS: [&str; 3] = [".zmetadata", ".zarray", "zarr.json"];
/// The first chunks of the arrays in the seeds.
const CHUNK_KEYS: [&str; 8] =
    ["0.0", "c/0/0", "v/0.0", "v/1.0", "v/c/0/0", "time/0", "data/0.0.0.0", "dates/0"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, rest)) = input.split_first() else { return };
    let mut parts = rest.splitn(2, |&byte| byte == 0);
    let store = ScratchFolder::default();
    store.write(DOCUMENTS[usize::from(*choice) % DOCUMENTS.len()], parts.next().unwrap());
    if let Some(chunk) = parts.next() {
        CHUNK_KEYS.iter().for_each(|key| store.write(key, chunk));
    }
    heap::within(MEMORY, || {
        let Some(probe) = accepted(Probe::open(store.path(), Reader::Direct)) else { return };
        values::compare_selections(&probe, |outcome| Ok(accepted(outcome))).unwrap();
        accepted(Series::open(store.path())).inspect(series::check_round_trip);
    });
});
