//! Which steps are paired, and what the budget changes.

use std::sync::Arc;

use ncfeed::testing::{self, AccessKind};
use ncfeed::{Allow, Device, Error, Frames, FramesBuilder, Offset, OnBadFile, Series, Span};
use parking_lot::Mutex;

use super::{Archive, assert_describes, assert_tendency};
use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    pairs_are_of_chosen_steps_and_do_not_cross_gaps,
    a_lone_gap_is_found_in_a_long_series,
    two_forecasts_are_never_paired,
    the_bits_depend_on_neither_the_budget_nor_the_threads,
    chunks_are_read_once_where_the_budget_allows,
    skipped_steps_take_their_pairs_with_them,
    a_tendency_that_cannot_be_taken_is_refused,
);

fn pairs_are_of_chosen_steps_and_do_not_cross_gaps(device: Device) {
    let files = [vec![0, 1, 2, 3, 4], vec![6, 7, 8], vec![9, 10, 11, 20, 21, 22, 23]];
    let (archive, hours) = (Archive::new(&files, &[0.0, 1.0], 9), files.concat());
    let check = |frames: FramesBuilder, offset: Offset, pairs: &[(usize, usize)]| {
        let step = |hour| hours.iter().position(|&known| known == hour).unwrap();
        let differences = archive.differences(pairs.iter().map(|&(a, b)| (step(a), step(b))));
        assert_tendency(
            &frames.statistics().tendency(offset).compute().unwrap(),
            &differences,
            &[1.0],
        );
    };
    let all = || archive.frames(&device);
    let within_stretches = [(0, 3), (1, 4), (6, 9), (7, 10), (8, 11), (20, 23)];
    let three_hours_apart = [&within_stretches[..], &[(3, 6), (4, 7)]].concat();
    check(all(), Offset::Steps(3), &within_stretches);
    check(all(), Offset::Steps(-3), &within_stretches);
    check(all(), Offset::hours(3), &three_hours_apart);
    check(all(), Offset::hours(-3), &three_hours_apart);
    check(all().step_list((0..15).rev()), Offset::hours(3), &three_hours_apart);
    check(all().steps(1..7), Offset::hours(3), &[(1, 4), (3, 6), (4, 7)]);
    check(all().steps(Span::from(5..11).step_by(2)), Offset::Steps(1), &[(6, 8), (8, 10)]);
    check(all().step_list([1, 4, 4]), Offset::hours(3), &[(1, 4), (1, 4)]);
    check(all().steps(5..11), Offset::hours(-4), &[(6, 10), (7, 11)]);
    check(all().steps(5..11), "90min".parse().unwrap(), &[]);
    check(all().steps(5..11), Offset::Steps(i64::MIN), &[]);
    check(all(), Offset::hours(100), &[]);
    check(all(), Offset::Steps(i64::MAX), &[]);
}

fn a_lone_gap_is_found_in_a_long_series(device: Device) {
    const LEN: usize = 8200;
    for gap in [8192, LEN - 1] {
        let hours: Vec<f64> =
            (0..LEN).map(|step| (step + 5 * usize::from(step >= gap)) as f64).collect();
        let folder = Folder::new();
        let spec = Spec { hours: hours.clone(), unlimited: false, ..Spec::new(&[LEN]) };
        let series = Series::open(spec.write(&folder.join("a.nc"), &hours)).unwrap();
        let statistics = Frames::builder(&series).device(device.clone()).statistics().tendency(1);
        assert_eq!(statistics.compute().unwrap().tendency_std().unwrap(), [0.0]);
    }
}

fn two_forecasts_are_never_paired(device: Device) {
    let folder = Folder::new();
    let values = |first: f32| [first, first + 1.0, first + 3.0, first + 6.0];
    Spec::new(&[4]).write(&folder.join("a.nc"), &values(0.0));
    Spec::new(&[4]).first_hour(1).write(&folder.join("b.nc"), &values(100.0));
    let series = Series::builder().allow(Allow::Overlap).open([folder.path()]).unwrap();
    for offset in [Offset::hours(1), Offset::Steps(1)] {
        let statistics =
            Frames::builder(&series).device(device.clone()).statistics().tendency(offset);
        assert_tendency(&statistics.compute().unwrap(), &[vec![1.0, 2.0, 3.0]], &[1.0]);
    }
}

