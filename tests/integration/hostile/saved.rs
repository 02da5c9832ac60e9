//! A saved series whose checksum is right, but whose contents are not.

use ncfeed::Series;

use crate::support::{Folder, Spec, assert_refused};

#[test]
fn contents_that_contradict_themselves_are_refused_or_do_no_harm() {
    const START: &[u8] = b"ncfeed-series/3\n";
    let restore = |payload: &[u8]| {
        Series::from_bytes(&[START, &zstd::bulk::compress(payload, 1).unwrap()].concat())
    };
    // No scan at all.
    assert_refused(restore(&[0, 0, 0]), &["damaged"]);

    let folder = Folder::new();
    for (name, hours) in [("a.nc", 0..2), ("b.nc", 2..4)] {
        let spec = Spec::at(hours).deflate(&[1, 4, 8]).coordinate("lat", "lat", &[0.0; 4]);
        spec.write_in(&folder, name);
    }
    let bytes = Series::open(folder.path()).unwrap().to_bytes();
    let intact = zstd::decode_all(&bytes[START.len()..]).unwrap();
    let mut restored = 0;
    for (position, byte) in
        (0..intact.len()).flat_map(|position| [0, 2, 40].map(|byte| (position, byte)))
    {
        let mut payload = intact.clone();
        payload[position] = byte;
        let Ok(series) = restore(&payload) else { continue };
        for variable in series.variables() {
            drop(series.check(variable.name()));
            drop(series.steps(variable.name()).map(|steps| steps.gaps()));
            drop(
                series
                    .dimensions(&variable.name().into())
                    .map(|dimensions| dimensions.first().map(|first| first.coordinate())),
            );
        }
        restored += 1;
    }
    assert!((100..3 * intact.len() - 100).contains(&restored), "{restored}");
}
