//! The LZ4 kernel's jobs, and its launch on a table of them. kernels/lz4.cuh explains it.

use std::ops::Range;
use std::slice;

use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::codec::{Decompressor, Lz4Chunk};
use crate::device::{Kernel, Pass};
use crate::load::tables::ALIGNMENT;

/// `WARPS * LANES` in kernels/lz4.cuh.
const THREADS: u32 = 128;

/// `lz4::Job` in kernels/lz4.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Lz4Job {
    input: u64,
    output: u64,
    workspace: u64,
    input_len: u32,
    output_len: u32,
    blosc_streams: u32,
    bit_planes_width: u32,
    /// Zero until the kernel has run.
    finished_streams: u32,
    unused: u32,
}

const _: () = assert!(size_of::<Lz4Job>() == 48);

impl Lz4Job {
    /// The memory that a job needs beside its output. It is a multiple of 16.
    pub fn workspace_bytes(chunk: Lz4Chunk) -> usize {
        chunk.bit_planes.map_or(0, |_| chunk.len.next_multiple_of(ALIGNMENT))
    }

    /// The addresses are the device's, or offsets for [`Self::with_base_addresses`].
    ///
    /// The kernel may read the aligned words around the input. `output` is a multiple of 16.
    pub fn new(input: Range<usize>, output: usize, workspace: usize, chunk: Lz4Chunk) -> Self {
        let as_length = |len: usize| {
            assert!(len < 1 << 30, "a chunk is too long for the kernel");
            len as u32
        };
        Self {
            input: input.start as u64,
            output: output as u64,
            workspace: workspace as u64,
            input_len: as_length(input.len()),
            output_len: as_length(chunk.len),
            blosc_streams: chunk.blosc_streams.map_or(0, u32::from),
            bit_planes_width: chunk.bit_planes.map_or(0, as_length),
            ..Self::zeroed()
        }
    }

    /// The same job with `input_base` added to its input, and `output_base` to its output and workspace.
    pub fn with_base_addresses(self, input_base: usize, output_base: usize) -> Self {
        Self {
            input: self.input + input_base as u64,
            output: self.output + output_base as u64,
            workspace: self.workspace + output_base as u64,
            ..self
        }
    }

    /// Whether the kernel has run, and the whole output is there.
    pub fn has_succeeded(&self) -> bool {
        self.finished_streams == self.streams()
    }

    fn streams(&self) -> u32 {
        self.blosc_streams.max(1)
    }

    /// The host back end's stand-in for the kernel.
    ///
    /// # Safety
    /// The input and the output must be host memory that nothing else touches.
    unsafe fn run_on_host(&mut self, decompressor: &mut Decompressor) {
        // SAFETY: the same contract.
        let (input, output) = unsafe {
            (
                slice::from_raw_parts(self.input as *const u8, self.input_len as usize),
                slice::from_raw_parts_mut(self.output as *mut u8, self.output_len as usize),
            )
        };
        let chunk = Lz4Chunk {
            len: output.len(),
            blosc_streams: Some(self.blosc_streams as u8).filter(|&count| count > 0),
            bit_planes: Some(self.bit_planes_width as usize).filter(|&width| width > 0),
        };
        let outcome =
            decompressor.decompress(&chunk.codecs(), input, output, Error::InvalidArgument);
        self.finished_streams = outcome.map_or(0, |()| self.streams());
    }
}

pub(crate) struct Lz4Kernel {
    /// `lz4::Launch` in kernels/lz4.cuh: where the jobs are on the device.
    jobs: u64,
    job_count: usize,
}

impl Lz4Kernel {
    pub fn new(jobs_address: usize, job_count: usize) -> Self {
        Self { jobs: jobs_address as u64, job_count }
    }
}

impl Kernel for Lz4Kernel {
    fn passes(&self) -> Vec<Pass> {
        vec![Pass { threads: THREADS, ..Pass::new("lz4_decompress", self.job_count as u32) }]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.jobs)
    }

    unsafe fn run_on_host(&self) {
        let mut decompressor = Decompressor::default();
        // SAFETY: the caller keeps the table, and each job's input and output, alive and apart.
        unsafe {
            for job in slice::from_raw_parts_mut(self.jobs as *mut Lz4Job, self.job_count) {
                job.run_on_host(&mut decompressor);
            }
        }
    }
}
