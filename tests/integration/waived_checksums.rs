//! With checksums waived, inflating stops after the last wanted value of a chunk.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ncfeed::{
    Cache, Channel, Device, Frames, GpuBuffer, GpuBufferBuilder, Inflate, Output, Reader, Result,
    Series, testing,
};

use crate::support::{
    Folder, PATIENCE, Random, Spec, assert_refused, assert_same, load, on_both_back_ends, open,
};

on_both_back_ends!(
    the_cpu_stops_early_only_where_that_saves_time,
    channels_that_share_a_chunk_inflate_it_as_far_as_the_last_needs,
    a_chunk_too_large_for_staging_stops_early_too,
    every_order_of_filters_gives_libnetcdfs_values,
    damage_after_the_front_is_reported_unless_checksums_are_waived,
    a_stream_that_does_not_inflate_is_reported_with_checksums_waived,
    the_cache_gives_no_unverified_block_to_frames_that_verify,
);

const STEPS: usize = 2;
const LEVELS: usize = 20;
const LEVEL_LEN: usize = 100 * 120;
const SHAPE: [usize; 4] = [STEPS, LEVELS, 100, 120];

/// A chunk for each step, with all levels.
fn spec(shuffle: bool) -> Spec {
    let chunks = Some(vec![1, LEVELS, 100, 120]);
    Spec { chunks, deflate: Some(shuffle), ..Spec::new(&SHAPE) }
}

fn write_floats(folder: &Folder) -> (PathBuf, Vec<f32>) {
    let field = Random(5).field(SHAPE.iter().product());
    (spec(false).write(&folder.join("floats.nc"), &field), field)
}

fn levels(range: Range<usize>) -> Channel {
    Channel::new("v").select("d1", range)
}

fn values_of_levels(field: &[f32], range: Range<usize>) -> Vec<f32> {
    let steps = field.chunks(LEVELS * LEVEL_LEN);
    steps.flat_map(|step| &step[range.start * LEVEL_LEN..range.end * LEVEL_LEN]).copied().collect()
}

fn builder(path: &Path, device: &Device, channel: Channel) -> GpuBufferBuilder {
    let builder = GpuBuffer::builder(&open(path, Reader::Direct).unwrap()).variables([channel]);
    builder.device(device.clone()).inflate(Inflate::Cpu).slots(1).threads(2)
}

/// The values of all channels, and the bytes that the CPU inflated for them.
fn load_file(builder: GpuBufferBuilder) -> Result<(Vec<f32>, usize)> {
    let buffer = builder.build()?;
    let handle = buffer.load_file(0, 0)?.handle_timeout(PATIENCE)?;
    let values = handle.fields().flat_map(|field| field.to_vec::<f32>().unwrap()).collect();
    Ok((values, buffer.metrics().bytes_inflated() as usize))
}

/// Changes the byte of the first chunk that `choose` picks from the chunk's range in the file.
fn damage(path: &Path, choose: impl Fn(&Range<u64>) -> u64) {
    let chunks = testing::stored_ranges(&Series::open(path).unwrap(), "v", usize::MAX).unwrap();
    let mut bytes = std::fs::read(path).unwrap();
    bytes[choose(&chunks[0].bytes) as usize] ^= 0x10;
    std::fs::write(path, bytes).unwrap();
}

fn the_cpu_stops_early_only_where_that_saves_time(device: Device) {
    let folder = Folder::new();
    let shorts: Vec<i16> = (0..SHAPE.iter().product()).map(|at: usize| (at / 7) as i16).collect();
    let field: Vec<f32> = shorts.iter().copied().map(f32::from).collect();
    let floats = spec(false).write(&folder.join("floats.nc"), &field);
    let shuffled_floats = spec(true).write(&folder.join("shuffled_floats.nc"), &field);
    let shuffled_shorts = spec(true).write(&folder.join("shuffled_shorts.nc"), &shorts);
    for (path, element_bytes, range, inflated_percent) in [
        (&floats, 4, 0..1, 5),
        (&floats, 4, 3..12, 60),
        (&floats, 4, 3..13, 100),
        (&floats, 4, 19..20, 100),
        (&shuffled_floats, 4, 0..1, 100),
        (&shuffled_shorts, 2, 0..2, 55),
        (&shuffled_shorts, 2, 0..5, 100),
    ] {
        let what = format!("levels {range:?} of {}", path.display());
        let expected = values_of_levels(&field, range.clone());
        let all_bytes = field.len() * element_bytes;
        let verifying = builder(path, &device, levels(range));
        let waiving = verifying.clone().verify_checksums(false);
        for (builder, percent) in [(verifying, 100), (waiving, inflated_percent)] {
            let (values, inflated) = load_file(builder).unwrap();
            assert!(values == expected, "{what}");
            assert_eq!(inflated, all_bytes * percent / 100, "{what}");
        }
    }
}

