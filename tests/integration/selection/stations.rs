//! `Channel::stations`.

use std::path::Path;

use ncfeed::{Channel, Device, Forcing, Frames, Output, Series, Stack, Station};

use super::write_globe;
use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, load, numbered, on_both_back_ends, open,
};

on_both_back_ends!(each_station_of_a_curved_grid_has_its_cell_at_every_level);

fn at(places: &[(f64, f64)]) -> Channel {
    let station = |(number, &(lat, lon))| Station::new(format!("s{number}"), lat, lon);
    Channel::new("v").stations(places.iter().enumerate().map(station))
}

fn values(series: &Series, channel: Channel) -> ncfeed::Result<Vec<f32>> {
    load(series, channel, Output::F32, &Device::host())
}

/// A sheared grid across the date line, which moves north by `drift` degrees at each step.
fn place(y: usize, x: usize, drift: f64) -> (f64, f64) {
    let (y, x) = (y as f64, x as f64);
    (40.0 + y + 0.25 * x + drift, (178.0 + x - 0.25 * y + 180.0) % 360.0 - 180.0)
}

/// Two steps of `v(time, y 4, lev 3, x 5)`, which is numbered. The longitude is stored transposed,
/// and the axes have nominal degrees, as in ocean models.
fn write_curved(path: &Path, drift: f64) {
    let mut file = Format::Netcdf4.create(path);
    for (name, len) in [("time", 2), ("y", 4), ("lev", 3), ("x", 5)] {
        file.add_dimension(name, len).unwrap();
    }
    let latitudes = (0..40).map(|at| place(at / 5 % 4, at % 5, drift * (at / 20) as f64).0);
    let variables: [(&str, &[&str], &str, Vec<f64>); 5] = [
        ("y", &["y"], "degrees_north", vec![0.0, 1.0, 2.0, 3.0]),
        ("x", &["x"], "degrees_east", vec![0.0, 1.0, 2.0, 3.0, 4.0]),
        ("time", &["time"], "hours since 2020-01-01", vec![0.0, 1.0]),
        ("lat", &["time", "y", "x"], "degrees_north", latitudes.collect()),
        (
            "lon",
            &["x", "y"],
            "degrees_east",
            (0..20).map(|at| place(at % 4, at / 4, 0.0).1).collect(),
        ),
    ];
    for (name, dimensions, units, values) in variables {
        let mut variable = file.add_variable::<f64>(name, dimensions).unwrap();
        variable.put_attribute("units", units).unwrap();
        variable.put_values(&values, ..).unwrap();
    }
    let mut v = file.add_variable::<f32>("v", &["time", "y", "lev", "x"]).unwrap();
    v.set_chunking(&[2, 2, 2, 2]).unwrap();
    v.set_compression(1, true).unwrap();
    v.put_attribute("coordinates", "lat lon").unwrap();
    v.put_values(&(0..120).map(|at| at as f32).collect::<Vec<_>>(), ..).unwrap();
}

fn each_station_of_a_curved_grid_has_its_cell_at_every_level(device: Device) {
    let folder = Folder::new();
    write_curved(&folder.join("a.nc"), 0.0);
    let cells = [(3, 4), (0, 0), (1, 3), (1, 3), (2, 1)];
    let centres = cells.map(|(y, x)| place(y, x, 0.0));
    let places = centres.map(|(lat, lon)| (lat + 0.2, (lon + 359.8) % 360.0));
    let channel = at(&places).select("lev", 1..3).flip("lev");
    let mut expected = Vec::new();
    for (step, level) in [(0, 2), (0, 1), (1, 2), (1, 1)] {
        expected.extend(cells.map(|(y, x)| (step * 60 + y * 15 + level * 5 + x) as f32));
    }
    for reader in BOTH_PATHS {
        let series = open(folder.path(), reader).unwrap();
        assert_eq!(load::<f32>(&series, channel.clone(), Output::F32, &device).unwrap(), expected);

        let dimensions = series.dimensions(&channel).unwrap();
        let shape: Vec<_> = dimensions.iter().map(|own| (own.name(), own.len())).collect();
        assert_eq!(shape, [("lev", 2), ("station", 5)]);
        let taken = dimensions[1].stations().unwrap();
        assert!(taken.iter().map(|cell| (cell.latitude(), cell.longitude())).eq(centres));
        assert!((taken[1].distance_km() - 28.0).abs() < 0.1, "{:?}", taken[1]);

        let longitude = series.geometry(&channel, 1).unwrap().longitude().unwrap();
        assert_eq!(longitude.dimensions(), ["station"]);
        assert_eq!(longitude.values().unwrap(), centres.map(|(_, lon)| lon));
    }
}

#[test]
fn stations_outside_the_grid_and_contradictory_selections_are_refused() {
    let folder = Folder::new();
    write_curved(&folder.join("a.nc"), 0.0);
    let series = Series::open(folder.path()).unwrap();
    let refused = |channel, words: &[&str]| assert_refused(values(&series, channel), words);
    assert_eq!(values(&series, at(&[(39.2, 178.0)]).select("lev", 0..1)).unwrap(), [0.0, 60.0]);
    refused(at(&[(41.0, 179.0), (38.0, 178.0)]), &["a.nc", "s1", "outside", "222.4 km"]);
    refused(at(&[(f64::NAN, 0.0)]), &["s0", "no place"]);
    refused(at(&[]), &["empty"]);
    refused(at(&[(41.0, 179.0)]).select("x", 0..2), &["stations", "its x"]);

    let bare = Series::open(Spec::at(0..1).write_in(&folder, "bare.nc")).unwrap();
    assert_refused(values(&bare, at(&[(0.0, 0.0)])), &["bare.nc", "no latitude"]);
}

