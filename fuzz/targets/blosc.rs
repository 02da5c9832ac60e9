//! What c-blosc writes is decompressed exactly, and a frame that both accept gives both the same bytes.
#![no_main]

use ncfeed::fuzzing::undo_filters;
use ncfeed_fuzz::{accepted, blosc, heap};

const BLOSC: u16 = 32001;

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], [(u16, u8); 3], &[u8])| {
    let (choices, edits, data) = input;
    let undo = |frame: &[u8], len: usize| {
        let mut out = vec![0; len];
        let work = || accepted(undo_filters(&[(BLOSC, 0)], frame, &mut out));
        heap::within(8 * (len + frame.len()) + (128 << 10), work).map(|()| out)
    };
    let mut frame = blosc::compress(choices, data);
    assert_eq!(undo(&frame, data.len()).as_deref(), Some(data));
    assert_eq!(undo(&frame, data.len() + 1), None);

    for (place, flip) in edits {
        let at = usize::from(place) % frame.len();
        frame[at] ^= flip;
    }
    if let Some(own) = undo(&frame, data.len()) {
        assert!(blosc::decompress(&frame, data.len()).is_none_or(|theirs| theirs == own));
    }
    // And as what Blosc did not write.
    undo(data, edits[0].0.into());
});
