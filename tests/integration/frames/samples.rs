//! Stacks, crops and forcings. The Python tests hold them to NumPy under random options.

use std::task::Poll;
use std::time::Duration;

use ncfeed::{
    Array, Batch, Channel, Device, Forcing, Frames, FramesBuilder, Lease, Offset, OnBadFile,
    Output, Samples, Series, Shuffle, Stack, Time,
};

use super::{builder, sorted};
use crate::support::{
    Folder, PATIENCE, Spec, assert_refused, assert_same, numbered, on_both_back_ends,
};

on_both_back_ends!(
    stacks_share_their_frames_and_keep_their_own_sentinels,
    a_crop_wraps_around_and_reads_only_its_chunks,
    every_type_of_stack_has_the_bits_of_the_host,
    a_batch_is_written_into_the_callers_memory,
);

const ROWS: usize = 40;
const COLUMNS: usize = 72;

fn storm(device: &Device) -> FramesBuilder {
    Frames::builder(&Series::open("data/storm").unwrap()).device(device.clone())
}

/// Six steps of a global grid, whose values count its points, in chunks of 10 x 8.
fn globe() -> Folder {
    let folder = Folder::new();
    let longitudes: Vec<f64> = (0..COLUMNS).map(|column| 5.0 * column as f64).collect();
    let latitudes: Vec<f64> = (0..ROWS).map(|row| 78.0 - 4.0 * row as f64).collect();
    let values: Vec<f32> = (0..6 * ROWS * COLUMNS).map(|point| point as f32).collect();
    let spec =
        Spec::new(&[6, ROWS, COLUMNS]).dimensions(["time", "lat", "lon"]).deflate(&[1, 10, 8]);
    let spec = spec.coordinate("lat", "lat", &latitudes).coordinate("lon", "lon", &longitudes);
    spec.write(&folder.join("globe.nc"), &values);
    folder
}

fn bytes_of(batch: Batch) -> Vec<u8> {
    let lease = Lease::from(batch);
    let array = lease.array(0).unwrap();
    let mut bytes = vec![0; array.bytes()];
    array.read(&mut bytes).unwrap();
    bytes
}

fn stacks_share_their_frames_and_keep_their_own_sentinels(device: Device) {
    let frames = storm(&device).variables(["T"]).build().unwrap();
    let frames: Vec<Vec<f32>> =
        frames.map(|window| window.unwrap()[0].field("T").unwrap().to_vec().unwrap()).collect();
    assert!(frames[0].iter().any(|value| value.is_nan()));

    let inputs = Stack::new(["T"]).window([0, -2]).sentinel(-1.0);
    let targets = Stack::new(["T"]).window([Offset::hours(3)]);
    let mut samples = storm(&device)
        .shuffle(Shuffle::Auto, 1)
        .samples([("x", inputs), ("y", targets)], 4)
        .unwrap();
    let mut anchors = Vec::new();
    for sample in &mut samples {
        let sample = sample.unwrap();
        let [x, y] = ["x", "y"].map(|name| sample.batch(name).unwrap());
        let batch_anchors: Vec<usize> = x.steps().map(|steps| steps[0]).collect();
        let expected_x =
            batch_anchors.iter().flat_map(|&step| [step, step - 2]).flat_map(|step| &frames[step]);
        let expected_x: Vec<f32> =
            expected_x.map(|&value| if value.is_nan() { -1.0 } else { value }).collect();
        let expected_y: Vec<f32> =
            batch_anchors.iter().flat_map(|step| frames[step + 1].clone()).collect();
        assert_same(&x.to_vec().unwrap(), &expected_x);
        assert_same(&y.to_vec().unwrap(), &expected_y);
        anchors.extend(batch_anchors);
    }
    assert_eq!(sorted(anchors), Vec::from_iter(2..28));
    assert_eq!(samples.frames().metrics().bytes_delivered() as usize, 29 * 4 * frames[0].len());
}

