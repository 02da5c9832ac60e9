//! Times that variables hold: numbers, text and digits.

use super::*;

#[test]
fn fvcom_text_and_integers_beat_its_rounded_floats() {
    let expected = ["2020-01-01T00:00", "2020-01-01T00:07"];
    assert_times_with(Series::builder(), &fixture("fvcom.nc"), &expected);

    let folder = Folder::new();
    let days = [58_849.0, 58_849.0 + 7.0 / 1440.0].map(|days: f64| days as f32);
    let text = ["2020-01-01T00:00:00.000000", "2020/01/01 00:07:00"];
    let with_text = || Writer::new(&folder, "a.nc", &[("time", 2)]).text("Times time", &text);
    with_text().add("time time", &days, &[MJD]).data("time", 2, &[]);
    assert_eq!(assert_times(&folder, &expected).steps("v").unwrap().calendar(), Some("standard"));
    // Widening the floats does not make them exact.
    with_text().add("time time", &days.map(f64::from), &[MJD]).data("time", 2, &[]);
    assert_times(&folder, &expected);
}

#[test]
fn a_coordinate_that_is_edited_or_finer_beats_the_text() {
    let folder = Folder::new();
    let text = ["2020-01-01_00:00:00", "2020-01-01_00:00:01"];
    let with_text = || Writer::new(&folder, "a.nc", &[("time", 2)]).text("Times time", &text);
    with_text().add("time time", &[6f32, 7.0], &[HOURS]).data("time", 2, &[]);
    assert_times(&folder, &["2020-01-01T06", "2020-01-01T07"]);
    let unix = ("units", "seconds since 1970-01-01");
    with_text().add("time time", &[1_577_836_800.5, 1_577_836_801.5], &[unix]).data("time", 2, &[]);
    assert_times(&folder, &["2020-01-01T00:00:00.5", "2020-01-01T00:00:01.5"]);
}

#[test]
fn wrf_text_beats_its_count_of_minutes() {
    let folder = Folder::new();
    let write = |text: &[&str]| {
        records(&folder)
            .text("Times record", text)
            .add(
                "XTIME record",
                &[21_038_400f32, 21_038_404.0],
                &[("units", "minutes since 1980-1-1")],
            )
            .data("record", 2, &[("coordinates", "XTIME")]);
    };
    write(&["2020-01-01_00:00:00", "2020-01-01_00:03:20"]);
    assert_times(&folder, &["2020-01-01", "2020-01-01T00:03:20"]);
    // Text that was never written takes no time away.
    write(&["2020-01-01_00:00:00"]);
    assert_times(&folder, &["2020-01-01", "2020-01-01T00:04"]);
}

#[test]
fn an_f32_time_is_the_roundest_instant_that_it_can_stand_for() {
    let series =
        assert_times_with(Series::builder(), &fixture("f32.nc"), &["2020-01-01", "2020-01-01T01"]);
    assert_eq!(series.steps("v").unwrap().at("2020-01-01T01".parse().unwrap()), Some(1));
}

#[test]
fn mpas_text_is_read_in_the_calendar_of_the_model() {
    let series =
        assert_times_with(Series::builder(), &fixture("mpas.nc"), &["0004-02-28", "0004-03-01"]);
    let steps = series.steps("v").unwrap();
    assert_eq!((steps.calendar(), steps.interval().unwrap().as_secs()), (Some("noleap"), 86_400));

    let folder = Folder::new();
    records(&folder)
        .text("xtime_startMonthly record", &["0001-02-01_00:00:00"])
        .text("xtime_endMonthly record", &["0001-03-01_00:00:00"])
        .data("record", 1, &[]);
    assert_times(&folder, &["0001-02-01"]);
}

#[test]
fn iso_text_is_read_from_characters_and_from_strings() {
    let expected = ["2020-01-01T00", "2020-01-01T06"];
    let text = ["2020-01-01T00:00:00Z", "2020-01-01T08:00:00+02:00"];
    let folder = Folder::new();
    for name in ["time", "time_str", "DateTimeUTC", "record"] {
        records(&folder).text(&format!("{name} record"), &text).data("record", 2, &[]);
        assert_times(&folder, &expected);
        records(&folder).strings(name, "record", &text).data("record", 2, &[]);
        assert_times(&folder, &expected);
    }
    records(&folder).strings("time", "record", &text).data("record", 3, &[]);
    assert_times(&folder, &[expected[0], expected[1], ""]);
    Writer::new(&folder, "a.nc", &[("date", 2)]).strings("date", "date", &text).data(
        "date",
        2,
        &[],
    );
    assert_times(&folder, &expected);
    assert_times_with(Series::builder(), &fixture("fixed_length_strings.h5"), &expected);
}

