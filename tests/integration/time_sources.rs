//! Each way in which models and archives state their times, and the options that name one.

use std::path::{Path, PathBuf};

use ncfeed::{Align, Device, GpuBuffer, Output, Series, SeriesBuilder, StepDim, Time};
use netcdf::types::{NcTypeDescriptor, NcVariableType};

use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, load};

const HOURS: (&str, &str) = ("units", "hours since 2020-01-01");
const MJD: (&str, &str) = ("units", "days since 1858-11-17 00:00:00");

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Char(u8);

// SAFETY: one byte, as NetCDF's `char` is.
unsafe impl NcTypeDescriptor for Char {
    fn type_descriptor() -> NcVariableType {
        NcVariableType::Char
    }
}

type Attributes<'a> = &'a [(&'a str, &'a str)];

/// Writes a file variable by variable. The dimension `record` is unlimited.
struct Writer {
    file: netcdf::FileMut,
    is_classic: bool,
}

impl Writer {
    fn new(folder: &Folder, name: &str, dimensions: &[(&str, usize)]) -> Self {
        Self::in_format(Format::Netcdf4, &folder.join(name), dimensions)
    }

    fn in_format(format: Format, path: &Path, dimensions: &[(&str, usize)]) -> Self {
        let mut file = format.create(path);
        for &(name, len) in dimensions.iter().chain(&[("x", 3)]) {
            file.add_dimension(name, if name == "record" { 0 } else { len }).unwrap();
        }
        Self { file, is_classic: !matches!(format, Format::Netcdf4) }
    }

    fn global(mut self, attributes: Attributes<'_>) -> Self {
        for &(name, text) in attributes {
            self.file.add_attribute(name, text).unwrap();
        }
        self
    }

    /// `declaration` is the variable's name and those of its dimensions.
    fn add<T: NcTypeDescriptor + Copy>(
        mut self,
        declaration: &str,
        values: &[T],
        attributes: Attributes<'_>,
    ) -> Self {
        let words: Vec<&str> = declaration.split(' ').collect();
        let mut variable = self.file.add_variable::<T>(words[0], &words[1..]).unwrap();
        for &(name, text) in attributes {
            variable.put_attribute(name, text).unwrap();
        }
        let mut extents: Vec<_> = variable.dimensions().iter().map(|dim| 0..dim.len()).collect();
        if let [outer, inner @ ..] = &mut extents[..] {
            outer.end = values.len() / inner.iter().map(|range| range.end).product::<usize>();
        }
        if self.is_classic {
            self.file.enddef().unwrap();
        }
        self.file.variable_mut(words[0]).unwrap().put_values(values, extents).unwrap();
        if self.is_classic {
            self.file.redef().unwrap();
        }
        self
    }

    fn text(mut self, declaration: &str, rows: &[&str]) -> Self {
        if self.file.dimension("chars").is_none() {
            self.file.add_dimension("chars", 32).unwrap();
        }
        let padded: String = rows.iter().map(|row| format!("{row:32}")).collect();
        let chars: Vec<Char> = padded.bytes().map(Char).collect();
        self.add(&format!("{declaration} chars"), &chars, &[])
    }

    fn strings(mut self, name: &str, dimension: &str, rows: &[&str]) -> Self {
        let mut variable = self.file.add_string_variable(name, &[dimension]).unwrap();
        for (index, row) in rows.iter().enumerate() {
            variable.put_string(row, index).unwrap();
        }
        self
    }

    /// Adds `v`, with this many steps along `dimension`, and closes the file.
    fn data(self, dimension: &str, steps: usize, attributes: Attributes<'_>) {
        self.add(&format!("v {dimension} x"), &vec![1f32; 3 * steps], attributes);
    }

    /// Adds a variable without a time dimension, and closes the file.
    fn snapshot(self, name: &str, value: f32) {
        self.add(&format!("{name} x"), &[value; 3], &[]);
    }
}

fn times_of(series: &Series, name: &str) -> Vec<Option<Time>> {
    let steps = series.steps(name).unwrap();
    (0..steps.len()).map(|step| steps.time(step)).collect()
}

/// Both read paths give `v` these times, where an empty string means no time.
#[track_caller]
fn assert_times_with(options: SeriesBuilder, path: &Path, expected: &[&str]) -> Series {
    let parse = |text: &&str| (!text.is_empty()).then(|| text.parse().unwrap());
    let expected: Vec<Option<Time>> = expected.iter().map(parse).collect();
    let [direct, library] =
        BOTH_PATHS.map(|reader| options.clone().reader(reader).open([path]).unwrap());
    assert_eq!(times_of(&direct, "v"), expected);
    assert_eq!(times_of(&library, "v"), expected);
    direct
}

#[track_caller]
fn assert_times(folder: &Folder, expected: &[&str]) -> Series {
    assert_times_with(Series::builder(), folder.path(), expected)
}

fn records(folder: &Folder) -> Writer {
    Writer::new(folder, "a.nc", &[("record", 0)])
}

fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures/times").join(name)
}

fn build(series: &Series, names: &[&str]) -> ncfeed::Result<GpuBuffer> {
    GpuBuffer::builder(series).variables(names.iter().copied()).device(Device::host()).build()
}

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

fn write_ioapi(folder: &Folder, steps: usize, flags: &[i32]) {
    let dimensions = [("TSTEP", steps), ("VAR", 2), ("DATE-TIME", 2)];
    Writer::in_format(Format::Cdf2, &folder.join("a.nc"), &dimensions)
        .add("TFLAG TSTEP VAR DATE-TIME", flags, &[("units", "<YYYYDDD,HHMMSS>")])
        .data("TSTEP", steps, &[]);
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

fn with_coverage(folder: &Folder, name: &str, start: &str) -> Writer {
    Writer::new(folder, name, &[("time", 1)]).global(&[("time_coverage_start", start)])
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

/// The first value of each step of `v`.
fn step_values(series: &Series) -> Vec<f32> {
    let values: Vec<f32> = load(series, "v", Output::F32, &Device::host()).unwrap();
    values.into_iter().step_by(3).collect()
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
