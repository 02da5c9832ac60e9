//! The LZ4 kernel and the zstd kernel by themselves, for tests and benchmarks.

use std::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};

use super::kernel_harness::{JobMemory, JobSize, time};
use crate::codec::{BloscFrame, Decompressor, GpuChunk, StreamCompressor, StreamsChunk};
use crate::device::Memory;
use crate::load::gpu::jobs::Jobs;
use crate::{Device, Error, Result};

/// A chunk or a Blosc block as it is stored, and what it is said to hold.
#[derive(Debug, Clone)]
pub struct StoredStreams {
    /// What the streams are said to be compressed with.
    pub compressor: StreamCompressor,
    /// The streams, with any lengths that are stored before them; or any bytes.
    pub bytes: Vec<u8>,
    /// What the streams should give together. It is a multiple of their number.
    pub len: usize,
    /// The number of streams of a Blosc block, or `None` for a chunk.
    pub blosc_streams: Option<u8>,
    /// The number of byte planes, if the streams hold bit planes.
    pub bit_planes: Option<usize>,
}

impl StoredStreams {
    /// A chunk that is no Blosc frame.
    pub fn of_chunk(compressor: StreamCompressor, bytes: Vec<u8>, len: usize) -> Self {
        Self { compressor, bytes, len, blosc_streams: None, bit_planes: None }
    }

    /// The blocks of a frame, without their byte shuffle. `None` unless the GPU takes each.
    pub fn of_blosc_frame(frame: &[u8]) -> Option<Vec<Self>> {
        let width = usize::from(*frame.get(3)?);
        let parsed = BloscFrame::parse(frame, frame.len(), usize::MAX).ok()?;
        let blocks = parsed.blocks().map(|block| {
            let codecs = block.codecs.after_shuffle(width).unwrap_or_else(|| block.codecs.clone());
            let StreamsChunk { compressor, len, blosc_streams, bit_planes } =
                codecs.as_streams_chunk(block.decompressed.len())?;
            let bytes = frame[block.stored].into();
            Some(Self { compressor, bytes, len, blosc_streams, bit_planes })
        });
        blocks.collect()
    }

    /// `None` if the CPU finds them damaged.
    pub fn decompress_on_cpu(&self) -> Option<Vec<u8>> {
        let mut out = vec![0; self.len];
        let codecs = self.chunk().codecs();
        let outcome = Decompressor::default().decompress(
            &codecs,
            &self.bytes,
            &mut out,
            Error::InvalidArgument,
        );
        outcome.ok().map(|()| out)
    }

    /// `StreamsDescription` in kernels/host/streams.hpp.
    pub fn description(&self) -> [u32; 5] {
        let blosc_streams = self.blosc_streams.map_or(0, usize::from);
        let bit_planes = self.bit_planes.unwrap_or(0);
        [self.bytes.len(), self.len, blosc_streams, bit_planes, self.workspace_len()]
            .map(|word| word as u32)
    }

    fn workspace_len(&self) -> usize {
        Jobs::workspace_bytes(GpuChunk::Streams(self.chunk()), self.bytes.len())
    }

    fn chunk(&self) -> StreamsChunk {
        let Self { compressor, len, blosc_streams, bit_planes, .. } = *self;
        StreamsChunk { compressor, len, blosc_streams, bit_planes }
    }
}

/// Streams in device memory, with the memory that they decompress into.
pub struct StreamsAlone {
    memory: JobMemory,
    /// The one job of each chunk, and all of them together.
    chunk_jobs: Vec<Jobs>,
    all_jobs: Jobs,
    job_table: Memory,
}

impl StreamsAlone {
    /// Uploads at least one chunk. All have the same compressor.
    pub fn new(device: &Device, chunks: &[StoredStreams]) -> Result<Self> {
        let sizes = chunks.iter().map(|streams| JobSize {
            input: &streams.bytes,
            output_len: streams.len,
            workspace_len: streams.workspace_len(),
        });
        let (memory, places) = JobMemory::new(device, sizes)?;
        let mut chunk_jobs = Vec::new();
        let mut all_jobs = Jobs::default();
        for (place, streams) in places.into_iter().zip(chunks) {
            let mut job = Jobs::default();
            job.add(GpuChunk::Streams(streams.chunk()), place.input, place.output, place.workspace);
            all_jobs.extend(&job, 0, 0);
            chunk_jobs.push(job);
        }
        let job_table = Memory::with_contents(device, &vec![0; all_jobs.bytes()])?;
        Ok(Self { memory, chunk_jobs, all_jobs, job_table })
    }

    /// Decompresses all chunks in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let device = self.memory.device();
        let mut table = vec![0u64; self.job_table.len() / size_of::<u64>()];
        let address = self.job_table.address();
        let mut kernels = self.all_jobs.write(cast_slice_mut(&mut table), address);
        assert_eq!(kernels.len(), 1, "the chunks have one compressor");
        let stream = device.stream()?;
        // SAFETY: `self` holds the job table and all that the jobs name, and is borrowed. The copy has
        // ended before `table` is dropped.
        unsafe {
            let copied =
                stream.queue().copy(address, table.as_ptr() as usize, self.job_table.len());
            stream.queue().drain();
            copied.and_then(|()| time(device, kernels.remove(0)))
        }
    }

    /// Each chunk's bytes, unless the kernel refused it or has not run. Panics if the kernel wrote too far.
    pub fn results(&self) -> Result<Vec<Option<Vec<u8>>>> {
        // SAFETY: only `run` writes the jobs and the outputs, and it waits for its kernel.
        let (table, outputs) = unsafe {
            (
                self.job_table.to_vec::<u64>(0, self.job_table.len() / size_of::<u64>())?,
                self.memory.outputs()?,
            )
        };
        let mut finished = self.all_jobs.finished_in(cast_slice(&table));
        let result = |(job, output)| finished.take(job).is_ok().then_some(output);
        Ok(self.chunk_jobs.iter().zip(outputs).map(result).collect())
    }
}
