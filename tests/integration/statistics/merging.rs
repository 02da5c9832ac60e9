//! Shards, merges and files.

use ncfeed::{Channel, Device, Frames, Offset, Series, Statistics};

use super::{Archive, assert_describes, assert_tendency};
use crate::support::{assert_refused, on_both_back_ends};

on_both_back_ends!(saved_shards_merge_into_the_whole);

fn saved_shards_merge_into_the_whole(device: Device) {
    let archive = Archive::hourly();
    let path = archive.folder.join("statistics.nc");
    for (world_size, lag) in [(2, 1), (5, 3), (5, 9), (25, 2)] {
        let shard = |rank| {
            let frames = archive.frames(&device).shard(rank, world_size);
            let statistics = frames.statistics().tendency(Offset::hours(lag)).compute().unwrap();
            statistics.save(&path).unwrap();
            assert_eq!(Statistics::load(&path).unwrap(), statistics);
            Statistics::load(&path).unwrap()
        };
        let merged = (0..world_size).map(shard).reduce(|a, b| a.merge(&b).unwrap()).unwrap();
        assert_eq!(merged.step_count(), 23);
        assert_describes(&merged, &archive.values(0..23), &[1.0]);
        assert_tendency(&merged, &archive.differences((0..).zip(lag as usize..23)), &[1.0]);
    }
}

#[test]
fn a_merge_says_what_differs() {
    let archive = Archive::hourly();
    let of = |channel: Channel| archive.frames(&Device::host()).variables([channel]).statistics();
    let v = || Channel::new("v");
    let plain = of(v()).compute().unwrap();
    for (other, words) in [
        (of(v().named("w")), "their channels, (v) and (w)"),
        (of(v()).weights("area"), "their weights, (none) and (area)"),
        (of(v()).tendency(Offset::hours(6)), "their tendency, (none) and (6h)"),
        (of(v().log1p()), "the transform of v"),
        (
            of(v().flip("lev")),
            "levels of v, (lev=850, lev=500, lev=0.1) and (lev=0.1, lev=500, lev=850)",
        ),
    ] {
        assert_refused(plain.merge(&other.compute().unwrap()), &[words]);
    }
}

/// What `tests/fixtures/statistics_v1/storm.nc` was saved from.
fn storm_statistics() -> Statistics {
    let channels =
        [Channel::new("T").at("lev", [850.0, 500.0]), Channel::new("U").clamp(0.0, 30.0).log1p()];
    let frames =
        Frames::builder(&Series::open("data/storm").unwrap()).variables(channels).steps(0..4);
    frames.device(Device::host()).statistics().tendency(1).weights("area").compute().unwrap()
}

#[test]
fn a_file_of_version_1_still_loads_and_merges() {
    let saved = Statistics::load("tests/fixtures/statistics_v1/storm.nc").unwrap();
    let merged = saved.merge(&storm_statistics()).unwrap();
    assert_eq!(merged.step_count(), 8);
    super::assert_close(&merged.std(), &saved.std());
    super::assert_close(&merged.tendency_std().unwrap(), &saved.tendency_std().unwrap());
}

#[test]
fn libnetcdf_reads_the_file_and_other_files_are_refused() {
    let archive = Archive::hourly();
    let statistics = archive.frames(&Device::host()).statistics().compute().unwrap();
    let path = archive.folder.join("statistics.nc");
    statistics.save(&path).unwrap();
    let mut file = netcdf::append(&path).unwrap();
    assert_eq!(file.variable("std").unwrap().get_values::<f64, _>(..).unwrap(), statistics.std());
    file.add_attribute("ncfeed_statistics_version", 2).unwrap();
    drop(file);
    assert_refused(Statistics::load(&path), &["statistics.nc", "format version 2"]);
    assert_refused(Statistics::load(archive.folder.join("0.nc")), &["0.nc", "no statistics"]);
    assert_refused(statistics.save(archive.folder.join("absent/a.nc")), &["absent/a.nc"]);
}

#[test]
fn damaged_bytes_cause_no_panic() {
    let bytes = std::fs::read("tests/fixtures/statistics_v1/storm.nc").unwrap();
    for position in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[position] ^= 0x41;
        drop(Statistics::from_bytes(&damaged).map(|statistics| statistics.to_bytes()));
        assert!(Statistics::from_bytes(&bytes[..position]).is_err(), "{position} bytes");
    }
}
