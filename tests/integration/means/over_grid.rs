//! Means that are weighted by the areas of cells.

use std::f64::consts::PI;

use ncfeed::ops::Reducer;
use ncfeed::{Align, Channel, Device, Frames, Grouping, Output, Series};

use super::{
    Archive, FileTimes, LATITUDES, add_bounds, assert_close, bits, put, value, weighted_mean,
};
use crate::support::{Folder, assert_refused, on_both_back_ends};

on_both_back_ends!(
    areas_come_from_a_cell_measure_or_else_bounds_or_else_latitudes,
    a_reducer_weights_all_levels_together,
    means_over_the_grid_are_then_averaged_over_time,
);

/// The mean of the planes of one step, with these weights for the points of a plane.
fn plane_means(step: usize, weights: &[f64]) -> [f64; 2] {
    [0, weights.len()].map(|start| {
        weighted_mean(
            weights.iter().enumerate().map(|(point, &weight)| (value(step, start + point), weight)),
        )
    })
}

/// The spacing of the latitudes is uneven, so each has the width of its cell too.
fn weights_from_latitudes(columns: usize) -> Vec<f64> {
    let rows = LATITUDES.iter().zip([60.0, 45.0, 30.0]);
    rows.flat_map(|(latitude, width)| vec![latitude.to_radians().cos() * width; columns]).collect()
}

