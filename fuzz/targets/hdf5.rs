//! Any HDF5 file takes little memory, and gives the same values however they are selected.
#![no_main]

use ncfeed::fuzzing::Probe;
use ncfeed::{Error, Reader, Result, Series};
use ncfeed_fuzz::{Scratch, accepted, heap, series, values};

/// Twice the limit on a header, because vectors grow by doubling, and some more for its times.
const MEMORY: usize = 384 << 20;

libfuzzer_sys::fuzz_target!(init: ncfeed_fuzz::let_dependencies_panic(), |input: &[u8]| {
    let mut bytes = input.to_vec();
    // A mutation seldom gets past a checksum, so the error's right one is written in.
    for _ in 0..4 {
        let file = Scratch::new(&bytes);
        let Err(error) = heap::within(MEMORY, || examine(&file)) else { return };
        let Some([stored, computed]) = checksums(&error) else { return };
        let Some(at) = bytes.windows(4).position(|found| found == stored) else { return };
        bytes[at..][..4].copy_from_slice(&computed);
    }
});

fn checksums(error: &Error) -> Option<[[u8; 4]; 2]> {
    let message = error.to_string();
    let after = |words| u32::from_str_radix(message.split_once(words)?.1.get(..8)?, 16).ok();
    Some([after("mismatch: expected 0x")?, after(", got 0x")?].map(u32::to_le_bytes))
}

/// Stops only at a wrong checksum.
fn unless_unchecked<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if checksums(&error).is_some() => Err(error),
        outcome => Ok(accepted(outcome)),
    }
}

fn examine(file: &Scratch) -> Result<()> {
    let Some(probe) = unless_unchecked(Probe::open(file.path(), Reader::Direct))? else {
        return Ok(());
    };
    values::compare_selections(&probe, unless_unchecked)?;
    let opened = Series::builder().reader(Reader::Direct).open([file.path()]);
    unless_unchecked(opened)?.inspect(series::check_round_trip);
    Ok(())
}
