//! Saving a series as bytes, and restoring it.

use std::fs::{self, File};

use ncfeed::{Align, Device, Error, Output, Reader, Series};

use crate::support::{Folder, Spec, assert_refused, assert_same, load, numbered};

fn restored(series: &Series) -> Series {
    Series::from_bytes(&series.to_bytes()).unwrap()
}

/// All that a series knows without reading a file, except the folders of its files.
fn description(series: &Series) -> String {
    let variables = series.variables().into_iter().map(|variable| {
        let steps = series.steps(variable.name()).ok();
        let times =
            steps.map(|steps| (0..steps.len()).map(|step| steps.time(step)).collect::<Vec<_>>());
        format!("{variable:?} {times:?}")
    });
    let files = series.paths().map(|path| format!("{:?}", path.file_name()));
    variables.chain(files).chain(series.formats()).collect::<Vec<_>>().join("\n")
}

fn values(series: &Series, name: &str) -> ncfeed::Result<Vec<f32>> {
    load(series, name, Output::F32, &Device::host())
}

fn joined() -> Series {
    let [storm, day] =
        ["data/storm", "data/storm/*0802.nc4"].map(|path| Series::open(path).unwrap());
    Series::join([("storm", &storm), ("day", &day)], Align::Common).unwrap()
}

#[test]
fn a_restored_series_has_the_same_metadata_and_values() {
    let fixture = |name: &str| Series::open(format!("tests/fixtures/{name}")).unwrap();
    let library = Series::builder().reader(Reader::Library).open(["data/packed"]).unwrap();
    let fixtures = ["filters.nc", "layouts.nc", "old_style.nc", "plain.h5"].map(fixture);
    let mut loaded = 0;
    for series in [joined(), library, Series::open("data/packed").unwrap()].iter().chain(&fixtures)
    {
        let copy = restored(series);
        assert_eq!(description(&copy), description(series));
        assert_eq!(copy.to_bytes(), series.to_bytes());
        for variable in series.variables() {
            match [series, &copy].map(|series| values(series, variable.name())) {
                [Ok(expected), Ok(actual)] => {
                    assert_same(&actual, &expected);
                    loaded += 1;
                }
                [expected, actual] => assert_eq!(format!("{actual:?}"), format!("{expected:?}")),
            }
        }
    }
    assert!(loaded > 30, "{loaded}");
}

#[test]
fn restoring_touches_no_file_and_keeps_what_was_skipped() {
    let folder = Folder::with_series(&[2, 3]);
    fs::write(folder.join("2.nc"), "<html>").unwrap();
    let series = Series::builder().skip_bad_files(true).open([folder.path()]).unwrap();
    let bytes = series.to_bytes();
    drop(folder);

    let copy = Series::from_bytes(&bytes).unwrap();
    copy.check("v").unwrap();
    assert_eq!(copy.steps("v").unwrap().time(4).unwrap().time_of_day().as_secs(), 4 * 3600);
    let [before, after] = [&series, &copy].map(|series| series.skipped().next().unwrap().error());
    assert_eq!((after.to_string(), after.path()), (before.to_string(), before.path()));
}

#[test]
fn a_series_accepts_an_exact_copy_of_a_file_and_nothing_else() {
    let folder = Folder::new();
    let path = folder.join("v.nc");
    let other = folder.join(".other");
    Spec::at(0..2).write_in(&folder, "v.nc");
    let series = Series::open(&path).unwrap();
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let copy = restored(&series);
    let replace = |modified| {
        File::options().write(true).open(&other).unwrap().set_modified(modified).unwrap();
        fs::rename(&other, &path).unwrap();
    };
    let is_refused = |series| matches!(values(series, "v"), Err(Error::Changed { .. }));

    fs::copy(&path, &other).unwrap();
    replace(modified);
    assert_eq!(values(&copy, "v").unwrap(), numbered(0..2));
    assert_eq!(values(&series, "v").unwrap(), numbered(0..2));

    fs::copy(&path, &other).unwrap();
    replace(std::time::UNIX_EPOCH);
    assert!(is_refused(&copy));

    let len = fs::metadata(&path).unwrap().len();
    for alike in [Spec::at(2..4), Spec::at(0..2).named("w")] {
        alike.write_in(&folder, ".other");
        replace(modified);
        assert_eq!(fs::metadata(&path).unwrap().len(), len);
        assert!(is_refused(&copy));
    }
}

#[test]
fn what_files_share_is_saved_once() {
    let folder = Folder::new();
    let latitudes: Vec<f64> = (0..4000).map(|index| f64::from(index).sqrt()).collect();
    let size_with = |files: std::ops::Range<usize>| {
        for file in files {
            let spec = Spec::new(&[1, 4000]).dimensions(["time", "lat"]).first_hour(file);
            let spec = spec.coordinate("lat", "lat", &latitudes);
            spec.write(&folder.join(&format!("{file}.nc")), &[0f32; 4000]);
        }
        let bytes = Series::builder().threads(1).open([folder.path()]).unwrap().to_bytes();
        zstd::decode_all(&bytes[b"ncfeed-series/3\n".len()..]).unwrap().len()
    };
    let two = size_with(0..2);
    let twelve = size_with(2..12);
    assert!(two > 30_000 && twelve - two < 10 * 300, "{two} and {twelve}");
}

#[test]
fn damaged_bytes_are_refused_and_never_give_another_series() {
    let series = Series::open("data/packed").unwrap();
    let bytes = series.to_bytes();
    for position in 0..bytes.len() {
        assert_refused(Series::from_bytes(&bytes[..position]), &["cannot be restored"]);
        let mut damaged = bytes.clone();
        damaged[position] ^= 0x10;
        assert!(!Series::from_bytes(&damaged).is_ok_and(|copy| copy.to_bytes() != bytes));
    }
    assert_refused(Series::from_bytes(b"ncfeed-series/4\n"), &["version \"4\"", "reads 1 to 3"]);
}

