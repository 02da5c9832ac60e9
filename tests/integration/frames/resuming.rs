//! Positions that resume on another world size, after later files, or under `Shuffle::Auto`.

use ncfeed::{Device, Frames, FramesBuilder, Position, Series, Shuffle};

use super::{builder, sorted, steps};
use crate::support::{Folder, Spec, assert_refused, numbered};

const SHUFFLES: [Option<Shuffle>; 4] =
    [None, Some(Shuffle::Exact), Some(Shuffle::Blocks), Some(Shuffle::Auto)];

fn write_file(folder: &Folder, first_step: usize, len: usize) {
    let steps = first_step..first_step + len;
    let path = folder.join(&format!("{first_step:03}.nc"));
    Spec::at(steps.clone()).deflate(&[4, 4, 8]).write(&path, &numbered(steps));
}

fn archive(file_count: usize) -> Folder {
    let folder = Folder::new();
    (0..file_count).for_each(|file| write_file(&folder, 12 * file, 12));
    folder
}

fn options(folder: &Folder, shuffle: Option<Shuffle>) -> FramesBuilder {
    let options = builder(folder, &Device::host()).window(2).memory(180 << 10);
    shuffle.into_iter().fold(options, |options, shuffle| options.shuffle(shuffle, 5))
}

/// Each rank resumes, and takes at most `count` windows. Gives their first steps, and the ranks' position.
fn play(
    options: &FramesBuilder,
    world_size: usize,
    from: &Position,
    count: usize,
) -> (Vec<usize>, Position) {
    let mut given = Vec::new();
    let mut positions = Vec::new();
    for rank in 0..world_size {
        let mut frames = options.clone().shard(rank, world_size).build().unwrap();
        frames.resume(&from.to_string().parse().unwrap()).unwrap();
        given.extend(steps(frames.by_ref().take(count)));
        positions.push(frames.current_position());
    }
    assert!(positions.iter().all(|position| *position == positions[0]), "{positions:?}");
    (given, positions.swap_remove(0))
}

fn start_of_epoch(options: &FramesBuilder, world_size: usize) -> Position {
    let mut frames = options.clone().shard(0, world_size).build().unwrap();
    frames.set_epoch(3).unwrap();
    frames.current_position()
}

#[test]
fn each_window_comes_once_however_often_the_world_size_changes() {
    let folder = archive(5);
    for shuffle in SHUFFLES {
        let options = options(&folder, shuffle);
        let mut position = start_of_epoch(&options, 4);
        let mut given = Vec::new();
        for (world_size, count) in [(4, 3), (3, 2), (3, 1), (7, 2), (1, usize::MAX)] {
            let (steps, next) = play(&options, world_size, &position, count);
            given.extend(steps);
            position = next;
        }
        assert_eq!(sorted(given), Vec::from_iter(0..59), "{shuffle:?}");
    }
}

#[test]
fn the_epoch_after_a_resumed_one_is_that_of_the_new_world_size() {
    let folder = archive(3);
    let options = options(&folder, Some(Shuffle::Blocks)).looping(true);
    let (_, position) = play(&options, 2, &start_of_epoch(&options, 2), 4);
    let [mut resumed, mut fresh] = [(); 2].map(|()| options.clone().shard(1, 3).build().unwrap());
    resumed.resume(&position).unwrap();
    assert_eq!((resumed.epoch(), resumed.windows_left()), (3, (35 - 8) / 3));
    fresh.set_epoch(4).unwrap();
    assert_eq!(steps(resumed.skip(9).take(11)), steps(fresh.take(11)));
}

#[test]
fn an_epoch_ends_as_it_would_have_after_later_files_arrive() {
    for shuffle in SHUFFLES {
        let folder = archive(3);
        write_file(&folder, 36, 5);
        let before = options(&folder, shuffle);
        let (first, position) = play(&before, 2, &start_of_epoch(&before, 2), 6);
        let (expected, _) = play(&before, 2, &position, usize::MAX);

        write_file(&folder, 36, 12);
        write_file(&folder, 48, 12);
        let after = options(&folder, shuffle);
        assert_eq!(play(&after, 2, &position, usize::MAX).0, expected, "{shuffle:?}");
        let (second, position) = play(&after, 3, &position, 2);
        let (third, _) = play(&after, 1, &position, usize::MAX);
        assert_eq!(sorted([first, second, third].concat()), Vec::from_iter(0..40), "{shuffle:?}");

        let mut frames = after.looping(true).build().unwrap();
        frames.resume(&position).unwrap();
        assert_eq!(sorted(steps(frames.skip(22).take(59))), Vec::from_iter(0..59));
    }
}

#[test]
fn an_earlier_file_or_a_longer_range_is_no_later_file() {
    let folder = Folder::new();
    write_file(&folder, 12, 12);
    let position = options(&folder, None).steps(..8).build().unwrap().current_position();
    assert_refused(
        options(&folder, None).build().unwrap().resume(&position),
        &["steps or windows"],
    );
    write_file(&folder, 0, 12);
    let mut frames = options(&folder, None).steps(..8).build().unwrap();
    assert_refused(frames.resume(&position), &["the series has changed"]);
}

#[test]
fn a_position_of_format_1_resumes_in_its_old_order_under_auto() {
    const SAVED: &str = "ncfeed-position/1 epoch=0 passed=5 reversed=0 world_size=2 \
        series=3482427159325440362 windows=13006776767507866161 shuffle=12124480805105821917";
    let storm = Frames::builder(&Series::open("data/storm").unwrap()).variables(["T"]);
    let storm = storm.device(Device::host()).window(2).memory(2 << 20).looping(true).shard(1, 2);
    let first_steps = |frames: &mut Frames| -> Vec<usize> {
        frames.take(23).map(|window| window.unwrap()[0].step()).collect()
    };
    let [mut blocks, mut auto] = [Shuffle::Blocks, Shuffle::Auto]
        .map(|shuffle| storm.clone().shuffle(shuffle, 7).build().unwrap());
    assert_ne!(first_steps(&mut blocks), first_steps(&mut auto));
    blocks.resume(&SAVED.parse().unwrap()).unwrap();
    auto.resume(&SAVED.parse().unwrap()).unwrap();
    let expected = first_steps(&mut blocks);
    assert_eq!(expected[..9], [21, 13, 12, 9, 11, 8, 14, 15, 10]);
    assert_eq!(first_steps(&mut auto), expected);
}

#[test]
fn a_position_of_format_2_still_opens() {
    const SAVED: &str = "ncfeed-position/2 epoch=0 passed=1 reversed=0 world_size=3 \
        series=3482427159325440362 windows=13006776767507866161 shuffle=7259628554680249319 \
        count=28 steps=29 content=69916844700321522 batch=0 equal=1 after=2:4";
    let storm = Frames::builder(&Series::open("data/storm").unwrap()).variables(["T"]);
    let storm = storm.device(Device::host()).window(2).memory(2 << 20).shuffle(Shuffle::Auto, 7);
    let mut frames = storm.shard(1, 3).build().unwrap();
    frames.resume(&SAVED.parse().unwrap()).unwrap();
    assert_eq!(frames.current_position().to_string(), SAVED);
    assert_eq!(
        frames.map(|window| window.unwrap()[0].step()).collect::<Vec<_>>(),
        [10, 16, 22, 1, 13]
    );
}
