//! Weights by area, and from a variable.

use ncfeed::{Channel, Device, Frames, Series};

use super::{Archive, assert_describes, assert_tendency};
use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    area_is_the_cosine_of_the_latitude_times_the_width_of_its_cell,
    a_variable_weights_the_points_that_the_region_keeps,
    weights_that_do_not_fit_are_refused,
);

fn area_is_the_cosine_of_the_latitude_times_the_width_of_its_cell(device: Device) {
    let even = ([90.0, 45.0, 0.0, -45.0], [1.0; 4]);
    let uneven = ([-80.0, -60.0, 0.0, 10.0], [20.0, 40.0, 35.0, 10.0]);
    for (latitudes, widths) in [even, uneven] {
        let archive = Archive::new(&[vec![0, 1, 2]], &latitudes, 1500);
        let row = |row: usize| vec![f64::to_radians(latitudes[row]).cos() * widths[row]; 1500];
        let mut weights: Vec<f64> = (0..4).flat_map(row).collect();
        let compute = |frames: ncfeed::FramesBuilder| {
            frames.statistics().weights("area").tendency(1).compute().unwrap()
        };
        let statistics = compute(archive.frames(&device));
        assert_describes(&statistics, &archive.values(0..3), &weights);
        assert_tendency(&statistics, &archive.differences([(0, 1), (1, 2)]), &weights);
        assert_eq!(statistics, compute(archive.frames(&Device::host())));

        // A region leaves the widths as they are.
        weights[1500..3000].fill(0.0);
        let picked = compute(archive.frames(&device).pick("lat", [3, 0, 2]));
        assert_tendency(&picked, &archive.differences([(0, 1), (1, 2)]), &weights);
    }
}

/// Adds a file with static variables, whose latitudes run the other way.
fn with_areas(archive: &Archive, areas: &[f64]) -> Series {
    let mut file = netcdf::create(archive.folder.join("areas.nc")).unwrap();
    for (name, len) in [("lat", 3), ("lon", 15), ("other", 2)] {
        file.add_dimension(name, len).unwrap();
    }
    let mut add = |name, dimensions: &[&str], values: &[f64]| {
        file.add_variable::<f64>(name, dimensions).unwrap().put_values(values, ..).unwrap();
    };
    add("lat", &["lat"], &[60.0, 0.0, -60.0]);
    add("areacella", &["lat", "lon"], areas);
    add("gw", &["lat"], &[1.0, 2.0, 4.0]);
    add("elsewhere", &["other"], &[1.0, 2.0]);
    add("negative", &["lat"], &[1.0, -2.0, 4.0]);
    drop(file);
    Series::open(archive.folder.path()).unwrap()
}

fn a_variable_weights_the_points_that_the_region_keeps(device: Device) {
    let archive = Archive::hourly();
    let mut areas: Vec<f64> = (1..=45).map(f64::from).collect();
    areas[31] = f64::NAN;
    let frames = Frames::builder(&with_areas(&archive, &areas)).variables(["v"]).device(device);
    areas[31] = 0.0;
    let mut weights: Vec<f64> = areas.chunks(15).rev().flatten().copied().collect();
    let by_area = frames.clone().statistics().weights("areacella").compute().unwrap();
    assert_describes(&by_area, &archive.values(0..23), &weights);
    let by_row = frames.clone().statistics().weights("gw").compute().unwrap();
    assert_describes(&by_row, &archive.values(0..23), &[[4.0; 15], [2.0; 15], [1.0; 15]].concat());

    let region = Channel::new("v").named("region").select("lon", 0..5).flip("lat").flip("lon");
    let both = frames.variables([Channel::new("v"), region]).statistics().weights("areacella");
    let both = both.compute().unwrap();
    assert_eq!(both.std()[..3], by_area.std());
    weights.chunks_mut(15).for_each(|row| row[5..].fill(0.0));
    let stds =
        archive.values(0..23).into_iter().map(|plane| super::mean_and_std(&plane, &weights).1);
    super::assert_close(&both.std()[3..], &stds.collect::<Vec<_>>());
}

fn weights_that_do_not_fit_are_refused(device: Device) {
    let archive = Archive::hourly();
    let frames = Frames::builder(&with_areas(&archive, &[0.0; 45])).variables(["v"]);
    let weighted =
        |name| frames.clone().device(device.clone()).statistics().weights(name).compute();
    assert_refused(weighted("areacella"), &["areas.nc", "no weight above 0"]);
    assert_refused(weighted("negative"), &["negative holds -2"]);
    assert_refused(weighted("elsewhere"), &["v cannot be weighted by elsewhere", "other"]);
    assert_refused(weighted("absent"), &["absent"]);

    let by_area = |spec: Spec| {
        let folder = Folder::new();
        let series = Series::open(spec.write_in(&folder, "a.nc")).unwrap();
        Frames::builder(&series).device(device.clone()).statistics().weights("area").compute()
    };
    assert_refused(by_area(Spec::at([0])), &["v cannot be weighted", "(lat, lon) has no latitude"]);
    let unordered = Spec::at([0]).coordinate("lat", "lat", &[0.0, 20.0, 10.0, 30.0]);
    assert_refused(by_area(unordered), &["lat is not in order"]);
}