/// The least budget that works, found by following the errors.
fn least_budget(frames: &FramesBuilder, lag: i32) -> usize {
    let mut budget = 1;
    loop {
        match frames.clone().memory(budget).statistics().tendency(lag).compute() {
            Ok(_) => return budget,
            Err(Error::OverBudget { needed, limit, .. }) if needed > limit => {
                assert_eq!(limit as usize, budget);
                budget = needed as usize;
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// 60 steps of 48 kB, so that a history of 40 is far larger than the least budget.
fn long_archive() -> Archive {
    Archive::new(&[(0..25).collect(), (25..28).collect(), (28..60).collect()], &[0.0, 9.0], 2000)
}

fn the_bits_depend_on_neither_the_budget_nor_the_threads(device: Device) {
    let archive = long_archive();
    let frames = archive.frames(&device);
    for lag in [1, 5, 40] {
        let compute = |frames: FramesBuilder| frames.statistics().tendency(lag).compute().unwrap();
        let expected = compute(archive.frames(&Device::host()));
        assert_tendency(&expected, &archive.differences((0..).zip(lag as usize..60)), &[1.0]);
        let least = least_budget(&frames, lag);
        for budget in [least, least * 3 / 2, least * 4, 1 << 28] {
            assert_eq!(compute(frames.clone().memory(budget)), expected, "{lag} in {budget}");
        }
        assert_eq!(compute(frames.clone().threads(5)), expected);
        let last_shard = frames.clone().shard(3, 4);
        assert_eq!(compute(last_shard.clone().memory(least)), compute(last_shard));
    }
}

fn chunks_are_read_once_where_the_budget_allows(device: Device) {
    let archive = long_archive();
    let reads_any_byte_twice = |frames: FramesBuilder| {
        let reads = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&reads);
        let frames = testing::steer_frames(frames, move |read| {
            if let AccessKind::Values(offset, len) = read.kind() {
                noted.lock().push((read.file(), offset, offset + len as u64));
            }
            Ok(())
        });
        drop(frames.statistics().tendency(40).compute().unwrap());
        let mut reads = reads.lock();
        reads.sort_unstable();
        let mut neighbours = reads.iter().zip(&reads[1..]);
        neighbours.any(|((file, _, end), (next_file, start, _))| file == next_file && start < end)
    };
    assert!(!reads_any_byte_twice(archive.frames(&device)));

    let history_bytes = 40 * 48_000;
    let on_host = archive.frames(&Device::host());
    let least = least_budget(&on_host, 40);
    assert!(least < history_bytes && reads_any_byte_twice(on_host.memory(least)));
}

fn skipped_steps_take_their_pairs_with_them(device: Device) {
    let archive = long_archive();
    let frames = archive.frames(&device);
    let least = least_budget(&frames, 26);
    std::fs::remove_file(archive.folder.join("1.nc")).unwrap();
    assert_refused(frames.clone().statistics().compute(), &["1.nc"]);

    let is_readable = |step: &usize| !(25..28).contains(step);
    for (lag, budget) in [(2, 1 << 28), (26, 1 << 28), (26, least)] {
        let frames = frames.clone().on_bad_file(OnBadFile::Skip).memory(budget);
        let statistics = frames.statistics().tendency(lag).compute().unwrap();
        assert_eq!(statistics.step_count(), 57);
        assert_describes(&statistics, &archive.values((0..60).filter(is_readable)), &[1.0]);
        let pairs = (0..).zip(lag as usize..60).filter(|(a, b)| is_readable(a) && is_readable(b));
        assert_tendency(&statistics, &archive.differences(pairs), &[1.0]);
    }
    // The frames on either side of the skipped one come as one run.
    let frames = frames.step_list([3, 26, 4, 5]).on_bad_file(OnBadFile::Skip);
    let statistics = frames.statistics().tendency(1).compute().unwrap();
    assert_describes(&statistics, &archive.values(3..6), &[1.0]);
    assert_tendency(&statistics, &archive.differences([(4, 5)]), &[1.0]);
}

fn a_tendency_that_cannot_be_taken_is_refused(device: Device) {
    let folder = Folder::new();
    let spec = Spec { time_attributes: Vec::new(), ..Spec::new(&[3]) };
    let series = Series::open(spec.write(&folder.join("a.nc"), &[1f32, 2.0, 5.0])).unwrap();
    let statistics = || Frames::builder(&series).device(device.clone()).statistics();
    assert_refused(statistics().tendency(0).compute(), &["cannot be zero"]);
    assert_refused(statistics().tendency(Offset::hours(1)).compute(), &["a.nc", "no times"]);
    assert_eq!(statistics().tendency(1).compute().unwrap().tendency_std().unwrap(), [1.0]);
}
