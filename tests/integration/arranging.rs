//! `align` and `coalesce` give files with other dimensions the same frames.

use ncfeed::{Allow, Channel, Device, Frames, GpuBuffer, Output, Series, SeriesBuilder, Span};

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, assert_same, load, numbered,
    on_both_back_ends,
};

const LAT: [f64; 4] = [-30.0, -10.0, 10.0, 30.0];
const LON: [f64; 8] = [0.0, 45.0, 90.0, 135.0, 180.0, 225.0, 270.0, 315.0];
const FILL: i16 = -32767;

on_both_back_ends! {
    every_order_and_direction_gives_the_frames_of_the_first_file,
    a_region_means_the_same_points_in_every_file,
    each_value_comes_from_the_first_index_that_has_it,
}

/// Writes the [`numbered`] values of two hours, with `time`, `lat` and `lon` at the given positions.
fn write_arranged(folder: &Folder, hour: usize, positions: [usize; 3], flips: [bool; 2]) {
    let mut shape = [0; 3];
    let mut names = [""; 3];
    for (position, (name, len)) in positions.into_iter().zip([("time", 2), ("lat", 4), ("lon", 8)])
    {
        shape[position] = len;
        names[position] = name;
    }
    let stored = |index: usize, len: usize, is_flipped| match is_flipped {
        true => len - 1 - index,
        false => index,
    };
    let mut values = vec![0f32; 64];
    for (at, value) in numbered(hour..hour + 2).into_iter().enumerate() {
        let mut index = [0; 3];
        index[positions[0]] = at / 32;
        index[positions[1]] = stored(at / 8 % 4, 4, flips[0]);
        index[positions[2]] = stored(at % 8, 8, flips[1]);
        values[(index[0] * shape[1] + index[1]) * shape[2] + index[2]] = value;
    }
    let lat: Vec<f64> = (0..4).map(|index| LAT[stored(index, 4, flips[0])]).collect();
    let lon: Vec<f64> = (0..8).map(|index| LON[stored(index, 8, flips[1])]).collect();
    let spec = Spec { time_axis: positions[0], unlimited: false, ..Spec::new(&shape) };
    let spec = if hour.is_multiple_of(4) { spec.deflate(&[2, 2, 2]) } else { spec };
    let spec = spec.first_hour(hour).dimensions(names);
    let spec = spec.coordinate("lat", "lat", &lat).coordinate("lon", "lon", &lon);
    spec.write(&folder.join(&format!("{hour}.nc")), &values);
}

/// 24 files of two steps each.
fn every_arrangement() -> Folder {
    let folder = Folder::new();
    let mut hour = 0;
    for positions in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for flips in [[false, false], [true, false], [false, true], [true, true]] {
            write_arranged(&folder, hour, positions, flips);
            hour += 2;
        }
    }
    folder
}

fn aligned() -> SeriesBuilder {
    Series::builder().align(true)
}

fn every_order_and_direction_gives_the_frames_of_the_first_file(device: Device) {
    let folder = every_arrangement();
    for reader in BOTH_PATHS {
        let series = aligned().reader(reader).open([folder.path()]).unwrap();
        assert_eq!(load::<f32>(&series, "v", Output::F32, &device).unwrap(), numbered(0..48));
    }
}

fn a_region_means_the_same_points_in_every_file(device: Device) {
    let folder = every_arrangement();
    let series = aligned().open([folder.path()]).unwrap();
    let channel = Channel::new("v").select("lat", Span::from(1..4)).flip("lat");
    let channel = channel.at("lon", [315.0, 0.0, 45.0]);
    let points = [31, 24, 25, 23, 16, 17, 15, 8, 9];
    let expected: Vec<f32> =
        (0..48).flat_map(|step| points.map(|at| numbered([step])[at])).collect();
    assert_eq!(load::<f32>(&series, channel.clone(), Output::F32, &device).unwrap(), expected);

    let mut frames = Frames::builder(&series).variables([channel]).device(device).build().unwrap();
    let mut count = 0;
    for frame in &mut frames {
        let dimensions = frame.unwrap()[0].field("v").unwrap().dimensions();
        let values =
            |axis: usize| dimensions[axis].coordinate().unwrap().unwrap().values().to_vec();
        assert_eq!([values(0), values(1)], [[30.0, 10.0, -10.0], [315.0, 0.0, 45.0]]);
        count += 1;
    }
    assert_eq!(count, 48);
}

