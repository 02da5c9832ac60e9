//! A slider that seeks and polls for each picture.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use ncfeed::{Device, Frames, Window, testing};
use parking_lot::Mutex;

use super::{builder, checked, steps, tight};
use crate::support::{Folder, PATIENCE, Reads, on_both_back_ends};

on_both_back_ends!(
    seeking_on_every_tick_shows_as_many_frames_as_waiting_for_each,
    the_smallest_ring_offers_an_overtaken_window_and_then_the_last,
    one_change_of_mind_gives_only_the_last_seek,
    scrubbing_ends_with_the_window_of_the_last_seek,
    next_gives_only_the_last_seek,
    a_seek_that_was_never_polled_is_not_offered,
    a_resident_window_does_not_wait_for_an_earlier_seek,
    an_unreadable_step_that_the_slider_has_left_is_no_error,
);

const TICKS: usize = 48;
const TICKS_PER_READ: usize = 4;

fn spin_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "the test never got this far");
        std::thread::yield_now();
    }
}

fn poll(frames: &mut Frames) -> Option<Window> {
    match frames.poll() {
        Poll::Ready(window) => Some(window.unwrap().unwrap()),
        Poll::Pending => None,
    }
}

/// Storage that serves one read at a time, in [`TICKS_PER_READ`] ticks, and gives up a cancelled read.
#[derive(Default)]
struct SlowStorage {
    tick: usize,
    /// When the read that is being served will end, as that read last said.
    due: Option<usize>,
    is_instant: bool,
}

/// The steps that a slider shows while it is dragged, and then the step that it ends on.
fn drag(folder: &Folder, device: &Device, seeks_on_every_tick: bool) -> (Vec<usize>, usize) {
    let storage = Arc::new(Mutex::new(SlowStorage::default()));
    let shared = Arc::clone(&storage);
    let options = tight(builder(folder, device).threads(1), 4);
    let options = testing::steer_frames(options, move |read| {
        let due = shared.lock().tick + TICKS_PER_READ;
        spin_until(|| {
            let mut storage = shared.lock();
            let has_ended = storage.is_instant || storage.tick >= due || read.is_cancelled();
            storage.due = (!has_ended).then_some(due);
            has_ended.then_some(Ok(()))
        })
    });
    let mut frames = options.build().unwrap();
    let mut shown = Vec::new();
    let mut _on_screen = None;
    let (mut due, mut loads) = (None, 0);
    for tick in 0..TICKS {
        storage.lock().tick = tick;
        if due == Some(tick) {
            loads += 1;
            spin_until(|| (frames.metrics().loads() >= loads).then_some(()));
            testing::wait_for_worker(&frames);
        }
        if seeks_on_every_tick || tick == 0 {
            frames.seek(10 + tick).unwrap();
        }
        if let Some(window) = poll(&mut frames) {
            shown.extend(checked(&window));
            _on_screen = Some(window);
            if !seeks_on_every_tick {
                frames.seek(10 + tick).unwrap();
            }
        }
        // The tick ends when a read that has not been cancelled is being served.
        testing::wait_for_worker(&frames);
        storage.lock().due = None;
        due = Some(spin_until(|| storage.lock().due));
    }
    storage.lock().is_instant = true;
    // One window may be left of an earlier seek.
    let mut last = checked(&spin_until(|| poll(&mut frames)))[0];
    if seeks_on_every_tick && last != 10 + TICKS - 1 {
        last = checked(&spin_until(|| poll(&mut frames)))[0];
    }
    (shown, last)
}

fn seeking_on_every_tick_shows_as_many_frames_as_waiting_for_each(device: Device) {
    let folder = Folder::with_series(&[1; TICKS + 20]);
    let (waiting, _) = drag(&folder, &device, false);
    let (scrubbing, last) = drag(&folder, &device, true);
    assert_eq!(waiting.len(), (TICKS - 1) / TICKS_PER_READ);
    assert!(10 * scrubbing.len() >= 9 * waiting.len(), "{scrubbing:?} against {waiting:?}");
    assert!(scrubbing.is_sorted_by(|a, b| a < b), "{scrubbing:?}");
    assert_eq!(last, 10 + TICKS - 1);
}

/// Seeks to a step whose read is held, and polls.
fn seek_and_poll(frames: &mut Frames, reads: &Reads, step: usize) {
    reads.hold(step);
    frames.seek(step).unwrap();
    assert!(frames.poll().is_pending());
}

