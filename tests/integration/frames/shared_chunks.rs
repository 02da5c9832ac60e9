//! Channels of one variable that want the same chunks.

use ncfeed::{Channel, Device, FramesBuilder, Inflate, OnBadFile, Output, Series, Span, testing};

use super::{builder, tight};
use crate::support::{Folder, Random, Spec, on_both_back_ends};

on_both_back_ends!(
    twenty_levels_decompress_the_chunks_that_they_share_once,
    a_channel_has_the_same_bits_beside_others_as_alone,
    a_damaged_chunk_that_channels_share_costs_only_its_steps,
    a_chunk_may_have_more_channels_than_its_tables_have_room_for,
);

const INFLATE_CHOICES: [Inflate; 2] = [Inflate::Cpu, Inflate::Gpu];

/// Two files whose values differ from point to point, with a fill value and a valid range among them.
fn two_files(shape: [usize; 4], chunks: [usize; 4]) -> Folder {
    let folder = Folder::new();
    let len: usize = shape.iter().product();
    for file in 0..2 {
        let spec = Spec::new(&shape).dimensions(["time", "lev", "lat", "lon"]).deflate(&chunks);
        let spec = spec.with("_FillValue", 5f32).with("valid_max", 1000f32);
        let values: Vec<f32> = (0..len).map(|at| ((at + 7 * file) % 1021) as f32).collect();
        spec.first_hour(file * shape[0]).write(&folder.join(&format!("{file}.nc")), &values);
    }
    folder
}

fn level(index: usize) -> Channel {
    let channel = Channel::new("v").named(format!("v{index}")).pick("lev", [index]);
    channel.normalise(index as f64, 1.0 + index as f64)
}

/// The bytes of a pass for each channel, and the number of chunks that the pass decompressed.
fn pass(options: FramesBuilder, channels: &[Channel]) -> (Vec<Vec<u8>>, u64) {
    let mut frames = options.variables(channels.iter().cloned()).build().unwrap();
    let mut bytes = vec![Vec::new(); channels.len()];
    for window in frames.by_ref() {
        for (bytes, field) in bytes.iter_mut().zip(window.unwrap()[0].fields()) {
            bytes.extend(field.to_bytes().unwrap());
        }
    }
    (bytes, frames.metrics().chunks_decoded())
}

/// The bytes of a pass for each channel, when that channel is loaded alone.
fn alone(options: &FramesBuilder, channels: &[Channel]) -> Vec<Vec<u8>> {
    channels.chunks(1).map(|channel| pass(options.clone(), channel).0.remove(0)).collect()
}

fn twenty_levels_decompress_the_chunks_that_they_share_once(device: Device) {
    let channels: Vec<Channel> = (0..20).rev().map(level).collect();
    for (chunk_levels, chunks) in [(20, 12), (7, 36), (1, 240)] {
        let folder = two_files([6, 20, 9, 16], [2, chunk_levels, 5, 16]);
        let options = builder(&folder, &device);
        let expected = alone(&options, &channels);
        for inflate in INFLATE_CHOICES {
            let (bytes, decompressed) = pass(options.clone().inflate(inflate), &channels);
            assert_eq!(decompressed, chunks, "{chunk_levels} levels in a chunk, {inflate}");
            assert!(bytes == expected, "{chunk_levels} levels in a chunk, {inflate}");
        }
    }
}

fn a_channel_has_the_same_bits_beside_others_as_alone(device: Device) {
    let folder = two_files([5, 6, 9, 16], [2, 4, 4, 6]);
    let mut random = Random(1);
    for round in 0..24 {
        let random_channel = |number| {
            let levels: Vec<usize> = (0..1 + random.below(3)).map(|_| random.below(6)).collect();
            let means: Vec<f64> = levels.iter().map(|_| random.below(100) as f64).collect();
            let stds = vec![2.0; levels.len()];
            let longitudes = Span::from(random.below(15)..).step_by(1 + random.below(3));
            let channel = Channel::new("v").named(format!("c{number}")).pick("lev", levels);
            let channel = channel.select("lon", longitudes);
            match random.below(4) {
                0 => channel.flip("lat"),
                1 => channel.normalise_along("lev", means, stds),
                2 if number > 0 => channel.treat_as_static(true),
                _ => channel,
            }
        };
        let channels: Vec<Channel> = (0..5).map(random_channel).collect();
        let output = [Output::F32, Output::F16, Output::F64][round % 3];
        let options = builder(&folder, &device).output(output).step_list([9, 0, 1, 4, 5, 7]);
        // A static channel cannot be played alone, so each channel is played beside a small one.
        let small = Channel::new("v").named("small").pick("lev", [0]).pick("lon", [0]);
        let by_library = Series::builder().reader(ncfeed::Reader::Library).open([folder.path()]);
        let reference = ncfeed::Frames::builder(&by_library.unwrap()).device(device.clone());
        let reference = reference.output(output).step_list([9, 0, 1, 4, 5, 7]);
        let expected = channels
            .iter()
            .map(|channel| pass(reference.clone(), &[channel.clone(), small.clone()]).0.remove(0));
        let expected: Vec<_> = expected.collect();

        let options = options.inflate(INFLATE_CHOICES[round % 2]).variables(channels.clone());
        for options in [tight(options.clone(), 0), options] {
            assert!(pass(options, &channels).0 == expected, "round {round}: {channels:?}");
        }
    }
}

fn a_damaged_chunk_that_channels_share_costs_only_its_steps(device: Device) {
    let folder = two_files([6, 3, 4, 8], [2, 3, 4, 8]);
    let path = folder.join("0.nc");
    let chunks = testing::stored_ranges(&Series::open(&path).unwrap(), "v", usize::MAX).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[chunks[1].bytes.end as usize - 1] ^= 1;
    std::fs::write(&path, bytes).unwrap();

    let options = builder(&folder, &device).on_bad_file(OnBadFile::Skip);
    for inflate in INFLATE_CHOICES {
        let options = options.clone().variables([level(2), Channel::new("v"), level(0)]);
        let mut frames = options.inflate(inflate).build().unwrap();
        let steps: Vec<usize> = frames.by_ref().map(|window| window.unwrap()[0].step()).collect();
        assert_eq!(steps, [0, 1, 4, 5, 6, 7, 8, 9, 10, 11]);
        assert_eq!(frames.skipped()[0].steps(), [2, 3]);
    }
}

fn a_chunk_may_have_more_channels_than_its_tables_have_room_for(device: Device) {
    let folder = two_files([1, 900, 1, 3], [1, 900, 1, 3]);
    let channels: Vec<Channel> = (0..900).map(|index| level(index).normalise(0.0, 1.0)).collect();
    let options = builder(&folder, &device);
    let whole = pass(options.clone(), &[Channel::new("v").normalise(0.0, 1.0)]).0.remove(0);
    let (first_file, second_file) = whole.split_at(whole.len() / 2);
    let levels = first_file.chunks(12).zip(second_file.chunks(12));
    let expected: Vec<_> = levels.map(|(first, second)| [first, second].concat()).collect();
    for inflate in INFLATE_CHOICES {
        for count in [100, 400, 900] {
            let (bytes, decompressed) = pass(options.clone().inflate(inflate), &channels[..count]);
            assert!(bytes == expected[..count] && decompressed == 2, "{count} channels, {inflate}");
        }
    }
}
