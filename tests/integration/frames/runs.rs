//! Runs: consecutive frames as one array.

use std::task::Poll;
use std::time::Duration;

use ncfeed::{
    Cache, Channel, Device, Frames, Lease, OnBadFile, Result, Run, Series, Shuffle, Span, testing,
};

use super::{builder, steps, tight};
use crate::support::{Folder, PATIENCE, Spec, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(
    a_run_ends_with_its_block_its_limit_or_its_epoch,
    runs_give_the_frames_that_next_gives_in_every_order,
    a_run_ends_with_the_first_block_of_any_channel,
    a_run_ends_before_an_unreadable_frame,
    a_position_counts_every_frame_of_a_run,
    a_leased_run_outlives_its_frames,
);

/// The steps of each run, which must hold their [`numbered`] values in every channel.
fn steps_of_runs(runs: impl Iterator<Item = Result<Run>>) -> Vec<Vec<usize>> {
    let checked = |run: Run| {
        for field in run.fields() {
            assert_eq!(field.shape(), [run.steps().len(), 4, 8]);
            assert_eq!(field.to_vec::<f32>().unwrap(), numbered(run.steps().iter().copied()));
        }
        run.steps().to_vec()
    };
    runs.map(|run| checked(run.unwrap())).collect()
}

fn a_run_ends_with_its_block_its_limit_or_its_epoch(device: Device) {
    let folder = Folder::with_series(&[5, 2]);
    let options = builder(&folder, &device);
    let all = |options: ncfeed::FramesBuilder, max_frames| {
        steps_of_runs(options.build().unwrap().runs(max_frames).take(3))
    };
    assert_eq!(all(options.clone(), usize::MAX), [&[0, 1, 2, 3, 4][..], &[5, 6]]);
    assert_eq!(all(options.clone(), 3), [&[0, 1, 2][..], &[3, 4], &[5, 6]]);
    let every_second = Span::from(..).step_by(2);
    assert_eq!(all(options.clone().steps(every_second), 9), [&[0, 2, 4][..], &[6]]);
    assert_eq!(all(options.clone().step_list([1, 2, 2, 3, 0]), 9), [&[1, 2][..], &[2, 3], &[0]]);
    assert_eq!(all(options.clone().reverse(true), 9), [[6], [5], [4]]);
    // The next epoch begins with the step after the last one of this epoch.
    let looping = options.step_list([2, 3, 0, 1]).looping(true);
    assert_eq!(all(looping, 9), [[2, 3], [0, 1], [2, 3]]);
}

fn runs_give_the_frames_that_next_gives_in_every_order(device: Device) {
    let folder = Folder::with_series(&[9, 1, 14, 6]);
    let cache = Cache::new(&device, 1 << 20);
    let options = builder(&folder, &device).looping(true);
    let orders = [
        options.clone(),
        options.clone().cache(&cache),
        options.clone().reuse_between_epochs(false),
        options.clone().hop(3),
        options.clone().shard(1, 3),
        options.clone().shuffle(Shuffle::Blocks, 1),
        options.shuffle(Shuffle::Exact, 2).shard(0, 2),
    ];
    for order in orders {
        for options in [tight(order.clone(), 0), tight(order.clone(), 40), order] {
            let expected = steps(options.clone().build().unwrap().take(70));
            let mut frames = options.build().unwrap();
            let mut found = Vec::new();
            while found.len() < 70 {
                found.extend(steps_of_runs(frames.runs(4).take(2)).concat());
                found.extend(steps(frames.by_ref().take(1)));
            }
            assert_eq!(found[..70], expected);
        }
    }
}

fn a_run_ends_with_the_first_block_of_any_channel(device: Device) {
    let folder = Folder::new();
    Spec::at(0..6).write_in(&folder, "v0.nc");
    Spec::at(6..8).write_in(&folder, "v1.nc");
    Spec::at(0..3).named("w").write_in(&folder, "w0.nc");
    Spec::at(3..8).named("w").write_in(&folder, "w1.nc");
    let mut frames = builder(&folder, &device).variables(["v", "w"]).build().unwrap();
    assert_eq!(steps_of_runs(frames.runs(9)), [&[0, 1, 2][..], &[3, 4, 5], &[6, 7]]);

    frames.seek(4).unwrap();
    let run = frames.runs(9).next().unwrap().unwrap();
    let frame = run.frame(1).unwrap();
    assert_eq!((frame.step(), frame.time()), (5, frames.steps().time(5)));
    assert_eq!(run.times().collect::<Vec<_>>(), [4, 5].map(|step| frames.steps().time(step)));
    for field in frame.fields() {
        assert_eq!(field.to_vec::<f32>().unwrap(), numbered([5]));
    }
    assert_refused(run.frame(2), &["no frame 2", "it has 2"]);
}

fn a_run_ends_before_an_unreadable_frame(device: Device) {
    let folder = Folder::new();
    let path = Spec::at(0..7).deflate(&[2, 4, 8]).write_in(&folder, "a.nc");
    let chunks = testing::stored_ranges(&Series::open(&path).unwrap(), "v", usize::MAX).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[chunks[1].bytes.end as usize - 1] ^= 1;
    std::fs::write(&path, bytes).unwrap();

    let options = builder(&folder, &device);
    let mut frames = options.clone().build().unwrap();
    let mut runs = frames.runs(9);
    assert_eq!(steps_of_runs(runs.by_ref().take(1)), [[0, 1]]);
    assert_refused(runs.next().unwrap(), &["a.nc", "damaged"]);
    assert!(runs.next().is_none());

    let mut frames = options.on_bad_file(OnBadFile::Skip).build().unwrap();
    assert_eq!(steps_of_runs(frames.runs(9)), [&[0, 1][..], &[4, 5, 6]]);
    assert_eq!(frames.skipped()[0].steps(), [2, 3]);
}

fn a_position_counts_every_frame_of_a_run(device: Device) {
    let folder = Folder::with_series(&[6]);
    let options = builder(&folder, &device);
    let mut frames = options.clone().build().unwrap();
    let Poll::Ready(run) = frames.next_run_for(4, PATIENCE) else {
        panic!("the load has not ended")
    };
    assert_eq!(steps_of_runs(run.into_iter()), [[0, 1, 2, 3]]);

    let mut resumed = options.build().unwrap();
    resumed.resume(&frames.current_position()).unwrap();
    assert_eq!(steps(resumed), [4, 5]);
    frames.set_reverse(true).unwrap();
    assert_eq!(steps(frames), [2, 1, 0]);
}

fn a_leased_run_outlives_its_frames(device: Device) {
    let folder = Folder::with_series(&[4]);
    let channels = [Channel::new("v"), Channel::new("v").named("first").treat_as_static(true)];
    let mut frames = builder(&folder, &device).variables(channels).build().unwrap();
    frames.seek(1).unwrap();
    let lease = Lease::from(frames.runs(9).next().unwrap().unwrap());
    drop(frames);

    let shapes: Vec<_> = lease.arrays().map(|array| array.shape().to_vec()).collect();
    assert_eq!(shapes, [[3, 4, 8], [1, 4, 8]]);
    assert_eq!([0, 1].map(|index| lease.attributes(index).unwrap().len()), [3, 1]);
    let mut values = vec![0f32; 3 * 32];
    let array = lease.array(lease.find("v").unwrap()).unwrap();
    array.read(bytemuck::cast_slice_mut(&mut values)).unwrap();
    assert_eq!(values, numbered(1..4));
}

#[test]
fn runs_of_windows_or_of_no_frames_are_refused_without_moving() {
    let folder = Folder::with_series(&[3]);
    let options = Frames::builder(&Series::open(folder.path()).unwrap());
    let mut frames = options.clone().build().unwrap();
    let Poll::Ready(Some(refused)) = frames.next_run_for(0, Duration::ZERO) else { panic!() };
    assert_refused(refused, &["frames in a run cannot be zero"]);
    assert_eq!(steps(frames), [0, 1, 2]);

    let mut frames = options.window(2).build().unwrap();
    let outcomes: Vec<_> = frames.runs(9).collect();
    let [refused] = <[_; 1]>::try_from(outcomes).unwrap();
    assert_refused(refused, &["a window here has 2"]);
}
