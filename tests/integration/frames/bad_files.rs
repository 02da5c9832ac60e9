//! Files that go bad after the series was opened, or were bad before.

use std::sync::atomic::{AtomicUsize, Ordering};

use ncfeed::{Cache, Device, Inflate, OnBadFile, Series, Shuffle, testing};

use super::{builder, checked, sorted, steps, tight};
use crate::support::{Folder, PATIENCE, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    a_bad_file_stops_play_where_it_is_reached,
    a_bad_file_can_be_skipped_and_is_told_of,
    a_bad_chunk_costs_its_own_steps_whatever_the_blocks,
    a_read_that_failed_is_tried_again_beside_frames_that_are_held,
    a_batch_is_tried_again_on_the_files_as_they_are_then,
);

fn cut_short(folder: &Folder, name: &str) {
    std::fs::File::options().write(true).open(folder.join(name)).unwrap().set_len(3000).unwrap();
}

fn a_batch_is_tried_again_on_the_files_as_they_are_then(device: Device) {
    let folder = Folder::with_series(&[3, 3]);
    let (options, path, away) = (builder(&folder, &device), folder.join("1.nc"), folder.join("x"));
    std::fs::rename(&path, &away).unwrap();
    // Each load looks in the cache as it is requested, so the misses count the requests.
    let cache = Cache::new(&device, 1 << 20);
    let mut batches = options.cache(&cache).batches(2).unwrap();
    batches.next().unwrap().unwrap();
    assert_refused(batches.next().unwrap(), &["1.nc"]);

    assert_eq!(cache.misses(), 2, "the missing file was requested again before the retry");
    std::fs::rename(&away, &path).unwrap();
    let starts = batches.map(|batch| batch.unwrap().steps().next().unwrap()[0]);
    assert_eq!(starts.collect::<Vec<_>>(), [2, 4]);
    assert_eq!(cache.misses(), 3);
}

fn a_bad_file_stops_play_where_it_is_reached(device: Device) {
    let folder = Folder::with_series(&[2, 2, 2]);
    let options = builder(&folder, &device);
    cut_short(&folder, "1.nc");
    let mut frames = options.build().unwrap();
    assert_eq!(steps(frames.by_ref().take(2)), [0, 1]);
    assert_refused(frames.next().unwrap(), &["1.nc"]);
    assert!(frames.next().is_none() && frames.next().is_none() && frames.skipped().is_empty());
    frames.seek(4).unwrap();
    assert_eq!(steps(frames), [4, 5]);
}

fn a_bad_file_can_be_skipped_and_is_told_of(device: Device) {
    let folder = Folder::with_series(&[3, 3, 3]);
    let options = tight(builder(&folder, &device).window(2).on_bad_file(OnBadFile::Skip), 0);
    std::fs::remove_file(folder.join("1.nc")).unwrap();
    let mut frames = options.looping(true).build().unwrap();
    assert_eq!(steps(frames.by_ref().take(6)), [0, 1, 6, 7, 0, 1]);
    let [skipped] = frames.skipped() else { panic!("{:?}", frames.skipped()) };
    assert_eq!((skipped.path(), skipped.steps().first()), (&*folder.join("1.nc"), Some(&3)));
    assert!(skipped.error().to_string().contains("No such file"));
}

fn a_bad_chunk_costs_its_own_steps_whatever_the_blocks(device: Device) {
    let folder = Folder::new();
    let path = Spec::at(0..24).deflate(&[3, 2, 8]).write_in(&folder, "a.nc");
    let chunks = testing::stored_ranges(&Series::open(&path).unwrap(), "v", usize::MAX).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    // The second half of steps 9 to 11.
    bytes[chunks[7].bytes.end as usize - 1] ^= 1;
    std::fs::write(&path, bytes).unwrap();

    let options = builder(&folder, &device);
    for options in
        [options.clone(), options.clone().threads(9), tight(options.clone(), 0), tight(options, 7)]
    {
        let mut frames = options.clone().build().unwrap();
        assert_eq!(steps(frames.by_ref().take(8)), (0..8).collect::<Vec<_>>());
        let held = frames.next().unwrap().unwrap();
        assert_refused(frames.next().unwrap(), &["a.nc", "damaged"]);
        frames.seek(12).unwrap();
        assert_eq!((steps(frames.take(2)), checked(&held)), (vec![12, 13], vec![8]));

        let mut frames = options.on_bad_file(OnBadFile::Skip).build().unwrap();
        assert_eq!(steps(frames.by_ref()), (0..9).chain(12..24).collect::<Vec<_>>());
        assert_eq!(frames.skipped()[0].steps(), [9, 10, 11]);
        assert_eq!((frames.seek(11).unwrap(), steps(frames.take(1))), (12, vec![12]));
    }
}

fn a_read_that_failed_is_tried_again_beside_frames_that_are_held(device: Device) {
    let (folder, reads) = (Folder::with_scattered_series(&[3, 3]), AtomicUsize::new(0));
    let second_fails = move |_: &testing::Read<'_>| match reads.fetch_add(1, Ordering::Relaxed) {
        1 => Err(std::io::Error::other("a hiccup")),
        _ => Ok(()),
    };
    let options = builder(&folder, &device).threads(1).inflate(Inflate::Cpu);
    let mut frames = testing::steer_frames(options, second_fails).build().unwrap();
    let held = frames.next().unwrap().unwrap();
    assert_refused(frames.next().unwrap(), &["0.nc", "a hiccup"]);
    assert_eq!(steps(frames.by_ref().take(2)), [1, 2]);
    assert_eq!(checked(&held), [0]);
    assert_eq!(steps(frames), [3, 4, 5]);
}

