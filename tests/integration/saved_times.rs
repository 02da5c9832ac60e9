//! Saved series and positions, on files whose times ncfeed 0.1 read otherwise.

use std::fs::{self, File};

use ncfeed::{Device, Error, Frames, Output, Position, Series, Shuffle};

use crate::support::{Folder, assert_refused, load};

fn times(series: &Series) -> Vec<String> {
    let steps = series.steps("v").unwrap();
    let show = |step| steps.time(step).map_or(String::new(), |time| time.to_string());
    (0..steps.len()).map(show).collect()
}

#[test]
fn a_series_of_version_1_keeps_its_order_steps_and_times() {
    let bytes = fs::read("tests/fixtures/series_v1/times.bin").unwrap();
    let series = Series::from_bytes(&bytes).unwrap();
    let steps = series.steps("v").unwrap();
    let names: Vec<_> = steps.paths().map(|path| path.file_stem().unwrap()).collect();
    assert_eq!(names, ["f32", "fvcom", "wrf_dates", "cmaq", "coverage", "era5", "months", "mpas"]);
    let lengths: Vec<_> = steps.by_file().map(|steps| steps.len()).collect();
    assert_eq!(lengths, [2, 2, 2, 2, 1, 1, 2, 2]);
    let clocks = ["00:00:00", "00:59:56.484375", "00:00:00", "00:05:37.5", "00:00:00"];
    let mut expected = clocks.map(|clock| format!("2020-01-01T{clock}")).to_vec();
    expected.resize(14, String::new());
    assert_eq!(times(&series), expected);
    assert_eq!(series.variable("date").unwrap().step_axis(), None);
}

#[test]
fn every_source_of_times_is_checked_again_in_a_copy_of_its_file() {
    let folder = Folder::new();
    let by_default = ["f32", "fvcom", "mpas", "months", "era5", "cmaq", "coverage"];
    let cases = by_default.map(|name| (name, Series::builder())).into_iter().chain([
        ("forecast", Series::builder().time_var("valid_time")),
        ("rain_31122019", Series::builder().time_from_name("rain_%d%m%Y.nc")),
    ]);
    for (name, options) in cases {
        let original = fs::read(format!("tests/fixtures/times/{name}.nc")).unwrap();
        let path = folder.join(&format!("{name}.nc"));
        let replace_with = |bytes: &[u8]| {
            let copy = folder.join("copy");
            fs::write(&copy, bytes).unwrap();
            let file = File::options().write(true).open(&copy).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
            fs::rename(&copy, &path).unwrap();
        };
        replace_with(&original);
        let series = options.open([&path]).unwrap();
        let restored = Series::from_bytes(&series.to_bytes()).unwrap();
        assert_eq!(times(&restored), times(&series));
        let values = || load::<f32>(&restored, "v", Output::F32, &Device::host());

        // The open file keeps its inode from being given to the copy.
        let _scanned = File::open(&path).unwrap();
        replace_with(&original);
        assert_eq!(values().unwrap()[..3], [0.0, 1.0, 2.0], "{name}");

        // Of these files, two state a time as text.
        let is_date = |bytes: &[u8]| bytes == b"0004-03-01" || bytes == b"2020-01-02";
        if let Some(start) = original.windows(10).position(is_date) {
            let mut redated = original.clone();
            redated[start + 9] = b'9';
            replace_with(&redated);
            assert!(matches!(values(), Err(Error::Changed { .. })), "{name}");
        }
    }
}

fn shuffled(name: &str) -> Frames {
    let series = Series::open(format!("tests/fixtures/times/{name}.nc")).unwrap();
    let builder = Frames::builder(&series).variables(["v"]).shuffle(Shuffle::Blocks, 7);
    builder.device(Device::host()).build().unwrap()
}

/// A position that ncfeed 0.1.0 saved after the first frame of [`shuffled`].
fn saved_position(series: u64, step_count: usize) -> Position {
    let order = match step_count {
        1 => "windows=17063480049482345052 shuffle=16632856997865116984",
        _ => "windows=16298313737937238597 shuffle=3778256488854207643",
    };
    let start = "ncfeed-position/1 epoch=0 passed=1 reversed=0 world_size=1";
    format!("{start} series={series} {order}").parse().unwrap()
}

#[test]
fn a_position_resumes_on_steps_that_have_gained_or_corrected_times() {
    for (name, series, step_count) in [
        ("f32", 1_532_342_438_490_251_397, 2),
        ("fvcom", 3_514_818_306_453_172_307, 2),
        ("mpas", 15_554_095_431_928_648_715, 2),
        ("wrf_dates", 11_759_089_637_643_488_612, 2),
        ("months", 11_562_646_405_907_767_614, 2),
        ("cmaq", 2_681_337_968_774_396_800, 2),
        ("coverage", 15_996_984_989_443_677_778, 1),
    ] {
        let steps_of = |frames: Frames| -> Vec<usize> {
            frames.map(|window| window.unwrap()[0].step()).collect()
        };
        let position = saved_position(series, step_count);
        let mut resumed = shuffled(name);
        resumed.resume(&position).unwrap();
        assert_eq!(steps_of(resumed), steps_of(shuffled(name))[1..], "{name}");
        assert_refused(shuffled("forecast").resume(&position), &["the series has changed"]);
    }
}

#[test]
fn a_position_is_refused_where_one_step_has_become_several() {
    let position = saved_position(1_579_991_677_025_243_223, 1);
    assert_refused(shuffled("era5").resume(&position), &["the series has changed"]);
}
