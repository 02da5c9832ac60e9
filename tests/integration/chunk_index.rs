//! The B-tree in which libnetcdf lists chunks, which has no checksum.

use std::fs;
use std::ops::Range;
use std::path::Path;

use ncfeed::{Device, Error, GpuBuffer, Result, Series};

use crate::support::{Folder, Spec, assert_refused, numbered, values};

fn load(path: &Path, steps: Range<usize>) -> Result<Vec<f32>> {
    let builder = GpuBuffer::builder(&Series::open(path)?).device(Device::host());
    Ok(values(&builder.slots(1).threads(1).build()?.load_steps(steps, 0)?.handle()?))
}

/// The index has three levels. The root is changed anywhere, and the nodes below it in their level.
#[test]
fn damaged_branches_give_the_right_steps_or_an_error() {
    let (folder, all) = (Folder::new(), (0..5000u16).map(f32::from).collect::<Vec<_>>());
    for deflate in [None, Some(true)] {
        let spec = Spec { deflate, ..Spec::new(&[5000, 1]).deflate(&[1, 1]) };
        let path = spec.write(&folder.join("a.nc"), &all);
        let sound = fs::read(&path).unwrap();
        let nodes = |level| {
            let (sound, start) = (&sound, [b"TREE\x01".as_slice(), &[level]].concat());
            (0..sound.len()).filter(move |&at| sound[at..].starts_with(&start))
        };
        let root = nodes(2).next().unwrap();
        let changes = (4..24 + 2 * 40).flat_map(|at| [1, 2, 3, 8].map(|bit| (root + at, bit)));
        let mut refused = 0;
        for (at, bits) in changes.chain(nodes(1).map(|node| (node + 5, 1))) {
            let mut bytes = sound.clone();
            bytes[at] ^= bits;
            fs::write(&path, bytes).unwrap();
            for steps in [0..1, 3600..3700, 4998..5000] {
                match load(&path, steps.clone()) {
                    Ok(values) => assert_eq!(values, all[steps], "{bits} at {}", at.abs_diff(root)),
                    Err(Error::Damaged { .. }) => refused += 1,
                    Err(other) => panic!("{other}"),
                }
            }
        }
        assert!(refused > 60);
    }
}

#[test]
fn a_load_reads_only_the_leaves_that_list_its_chunks() {
    let folder = Folder::new();
    let path = Spec::at(0..200).deflate(&[1, 4, 8]).write_in(&folder, "a.nc");
    let mut bytes = fs::read(&path).unwrap();
    let last_leaf = bytes.windows(6).rposition(|found| found == b"TREE\x01\x00").unwrap();
    bytes[last_leaf] = 0;
    fs::write(&path, bytes).unwrap();
    assert_eq!(load(&path, 0..150).unwrap(), numbered(0..150));
    assert_refused(load(&path, 199..200), &["a.nc", "damaged"]);
}
