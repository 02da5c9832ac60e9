//! Loads give the same values and the same errors wherever their chunks are inflated.

use std::path::{Path, PathBuf};

use ncfeed::{
    Channel, Device, Frames, GpuBuffer, GpuBufferBuilder, Inflate, Metrics, OnBadFile, Output,
    Reader, Result, Series, Transfer, testing,
};

use crate::support::Random;
use crate::support::{
    Folder, Gate, PATIENCE, Reads, Spec, assert_refused, assert_same, load, numbered,
    on_both_back_ends, open, values,
};

on_both_back_ends!(
    chunks_cross_the_bus_deflated_under_every_transfer,
    every_order_of_filters_gives_libnetcdfs_values,
    selections_of_wide_and_narrow_types_are_placed_alike,
    a_damaged_chunk_has_the_cpus_error_and_the_device_lives_on,
    a_damaged_chunk_costs_only_its_own_steps,
    chunks_that_overlap_in_their_file_are_inflated_like_others,
    scratch_counts_against_the_budget,
    a_chunk_too_large_for_the_budget_is_inflated_by_the_cpu,
    a_superseded_load_leaves_nothing_in_its_slot,
    auto_leaves_a_few_chunks_to_the_cores,
    scratch_and_spare_buffers_give_way_to_a_ring_that_needs_the_memory,
    no_load_waits_for_a_stream_of_the_callers_while_busy,
);

pub fn builder(path: &Path, device: &Device, inflate: Inflate) -> GpuBufferBuilder {
    let series = open(path, Reader::Direct).unwrap();
    GpuBuffer::builder(&series).device(device.clone()).inflate(inflate).slots(1).threads(2)
}

pub fn first_file(builder: GpuBufferBuilder) -> Result<(Vec<f32>, Metrics)> {
    let buffer = builder.build()?;
    let handle = buffer.load_file(0, 0)?.handle_timeout(PATIENCE)?;
    Ok((handle.fields().next().unwrap().to_vec()?, buffer.metrics()))
}

/// 24 steps of 100 x 120, in 72 chunks of which some overhang.
fn write_field(folder: &Folder) -> (PathBuf, Vec<f32>) {
    let field = Random(5).field(24 * 100 * 120);
    (Spec::new(&[24, 100, 120]).deflate(&[2, 40, 64]).write(&folder.join("a.nc"), &field), field)
}

fn chunks_cross_the_bus_deflated_under_every_transfer(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    for &transfer in Transfer::ALL.iter().filter(|&&own| device.supports(own)) {
        let [cpu, gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
            let (values, metrics) =
                first_file(builder(&path, &device, inflate).transfer(transfer)).unwrap();
            assert!(values == field, "{transfer} with {inflate}");
            metrics
        });
        assert_eq!((cpu.chunks_decoded(), cpu.chunks_on_device()), (72, 0));
        assert_eq!((gpu.chunks_decoded(), gpu.chunks_on_device()), (72, 72));
        assert!(gpu.inflating().is_zero() && !gpu.inflating_on_device().is_zero());
        assert!(gpu.bytes_uploaded() < cpu.bytes_uploaded() / 2, "{gpu} and {cpu}");
    }
}

fn every_order_of_filters_gives_libnetcdfs_values(device: Device) {
    for (file, variable, on_device) in [
        ("filters.nc", "fletcher32_shuffle_deflate", 8),
        ("filters.nc", "fletcher32", 0),
        ("layouts.nc", "shuffle_deflate_fletcher32", 8),
        ("layouts.nc", "fixed_array", 8),
        ("layouts.nc", "single_chunk", 1),
        ("layouts.nc", "skipped_filter", 7),
        ("layouts.nc", "filled", 4),
    ] {
        let path = Path::new("tests/fixtures").join(file);
        let library = open(&path, Reader::Library).unwrap();
        let (values, metrics) =
            first_file(builder(&path, &device, Inflate::Gpu).variables([variable])).unwrap();
        assert_same(&values, &load(&library, variable, Output::F32, &Device::host()).unwrap());
        assert_eq!(metrics.chunks_on_device(), on_device, "{variable}");
    }
}