fn a_crop_wraps_around_and_reads_only_its_chunks(device: Device) {
    let folder = globe();
    let mut has_wrapped = false;
    for seed in 0..8 {
        let mut batches =
            builder(&folder, &device).crop("lat", 7).crop("lon", 20).seed(seed).batches(6).unwrap();
        let batch = batches.next().unwrap().unwrap();
        let [("lat", first_rows), ("lon", first_columns)] = &batch.origins()[..] else {
            panic!("two origins")
        };
        let mut expected = Vec::new();
        let mut chunks = std::collections::HashSet::new();
        for step in 0..6 {
            for row in first_rows[step]..first_rows[step] + 7 {
                for column in
                    (first_columns[step]..first_columns[step] + 20).map(|column| column % COLUMNS)
                {
                    expected.push(((step * ROWS + row) * COLUMNS + column) as f32);
                    chunks.insert((step, row / 10, column / 8));
                }
            }
            has_wrapped |= first_columns[step] + 20 > COLUMNS;
        }
        assert_eq!(batch.to_vec::<f32>().unwrap(), expected);
        assert_eq!(batches.frames().metrics().chunks_decoded() as usize, chunks.len());
    }
    assert!(has_wrapped);
}

fn every_type_of_stack_has_the_bits_of_the_host(device: Device) {
    let stack = |output| {
        let variables =
            Stack::new(["T", "lat", "lon"]).window([0, 1]).output(output).sentinel(-2.0);
        Forcing::ALL.iter().copied().fold(variables, Stack::forcing)
    };
    let whole = |output| Stack::new(["T"]).output(output).sentinel(0.5);
    for is_cropped in [false, true] {
        let first_sample = |device: &Device| {
            let outputs = [Output::F32, Output::F64, Output::F16, Output::Bf16].into_iter();
            let stacks = outputs.flat_map(|output| [stack(output), whole(output)]);
            let stacks = stacks.chain([Stack::new(["U"]).output(Output::Raw)]);
            let options = storm(device).shuffle(Shuffle::Exact, 2);
            let options = if is_cropped { options.crop("lat", 9).crop("lon", 31) } else { options };
            let named = stacks.enumerate().map(|(number, stack)| (number.to_string(), stack));
            let sample = options.samples(named, 3).unwrap().next().unwrap().unwrap();
            sample.into_batches().into_iter().map(bytes_of).collect::<Vec<_>>()
        };
        let arrays = first_sample(&device);
        assert!(arrays == first_sample(&Device::host()));
        let singles: Vec<f32> = bytemuck::pod_collect_to_vec(&arrays[0]);
        let doubles: Vec<f64> = bytemuck::pod_collect_to_vec(&arrays[2]);
        assert_eq!(singles, doubles.iter().map(|&value| value as f32).collect::<Vec<_>>());
    }
}

fn a_batch_is_written_into_the_callers_memory(device: Device) {
    let folder = Folder::with_series(&[5, 4]);
    let options = builder(&folder, &device).window(2).reserve_batches(false);
    let mut samples = Samples::from(options.batches(5).unwrap());
    let device_bytes = samples.frames().metrics().device_bytes();
    let stream = device.stream().unwrap();
    let mut array = Array::<f32>::zeros(&device, 5 * numbered([0, 1]).len()).unwrap();
    for expected_steps in [0..5, 5..8] {
        let written = array.on_mut(&stream, |view| {
            // SAFETY: the array holds a full batch, and is lent to the stream.
            unsafe { samples.poll_into(&[view.mut_ptr().cast()], Some(&stream), 0, PATIENCE) }
        });
        let Poll::Ready(Some(Ok(infos))) = written.unwrap() else { panic!("no batch") };
        assert_eq!(infos[0].shape()[0], expected_steps.len());
        let expected = numbered(expected_steps.flat_map(|step| [step, step + 1]));
        assert_eq!(array.to_vec().unwrap()[..expected.len()], expected);
    }
    assert_eq!(samples.frames().metrics().device_bytes(), device_bytes);
    // SAFETY: there is no target.
    let Poll::Ready(Some(refusal)) = (unsafe { samples.poll_into(&[], None, 0, Duration::ZERO) })
    else {
        panic!("no answer")
    };
    assert_refused(refusal, &["1 stacks, but 0 arrays"]);
}

