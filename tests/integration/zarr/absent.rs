//! An absent chunk is fill. A frame that has no stored chunk is warned of, or left out.

use std::fs;
use std::path::PathBuf;

use ncfeed::{Cache, Device, Error};
use serde_json::json;

use super::{frames, open_and_read, play};
use crate::support::zarr::{StoreSpec, edit_bytes, edit_json};
use crate::support::{Folder, assert_refused, assert_same, numbered, on_both_back_ends};

on_both_back_ends!(steps_without_chunks_are_left_out_on_request);

/// Of 6 steps, the third and the last two have no chunk.
fn with_absent_steps(folder: &Folder) -> PathBuf {
    let spec = StoreSpec::new(&[6, 4, 8]);
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..6));
    [2, 4, 5].into_iter().for_each(|step| fs::remove_file(store.join(spec.key(step))).unwrap());
    store
}

#[test]
fn an_absent_chunk_holds_the_fill_value() {
    let folder = Folder::new();
    let store = with_absent_steps(&folder);
    let with_fill =
        |fill| [numbered(0..2), vec![fill; 32], numbered(3..4), vec![fill; 64]].concat();
    assert_same(&open_and_read(&store).unwrap(), &with_fill(f32::NAN));
    edit_json(&store.join("v/.zarray"), |array| array["fill_value"] = json!(null));
    assert_eq!(open_and_read(&store).unwrap(), with_fill(0.0));
}

#[cfg(feature = "cli")]
#[test]
fn a_fill_value_of_version_3_is_masked_under_the_convention_of_version_2_or_else_warned_of() {
    let folder = Folder::new();
    let spec = StoreSpec { chunks_per_shard: Some(1), ..StoreSpec::new(&[1, 1, 3]) };
    let store = spec.write(&folder.join("a.zarr"), &[0.0, 1.0, -9.0]);
    let check = |edit: &dyn Fn(&mut serde_json::Value), last: f32, is_warned_of: bool| {
        edit_json(&store.join("v/zarr.json"), edit);
        assert_same(&open_and_read(&store).unwrap(), &[0.0, 1.0, last]);
        let (_, _, stderr) =
            crate::support::cli::run(&format!("stats {} -d host", store.display()));
        assert_eq!(stderr.contains("v has the fill value -9.0"), is_warned_of, "{stderr}");
    };
    check(&|array| array["fill_value"] = json!(-9.0), -9.0, true);
    check(&|array| array["attributes"] = json!({"missing_value": -9}), f32::NAN, false);
    let as_converted = |array: &mut serde_json::Value| {
        array["attributes"] = json!({"_ARRAY_DIMENSIONS": array["dimension_names"].take()});
    };
    check(&as_converted, f32::NAN, false);
    check(&|array| array["fill_value"] = json!(0.0), -9.0, false);
}

#[test]
fn a_chunk_that_its_shard_lacks_holds_the_fill_value() {
    let folder = Folder::new();
    let spec = StoreSpec { chunks_per_shard: Some(2), ..StoreSpec::new(&[2, 4, 8]) };
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..2));
    edit_bytes(&store.join(spec.key(0)), |shard| {
        let start = shard.len() - 36;
        shard[start..][..16].fill(0xff);
        let checksum = crc32c::crc32c(&shard[start..][..32]);
        shard[start + 32..].copy_from_slice(&checksum.to_le_bytes());
    });
    assert_same(&open_and_read(&store).unwrap(), &[vec![f32::NAN; 32], numbered(1..2)].concat());
}

#[cfg(feature = "cli")]
#[test]
fn frames_without_any_chunk_give_one_warning_and_other_absent_chunks_none() {
    use crate::support::cli::run;
    let folder = Folder::new();
    let store = with_absent_steps(&folder);
    let warnings = |options: &str| {
        let (status, _, stderr) =
            run(&format!("stats {} --device host {options}", store.display()));
        assert_eq!(status, 0, "{stderr}");
        stderr.matches("v has frames with no stored chunk").count()
    };
    assert_eq!([warnings(""), warnings("--steps 0:2")], [1, 0]);
    // Each frame now has a second chunk, which is absent.
    edit_json(&store.join("v/.zarray"), |array| array["shape"] = json!([6, 8, 8]));
    assert_eq!([warnings("--steps 0:2"), warnings("--steps 0:2 --select y=4:8")], [0, 1]);
}

fn steps_without_chunks_are_left_out_on_request(device: Device) {
    let folder = Folder::new();
    let store = with_absent_steps(&folder);
    // What a reader has cached with its fill must not reach one that leaves such steps out.
    let builder = frames(&store, &device).cache(&Cache::new(&device, 1 << 20));
    assert_eq!(play(&mut builder.clone().build().unwrap()).unwrap().0.len(), 6);

    let builder = builder.skip_absent(true);
    let mut skipping = builder.clone().build().unwrap();
    assert_eq!(play(&mut skipping).unwrap(), (vec![0, 1, 3], numbered([0, 1, 3])));
    let [skipped] = skipping.skipped() else { panic!("one store") };
    assert!(matches!(skipped.error(), Error::Absent { .. }));
    assert_eq!(play(&mut builder.clone().window(2).build().unwrap()).unwrap().0, [0]);
    let batches = builder.clone().crop("x", 3).batches(8).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().steps().len()).sum::<usize>(), 3);

    // Damage is still an error.
    fs::write(store.join("v/3.0.0"), b"not a Blosc frame").unwrap();
    assert_refused(play(&mut builder.build().unwrap()), &["v/3.0.0: damaged"]);
}
