//! Which paths stand for which stores, and stores in saved series and indexes.

use std::fs;

use ncfeed::{Device, Output, Series, StepDim};

use super::{open_and_read, read};
use crate::support::zarr::StoreSpec;
use crate::support::{Folder, Spec, load, numbered};

/// Three stores of different kinds, whose names are not in the order of their times.
fn write_stores(folder: &std::path::Path) {
    let spec = StoreSpec::new(&[2, 4, 8]);
    let sharded = StoreSpec { chunks_per_shard: Some(2), is_consolidated: true, ..spec.clone() };
    sharded.write(&folder.join("c.zarr"), &numbered(0..2));
    StoreSpec { first_hour: 2, blosc: None, ..spec.clone() }
        .write(&folder.join("b.zarr"), &numbered(2..4));
    StoreSpec { first_hour: 4, is_consolidated: true, ..spec }
        .write(&folder.join("a.zarr"), &numbered(4..6));
}

#[test]
fn stores_in_a_folder_or_a_glob_are_one_series_in_time_order() {
    let folder = Folder::new();
    write_stores(folder.path());
    for path in ["", "*.zarr", "*.zarr/", "**"] {
        assert_eq!(open_and_read(&folder.join(path)).unwrap(), numbered(0..6), "{path}");
    }
    assert_eq!(open_and_read(&folder.join("b.zarr/")).unwrap(), numbered(2..4));
}

#[test]
fn a_folder_with_netcdf_files_stands_for_those_and_both_kinds_can_be_named() {
    let folder = Folder::new();
    write_stores(folder.path());
    Spec::new(&[2, 4, 8]).first_hour(6).write(&folder.join("d.nc"), &numbered(6..8));
    assert_eq!(open_and_read(folder.path()).unwrap(), numbered(6..8));
    let both = Series::builder().open([folder.join("*.nc"), folder.join("*.zarr")]).unwrap();
    assert_eq!(read(&both).unwrap(), numbered(0..8));
}

#[test]
fn an_array_opens_by_itself_and_in_a_subgroup() {
    let folder = Folder::new();
    write_stores(folder.path());
    for store in ["a.zarr", "c.zarr"] {
        let bare = Series::open(folder.join(store).join("v")).unwrap();
        assert_eq!(read(&bare).unwrap(), open_and_read(&folder.join(store)).unwrap());
    }
    fs::write(folder.join(".zgroup"), r#"{"zarr_format": 2}"#).unwrap();
    let nested = Series::open(folder.path()).unwrap();
    let values = load::<f32>(&nested, "b.zarr/v", Output::F32, &Device::host());
    assert_eq!(values.unwrap(), numbered(2..4));
    assert!(nested.steps("b.zarr/v").unwrap().time(1).is_some());

    fs::rename(folder.join("b.zarr/v"), folder.join("bare.zarr")).unwrap();
    fs::remove_file(folder.join("bare.zarr/.zattrs")).unwrap();
    let builder = Series::builder().step_dim(StepDim::Named("phony_dim_0".into()));
    let unnamed = builder.open([folder.join("bare.zarr")]).unwrap();
    assert_eq!(unnamed.steps("data").unwrap().len(), 2);
}

#[test]
fn stores_are_saved_and_indexed_and_move_with_their_index() {
    let folder = Folder::new();
    write_stores(&folder.join("old"));
    let series =
        Series::builder().index([folder.join("old")], folder.join("old/all.ncfeed")).unwrap();
    assert_eq!(read(&Series::from_bytes(&series.to_bytes()).unwrap()).unwrap(), numbered(0..6));
    fs::rename(folder.join("old"), folder.join("new")).unwrap();
    assert_eq!(open_and_read(&folder.join("new/all.ncfeed")).unwrap(), numbered(0..6));
}

#[test]
fn more_chunks_than_descriptors_are_read() {
    let folder = Folder::new();
    let store = StoreSpec::new(&[600, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..600));
    let script = r#"ulimit -n 64; exec "$0" stats "$1" --device host --threads 4 --json"#;
    let mut shell = crate::support::child::program("sh");
    let output = shell
        .args(["-c", script])
        .arg(crate::support::cli::command("").get_program())
        .arg(store)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 600);
}
