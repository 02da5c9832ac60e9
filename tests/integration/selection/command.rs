//! The command's options that select, and what it says of a selection.

use std::fs;

use serde_json::{Value, json};

use super::{write_basins, write_globe};
use crate::support::cli::{json_lines, run};
use crate::support::{Folder, Format, Spec, numbered};

const STORM: &str = "stats data/storm -d host";

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn coordinates_select_what_their_indices_do_and_are_reported() {
    let by_index = run(&format!("{STORM} -v T -t 3:4 -i lev=4:5 -i lat=6:27 -i lon=8:33"));
    let note =
        "selected: lev 500 hPa, lat 15°N to 25°N (21 points), lon 75°W to 60°W (25 points)\n";
    assert_eq!((by_index.0, by_index.1.lines().count(), &*by_index.2), (0, 2, note));
    for options in [
        "--steps 3 --at lev=500 --between lat=15:25 --between lon=-75:-60",
        "--steps -26 --select lev=-2 -b lat=25:15 -b lon=285:300",
    ] {
        assert_eq!(run(&format!("{STORM} -v T {options}")), by_index, "{options}");
    }
    let (_, _, note) = run(&format!("{STORM} -v T -t -1 -n lev=480,900 -b lat=:12.5 --json"));
    assert_eq!(note, "selected: lev 500, 925 hPa (nearest to 480, 900), lat 12°N, 12.5°N\n");
}

#[test]
fn at_and_between_take_dates_for_the_step_dimension() {
    let steps = |options: &str| -> Vec<u64> {
        let rows = json_lines(&format!("{STORM} -v T -j {options}"));
        rows.iter().map(|row| row["step"].as_u64().unwrap()).collect()
    };
    assert_eq!(steps("-a time=2020-08-02"), Vec::from_iter(8..16));
    assert_eq!(steps("-a time=2020-08-04T01:30,2020-08-01T04 -a lev=500"), [1, 24]);
    assert_eq!(steps("-b time=2020-08-01T04:30:2020-08-01T10:30:00"), [1, 2, 3]);
    assert_eq!(steps("-b time=2020-08-04T10:30:"), [27, 28]);
    assert_eq!(steps("-b time=2020:2021 -t ::20"), [0, 20]);
    assert_eq!(steps("-b time=:2020-08-01T05 --follow"), [0, 1]);
}

#[test]
fn export_crosses_the_seam_and_writes_a_column_for_each_station() {
    let folder = Folder::new();
    let (input, out) = (write_globe(&folder), folder.join("a.npy"));
    let export = |options: &str, shape: &str, elements: &[usize]| {
        let line =
            format!("export {} -o {} -d host -t 1 {options}", input.display(), out.display());
        let (status, _, note) = run(&line);
        let bytes = fs::read(&out).unwrap();
        let expected: Vec<f32> = elements.iter().map(|&element| numbered([1])[element]).collect();
        assert!(status == 0 && String::from_utf8_lossy(&bytes).contains(shape), "{note}");
        assert_eq!(bytemuck::pod_collect_to_vec::<u8, f32>(&bytes[128..]), expected);
        note
    };
    let note = export("-a lat=-20 -b lon=-50:50", "(1, 1, 3, )", &[23, 16, 17]);
    assert_eq!(note, "selected: lat 20°S, lon 315°E, 0°, 45°E\n");
    let note = export("-p -21,45 -p north=60,-45", "(1, 2, )", &[17, 7]);
    let cells = "  -21,45: the cell at 20°S, 45°E, 111.2 km away\n  \
                 north: the cell at 60°N, 315°E, 0.0 km away\n";
    assert_eq!(note, format!("selected: 2 stations\n{cells}"));
}

#[test]
fn stats_prints_the_value_of_each_station_at_each_level() {
    let folder = Folder::new();
    let list = folder.join("stations.csv");
    let stats = |rows: &str, options: &str| {
        fs::write(&list, rows).unwrap();
        run(&format!("{STORM} -v T -t 2 -a lev=850,500 --stations {} {options}", list.display()))
    };
    let mut expected = Vec::new();
    for level in [850.0, 500.0] {
        for (name, lat, lon) in [("Miami, FL", 26.0, -80.0), ("Nassau", 25.0, -77.5)] {
            let line = format!("{STORM} -v T -t 2 -j -a lev={level} -a lat={lat} -a lon={lon}");
            let cell = &json_lines(&line)[0];
            expected.push(json!({
                "step": 2, "time": cell["time"], "station": name, "lat": lat, "lon": lon,
                "at": {"lev": level}, "value": cell["mean"].as_f64().unwrap(),
            }));
        }
    }
    let plain = "# Two cities\n\"Miami, FL\", 25.8, -80.2\n\nNassau,25.1,282.7\n";
    let headed = "\u{feff}Lon,Height,Lat,Name\r\n-80.2,2,25.8,\"Miami, FL\"\r\n-77.3,5,25.1,Nassau";
    for rows in [plain, headed] {
        assert_eq!(parse_lines(&stats(rows, "--json").1), expected);
    }
    let text = stats(plain, "").1;
    let last_row: Vec<&str> = text.lines().last().unwrap().split_whitespace().collect();
    let value = format!("{:.3}", expected[3]["value"].as_f64().unwrap());
    assert_eq!(last_row, ["2", "2020-08-01T07:30:00", "Nassau", &value, "lev=500"]);

    for (rows, words) in [("a,1,2\nb,95,2", "line 2"), ("a,1,2,3", "4 fields"), ("", "no station")]
    {
        let (status, _, error) = stats(rows, "");
        assert!(status == 2 && error.contains("stations.csv") && error.contains(words), "{error}");
    }
}

