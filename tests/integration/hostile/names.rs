//! Whatever a file or its name says stays text: on a terminal, in JSON and in a picture.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use ncfeed::Series;
use serde_json::Value;

use super::patch;
use crate::support::cli::{command, outcome};
use crate::support::{Folder, Format, Spec, assert_refused};

/// A new line, a colour, a one-byte escape, a change of direction and a rubbing out.
const ODD: &str = "x\n\x1b[31m\u{9b}\u{202e}\x7f";
const SPELLED: &str = r"x\n\u{1b}[31m\u{9b}\u{202e}\u{7f}";

/// Two classic files, whose own names are odd and no UTF-8, and which repeat a time. Their variable,
/// its first dimension and its attributes have [`ODD`] in them, and its values overflow `f16`.
fn odd_series() -> Folder {
    let folder = Folder::new();
    let [variable, dimension, attribute] =
        ["V", "D", "A"].map(|own| &*own.repeat(ODD.len()).leak());
    for first in [0, 1] {
        let spec = Spec::new(&[2, 1, 4, 8]).format(Format::Cdf1).first_hour(first).named(variable);
        let spec = spec.dimensions(["time", dimension, "lat", "lon"]).with(attribute, 1);
        let path =
            spec.with("units", ODD).with("long_name", ODD).write(&folder.join("a"), &[1e9f32; 64]);
        for name in [variable, dimension, attribute] {
            patch(&path, name.as_bytes(), 0, ODD.as_bytes());
        }
        let name = [ODD.as_bytes(), b"\xff", format!("{first}.nc").as_bytes()].concat();
        fs::rename(path, folder.path().join(OsStr::from_bytes(&name))).unwrap();
    }
    folder
}

fn paths(folder: &Folder) -> Vec<PathBuf> {
    Series::open(folder.path()).unwrap().paths().map(Into::into).collect()
}

/// With the whole log. It fails if anything odd is printed as it is.
fn run(line: &str, folder: &Folder) -> (i32, String, String) {
    let mut command = command(&format!("{line} {} --device host", folder.path().display()));
    let (status, stdout, stderr) =
        outcome(command.env("RUST_LOG", "debug").current_dir(folder.path()));
    let is_raw = |letter| letter != '\n' && (char::is_control(letter) || letter == '\u{202e}');
    for printed in [&stdout, &stderr] {
        assert!(!printed.contains(is_raw) && !printed.contains("x\n"), "{line}: {printed:?}");
    }
    (status, stdout, stderr)
}

#[test]
fn results_warnings_and_errors_spell_out_what_would_steer_a_terminal() {
    let folder = odd_series();
    for reader in ["direct", "library"] {
        for (line, expected, in_stdout, in_stderr) in [
            ("info", 0, 6, 0),
            ("stats", 0, 0, 3),
            ("bench --passes 1", 0, 0, 3),
            ("export --dtype f16 --out a.npy", 0, 0, 5),
            ("render --out a.png", 0, 2, 3),
            ("stats --from 2021", 0, 0, 4),
            ("stats --var none", 1, 0, 2),
            ("stats --select none=:", 2, 0, 1),
            ("stats --memory 1", 1, 0, 5),
            ("stats --step-dim none --from 2020", 1, 0, 2),
        ] {
            let (status, stdout, stderr) = run(&format!("{line} --reader {reader}"), &folder);
            let [out, err] = [&stdout, &stderr].map(|own| own.matches(SPELLED).count());
            assert!(
                status == expected && out == in_stdout && err >= in_stderr,
                "{line}: {stdout}{stderr}"
            );
        }
    }
    let (status, _, stderr) = outcome(command("info").arg(format!("--{ODD}")));
    assert!(
        status == 2 && stderr.contains(r"\u{202e}") && !stderr.contains('\u{9b}'),
        "{stderr:?}"
    );
}

#[test]
fn json_holds_names_as_they_are() {
    let (_, stdout, _) = run("info --json", &odd_series());
    let report: Value = serde_json::from_str(&stdout).unwrap();
    let v = &report["variables"][1];
    assert_eq!([&v["name"], &v["dimensions"][1], &v["units"], &v["long_name"]], [ODD; 4]);
    assert!(report["files"][0].as_str().unwrap().ends_with(&format!("{ODD}\u{fffd}0.nc")));
}

#[test]
fn an_error_prints_plainly_and_keeps_its_path() {
    let folder = odd_series();
    let (series, first) = (Series::open(folder.path()).unwrap(), paths(&folder).remove(0));
    let error = assert_refused(series.variable("none"), &[&format!("it has: time, {SPELLED}")]);
    assert_eq!(error.path(), Some(&*first));

    fs::write(&first, "<html>").unwrap();
    let series = Series::builder().skip_bad_files(true).open([folder.path()]).unwrap();
    for series in [Series::from_bytes(&series.to_bytes()).unwrap(), series] {
        let message = series.skipped().next().unwrap().error().to_string();
        assert!(message.matches(SPELLED).count() == 1 && !message.contains('\x1b'), "{message:?}");
    }
}

#[test]
fn groups_and_undecodable_times_are_spelled_out_too() {
    let folder = Folder::new();
    let spec = Spec::at(0..2).time_with("calendar", ODD);
    let mut file = netcdf::append(spec.write_in(&folder, "a.nc")).unwrap();
    file.add_group("g\u{9b}\u{202e}").unwrap().add_variable::<f32>("w", &[]).unwrap();
    drop(file);
    assert!(run("info", &folder).1.contains(r"g\u{9b}\u{202e}/w"));
    assert!(run("stats", &folder).2.contains(r"g\u{9b}\u{202e}/w"));
    assert!(run("stats --var v", &folder).2.contains(SPELLED));
}

#[test]
fn a_name_that_is_no_utf8_is_replaced_or_refused_without_a_panic_message() {
    let folder = Folder::new();
    let path = Spec::at(0..2).format(Format::Cdf1).named("abc").write_in(&folder, "a.nc");
    patch(&path, b"abc", 1, b"\xff");
    assert!(run("info", &folder).1.contains("a\u{fffd}c(time 2"));
    // The netcdf crate panics on it.
    let (status, _, stderr) = outcome(command("info --reader library").arg(path));
    assert_eq!((status, stderr.lines().count()), (1, 1), "{stderr}");
    assert!(stderr.starts_with("error: ") && stderr.contains("a.nc"), "{stderr}");
}

#[test]
fn an_hdf5_name_that_is_no_utf8_makes_its_file_a_bad_one() {
    let folder = Folder::new();
    let paths = ["a.h5", "b.h5"].map(|name| folder.join(name));
    for path in &paths {
        fs::copy("tests/fixtures/plain.h5", path).unwrap();
    }
    patch(&paths[1], b"deflate\0", 1, b"\xee");
    let series = Series::builder().skip_bad_files(true).open(&paths).unwrap();
    let skipped = series.skipped().next().unwrap();
    assert_eq!(skipped.path(), paths[1]);
    assert!(skipped.error().to_string().contains("is not UTF-8"), "{skipped:?}");
}

#[test]
fn a_picture_draws_them_as_spaces() {
    let draw = |text: String| {
        let folder = Folder::new();
        Spec::at(0..1).with("long_name", &*text).with("units", text).write_in(&folder, "a.nc");
        assert_eq!(run("render --out a.png", &folder).0, 0);
        fs::read(folder.join("a.png")).unwrap()
    };
    let [odd, spaced, other] =
        [ODD, "x  [31m   ", "x  [32m   "].map(|own| draw(own.repeat(40) + "."));
    assert!(odd == spaced && odd != other);
}
