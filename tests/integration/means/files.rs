//! What the NetCDF files of frames and of means hold, as libnetcdf reads them.

use std::path::Path;

use ncfeed::{
    Channel, Device, FramesBuilder, Grouping, NetcdfWriter, Output, Result, Series, Station,
};
use netcdf::AttributeValue;

use super::{Archive, FileTimes, add_bounds, assert_close, put, value};
use crate::support::{Folder, assert_refused, on_both_back_ends};

on_both_back_ends!(frames_keep_their_values_times_and_coordinates);

fn export(options: FramesBuilder, steps: &[usize], path: &Path) -> Result<netcdf::File> {
    let mut frames = options.step_list(steps.to_vec()).build()?;
    let mut writer = NetcdfWriter::create(path, &frames, steps.to_vec())?;
    frames.runs(5).try_for_each(|run| writer.write(&run?))?;
    writer.finish().map(|()| netcdf::open(path).unwrap())
}

fn numbers(file: &netcdf::File, name: &str) -> Vec<f64> {
    file.variable(name).unwrap_or_else(|| panic!("no {name}")).get_values(..).unwrap()
}

fn text(file: &netcdf::File, name: &str, attribute: &str) -> Option<String> {
    match file.variable(name).unwrap().attribute_value(attribute)?.unwrap() {
        AttributeValue::Str(text) => Some(text),
        other => panic!("{name}:{attribute} is {other:?}"),
    }
}

fn dimensions(file: &netcdf::File, name: &str) -> Vec<String> {
    file.variable(name).unwrap().dimensions().iter().map(netcdf::Dimension::name).collect()
}

fn frames_keep_their_values_times_and_coordinates(device: Device) {
    let (archive, folder) = (Archive::monthly_with_bounds(2), Folder::new());
    let steps: Vec<usize> = (3..20).collect();
    let south = Channel::new("v").named("south").select("lat", 0..1).normalise(0.0, 2.0);
    let channels = [Channel::new("v"), south, Channel::new("height")];
    let file =
        export(archive.frames(&device).variables(channels), &steps, &folder.join("a.nc")).unwrap();

    let expected: Vec<f64> =
        steps.iter().flat_map(|&step| (0..24).map(move |point| value(step, point))).collect();
    assert_close(&numbers(&file, "v"), &expected);
    assert_eq!(dimensions(&file, "south"), ["time", "lev", "lat_2", "lon"]);
    assert_eq!((numbers(&file, "lat_2"), numbers(&file, "height").len()), (vec![-60.0], 12));
    assert_eq!(
        [text(&file, "v", "units"), text(&file, "south", "units")],
        [Some("K".into()), None]
    );
    assert_eq!(numbers(&file, "time_bnds")[..2], [90.0, 120.0]);
    assert!(file.attribute("title").is_some() && file.attribute("first_step").is_none());

    let [written, source] = [Series::open(folder.path()).unwrap(), archive.series()]
        .map(|series| series.steps("v").unwrap());
    assert_eq!(written.calendar(), Some("noleap"));
    assert!((0..steps.len()).all(|step| written.time(step) == source.time(steps[step])));
}

#[test]
fn linked_variables_are_copied_unless_they_change_or_are_averaged_over() {
    let (archive, folder) = (Archive::empty(2), Folder::new());
    for step in [0, 1] {
        let mut file = archive.add(FileTimes {
            first_step: step,
            days: vec![step as f64],
            ..FileTimes::default()
        });
        add_bounds(&mut file, "lat", &[[-90.0, -30.0], [-30.0, 15.0], [15.0, 90.0]]);
        put(&mut file, "sensor", &[], &[2.0]);
        put(&mut file, "member", &[], &[step as f64]);
        put(&mut file, "crs", &[], &[0.0]);
        put(&mut file, "ps", &["time", "lat", "lon"], &[step as f64; 6]);
        file.variable_mut("lev")
            .unwrap()
            .put_attribute("formula_terms", "sigma: lev ps: ps")
            .unwrap();
        let mut variable = file.variable_mut("v").unwrap();
        for (name, text) in [
            ("coordinates", "sensor member"),
            ("grid_mapping", "crs: lat lon"),
            ("cell_measures", "area: absent"),
        ] {
            variable.put_attribute(name, text).unwrap();
        }
    }
    let frames = archive.frames(&Device::host()).select("lat", 1..);
    let file = export(frames.clone(), &[0, 1], &folder.join("v.nc")).unwrap();
    assert_eq!([numbers(&file, "sensor"), numbers(&file, "member")], [vec![2.0], vec![0.0, 1.0]]);
    assert_eq!(numbers(&file, &text(&file, "lat", "bounds").unwrap()), [-30.0, 15.0, 15.0, 90.0]);
    assert_eq!(text(&file, "v", "grid_mapping").unwrap(), "crs: lat lon");
    assert_eq!(
        [text(&file, "v", "cell_measures"), text(&file, "lev", "formula_terms")],
        [None, None]
    );

    let file =
        export(frames.clone().variables(["v", "ps"]), &[0, 1], &folder.join("both.nc")).unwrap();
    assert_eq!(text(&file, "lev", "formula_terms").unwrap(), "sigma: lev ps: ps");

    frames.mean().weights("area").compute().unwrap().write_netcdf(folder.join("mean.nc")).unwrap();
    let file = netcdf::open(folder.join("mean.nc")).unwrap();
    assert_eq!(
        (dimensions(&file, "v"), text(&file, "v", "coordinates")),
        (vec!["time".into(), "lev".into()], Some("sensor".into()))
    );
    assert!(file.variable("lat").is_none() && file.variable("member").is_none());
}