/// Rows that are whole runs of four elements, and rows that are not, take two ways through the decoder.
fn selections_of_wide_and_narrow_types_are_placed_alike(device: Device) {
    let (folder, mut random) = (Folder::new(), Random(6));
    let numbers: Vec<i16> = (0..4 * 9 * 24).map(|_| random.below(200) as i16 - 100).collect();
    let wide: Vec<f64> = numbers.iter().map(|&own| f64::from(own) / 3.0).collect();
    let narrow: Vec<i8> = numbers.iter().map(|&own| own as i8).collect();
    for (shuffle, big_endian) in [(true, false), (false, false), (true, true), (false, true)] {
        let spec = Spec::new(&[4, 9, 24]).deflate(&[3, 4, 16]);
        let spec = Spec { deflate: Some(shuffle), big_endian, ..spec };
        let packed = spec.clone().with("scale_factor", 0.1f32).with("missing_value", 7i16);
        for path in [
            packed.write(&folder.join("i16.nc"), &numbers),
            spec.write(&folder.join("f64.nc"), &wide),
            spec.write(&folder.join("i8.nc"), &narrow),
        ] {
            let library = open(&path, Reader::Library).unwrap();
            for columns in [0..24, 4..20, 1..21, 4..23] {
                let channel = Channel::new("v").select("d2", columns);
                let of = builder(&path, &device, Inflate::Gpu).variables([channel.clone()]);
                let (values, metrics) = first_file(of).unwrap();
                assert_same(
                    &values,
                    &load(&library, channel, Output::F32, &Device::host()).unwrap(),
                );
                assert_eq!(metrics.chunks_on_device(), 12);
            }
        }
    }
}

pub fn damage(path: &Path, variable: &str, chunk: usize, per_cent: u64) {
    let chunks =
        testing::stored_ranges(&Series::open(path).unwrap(), variable, usize::MAX).unwrap();
    let (range, mut bytes) = (&chunks[chunk].bytes, std::fs::read(path).unwrap());
    bytes[(range.start + (range.end - 1 - range.start) * per_cent / 100) as usize] ^= 0x10;
    std::fs::write(path, bytes).unwrap();
}

fn a_damaged_chunk_has_the_cpus_error_and_the_device_lives_on(device: Device) {
    let folder = Folder::new();
    for per_cent in [0, 1, 50, 100] {
        let (path, field) = write_field(&folder);
        damage(&path, "v", 40, per_cent);
        let [cpu, gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
            let buffer = builder(&path, &device, inflate).build().unwrap();
            let error =
                assert_refused(buffer.load_file(0, 0).unwrap().handle(), &["a.nc", "chunk"]);
            let before = buffer.load_steps(0..12, 0).unwrap().handle().unwrap();
            assert!(values(&before) == field[..field.len() / 2]);
            error.to_string()
        });
        assert_eq!(cpu, gpu);
    }
    let (path, variable) = (folder.join("summed.nc"), "shuffle_deflate_fletcher32");
    std::fs::copy("tests/fixtures/layouts.nc", &path).unwrap();
    damage(&path, variable, 3, 100);
    let of = builder(&path, &device, Inflate::Gpu).variables([variable]);
    assert_refused(first_file(of), &["summed.nc", "fletcher32"]);
}

fn a_damaged_chunk_costs_only_its_own_steps(device: Device) {
    let folder = Folder::with_series(&[5, 5]);
    damage(&folder.join("1.nc"), "v", 2, 100);
    let frames = Frames::builder(&Series::open(folder.path()).unwrap()).device(device);
    let mut frames = frames.inflate(Inflate::Gpu).on_bad_file(OnBadFile::Skip).build().unwrap();
    let frame = |window: Result<ncfeed::Window>| {
        window.unwrap()[0].field("v").unwrap().to_vec::<f32>().unwrap()
    };
    assert_eq!(frames.by_ref().flat_map(frame).collect::<Vec<_>>(), numbered((0..7).chain(8..10)));
    assert_eq!(frames.skipped()[0].steps(), [7]);
    assert_eq!(frames.metrics().chunks_on_device(), 5);
}

/// Inflating ignores what follows a stream, so an index may give chunks far too long a length.
fn chunks_that_overlap_in_their_file_are_inflated_like_others(device: Device) {
    const STATED_LEN: u32 = 200_000;
    /// From a chunk's length to its address: the length, the filter mask and four offsets.
    const KEY_BYTES: usize = 40;
    let (folder, field) = (Folder::new(), Random(8).field(512 * 1024));
    let path =
        Spec::new(&[1, 512, 1024]).deflate(&[1, 1, 1024]).write(&folder.join("a.nc"), &field);
    let chunks = testing::stored_ranges(&Series::open(&path).unwrap(), "v", usize::MAX).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    for (row, chunk) in chunks.iter().enumerate().take(300) {
        let len = chunk.bytes.end - chunk.bytes.start;
        let entry = [len, 0, row as u64, 0, 0, chunk.bytes.start].map(u64::to_le_bytes).concat();
        let start = bytes.windows(KEY_BYTES + 8).position(|window| window == entry).unwrap();
        bytes[start..][..4].copy_from_slice(&STATED_LEN.to_le_bytes());
    }
    std::fs::write(&path, bytes).unwrap();
    let (values, metrics) = first_file(builder(&path, &device, Inflate::Gpu)).unwrap();
    assert!(values == field);
    assert_eq!(metrics.chunks_on_device(), 512);
}

