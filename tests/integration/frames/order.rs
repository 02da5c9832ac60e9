//! Shuffles, epochs, shards and saved positions.

use ncfeed::{Device, Error, Frames, FramesBuilder, Position, Series, Shuffle};

use super::{builder, sorted, steps, tight};
use crate::support::{Folder, Spec, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(a_shuffle_is_the_same_everywhere, a_saved_position_resumes_the_same_order);

/// Four files of twelve steps, in chunks four steps deep.
fn chunked() -> Folder {
    let folder = Folder::new();
    for first in [0, 12, 24, 36] {
        Spec::at(first..first + 12).deflate(&[4, 4, 8]).write_in(&folder, &format!("{first}.nc"));
    }
    folder
}

/// A budget for a few chunks. It is a number, because an order depends on it.
const BUDGET: usize = 163_840 + 32 * 128;

fn epoch(builder: FramesBuilder, epoch: u64) -> Vec<usize> {
    let mut frames = builder.build().unwrap();
    frames.set_epoch(epoch).unwrap();
    steps(frames)
}

/// Positions that users have saved rest on these very numbers.
fn a_shuffle_is_the_same_everywhere(device: Device) {
    let folder = chunked();
    let known: [(Shuffle, [usize; 10]); 2] = [
        (Shuffle::Exact, [24, 31, 10, 16, 8, 0, 6, 44, 21, 22]),
        (Shuffle::Blocks, [37, 46, 44, 23, 22, 19, 38, 18, 39, 47]),
    ];
    for (shuffle, start) in known {
        let shuffled = builder(&folder, &device).memory(BUDGET).shuffle(shuffle, 7);
        let first = epoch(shuffled.clone(), 0);
        assert_eq!(first[..10], start);
        assert_eq!(sorted(first.clone()), (0..48).collect::<Vec<_>>());
        assert_eq!(epoch(shuffled.clone().threads(7), 0), first);
        assert_ne!(epoch(shuffled.clone().shuffle(shuffle, 8), 0), first);

        let second = epoch(shuffled.clone(), 1);
        assert_ne!(second, first);
        assert_eq!(
            steps(shuffled.looping(true).build().unwrap().take(96)),
            [first, second].concat()
        );
    }
}

#[test]
fn a_block_wise_shuffle_mixes_whole_chunks_and_decodes_each_once() {
    let folder = chunked();
    let mut frames = builder(&folder, &Device::host())
        .memory(BUDGET)
        .shuffle(Shuffle::Blocks, 1)
        .build()
        .unwrap();
    for group in steps(frames.by_ref()).chunks(16) {
        assert!(
            !group.is_sorted_by_key(|step| step / 4)
                && !group.is_sorted_by_key(|step| 99 - step / 4)
        );
        assert!(
            sorted(group.into())
                .chunks(4)
                .all(|chunk| chunk[0] % 4 == 0 && chunk[3] == chunk[0] + 3)
        );
    }
    assert_eq!((frames.metrics().chunks_decoded(), frames.decodes_per_chunk()), (12, 1.0));
}

#[test]
fn shards_are_disjoint_of_equal_length_and_share_only_the_blocks_at_their_ends() {
    let folder = chunked();
    for (shuffle, world_size) in [None, Some(Shuffle::Exact), Some(Shuffle::Blocks)]
        .into_iter()
        .flat_map(|kind| [2, 3, 5, 49].map(|size| (kind, size)))
    {
        let (mut all, mut decoded) = (Vec::new(), 0);
        for rank in 0..world_size {
            let options = builder(&folder, &Device::host()).memory(BUDGET).shard(rank, world_size);
            let mut frames = shuffle
                .into_iter()
                .fold(options, |options, kind| options.shuffle(kind, 3))
                .build()
                .unwrap();
            let shard_steps = steps(frames.by_ref());
            assert_eq!([shard_steps.len(), frames.epoch_len()], [48 / world_size; 2]);
            all.extend(shard_steps);
            decoded += frames.metrics().chunks_decoded() as usize;
        }
        assert!(sorted(all).windows(2).all(|pair| pair[0] < pair[1]));
        if shuffle != Some(Shuffle::Exact) {
            assert!(
                decoded <= if 12 % world_size == 0 { 12 } else { 12 + world_size - 1 },
                "{decoded}"
            );
        }
    }
}

fn a_saved_position_resumes_the_same_order(device: Device) {
    let folder = chunked();
    let options = |rank| {
        builder(&folder, &device)
            .memory(BUDGET)
            .shuffle(Shuffle::Blocks, 2)
            .shard(rank, 2)
            .looping(true)
    };
    let mut frames = options(0).build().unwrap();
    assert_eq!(frames.by_ref().take(29).count(), 29);
    let position: Position = frames.current_position().to_string().parse().unwrap();
    assert_eq!((position.epoch(), position.passed()), (1, 5));
    for rank in [0, 1] {
        let mut resumed = options(rank).threads(1).build().unwrap();
        resumed.resume(&position).unwrap();
        assert_eq!(steps(resumed.take(40)), steps(options(rank).build().unwrap().take(69))[29..]);
    }
}

#[test]
fn a_position_of_format_1_still_opens() {
    const SAVED: &str = "ncfeed-position/1 epoch=0 passed=5 reversed=0 world_size=2 \
        series=3482427159325440362 windows=13006776767507866161 shuffle=12124480805105821917";
    let storm = Frames::builder(&Series::open("data/storm").unwrap())
        .variables(["T"])
        .device(Device::host());
    let mut frames =
        storm.window(2).memory(2 << 20).shuffle(Shuffle::Blocks, 7).shard(1, 2).build().unwrap();
    frames.resume(&SAVED.parse().unwrap()).unwrap();
    assert_eq!(frames.current_position().to_string(), SAVED);
    assert_eq!(
        frames.map(|window| window.unwrap()[0].step()).collect::<Vec<_>>(),
        [21, 13, 12, 9, 11, 8, 14, 15, 10]
    );
}

#[test]
fn a_position_is_refused_for_anything_that_changes_the_order() {
    let folder = chunked();
    let options =
        || builder(&folder, &Device::host()).memory(BUDGET).shuffle(Shuffle::Blocks, 2).shard(0, 2);
    let position = options().build().unwrap().current_position();
    let refused = |builder: FramesBuilder, words: &[&str]| {
        let error = assert_refused(builder.build().unwrap().resume(&position), words);
        assert!(matches!(error, Error::WrongPosition { .. }));
    };
    let unequal = options().equal_shards(false).build().unwrap().current_position();
    let mut on_more_ranks = options().shard(0, 4).build().unwrap();
    assert_refused(on_more_ranks.resume(&unequal), &["world size of 2, not 4", "unequal shards"]);
    let reversed = options().reverse(true).build().unwrap().current_position();
    assert_refused(on_more_ranks.resume(&reversed), &["world size of 2, not 4", "reverse"]);
    refused(options().shuffle(Shuffle::Blocks, 3), &["another shuffle"]);
    refused(options().shuffle(Shuffle::Exact, 2), &["another shuffle"]);
    refused(options().memory(2 * BUDGET), &["another shuffle", "memory budget"]);
    refused(options().steps(1..), &["steps or windows"]);

    let moved = chunked();
    let elsewhere =
        builder(&moved, &Device::host()).memory(BUDGET).shuffle(Shuffle::Blocks, 2).shard(0, 2);
    elsewhere.build().unwrap().resume(&position).unwrap();
    Spec::at(37..49).deflate(&[4, 4, 8]).write(&folder.join("36.nc"), &numbered(36..48));
    refused(options(), &["the series has changed"]);
    std::fs::remove_file(folder.join("36.nc")).unwrap();
    refused(options(), &["the series has changed"]);
}

#[test]
fn a_position_that_is_damaged_is_refused() {
    let folder = Folder::with_series(&[5]);
    let mut frames = tight(builder(&folder, &Device::host()), 0).build().unwrap();
    let saved = frames.current_position().to_string();
    assert_refused("".parse::<Position>(), &["does not start with"]);
    assert_refused(saved.replace("/2", "/3").parse::<Position>(), &["version \"3\""]);
    assert_refused(
        saved[..saved.find(" series").unwrap()].parse::<Position>(),
        &["series is missing"],
    );
    assert_refused(
        frames.resume(&saved.replace("passed=0", "passed=6").parse().unwrap()),
        &["outside the 5"],
    );
    assert_eq!(steps(frames), [0, 1, 2, 3, 4]);
}
