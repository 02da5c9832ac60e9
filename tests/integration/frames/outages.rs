//! A file that is skipped while it cannot be read comes back in the next epoch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use ncfeed::{Batches, Device, FramesBuilder, Inflate, OnBadFile, Shuffle, testing};

use super::{builder, checked, sorted, steps, tight};
use crate::support::{Folder, PATIENCE, Spec, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(
    each_epoch_of_a_loop_tries_a_skipped_file_again,
    batches_get_a_file_back_that_was_away_while_their_epoch_was_prefetched,
);

fn skipping(folder: &Folder, device: &Device) -> FramesBuilder {
    builder(folder, device).on_bad_file(OnBadFile::Skip)
}

fn take_away(folder: &Folder, name: &str) {
    std::fs::rename(folder.join(name), folder.join(&format!("{name}.away"))).unwrap();
}

fn bring_back(folder: &Folder, name: &str) {
    std::fs::rename(folder.join(&format!("{name}.away")), folder.join(name)).unwrap();
}

/// The steps of one epoch in ascending order. Their values are checked.
fn steps_of_epoch(batches: &mut Batches, epoch: u64) -> Vec<usize> {
    let mut given = Vec::new();
    loop {
        let Poll::Ready(next) = batches.poll_in(epoch, PATIENCE) else { panic!("a batch hung") };
        let Some(batch) = next.transpose().unwrap() else { return sorted(given) };
        let steps: Vec<usize> = batch.steps().map(|window| window[0]).collect();
        assert_eq!(batch.to_vec::<f32>().unwrap(), numbered(steps.iter().copied()));
        given.extend(steps);
    }
}

fn each_epoch_of_a_loop_tries_a_skipped_file_again(device: Device) {
    let folder = Folder::with_series(&[2, 2, 2]);
    let options = skipping(&folder, &device).looping(true);
    for options in [options.clone(), options.clone().reuse_between_epochs(false), tight(options, 0)]
    {
        take_away(&folder, "1.nc");
        let mut frames = options.build().unwrap();
        assert_eq!(steps(frames.by_ref().take(8)), [0, 1, 4, 5, 0, 1, 4, 5]);
        bring_back(&folder, "1.nc");
        assert_eq!(steps(frames.by_ref().take(6)), [0, 1, 2, 3, 4, 5]);
        let [skipped] = frames.skipped() else { panic!("{:?}", frames.skipped()) };
        assert_eq!(skipped.steps(), [2, 3]);
    }
}

fn batches_get_a_file_back_that_was_away_while_their_epoch_was_prefetched(device: Device) {
    let folder = Folder::with_series(&[3, 3, 3]);
    let options = skipping(&folder, &device).looping(true);
    for &shuffle in Shuffle::ALL {
        take_away(&folder, "1.nc");
        let mut batches = options.clone().shuffle(shuffle, 5).batches(4).unwrap();
        assert_eq!(steps_of_epoch(&mut batches, 0), [0, 1, 2, 6, 7, 8]);
        assert_eq!(steps_of_epoch(&mut batches, 1), [0, 1, 2, 6, 7, 8]);
        bring_back(&folder, "1.nc");
        assert_eq!(steps_of_epoch(&mut batches, 2), Vec::from_iter(0..9));
    }
}

#[test]
fn setting_an_epoch_or_resuming_tries_again() {
    let folder = Folder::with_series(&[2, 2]);
    let options = skipping(&folder, &Device::host());
    for epoch in [Some(0), Some(1), None] {
        take_away(&folder, "1.nc");
        let mut frames = options.clone().build().unwrap();
        let start = frames.current_position();
        assert_eq!(steps(frames.by_ref()), [0, 1]);
        bring_back(&folder, "1.nc");
        match epoch {
            Some(epoch) => frames.set_epoch(epoch).unwrap(),
            None => frames.resume(&start).unwrap(),
        }
        assert_eq!(steps(frames), [0, 1, 2, 3]);
    }
}

#[test]
fn an_equal_shard_stops_substituting_once_the_file_is_back() {
    let folder = Folder::with_series(&[2, 2, 2, 2]);
    let options = skipping(&folder, &Device::host()).shard(0, 2).looping(true);
    take_away(&folder, "1.nc");
    let mut frames = options.build().unwrap();
    let substituted = steps(frames.by_ref().take(4));
    assert!(substituted.iter().all(|&step| step < 2), "{substituted:?}");
    bring_back(&folder, "1.nc");
    assert_eq!(steps(frames.take(4)), [0, 1, 2, 3]);
}

#[test]
fn a_loop_or_a_shard_that_lost_every_file_goes_on_when_they_are_back() {
    let folder = Folder::with_series(&[2, 2]);
    let options = skipping(&folder, &Device::host());
    let shuffled_loop = options.clone().steps(0..2).shuffle(Shuffle::Exact, 1).looping(true);
    for options in [shuffled_loop, options.shard(0, 2)] {
        take_away(&folder, "0.nc");
        let mut batches = options.batches(2).unwrap();
        for _ in 0..2 {
            let Poll::Ready(Some(outcome)) = batches.poll_in(0, PATIENCE) else { panic!() };
            assert_refused(outcome, &["0.nc", "no window left"]);
        }
        bring_back(&folder, "0.nc");
        assert_eq!(steps_of_epoch(&mut batches, 0), [0, 1]);
    }
}

#[test]
fn a_block_is_read_again_beside_a_frame_of_it_that_is_held() {
    let folder = Folder::with_scattered_series(&[3, 3]);
    let series = ncfeed::Series::open(folder.join("1.nc")).unwrap();
    let bad_chunk = testing::stored_ranges(&series, "v", usize::MAX).unwrap()[1].bytes.clone();
    let is_down = Arc::new(AtomicBool::new(true));
    let outage = {
        let is_down = Arc::clone(&is_down);
        move |read: &testing::Read<'_>| {
            let testing::AccessKind::Values(offset, len) = read.kind() else { return Ok(()) };
            let is_hit =
                read.file() == 1 && (offset..offset + len as u64).contains(&bad_chunk.start);
            match is_hit && is_down.load(Ordering::Relaxed) {
                true => Err(std::io::Error::other("an outage")),
                false => Ok(()),
            }
        }
    };
    let options = skipping(&folder, &Device::host()).threads(1).inflate(Inflate::Cpu);
    let mut frames = testing::steer_frames(options.looping(true), outage).build().unwrap();
    assert_eq!(steps(frames.by_ref().take(4)), [0, 1, 2, 3]);
    let held = frames.next().unwrap().unwrap();
    is_down.store(false, Ordering::Relaxed);
    let first = frames.next().unwrap().unwrap();
    assert_eq!((checked(&held), checked(&first)), (vec![5], vec![0]));
    drop((held, first));
    assert_eq!(steps(frames.take(5)), [1, 2, 3, 4, 5]);
}