#[test]
fn a_coordinate_that_differs_between_files_is_not_taken_from_the_first() {
    let (archive, folder) = (Archive::empty(2), Folder::new());
    for (step, run) in [5.0, 6.0, 7.0, 7.0, 5.0].into_iter().enumerate() {
        let times = FileTimes { first_step: step, days: vec![step as f64], ..FileTimes::default() };
        let mut file = archive.add(times);
        put(&mut file, "run", &[], &[run]);
        put(&mut file, "swath", &["lat", "lon"], &[run; 6]);
        put(&mut file, "rounded", &["lat", "lon"], &[1.0 + 1e-8 * run; 6]);
        file.variable_mut("v").unwrap().put_attribute("coordinates", "run swath rounded").unwrap();
    }
    let frames = archive.frames(&Device::host());
    let file = export(frames.clone(), &[0, 1, 4], &folder.join("a.nc")).unwrap();
    assert_eq!(text(&file, "v", "coordinates").unwrap(), "run rounded");
    let means = frames.clone().mean().compute().unwrap();
    assert_eq!(means.changing_coordinates("v").unwrap(), ["time", "run", "swath"]);

    frames.steps(2..4).mean().compute().unwrap().write_netcdf(folder.join("b.nc")).unwrap();
    let file = netcdf::open(folder.join("b.nc")).unwrap();
    assert_eq!([numbers(&file, "run"), numbers(&file, "swath")], [vec![7.0], vec![7.0; 6]]);
}

#[test]
fn grid_mappings_with_one_name_stay_apart() {
    let (archive, folder) = (Archive::empty(2), Folder::new());
    let mut file = archive.add(FileTimes { days: vec![0.0], ..FileTimes::default() });
    file.add_group("g").unwrap();
    put(&mut file, "g/w", &["lat", "lon"], &[0.0; 6]);
    for (name, mapping, projection) in [("v", "crs", "mercator"), ("g/w", "g/crs", "orthographic")]
    {
        put(&mut file, mapping, &[], &[0.0])
            .put_attribute("grid_mapping_name", projection)
            .unwrap();
        file.variable_mut(name).unwrap().put_attribute("grid_mapping", "crs").unwrap();
    }
    drop(file);
    let frames = archive.frames(&Device::host()).variables(["v", "g/w"]);
    let file = export(frames, &[0], &folder.join("a.nc")).unwrap();
    let mapping = text(&file, "w", "grid_mapping").unwrap();
    assert_eq!(text(&file, &mapping, "grid_mapping_name").unwrap(), "orthographic");
}

#[test]
fn aligned_and_coalesced_files_give_one_grid() {
    let (archive, folder) = (Archive::empty(2), Folder::new());
    for step in [0, 1] {
        let times = FileTimes { first_step: step, days: vec![step as f64], ..FileTimes::default() };
        let mut file = archive.add(times);
        let mut latitudes = super::LATITUDES;
        if step == 1 {
            latitudes.reverse();
            file.variable_mut("lat").unwrap().put_values(&latitudes, ..).unwrap();
        }
        let half = [10.0, -10.0][step];
        add_bounds(&mut file, "lat", &latitudes.map(|centre| [centre - half, centre + half]));
    }
    let series = Series::builder().align(true).coalesce("lev").open([archive.folder.path()]);
    let frames = ncfeed::Frames::builder(&series.unwrap()).device(Device::host());
    let frames = frames.variables(["v".into(), Channel::new("height").treat_as_static(true)]);
    for steps in [&[0, 1][..], &[1]] {
        let file = export(frames.clone(), steps, &folder.join("a.nc")).unwrap();
        assert_eq!(dimensions(&file, "height"), dimensions(&file, "v")[1..]);
        assert!(text(&file, "lat", "bounds").is_some() && file.variable("lev").is_none());
    }
}

