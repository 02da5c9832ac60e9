//! What a renderer needs to know: global attributes, coordinates, bounds, mappings, formula terms and times.

use std::path::Path;

use ncfeed::{Channel, Device, Frames, GeometryVariable, Series, Time};
use serde_json::json;

use crate::support::zarr::{StoreSpec, put};
use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, numbered, open};

/// Two steps of a model on a curved grid. Each variable counts up from `100 * first_hour`.
fn write_model(path: &Path, format: Format, first_hour: usize) {
    let mut file = format.create(path);
    for (name, len) in [("time", 2), ("lev", 2), ("y", 3), ("x", 4), ("nv", 2)] {
        file.add_dimension(name, len).unwrap();
    }
    file.add_attribute("title", format!("from hour {first_hour}")).unwrap();
    file.add_attribute("resolution", vec![0.5, 0.25]).unwrap();
    type Texts<'a> = &'a [(&'a str, &'a str)];
    let variables: [(&str, &[&str], Texts<'_>); 10] = [
        ("time", &["time"], &[("units", "seconds since 2000-01-01"), ("bounds", "absent")]),
        ("lev", &["lev"], &[("formula_terms", "sigma: lev ps: ps ptop: top")]),
        ("lat", &["y", "x"], &[("units", "degrees_north"), ("bounds", "lat_bounds")]),
        ("lon", &["x", "y"], &[("units", "degrees_east"), ("formula_terms", "a: absent")]),
        ("lat_bounds", &["y", "x", "nv"], &[]),
        ("ps", &["time", "y", "x"], &[("grid_mapping", "absent")]),
        ("top", &[], &[]),
        ("crs", &[], &[("grid_mapping_name", "polar_stereographic")]),
        (
            "v",
            &["time", "lev", "y", "x"],
            &[("coordinates", "lon lat lev"), ("grid_mapping", "crs")],
        ),
        ("w", &["time", "y", "x"], &[("grid_mapping", "crs: lat lon")]),
    ];
    for (name, dimensions, texts) in variables {
        let mut variable = file.add_variable::<f64>(name, dimensions).unwrap();
        for &(attribute, text) in texts {
            variable.put_attribute(attribute, text).unwrap();
        }
        if name == "ps" {
            variable.put_attribute("missing_value", 211.0).unwrap();
            variable.put_attribute("scale_factor", 2.0).unwrap();
        }
    }
    file.enddef().unwrap();
    for (name, ..) in variables {
        let mut variable = file.variable_mut(name).unwrap();
        let first = if name == "lev" { 0 } else { 100 * first_hour };
        let values: Vec<f64> = (first..first + variable.len()).map(|at| at as f64).collect();
        variable.put_values(&values, ..).unwrap();
    }
}

fn for_each_model(test: impl Fn(&Series)) {
    for format in [Format::Cdf1, Format::Netcdf4] {
        let folder = Folder::new();
        write_model(&folder.join("a.nc"), format, 0);
        write_model(&folder.join("b.nc"), format, 2);
        for reader in BOTH_PATHS {
            let series = open(folder.path(), reader).unwrap();
            test(&series);
            test(&Series::from_bytes(&series.to_bytes()).unwrap());
        }
    }
}

#[track_caller]
fn assert_holds(variable: &GeometryVariable, dimensions: &[&str], values: &[f64]) {
    assert_eq!(variable.dimensions(), dimensions);
    assert_eq!(variable.shape().iter().product::<usize>(), values.len());
    assert_eq!(format!("{:?}", variable.values().unwrap()), format!("{values:?}"));
}

#[test]
fn coordinates_and_bounds_follow_the_region_and_the_order_of_the_frame() {
    for_each_model(|series| {
        let channel = Channel::new("v").select("y", 1..3).flip("y").pick("x", [3, 0, 1]);
        let geometry = series.geometry(&channel, 1).unwrap();
        let latitude = geometry.latitude().unwrap();
        assert_holds(&latitude, &["y", "x"], &[11.0, 8.0, 9.0, 7.0, 4.0, 5.0]);
        assert_holds(
            &geometry.longitude().unwrap(),
            &["y", "x"],
            &[11.0, 2.0, 5.0, 10.0, 1.0, 4.0],
        );
        let bounds = [22, 23, 16, 17, 18, 19, 14, 15, 8, 9, 10, 11].map(f64::from);
        assert_holds(&latitude.bounds().unwrap(), &["y", "x", "nv"], &bounds);

        let coordinates = geometry.coordinates();
        let names: Vec<_> = coordinates.iter().map(GeometryVariable::name).collect();
        assert_eq!(names, ["time", "lev", "lon", "lat"]);
        assert_holds(&coordinates[0], &[], &[1.0]);
        assert!(coordinates[0].bounds().is_none());

        let empty = series.geometry(&Channel::new("v").select("y", 0..0), 0).unwrap();
        assert_holds(&empty.latitude().unwrap(), &["y", "x"], &[]);
    });
}

#[test]
fn formula_terms_are_decoded_at_the_frames_own_step() {
    for_each_model(|series| {
        let channel = Channel::new("v").pick("lev", [1]).pick("y", [2]).select("x", 2..4);
        let frames = Frames::builder(series).variables([channel.clone()]).device(Device::host());
        let expected = [[20.0, 22.0], [44.0, 46.0], [420.0, f64::NAN], [444.0, 446.0]];
        let mut frames = frames.build().unwrap();
        for (step, pressures) in expected.iter().enumerate() {
            let played = frames.next().unwrap().unwrap()[0].field("v").unwrap().geometry().unwrap();
            for geometry in [played, series.geometry(&channel, step).unwrap()] {
                let terms = geometry.variable("lev").unwrap().formula_terms().unwrap();
                assert_eq!(
                    terms.iter().map(|(term, _)| term).collect::<Vec<_>>(),
                    ["sigma", "ps", "ptop"]
                );
                assert_holds(&terms[0].1, &["lev"], &[1.0]);
                assert_holds(&terms[1].1, &["y", "x"], pressures);
                assert_holds(&terms[2].1, &[], &[(step / 2 * 200) as f64]);
            }
        }
    });
}

#[test]
fn grid_mappings_are_found_in_both_forms_and_broken_links_are_errors() {
    for_each_model(|series| {
        let geometry = |name| series.geometry(&Channel::new(name), 0).unwrap();
        for (name, coordinates) in [("v", &[][..]), ("w", &["lat", "lon"])] {
            let [(mapping, found)] = geometry(name).grid_mappings().unwrap().try_into().unwrap();
            assert_eq!(mapping.attributes().text("grid_mapping_name"), Some("polar_stereographic"));
            assert_eq!(found, coordinates);
        }
        assert_refused(geometry("ps").grid_mappings(), &["a.nc", "ps:grid_mapping", "absent"]);
        assert_refused(geometry("v").longitude().unwrap().formula_terms(), &["a.nc", "absent"]);
        assert_refused(geometry("v").variable("absent"), &["a.nc", "absent"]);
        assert_refused(series.geometry(&Channel::new("v"), 4), &["no step 4"]);
    });
}

#[test]
fn each_file_has_its_own_global_attributes() {
    for_each_model(|series| {
        let attributes = series.global_attributes(1).unwrap();
        assert_eq!(attributes.names().collect::<Vec<_>>(), ["resolution", "title"]);
        assert_eq!(attributes.text("title"), Some("from hour 2"));
        assert_eq!(attributes.numbers("resolution").unwrap(), [0.5, 0.25]);
        assert_refused(series.global_attributes(2), &["no file 2"]);
    });
}

#[test]
fn a_file_that_was_replaced_gives_no_geometry() {
    let folder = Folder::new();
    write_model(&folder.join("a.nc"), Format::Cdf1, 0);
    let series = Series::open(folder.path()).unwrap();
    let latitude = series.geometry(&Channel::new("v"), 0).unwrap().latitude().unwrap();
    write_model(&folder.join("a.nc"), Format::Cdf1, 1000);
    assert_refused(latitude.values(), &["a.nc", "replaced"]);
    assert_refused(series.global_attributes(0), &["a.nc", "replaced"]);
}

#[test]
fn a_zarr_store_has_global_attributes_and_geometry() {
    let folder = Folder::new();
    let store = StoreSpec::new(&[2, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..2));
    let put_json =
        |key, value: serde_json::Value| put(&store.join(key), value.to_string().as_bytes());
    let dimensions = Series::open(&store).unwrap().dimensions(&Channel::new("v")).unwrap();
    let [y, x] = [0, 1].map(|axis| dimensions[axis].name());
    put_json(".zattrs", json!({"title": "a store", "version": 3}));
    put_json("lat/.zattrs", json!({"_ARRAY_DIMENSIONS": [y, x], "units": "degrees_north"}));
    put_json(
        "lat/.zarray",
        json!({
            "zarr_format": 2, "shape": [4, 8], "chunks": [4, 8], "dtype": "|u1", "order": "C",
            "compressor": null, "filters": null, "fill_value": null,
        }),
    );
    put(&store.join("lat/0.0"), &(0..32).collect::<Vec<u8>>());

    let series = Series::open(&store).unwrap();
    let attributes = series.global_attributes(0).unwrap();
    assert_eq!(attributes.text("title"), Some("a store"));
    assert_eq!(attributes.numbers("version").unwrap(), [3.0]);
    let geometry = series.geometry(&Channel::new("v").pick(x, [5]).flip(y), 1).unwrap();
    assert_holds(&geometry.latitude().unwrap(), &[y, x], &[29.0, 21.0, 13.0, 5.0]);
    assert!(geometry.longitude().is_none());
}

#[test]
fn times_are_subtracted_in_every_calendar() {
    let seconds = |from: &str, to: &str, calendar| {
        Time::seconds_between(calendar, from.parse()?, to.parse()?)
    };
    for (calendar, from, to, days) in [
        ("standard", "1582-10-04", "1582-10-15", 1.0),
        ("standard", "1500-02", "1500-03", 29.0),
        ("proleptic_gregorian", "1582-10-04", "1582-10-15", 11.0),
        ("julian", "1900", "1901", 366.0),
        ("noleap", "2001", "2000", -365.0),
        ("all_leap", "-0001", "0001", 732.0),
        ("360_day", "2001-02-30", "2002-03-01T12", 361.5),
        ("tai", "2016", "2017", 366.0),
    ] {
        assert_eq!(seconds(from, to, calendar).unwrap(), days * 86_400.0, "{calendar}");
    }
    assert_eq!(seconds("2016-12-31T23:59:59", "2017", "utc").unwrap(), 2.0);
    assert_eq!(seconds("2016-12-31T23:59:60.25", "2017", "utc").unwrap(), 0.75);
    assert_refused(seconds("2016-12-31T23:59:60", "2017", "standard"), &["standard has no"]);
    assert_refused(seconds("2001", "2001-02-29", "noleap"), &["noleap has no 2001-02-29"]);
    assert_refused(seconds("1582-10-10", "2001", "standard"), &["has no 1582-10-10"]);
    assert_refused(seconds("2001", "2002", "lunar"), &["lunar"]);
}

#[test]
fn an_aligned_file_gives_its_coordinates_in_the_order_of_the_frame() {
    let folder = Folder::new();
    for (hour, latitudes) in [[10.0, 20.0, 30.0], [30.0, 20.0, 10.0]].iter().enumerate() {
        let spec = Spec::new(&[1, 3]).dimensions(["time", "lat"]).first_hour(hour);
        let path = folder.join(&format!("{hour}.nc"));
        spec.coordinate("lat", "lat", latitudes).write(&path, &[0f32; 3]);
    }
    let channel = Channel::new("v").select("lat", 0..2);
    let aligned = Series::builder().align(true).open([folder.path()]).unwrap();
    assert_holds(
        &aligned.geometry(&channel, 1).unwrap().latitude().unwrap(),
        &["lat"],
        &[10.0, 20.0],
    );
    assert_refused(Series::open(folder.path()).unwrap().geometry(&channel, 1), &["1.nc", "lat"]);
}
