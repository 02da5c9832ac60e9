//! Runs the LZ4 kernel or the zstd kernel by itself: on a GPU, or from the same source on the CPU.

use ncfeed::Device;
use ncfeed::testing::{StoredStreams, StreamCompressor, StreamsAlone};

/// Each chunk's bytes, unless it was refused.
pub type Outcomes = Vec<Option<Vec<u8>>>;
pub type Kernel<'a> = &'a dyn Fn(&[StoredStreams]) -> Outcomes;

pub fn on_gpu(gpu: &Device, test: fn(Kernel<'_>)) {
    test(&|chunks| {
        let mut batch = StreamsAlone::new(gpu, chunks).unwrap();
        batch.run().unwrap();
        batch.results().unwrap()
    });
}

pub fn through_the_shim(chunks: &[StoredStreams]) -> Outcomes {
    let record = |chunk: &StoredStreams| {
        [bytemuck::cast_slice(&chunk.description()), &chunk.bytes[..]].concat()
    };
    let program = match chunks[0].compressor {
        StreamCompressor::Lz4 => "lz4",
        StreamCompressor::Zstd => "zstd",
    };
    let output = super::shim::run(program, &chunks.iter().flat_map(record).collect::<Vec<_>>());
    let mut rest = &output[..];
    let outcome = |chunk: &StoredStreams| {
        (rest.split_off_first() == Some(&1)).then(|| rest.split_off(..chunk.len).unwrap().to_vec())
    };
    chunks.iter().map(outcome).collect()
}

/// Asserts that the kernel gives the CPU's verdict and bytes. Returns how many of the chunks are valid.
pub fn compare_with_cpu(kernel: Kernel<'_>, chunks: &[StoredStreams]) -> usize {
    let actual = kernel(chunks);
    assert_eq!(actual.len(), chunks.len());
    for (number, (actual, chunk)) in actual.iter().zip(chunks).enumerate() {
        assert!(*actual == chunk.decompress_on_cpu(), "chunk {number}: {:?}", actual.is_some());
    }
    actual.iter().flatten().count()
}

/// `NCFEED_MUTATIONS` asks for another number than `usual`.
pub fn mutation_count(usual: usize) -> usize {
    std::env::var("NCFEED_MUTATIONS").map_or(usual, |count| count.parse().unwrap())
}