/// Supersedes a polled seek to `first`, and checks that polls give only `second`.
fn change_mind(frames: &mut Frames, reads: &Reads, first: usize, second: usize) {
    seek_and_poll(frames, reads, first);
    frames.set_reverse(!frames.is_reversed()).unwrap();
    assert!(frames.poll().is_pending());
    seek_and_poll(frames, reads, second);
    reads.release(first);
    // The read starts only once the first seek has been cancelled or offered.
    spin_until(|| {
        assert!(frames.poll().is_pending());
        reads.have_begun(second).then_some(())
    });
    reads.release(second);
    assert_eq!(checked(&spin_until(|| poll(frames))), [second]);
}

fn one_change_of_mind_gives_only_the_last_seek(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 40]), Reads::default());
    let mut frames = reads.watch(tight(builder(&folder, &device), 0)).build().unwrap();
    change_mind(&mut frames, &reads, 10, 20);
    change_mind(&mut frames, &reads, 30, 38);
}

fn scrubbing_ends_with_the_window_of_the_last_seek(device: Device) {
    let folder = Folder::with_series(&[1; 40]);
    let (mut frames, _, reads) = polled_at_ten(&folder, &device, 1);
    frames.seek(15).unwrap();
    reads.release(10);
    assert_eq!(steps(frames.by_ref().take(1)), [15]);
    change_mind(&mut frames, &reads, 30, 38);
}

/// Scrubbing frames that show their first window, and whose poll has found step 10 loading.
fn polled_at_ten(folder: &Folder, device: &Device, window: usize) -> (Frames, Window, Reads) {
    let reads = Reads::default();
    reads.hold(10);
    let options = tight(builder(folder, device).window(window), 0);
    let mut frames = reads.watch(options).build().unwrap();
    let on_screen = frames.next().unwrap().unwrap();
    seek_and_poll(&mut frames, &reads, 8);
    seek_and_poll(&mut frames, &reads, 10);
    reads.release(8);
    reads.wait_until_begun(10);
    (frames, on_screen, reads)
}

fn the_smallest_ring_offers_an_overtaken_window_and_then_the_last(device: Device) {
    let folder = Folder::with_series(&[1; 20]);
    let (mut frames, mut on_screen, reads) = polled_at_ten(&folder, &device, 2);
    for (step, reverse) in [(13, true), (5, false), (16, false)] {
        frames.seek(step).unwrap();
        frames.set_reverse(reverse).unwrap();
        assert!(frames.poll().is_pending());
    }
    assert_eq!(checked(&on_screen), [0, 1]);
    reads.release(10);
    for expected in [[10, 11], [16, 17], [17, 18]] {
        on_screen = spin_until(|| poll(&mut frames));
        assert_eq!(checked(&on_screen), expected);
    }
    assert_eq!([5, 10, 13].map(|file| reads.count(file)), [0, 1, 0]);
}

fn next_gives_only_the_last_seek(device: Device) {
    let folder = Folder::with_series(&[1; 20]);
    let (mut frames, _, reads) = polled_at_ten(&folder, &device, 1);
    frames.seek(15).unwrap();
    testing::wait_for_worker(&frames);
    let loads = frames.metrics().loads();
    reads.release(10);
    // Step 10 is then there to be given.
    spin_until(|| (frames.metrics().loads() > loads).then_some(()));
    assert_eq!(steps(frames.by_ref().take(1)), [15]);
    assert_eq!(checked(&spin_until(|| poll(&mut frames))), [16]);
}

fn a_seek_that_was_never_polled_is_not_offered(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 20]), Reads::default());
    reads.hold(0);
    let mut frames = reads.watch(tight(builder(&folder, &device), 0)).build().unwrap();
    // Nor is a window that play was waiting for.
    assert!(frames.poll().is_pending());
    frames.seek(5).unwrap();
    frames.seek(15).unwrap();
    reads.release(0);
    assert_eq!(checked(&spin_until(|| poll(&mut frames))), [15]);
}

fn a_resident_window_does_not_wait_for_an_earlier_seek(device: Device) {
    let folder = Folder::with_series(&[1; 20]);
    let (mut frames, _on_screen, reads) = polled_at_ten(&folder, &device, 1);
    frames.seek(0).unwrap();
    assert_eq!(checked(&poll(&mut frames).unwrap()), [0]);
    reads.release(10);
    assert_eq!(checked(&spin_until(|| poll(&mut frames))), [1]);
}

fn an_unreadable_step_that_the_slider_has_left_is_no_error(device: Device) {
    let folder = Folder::with_series(&[1; 20]);
    let (mut frames, _, reads) = polled_at_ten(&folder, &device, 1);
    std::fs::write(folder.join("10.nc"), "damaged").unwrap();
    frames.seek(15).unwrap();
    reads.release(10);
    assert_eq!(checked(&spin_until(|| poll(&mut frames))), [15]);
    frames.seek(10).unwrap();
    assert!(frames.next().unwrap().is_err());
}
