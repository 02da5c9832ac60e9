//! Channels that are normalised by statistics.

use ncfeed::{Channel, Device, Frames, Output, Series, Statistics};

use super::{Archive, assert_close, mean_and_std};
use crate::support::{Folder, Spec, assert_refused, load, on_both_back_ends};

on_both_back_ends!(
    levels_are_found_by_their_coordinate,
    several_leading_dimensions_are_found_by_their_indices,
    constant_and_empty_levels_do_no_harm,
    what_the_statistics_lack_is_named,
);

fn statistics_of(series: &Series, channel: Channel, device: &Device) -> Statistics {
    Frames::builder(series)
        .variables([channel])
        .device(device.clone())
        .statistics()
        .compute()
        .unwrap()
}

fn levels_are_found_by_their_coordinate(device: Device) {
    let archive = Archive::hourly();
    let statistics =
        statistics_of(&archive.series, Channel::new("v").pick("lev", [1, 2, 0]), &device);
    let v = || Channel::new("v").normalise_by(&statistics);
    let (means, stds) = (statistics.mean(), statistics.std());
    let normalised = |step: &Vec<Vec<f64>>, level: usize| -> Vec<f64> {
        let plane = [2, 0, 1][level];
        step[level].iter().map(|value| (value - means[plane]) / stds[plane]).collect()
    };
    for (channel, levels) in [
        (v(), &[0, 1, 2][..]),
        (v().flip("lev"), &[2, 1, 0]),
        (v().at("lev", [500.0]), &[1]),
        (v().pick("lev", [2, 0, 0]).flip("lev"), &[0, 0, 2]),
    ] {
        let frame = |step| levels.iter().flat_map(move |&level| normalised(step, level));
        let expected: Vec<f64> = archive.planes.iter().flat_map(frame).collect();
        assert_close(&load(&archive.series, channel, Output::F64, &device).unwrap(), &expected);
    }

    // Another file has two of the levels at other indices, and rounded to `f32`.
    let folder = Folder::new();
    let spec = Spec::new(&[1, 2, 1, 1]).dimensions(["time", "lev", "lat", "lon"]);
    let spec = spec.coordinate("lev", "lev", &[0.1f32.into(), 850.0]);
    let other = Series::open(spec.write(&folder.join("a.nc"), &[0f32; 2])).unwrap();
    let expected = [1, 2].map(|plane| -means[plane] / stds[plane]);
    assert_close(&load(&other, v(), Output::F64, &device).unwrap(), &expected);

    let given = Channel::new("v").normalise(1.0, 2.0).normalise_by(&statistics);
    assert_close(&load(&other, given, Output::F64, &device).unwrap(), &[-0.5; 2]);
}

fn several_leading_dimensions_are_found_by_their_indices(device: Device) {
    let values: Vec<f64> = (0..2 * 3 * 4).map(|at| f64::from(at * at)).collect();
    let folder = Folder::new();
    let series =
        Series::open(Spec::new(&[1, 2, 3, 2, 2]).write(&folder.join("a.nc"), &values)).unwrap();
    let statistics = statistics_of(&series, Channel::new("v").flip("d2"), &device);
    assert_eq!(statistics.labels()[..2], ["v d1[0] d2[2]", "v d1[0] d2[1]"]);

    let channel = Channel::new("v").flip("d1").pick("d2", [0, 2]).normalise_by(&statistics);
    let normalised = |plane: usize| {
        let values = &values[4 * plane..][..4];
        let (mean, std) = mean_and_std(values, &[1.0]);
        values.iter().map(move |value| (value - mean) / std)
    };
    let expected: Vec<f64> = [3, 5, 0, 2].into_iter().flat_map(normalised).collect();
    assert_close(&load(&series, channel, Output::F64, &device).unwrap(), &expected);
}

fn constant_and_empty_levels_do_no_harm(device: Device) {
    let folder = Folder::new();
    let path = Spec::new(&[2, 2, 1, 1]).write(&folder.join("a.nc"), &[5.0, f32::NAN, 7.0, 3.0]);
    let series = Series::open(path).unwrap();
    let first_step = Frames::builder(&series).steps(0..1).device(device.clone());
    let channel = Channel::new("v").normalise_by(&first_step.statistics().compute().unwrap());
    assert_close(
        &load(&series, channel, Output::F64, &device).unwrap(),
        &[0.0, f64::NAN, 2.0, 3.0],
    );
}

fn what_the_statistics_lack_is_named(device: Device) {
    let archive = Archive::hourly();
    let statistics = statistics_of(&archive.series, Channel::new("v").pick("lev", [0, 2]), &device);
    let v = || Channel::new("v").normalise_by(&statistics);
    let refused = |series, channel, output, words| {
        assert_refused(load::<f32>(series, channel, output, &device), words);
    };
    let series = &archive.series;
    refused(series, v(), Output::F32, &["v cannot be normalised", "lack lev=500", "have lev=850"]);
    refused(series, v().named("w"), Output::F32, &["w cannot", "no such channel", "they have: v"]);
    refused(series, v().pick("lev", [0]).log1p(), Output::F32, &["log1p"]);
    refused(series, v().pick("lev", [0]), Output::Raw, &["raw"]);
    let folder = Folder::with_series(&[1]);
    let flat = Series::open(folder.path()).unwrap();
    refused(&flat, v(), Output::F32, &["by lev", "no such dimension"]);
}