fn channels_that_share_a_chunk_inflate_it_as_far_as_the_last_needs(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_floats(&folder);
    let channels = [levels(6..8).flip("d1").named("high"), levels(0..1)];
    let builder = builder(&path, &device, levels(0..1)).variables(channels);
    let (values, inflated) = load_file(builder.verify_checksums(false)).unwrap();
    let level =
        |step: usize, level: usize| &field[(step * LEVELS + level) * LEVEL_LEN..][..LEVEL_LEN];
    let high = [level(0, 7), level(0, 6), level(1, 7), level(1, 6)].concat();
    assert!(values == [high, values_of_levels(&field, 0..1)].concat());
    assert_eq!(inflated, STEPS * 8 * LEVEL_LEN * 4);
}

fn a_chunk_too_large_for_staging_stops_early_too(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_floats(&folder);
    let chunk_bytes = LEVELS * LEVEL_LEN * 4;
    let builder = builder(&path, &device, levels(1..3)).memory(chunk_bytes);
    let (values, inflated) = load_file(builder.verify_checksums(false)).unwrap();
    assert!(values == values_of_levels(&field, 1..3));
    assert_eq!(inflated, STEPS * 3 * LEVEL_LEN * 4);
}

fn every_order_of_filters_gives_libnetcdfs_values(device: Device) {
    for (file, variable) in [
        ("filters.nc", "fletcher32_shuffle_deflate"),
        ("filters.nc", "fletcher32"),
        ("layouts.nc", "shuffle_deflate_fletcher32"),
        ("layouts.nc", "single_chunk"),
        ("layouts.nc", "skipped_filter"),
        ("layouts.nc", "filled"),
    ] {
        let path = Path::new("tests/fixtures").join(file);
        let library = open(&path, Reader::Library).unwrap();
        let info = library.variable(variable).unwrap();
        let channel = Channel::new(variable).select(info.dimensions()[1], 0..1);
        let expected: Vec<f32> = load(&library, channel.clone(), Output::F32, &device).unwrap();
        for inflate in [Inflate::Cpu, Inflate::Gpu] {
            let builder = builder(&path, &device, channel.clone()).inflate(inflate);
            assert_same(&load_file(builder.verify_checksums(false)).unwrap().0, &expected);
        }
    }
}

fn damage_after_the_front_is_reported_unless_checksums_are_waived(device: Device) {
    let folder = Folder::new();
    let (path, field) = write_floats(&folder);
    damage(&path, |chunk| chunk.end - 1);
    for inflate in [Inflate::Cpu, Inflate::Gpu] {
        let builder = |range| builder(&path, &device, levels(range)).inflate(inflate);
        assert_refused(load_file(builder(0..2)), &["floats.nc", "checksum"]);
        let (values, _) = load_file(builder(0..2).verify_checksums(false)).unwrap();
        assert!(values == values_of_levels(&field, 0..2));
        let to_the_end = builder(LEVELS - 1..LEVELS).verify_checksums(false);
        assert_refused(load_file(to_the_end), &["floats.nc", "checksum"]);
    }
}

fn a_stream_that_does_not_inflate_is_reported_with_checksums_waived(device: Device) {
    let folder = Folder::new();
    let (path, _) = write_floats(&folder);
    damage(&path, |chunk| chunk.start);
    for inflate in [Inflate::Cpu, Inflate::Gpu] {
        let builder = builder(&path, &device, levels(0..2)).inflate(inflate);
        assert_refused(load_file(builder.verify_checksums(false)), &["floats.nc", "not inflate"]);
    }
}

fn the_cache_gives_no_unverified_block_to_frames_that_verify(device: Device) {
    let folder = Folder::new();
    let (path, _) = write_floats(&folder);
    damage(&path, |chunk| chunk.end - 1);
    let cache = Cache::new(&device, 16 << 20);
    let verifying = Frames::builder(&Series::open(path).unwrap()).variables([levels(0..2)]);
    let verifying = verifying.cache(&cache);
    let bytes_read_with_checksums_waived = || {
        let mut frames = verifying.clone().verify_checksums(false).build().unwrap();
        assert_eq!(frames.by_ref().map(Result::unwrap).count(), STEPS);
        frames.metrics().bytes_read()
    };
    assert!(bytes_read_with_checksums_waived() > 0);
    assert_eq!(bytes_read_with_checksums_waived(), 0);
    assert_refused(verifying.build().unwrap().next().unwrap(), &["floats.nc", "checksum"]);
}

#[test]
#[cfg(feature = "cli")]
fn the_command_takes_the_option() {
    use crate::support::cli::json_lines;
    let folder = Folder::new();
    let (path, field) = write_floats(&folder);
    let bench = format!("bench {} --select d1=0:1 --device host --passes 1 --json", path.display());
    let [verified, waived] =
        ["", "--no-verify-checksums"].map(|flag| json_lines(&format!("{bench} {flag}")).remove(0));
    assert_eq!(verified["checksum"], waived["checksum"]);
    assert_eq!(verified["bytes_inflated"], field.len() * 4);
    assert_eq!(waived["bytes_inflated"], field.len() * 4 / LEVELS);
}
