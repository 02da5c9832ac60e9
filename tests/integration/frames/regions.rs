//! Regions by coordinate, and normalisation.

use ncfeed::{Channel, Device, Direction, Frames, Output, Result, Series};

use super::builder;
use crate::support::{Folder, Spec, assert_refused, assert_same, load, on_both_back_ends};

on_both_back_ends!(
    a_region_holds_the_points_of_its_coordinates,
    normalising_keeps_missing_values_missing
);

const LAT: [f64; 4] = [0.3f32 as f64, 0.1f32 as f64, -0.1f32 as f64, -0.3f32 as f64];
const GLOBAL: [f64; 8] = [0.0, 45.0, 90.0, 135.0, 180.0, 225.0, 270.0, 315.0];

fn grid(lon: &[f64]) -> Folder {
    let folder = Folder::new();
    Spec::at([0])
        .coordinate("lat", "lat", &LAT)
        .coordinate("lon", "lon", lon)
        .write_in(&folder, "a.nc");
    folder
}

/// The file's indices along one dimension.
fn indices(folder: &Folder, channel: Channel, axis: usize) -> Result<Vec<usize>> {
    Ok(Series::open(folder.path())?.dimensions(&channel)?[axis].indices().collect())
}

fn a_region_holds_the_points_of_its_coordinates(device: Device) {
    let folder = grid(&GLOBAL);
    let region =
        builder(&folder, &device).between("lat", -0.1, 0.1).between("lon", -50.0, 50.0).flip("lat");
    let window = region.build().unwrap().next().unwrap().unwrap();
    let field = window[0].field("v").unwrap();
    assert_eq!(field.to_vec::<f32>().unwrap(), [23.0, 16.0, 17.0, 15.0, 8.0, 9.0]);
    let [lat, lon] = &field.dimensions()[..] else { panic!("{field:?}") };
    assert_eq!((lat.direction(), lon.direction()), (Some(Direction::Y), Some(Direction::X)));
    assert_eq!(lat.coordinate().unwrap().unwrap().values(), [LAT[2], LAT[1]]);
    assert_eq!(lon.coordinate().unwrap().unwrap().values(), [315.0, 0.0, 45.0]);
}

#[test]
fn a_descending_latitude_takes_its_ends_either_way_round() {
    let folder = grid(&GLOBAL);
    for (from, to) in [(0.3, -0.1), (-0.1, 0.3), (-0.2, f64::INFINITY)] {
        assert_eq!(
            indices(&folder, Channel::new("v").between("lat", from, to), 0).unwrap(),
            [0, 1, 2]
        );
    }
    assert_refused(
        indices(&folder, Channel::new("v").between("lat", 1.0, 2.0), 0),
        &["a.nc", "no value between 1 and 2", "0.3, 0.1"],
    );
}

#[test]
fn longitudes_run_east_and_wrap_around_on_any_grid() {
    let east =
        |lon: &[f64], from, to| indices(&grid(lon), Channel::new("v").between("lon", from, to), 1);
    let centred = GLOBAL.map(|lon| lon - 180.0);
    assert_eq!(east(&GLOBAL, 270.0, 45.0).unwrap(), [6, 7, 0, 1]);
    assert_eq!(east(&GLOBAL, -180.0, 180.0).unwrap(), [4, 5, 6, 7, 0, 1, 2, 3]);
    assert_eq!(east(&centred, 135.0, 225.0).unwrap(), [7, 0, 1]);
    assert_eq!(east(&centred, 315.0, 45.0).unwrap(), [3, 4, 5]);
    let cyclic: Vec<f64> = (0..8).map(|at| f64::from(at) * 360.0 / 7.0).collect();
    assert_eq!(east(&cyclic, -60.0, 60.0).unwrap(), [6, 0, 1]);
    let regional = GLOBAL.map(|lon| lon / 10.0);
    assert_eq!(east(&regional, -5.0, 5.0).unwrap(), [0, 1]);
    assert_refused(east(&regional, 27.0, 5.0), &["nothing east of 31.5", "western end first"]);
}

#[test]
fn levels_are_found_by_value_in_the_callers_order() {
    let storm = Series::open("data/storm").unwrap();
    let channels = [
        Channel::new("T").at("lev", [250.0, 1000.0, 850.0]),
        Channel::new("U"),
        Channel::new("T").named("T2").pick("lev", [0]),
    ];
    let frames = Frames::builder(&storm)
        .variables(channels)
        .at("lev", [500.0, 700.0])
        .device(Device::host())
        .build()
        .unwrap();
    let levels = |name| frames.dimensions(name).unwrap()[0].indices().collect::<Vec<_>>();
    assert_eq!([levels("T"), levels("U"), levels("T2")], [vec![5, 0, 2], vec![4, 3], vec![0]]);
    assert_refused(
        storm.dimensions(&Channel::new("T").at("lev", [300.0])),
        &["lev has no value 300", "1000, 925"],
    );
    assert_refused(storm.dimensions(&Channel::new("T").pick("lev", [6])), &["no index 6"]);
    let bare = Folder::with_series(&[1]);
    assert_refused(
        indices(&bare, Channel::new("v").at("d1", [0.0]), 0),
        &["0.nc", "d1 has no coordinate"],
    );
}

fn normalising_keeps_missing_values_missing(device: Device) {
    let folder = Folder::new();
    let spec = Spec::new(&[1, 2, 2]).with("_FillValue", -1i16).with("scale_factor", 0.5f32);
    let series = Series::open(spec.write(&folder.join("a.nc"), &[4i16, -1, 8, 10])).unwrap();
    let found = |channel| load::<f32>(&series, channel, Output::F32, &device);
    let v = || Channel::new("v");
    assert_same(&found(v().normalise(1.0, 2.0)).unwrap(), &[0.5, f32::NAN, 1.5, 2.0]);
    assert_same(
        &found(v().flip("d1").normalise_along("d1", [0.0, 4.0], [4.0, 0.5])).unwrap(),
        &[0.0, 2.0, 0.5, f32::NAN],
    );
    assert_eq!(
        load::<f64>(&series, v().normalise(0.1, 3.0), Output::F64, &device).unwrap()[0],
        (2.0 - 0.1) / 3.0
    );
    let filled = builder(&folder, &device).variables([v().normalise(1.0, 2.0)]).sentinel(0.0);
    assert_eq!(
        filled.batches(1).unwrap().next().unwrap().unwrap().to_vec::<f32>().unwrap(),
        [0.5, 0.0, 1.5, 2.0]
    );

    assert_refused(found(v().normalise(0.0, 0.0)), &["cannot be normalised", "positive"]);
    assert_refused(found(v().normalise_along("d1", [0.0], [1.0])), &["2 level(s), but 1 means"]);
    assert_refused(load::<i16>(&series, v().normalise(0.0, 1.0), Output::Raw, &device), &["raw"]);
}
