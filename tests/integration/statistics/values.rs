//! The planes, their moments and their bits.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ncfeed::{Channel, Device, Error, Frames, Output, Series, Shuffle};

use super::{Archive, assert_close, assert_describes, assert_tendency, mean_and_std};
use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    planes_of_any_size_are_right_and_have_the_hosts_bits,
    a_large_mean_does_not_drown_a_small_deviation,
    constant_empty_and_infinite_planes_are_told_apart,
    only_the_steps_the_regions_and_the_transforms_have_an_effect,
    channels_may_be_static_or_on_other_grids,
    many_channels_and_many_small_frames_all_count,
    a_pass_can_be_cancelled,
);

fn planes_of_any_size_are_right_and_have_the_hosts_bits(device: Device) {
    for lon_len in [1, 16, 35, 2048, 4500] {
        let archive = Archive::new(&[vec![0, 1, 2], vec![3, 4]], &[0.0, 60.0], lon_len);
        let compute = |device| archive.frames(device).statistics().tendency(1).compute().unwrap();
        let statistics = compute(&device);
        assert_describes(&statistics, &archive.values(0..5), &[1.0]);
        assert_tendency(&statistics, &archive.differences((0..4).zip(1..)), &[1.0]);
        assert_eq!(statistics.labels(), ["v lev=850", "v lev=500", "v lev=0.1"]);
        assert_eq!(statistics.step_count(), 5);
        assert!(statistics.to_bytes() == compute(&Device::host()).to_bytes());
    }
}

fn a_large_mean_does_not_drown_a_small_deviation(device: Device) {
    let values: Vec<f64> = (0..40 * 5000).map(|at| 1e5 + 1e-2 * f64::from(at).sin()).collect();
    let folder = Folder::new();
    let series =
        Series::open(Spec::new(&[40, 50, 100]).write(&folder.join("a.nc"), &values)).unwrap();
    let compute = |device| Frames::builder(&series).device(device).statistics().compute().unwrap();
    let statistics = compute(device);
    let (mean, std) = mean_and_std(&values, &[1.0]);
    assert!((statistics.mean()[0] - mean).abs() < 1e-10);
    assert!((statistics.std()[0] / std - 1.0).abs() < 1e-10);
    assert_eq!(statistics.tendency_std(), None);
    assert_eq!(statistics, compute(Device::host()));
}

fn constant_empty_and_infinite_planes_are_told_apart(device: Device) {
    let frame = [[0.1; 3], [f64::NAN; 3], [1.0, f64::INFINITY, 2.0]].concat();
    let folder = Folder::new();
    let path = Spec::new(&[7, 3, 1, 3]).write(&folder.join("a.nc"), &frame.repeat(7));
    let frames = Frames::builder(&Series::open(path).unwrap());
    let compute =
        |device| frames.clone().device(device).statistics().tendency(1).compute().unwrap();
    let statistics = compute(device);
    assert_eq!(statistics.mean()[0], 0.1);
    assert_close(&statistics.mean(), &[0.1, f64::NAN, f64::NAN]);
    assert_close(&statistics.std(), &[0.0, f64::NAN, f64::NAN]);
    assert_close(&statistics.min(), &[0.1, f64::NAN, 1.0]);
    assert_eq!(statistics.max()[2], f64::INFINITY);
    assert_eq!(statistics.missing(), [0, 21, 0]);
    assert!(statistics.to_bytes() == compute(Device::host()).to_bytes());
}

fn only_the_steps_the_regions_and_the_transforms_have_an_effect(device: Device) {
    let archive = Archive::hourly();
    let frames = archive.frames(&device).steps(2..20);
    let plain = frames.clone().statistics().compute().unwrap();
    assert_describes(&plain, &archive.values(2..20), &[1.0]);

    let played = frames.clone().variables([Channel::new("v").normalise(3.0, 2.0)]).window(3).hop(2);
    let played = played.shuffle(Shuffle::Exact, 1).looping(true).reverse(true);
    assert_eq!(played.output(Output::F16).sentinel(0.0).statistics().compute().unwrap(), plain);

    let channel = Channel::new("v").clamp(200.0, 280.0).log1p();
    let transformed =
        frames.clone().variables([channel]).flip("lev").statistics().compute().unwrap();
    let mut expected = archive.values(2..20);
    expected.reverse();
    expected.iter_mut().flatten().for_each(|value| *value = value.clamp(200.0, 280.0).ln_1p());
    // The values of two levels are nearly all at a bound, which leaves their deviations few digits.
    assert_close(
        &transformed.mean(),
        &Vec::from_iter(expected.iter().map(|v| mean_and_std(v, &[1.0]).0)),
    );
    assert_eq!(transformed.missing(), plain.missing().into_iter().rev().collect::<Vec<_>>());

    let none = frames.clone().steps(0..0).statistics().compute().unwrap();
    assert_describes(&none, &archive.values(0..0), &[1.0]);
    assert_refused(frames.select("lon", 0..0).statistics().compute(), &["v", "empty"]);
}

fn channels_may_be_static_or_on_other_grids(device: Device) {
    let archive = Archive::hourly();
    let channels = [
        Channel::new("v").pick("lev", [1]),
        Channel::new("v").named("first").pick("lev", [2, 0]).treat_as_static(true),
        Channel::new("v").named("row").pick("lev", [0]).select("lat", 0..1),
    ];
    let statistics = archive.frames(&device).variables(channels).statistics().tendency(4);
    let statistics = statistics.compute().unwrap();
    let (all, first) = (archive.values(0..23), archive.values([0; 23]));
    let row = all[0].chunks(45).flat_map(|plane| &plane[..15]).copied().collect();
    assert_describes(
        &statistics,
        &[all[1].clone(), first[2].clone(), first[0].clone(), row],
        &[1.0],
    );
    assert_eq!(statistics.tendency_std().unwrap()[1..3], [0.0, 0.0]);
    let channels: Vec<_> = statistics.channels().collect();
    assert_eq!(channels, [("v", 0..1), ("first", 1..3), ("row", 3..4)]);
}

/// More channels than one launch takes, and more summaries than one download.
fn many_channels_and_many_small_frames_all_count(device: Device) {
    let values: Vec<f32> = (0..1500 * 70).map(|at| (at as f32).sin() + (at % 70) as f32).collect();
    let folder = Folder::new();
    let spec = Spec { unlimited: false, ..Spec::new(&[1500, 70]) };
    let series = Series::open(spec.write(&folder.join("a.nc"), &values)).unwrap();
    let channels = (0..70).map(|at| Channel::new("v").named(format!("v{at}")).pick("d1", [at]));
    let frames = Frames::builder(&series).variables(channels).device(device);
    let statistics = frames.statistics().tendency(1).compute().unwrap();
    let column = |at| values.iter().skip(at).step_by(70).map(|&value| f64::from(value)).collect();
    let columns: Vec<Vec<f64>> = (0..70).map(column).collect();
    assert_describes(&statistics, &columns, &[1.0]);
    let differences = |column: &Vec<f64>| column.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_tendency(&statistics, &Vec::from_iter(columns.iter().map(differences)), &[1.0]);
}

fn a_pass_can_be_cancelled(device: Device) {
    let archive = Archive::hourly();
    let statistics =
        archive.frames(&device).statistics().cancel_on(Arc::new(AtomicBool::new(true)));
    assert!(matches!(statistics.compute(), Err(Error::Cancelled)));
}
