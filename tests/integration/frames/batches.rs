//! Batches.

use ncfeed::{Batch, Channel, Device, F16, Frames, Output, Result, Series, Shuffle};

use super::{builder, least_budget};
use crate::support::{Folder, Spec, assert_refused, numbered, on_both_back_ends, read_view};

on_both_back_ends!(
    levels_planes_and_static_variables_are_stacked,
    a_batch_may_be_larger_than_the_ring,
    windows_that_share_a_launch_cost_no_load_and_keep_their_order,
    frames_of_any_alignment_and_number_are_gathered,
    keeping_every_batch_is_an_error_that_loses_nothing,
);

/// The first step of each sample, which must hold its [`numbered`] values.
fn starts(batches: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<usize>> {
    let check = |batch: Batch| {
        assert_eq!(batch.to_vec::<f32>().unwrap(), numbered(batch.steps().flatten().copied()));
        batch.steps().map(|steps| steps[0]).collect()
    };
    batches.map(|batch| check(batch.unwrap())).collect()
}

fn windows_that_share_a_launch_cost_no_load_and_keep_their_order(device: Device) {
    let folder = Folder::with_series(&[90, 3, 140]);
    for (window, more) in [(1, 0), (2, 0), (2, 40 * 128), (1, 1 << 24)] {
        let options = builder(&folder, &device).window(window);
        let least = least_budget(|budget| options.clone().memory(budget).batches(150));
        let mut batches = options.memory(least + more).batches(150).unwrap();
        assert_eq!(starts(&mut batches).concat(), Vec::from_iter(0..234 - window));
        assert_eq!(batches.frames().metrics().chunks_decoded(), 233);
    }
}

fn levels_planes_and_static_variables_are_stacked(device: Device) {
    let folder = Folder::new();
    let volume: Vec<f32> = (0..5 * 96).map(|at| -(at as f32)).collect();
    Spec::new(&[5, 3, 4, 8])
        .dimensions(["time", "lev", "lat", "lon"])
        .named("z")
        .write(&folder.join("z.nc"), &volume);
    Spec::at(0..5).write_in(&folder, "v.nc");
    Spec::at([0]).named("mask").write(&folder.join("mask.nc"), &numbered([77]));
    let channels = [
        Channel::new("v"),
        Channel::new("mask").treat_as_static(true),
        Channel::new("z").pick("lev", [2, 0]),
    ];
    let batches = builder(&folder, &device)
        .variables(channels)
        .window(2)
        .spacing(2)
        .shuffle(Shuffle::Exact, 1);
    let batch = batches.batches(3).unwrap().next().unwrap().unwrap();

    assert_eq!(batch.shape(), [3, 2, 4, 4, 8]);
    assert_eq!(batch.channels().collect::<Vec<_>>(), [("v", 0..1), ("mask", 1..2), ("z", 2..4)]);
    let level = |step: usize, level: usize| volume[step * 96 + level * 32..][..32].to_vec();
    let frame =
        |&step: &usize| [numbered([step]), numbered([77]), level(step, 2), level(step, 0)].concat();
    let expected: Vec<f32> = batch.steps().flatten().flat_map(frame).collect();
    assert_eq!(
        batch.on(&device.stream().unwrap(), |view| read_view::<f32>(&device, view)).unwrap(),
        expected
    );
    assert_eq!(batch.as_slice::<f32>().unwrap(), device.is_host().then_some(&expected[..]));
    assert_eq!(batch.times().len(), 3);
    for (steps, times) in batch.steps().zip(batch.times()) {
        assert_eq!(times[1].unwrap().to_string(), format!("2020-01-01T0{}:00:00", steps[0] + 2));
    }
    assert_refused(batch.to_vec::<f64>(), &["holds f32"]);
}

fn a_batch_may_be_larger_than_the_ring(device: Device) {
    let folder = Folder::with_series(&[6, 6]);
    let pairs = builder(&folder, &device).window(2);
    let least = least_budget(|budget| pairs.clone().memory(budget).batches(8));
    let mut batches = pairs.memory(least).batches(8).unwrap();
    assert_eq!(starts(batches.by_ref()), [vec![0, 1, 2, 3, 4, 5, 6, 7], vec![8, 9, 10]]);
    assert!(batches.frames().metrics().device_bytes() <= least as u64);
}

fn frames_of_any_alignment_and_number_are_gathered(device: Device) {
    // More frames than one launch copies, and frames longer than one group of threads copies.
    for (steps, len) in [(70, 3), (3, 40_001), (3, 40_002), (3, 40_000)] {
        let folder = Folder::new();
        let values: Vec<u8> = (0..steps * len).map(|at| (at % 251) as u8).collect();
        Spec::new(&[steps, len]).write(&folder.join("a.nc"), &values);
        let whole = |output| {
            builder(&folder, &device)
                .window(steps)
                .output(output)
                .batches(1)
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
        };
        assert!(whole(Output::Raw).to_vec::<u8>().unwrap() == values);
        let halves = whole(Output::F16).to_vec::<F16>().unwrap();
        assert!(halves.iter().map(|half| half.to_f32() as u8).eq(values));
    }
}

fn keeping_every_batch_is_an_error_that_loses_nothing(device: Device) {
    let folder = Folder::with_series(&[7]);
    let mut batches = builder(&folder, &device).batches(2).unwrap();
    let mut kept: Vec<_> = batches.by_ref().collect();
    assert_refused(kept.pop().unwrap(), &["batches that the caller still holds"]);
    assert_eq!(starts(kept.into_iter()), [[0, 1], [2, 3]]);
    assert_eq!(starts(batches), [vec![4, 5], vec![6]]);
}

#[test]
fn no_batch_crosses_epochs_and_a_short_one_can_be_dropped() {
    let folder = Folder::with_series(&[5]);
    let looping = builder(&folder, &Device::host()).looping(true);
    assert_eq!(
        starts(looping.clone().batches(3).unwrap().take(3)),
        [vec![0, 1, 2], vec![3, 4], vec![0, 1, 2]]
    );
    let mut whole = looping.clone().drop_last(true).batches(3).unwrap();
    assert_eq!(whole.epoch_len(), 1);
    assert_eq!(
        whole.by_ref().take(3).map(|batch| batch.unwrap().epoch()).collect::<Vec<_>>(),
        [0, 1, 2]
    );
    assert!(looping.drop_last(true).batches(6).unwrap().next().is_none());
}

#[test]
fn batches_resume_and_one_that_fails_is_not_passed() {
    let folder = Folder::with_series(&[3, 3]);
    let options = builder(&folder, &Device::host());
    std::fs::rename(folder.join("1.nc"), folder.join("away")).unwrap();
    let mut batches = options.clone().batches(2).unwrap();
    assert_eq!(starts(batches.by_ref().take(1)), [[0, 1]]);
    assert_refused(batches.next().unwrap(), &["1.nc"]);

    std::fs::rename(folder.join("away"), folder.join("1.nc")).unwrap();
    let mut resumed = builder(&folder, &Device::host()).batches(2).unwrap();
    resumed.resume(&batches.current_position()).unwrap();
    assert_eq!(starts(resumed), [[2, 3], [4, 5]]);
}

#[test]
fn channels_on_different_grids_are_not_stacked() {
    let storm = Frames::builder(&Series::open("data/storm").unwrap()).device(Device::host());
    let beside_u = |v: Channel| {
        storm.clone().variables([Channel::new("U").select("lon", 0..20), v]).batches(1)
    };
    let v = || Channel::new("V").select("lon", 0..20);
    assert_eq!(beside_u(v()).unwrap().next().unwrap().unwrap().shape(), [1, 1, 12, 37, 20]);
    assert_refused(
        beside_u(v().select("lat", 1..)),
        &["V cannot be stacked", "(lat 36, lon 20)", "(lat 37, lon 20) in U"],
    );
    assert_refused(beside_u(v().flip("lat")), &["point 0 of lat is at 30, but at 12"]);
    assert_refused(beside_u(v().select("lon", 1..21)), &["point 0 of lon"]);
}