fn areas_come_from_a_cell_measure_or_else_bounds_or_else_latitudes(device: Device) {
    let check = |change: &dyn Fn(&mut netcdf::FileMut), weights: &[f64]| {
        let archive = Archive::empty(2);
        change(&mut archive.add(FileTimes { days: vec![0.0], ..FileTimes::default() }));
        let means = archive.frames(&device).mean().weights("area").compute().unwrap();
        assert_close(means.values("v").unwrap(), &plane_means(0, weights));
    };
    check(&|_| (), &weights_from_latitudes(2));
    check(&|file| add_bounds(file, "lat", &[[0.0; 2]; 3]), &weights_from_latitudes(2));

    let add_all_bounds = |file: &mut netcdf::FileMut| {
        add_bounds(file, "lat", &[[-90.0, -30.0], [-30.0, 0.0], [0.0, 90.0]]);
        add_bounds(file, "lon", &[[359.875, 0.0], [0.0, 0.375]]);
    };
    check(&add_all_bounds, &[0.5, 1.5, 0.5, 1.5, 1.0, 3.0]);
    let add_measure = |file: &mut netcdf::FileMut| {
        add_all_bounds(file);
        file.variable_mut("v").unwrap().put_attribute("cell_measures", "area: height").unwrap();
    };
    check(&add_measure, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

fn area_means(series: &Series, name: &str) -> ncfeed::Result<Vec<f64>> {
    let frames = Frames::builder(series).variables([name]).device(Device::host());
    Ok(frames.mean().weights("area").compute()?.into_values().remove(0))
}

/// `v(lat, lon)` has one row on the equator.
fn write_row(folder: &Folder, longitudes: &[f64], values: &[f64]) -> netcdf::FileMut {
    let mut file = netcdf::create(folder.join("a.nc")).unwrap();
    for (name, points) in [("lat", &[0.0][..]), ("lon", longitudes)] {
        file.add_dimension(name, points.len()).unwrap();
        put(&mut file, name, &[name], points);
    }
    put(&mut file, "v", &["lat", "lon"], values);
    file
}

#[test]
fn a_gap_in_the_grid_belongs_to_no_cell() {
    for longitudes in [[0.0, 5.0, 30.0, 35.0], [0.0, 5.0, 10.0, 300.0]] {
        let folder = Folder::new();
        drop(write_row(&folder, &longitudes, &[0.0, 1.0, 7.0, 0.0]));
        assert_close(&area_means(&Series::open(folder.path()).unwrap(), "v").unwrap(), &[2.0]);
    }
}

#[test]
fn nominal_latitudes_give_no_areas() {
    let means = |latitudes: [f64; 2]| {
        let folder = Folder::new();
        let mut file = write_row(&folder, &[0.0, 5.0], &[1.0, 3.0]);
        let mut of_points = put(&mut file, "geolat", &["lat", "lon"], &latitudes);
        of_points.put_attribute("units", "degrees_north").unwrap();
        file.variable_mut("v").unwrap().put_attribute("coordinates", "geolat").unwrap();
        drop(file);
        area_means(&Series::open(folder.path()).unwrap(), "v")
    };
    assert_close(&means([0.0, 0.0]).unwrap(), &[2.0]);
    assert_refused(means([0.0, 60.0]), &["only nominal latitudes"]);
}

#[test]
fn a_cell_measure_is_that_of_the_variables_own_group_and_series() {
    let write = |areas: [f64; 2]| {
        let folder = Folder::new();
        let mut file = write_row(&folder, &[0.0, 5.0], &[0.0, 4.0]);
        file.add_group("g").unwrap();
        put(&mut file, "g/v", &["lat", "lon"], &[0.0, 4.0]);
        put(&mut file, "cell_area", &["lat", "lon"], &areas);
        put(&mut file, "g/cell_area", &["lat", "lon"], &[0.0, 1.0]);
        for name in ["v", "g/v"] {
            let mut variable = file.variable_mut(name).unwrap();
            variable.put_attribute("cell_measures", "area: cell_area").unwrap();
        }
        folder
    };
    let folders = [[1.0, 3.0], [3.0, 1.0]].map(write);
    let [a, b] = folders.each_ref().map(|folder| Series::open(folder.path()).unwrap());
    let joined = Series::join([("a", &a), ("b", &b)], Align::Identical).unwrap();
    for (name, expected) in [("a/v", 3.0), ("b/v", 1.0), ("b/g/v", 4.0)] {
        assert_close(&area_means(&joined, name).unwrap(), &[expected]);
    }
}

#[test]
fn only_the_grid_is_averaged_over() {
    let folder = Folder::new();
    let mut file = write_row(&folder, &[0.0, 5.0], &[0.0; 2]);
    file.add_dimension("band", 2).unwrap();
    file.add_dimension("cell", 2).unwrap();
    put(&mut file, "bands_last", &["lat", "lon", "band"], &[0.0; 4]);
    put(&mut file, "cell_area", &["cell"], &[1.0, 3.0]);
    put(&mut file, "on_mesh", &["band", "cell"], &[0.0, 4.0, 4.0, 0.0])
        .put_attribute("cell_measures", "area: cell_area")
        .unwrap();
    drop(file);
    let series = Series::open(folder.path()).unwrap();
    assert_refused(area_means(&series, "bands_last"), &["band comes after"]);
    assert_close(&area_means(&series, "on_mesh").unwrap(), &[3.0, 1.0]);
}

#[test]
fn the_cells_of_a_mesh_are_spherical_polygons() {
    let folder = Folder::new();
    let mut file = netcdf::create(folder.join("mesh.nc")).unwrap();
    file.add_dimension("cell", 2).unwrap();
    file.add_dimension("vertex", 4).unwrap();
    // An octant, padded with a missing vertex, and a face of a cube: an eighth and a sixth of the sphere.
    let (right, corner) = (PI / 2.0, 0.5f64.sqrt().atan());
    let latitudes = [0.0, 0.0, right, f64::NAN, -corner, -corner, corner, corner];
    let longitudes = [1.0, 2.0, 1.0, f64::NAN, -0.5, 0.5, 0.5, -0.5].map(|angle| angle * right);
    for (name, vertices) in [("latitude", latitudes), ("longitude", longitudes)] {
        put(&mut file, &format!("{name}_vertices"), &["cell", "vertex"], &vertices);
        let mut centres = put(&mut file, name, &["cell"], &[0.5, 0.0]);
        centres.put_attribute("standard_name", name).unwrap();
        centres.put_attribute("units", "radian").unwrap();
        centres.put_attribute("bounds", format!("{name}_vertices")).unwrap();
    }
    put(&mut file, "v", &["cell"], &[0.0, 7.0])
        .put_attribute("coordinates", "latitude longitude")
        .unwrap();
    drop(file);
    let frames = Frames::builder(&Series::open(folder.path()).unwrap()).device(Device::host());
    assert_close(frames.mean().weights("area").compute().unwrap().values("v").unwrap(), &[4.0]);
}

fn a_reducer_weights_all_levels_together(device: Device) {
    // A plane has two segments.
    let archive = Archive::new(3, 1.0, "standard", 1500);
    let weights = weights_from_latitudes(1500).repeat(2);
    let summaries = |device: &Device, output| {
        let mut frames = archive.frames(device).output(output).build()?;
        let mut reducer =
            Reducer::weighted(device.stream()?, &archive.series(), &Channel::new("v"), "area")?;
        frames.runs(2).try_for_each(|run| reducer.start(&run?.field("v")?))?;
        reducer.finish()
    };
    let on_device = summaries(&device, Output::F32).unwrap();
    assert_eq!(
        (on_device.len(), &on_device),
        (3, &summaries(&Device::host(), Output::F64).unwrap())
    );
    for (step, summary) in on_device.iter().enumerate() {
        let values = (0..weights.len()).map(|point| value(step, point));
        assert_close(
            &[summary.mean().unwrap()],
            &[weighted_mean(values.clone().zip(weights.clone()))],
        );
        assert_eq!(summary.missing(), values.clone().filter(|value| value.is_nan()).count() as u64);
        assert_eq!(summary.max(), values.reduce(f64::max));
    }
    assert_refused(summaries(&device, Output::F16), &["v cannot be weighted", "f32 or f64"]);
}

fn means_over_the_grid_are_then_averaged_over_time(device: Device) {
    let archive = Archive::new(120, 10.0, "360_day", 5);
    let of_steps: Vec<[f64; 2]> =
        (0..120).map(|step| plane_means(step, &weights_from_latitudes(5))).collect();
    let mean = |device, grouping| {
        let frames = archive.frames(device).variables(["v", "height"]);
        frames.mean().by(grouping).weights("area").compute().unwrap()
    };
    let by_step = mean(&device, Grouping::Step);
    assert_close(by_step.values("v").unwrap(), of_steps.as_flattened());
    assert_eq!(
        by_step.dimensions("v").unwrap().iter().map(|own| own.name()).collect::<Vec<_>>(),
        ["lev"]
    );
    let height = weighted_mean((0..15).map(f64::from).zip(weights_from_latitudes(5)));
    assert_close(by_step.values("height").unwrap(), &[height; 120]);

    let by_year = mean(&device, Grouping::Year);
    let of_year = |steps: &[[f64; 2]]| {
        [0, 1].map(|level| weighted_mean(steps.iter().map(|means| (means[level], 1.0))))
    };
    assert_close(
        by_year.values("v").unwrap(),
        &Vec::from_iter(of_steps.chunks(36).flat_map(of_year)),
    );
    let host = Device::host();
    assert_eq!(
        bits(by_year.values("v").unwrap()),
        bits(mean(&host, Grouping::Year).values("v").unwrap())
    );
}