#[test]
fn a_bad_step_of_one_stack_takes_its_samples_from_all() {
    let folder = Folder::new();
    for (name, first) in [("u", 0), ("v", 0), ("v", 4)] {
        let steps = first..if name == "u" { 8 } else { first + 4 };
        Spec::at(steps.clone())
            .named(name)
            .write(&folder.join(&format!("{name}{first}.nc")), &numbered(steps));
    }
    let options = builder(&folder, &Device::host()).on_bad_file(OnBadFile::Skip);
    std::fs::remove_file(folder.join("v4.nc")).unwrap();
    let stacks = [("x", Stack::new(["u"])), ("y", Stack::new(["v"]).window([1]))];
    let mut samples = options.samples(stacks, 8).unwrap();
    let sample = samples.next().unwrap().unwrap();
    assert_eq!(sample.batch("x").unwrap().to_vec::<f32>().unwrap(), numbered(0..3));
    assert_eq!(sample.batch("y").unwrap().to_vec::<f32>().unwrap(), numbered(1..4));
    assert_eq!(samples.frames().skipped()[0].steps(), [4, 5, 6, 7]);
}

#[test]
fn no_window_leaps_from_one_period_to_the_next() {
    let periods = ["2020-08-01", "2020-08-03", "2020-08-04"].map(|day| Time::period(day).unwrap());
    let frames =
        storm(&Device::host()).variables(["T"]).periods(periods).window(3).build().unwrap();
    let first_steps: Vec<usize> = frames.map(|window| window.unwrap()[0].step()).collect();
    assert_eq!(first_steps, Vec::from_iter((0..6).chain(16..27)));
}

#[test]
fn a_bad_option_is_refused_with_the_name_of_its_stack() {
    let refused = |stack: Stack, words: &[&str]| {
        let stacks = [("good", Stack::new(["T"])), ("bad", stack)];
        assert_refused(
            storm(&Device::host()).samples(stacks, 1),
            &[&["stack bad"], words].concat(),
        );
    };
    refused(Stack::default(), &["channels cannot be zero"]);
    refused(Stack::new(["T"]).window([0; 0]), &["offsets"]);
    refused(Stack::new(["Q"]), &["Q"]);
    refused(Stack::new(["T", "T"]), &["named twice"]);
    refused(Stack::new(["T"]).window([Offset::hours(1)]), &["offset of 1h", "3h apart"]);
    refused(Stack::new(["T"]).axis("member"), &["member"]);
    refused(Stack::new(["T"]).output(Output::F16).sentinel(1e20), &["cannot hold the sentinel"]);
    refused(Stack::new(["T"]).forcing(Forcing::CosZenith).output(Output::Raw), &["cannot be raw"]);
    refused(
        Stack::new(["T"]).channel(Channel::new("U").select("lon", ..9)),
        &["cannot be stacked"],
    );
    refused(Stack::new([Channel::new("T").at("lev", [1.0])]), &["lev"]);

    let options = || storm(&Device::host()).variables(["T"]);
    assert_refused(options().crop("lat", 38).batches(1), &["37 points"]);
    assert_refused(options().crop("lev", 2).batches(1), &["lev", "lat, lon"]);
    assert_refused(options().crops_per_frame(2).batches(1), &["no crop"]);
    assert_refused(options().crop("lat", 2).build(), &["only batches"]);
    assert_refused(
        options().window(2).samples([("x", Stack::new(["T"]))], 1),
        &["each stack its window"],
    );
}
