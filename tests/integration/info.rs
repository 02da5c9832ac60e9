//! What `ncfeed info` tells of a series.

use serde_json::json;

use crate::support::cli::{json_lines, run};
use crate::support::{Folder, Spec};

#[test]
fn info_describes_variables_and_their_read_path() {
    let report = &json_lines("info data/storm --var T --json")[0];
    let t = &report["variables"][0];
    assert_eq!(report["files"].as_array().unwrap().len(), 4);
    let keys = ["steps", "frame_shape", "filters", "last_time", "reader"].map(|key| t[key].clone());
    assert_eq!(
        json!(keys),
        json!([29, [6, 37, 48], ["shuffle", "deflate"], "2020-08-04T13:30:00", "direct"])
    );
    let (_, text, _) = run("info tests/fixtures/layouts.nc --var scaleoffset");
    assert!(text.contains("library (slow), because it uses the scaleoffset filter"), "{text}");
}

#[test]
fn info_shows_gaps_and_repeats() {
    let folder = Folder::new();
    Spec::at([0, 6, 12]).write_in(&folder, "a.nc");
    Spec::at([12, 18, 36, 42]).write_in(&folder, "b.nc");
    let line = format!("info {} --var v --to 2020-01-01", folder.path().display());
    let v = &json_lines(&format!("{line} --json"))[0]["variables"][0];
    let keys =
        ["steps", "selected_steps", "interval_s", "gaps", "repeats", "frame_bytes", "problem"];
    let gap = ["2020-01-01T18:00:00", "2020-01-02T12:00:00"];
    assert_eq!(
        json!(keys.map(|key| &v[key])),
        json!([7, 5, 21600.0, [gap], ["2020-01-01T12:00:00"], 128, null])
    );
    let (_, text, _) = run(&line);
    for expected in [
        "7 in 2 files, along time, because its coordinate is a time; 5 selected",
        "2020-01-01T00:00:00 to 2020-01-02T18:00:00, every 6 h, standard calendar",
        "gaps     1: 2020-01-01T18:00:00 to 2020-01-02T12:00:00",
        "repeats  1: 2020-01-01T12:00:00",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn info_lists_every_set_of_files_and_says_what_would_not_load() {
    let folder = Folder::new();
    Spec::at(0..3).named("ua").write_in(&folder, "ua_1.nc");
    Spec::at(1..4).named("ua").write_in(&folder, "ua_2.nc");
    Spec::at(0..4).named("va").write_in(&folder, "va_1.nc");
    let report = &json_lines(&format!("info {} --json", folder.path().display()))[0];
    let [_time, ua, va] = &report["variables"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([ua["files"], va["files"], va["problem"]]), json!([2, 1, null]));
    assert!(ua["problem"].as_str().unwrap().contains("overlap"));
    let (_, text, _) = run("info tests/fixtures/missing_filter.nc --var zfp");
    assert!(text.contains("problem") && text.contains("HDF5_PLUGIN_PATH"), "{text}");
}

#[test]
fn info_gives_coordinate_ranges_and_level_values() {
    let (_, text, _) = run("info data/storm");
    let expected = "coordinate values\n  \
        lev      1000, 925, 850, 700, 500, 250 hPa\n  \
        lat      12°N to 30°N, every 0.5° (37 points)\n  \
        lon      80°W to 50.625°W, every 0.625° (48 points)\n\n";
    assert!(text.contains(expected), "{text}");
    let report = &json_lines("info data/storm -v T,U --json")[0];
    let [lev, lat, _lon] = &report["coordinates"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!(lev["values"], json!([1000.0, 925.0, 850.0, 700.0, 500.0, 250.0]));
    assert_eq!(
        json!([lev["spacing"], lat["min"], lat["max"], lat["spacing"]]),
        json!([null, 12.0, 30.0, 0.5])
    );
    assert_eq!(report["variables"].as_array().unwrap().len(), 2);
}

#[test]
fn info_gives_attributes_on_request_and_rounds_none() {
    let folder = Folder::new();
    let spec = Spec::at(0..1).with("id", i64::MAX).with("limits", vec![0.1f32, f32::NAN]);
    let path = spec.with("note", "a\nb").write_in(&folder, "a.nc");
    netcdf::append(&path).unwrap().add_attribute("title", "synthetic").unwrap();
    let line = format!("info {}", path.display());
    assert!(!run(&line).1.contains("title"));
    let (_, text, _) = run(&format!("{line} --attributes"));
    for expected in [
        "    id = 9223372036854775807\n",
        "    limits = 0.1, NaN\n",
        "    note = \"a\\nb\"\n",
        "    units = \"hours since 2020-01-01\"\n",
        "global attributes\n  title = \"synthetic\"\n",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    let report = &json_lines(&format!("{line} -v v --json"))[0];
    assert_eq!(report["attributes"], json!({"title": "synthetic"}));
    assert_eq!(
        report["variables"][0]["attributes"],
        json!({"id": i64::MAX, "limits": [f64::from(0.1f32), "NaN"], "note": "a\nb"})
    );
}

#[test]
fn info_gives_one_line_to_each_of_many_variables_and_keeps_their_problems() {
    let folder = Folder::new();
    for name in ["a", "b", "c", "d", "e", "f", "g"] {
        Spec::at(0..4).named(name).write_in(&folder, &format!("{name}_1.nc"));
    }
    Spec::at(1..4).named("g").write_in(&folder, "g_2.nc");
    let line = format!("info {}", folder.path().display());
    let (_, text, _) = run(&line);
    let listed = "  e(time 4, lat 4, lon 8)  f32\n  f(time 4, lat 4, lon 8)  f32\n";
    assert!(
        text.contains("\n6 variables\n  steps    4 in 1 file") && text.contains(listed),
        "{text}"
    );
    assert_eq!([text.matches("problem").count(), text.matches("storage").count()], [1, 0]);
    assert_eq!(run(&format!("{line} --long")).1.matches("storage").count(), 7);
}