#[test]
fn at_takes_names() {
    let folder = Folder::new();
    let path = write_basins(&folder.join("a.nc"), Format::Cdf1, 0.0, &["a", "b,c", "7"]);
    let (status, rows, note) = run(&format!("stats {} -d host -a basin=7,\"b,c\"", path.display()));
    assert_eq!((status, &*note), (0, "selected: basin 7, b,c\n"));
    assert!(rows.contains("1.00000          1.50000      2.00000"), "{rows}");
}

#[test]
fn render_names_the_label_that_it_draws_and_checks_it_in_every_file() {
    let folder = Folder::new();
    let add_file_and_render = |name: &str, labels: [&str; 2]| {
        let mut file = netcdf::create(folder.join(name)).unwrap();
        for name in ["member", "y", "x"] {
            file.add_dimension(name, 2).unwrap();
        }
        let mut members = file.add_string_variable("member", &["member"]).unwrap();
        (0..2).for_each(|index| members.put_string(labels[index], [index]).unwrap());
        let mut v = file.add_variable::<f32>("v", &["member", "y", "x"]).unwrap();
        v.put_values(&[1f32; 8], ..).unwrap();
        drop(file);
        let folder = folder.path().display();
        run(&format!("render {folder} -d host -a member=warm --size 8 -o {folder}/a.gif"))
    };
    let (_, caption, stderr) = add_file_and_render("a.nc", ["control", "warm"]);
    assert!(caption.contains("v, member warm (index 1);"), "{caption} {stderr}");
    let (status, _, stderr) = add_file_and_render("b.nc", ["warm", "control"]);
    assert!(status == 1 && stderr.contains("b.nc: member has its labels in another"), "{stderr}");
}

#[test]
fn several_variables_are_named_in_the_rows_and_may_differ_in_their_steps() {
    let folder = Folder::new();
    Spec::at(0..2).named("ua").write_in(&folder, "ua_1.nc");
    Spec::at(0..3).named("va").dimensions(["time", "y", "x"]).write_in(&folder, "va_1.nc");
    let stats =
        |options| json_lines(&format!("stats {} -j -d host {options}", folder.path().display()));
    let mut expected = Vec::new();
    for (name, options) in [("va", "-v va"), ("ua", "-v ua -i lat=1")] {
        for mut row in stats(options) {
            row["variable"] = name.into();
            expected.push(row);
        }
    }
    assert_eq!(stats("-v va,ua -v va -i lat=1"), expected);

    let together = format!("{STORM} -j -v U,T -t :2");
    let rows = json_lines(&together);
    assert_eq!(
        json_lines(&format!("{together} --follow")),
        [0, 2, 1, 3].map(|row| rows[row].clone())
    );
}

#[test]
fn an_empty_selection_names_its_option() {
    for (options, expected, words) in [
        ("-b lon=-70:-60 -b lat=50:60", 2, "--between lat=50:60: "),
        ("-a lev=501", 2, "--at lev=501: "),
        ("-n lat=40", 2, "--nearest lat=40: "),
        ("-i lev=500", 2, "--select lev=500: lev has 6 indices"),
        ("-t 29", 2, "--steps 29: T has 29 steps"),
        ("-p Vienna=48.2,16.4", 2, "station Vienna"),
        ("-a lev=500 -i lev=0", 2, "twice"),
        ("-a time=3", 2, "--from"),
        ("-a time=2020-08-02,2021", 2, "--at time=2020-08-02,2021 names a period without steps"),
        ("-a time=2020 --to 2020", 2, "cannot be combined"),
        ("-b lev=2020-01:2020-02", 2, "takes no dates"),
        ("-b lon=:290", 2, "--between lon=:290: the file counts longitudes from -80 to -50.625"),
        ("-t :2 -a time=2020-08-03", 0, "by --steps 0:2 and --at time=2020-08-03 together"),
        ("-t 40: --from 2020", 0, "by --steps 40::"),
        ("-t :2 --to 2019", 0, "by --to:"),
        ("-t :2 --from 2020-08-03", 0, "by --steps 0:2 and --from together"),
    ] {
        let (status, _, stderr) = run(&format!("{STORM} -v T {options}"));
        assert!(status == expected && stderr.contains(words), "{options}: {status} {stderr}");
    }
    let (status, _, stderr) = run("export data/storm -v T,U -o /nowhere/a.npy");
    assert!(status == 2 && stderr.contains("T, U") && stderr.contains("one variable"), "{stderr}");
}

#[test]
fn info_gives_labels_and_the_selected_region() {
    let folder = Folder::new();
    let path = write_basins(&folder.join("a.nc"), Format::Netcdf4, 0.0, &["atlantic", "indian"]);
    let (_, text, _) = run(&format!("info {} -a basin=indian", path.display()));
    for line in ["  selected basin indian\n", "  frame    [1],", "  basin    atlantic, indian\n"] {
        assert!(text.contains(line), "{text}");
    }
}
