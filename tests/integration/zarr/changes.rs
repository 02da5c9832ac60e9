//! A store that is written to after it was opened.

use std::fs;

use ncfeed::{Error, Series};
use serde_json::json;

use super::read;
use crate::support::zarr::{StoreSpec, edit_json};
use crate::support::{Folder, assert_refused, numbered};

/// Both versions, with and without consolidated metadata.
fn kinds(steps: usize) -> impl Iterator<Item = StoreSpec> {
    let kinds = [(None, false), (None, true), (Some(2), false), (Some(2), true)];
    kinds.into_iter().map(move |(chunks_per_shard, is_consolidated)| StoreSpec {
        chunks_per_shard,
        is_consolidated,
        ..StoreSpec::new(&[steps, 4, 8])
    })
}

#[test]
fn appended_steps_leave_the_scanned_ones_readable_and_come_with_a_refresh() {
    for (short, long) in kinds(2).zip(kinds(4)) {
        let folder = Folder::new();
        let store = short.write(&folder.join("a.zarr"), &numbered(0..2));
        let series = Series::open(&store).unwrap();
        assert_eq!(read(&series).unwrap(), numbered(0..2));
        // An append need not touch the root of a store that is not consolidated.
        let root =
            store.join(if short.chunks_per_shard.is_some() { "zarr.json" } else { ".zgroup" });
        fs::hard_link(&root, folder.join("root")).unwrap();
        long.write(&store, &numbered(0..4));
        if !long.is_consolidated {
            fs::rename(folder.join("root"), root).unwrap();
        }
        assert_eq!(read(&series).unwrap(), numbered(0..2));
        assert_eq!(read(&series.refresh().unwrap()).unwrap(), numbered(0..4));
    }
}

#[test]
fn a_store_that_is_written_anew_with_another_layout_or_other_times_is_changed() {
    for spec in kinds(4) {
        let others = [
            StoreSpec { shape: vec![4, 8, 4], ..spec.clone() },
            StoreSpec { blosc: None, ..spec.clone() },
            StoreSpec { first_hour: 1, ..spec.clone() },
        ];
        for other in others {
            let folder = Folder::new();
            let series = Series::open(spec.write(&folder.join("a.zarr"), &numbered(0..4))).unwrap();
            other.write(&folder.join("a.zarr"), &numbered(4..8));
            assert!(matches!(read(&series), Err(Error::Changed { .. })));
        }
    }
}

#[test]
fn an_array_that_is_replaced_under_an_unchanged_root_is_changed() {
    let edits = [
        ("v/.zarray", "dtype", json!("<i4")),
        ("v/.zarray", "order", json!("F")),
        ("v/.zarray", "shape", json!([3, 4, 8])),
        ("v/.zattrs", "scale_factor", json!(2)),
        ("v/.zattrs", "units", json!("degC")),
        ("v/.zattrs", "_ARRAY_DIMENSIONS", json!(["time", "x", "y"])),
    ];
    for (key, field, value) in edits {
        let folder = Folder::new();
        let store = StoreSpec::new(&[4, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..4));
        let series = Series::open(&store).unwrap();
        edit_json(&store.join("v/.zattrs"), |attributes| attributes["comment"] = json!("harmless"));
        assert_eq!(read(&series).unwrap(), numbered(0..4));
        edit_json(&store.join(key), |document| document[field] = value);
        assert!(matches!(read(&series), Err(Error::Changed { .. })), "{field}");
    }
}

#[test]
fn times_that_are_rewritten_under_an_unchanged_root_are_found() {
    let folder = Folder::new();
    let spec = StoreSpec { is_consolidated: true, ..StoreSpec::new(&[2, 4, 8]) };
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..2));
    let index = folder.join("a.ncfeed");
    let series = Series::builder().index([&store], &index).unwrap();
    let later = StoreSpec { first_hour: 24, ..spec }.write(&folder.join("b.zarr"), &numbered(0..2));
    fs::rename(later.join("time/0"), store.join("time/0")).unwrap();

    let first_time = |series: &Series| series.steps("v").unwrap().time(0);
    for stale in [&series, &Series::open(&index).unwrap()] {
        assert!(matches!(read(stale), Err(Error::Changed { .. })));
    }
    let indexed = Series::builder().index([&store], &index).unwrap();
    for fresh in [series.refresh().unwrap(), indexed] {
        assert_ne!(first_time(&fresh), first_time(&series));
        assert_eq!(read(&fresh).unwrap(), numbered(0..2));
    }
}

#[test]
fn a_broken_link_to_a_folder_of_chunks_is_an_error_and_not_fill() {
    let folder = Folder::new();
    let spec = StoreSpec { is_consolidated: true, ..StoreSpec::new(&[2, 4, 8]) };
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..2));
    fs::remove_dir_all(store.join("v")).unwrap();
    std::os::unix::fs::symlink(folder.join("unmounted"), store.join("v")).unwrap();
    assert_refused(read(&Series::open(&store).unwrap()), &["a.zarr/v/", "leads to nothing"]);
}

#[test]
fn a_store_among_others_that_has_lost_its_root_or_is_zipped_is_named() {
    let folder = Folder::new();
    for (name, first_hour) in [("a.zarr", 0), ("b.zarr", 2)] {
        StoreSpec { first_hour, ..StoreSpec::new(&[2, 4, 8]) }
            .write(&folder.join(name), &numbered(0..2));
    }
    fs::write(folder.join("b.zarr.zip"), b"PK\x03\x04 and more").unwrap();
    assert_eq!(Series::open(folder.path()).unwrap().steps("v").unwrap().len(), 4);
    fs::remove_file(folder.join("b.zarr/.zgroup")).unwrap();
    assert_refused(Series::open(folder.path()), &["b.zarr"]);
    fs::remove_dir_all(folder.join("b.zarr")).unwrap();
    assert_refused(Series::open(folder.path()), &["b.zarr.zip", "zip"]);
}

#[test]
fn a_store_that_is_gone_is_an_error_and_not_fill() {
    for spec in kinds(2) {
        let folder = Folder::new();
        let series = Series::open(spec.write(&folder.join("a.zarr"), &numbered(0..2))).unwrap();
        fs::remove_dir_all(folder.join("a.zarr")).unwrap();
        assert_refused(read(&series), &["a.zarr", "is gone"]);
    }
}

#[test]
fn a_shard_that_is_written_anew_is_read_by_its_new_index() {
    let folder = Folder::new();
    let spec = StoreSpec {
        chunks_per_shard: Some(2),
        is_consolidated: true,
        ..StoreSpec::new(&[2, 4, 8])
    };
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..2));
    let series = Series::open(&store).unwrap();
    let builder = ncfeed::GpuBuffer::builder(&series).device(ncfeed::Device::host());
    let buffer = builder.slots(1).slot_steps(2).build().unwrap();
    let load = || crate::support::values(&buffer.load_steps(.., 0).unwrap().handle().unwrap());
    assert_eq!(load(), numbered(0..2));

    let values = [vec![1.0; 32], numbered(7..8)].concat();
    let other = spec.write(&folder.join("b.zarr"), &values);
    fs::rename(other.join(spec.key(0)), store.join(spec.key(0))).unwrap();
    assert_eq!(load(), values);
}
