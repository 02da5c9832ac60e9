//! Variables from different files in one buffer: separate sets of files, joins, and static variables.

use std::path::Path;

use ncfeed::{Align, Channel, DataHandle, Device, GpuBuffer, Result, Series, Span};

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, numbered, on_both_back_ends, open,
};

on_both_back_ends!(
    variables_in_their_own_files_are_aligned_by_time,
    joined_series_keep_variables_of_one_name_apart,
    join_on_common_times_leaves_the_others_out,
    static_variable_is_loaded_once,
);

fn build(
    series: &Series,
    channels: impl IntoIterator<Item = impl Into<Channel>>,
    device: &Device,
) -> Result<GpuBuffer> {
    GpuBuffer::builder(series)
        .variables(channels)
        .slots(2)
        .slot_steps(12)
        .device(device.clone())
        .build()
}

fn floats(handle: &DataHandle, name: &str) -> Vec<f32> {
    handle.field(name).unwrap().to_vec().unwrap()
}

/// What a variable with a `scale_factor` of -1 holds.
fn negated(steps: impl IntoIterator<Item = usize>) -> Vec<f32> {
    numbered(steps).into_iter().map(|value| -value).collect()
}

/// Adds a variable with no time to a file, which is made if it does not exist.
fn add_mask(path: &Path, values: &[f32; 4]) {
    let mut file =
        if path.exists() { netcdf::append(path).unwrap() } else { Format::Netcdf4.create(path) };
    file.add_dimension("cell", 4).unwrap();
    file.add_variable::<f32>("mask", &["cell"]).unwrap().put_values(values, ..).unwrap();
}

fn variables_in_their_own_files_are_aligned_by_time(device: Device) {
    let folder = Folder::new();
    let va = |hours| Spec::at(hours).named("va").with("scale_factor", -1f32);
    Spec::at(0..2).named("ua").write_in(&folder, "ua_1.nc");
    Spec::at(2..6).named("ua").write_in(&folder, "ua_2.nc");
    va(0..3).write_in(&folder, "va_1.nc");
    Spec { hours: vec![0.0, 60.0, 120.0], ..va(3..6) }
        .time_with("units", "minutes since 2020-01-01 03:00")
        .write(&folder.join("va_0.nc"), &numbered(3..6));
    for reader in BOTH_PATHS {
        let series = open(folder.path(), reader).unwrap();
        assert_refused(series.only_variable(), &["ua, va"]);
        let buffer = build(&series, ["ua", "va"], &device).unwrap();
        assert_eq!(buffer.steps().by_file().collect::<Vec<_>>(), [0..2, 2..6]);
        let handle = buffer.load_file(1, 0).unwrap().handle().unwrap();
        assert_eq!([floats(&handle, "ua"), floats(&handle, "va")], [numbered(2..6), negated(2..6)]);
    }
}

#[test]
fn variables_that_disagree_in_time_say_where() {
    for (hours, words) in [
        (&[0, 1, 5][..], ["step 2", "va is at 2020-01-01T05", "ua is at 2020-01-01T02"]),
        (&[0, 1], ["step 2", "va has ended", "common times"]),
        (&[1, 2], ["step 0", "va is at 2020-01-01T01", "ua is at 2020-01-01T00"]),
    ] {
        let folder = Folder::new();
        Spec::at(0..3).named("ua").write_in(&folder, "a.nc");
        Spec::at(hours.iter().copied()).named("va").write_in(&folder, "b.nc");
        let series = Series::open(folder.path()).unwrap();
        assert_refused(
            build(&series, ["ua", "va"], &Device::host()),
            &[&words[..], &["a.nc", "b.nc"]].concat(),
        );
        assert_eq!(series.steps("va").unwrap().len(), hours.len());
    }
}

