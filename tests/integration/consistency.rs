//! The files of a series must agree in their grid, units and calendar, and must not overlap.

use ncfeed::{Allow, Device, Error, Output, Series, StepDim};

use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, load, numbered};

const LAT: [f64; 4] = [0.1, 10.1, 20.1, 30.1];

fn first() -> Spec {
    Spec::at(0..2).coordinate("lat", "lat", &LAT).with("units", "m s-1")
}

fn second() -> Spec {
    Spec::at(2..4)
}

/// What loading `a.nc` and `b.nc` gives on each read path.
fn load_both(specs: &[Spec; 2], allowed: Option<Allow>) -> [ncfeed::Result<Vec<f32>>; 2] {
    let folder = Folder::new();
    let paths = [specs[0].write_in(&folder, "a.nc"), specs[1].write_in(&folder, "b.nc")];
    BOTH_PATHS.map(|reader| {
        let builder =
            allowed.into_iter().fold(Series::builder().reader(reader), |builder, difference| {
                builder.allow(difference)
            });
        load(&builder.open(&paths)?, "v", Output::F32, &Device::host())
    })
}

#[track_caller]
fn assert_loads(specs: [Spec; 2], allowed: Option<Allow>) {
    let hours = specs.iter().flat_map(|spec| &spec.hours).map(|&hour| hour as usize);
    let expected = numbered(hours);
    load_both(&specs, allowed).into_iter().for_each(|loaded| assert_eq!(loaded.unwrap(), expected));
}

/// The error names both files and has the words. Only `allowed`, if anything, gets past it.
#[track_caller]
fn assert_differ(specs: [Spec; 2], words: &[&str], allowed: Option<Allow>) {
    let all = [Allow::Overlap, Allow::Units, Allow::Calendars, Allow::Coordinates];
    for other in all.map(Some).into_iter().filter(|other| *other != allowed) {
        for loaded in load_both(&specs, other) {
            let error = assert_refused(loaded, &[words, &["b.nc: ", "a.nc"]].concat());
            assert!(matches!(error, Error::Mismatch { .. }));
        }
    }
    if allowed.is_some() {
        assert_loads(specs, allowed);
    }
}

#[test]
fn coordinates_may_differ_by_a_thousandth_of_a_cell() {
    let noisy = second().coordinate("lat", "lat", &[0.109, 10.091, 20.1, 30.105]);
    assert_loads([first(), noisy], None);
}

#[test]
fn units_may_be_spelt_differently() {
    assert_loads([first(), second().with("units", "meters/second")], None);
}

#[test]
fn two_ratios_differ_though_each_equals_one() {
    let folder = Folder::new();
    for (hour, units) in ["1", "kg kg-1", "mol/mol"].into_iter().enumerate() {
        Spec::at([hour]).with("units", units).write_in(&folder, &format!("{hour}.nc"));
    }
    assert_refused(Series::open(folder.path()).unwrap().check("v"), &["2.nc: ", "1.nc"]);
}

#[test]
fn files_may_differ_in_format_names_and_rounding() {
    let rounded = LAT.map(|value| f64::from(value as f32));
    let renamed = second().dimensions(["time", "latitude", "longitude"]).format(Format::Cdf2);
    let renamed = renamed.coordinate("latitude", "latitude", &rounded).with("units", "m s**-1");
    assert_loads([first(), renamed.time_with("calendar", "proleptic_gregorian")], None);
    assert_loads([first(), second()], None);
}

#[test]
fn other_coordinates_are_refused_and_a_reversed_axis_is_named_as_such() {
    let with = |lat: [f64; 4]| [first(), second().coordinate("lat", "lat", &lat)];
    assert_differ(with([30.1, 20.1, 10.1, 0.1]), &["lat reversed"], Some(Allow::Coordinates));
    assert_differ(
        with([0.1, 10.1, 20.1201, 30.1]),
        &["lat[2]", "20.1201"],
        Some(Allow::Coordinates),
    );
}

#[test]
fn auxiliary_coordinates_are_part_of_the_grid() {
    let with = |spec: Spec, ids: [f64; 4]| {
        spec.coordinate("station", "lat", &ids).with("coordinates", "station")
    };
    let specs = [with(first(), [1.0, 2.0, 3.0, 4.0]), with(second(), [1.0, 3.0, 2.0, 4.0])];
    assert_differ(specs, &["station[1]", "lat"], Some(Allow::Coordinates));
}