#[test]
fn text_that_is_not_the_time_of_the_steps_dates_nothing() {
    let folder = Folder::new();
    for (name, text) in [
        ("date_written", ["2020-01-01", "2020-01-02"]),
        ("processing_time", ["2020-01-01T00:00", "2020-01-01T01:00"]),
        ("date", ["01-02-03", "01-02-04"]),
        ("date", ["2020-01-01", "2020-01-01"]),
    ] {
        records(&folder).text(&format!("{name} record"), &text).data("record", 2, &[]);
        assert_times(&folder, &["", ""]);
    }
}

#[test]
fn ioapi_flags_date_the_steps_unless_the_file_is_time_independent() {
    assert_times_with(Series::builder(), &fixture("cmaq.nc"), &["2017-07-25T00", "2017-07-25T01"]);
    let folder = Folder::new();
    // The first variable was not written at the second step.
    write_ioapi(&folder, 2, &[2_016_366, 233_000, 2_016_366, 233_000, 0, 0, 2_017_001, 0]);
    assert_times(&folder, &["2016-12-31T23:30", "2017-01-01"]);
    write_ioapi(&folder, 1, &[0; 4]);
    assert_eq!(assert_times(&folder, &[""]).variable("v").unwrap().step_axis(), None);
}

#[test]
fn a_dimension_of_yyyymmdd_dates_is_stepped_along() {
    let series =
        assert_times_with(Series::builder(), &fixture("era5.nc"), &["1979-01-01", "1979-02-01"]);
    let variable = series.variable("v").unwrap();
    assert_eq!(variable.step_axis(), Some(0));
    assert_eq!(variable.step_reason(), Some("the file has times along it"));

    let folder = Folder::new();
    let write = |dates: &[i64], units| {
        let file = Writer::new(&folder, "a.nc", &[("date", 2)]);
        file.add("date date", dates, &[("units", units)]).data("date", 2, &[]);
    };
    write(&[200_101, 200_102], "YYYYMM");
    assert_times(&folder, &["2001-01-01", "2001-02-01"]);
    for no_dates in [[0, 1], [200_101, 200_102], [20_010_101, 20_010_230]] {
        write(&no_dates, "1");
        assert_times(&folder, &[""]);
    }
}

#[test]
fn a_date_needs_its_seconds_where_a_day_has_several_steps() {
    let folder = Folder::new();
    let with_dates = || records(&folder).add("date record", &[20_200_101, 20_200_101], &[]);
    with_dates().add("datesec record", &[0, 21_600], &[]).data("record", 2, &[]);
    assert_times(&folder, &["2020-01-01T00", "2020-01-01T06"]);
    with_dates().data("record", 2, &[]);
    assert_times(&folder, &["", ""]);
}

#[test]
fn the_one_time_along_the_step_dimension_needs_no_mention() {
    let folder = Folder::new();
    let expected = ["2020-01-01T00", "2020-01-01T06"];
    let with_time = || records(&folder).add("ocean_time record", &[0.0, 6.0], &[HOURS]);
    with_time().add("dstart", &[-5.0], &[HOURS]).data("record", 2, &[]);
    assert_times(&folder, &expected);

    let with_two = |attributes| with_time().add("model_time record", &[6.0, 12.0], attributes);
    with_two(&[HOURS]).data("record", 2, &[]);
    assert_times(&folder, &["", ""]);
    with_two(&[HOURS]).data("record", 2, &[("time", "ocean_time")]);
    assert_times(&folder, &expected);
    with_two(&[HOURS, ("standard_name", "time")]).data("record", 2, &[]);
    assert_times(&folder, &["2020-01-01T06", "2020-01-01T12"]);
}

#[test]
fn the_times_of_a_list_of_events_date_only_what_names_them() {
    let folder = Folder::new();
    let with_events = || records(&folder).add("obs_time record", &[6.0, 0.0, 12.0], &[HOURS]);
    with_events().data("record", 3, &[]);
    assert_times(&folder, &["", "", ""]);
    with_events().data("record", 3, &[("coordinates", "obs_time")]);
    assert_times(&folder, &["2020-01-01T06", "2020-01-01T00", "2020-01-01T12"]);
}

#[test]
fn a_mesh_that_is_larger_than_the_stepped_data_has_no_time() {
    let folder = Folder::new();
    Writer::new(&folder, "a.nc", &[("time", 1), ("corner", 4)])
        .add("time time", &[6.0], &[HOURS])
        .add("mesh x corner", &[0; 12], &[])
        .data("time", 1, &[]);
    assert_eq!(times_of(&assert_times(&folder, &["2020-01-01T06"]), "mesh"), [None]);
}

#[test]
fn a_time_in_another_group_dates_nothing() {
    let folder = Folder::new();
    let mut writer = records(&folder);
    let mut group = writer.file.add_group("other").unwrap();
    group.add_unlimited_dimension("record").unwrap();
    let mut time = group.add_variable::<f64>("time", &["record"]).unwrap();
    time.put_attribute(HOURS.0, HOURS.1).unwrap();
    time.put_values(&[0.0, 6.0], 0..2).unwrap();
    writer.data("record", 2, &[]);
    assert_times(&folder, &["", ""]);
}