#[test]
fn a_retry_forgets_every_fault_that_read_ahead_has_met() {
    let folder = Folder::with_series(&[1; 4]);
    let reads = [const { AtomicUsize::new(0) }; 4];
    let (report, outage_is_over) = std::sync::mpsc::channel();
    let outage = move |read: &testing::Read<'_>| {
        let is_first_read = reads[read.file()].fetch_add(1, Ordering::Relaxed) == 0;
        match read.file() {
            0..3 if is_first_read => Err(std::io::Error::other("an outage")),
            _ => report.send(()).or(Ok(())),
        }
    };
    let options = builder(&folder, &Device::host()).threads(1).window(2);
    let mut frames = testing::steer_frames(options, outage).build().unwrap();
    outage_is_over.recv_timeout(PATIENCE).unwrap();
    assert_refused(frames.next().unwrap(), &["0.nc", "an outage"]);
    assert_eq!(steps(frames), [0, 1, 2]);
}

#[test]
fn a_retry_forgets_a_fault_that_read_ahead_has_yet_to_report() {
    let folder = Folder::with_series(&[1; 3]);
    let (end_slow_read, slow_read_may_end) = crossbeam_channel::bounded(1);
    let reads = [const { AtomicUsize::new(0) }; 3];
    let outage = move |read: &testing::Read<'_>| {
        if reads[read.file()].fetch_add(1, Ordering::Relaxed) > 0 {
            return Ok(());
        }
        if read.file() == 2 {
            slow_read_may_end.recv_timeout(PATIENCE).unwrap();
        }
        Err(std::io::Error::other("an outage"))
    };
    let options = builder(&folder, &Device::host());
    let mut frames = testing::steer_frames(options, outage).build().unwrap();
    assert_refused(frames.next().unwrap(), &["0.nc", "an outage"]);
    end_slow_read.send(()).unwrap();
    assert_eq!(steps(frames), [0, 1, 2]);
}

#[test]
fn shards_stay_disjoint_and_equal_when_one_skips_a_file() {
    let folder = Folder::with_series(&[4; 6]);
    let options =
        builder(&folder, &Device::host()).on_bad_file(OnBadFile::Skip).shuffle(Shuffle::Blocks, 1);
    cut_short(&folder, "2.nc");
    let mut distinct = Vec::new();
    for rank in 0..2 {
        let shard = options.clone().shard(rank, 2);
        let all = steps(shard.clone().build().unwrap());
        assert_eq!(all.len(), 12);
        for (given, saver) in (0..=12).flat_map(|given| [(given, 0), (given, 1)]) {
            let (mut frames, mut resumed) =
                (options.clone().shard(saver, 2).build().unwrap(), shard.clone().build().unwrap());
            assert_eq!(frames.by_ref().take(given).count(), given);
            resumed.resume(&frames.current_position()).unwrap();
            assert_eq!(steps(resumed), all[given..]);
        }
        distinct.extend(std::collections::HashSet::<usize>::from_iter(all));
    }
    assert_eq!(sorted(distinct), (0..8).chain(12..24).collect::<Vec<_>>());
}

/// Positions that users have saved rest on these very numbers.
#[test]
fn a_shard_gives_distinct_windows_in_the_places_of_bad_ones() {
    let folder = Folder::with_series(&[4; 6]);
    let options = builder(&folder, &Device::host()).on_bad_file(OnBadFile::Skip).shard(0, 2);
    cut_short(&folder, "0.nc");
    assert_eq!(steps(options.build().unwrap()), [7, 8, 9, 10, 4, 5, 6, 7, 8, 9, 10, 11]);
}

#[test]
fn a_loop_or_a_shard_of_nothing_but_bad_files_is_an_error() {
    let folder = Folder::with_series(&[2, 2]);
    let options = builder(&folder, &Device::host()).on_bad_file(OnBadFile::Skip);
    cut_short(&folder, "0.nc");
    assert_refused(
        options.clone().shard(0, 2).build().unwrap().next().unwrap(),
        &["0.nc", "no window left"],
    );
    assert_refused(
        options.clone().steps(0..2).looping(true).build().unwrap().next().unwrap(),
        &["0.nc"],
    );
    assert_eq!(options.steps(0..2).build().unwrap().count(), 0);
}

#[test]
fn a_file_that_cannot_be_scanned_is_skipped_only_on_request() {
    let folder = Folder::with_series(&[2, 2, 2]);
    cut_short(&folder, "1.nc");
    assert_refused(Series::open(folder.path()), &["1.nc", "truncated"]);
    let lenient = Series::builder().skip_bad_files(true);
    let series = lenient.clone().open([folder.path()]).unwrap();
    assert_eq!((series.paths().len(), series.steps("v").unwrap().gaps()), (2, vec![(1, 2)]));
    assert!(
        matches!(series.skipped().collect::<Vec<_>>()[..], [file] if file.error().to_string().contains("1.nc: truncated"))
    );
    assert_refused(lenient.open([folder.join("1.nc")]), &["truncated"]);
}
