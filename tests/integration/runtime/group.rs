use std::sync::Barrier;
use std::thread;

use ncfeed::{
    Array, Device, Error, Frames, FramesBuilder, Group, OnBadFile, Result, Series, Shuffle,
};

use crate::frames::{sorted, steps};
use crate::support::{Folder, assert_refused, on_both_back_ends};

on_both_back_ends!(
    members_run_a_borrowing_closure_at_once_each_on_its_own_thread,
    each_member_gives_its_own_result_error_or_panic,
    a_series_and_its_threads_are_divided_among_the_members,
);

fn group_of(device: &Device, size: usize) -> Group {
    Group::new(vec![device.clone(); size]).unwrap()
}

fn all<T>(outcomes: Vec<Result<T>>) -> Vec<T> {
    outcomes.into_iter().map(Result::unwrap).collect()
}

fn members_run_a_borrowing_closure_at_once_each_on_its_own_thread(device: Device) {
    let mut group = group_of(&device, 3);
    let barrier = Barrier::new(3);
    let mut values = [1, 2, 3, 4, 5, 6];
    let mut seats = || {
        all(group.execute(|member| {
            barrier.wait();
            Ok((
                member.rank(),
                thread::current().id(),
                member.stream().as_raw().map(|raw| raw as usize),
            ))
        }))
    };
    let first = seats();
    assert_eq!(seats(), first);
    assert!(first.iter().map(|seat| seat.0).eq(0..3) && first[0].1 != first[1].1);
    assert!(device.is_host() || first[0].2 != first[1].2);

    all(group.execute_with(values.chunks_mut(2), |member, part| {
        let array = Array::from_slice(member.device(), part)?;
        part[0] = 10 * array.get(1, member.stream())?.wait()?;
        Ok(())
    }));
    assert_eq!(values, [20, 2, 40, 4, 60, 6]);
}

fn each_member_gives_its_own_result_error_or_panic(device: Device) {
    let mut group = group_of(&device, 3);
    let mut outcomes = group.execute(|member| match member.rank() {
        0 => panic!("the test asked for it"),
        1 => Err(Error::Cancelled),
        _ => Ok(member.group_size()),
    });
    assert!(matches!(outcomes[1..], [Err(Error::Cancelled), Ok(3)]));
    assert_refused(outcomes.remove(0), &["member panicked", "the test asked for it"]);
    assert_eq!(all(group.execute(|member| Ok(member.rank()))), [0, 1, 2]);

    for (items, fault) in [(2, "fewer items"), (4, "more items")] {
        let outcomes = group.execute_with(0..items, |_, _| -> Result<()> { unreachable!() });
        outcomes
            .into_iter()
            .for_each(|outcome| drop(assert_refused(outcome, &["3 members", fault])));
    }
    assert_refused(Group::new([]), &["at least one device"]);
}

/// Each member's steps, and its number of threads.
fn streamed(group: &mut Group, options: FramesBuilder) -> (Vec<Vec<usize>>, Vec<usize>) {
    let play = |frames: Frames| (frames.threads(), frames);
    let shards = all(group.execute(|member| {
        let (threads, frames) = options.clone().member(member).build().map(play)?;
        assert_eq!(frames.device(), member.device());
        Ok((steps(frames), threads))
    }));
    shards.into_iter().unzip()
}

fn a_series_and_its_threads_are_divided_among_the_members(device: Device) {
    let folder = Folder::with_series(&[5, 4, 2]);
    let mut group = group_of(&device, 3);
    let options = Frames::builder(&Series::open(folder.path()).unwrap());
    let (shards, threads) = streamed(&mut group, options.clone().threads(7));
    assert_eq!(shards, [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9, 10]]);
    assert_eq!(threads, [3, 2, 2]);

    for shuffle in [Shuffle::Exact, Shuffle::Blocks] {
        let (shards, threads) = streamed(&mut group, options.clone().shuffle(shuffle, 1));
        assert!(sorted(shards.concat()).into_iter().eq(0..11));
        let cores = thread::available_parallelism().unwrap().get();
        assert_eq!(threads.iter().sum::<usize>(), cores.clamp(3, 3 * 64));
    }
    let (equal, _) = streamed(&mut group, options.clone().equal_shards(true));
    assert_eq!(equal, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]);
    let (of_a_rank, _) = streamed(&mut group_of(&device, 2), options.clone().shard(1, 2));
    assert_eq!(of_a_rank, [[4, 5], [6, 7]]);
    assert_eq!(streamed(&mut group, options.steps(0..2)).0, [&[0][..], &[1], &[]]);
}

#[test]
fn unequal_shards_repeat_nothing_for_a_bad_file_and_have_positions_of_their_own() {
    let folder = Folder::with_series(&[3, 2, 2]);
    let mut group = group_of(&Device::host(), 2);
    let options =
        Frames::builder(&Series::open(folder.path()).unwrap()).on_bad_file(OnBadFile::Skip);
    std::fs::remove_file(folder.join("1.nc")).unwrap();
    assert_eq!(streamed(&mut group, options.clone()).0, [&[0, 1, 2][..], &[5, 6]]);

    let equal = options.device(Device::host()).shard(0, 2);
    let position = equal.clone().equal_shards(false).build().unwrap().current_position();
    assert_refused(equal.build().unwrap().resume(&position), &["equal_shards"]);
}

#[test]
fn a_member_may_have_the_callers_stream() {
    let stream = Device::host().stream().unwrap();
    stream.call(|| panic!("the mark of this stream")).unwrap();
    let mut group = Group::with_streams([Device::host().stream().unwrap(), stream]).unwrap();
    let mut outcomes = group.execute(|member| member.stream().synchronize());
    assert_refused(outcomes.remove(1), &["the mark of this stream"]);
    assert!(outcomes[0].is_ok());
}