#[test]
fn frames_that_an_abandoned_attempt_found_bad_are_given_if_the_next_reads_them() {
    let folder = Folder::new();
    // Each step has two chunks, so that one load reads both whatever the size of a block.
    Spec::at(0..1).deflate(&[1, 2, 8]).write_in(&folder, "0.nc");
    for on_bad_file in [OnBadFile::Skip, OnBadFile::Stop] {
        let first_offset = OnceLock::new();
        let has_gone_stale = Arc::new(AtomicBool::new(false));
        let fail_then_go_stale = {
            let has_gone_stale = Arc::clone(&has_gone_stale);
            move |read: &testing::Read<'_>| {
                let testing::AccessKind::Values(offset, _) = read.kind() else { return Ok(()) };
                if has_gone_stale.load(Ordering::Relaxed) {
                    return Ok(());
                }
                if offset == *first_offset.get_or_init(|| offset) {
                    return Err(std::io::Error::from_raw_os_error(libc::EIO));
                }
                has_gone_stale.store(true, Ordering::Relaxed);
                Err(std::io::Error::from_raw_os_error(libc::ESTALE))
            }
        };
        let options = builder(&folder, &Device::host()).on_bad_file(on_bad_file).threads(1);
        let mut frames = testing::steer_frames(options, fail_then_go_stale).build().unwrap();
        assert_eq!(steps(frames.by_ref()), [0]);
        assert!(has_gone_stale.load(Ordering::Relaxed) && frames.skipped().is_empty());
    }
}
