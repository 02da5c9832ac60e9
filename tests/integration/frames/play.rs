//! Steps, windows, the budget, and frames that are kept.

use std::task::Poll;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use ncfeed::{Device, Error, Frames, Series, Span, Stage, Time};

use super::{builder, least_budget, steps, tight, windows};
use crate::support::{Folder, Gate, PATIENCE, Reads, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    steps_cross_files_in_any_direction,
    windows_slide_over_the_chosen_steps,
    windows_across_a_gap_or_a_repeat_can_be_skipped,
    a_frame_has_its_step_time_shape_and_coordinates,
    a_frame_that_cannot_fit_is_refused_with_both_sizes,
    keeping_every_frame_is_an_error_that_loses_nothing,
    a_wait_with_a_timeout_outlasts_another_threads_frames,
    a_running_kernel_keeps_its_frame,
    memory_does_not_grow_with_the_series,
    wrong_options_are_refused,
);

fn steps_cross_files_in_any_direction(device: Device) {
    let folder = Folder::with_series(&[3, 0, 1, 4]);
    let all = builder(&folder, &device);
    assert_eq!(steps(all.clone().build().unwrap()), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(
        steps(all.clone().steps(Span::from(1..).step_by(3)).reverse(true).build().unwrap()),
        [7, 4, 1]
    );
    assert_eq!(steps(all.clone().step_list([6, 0, 6, 3]).build().unwrap()), [6, 0, 6, 3]);
    assert_eq!(
        steps(all.clone().steps(2..4).looping(true).build().unwrap().take(5)),
        [2, 3, 2, 3, 2]
    );
    let from: Time = "2020-01-01T05".parse().unwrap();
    assert_eq!(steps(all.clone().steps(0..7).times(from..).build().unwrap()), [5, 6]);
    assert_eq!(steps(all.steps(4..4).looping(true).build().unwrap()), [0; 0]);
}

fn windows_slide_over_the_chosen_steps(device: Device) {
    let folder = Folder::with_series(&[4, 5]);
    let options = builder(&folder, &device);
    assert_eq!(
        windows(options.clone().steps(2..6).window(3).build().unwrap()),
        [[2, 3, 4], [3, 4, 5]]
    );
    assert_eq!(
        windows(options.clone().window(3).spacing(3).reverse(true).build().unwrap()),
        [[2, 5, 8], [1, 4, 7], [0, 3, 6]]
    );
    assert_eq!(windows(options.clone().window(2).hop(4).build().unwrap()), [[0, 1], [4, 5]]);
    assert_eq!(options.window(10).build().unwrap().count(), 0);
}

fn windows_across_a_gap_or_a_repeat_can_be_skipped(device: Device) {
    let folder = Folder::new();
    Spec::at([0, 1, 2, 4, 5]).write_in(&folder, "a.nc");
    Spec::at(5..14).write_in(&folder, "b.nc");
    let starts = |builder: ncfeed::FramesBuilder| -> Vec<usize> {
        builder.skip_gaps(true).build().unwrap().map(|window| window.unwrap()[0].step()).collect()
    };
    let pairs = builder(&folder, &device).window(2);
    assert_eq!(pairs.clone().build().unwrap().epoch_len(), 13);
    assert_eq!(starts(pairs.clone().steps(0..7)), [0, 1, 3, 5]);
    assert_eq!(starts(pairs.clone().steps(0..9).spacing(2)), [0, 5, 6]);
    // Hours 0, 2, 5, 6, 8, 10, 12: a stride hides neither the gap nor the repeat.
    assert_eq!(starts(pairs.clone().steps(Span::from(..).step_by(2))), [0, 6, 8, 10]);
    // Every third hour, however the steps between them lie; and a list with a jump in it.
    assert_eq!(starts(pairs.clone().step_list([1, 3, 7, 10, 13])), [1, 3, 7, 10]);
    assert_eq!(starts(pairs.step_list([5, 6, 7, 11, 12])), [5, 6, 11]);
}

fn a_frame_has_its_step_time_shape_and_coordinates(device: Device) {
    let series = Series::open("data/storm").unwrap();
    let builder = Frames::builder(&series).variables(["V", "T"]).select("lev", 1..3).device(device);
    let mut frames = builder.steps(9..).build().unwrap();
    let frame = frames.next().unwrap().unwrap()[0].clone();
    drop(frames);
    assert_eq!(
        (frame.step(), frame.time().unwrap().to_string()),
        (9, "2020-08-02T04:30:00".into())
    );
    assert_eq!(frame.fields().map(|field| field.name()).collect::<Vec<_>>(), ["V", "T"]);
    let field = frame.field("T").unwrap();
    assert_eq!(field.shape(), [2, 37, 48]);
    let levels = field.dimensions()[0].coordinate().unwrap().unwrap();
    assert_eq!(
        (levels.values(), levels.text_attribute("units")),
        (&[925.0, 850.0][..], Some("hPa"))
    );
    assert!((250.0..320.0).contains(&field.to_vec::<f32>().unwrap()[0]));
    assert_refused(frame.field("U"), &["does not load", "V, T"]);
}

fn a_frame_that_cannot_fit_is_refused_with_both_sizes(device: Device) {
    let storm =
        Frames::builder(&Series::open("data/storm").unwrap()).variables(["T"]).device(device);
    assert_refused(
        storm.clone().memory(200_000).build(),
        &["42624 bytes", "the limit is 200000", "select less"],
    );
    let least = least_budget(|budget| storm.clone().memory(budget).build());
    let mut frames = storm.memory(least).build().unwrap();
    assert_eq!(frames.by_ref().map(Result::unwrap).count(), 29);
    assert!(frames.metrics().device_bytes() <= least as u64);
}

fn keeping_every_frame_is_an_error_that_loses_nothing(device: Device) {
    let folder = Folder::with_series(&[12]);
    let mut frames = tight(builder(&folder, &device), 2).build().unwrap();
    let mut kept: Vec<_> = frames.by_ref().collect();
    let error = assert_refused(
        kept.pop().unwrap(),
        &["frames that the caller still holds", "drop each frame"],
    );
    assert!(matches!(error, Error::AllHeld { .. }));
    assert!(matches!(frames.poll(), Poll::Ready(Some(Err(Error::AllHeld { .. })))));
    assert_eq!(steps(kept.into_iter()), [0, 1, 2, 3]);
    assert_eq!(steps(frames), (4..12).collect::<Vec<_>>());
}

fn a_wait_with_a_timeout_outlasts_another_threads_frames(device: Device) {
    let folder = Folder::with_series(&[40]);
    let mut frames = tight(builder(&folder, &device), 0).build().unwrap();
    let (send, receive) = std::sync::mpsc::channel();

    // With the ring full and no consumer yet, the wait lasts its whole timeout.
    for window in frames.by_ref().take(2) {
        send.send(window).unwrap();
    }
    let timeout = Duration::from_millis(20);
    let start = Instant::now();
    assert!(matches!(frames.poll_for(timeout), Poll::Ready(Some(Err(Error::AllHeld { .. })))));
    assert!(start.elapsed() >= timeout);

    let consumer = std::thread::spawn(move || steps(receive.into_iter()));
    while let Poll::Ready(Some(window)) = frames.poll_for(PATIENCE) {
        send.send(window).unwrap();
    }
    drop(send);
    assert_eq!(consumer.join().unwrap(), (0..40).collect::<Vec<_>>());
}

fn a_running_kernel_keeps_its_frame(device: Device) {
    let folder = Folder::with_series(&[6]);
    let mut frames = tight(builder(&folder, &device), 0).build().unwrap();
    let [first, second] = [0, 1].map(|_| frames.next().unwrap().unwrap());
    // Allocating and reading back may wait for the whole device, so neither happens at the gate.
    let mut reducer = Reducer::new(device.stream().unwrap());
    reducer.start(&second[0].field("v").unwrap()).unwrap();
    reducer.finish().unwrap();

    let gate = Gate::close(reducer.stream());
    reducer.start(&first[0].field("v").unwrap()).unwrap();
    drop(first);
    assert!(frames.poll_for(Duration::from_millis(200)).is_pending());
    drop((gate, second));
    assert_eq!(steps(frames.by_ref()), [2, 3, 4, 5]);
    assert_eq!(reducer.finish().unwrap()[0].max(), Some(31.0));
    assert!(frames.metrics().awaiting_kernels().as_millis() > 0);
}

fn memory_does_not_grow_with_the_series(device: Device) {
    let held = |files: usize| {
        let folder = Folder::with_series(&vec![8; files]);
        let mut frames = tight(builder(&folder, &device), 20).build().unwrap();
        assert_eq!(steps(frames.by_ref()).len(), 8 * files);
        (frames.metrics().device_bytes(), frames.metrics().pinned_bytes())
    };
    assert_eq!(held(4), held(40));
}

fn wrong_options_are_refused(device: Device) {
    let folder = Folder::with_series(&[4]);
    let options = builder(&folder, &device);
    assert_refused(options.clone().window(0).build(), &["frames in a window", "zero"]);
    assert_refused(options.clone().spacing(0).build(), &["spacing", "zero"]);
    assert_refused(options.clone().hop(0).build(), &["hop", "zero"]);
    assert_refused(options.clone().shard(2, 2).build(), &["no rank 2"]);
    assert_refused(options.clone().steps(0..5).build(), &["0:5", "past the 4"]);
    assert_refused(options.clone().step_list([4]).build(), &["no step 4"]);
    assert_refused(
        options.clone().select("lev", 0..1).build(),
        &["no dimension \"lev\"", "d1, d2"],
    );
    assert_refused(options.clone().batches(0), &["batch", "zero"]);
    assert_refused(options.build().unwrap().seek(4), &["no step 4"]);
}

#[test]
fn metrics_name_the_stage_that_limits() {
    let (folder, reads) = (Folder::with_series(&[1]), Reads::default());
    reads.hold(0);
    let mut frames = reads.watch(builder(&folder, &Device::host())).build().unwrap();
    assert!(frames.poll_for(Duration::from_millis(50)).is_pending());
    assert_eq!(frames.metrics().limit(), None);
    reads.release(0);
    assert_eq!(steps(frames.by_ref()), [0]);
    assert!(frames.metrics().limit().is_some_and(|stage| stage != Stage::Consumer));

    // Everything is resident now, so nothing is waited for.
    std::thread::sleep(10 * frames.metrics().blocked());
    frames.set_epoch(1).unwrap();
    assert_eq!(steps(frames.by_ref()), [0]);
    assert_eq!(frames.metrics().limit(), Some(Stage::Consumer));
    assert!(
        frames.metrics().to_string().starts_with("The consumer limits: it waited for frames for")
    );
}
