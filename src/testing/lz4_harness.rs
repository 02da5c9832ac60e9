//! The LZ4 kernel by itself, for tests and benchmarks.

use std::time::Duration;

use bytemuck::cast_slice;

use super::kernel_harness::{JobMemory, JobSize, time};
use crate::codec::{BloscFrame, Decompressor, Lz4Chunk};
use crate::device::Memory;
use crate::load::gpu::lz4::{Lz4Job, Lz4Kernel};
use crate::{Device, Error, Result};

/// A Blosc block or an LZ4 chunk as it is stored, and what it is said to hold.
#[derive(Debug, Clone)]
pub struct Lz4Streams {
    /// Streams with their lengths, or any bytes.
    pub bytes: Vec<u8>,
    /// What the streams should give together. It is a multiple of their number.
    pub len: usize,
    /// The number of streams of a Blosc block, or `None` for a chunk.
    pub blosc_streams: Option<u8>,
    /// The number of byte planes, if the streams hold bit planes.
    pub bit_planes: Option<usize>,
}

impl Lz4Streams {
    /// The blocks of a frame, without their byte shuffle. `None` unless the GPU takes each.
    pub fn of_blosc_frame(frame: &[u8]) -> Option<Vec<Self>> {
        let width = usize::from(*frame.get(3)?);
        let parsed = BloscFrame::parse(frame, frame.len(), usize::MAX).ok()?;
        let blocks = parsed.blocks().map(|block| {
            let codecs = block.codecs.after_shuffle(width).unwrap_or_else(|| block.codecs.clone());
            let Lz4Chunk { len, blosc_streams, bit_planes } =
                codecs.as_lz4_chunk(block.decompressed.len())?;
            Some(Self { bytes: frame[block.stored].into(), len, blosc_streams, bit_planes })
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

    fn chunk(&self) -> Lz4Chunk {
        Lz4Chunk { len: self.len, blosc_streams: self.blosc_streams, bit_planes: self.bit_planes }
    }
}

/// Streams in device memory, with the memory that they decompress into.
pub struct Lz4Alone {
    memory: JobMemory,
    jobs: Vec<Lz4Job>,
    /// The jobs of the last run, on the device.
    job_table: Option<Memory>,
}

impl Lz4Alone {
    /// Uploads at least one chunk.
    pub fn new(device: &Device, chunks: &[Lz4Streams]) -> Result<Self> {
        let sizes = chunks.iter().map(|streams| JobSize {
            input: &streams.bytes,
            output_len: streams.len,
            workspace_len: Lz4Job::workspace_bytes(streams.chunk()),
        });
        let (memory, places) = JobMemory::new(device, sizes)?;
        let jobs = places.into_iter().zip(chunks).map(|(place, streams)| {
            Lz4Job::new(place.input, place.output, place.workspace, streams.chunk())
        });
        Ok(Self { memory, jobs: jobs.collect(), job_table: None })
    }

    /// Decompresses all chunks in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let device = self.memory.device();
        let job_table =
            self.job_table.insert(Memory::with_contents(device, cast_slice(&self.jobs))?);
        // SAFETY: `self` holds all that the jobs name, and is borrowed.
        unsafe { time(device, Lz4Kernel::new(job_table.address(), self.jobs.len())) }
    }

    /// Each chunk's bytes, unless the kernel refused it. Panics before the first run, or if the kernel
    /// wrote too far.
    pub fn results(&self) -> Result<Vec<Option<Vec<u8>>>> {
        let job_table = self.job_table.as_ref().expect("the kernel has not run");
        // SAFETY: only `run` writes the jobs and the outputs, and it waits for its kernel.
        let (jobs, outputs) = unsafe {
            (
                job_table.to_vec::<u64>(0, job_table.len() / size_of::<u64>())?,
                self.memory.outputs()?,
            )
        };
        let result = |(job, output): (&Lz4Job, _)| job.has_succeeded().then_some(output);
        Ok(cast_slice(&jobs).iter().zip(outputs).map(result).collect())
    }
}