#[test]
fn other_sizes_and_orders_are_refused() {
    assert_differ([first(), Spec { shape: vec![2, 4, 7], ..second() }], &["size of lon"], None);
    assert_differ([first(), Spec { shape: vec![2, 4], ..second() }], &["other dimensions"], None);
    let square = |spec| Spec { shape: vec![2, 4, 4], ..spec };
    let swapped = second().dimensions(["time", "lon", "lat"]);
    assert_differ([square(first()), square(swapped)], &["another order", "lon 4, lat 4"], None);
}

#[test]
fn grid_is_checked_beyond_the_first_file_and_for_long_axes() {
    let folder = Folder::new();
    let mut cells: Vec<f64> = (0..20_000).map(f64::from).collect();
    let write = |name, hour, cells: Option<&[f64]>| {
        let spec = Spec::new(&[1, 20_000]).first_hour(hour);
        let spec = cells.into_iter().fold(spec, |spec, cells| spec.coordinate("d1", "d1", cells));
        spec.write(&folder.join(name), &[0u8; 20_000])
    };
    write("a.nc", 0, None);
    write("b.nc", 1, Some(&cells));
    write("c.nc", 2, Some(&cells));
    Series::open(folder.path()).unwrap().check("v").unwrap();
    cells[19_999] += 1.0;
    write("d.nc", 3, Some(&cells));
    assert_refused(
        Series::open(folder.path()).unwrap().check("v"),
        &["d.nc: ", "d1[19999]", "b.nc"],
    );
}

#[test]
fn only_the_grid_of_the_variable_that_is_asked_for_counts() {
    let folder = Folder::new();
    for (name, spec, depth) in [("a.nc", first(), 1), ("b.nc", second(), 2)] {
        let mut file = netcdf::append(spec.write_in(&folder, name)).unwrap();
        file.add_dimension("depth", depth).unwrap();
        file.add_variable::<f32>("soil", &["time", "depth"]).unwrap();
    }
    // Times differ from file to file, also where they are not stepped along.
    for step_dim in [StepDim::Auto, StepDim::None] {
        let series = Series::builder().step_dim(step_dim).open([folder.path()]).unwrap();
        assert_eq!(
            load::<f32>(&series, "v", Output::F32, &Device::host()).unwrap(),
            numbered(0..4)
        );
        assert_refused(series.check("soil"), &["b.nc", "depth"]);
    }
}

#[test]
fn other_units_are_refused() {
    assert_differ(
        [first(), second().with("units", "knots")],
        &["\"knots\"", "\"m s-1\""],
        Some(Allow::Units),
    );
}

#[test]
fn calendars_must_give_the_same_dates() {
    let noleap = second().time_with("calendar", "365_day");
    assert_differ([first(), noleap], &["noleap", "standard"], Some(Allow::Calendars));
    let medieval = |spec: Spec| spec.time_with("units", "hours since 1200-01-01");
    let proleptic = medieval(second()).time_with("calendar", "proleptic_gregorian");
    assert_differ([medieval(first()), proleptic], &["proleptic_gregorian"], Some(Allow::Calendars));
}

#[test]
fn files_may_meet_in_one_time_but_not_overlap() {
    assert_loads([Spec::at(0..3), Spec::at(2..4)], None);
    let words = ["overlap", "T01:00:00 to 2020-01-01T02:00:00"];
    assert_differ([Spec::at(0..3), Spec::at(1..4)], &words, Some(Allow::Overlap));
    assert_differ([Spec::at(0..3), Spec::at([0])], &["overlap"], Some(Allow::Overlap));
    assert_differ([Spec::at([0, 12]), Spec::at([6])], &["overlap"], Some(Allow::Overlap));
}

#[test]
fn raw_frames_need_one_stored_type() {
    let folder = Folder::new();
    Spec::new(&[1]).write(&folder.join("a.nc"), &[1i16]);
    Spec::new(&[1]).first_hour(1).write(&folder.join("b.nc"), &[2f32]);
    let series = Series::open(folder.path()).unwrap();
    assert_eq!(load::<f32>(&series, "v", Output::F32, &Device::host()).unwrap(), [1.0, 2.0]);
    assert_refused(
        load::<i16>(&series, "v", Output::Raw, &Device::host()),
        &["b.nc", "f32", "i16", "raw"],
    );
}
