//! One time for a whole file, as from its global attributes.

use super::*;

#[test]
fn a_single_time_dates_its_file_unless_it_is_a_reference() {
    let folder = Folder::new();
    Writer::new(&folder, "a.nc", &[("time", 1)])
        .add("time time", &[12.0], &[HOURS])
        .snapshot("v", 2.0);
    Writer::new(&folder, "b.nc", &[]).add("day", &[6.0], &[HOURS]).snapshot("v", 1.0);
    Writer::new(&folder, "c.nc", &[]).text("time", &["2020-01-01T18:00"]).snapshot("v", 3.0);
    assert_times(&folder, &["2020-01-01T06", "2020-01-01T12", "2020-01-01T18"]);

    let folder = Folder::new();
    Writer::new(&folder, "a.nc", &[]).add("reftime", &[6.0], &[HOURS]).snapshot("v", 1.0);
    assert_times(&folder, &[""]);
}

#[test]
fn global_attributes_date_and_order_files_that_have_nothing_else() {
    let folder = Folder::new();
    let gpm = "DOI=none;\nStartGranuleDateTime=2020-01-01T00:30:00.000Z;\nStopGranuleDateTime=;\n";
    let notes: Vec<String> = (0..20).map(|number| format!("note{number}")).collect();
    let in_a_heap: Vec<_> = notes.iter().map(|name| (&**name, "text")).collect();
    let range = [("RangeBeginningDate", "2020-01-02"), ("RangeBeginningTime", "06:00:00.000000")];
    with_coverage(&folder, "a.nc", "20200103T000000Z").global(&in_a_heap).snapshot("v", 3.0);
    Writer::in_format(Format::Cdf5, &folder.join("b.nc"), &[]).global(&range).snapshot("v", 2.0);
    Writer::new(&folder, "c.nc", &[]).global(&[("FileHeader", gpm)]).snapshot("v", 1.0);
    with_coverage(&folder, "0.nc", "unknown").snapshot("v", 4.0);
    let series = assert_times(&folder, &["2020-01-01T00:30", "2020-01-02T06", "2020-01-03", ""]);
    let values: Vec<f32> = load(&series, "v", Output::F32, &Device::host()).unwrap();
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0].map(|value| [value; 3]).concat());
}

#[test]
fn global_attributes_come_last_and_date_one_step_only() {
    let folder = Folder::new();
    let file = || with_coverage(&folder, "a.nc", "1999-01-01");
    file().add("time time", &[6.0], &[HOURS]).data("time", 1, &[]);
    assert_times(&folder, &["2020-01-01T06"]);
    file().add("time time", &[0.5], &[("units", "months since 2020-01-01")]).data("time", 1, &[]);
    assert_times(&folder, &[""]);
    records(&folder).global(&[("time_coverage_start", "1999-01-01")]).data("record", 2, &[]);
    assert_times(&folder, &["", ""]);
    file().add("mask x", &[1f32; 3], &[]).data("time", 1, &[]);
    assert_eq!(times_of(&assert_times(&folder, &["1999-01-01"]), "mask"), [None]);
}

#[test]
fn a_static_variable_stays_static_in_a_file_with_a_coverage() {
    let folder = Folder::new();
    let stepped = Spec::at(0..2).write_in(&folder, "v.nc");
    with_coverage(&folder, "mask.nc", "1999-01-01").snapshot("mask", 1.0);
    let [stepped, mask] = [stepped, folder.join("mask.nc")].map(|path| Series::open(path).unwrap());
    assert_eq!(times_of(&mask, "mask"), ["1999-01-01".parse().ok()]);
    let joined = Series::join([("a", &stepped), ("b", &mask)], Align::Common).unwrap();
    for series in [Series::open(folder.path()).unwrap(), joined] {
        assert_eq!(series.steps("mask").unwrap().len(), 1);
        assert_eq!(series.common_steps().unwrap().len(), 2);
        let buffer = build(&series, &["v", "mask"]).unwrap();
        let handle = buffer.load_steps(0..1, 0).unwrap().handle().unwrap();
        assert!(handle.field("mask").unwrap().is_static());
    }
}

#[test]
fn products_of_the_same_days_pair_up_though_their_coverages_differ() {
    let folder = Folder::new();
    for (name, starts) in [
        ("chl", ["2020-01-01T00:35", "2020-01-02T00:10"]),
        ("sst", ["2019-12-31T22:00", "2020-01-02T00:00"]),
        ("par", ["2020-01-02T00:00", "2020-01-03T00:00"]),
    ] {
        for (number, start) in starts.iter().enumerate() {
            with_coverage(&folder, &format!("{name}_{number}.nc"), start).snapshot(name, 1.0);
        }
    }
    let series = Series::open(folder.path()).unwrap();
    build(&series, &["chl", "sst"]).unwrap();
    assert_refused(build(&series, &["chl", "par"]), &["at step 0", "par is at 2020-01-02"]);
}

#[test]
fn a_partly_dated_folder_keeps_the_order_of_names_that_agree_with_its_times() {
    let folder = Folder::new();
    for (number, start) in [(0u8, ""), (1, "2020-01-02"), (2, ""), (3, "2020-01-04")] {
        with_coverage(&folder, &format!("d{number}.nc"), start).snapshot("v", number.into());
    }
    let series = assert_times(&folder, &["", "2020-01-02", "", "2020-01-04"]);
    assert_eq!(step_values(&series), [0.0, 1.0, 2.0, 3.0]);

    let folder = Folder::new();
    for (name, months) in [("a.nc", 0.0), ("b.nc", 1.5), ("c.nc", 2.0)] {
        Writer::new(&folder, name, &[("time", 1)])
            .add("time time", &[months], &[("units", "months since 2000-01-01")])
            .data("time", 1, &[]);
    }
    assert_times(&folder, &["2000-01-01", "", "2000-03-01"]);
}

#[test]
fn a_file_that_states_no_calendar_takes_that_of_the_others() {
    let folder = Folder::new();
    with_coverage(&folder, "a.nc", "2020-02-28").data("time", 1, &[]);
    Writer::new(&folder, "b.nc", &[("time", 1)])
        .add("time time", &[0.0], &[("units", "days since 2020-03-01"), ("calendar", "noleap")])
        .data("time", 1, &[]);
    let steps = assert_times(&folder, &["2020-02-28", "2020-03-01"]).steps("v").unwrap();
    assert_eq!((steps.calendar(), steps.interval().unwrap().as_secs()), (Some("noleap"), 86_400));
}

#[cfg(feature = "cli")]
#[test]
fn files_that_share_a_coverage_are_not_said_to_be_repeats_to_drop() {
    let folder = Folder::new();
    for name in ["a.nc", "b.nc"] {
        with_coverage(&folder, name, "2020-01-01").snapshot("v", 1.0);
    }
    let line = format!("stats {} --var v --device host", folder.path().display());
    let (_, _, stderr) = crate::support::cli::run(&line);
    assert!(stderr.contains("--time-from-name") && !stderr.contains("--drop-repeats"), "{stderr}");
}
