//! How much is read and decoded, in the layouts of real archives on smaller grids.

use std::collections::HashSet;

use ncfeed::{Channel, Device, FramesBuilder, Metrics, Shuffle};

use super::{builder, steps, tight};
use crate::support::{Folder, Format, Spec, on_both_back_ends};

on_both_back_ends!(
    a_pass_either_way_decodes_each_chunk_once,
    one_level_of_72_reads_under_3_percent
);

fn write(folder: &Folder, name: &str, spec: Spec) {
    let values: Vec<f32> =
        (0..spec.shape.iter().product()).map(|at: usize| (at % 1021) as f32).collect();
    spec.write(&folder.join(name), &values);
}

fn after_a_pass(builder: FramesBuilder) -> (Metrics, f64) {
    let mut frames = builder.build().unwrap();
    assert_eq!(frames.by_ref().map(Result::unwrap).count(), frames.epoch_len());
    (frames.metrics(), frames.decodes_per_chunk())
}

fn a_pass_either_way_decodes_each_chunk_once(device: Device) {
    // Each has four chunks to a layer, and a budget that holds only some of its layers.
    for (files, shape, chunks, budget) in [
        (4, [24, 37, 72], [12, 19, 36], 900 << 10),
        (3, [124, 122, 241], [124, 121, 240], 42 << 20),
    ] {
        let folder = Folder::new();
        for file in 0..files {
            write(
                &folder,
                &format!("{file}.nc"),
                Spec::new(&shape).first_hour(file * shape[0]).deflate(&chunks),
            );
        }
        for reverse in [false, true] {
            let (metrics, factor) =
                after_a_pass(builder(&folder, &device).memory(budget).reverse(reverse));
            assert_eq!(
                (metrics.chunks_decoded() as usize, factor),
                (files * 4 * shape[0] / chunks[0], 1.0)
            );
            assert!(metrics.device_bytes() < metrics.bytes_delivered());
        }
    }
}

fn one_level_of_72_reads_under_3_percent(device: Device) {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec::new(&[2, 72, 37, 56]).deflate(&[1, 1, 10, 14]));
    let (whole, _) = after_a_pass(builder(&folder, &device));
    let (level, _) = after_a_pass(builder(&folder, &device).pick("d1", [40]));
    assert_eq!((whole.chunks_decoded(), level.chunks_decoded()), (72 * 32, 32));
    assert!(level.bytes_read() * 100 < whole.bytes_read() * 3);
}

/// How often a pass reads the `stored_bytes` of a variable: as counted, and as `Frames` tell.
fn reads_of_a_pass(builder: FramesBuilder, stored_bytes: usize) -> (f64, f64) {
    let (metrics, told) = after_a_pass(builder);
    (metrics.bytes_read() as f64 / stored_bytes as f64, told)
}

#[test]
fn uncompressed_steps_that_lie_interleaved_are_read_once() {
    let time_last = Spec { time_axis: 2, unlimited: false, ..Spec::new(&[100, 100, 60]) };
    let time_between = Spec { time_axis: 1, unlimited: false, ..Spec::new(&[1000, 60, 10]) };
    let in_chunks = Spec { chunks: Some(vec![20, 5, 5]), ..Spec::new(&[60, 100, 100]) };
    for spec in [time_last.clone(), time_last.format(Format::Cdf2), time_between, in_chunks] {
        let folder = Folder::new();
        for file in 0..3 {
            write(&folder, &format!("{file}.nc"), spec.clone().first_hour(60 * file));
        }
        let options = builder(&folder, &Device::host()).memory(12 << 20);
        let shuffled = options.clone().shuffle(Shuffle::Blocks, 0);
        for options in [options.clone(), options.reverse(true), shuffled] {
            let (counted, told) = reads_of_a_pass(options, 3 * 2_400_000);
            assert!(counted < 1.05 && told == 1.0, "{spec:?}: told {told}, counted {counted}");
        }
    }
}

#[test]
fn a_budget_that_parts_interleaved_steps_is_told_of() {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec { time_axis: 2, unlimited: false, ..Spec::new(&[100, 100, 60]) });
    let (counted, told) =
        reads_of_a_pass(builder(&folder, &Device::host()).memory(1 << 20), 2_400_000);
    assert!(counted > 4.0 && (told / counted - 1.0).abs() < 0.05, "told {told}, counted {counted}");
}

#[test]
fn a_shuffle_of_interleaved_steps_that_do_not_fit_has_small_blocks() {
    let folder = Folder::new();
    let spec = Spec { time_axis: 2, unlimited: false, ..Spec::new(&[50, 50, 60]) };
    for file in 0..12 {
        write(&folder, &format!("{file}.nc"), spec.clone().first_hour(60 * file));
    }
    for (shuffle, budget) in [(Shuffle::Exact, 3000 << 10), (Shuffle::Blocks, 9000 << 10)] {
        let options = builder(&folder, &Device::host()).memory(budget).shuffle(shuffle, 0);
        let frames = options.build().unwrap();
        assert!(frames.decodes_per_chunk() > 1.5);
        // Whole files would fill the ring.
        let held: Vec<_> = frames.take(32).map(Result::unwrap).collect();
        assert_eq!(held.len(), 32);
    }
}

