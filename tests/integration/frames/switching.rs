//! Other variables, regions and strides for frames that are running.

use std::collections::HashSet;
use std::sync::Arc;

use ncfeed::{Channel, Device, Frames, Span, Window, testing};
use parking_lot::Mutex;

use super::{builder, checked, steps, tight};
use crate::support::{Folder, Reads, Spec, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(
    a_switch_keeps_the_place_the_threads_and_the_memory,
    held_frames_stay_valid_and_never_block_a_switch,
    a_switch_does_not_wait_for_a_load_that_has_begun,
    a_refused_switch_changes_nothing,
    other_resources_and_larger_files_get_a_new_loader,
);

/// `v` has [`numbered`] values, and `w` has their negatives.
fn two_variables() -> Folder {
    let folder = Folder::new();
    for first in [0, 4, 8] {
        let spec = Spec::at(first..first + 4);
        spec.write_in(&folder, &format!("v{first}.nc"));
        let negated: Vec<f32> = numbered(first..first + 4).iter().map(|value| -value).collect();
        spec.named("w").write(&folder.join(&format!("w{first}.nc")), &negated);
    }
    folder
}

fn values(window: &Window) -> Vec<f32> {
    window[0].fields().next().unwrap().to_vec().unwrap()
}

fn address(frames: &Frames, window: &Window) -> usize {
    let stream = frames.device().stream().unwrap();
    let field = window[0].fields().next().unwrap();
    field.on(&stream, |view: ncfeed::View<'_, f32>| view.ptr().addr()).unwrap()
}

fn a_switch_keeps_the_place_the_threads_and_the_memory(device: Device) {
    let folder = two_variables();
    let readers = Arc::new(Mutex::new(HashSet::new()));
    let seen = Arc::clone(&readers);
    let options = testing::steer_frames(builder(&folder, &device).threads(1), move |_| {
        seen.lock().insert(std::thread::current().id());
        Ok(())
    });
    let mut frames = options.clone().variables(["v"]).build().unwrap();
    let bytes = frames.metrics().device_bytes();
    let window = frames.next().unwrap().unwrap();
    let first = address(&frames, &window);
    drop(window);
    assert_eq!(steps(frames.by_ref().take(6)), [1, 2, 3, 4, 5, 6]);

    frames.switch(options.clone().variables(["w"])).unwrap();
    let negated: Vec<f32> = numbered([6]).iter().map(|value| -value).collect();
    assert_eq!(values(&frames.next().unwrap().unwrap()), negated);
    frames.switch(options.clone().variables([Channel::new("v").pick("lat", [2])])).unwrap();
    assert_eq!(values(&frames.next().unwrap().unwrap()), numbered([6])[16..24]);
    frames.switch(options.clone().variables(["v"]).steps(Span::from(..).step_by(5))).unwrap();
    assert_eq!(steps(frames.by_ref()), [5, 10]);

    frames.switch(options.variables(["v"])).unwrap();
    let mut addresses = Vec::new();
    frames.seek(0).unwrap();
    for _ in 0..12 {
        let window = frames.next().unwrap().unwrap();
        addresses.push(address(&frames, &window));
    }
    assert!(addresses.contains(&first));
    assert_eq!(frames.metrics().device_bytes(), bytes);
    assert_eq!(readers.lock().len(), 1, "one fetch thread has served all");
}

fn held_frames_stay_valid_and_never_block_a_switch(device: Device) {
    // One block, and so one slot.
    let folder = Folder::with_series(&[4]);
    let options = builder(&folder, &device);
    let mut frames = options.clone().build().unwrap();
    let mut on_screen = frames.next().unwrap().unwrap();
    let mut bytes = HashSet::new();
    for scale in 2..20 {
        let before = values(&on_screen);
        let channel = Channel::new("v").normalise(0.0, 1.0 / f64::from(scale));
        frames.switch(options.clone().variables([channel])).unwrap();
        let window = frames.next().unwrap().unwrap();
        assert_eq!(values(&window)[1], scale as f32);
        assert_eq!(values(&on_screen), before);
        on_screen = window;
        bytes.insert(frames.metrics().device_bytes());
    }
    assert_eq!(bytes.len(), 1, "two slots take turns");
}

fn a_switch_does_not_wait_for_a_load_that_has_begun(device: Device) {
    let (folder, reads) = (Folder::with_series(&[1; 12]), Reads::default());
    reads.hold(0);
    let options = reads.watch(tight(builder(&folder, &device), 4));
    let mut frames = options.clone().build().unwrap();
    reads.wait_until_begun(0);
    frames.switch(options.steps(6..)).unwrap();
    reads.release(0);
    assert_eq!(steps(frames), [6, 7, 8, 9, 10, 11]);
}

fn a_refused_switch_changes_nothing(device: Device) {
    let folder = Folder::with_series(&[2, 2]);
    let options = builder(&folder, &device);
    let mut frames = options.clone().build().unwrap();
    assert_eq!(steps(frames.by_ref().take(1)), [0]);
    assert_refused(frames.switch(options.clone().variables(["x"])), &["0.nc", "x"]);
    assert_refused(frames.switch(options.memory(1)), &["0.nc", "budget"]);
    assert_eq!(steps(frames), [1, 2, 3]);
}

fn other_resources_and_larger_files_get_a_new_loader(device: Device) {
    let [small, large] = [Folder::with_series(&[4]), Folder::new()];
    let many: Vec<f32> = (0..2 * 300 * 300).map(|value| value as f32).collect();
    Spec::new(&[2, 300, 300]).deflate(&[1, 300, 300]).write(&large.join("0.nc"), &many);
    let mut frames = builder(&small, &device).build().unwrap();
    frames.seek(2).unwrap();
    frames.switch(builder(&small, &device).threads(1)).unwrap();
    let held = frames.next().unwrap().unwrap();
    frames.switch(builder(&large, &device).threads(1)).unwrap();
    assert_eq!(values(&frames.next().unwrap().unwrap()), many[300 * 300..]);
    assert_eq!((frames.threads(), checked(&held)), (1, vec![2]));
}