#[cfg(feature = "cli")]
#[test]
fn a_file_that_cannot_grow_ends_the_command_with_an_error() {
    use crate::support::cli::{command, outcome};

    let folder = Folder::new();
    for subcommand in ["export", "mean"] {
        let line =
            format!("{subcommand} data/storm -v T -d host -o {}/a.nc", folder.path().display());
        let ncfeed = command(&line);
        let mut shell = crate::support::child::program("sh");
        shell.args(["-c", r#"ulimit -f 40; exec "$0" "$@""#]).arg(ncfeed.get_program());
        let (status, _, stderr) = outcome(shell.args(ncfeed.get_args()));
        assert!(status == 1 && stderr.contains("a.nc: File too large"), "{stderr}");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn stations_have_their_names_and_the_positions_of_their_cells() {
    let (archive, folder) = (Archive::new(1, 1.0, "standard", 4), Folder::new());
    let channel = Channel::new("v")
        .stations([Station::new("north", 29.0, 0.26), Station::new("south", -59.0, 0.0)]);
    let file =
        export(archive.frames(&Device::host()).variables([channel]), &[0], &folder.join("a.nc"))
            .unwrap();
    assert_eq!(file.variable("station").unwrap().get_string(1).unwrap(), "south");
    assert_eq!([numbers(&file, "lat"), numbers(&file, "lon")], [[30.0, -60.0], [0.25, 0.0]]);
    assert_eq!(text(&file, "v", "coordinates").unwrap(), "lat lon");
}

#[test]
fn a_climatology_has_ascending_times_and_says_how_it_was_made() {
    let (archive, folder) = (Archive::monthly_with_bounds(2), Folder::new());
    let means =
        archive.frames(&Device::host()).steps(7..).mean().by(Grouping::Month).compute().unwrap();
    means.write_netcdf(folder.join("a.nc")).unwrap();
    let file = netcdf::open(folder.join("a.nc")).unwrap();
    assert_close(&numbers(&file, "v"), means.values("v").unwrap());
    assert_eq!(numbers(&file, "month"), Vec::from_iter((1..=12).map(f64::from)));
    assert_eq!(numbers(&file, &text(&file, "time", "climatology").unwrap())[..2], [365.0, 396.0]);
    assert_eq!(
        text(&file, "v", "cell_methods").unwrap(),
        "time: mean within years time: mean over years (weighted by duration)"
    );
    let steps = Series::open(folder.path()).unwrap().steps("v").unwrap();
    assert!((0..12).all(|step| steps.time(step).unwrap().date() == (2000, step as u8 + 1, 15)));
}

#[test]
fn a_file_that_would_be_wrong_or_incomplete_is_refused() {
    let (archive, folder) = (Archive::new(4, 1.0, "standard", 2), Folder::new());
    let (options, path) = (archive.frames(&Device::host()), folder.join("a.nc"));
    assert_refused(export(options.clone().output(Output::Raw), &[0], &path), &["decoded values"]);
    assert_refused(
        export(options.clone(), &[0], &folder.join("absent/a.nc")),
        &["absent/a.nc", "No such file"],
    );

    let mut frames = options.build().unwrap();
    assert_refused(NetcdfWriter::create(&path, &frames, [4]), &["the 4 steps of v"]);
    let mut writer = NetcdfWriter::create(&path, &frames, [1]).unwrap();
    assert_refused(writer.write(&frames.runs(1).next().unwrap().unwrap()), &["takes next"]);
    assert_refused(writer.finish(), &["step 1 was not written"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_labels_its_means_and_writes_what_the_library_computes() {
    use crate::support::cli::{json_lines, run};

    let (archive, folder) = (Archive::monthly_with_bounds(1), Folder::new());
    let (input, out) = (archive.folder.path().display(), folder.join("a.nc"));
    let options = format!("{input} --var v --at lev=500 --device host");
    let frames = archive.frames(&Device::host()).at("lev", [500.0]);
    for (flags, mean, words) in [
        ("", frames.clone().mean(), "weighted by the time bounds"),
        (
            "--by season --no-time-bounds",
            frames.clone().mean().by(Grouping::Season).time_bounds(false),
            "unweighted",
        ),
        (
            "--by step --weights area",
            frames.clone().mean().by(Grouping::Step).weights("area"),
            "weighted by area",
        ),
    ] {
        let (status, stdout, stderr) =
            run(&format!("mean {options} {flags} --out {}", out.display()));
        assert!(status == 0 && stdout.contains(words), "{stdout}{stderr}");
        assert_close(
            &numbers(&netcdf::open(&out).unwrap(), "v"),
            mean.compute().unwrap().values("v").unwrap(),
        );
    }
    let rows = json_lines(&format!("stats {options} --weights area --json"));
    let means: Vec<f64> = rows.iter().map(|row| row["mean"].as_f64().unwrap()).collect();
    assert_close(&means, &numbers(&netcdf::open(&out).unwrap(), "v"));
    assert!(run(&format!("stats {options}")).1.contains(" mean(unweighted) "));

    assert_eq!(
        run(&format!(
            "export {input} --var height,v --steps 2:4 --device host --out {}",
            out.display()
        ))
        .0,
        0
    );
    assert_eq!(numbers(&netcdf::open(&out).unwrap(), "time"), [90.0, 120.0]);
    assert_eq!(run(&format!("export {options} --raw --out {}", out.display())).0, 2);
}