#[test]
fn the_degrees_of_a_rotated_grid_place_no_station() {
    let folder = Folder::new();
    let path = write_globe(&folder);
    let mut file = netcdf::append(&path).unwrap();
    file.variable_mut("lat").unwrap().put_attribute("standard_name", "grid_latitude").unwrap();
    drop(file);
    assert_refused(values(&Series::open(path).unwrap(), at(&[(20.0, 45.0)])), &["no latitude"]);
}

#[test]
fn stations_of_an_mpas_mesh_are_found_by_its_radians() {
    let folder = Folder::new();
    let mut file = netcdf::create(folder.join("a.nc")).unwrap();
    file.add_dimension("nCells", 3).unwrap();
    let variables =
        [("latCell", [0.0, 0.5, 1.0]), ("lonCell", [1.0, 6.0, 3.0]), ("v", [7.0, 8.0, 9.0])];
    for (name, values) in variables {
        file.add_variable::<f64>(name, &["nCells"]).unwrap().put_values(&values, ..).unwrap();
    }
    drop(file);
    let series = Series::open(folder.path()).unwrap();
    assert_eq!(values(&series, at(&[(57.0, 172.0), (29.0, -16.0)])).unwrap(), [9.0, 8.0]);
}

#[test]
fn a_grid_that_moves_under_the_stations_is_refused() {
    let folder = Folder::new();
    let load_with_drift = |name, drift| {
        write_curved(&folder.join(name), drift);
        values(&Series::open(folder.join(name))?, at(&[place(2, 2, 0.0)]).select("lev", 0..1))
    };
    assert_eq!(load_with_drift("rounded.nc", 0.001).unwrap(), [32.0, 92.0]);
    assert_refused(load_with_drift("nest.nc", 1.0), &["nest.nc", "moves", "--allow coordinates"]);
}

#[test]
fn stations_of_a_regular_grid_follow_aligned_files() {
    let folder = Folder::new();
    write_globe(&folder);
    let longitudes: Vec<f64> = (0..8).map(|column| f64::from(column) * 45.0).collect();
    Spec::at(2..3)
        .coordinate("lat", "lat", &[-60.0, -20.0, 20.0, 60.0])
        .coordinate("lon", "lon", &longitudes)
        .write_in(&folder, "reversed.nc");
    let series = Series::builder().align(true).open([folder.path()]).unwrap();
    let all = numbered(0..3);
    let expected = [7, 24, 32 + 7, 32 + 24, 64 + 31, 64].map(|element| all[element]);
    assert_eq!(values(&series, at(&[(48.0, -40.0), (-90.0, 350.0)])).unwrap(), expected);
}

#[test]
fn stations_of_a_mesh_skip_cells_without_a_position() {
    let folder = Folder::new();
    let mut latitudes: Vec<f64> = (0..36).map(|cell| f64::from(cell / 6)).collect();
    let longitudes: Vec<f64> = (0..36).map(|cell| f64::from(cell % 6)).collect();
    latitudes[14] = f64::NAN;
    let path = Spec::new(&[1, 36])
        .dimensions(["time", "cell"])
        .coordinate("lat", "cell", &latitudes)
        .coordinate("lon", "cell", &longitudes)
        .write(&folder.join("a.nc"), &(0..36).collect::<Vec<i32>>());
    let series = Series::open(path).unwrap();
    assert_eq!(values(&series, at(&[(4.9, 0.8), (2.0, 2.1)])).unwrap(), [31.0, 15.0]);
    assert_refused(values(&series, at(&[(2.0, 9.0)])), &["outside"]);
}

#[test]
fn batches_of_stations_have_their_forcings_and_crops() {
    let folder = Folder::new();
    let series = Series::open(write_globe(&folder)).unwrap();
    let channel = at(&[(55.0, 90.0), (-25.0, 0.0), (25.0, 180.0)]);
    let builder = || Frames::builder(&series).device(Device::host()).steps(0..1);
    let stack = Stack::new([channel.clone()]).forcing(Forcing::SinLatitude);
    let mut samples = builder().crop("station", 2).samples([("x", stack)], 1).unwrap();
    let sample = samples.next().unwrap().unwrap();
    let batch = sample.batch("x").unwrap();
    let origin = batch.origins()[0].1[0];
    let data = [2, 16, 12].map(|element| numbered([0])[element]);
    let sines = [60f32, -20.0, 20.0].map(|latitude| latitude.to_radians().sin());
    let expected = [&data[origin..][..2], &sines[origin..][..2]].concat();
    let actual = batch.to_vec::<f32>().unwrap();
    assert_eq!(actual.len(), 4);
    assert!(actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{actual:?}");

    let elsewhere = at(&[(0.0, 0.0); 3]).named("w");
    assert_refused(builder().samples([("x", Stack::new([channel, elsewhere]))], 1), &["stations"]);
}
