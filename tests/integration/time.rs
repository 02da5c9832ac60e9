//! Where a step's time comes from, and how steps are found by their times.

use std::time::Duration;

use ncfeed::{Series, Steps, Time};
use netcdf::FileMut;
use netcdf::types::{NcTypeDescriptor, NcVariableType};

use crate::support::{BOTH_PATHS, Folder, Format, Spec, open};

fn date(text: &str) -> Time {
    text.parse().unwrap()
}

fn times(steps: &Steps) -> Vec<Option<Time>> {
    (0..steps.len()).map(|step| steps.time(step)).collect()
}

/// Both read paths give `v` these times, where an empty string means no time.
#[track_caller]
fn assert_times(folder: &Folder, expected: &[&str]) {
    let expected: Vec<_> = expected.iter().map(|text| text.parse().ok()).collect();
    for reader in BOTH_PATHS {
        assert_eq!(times(&open(folder.path(), reader).unwrap().steps("v").unwrap()), expected);
    }
}

fn add_time(
    file: &mut FileMut,
    name: &str,
    along: &[&str],
    attributes: &[(&str, &str)],
    values: &[f64],
) {
    let mut time = file.add_variable::<f64>(name, along).unwrap();
    for &(name, text) in attributes {
        time.put_attribute(name, text).unwrap();
    }
    time.put_values(values, along.iter().map(|_| 0..values.len()).collect::<Vec<_>>()).unwrap();
}

#[test]
fn each_file_has_its_own_units_and_spelling_of_the_calendar() {
    let folder = Folder::new();
    let write = |name, units, calendar| {
        Spec::at([0, 1])
            .time_with("units", units)
            .time_with("calendar", calendar)
            .write_in(&folder, name)
    };
    write("a.nc", "Days since 2000-02-28 00:00 -06:00", "365_day");
    write("b.nc", "minutes since 1999-1-1", "NOLEAP");
    assert_times(&folder, &["1999-01-01", "1999-01-01T00:01", "2000-02-28T06", "2000-03-01T06"]);
}

#[test]
fn auxiliary_coordinate_gives_the_times_if_the_dimension_coordinate_cannot() {
    for (attribute, text) in
        [("units", "model ticks"), ("calendar", "none"), ("month_lengths", "30 30")]
    {
        let folder = Folder::new();
        let spec =
            Spec::at([0, 1]).time_with(attribute, text).with("coordinates", "absent, centred");
        let path = spec.write_in(&folder, "a.nc");
        assert_times(&folder, &["", ""]);
        let attributes = [("units", "days since 2015-01-01"), ("calendar", "360_day")];
        add_time(
            &mut netcdf::append(path).unwrap(),
            "centred",
            &["time"],
            &attributes,
            &[15.0, 59.5],
        );
        assert_times(&folder, &["2015-01-16", "2015-02-30T12"]);
    }
}