#[test]
fn a_refusal_names_align_and_not_the_allowance() {
    for (positions, flips) in [([0, 1, 2], [true, false]), ([0, 2, 1], [false, false])] {
        let folder = Folder::new();
        write_arranged(&folder, 0, [0, 1, 2], [false, false]);
        write_arranged(&folder, 2, positions, flips);
        let refused = Series::open(folder.path()).unwrap().check("v");
        let error = assert_refused(refused, &["2.nc: ", "--align"]);
        assert!(!error.to_string().contains("--allow"), "{error}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn allowing_a_reversed_axis_gives_a_warning_that_names_align() {
    let folder = Folder::new();
    write_arranged(&folder, 0, [0, 1, 2], [false, false]);
    write_arranged(&folder, 2, [0, 1, 2], [true, false]);
    let stats = format!("stats {} --device host --allow coordinates", folder.path().display());
    let (status, _, stderr) = crate::support::cli::run(&stats);
    assert!(
        status == 0 && stderr.contains("lat reversed") && stderr.contains("--align"),
        "{stderr}"
    );
    assert_eq!(crate::support::cli::run(&format!("{stats} --align")).2, "");
}

#[test]
fn align_flips_by_any_coordinate_and_only_what_runs_the_other_way() {
    let north_up = |step| numbered([step]).chunks(8).rev().flatten().copied().collect::<Vec<_>>();
    let load_both = |folder: &Folder, builder: SeriesBuilder| {
        load::<f32>(&builder.open([folder.path()])?, "v", Output::F32, &Device::host())
    };
    let moving = || aligned().allow(Allow::Coordinates);

    let date_line = Folder::new();
    for (hour, values) in [[0.0, 90.0, 180.0, 270.0], [0.0, 90.0, -180.0, -90.0]].iter().enumerate()
    {
        Spec::at([hour])
            .coordinate("lat", "lat", values)
            .write_in(&date_line, &format!("{hour}.nc"));
    }
    assert_eq!(load_both(&date_line, moving()).unwrap(), numbered(0..2));

    let shifted = Folder::new();
    Spec::at([0]).coordinate("lat", "lat", &LAT).write_in(&shifted, "0.nc");
    let spec = Spec::at([1]).coordinate("lat", "lat", &[31.0, 11.0, -9.0, -29.0]);
    spec.write(&shifted.join("1.nc"), &north_up(1));
    assert_refused(load_both(&shifted, Series::builder()), &["lat reversed", "--align"]);
    assert_eq!(load_both(&shifted, moving()).unwrap(), numbered(0..2));

    let stations = Folder::new();
    let with_places = |hour, ids: [f64; 4]| {
        let spec = Spec::at([hour]).with("coordinates", "id height");
        spec.coordinate("id", "lat", &ids).coordinate("height", "lat", &ids.map(f64::sqrt))
    };
    with_places(0, [3.0, 1.0, 7.0, 5.0]).write_in(&stations, "0.nc");
    with_places(1, [5.0, 7.0, 1.0, 3.0]).write(&stations.join("1.nc"), &north_up(1));
    assert_eq!(load_both(&stations, aligned()).unwrap(), numbered(0..2));
}

#[test]
fn dimensions_that_are_renamed_and_swapped_are_told_by_their_names() {
    let folder = Folder::new();
    let square = |hour| Spec::new(&[1, 2, 2]).first_hour(hour);
    square(0).dimensions(["time", "lat", "lon"]).write(&folder.join("a.nc"), &[1u8, 2, 3, 4]);
    let swapped = square(1).dimensions(["time", "longitude", "latitude"]);
    swapped.write(&folder.join("b.nc"), &[5u8, 7, 6, 8]);
    assert_refused(Series::open(folder.path()).unwrap().check("v"), &["another order", "--align"]);
    let series = aligned().open([folder.path()]).unwrap();
    let loaded = load::<u8>(&series, "v", Output::Raw, &Device::host());
    assert_eq!(loaded.unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn levels_are_not_offered_for_coalescing() {
    let folder = Folder::new();
    let (spec, stored, _) = with_expver(1);
    spec.dimensions(["time", "level", "lat", "lon"]).write(&folder.join("b.nc"), &stored);
    Spec::at([0]).write_in(&folder, "a.nc");
    let error = assert_refused(Series::open(folder.path()).unwrap().check("v"), &["level 3"]);
    assert!(!error.to_string().contains("coalesce"), "{error}");
}

#[test]
fn align_does_not_accept_another_grid() {
    let folder = Folder::new();
    Spec::at([0]).coordinate("lat", "lat", &LAT).write_in(&folder, "a.nc");
    Spec::at([1]).coordinate("lat", "lat", &[30.0, 10.0, -10.0, -35.0]).write_in(&folder, "b.nc");
    assert_refused(
        aligned().open([folder.path()]).unwrap().check("v"),
        &["b.nc: ", "another grid"],
    );
    aligned().allow(Allow::Coordinates).open([folder.path()]).unwrap().check("v").unwrap();
}

#[test]
fn a_flip_or_align_makes_up_for_a_variable_whose_axis_is_reversed() {
    let folder = Folder::new();
    let north_up: Vec<f32> = numbered([0]).chunks(8).rev().flatten().copied().collect();
    let reversed: Vec<f64> = LAT.into_iter().rev().collect();
    Spec::at([0]).named("u").coordinate("lat", "lat", &LAT).write_in(&folder, "u.nc");
    Spec::at([0]).coordinate("lat", "lat", &reversed).write(&folder.join("v.nc"), &north_up);
    let load_v = |builder: SeriesBuilder, channels: [Channel; 2]| {
        let series = builder.open([folder.path()])?;
        let buffer =
            GpuBuffer::builder(&series).variables(channels).device(Device::host()).build()?;
        buffer.load_steps(.., 0)?.handle()?.field("v")?.to_vec::<f32>()
    };
    let [u, v] = ["u", "v"].map(Channel::new);
    let flipped = |channel: &Channel| channel.clone().flip("lat");

    for channels in [[u.clone(), v.clone()], [flipped(&u), flipped(&v)]] {
        assert_refused(
            load_v(Series::builder(), channels),
            &["lat reversed", "flip lat", "--align"],
        );
    }
    assert_eq!(load_v(Series::builder(), [u.clone(), flipped(&v)]).unwrap(), numbered([0]));
    assert_eq!(load_v(Series::builder(), [flipped(&u), v.clone()]).unwrap(), north_up);
    assert_eq!(load_v(aligned(), [v, u]).unwrap(), numbered([0]));
}

/// Two steps of `v(time, expver 3, lat 4, lon 8)`, and what they coalesce to. The first value is
/// missing at every `expver`.
fn with_expver(first_hour: usize) -> (Spec, Vec<i16>, Vec<i16>) {
    let mut coalesced: Vec<i16> =
        numbered(first_hour..first_hour + 2).into_iter().map(|value| value as i16).collect();
    coalesced[0] = FILL;
    let mut stored = Vec::new();
    for frame in coalesced.chunks(32) {
        for expver in 0..3 {
            stored.extend(frame.iter().enumerate().map(
                |(at, &value)| match (at % 3).cmp(&expver) {
                    std::cmp::Ordering::Less if value != FILL => -1,
                    std::cmp::Ordering::Equal => value,
                    _ => FILL,
                },
            ));
        }
    }
    let spec = Spec::new(&[2, 3, 4, 8]).dimensions(["time", "expver", "lat", "lon"]);
    (spec.first_hour(first_hour).with("_FillValue", FILL), stored, coalesced)
}

fn each_value_comes_from_the_first_index_that_has_it(device: Device) {
    let folder = Folder::new();
    let layouts: [fn(Spec) -> Spec; 4] = [
        |spec| spec.format(Format::Cdf2),
        |spec| spec.deflate(&[1, 1, 4, 8]),
        |spec| spec.deflate(&[2, 2, 3, 3]),
        |spec| Spec { big_endian: true, ..spec },
    ];
    let mut expected = Vec::new();
    for (number, layout) in layouts.into_iter().enumerate() {
        let (spec, stored, coalesced) = with_expver(2 * number);
        layout(spec).write(&folder.join(&format!("{number}.nc")), &stored);
        expected.extend(coalesced);
    }
    let plain: Vec<i16> = (0..32).collect();
    Spec::at([8]).with("_FillValue", FILL).write(&folder.join("final.nc"), &plain);
    expected.extend(plain);
    let values: Vec<f32> =
        expected.iter().map(|&value| if value == FILL { f32::NAN } else { value.into() }).collect();

    for reader in BOTH_PATHS {
        let builder = Series::builder().reader(reader).coalesce("expver");
        let series = builder.open([folder.path()]).unwrap();
        assert_eq!(series.variable("v").unwrap().dimensions(), ["time", "lat", "lon"]);
        assert_same(&load(&series, "v", Output::F32, &device).unwrap(), &values);
        assert_eq!(load::<i16>(&series, "v", Output::Raw, &device).unwrap(), expected);
        let every_third_lon = Channel::new("v").pick("lon", [7, 4, 1]);
        let picked: Vec<f32> = values.chunks(8).flat_map(|row| [row[7], row[4], row[1]]).collect();
        assert_same(&load(&series, every_third_lon, Output::F32, &device).unwrap(), &picked);
    }
}

#[test]
fn a_refusal_names_the_dimension_to_coalesce_whichever_file_has_it() {
    for plain_hour in [0, 9] {
        let folder = Folder::new();
        let (spec, stored, _) = with_expver(4);
        spec.write(&folder.join("mixed.nc"), &stored);
        Spec::at([plain_hour]).write_in(&folder, "final.nc");
        assert_refused(Series::open(folder.path()).unwrap().check("v"), &["--coalesce expver"]);
        let along_time = Series::builder().coalesce("time").open([folder.path()]);
        assert_refused(along_time, &[".nc: ", "steps along time"]);
    }
}

#[test]
fn a_saved_series_keeps_its_arrangement() {
    let folder = Folder::new();
    write_arranged(&folder, 0, [0, 1, 2], [false, false]);
    write_arranged(&folder, 2, [0, 2, 1], [true, false]);
    let (spec, stored, _) = with_expver(3);
    spec.write(&folder.join("mixed.nc"), &stored);
    let series = aligned().coalesce("expver").drop_repeats(true).open([folder.path()]).unwrap();
    let restored = Series::from_bytes(&series.to_bytes()).unwrap();
    assert_eq!(load::<f32>(&restored, "v", Output::F32, &Device::host()).unwrap(), numbered(0..5));
}