#[test]
fn whole_months_are_counted_on_the_calendar_unless_a_better_time_is_named() {
    assert_times_with(Series::builder(), &fixture("months.nc"), &["1979-01-01", "1979-02-01"]);
    let folder = Folder::new();
    let with_months = |months: &[f64]| {
        let file = Writer::new(&folder, "a.nc", &[("time", 2)]);
        file.add("time time", months, &[("units", "months since 1-JAN-2020")])
    };
    with_months(&[0.0, 0.5]).data("time", 2, &[]);
    assert_times(&folder, &["", ""]);
    let with_middle = with_months(&[0.0, 1.0]).add("middle time", &[360.0, 1080.0], &[HOURS]);
    with_middle.data("time", 2, &[("coordinates", "middle")]);
    assert_times(&folder, &["2020-01-16", "2020-02-15"]);
}

#[test]
fn ferret_may_give_the_origin_in_an_attribute() {
    let folder = Folder::new();
    let attributes =
        [("units", "hours"), ("time_origin", "15-JAN-1901"), ("calendar", "gregorian_proleptic")];
    Writer::new(&folder, "a.nc", &[("time", 1)]).add("time time", &[6.0], &attributes).data(
        "time",
        1,
        &[],
    );
    assert_times(&folder, &["1901-01-15T06"]);
}

#[test]
fn exact_f32_times_stay_across_a_gap_and_in_files_of_one_step() {
    let minutes = [18f32, 24.0, 36.0, 42.0].map(|minute| 26_297_280.0 + minute);
    let expected = ["2020-01-01T00:18", "2020-01-01T00:24", "2020-01-01T00:36", "2020-01-01T00:42"];
    for steps in [1, 4] {
        let folder = Folder::new();
        for (number, values) in minutes.chunks(steps).enumerate() {
            Writer::new(&folder, &format!("{number}.nc"), &[("time", steps)])
                .add("time time", values, &[("units", "minutes since 1970-01-01")])
                .data("time", steps, &[]);
        }
        assert_times(&folder, &expected);
    }
}

#[test]
fn a_guess_replaces_an_undecodable_time_only_if_it_tells_the_steps_apart() {
    let folder = Folder::new();
    let with_time = |values: &[i32], units| {
        let file = Writer::new(&folder, "a.nc", &[("time", values.len())]);
        file.add("time time", values, &[("units", units)])
    };
    for declaration in ["analysis_time time", "model_time time", "start_time", "date"] {
        with_time(&[6], "hours").add(declaration, &[0.0], &[HOURS]).data("time", 1, &[]);
        assert_times(&folder, &[""]);
    }
    with_time(&[6], "hours").global(&[("time_coverage_start", "2020-01-01")]).data("time", 1, &[]);
    assert_times(&folder, &[""]);
    let dates = [20_200_101, 20_200_102];
    with_time(&[60_000, 120_000], "HHMMSS").add("date time", &dates, &[]).data("time", 2, &[]);
    assert_times(&folder, &["", ""]);
    #[cfg(feature = "cli")]
    {
        let line = format!("stats {} --var v --device host", folder.path().display());
        let (_, _, stderr) = crate::support::cli::run(&line);
        assert!(stderr.contains("have no time") && stderr.contains("HHMMSS"), "{stderr}");
    }
    let with_hour = records(&folder).add("hour record", &[6], &[]);
    with_hour.add("date record", &dates[..1], &[]).data("record", 1, &[]);
    assert_times(&folder, &[""]);
    records(&folder).add("model_time record", &[6.0, 6.0], &[HOURS]).data("record", 2, &[]);
    assert_times(&folder, &["", ""]);

    with_time(&[0, 1], "1").add("date time", &dates, &[]).data("time", 2, &[]);
    assert_times(&folder, &["2020-01-01", "2020-01-02"]);
    with_time(&[0, 6], "hours").add("model_time time", &[0.0, 6.0], &[HOURS]).data("time", 2, &[]);
    assert_times(&folder, &["2020-01-01T00", "2020-01-01T06"]);
    with_time(&[6], "hours").add("valid_time time", &[6.0], &[HOURS]).data("time", 1, &[]);
    assert_times(&folder, &["2020-01-01T06"]);
}

#[test]
fn the_time_of_something_else_dates_nothing() {
    let folder = Folder::new();
    let file = with_coverage(&folder, "a.nc", "2022-05-05");
    file.add("launch_time", &[0.0], &[HOURS]).snapshot("v", 1.0);
    assert_times(&folder, &["2022-05-05"]);
    let with_peaks = || records(&folder).add("time_of_max record", &[7.0, 40.0], &[HOURS]);
    with_peaks().data("record", 2, &[]);
    assert_times(&folder, &["", ""]);
    with_peaks().add("obsTime record", &[0.0, 24.0], &[HOURS]).data("record", 2, &[]);
    assert_times(&folder, &["2020-01-01", "2020-01-02"]);
}