#[test]
fn scalar_time_dates_and_orders_files_of_one_step() {
    let folder = Folder::new();
    for (name, second) in [("a.nc", 600.25), ("b.nc", 0.0)] {
        let mut file = Format::Netcdf4.create(&folder.join(name));
        file.add_dimension("x", 2).unwrap();
        file.add_variable::<f32>("v", &["x"])
            .unwrap()
            .put_attribute("coordinates", "issued t x")
            .unwrap();
        let units = ("units", "seconds since 2000-01-01 12:00:00");
        add_time(
            &mut file,
            "issued",
            &[],
            &[units, ("standard_name", "forecast_reference_time")],
            &[-9.0],
        );
        add_time(&mut file, "t", &[], &[units], &[second]);
    }
    assert_times(&folder, &["2000-01-01T12", "2000-01-01T12:10:00.25"]);
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Char(u8);

// SAFETY: one byte, as NetCDF's `char` is.
unsafe impl NcTypeDescriptor for Char {
    fn type_descriptor() -> NcVariableType {
        NcVariableType::Char
    }
}

#[test]
fn wrf_times_are_read_from_text() {
    let folder = Folder::new();
    for (name, format, text) in [
        ("a", Format::Netcdf4, "2005-08-29_00:00:002005-08-29_03:00:00"),
        ("b", Format::Cdf2, "2005-08-28_21:00:000000-00-00_00:00:00"),
    ] {
        let mut file = format.create(&folder.join(name));
        file.add_unlimited_dimension("Time").unwrap();
        file.add_dimension("DateStrLen", 19).unwrap();
        file.add_variable::<Char>("Times", &["Time", "DateStrLen"]).unwrap();
        file.add_variable::<f32>("v", &["Time"])
            .unwrap()
            .put_attribute("coordinates", "XLONG XTIME")
            .unwrap();
        let mut minutes = file.add_variable::<f32>("XTIME", &["Time"]).unwrap();
        minutes.put_attribute("units", "minutes since simulation start").unwrap();
        file.enddef().unwrap();
        let text: Vec<Char> = text.bytes().map(Char).collect();
        file.variable_mut("Times").unwrap().put_values(&text, [0..2, 0..19]).unwrap();
    }
    assert_times(&folder, &["2005-08-28T21", "", "2005-08-29T00", "2005-08-29T03"]);
}

#[test]
fn wrf_times_may_be_deflated_and_stop_short() {
    let folder = Folder::new();
    let mut file = Format::Netcdf4.create(&folder.join("a"));
    file.add_unlimited_dimension("Time").unwrap();
    file.add_dimension("DateStrLen", 19).unwrap();
    let mut times = file.add_variable::<Char>("Times", &["Time", "DateStrLen"]).unwrap();
    times.set_chunking(&[4, 19]).unwrap();
    times.set_compression(4, true).unwrap();
    times.put_values(&b"2005-08-29_00:00:002005-08-29_03:00:00".map(Char), [0..2, 0..19]).unwrap();
    file.add_variable::<f32>("v", &["Time"]).unwrap().put_values(&[0f32; 3], 0..3).unwrap();
    drop(file);
    assert_times(&folder, &["2005-08-29T00", "2005-08-29T03", ""]);
}

#[test]
fn steps_are_found_at_and_near_a_date_in_any_order() {
    let folder = Folder::new();
    let paths = [
        Spec::at([30, 24]).write_in(&folder, "a.nc"),
        Spec::at([0, 6, 24]).write_in(&folder, "b.nc"),
    ];
    let steps = Series::from_paths(paths).unwrap().steps("v").unwrap();
    assert_eq!(
        ["2020-01-02", "2020-01-01T06", "2020-01-01T07"].map(|text| steps.at(date(text))),
        [Some(1), Some(3), None]
    );
    let near = ["1066", "2020-01-01T03", "2020-01-01T03:00:00.000001", "2020-01-01T23", "2100"];
    assert_eq!(near.map(|text| steps.nearest(date(text)).unwrap()), [2, 2, 3, 1, 0]);
    assert_eq!(steps.between(date("2020-01-01T06")..date("2020-01-02T06")), [1, 3, 4]);
    assert_eq!(steps.interval(), Some(Duration::from_secs(6 * 3600)));
    assert_eq!((steps.gaps(), steps.repeats()), (vec![(3, 1)], vec![4]));
}

#[test]
fn distances_are_those_of_the_calendar() {
    let folder = Folder::new();
    let steps = |calendar, days: &[usize]| {
        let spec = Spec::at(days.iter().copied()).time_with("units", "days since 2001-01-01");
        Series::open(spec.time_with("calendar", calendar).write_in(&folder, "a.nc"))
            .unwrap()
            .steps("v")
            .unwrap()
    };
    // 25 February and 2 March, which 28 February is nearer to only if it ends its month.
    assert_eq!(steps("noleap", &[55, 60]).nearest(date("2001-02-28")), Some(1));
    assert_eq!(steps("360_day", &[54, 61]).nearest(date("2001-02-28")), Some(0));
    assert_eq!(steps("noleap", &[58, 61]).nearest(date("2001-02-30T23")), Some(0));
    // Months differ in length, but only June is absent.
    assert_eq!(steps("standard", &[0, 31, 59, 90, 120, 181, 212]).gaps(), [(4, 5)]);
}