/// The fixture is [`joined`] with a skipped file, and is never written again.
#[test]
fn version_1_of_the_format_is_still_read() {
    let bytes = fs::read("tests/fixtures/series.v1").unwrap();
    let series = Series::from_bytes(&bytes).unwrap();
    let steps = series.steps("day/T").unwrap();
    assert_eq!((steps.len(), steps.calendar()), (8, Some("standard")));
    assert_eq!(steps.time(7).unwrap().to_string(), "2020-08-02T22:30:00");
    assert_eq!(series.steps("storm/T").unwrap().locate(0), Some((1, 0)));
    let t = series.variable("storm/T").unwrap();
    assert_eq!((t.shape(), t.dtype()), (vec![8, 6, 37, 48], Some(ncfeed::DType::F32)));
    assert_eq!(
        (t.filters().join(" "), t.text_attribute("units")),
        ("shuffle deflate".into(), Some("K"))
    );
    let levels = series.dimensions(&"storm/T".into()).unwrap()[0].coordinate().unwrap().unwrap();
    assert_eq!(levels.values()[..2], [1000.0, 925.0]);
    assert_eq!(series.skipped().next().unwrap().path().to_str(), Some("/data/storm/bad.nc"));
}

/// Lists what a series knows without reading a file, through the public API alone.
fn listing(series: &Series) -> String {
    let mut lines = vec![format!("formats: {}", series.formats().join(", "))];
    lines.extend(series.paths().map(|path| format!("file: {}", path.display())));
    lines.extend(series.skipped().map(|skipped| format!("skipped: {}", skipped.error())));
    for variable in series.variables() {
        let name = variable.name();
        let dtype = variable.dtype().map(|dtype| dtype.to_string());
        lines.push(format!("{name}: {dtype:?} {:?} {:?}", variable.dimensions(), variable.shape()));
        lines.push(format!(
            "  step axis {:?}, chunks {:?}, filters {:?}, library {:?}",
            variable.step_axis(),
            variable.chunks(),
            variable.filters(),
            variable.library_reason()
        ));
        let attributes = variable.attributes();
        for key in attributes.names() {
            lines.push(match attributes.text(key) {
                Some(text) => format!("  {key} = {text:?}"),
                None => format!("  {key} = {:?}", attributes.numbers(key).unwrap_or_default()),
            });
        }
        let Ok(steps) = series.steps(name) else { continue };
        lines.push(format!("  steps {:?}", steps.by_file().collect::<Vec<_>>()));
        if let Some(calendar) = steps.calendar() {
            let show = |step| steps.time(step).map_or("none".into(), |time| time.to_string());
            let times: Vec<String> = (0..steps.len()).map(show).collect();
            lines.push(format!("  {calendar}: {}", times.join(" ")));
        }
    }
    lines.join("\n") + "\n"
}

fn payload(bytes: &[u8], version: u8) -> Vec<u8> {
    let first_line = format!("ncfeed-series/{version}\n");
    zstd::decode_all(bytes.strip_prefix(first_line.as_bytes()).unwrap()).unwrap()
}

/// `tests/fixtures/series_v1/README.md` says what each fixture covers.
const VERSION_1_FIXTURES: [&str; 6] =
    ["by_level", "calendars", "classic", "hdf5", "joined", "library"];

#[test]
fn version_1_fixtures_restore_what_was_saved() {
    for name in VERSION_1_FIXTURES {
        let bytes = fs::read(format!("tests/fixtures/series_v1/{name}.bin")).unwrap();
        let expected = fs::read_to_string(format!("tests/fixtures/series_v1/{name}.txt")).unwrap();
        assert_eq!(listing(&Series::from_bytes(&bytes).unwrap()), expected, "{name}");
    }
}

#[test]
fn version_1_fixtures_lose_nothing_when_they_are_saved_again() {
    for name in VERSION_1_FIXTURES {
        let bytes = fs::read(format!("tests/fixtures/series_v1/{name}.bin")).unwrap();
        let series = Series::from_bytes(&bytes).unwrap();
        assert_eq!(listing(&restored(&series)), listing(&series), "{name}");
    }
}

/// Compares payloads, because the compressed bytes may change with zstd's version.
#[test]
fn version_2_fixtures_restore_what_was_saved_and_are_written_again_byte_for_byte() {
    for name in ["joined", "migrated", "sources"] {
        let bytes = fs::read(format!("tests/fixtures/series_v2/{name}.bin")).unwrap();
        let expected = fs::read_to_string(format!("tests/fixtures/series_v2/{name}.txt")).unwrap();
        let series = Series::from_bytes(&bytes).unwrap();
        assert_eq!(listing(&series), expected, "{name}");
        // Version 3 appends the origins.
        assert!(payload(&series.to_bytes(), 3).starts_with(&payload(&bytes, 2)), "{name}");
    }
}

#[test]
#[cfg(feature = "remote")]
fn the_version_3_fixture_restores_what_was_saved_and_is_written_again_byte_for_byte() {
    let bytes = fs::read("tests/fixtures/series_v3/remote.bin").unwrap();
    let series = Series::from_bytes(&bytes).unwrap();
    assert_eq!(
        listing(&series),
        fs::read_to_string("tests/fixtures/series_v3/remote.txt").unwrap()
    );
    assert!(payload(&series.to_bytes(), 3) == payload(&bytes, 3));
}
