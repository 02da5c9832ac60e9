//! `time_var` and `time_from_name`.

use super::*;

fn by_variable(name: &str) -> SeriesBuilder {
    Series::builder().time_var(name)
}

#[test]
fn time_var_dates_orders_and_chooses_the_step_dimension() {
    let valid = ["2020-01-02T00", "2020-01-02T12"];
    assert_times_with(by_variable("valid_time"), &fixture("forecast.nc"), &valid);

    // As cfgrib writes the runs of a forecast.
    let folder = Folder::new();
    for (name, hours) in [("a.nc", [12.0, 18.0]), ("b.nc", [0.0, 6.0])] {
        Writer::new(&folder, name, &[("step", 2)])
            .add("time", &[0.0], &[HOURS])
            .add("valid_time step", &hours, &[HOURS])
            .data("step", 2, &[("coordinates", "time valid_time")]);
    }
    Writer::new(&folder, "mask.nc", &[]).snapshot("mask", 1.0);
    let expected = ["2020-01-01T00", "2020-01-01T06", "2020-01-01T12", "2020-01-01T18"];
    let series = assert_times_with(by_variable("valid_time"), folder.path(), &expected);
    assert_eq!(series.variable("v").unwrap().step_axis(), Some(0));
    build(&series, &["v", "mask"]).unwrap();

    let folder = Folder::new();
    let with_two = Writer::new(&folder, "a.nc", &[]).add("time", &[0.0], &[HOURS]);
    with_two.text("observed", &["2021-05-06T07:00"]).snapshot("v", 1.0);
    assert_times_with(by_variable("observed"), folder.path(), &["2021-05-06T07"]);
}

#[test]
fn a_time_var_that_does_not_fit_is_refused() {
    let folder = Folder::new();
    Writer::new(&folder, "a.nc", &[("time", 2), ("step", 2)])
        .add("time time", &[0.0, 6.0], &[HOURS])
        .add("issued", &[0.0], &[HOURS])
        .add("height time", &[1.0, 2.0], &[("units", "m")])
        .add("valid_time time step", &[0.0; 4], &[HOURS])
        .data("time", 2, &[]);
    for (name, cause) in [
        ("tyme", "those with the units of a time are time, issued, valid_time"),
        ("issued", "no other variable has one step for each of its values"),
        ("height", "holds no time"),
        ("valid_time", "several of time, step"),
    ] {
        assert_refused(by_variable(name).open([folder.path()]), &["a.nc", name, cause]);
    }
    let static_file = by_variable("time").open([fixture("rain_31122019.nc")]);
    assert_refused(static_file, &["rain_31122019.nc", "no variable \"time\""]);
}

fn by_name(pattern: &str) -> SeriesBuilder {
    Series::builder().time_from_name(pattern)
}

#[test]
fn time_from_name_beats_the_file_and_gives_times_to_join_on() {
    let [rain, snow] = [Folder::new(), Folder::new()];
    for name in ["rain_31122019.nc", "rain_01012020.nc"] {
        with_coverage(&rain, name, "1999-01-01").snapshot("v", 1.0);
    }
    for name in ["v2_2020001.nc", "v3_2020002.nc"] {
        let file = Writer::new(&snow, name, &[("time", 1)]).add("mask x", &[1f32; 3], &[]);
        file.add("time time", &[999.0], &[HOURS]).data("time", 1, &[]);
    }
    let rain =
        assert_times_with(by_name("rain_%d%m%Y.nc"), rain.path(), &["2019-12-31", "2020-01-01"]);
    let snow = assert_times_with(by_name("*_%Y%j.nc"), snow.path(), &["2020-01-01", "2020-01-02"]);
    assert_eq!(times_of(&snow, "mask"), [None, None]);
    let joined = Series::join([("rain", &rain), ("snow", &snow)], Align::Common).unwrap();
    assert_eq!(times_of(&joined, "rain/v"), ["2020-01-01".parse().ok()]);
}

#[test]
fn a_pattern_that_does_not_fit_is_refused() {
    let folder = Folder::new();
    let path = Spec::at(0..2).write_in(&folder, "t_20200131.nc");
    let open = |options: SeriesBuilder| options.open([&path]);
    assert_refused(open(by_name("t_%d%m%Y.nc")), &["t_20200131.nc", "t_%d%m%Y.nc", "no date"]);
    assert_refused(open(by_name("t_%m%d.nc")), &["t_%m%d.nc", "must give a year"]);
    assert_refused(open(by_name("t_%Y%m%d.nc")), &["t_20200131.nc", "v has 2 steps"]);
    assert_refused(open(by_name("*%Y*").time_var("time")), &["time_var", "time_from_name"]);
    assert_times_with(by_name("t_%Y%m%d.nc").step_dim(StepDim::None), &path, &["2020-01-31"]);
}

#[cfg(feature = "cli")]
#[test]
fn a_warning_of_missing_times_names_the_options_that_help() {
    let folder = Folder::new();
    let warning = || {
        let line = format!("stats {} --var v --device host", folder.path().display());
        let (status, _, stderr) = crate::support::cli::run(&line);
        assert_eq!(status, 0, "{stderr}");
        stderr
    };
    let with_start = records(&folder).add("start record", &[0.0, 6.0], &[HOURS]);
    with_start.add("end record", &[6.0, 12.0], &[HOURS]).data("record", 2, &[]);
    let stderr = warning();
    assert!(stderr.contains("start, end") && stderr.contains("--time-var"), "{stderr}");
    assert!(!stderr.contains("--time-from-name"), "{stderr}");

    Spec::at(0..1).time_with("units", "ticks").write_in(&folder, "a.nc");
    assert!(warning().contains("--time-from-name"));
    write_ioapi(&folder, 1, &[0; 4]);
    assert_eq!(warning(), "");
}

#[test]
fn only_the_name_of_a_static_file_need_not_fit_the_pattern() {
    let folder = Folder::new();
    let open = || by_name("r_%Y%m%d.nc").open([folder.path()]);
    Writer::new(&folder, "mask.nc", &[]).snapshot("mask", 1.0);
    assert_refused(open(), &["mask.nc", "no date"]);
    for name in ["r_20200101.nc", "r_20200102.nc"] {
        Writer::new(&folder, name, &[]).snapshot("v", 1.0);
    }
    let series =
        assert_times_with(by_name("r_%Y%m%d.nc"), folder.path(), &["2020-01-01", "2020-01-02"]);
    build(&series, &["v", "mask"]).unwrap();
    Writer::new(&folder, "r_20200230.nc", &[]).snapshot("v", 1.0);
    assert_refused(open(), &["r_20200230.nc", "no date"]);
}
