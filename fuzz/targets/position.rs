//! A position prints as it parsed, and frames that take it go on from where it says.
#![no_main]

use std::cell::RefCell;

use ncfeed::{Device, Frames, Position, Series};
use ncfeed_fuzz::accepted;

thread_local! {
    static FRAMES: RefCell<Frames> = {
        let series = Series::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../data/packed")).unwrap();
        let builder = Frames::builder(&series).steps(0..5).looping(true);
        builder.device(Device::host()).threads(1).build().unwrap().into()
    };
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(position) = accepted(text.parse::<Position>()) else { return };
    let printed = position.to_string();
    assert_eq!(printed.parse::<Position>().unwrap(), position);

    FRAMES.with_borrow_mut(|frames| {
        // No mutation would find the fingerprints.
        let current = frames.current_position().to_string();
        let ends = |text: &str| text.find(" world_size").unwrap();
        let spliced = [&printed[..ends(&printed)], &current[ends(&current)..]].concat();
        if accepted(frames.resume(&spliced.parse().unwrap())).is_some() {
            let step = frames.next().unwrap().unwrap()[0].step();
            let passed = position.passed() % 5;
            assert_eq!(step, if spliced.contains("reversed=1") { 4 - passed } else { passed });
        }
    });
});