#[test]
fn steps_that_fill_pages_of_their_own_are_shuffled_and_read_once() {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec { chunks: Some(vec![24, 32, 32]), ..Spec::new(&[240, 64, 64]) });
    let options = builder(&folder, &Device::host()).memory(2 << 20).shuffle(Shuffle::Exact, 0);
    assert_eq!(reads_of_a_pass(options, 240 * 64 * 64 * 4), (1.0, 1.0));
}

#[test]
fn long_rows_of_steps_are_read_in_parts_and_once() {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec { time_axis: 1, unlimited: false, ..Spec::new(&[50, 20_000]) });
    let options = builder(&folder, &Device::host()).memory(2 << 20);
    assert_eq!(reads_of_a_pass(options, 4_000_000), (1.0, 1.0));
}

#[test]
fn a_chunk_that_several_parts_of_a_region_touch_is_decoded_once() {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec::new(&[8, 6, 10]).deflate(&[8, 3, 10]));
    let region = builder(&folder, &Device::host()).pick("d1", [2, 0, 1]).pick("d2", [8, 9, 0, 1]);
    assert_eq!(after_a_pass(region.step_list([0, 1, 3, 7])).0.chunks_decoded(), 1);
}

#[test]
fn a_step_that_windows_share_is_loaded_once() {
    let folder = Folder::with_series(&[20, 20, 20]);
    for (reverse, more) in [(false, 8), (true, 8), (false, 11), (true, 30)] {
        let windows = builder(&folder, &Device::host()).window(3).spacing(6).reverse(reverse);
        let (metrics, factor) = after_a_pass(tight(windows, more));
        assert_eq!((metrics.chunks_decoded(), factor), (60, 1.0));
    }
}

#[test]
fn each_variable_has_blocks_of_its_own_chunks() {
    let folder = Folder::new();
    write(&folder, "a.nc", Spec::new(&[70, 4, 8]).named("a").deflate(&[7, 4, 8]));
    for first in [0, 35] {
        write(
            &folder,
            &format!("b{first}.nc"),
            Spec::new(&[35, 4, 8]).first_hour(first).named("b").deflate(&[5, 4, 8]),
        );
    }
    let both = builder(&folder, &Device::host()).variables([Channel::new("a"), Channel::new("b")]);
    assert_eq!(after_a_pass(tight(both, 24)).0.chunks_decoded(), 10 + 14);
}

#[test]
fn the_factor_that_is_told_is_about_the_one_that_is_counted() {
    let folder = Folder::new();
    Spec::at(0..240).deflate(&[12, 4, 8]).write_in(&folder, "a.nc");
    let options = builder(&folder, &Device::host());
    for (forced, least) in [
        (tight(options.clone(), 6), 3.0),
        (tight(options.clone().shuffle(Shuffle::Exact, 0), 30), 9.0),
        (tight(options.clone().shuffle(Shuffle::Exact, 0), 130), 4.0),
        (tight(options.clone().shuffle(Shuffle::Exact, 0), 190), 2.0),
        (tight(options.clone().shuffle(Shuffle::Exact, 0), 220), 1.2),
        (tight(options.clone().window(2).spacing(60), 46), 1.4),
        (tight(options.window(2).shuffle(Shuffle::Blocks, 0), 200), 1.1),
    ] {
        let (metrics, told) = after_a_pass(forced);
        let counted = metrics.chunks_decoded() as f64 / 20.0;
        assert!(
            counted >= least && (told / counted - 1.0).abs() < 0.2,
            "told {told}, counted {counted}"
        );
    }
}

#[test]
fn the_budget_and_not_the_number_of_files_sets_what_stays_and_what_is_mixed() {
    let folder = Folder::with_series(&[1; 1100]);
    let options = builder(&folder, &Device::host()).looping(true);
    for options in [options.clone(), options.clone().shuffle(Shuffle::Exact, 0)] {
        let mut frames = options.build().unwrap();
        assert_eq!(steps(frames.by_ref().take(2200)).len(), 2200);
        assert_eq!(frames.metrics().chunks_decoded(), 1100);
    }
    // Each eleventh of the series has a window among the first hundred.
    let first =
        steps(options.window(3).spacing(6).shuffle(Shuffle::Blocks, 0).build().unwrap().take(100));
    assert_eq!(HashSet::<usize>::from_iter(first.iter().map(|step| step / 100)).len(), 11);
}

#[test]
fn a_loop_that_fits_is_read_once_unless_told_otherwise() {
    let folder = Folder::with_series(&[3, 3]);
    for (reuses, decoded) in [(true, 6), (false, 18)] {
        let mut frames =
            builder(&folder, &Device::host()).reuse_between_epochs(reuses).build().unwrap();
        for epoch in 0..3 {
            frames.set_epoch(epoch).unwrap();
            assert_eq!(steps(frames.by_ref()).len(), 6);
        }
        assert_eq!(frames.metrics().chunks_decoded(), decoded);
    }
}
