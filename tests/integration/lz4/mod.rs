//! The LZ4 kernel gives what the CPU gives: on a GPU, and from the same source on the CPU under sanitizers.

mod streams;

use ncfeed::Device;
use ncfeed::testing::{Lz4Alone, Lz4Streams};

use crate::support::shim::on_both_kernels;

/// Each chunk's bytes, unless it was refused.
type Outcomes = Vec<Option<Vec<u8>>>;
type Kernel<'a> = &'a dyn Fn(&[Lz4Streams]) -> Outcomes;

on_both_kernels!(
    what_blosc_writes_is_decompressed,
    sequences_of_every_shape_are_decompressed,
    a_stream_that_breaks_a_rule_is_refused,
    mutated_streams_get_the_cpus_verdict,
);

fn on_gpu(gpu: &Device, test: fn(Kernel<'_>)) {
    test(&|chunks| on(gpu, chunks));
}

fn on(device: &Device, chunks: &[Lz4Streams]) -> Outcomes {
    let mut batch = Lz4Alone::new(device, chunks).unwrap();
    batch.run().unwrap();
    batch.results().unwrap()
}

fn through_the_shim(chunks: &[Lz4Streams]) -> Outcomes {
    let record = |chunk: &Lz4Streams| {
        let streams = chunk.blosc_streams.map_or(0, usize::from);
        let words = [chunk.bytes.len(), chunk.len, streams, chunk.bit_planes.unwrap_or(0)];
        [bytemuck::cast_slice(&words.map(|word| word as u32)), &chunk.bytes[..]].concat()
    };
    let output =
        crate::support::shim::run("lz4", &chunks.iter().flat_map(record).collect::<Vec<_>>());
    let mut rest = &output[..];
    let outcome = |chunk: &Lz4Streams| {
        (rest.split_off_first() == Some(&1)).then(|| rest.split_off(..chunk.len).unwrap().to_vec())
    };
    chunks.iter().map(outcome).collect()
}

/// Returns how many of the chunks are valid.
fn compare_with_cpu(kernel: Kernel<'_>, chunks: &[Lz4Streams]) -> usize {
    let actual = kernel(chunks);
    assert_eq!(actual.len(), chunks.len());
    for (number, (actual, chunk)) in actual.iter().zip(chunks).enumerate() {
        assert!(*actual == chunk.decompress_on_cpu(), "chunk {number}: {:?}", actual.is_some());
    }
    actual.iter().flatten().count()
}

fn what_blosc_writes_is_decompressed(kernel: Kernel<'_>) {
    let chunks = streams::from_blosc();
    assert!(chunks.iter().any(|chunk| chunk.bit_planes.is_some()));
    assert!(chunks.iter().any(|chunk| chunk.blosc_streams == Some(8)));
    assert_eq!(compare_with_cpu(kernel, &chunks), chunks.len());
}

fn sequences_of_every_shape_are_decompressed(kernel: Kernel<'_>) {
    let (chunks, expected): (Vec<_>, Vec<_>) = streams::of_every_shape().into_iter().unzip();
    assert!(kernel(&chunks) == expected.into_iter().map(Some).collect::<Outcomes>());
}

fn a_stream_that_breaks_a_rule_is_refused(kernel: Kernel<'_>) {
    assert_eq!(compare_with_cpu(kernel, &streams::invalid()), 0);
}

/// `NCFEED_MUTATIONS` asks for another number of them.
fn mutated_streams_get_the_cpus_verdict(kernel: Kernel<'_>) {
    let mutations = std::env::var("NCFEED_MUTATIONS").map_or(2000, |own| own.parse().unwrap());
    let valid = compare_with_cpu(kernel, &streams::mutated(mutations));
    assert!(valid > mutations / 10 && valid < mutations * 9 / 10, "{valid} are valid");
}
