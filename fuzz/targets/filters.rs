//! Any pipeline of filters is undone exactly, and a checksum lets no changed byte through.
#![no_main]

use ncfeed::fuzzing::undo_filters;
use ncfeed_fuzz::filters::{DEFLATE, FLETCHER32, SHUFFLE, ZSTD, apply};
use ncfeed_fuzz::{accepted, heap};

libfuzzer_sys::fuzz_target!(|input: ([u8; 6], u16, u8, &[u8])| {
    let ([count, choices @ ..], place, flip, data) = input;
    let filter = |&choice: &u8| {
        ([DEFLATE, SHUFFLE, FLETCHER32, ZSTD][usize::from(choice % 4)], u32::from(choice / 4) + 1)
    };
    let filters: Vec<_> = choices[..1 + usize::from(count) % 5].iter().map(filter).collect();
    let undo = |stored: &[u8], len: usize| {
        let mut out = vec![0; len];
        let work = || accepted(undo_filters(&filters, stored, &mut out));
        heap::within(6 * len + (128 << 10), work).map(|()| out)
    };

    let mut stored = filters.iter().fold(data.to_vec(), |data, &filter| apply(filter, &data));
    assert_eq!(undo(&stored, data.len()).as_deref(), Some(data));
    assert_eq!(undo(&stored, data.len() + 1), None);
    assert!(data.is_empty() || undo(&stored, data.len() - 1).is_none());

    if let Some(at) = usize::from(place).checked_rem(stored.len()).filter(|_| flip != 0) {
        stored[at] ^= flip;
        let changed = undo(&stored, data.len());
        assert!(changed.is_none() || filters.last().unwrap().0 != FLETCHER32);
    }
    // And as what no filter wrote.
    undo(data, place.into());
});
