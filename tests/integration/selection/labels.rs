//! `Channel::at_labels` and `Channel::nearest`.

use ncfeed::{Allow, Channel, Device, Output, Result, Series};

use super::{write_basins, write_globe};
use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, load, open};

fn values(series: &Series, channel: Channel) -> Result<Vec<f32>> {
    load(series, channel, Output::F32, &Device::host())
}

fn indices(series: &Series, channel: Channel, position: usize) -> Result<Vec<usize>> {
    Ok(series.dimensions(&channel)?[position].indices().collect())
}

#[test]
fn labels_select_from_chars_and_from_strings() {
    for format in [Format::Cdf1, Format::Netcdf4] {
        let folder = Folder::new();
        let names = ["atlantic", "indian ocean", "twice", "twice"];
        let path = write_basins(&folder.join("a.nc"), format, 0.0, &names);
        for reader in BOTH_PATHS {
            let series = open(&path, reader).unwrap();
            let at = |labels: &[&str]| Channel::new("v").at_labels("basin", labels.to_vec());
            let channel = at(&["indian ocean", "atlantic"]);
            let labels = series.dimensions(&channel).unwrap()[0].labels().unwrap();
            assert_eq!(labels.unwrap(), ["indian ocean", "atlantic"]);
            assert_eq!(values(&series, channel).unwrap(), [1.0, 0.0]);
            assert_refused(values(&series, at(&["arctic"])), &["a.nc", "arctic", "indian ocean"]);
            assert_refused(values(&series, at(&["twice"])), &["index 2 and index 3"]);
        }
    }
}

#[test]
fn a_file_that_has_the_labels_elsewhere_is_refused() {
    let folder = Folder::new();
    let orders = [["a", "b", "c"], ["b", "a", "c"], ["a", "b", "c"]];
    for (hour, names) in orders.iter().enumerate() {
        write_basins(&folder.join(&format!("{hour}.nc")), Format::Cdf1, hour as f64, names);
    }
    let at = |label| Channel::new("v").at_labels("basin", [label]);
    let series = Series::open(folder.path()).unwrap();
    assert_eq!(values(&series, at("c")).unwrap(), [2.0; 3]);
    assert_refused(values(&series, at("a")), &["1.nc", "another order", "--allow coordinates"]);
    let allowed = Series::builder().allow(Allow::Coordinates).open([folder.path()]).unwrap();
    assert_eq!(values(&allowed, at("a")).unwrap(), [0.0; 3]);
}

#[test]
fn a_label_may_spell_a_number() {
    let folder = Folder::new();
    let series = Series::open(write_globe(&folder)).unwrap();
    let at = |label| indices(&series, Channel::new("v").at_labels("lon", [label]), 1);
    assert_eq!(at("-45").unwrap(), [7]);
    assert_refused(at("46"), &["lon has no value 46"]);
    assert_refused(at("east"), &["lon has numbers", "east"]);
}

#[test]
fn nearest_wraps_longitudes_and_stops_one_cell_outside_the_grid() {
    let folder = Folder::new();
    // A regional grid that is stored across the seam.
    let path = Spec::at(0..1)
        .coordinate("lat", "lat", &[50.0, 48.0, 40.0, 39.0])
        .coordinate("lon", "lon", &[0.0, 10.0, 20.0, 30.0, 320.0, 330.0, 340.0, 350.0])
        .write_in(&folder, "a.nc");
    let series = Series::open(path).unwrap();
    let nearest = |name, position, values: &[f64]| {
        indices(&series, Channel::new("v").nearest(name, values.to_vec()), position)
    };
    assert_eq!(nearest("lat", 0, &[43.9, 44.1, 51.9, 38.1]).unwrap(), [2, 1, 0, 3]);
    assert_eq!(nearest("lon", 1, &[358.0, -12.0, 39.0, -49.0]).unwrap(), [0, 7, 3, 4]);
    for (name, position, value) in [
        ("lat", 0, 52.1),
        ("lat", 0, 37.9),
        ("lat", 0, f64::NAN),
        ("lon", 1, 41.0),
        ("lon", 1, 180.0),
    ] {
        assert_refused(nearest(name, position, &[value]), &["a.nc", name, "no value near"]);
    }
}
