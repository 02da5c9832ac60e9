//! Seeks, turns and polls.

use std::task::Poll;

use ncfeed::{Cache, Device};

use super::{builder, checked, steps, tight};
use crate::support::{Folder, PATIENCE, Reads, on_both_back_ends};

on_both_back_ends!(
    a_seek_goes_to_the_nearest_window,
    a_turn_goes_on_from_the_last_window,
    a_seek_cancels_read_ahead,
    read_ahead_starts_when_the_sought_window_is_given,
    a_seek_and_a_turn_reuse_resident_blocks,
    holding_a_window_never_blocks_a_seek,
    a_poll_does_not_wait,
);

fn a_seek_goes_to_the_nearest_window(device: Device) {
    let folder = Folder::with_series(&[6, 6]);
    let mut frames = builder(&folder, &device).window(2).hop(3).build().unwrap();
    assert_eq!([7, 11, 2, 0].map(|step| frames.seek(step).unwrap()), [6, 9, 3, 0]);
    assert_eq!(frames.seek_time("2020-01-01T05:40".parse().unwrap()).unwrap(), 6);
    assert_eq!(steps(frames.by_ref()), [6, 9]);
    frames.seek(9).unwrap();
    assert_eq!(steps(frames), [9]);
}

fn a_turn_goes_on_from_the_last_window(device: Device) {
    let folder = Folder::with_series(&[3, 3]);
    let mut frames = builder(&folder, &device).build().unwrap();
    assert_eq!(steps(frames.by_ref().take(4)), [0, 1, 2, 3]);
    frames.set_reverse(true).unwrap();
    assert_eq!(steps(frames.by_ref()), [2, 1, 0]);
    frames.seek(4).unwrap();
    frames.set_reverse(false).unwrap();
    assert_eq!(steps(frames), [4, 5]);
}

fn a_seek_cancels_read_ahead(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 40]), Reads::default());
    reads.hold(0);
    let mut frames = reads.watch(tight(builder(&folder, &device).threads(1), 10)).build().unwrap();
    reads.wait_until_begun(0);
    frames.seek(30).unwrap();
    ncfeed::testing::wait_for_worker(&frames);
    reads.release(0);
    assert_eq!(steps(frames), (30..40).collect::<Vec<_>>());
    assert!((1..30).all(|file| !reads.have_begun(file)));
}

fn read_ahead_starts_when_the_sought_window_is_given(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 40]), Reads::default());
    // Each load looks in the cache as it is requested, so the misses count the requests. The reads
    // alone would not show a load that the next seek cancels before it begins.
    let cache = Cache::new(&device, 1 << 20);
    let options = tight(builder(&folder, &device).threads(1), 10).cache(&cache);
    let mut frames = reads.watch(options).build().unwrap();
    for step in [20, 30] {
        let requested = cache.misses();
        frames.seek(step).unwrap();
        assert_eq!(cache.misses(), requested + 1, "a seek requests only the block that is sought");
        reads.wait_until_begun(step);
    }
    assert_eq!(steps(frames.by_ref().take(1)), [30]);
    reads.wait_until_begun(35);
    assert!(!reads.have_begun(21));
}

fn a_seek_and_a_turn_reuse_resident_blocks(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 40]), Reads::default());
    let mut frames = reads.watch(tight(builder(&folder, &device), 14)).build().unwrap();
    assert_eq!(steps(frames.by_ref().take(20)).len(), 20);
    frames.seek(16).unwrap();
    assert_eq!(steps(frames.by_ref().take(4)), [16, 17, 18, 19]);
    frames.set_reverse(true).unwrap();
    assert_eq!(steps(frames.by_ref().take(3)), [18, 17, 16]);
    assert_eq!([16, 17, 18, 19].map(|file| reads.count(file)), [1; 4]);
}

fn holding_a_window_never_blocks_a_seek(device: Device) {
    let folder = Folder::with_series(&[10, 10]);
    let mut frames = tight(builder(&folder, &device).window(3), 0).build().unwrap();
    let held = frames.next().unwrap().unwrap();
    for step in [15, 7, 1, 17] {
        frames.seek(step).unwrap();
        assert_eq!(checked(&frames.next().unwrap().unwrap()), [step, step + 1, step + 2]);
    }
    assert_eq!(checked(&held), [0, 1, 2]);
}

fn a_poll_does_not_wait(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1, 1]), Reads::default());
    reads.hold(1);
    let mut frames = reads.watch(builder(&folder, &device)).build().unwrap();
    let shown = frames.next().unwrap().unwrap();
    assert!(frames.poll().is_pending());
    assert_eq!(checked(&shown), [0]);
    reads.release(1);
    assert!(
        matches!(frames.poll_for(PATIENCE), Poll::Ready(Some(Ok(window))) if checked(&window) == [1])
    );
    assert!(matches!(frames.poll(), Poll::Ready(None)));
}
