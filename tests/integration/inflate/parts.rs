//! A chunk that is larger than a staging buffer reaches the device in parts, and is inflated there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ncfeed::testing::{self, AccessKind};
use ncfeed::{Device, Frames, GpuBufferBuilder, Inflate, OnBadFile, Series, Transfer};

use super::loads::{builder, damage, first_file};
use crate::support::{
    Folder, PATIENCE, Random, Reads, Spec, assert_refused, on_both_back_ends, values,
};

on_both_back_ends!(
    more_chunks_than_the_device_has_room_for_arrive_under_every_transfer,
    a_damaged_chunk_has_the_cpus_error_and_costs_only_its_own_step,
    a_part_that_cannot_be_read_sends_its_chunk_to_the_cpu,
    a_superseded_load_gives_up_its_room,
    dropping_the_buffer_ends_chunks_that_wait_for_room,
);

const STEPS: usize = 10;
const FRAME_LEN: usize = 500 * 600;
/// With 16 threads this leaves a staging buffer about 330 kB, and the device room for a few chunks.
const BUDGET: usize = 48 << 20;

/// Each step is one chunk of 1.2 MB, which deflates to about 400 kB.
fn write_field(folder: &Folder) -> (PathBuf, Vec<f32>) {
    let field = Random(8).field(STEPS * FRAME_LEN);
    let spec = Spec::new(&[STEPS, 500, 600]).deflate(&[1, 500, 600]);
    (spec.write(&folder.join("a.nc"), &field), field)
}

fn in_parts(path: &Path, device: &Device) -> GpuBufferBuilder {
    builder(path, device, Inflate::Gpu).threads(16).memory(BUDGET)
}

fn more_chunks_than_the_device_has_room_for_arrive_under_every_transfer(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    for &transfer in Transfer::ALL.iter().filter(|&&transfer| device.supports(transfer)) {
        let reads = Reads::default();
        let (values, metrics) =
            first_file(reads.attach(in_parts(&path, &device).transfer(transfer))).unwrap();
        assert!(values == field, "{transfer}");
        assert_eq!(metrics.chunks_on_device(), STEPS as u64);
        assert!(reads.count(0) >= 2 * STEPS, "the chunks were read whole");
        assert!(metrics.bytes_uploaded() >= metrics.bytes_read());
        assert!(metrics.device_bytes() <= BUDGET as u64);
    }
}

fn a_damaged_chunk_has_the_cpus_error_and_costs_only_its_own_step(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    damage(&path, "v", 6, 70);
    let [cpu, gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
        let loaded = first_file(in_parts(&path, &device).inflate(inflate));
        assert_refused(loaded, &["a.nc", "chunk"]).to_string()
    });
    assert_eq!(cpu, gpu);

    let frames = Frames::builder(&Series::open(&path).unwrap()).device(device).threads(16);
    let frames = frames.memory(BUDGET).inflate(Inflate::Gpu).on_bad_file(OnBadFile::Skip);
    let mut frames = frames.build().unwrap();
    let played =
        frames.by_ref().map(|window| window.unwrap()[0].field("v").unwrap().to_vec::<f32>());
    let played: Vec<f32> = played.flat_map(Result::unwrap).collect();
    assert!(played == [&field[..6 * FRAME_LEN], &field[7 * FRAME_LEN..]].concat());
    assert_eq!(frames.metrics().chunks_on_device(), STEPS as u64 - 1);
}

fn a_part_that_cannot_be_read_sends_its_chunk_to_the_cpu(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    let chunks = testing::stored_ranges(&Series::open(&path).unwrap(), "v", usize::MAX).unwrap();
    let bad_offset = chunks[3].bytes.end - 1;
    let failing = |failures: usize| {
        let attempts = Arc::new(AtomicUsize::new(0));
        first_file(testing::steer_reads(in_parts(&path, &device), move |read| {
            let AccessKind::Values(offset, len) = read.kind() else { return Ok(()) };
            let is_bad = (offset..offset + len as u64).contains(&bad_offset);
            match is_bad && attempts.fetch_add(1, Relaxed) < failures {
                true => Err(io::Error::other("a bad sector")),
                false => Ok(()),
            }
        }))
    };
    let (values, metrics) = failing(1).unwrap();
    assert!(values == field);
    assert_eq!((metrics.chunks_decoded(), metrics.chunks_on_device()), (10, 9));
    assert_refused(failing(usize::MAX), &["a.nc", "a bad sector"]);
}

fn a_superseded_load_gives_up_its_room(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    let reads = Reads::default();
    let buffer = reads.attach(in_parts(&path, &device)).build().unwrap();
    for step in 0..STEPS {
        let begun = reads.count(0);
        let superseded = buffer.load_file(0, 0).unwrap();
        reads.wait_for_more_than(begun, 0);
        let load = buffer.load_steps(step..step + 1, 0).unwrap();
        let handle = load.handle_timeout(PATIENCE).unwrap();
        assert!(values(&handle) == field[step * FRAME_LEN..][..FRAME_LEN]);
        assert_refused(superseded.handle(), &["newer"]);
    }
}

fn dropping_the_buffer_ends_chunks_that_wait_for_room(device: Device) {
    let folder = Folder::new();
    let (path, _) = write_field(&folder);
    let (has_begun, first_read) = std::sync::mpsc::channel();
    let buffer = testing::steer_reads(in_parts(&path, &device), move |read| {
        _ = has_begun.send(());
        while !read.is_cancelled() {
            std::thread::yield_now();
        }
        Ok(())
    });
    let buffer = buffer.build().unwrap();
    let load = buffer.load_file(0, 0).unwrap();
    first_read.recv_timeout(PATIENCE).unwrap();
    drop(buffer);
    let error = load.handle_timeout(PATIENCE).map(drop).unwrap_err();
    assert!(matches!(error, ncfeed::Error::WorkerGone), "{error}");
    // The hook goes with the last file that a chunk holds open.
    assert!(first_read.iter().count() < 2 * STEPS);
}