fn scratch_counts_against_the_budget(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_field(&folder);
    for budget in [2 << 20, 5 << 20, 64 << 20] {
        let [cpu, gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
            let (values, metrics) =
                first_file(builder(&path, &device, inflate).memory(budget)).unwrap();
            assert!(values == field && metrics.device_bytes() <= budget as u64, "{budget}");
            metrics
        });
        assert_eq!(gpu.chunks_on_device(), 72, "{budget}");
        assert!(budget < 64 << 20 || gpu.device_bytes() > cpu.device_bytes());
    }
}

fn a_chunk_too_large_for_the_budget_is_inflated_by_the_cpu(device: Device) {
    let (folder, field) = (Folder::new(), Random(7).field(300_000));
    let path =
        Spec::new(&[1, 500, 600]).deflate(&[1, 500, 600]).write(&folder.join("a.nc"), &field);
    for (budget, on_device) in [(3 << 20, 0), (100 << 20, 1)] {
        let (values, metrics) =
            first_file(builder(&path, &device, Inflate::Gpu).memory(budget)).unwrap();
        assert!(values == field);
        assert_eq!((metrics.chunks_decoded(), metrics.chunks_on_device()), (1, on_device));
    }
}

fn a_superseded_load_leaves_nothing_in_its_slot(device: Device) {
    let (folder, reads) = (Folder::with_series(&[3; 6]), Reads::default());
    let buffer = reads.attach(builder(folder.path(), &device, Inflate::Gpu)).build().unwrap();
    for round in 0..60 {
        let (old, new) = (round % 6, (round + 1) % 6);
        let begun = reads.count(old);
        let superseded = buffer.load_file(old, 0).unwrap();
        if round % 2 == 0 {
            reads.wait_for_more_than(begun, old);
        }
        let handle = buffer.load_file(new, 0).unwrap().handle_timeout(PATIENCE).unwrap();
        assert_eq!(values(&handle), numbered(3 * new..3 * new + 3));
        assert_refused(superseded.handle(), &["newer"]);
    }
    (0..6).for_each(|file| drop(buffer.load_file(file, 0)));
}

fn auto_leaves_a_few_chunks_to_the_cores(device: Device) {
    let folder = Folder::with_series(&[40]);
    let auto = builder(folder.path(), &device, Inflate::Auto);
    let (_, plain) = first_file(auto.clone()).unwrap();
    assert_eq!(plain.chunks_on_device(), if device.is_host() { 0 } else { 40 });

    let buffer = testing::choose_as_on_a_gpu(auto).build().unwrap();
    let on_device = |steps: std::ops::Range<usize>| {
        let handle = buffer.load_steps(steps.clone(), 0).unwrap().handle().unwrap();
        assert_eq!(values(&handle), numbered(steps));
        buffer.metrics().chunks_on_device()
    };
    assert_eq!(on_device(3..5), 0);
    assert_eq!(on_device(0..40), 40);
}

fn scratch_and_spare_buffers_give_way_to_a_ring_that_needs_the_memory(device: Device) {
    let (folder, field) = (Folder::new(), vec![1f32; 24 << 18]);
    let path =
        Spec::new(&[2, 12 << 10, 256]).deflate(&[1, 64, 256]).write(&folder.join("a.nc"), &field);
    let auto =
        testing::choose_as_on_a_gpu(builder(&path, &device, Inflate::Auto).threads(1).reads(32));
    for (budget, inflates_on_device) in [(40 << 20, true), (31 << 20, false)] {
        let (values, metrics) = first_file(auto.clone().memory(budget)).unwrap();
        assert!(values == field && metrics.device_bytes() <= budget as u64);
        assert_eq!(metrics.chunks_on_device() > 0, inflates_on_device);
    }
    let frames = Frames::builder(&Series::open(path).unwrap()).device(device).threads(1).reads(32);
    assert_eq!(frames.memory(31 << 20).build().unwrap().map(Result::unwrap).count(), 2);
}

fn no_load_waits_for_a_stream_of_the_callers_while_busy(device: Device) {
    let folder = Folder::with_series(&[4]);
    let buffer = builder(folder.path(), &device, Inflate::Gpu).build().unwrap();
    let stream = device.stream().unwrap();
    let gate = Gate::close(&stream);
    let handle = buffer.load_file(0, 0).unwrap().handle_timeout(PATIENCE / 3);
    drop(gate);
    assert_eq!(values(&handle.unwrap()), numbered(0..4));
}

#[test]
#[cfg(feature = "cli")]
fn the_command_takes_the_choice() {
    use crate::support::cli::{json_lines, run};
    let bench = |inflate| {
        json_lines(&format!("bench data/storm --var T --device host --inflate {inflate} --json"))
    };
    let [cpu, gpu] = ["cpu", "gpu"].map(|inflate| bench(inflate).remove(0));
    assert_eq!(cpu["checksum"], gpu["checksum"]);
    assert!(cpu["chunks_on_device"] == 0 && gpu["chunks_on_device"].as_u64() > Some(0));
    let (status, _, error) = run("stats data/storm --var T --inflate fpga");
    assert!(status == 2 && error.contains("auto, cpu or gpu"), "{error}");
}