#[test]
fn variable_with_a_reversed_axis_is_refused_beside_another() {
    let folder = Folder::new();
    let write = |name, lat: [f64; 4]| {
        Spec::at(0..2).named(name).coordinate("lat", "lat", &lat).write_in(&folder, name)
    };
    write("ua", [0.0, 1.0, 2.0, 3.0]);
    write("va", [0.5, 1.5, 2.5, 3.5]);
    write("ta", [3.0, 2.0, 1.0, 0.0]);
    let series = Series::open(folder.path()).unwrap();
    build(&series, ["ua", "va"], &Device::host()).unwrap();
    assert_refused(build(&series, ["ua", "ta"], &Device::host()), &["ta has lat reversed"]);
}

#[test]
fn file_that_lacks_a_variable_never_loses_steps_silently() {
    let steps = |files: &[(&str, &'static str, &[usize])]| {
        let folder = Folder::new();
        for &(file, name, hours) in files {
            Spec::at(hours.iter().copied()).named(name).write_in(&folder, file);
        }
        Series::open(folder.path())?.steps("v").map(|steps| steps.len())
    };
    // Renamed, in the middle or from some date on.
    assert_refused(
        steps(&[("a", "v", &[0]), ("b", "w", &[1]), ("c", "v", &[2])]),
        &["/b: ", "no v"],
    );
    assert_refused(
        steps(&[("a", "v", &[0, 1]), ("b", "w", &[2]), ("c", "w", &[3])]),
        &["/b: ", "no v"],
    );
    // Where files share their ends, where names alternate, and where files are named for it.
    assert_refused(
        steps(&[("a", "v", &[0, 1]), ("b", "w", &[1, 2, 3]), ("c", "v", &[3, 4])]),
        &["/b: "],
    );
    assert_refused(
        steps(&[("a", "v", &[0]), ("b", "w", &[1]), ("c", "v", &[2]), ("d", "w", &[3])]),
        &["/b: "],
    );
    assert_refused(
        steps(&[("f0", "v", &[0]), ("f1", "w", &[1]), ("f2", "v", &[2]), ("f3", "w", &[3])]),
        &["/f1: "],
    );
    assert_refused(steps(&[("w_1", "v", &[0, 1]), ("w_2", "w", &[2, 3])]), &["/w_2: "]);
    // Constants, dated long before.
    assert_eq!(steps(&[("const", "w", &[0]), ("means", "v", &[90, 91])]).unwrap(), 2);
    assert_eq!(steps(&[("const", "v", &[0]), ("means", "w", &[90, 91])]).unwrap(), 1);
    // Interleaved with it at other times, or named after another variable.
    assert_eq!(
        steps(&[
            ("inst0", "v", &[0]),
            ("mean3", "w", &[3]),
            ("inst6", "v", &[6]),
            ("mean9", "w", &[9])
        ])
        .unwrap(),
        2
    );
    assert_eq!(steps(&[("v_1", "v", &[0, 1]), ("w_1", "w", &[2])]).unwrap(), 2);

    // A file that has times, but no data along them.
    let folder = Folder::with_series(&[2]);
    let without_data = Spec::at(2..4)
        .named("time_bounds")
        .time_with("bounds", "time_bounds")
        .write_in(&folder, "b.nc");
    assert_refused(Series::open(folder.path()).unwrap().steps("v"), &["b.nc: ", "no v"]);
    add_mask(&without_data, &[0.0; 4]);
    assert_refused(Series::open(folder.path()).unwrap().steps("v"), &["b.nc: ", "no v"]);

    // Every other file lacks it, but all have `v`.
    let folder = Folder::with_series(&[1, 1, 1, 1]);
    for name in ["0.nc", "2.nc"] {
        netcdf::append(folder.join(name)).unwrap().add_variable::<f32>("w", &["time"]).unwrap();
    }
    assert_refused(Series::open(folder.path()).unwrap().steps("w"), &["1.nc: ", "no w"]);
}

fn joined_series_keep_variables_of_one_name_apart(device: Device) {
    let folder = Folder::new();
    let surface = Spec::at(0..3).named("z").write_in(&folder, "sfc.nc");
    add_mask(&surface, &[1.0, 0.0, 0.0, 1.0]);
    let levels =
        Spec::at(0..3).named("z").dimensions(["time", "level", "lon"]).with("scale_factor", -1f32);
    let levels = levels
        .coordinate("level", "level", &[1000.0, 850.0, 700.0, 500.0])
        .write_in(&folder, "pl.nc");
    let invariant = Spec::at([99]).named("z").write_in(&folder, "invariant.nc");
    let [surface, levels, invariant] =
        [surface, levels, invariant].map(|path| Series::open(path).unwrap());
    let series =
        Series::join([("sfc", &surface), ("pl", &levels), ("fx", &invariant)], Align::Identical)
            .unwrap();

    let orography = Channel::new("fx/z").treat_as_static(true);
    let buffer =
        build(&series, ["sfc/z".into(), "pl/z".into(), "mask".into(), orography], &device).unwrap();
    let handle = buffer.load_steps(1..3, 0).unwrap().handle().unwrap();
    let fields: Vec<_> = handle.fields().map(|field| field.to_vec::<f32>().unwrap()).collect();
    assert_eq!(fields, [numbered(1..3), negated(1..3), vec![1.0, 0.0, 0.0, 1.0], numbered([99])]);
    assert_eq!(
        ["level", "pl/level"].map(|name| buffer.axis::<i32>(0, name).unwrap().values()[1]),
        [850; 2]
    );

    assert_refused(series.steps("z"), &["sfc/z, pl/z, fx/z"]);
    assert_refused(series.steps("t"), &["\"t\"", "sfc/mask", "pl/level"]);
    assert_refused(build(&series, ["sfc/z", "fx/z"], &device), &["invariant.nc", "static channel"]);
    assert_refused(Series::join([("a", &surface), ("a", &levels)], Align::Common), &["\"a\""]);
}

fn join_on_common_times_leaves_the_others_out(device: Device) {
    let hourly = Folder::new();
    let sparse = Folder::new();
    Spec::at(0..20).deflate(&[5, 4, 8]).write_in(&hourly, "a.nc");
    Spec::at(20..22).write_in(&hourly, "b.nc");
    Spec::at(22..30).write_in(&hourly, "c.nc");
    let common = [0, 3, 6, 7, 8, 19, 22, 29];
    Spec::at([0, 3, 6, 7]).with("scale_factor", -1f32).write_in(&sparse, "d.nc");
    Spec::at([7, 8, 19, 22, 29, 40]).with("scale_factor", -1f32).write_in(&sparse, "e.nc");
    for reader in BOTH_PATHS {
        let [a, b] = [&hourly, &sparse].map(|folder| open(folder.path(), reader).unwrap());
        assert_refused(
            Series::join([("a", &a), ("b", &b)], Align::Identical),
            &["d.nc", "a.nc", "step 1"],
        );
        let series = Series::join([("a", &a), ("b", &b)], Align::Common).unwrap();
        let steps = series.steps("a/v").unwrap();
        assert_eq!(
            (steps.locate(6), steps.step(0, 19), steps.step(0, 18)),
            (Some((2, 0)), Some(5), None)
        );

        let buffer = build(&series, ["a/v", "b/v"], &device).unwrap();
        for (start, stride) in [(0, 1), (1, 2), (2, 3), (7, 1)] {
            let handle = buffer
                .load_steps(Span::from(start..).step_by(stride), 0)
                .unwrap()
                .handle()
                .unwrap();
            let hours = || common[start..].iter().step_by(stride).copied();
            assert_eq!(
                [floats(&handle, "a/v"), floats(&handle, "b/v")],
                [numbered(hours()), negated(hours())]
            );
        }
        let disjoint = open(hourly.join("b.nc"), reader).unwrap();
        assert_refused(
            Series::join([("a", &disjoint), ("b", &b)], Align::Common),
            &["d.nc", "no time in common"],
        );
    }
}

fn static_variable_is_loaded_once(device: Device) {
    let mask = [1.0, 0.0, 1.0, 1.0];
    for mask_files in [&["land.nc"][..], &["0.nc", "1.nc", "2.nc"], &["0.nc"]] {
        let folder = Folder::with_series(&[2, 1, 3]);
        mask_files.iter().for_each(|name| add_mask(&folder.join(name), &mask));
        let buffer = build(&Series::open(folder.path()).unwrap(), ["mask", "v"], &device).unwrap();
        let metrics_when_built = buffer.metrics();
        let stream = device.stream().unwrap();
        let addresses = [0, 1, 2].map(|file| {
            let handle = buffer.load_file(file, file % 2).unwrap().handle().unwrap();
            let field = handle.field("mask").unwrap();
            assert!(
                field.is_static() && field.shape() == [1, 4] && floats(&handle, "mask") == mask
            );
            assert_eq!(floats(&handle, "v"), numbered(handle.steps()));
            field.on::<f32, _>(&stream, |view| view.ptr() as usize).unwrap()
        });
        assert_eq!(addresses, [addresses[0]; 3]);
        // The six chunks of `v`, and nothing else.
        let metrics = buffer.metrics();
        assert_eq!(metrics.bytes_delivered() - metrics_when_built.bytes_delivered(), 6 * 128);
        let without_mask = build(&Series::open(folder.path()).unwrap(), ["v"], &device).unwrap();
        without_mask.load_steps(.., 0).unwrap().handle().unwrap();
        assert_eq!(
            metrics.bytes_read() - metrics_when_built.bytes_read(),
            without_mask.metrics().bytes_read()
        );
        assert_eq!(buffer.size(2).unwrap().elements("mask").unwrap(), 4);
    }
}

#[test]
fn variable_without_time_that_changes_is_not_taken_for_static() {
    let folder = Folder::with_series(&[1, 1]);
    add_mask(&folder.join("0.nc"), &[0.0; 4]);
    add_mask(&folder.join("1.nc"), &[1.0; 4]);
    let series = Series::open(folder.path()).unwrap();
    let host = Device::host();
    assert_refused(build(&series, ["v", "mask"], &host), &["1.nc: mask", "0.nc", "static channel"]);
    let buffer =
        build(&series, ["v".into(), Channel::new("mask").treat_as_static(true)], &host).unwrap();
    assert_eq!(floats(&buffer.load_file(1, 0).unwrap().handle().unwrap(), "mask"), [0.0; 4]);
    let buffer =
        build(&series, ["v".into(), Channel::new("mask").treat_as_static(false)], &host).unwrap();
    assert_eq!(floats(&buffer.load_file(1, 0).unwrap().handle().unwrap(), "mask"), [1.0; 4]);
}

#[test]
fn variables_of_one_file_with_times_of_their_own_are_not_aligned() {
    let folder = Folder::new();
    let mut file = Format::Netcdf4.create(&folder.join("a.nc"));
    for (name, first) in [("a", 0.0), ("b", 100.0)] {
        let mut group = file.add_group(name).unwrap();
        group.add_dimension("time", 2).unwrap();
        group.add_variable::<f32>("v", &["time"]).unwrap();
        let mut time = group.add_variable::<f64>("time", &["time"]).unwrap();
        time.put_attribute("units", "days since 2020-01-01").unwrap();
        time.put_values(&[first, first + 1.0], ..).unwrap();
    }
    drop(file);
    let series = Series::open(folder.path()).unwrap();
    assert_refused(build(&series, ["a/v", "b/v"], &Device::host()), &["b/v is at 2020-04-10"]);
}

#[test]
fn times_that_cannot_be_decoded_must_still_be_equal() {
    let folder = Folder::new();
    for (name, months) in [("ua", [0, 1]), ("va", [0, 1]), ("ta", [12, 13])] {
        Spec::at(months)
            .named(name)
            .time_with("units", "ticks since 1850-1-1")
            .write_in(&folder, name);
    }
    let series = Series::open(folder.path()).unwrap();
    build(&series, ["ua", "va"], &Device::host()).unwrap();
    assert_refused(
        build(&series, ["ua", "ta"], &Device::host()),
        &["ta cannot be aligned", "ticks since"],
    );
}
