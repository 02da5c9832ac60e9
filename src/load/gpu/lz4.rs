//! The LZ4 kernel's jobs, and its launch on a table of them. kernels/lz4.cuh explains it.

use std::slice;

use bytemuck::{Pod, Zeroable};

use super::streams::StreamsJob;
use crate::codec::{Decompressor, StreamCompressor};
use crate::device::{Kernel, Pass};

/// `WARPS * LANES` in kernels/lz4.cuh.
const THREADS: u32 = 128;

/// `lz4::Job` in kernels/lz4.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Lz4Job {
    pub streams: StreamsJob,
    /// Zero until the kernel has run.
    finished_streams: u32,
    unused: u32,
}

const _: () = assert!(size_of::<Lz4Job>() == 48);

impl Lz4Job {
    pub fn new(streams: StreamsJob) -> Self {
        Self { streams, ..Self::zeroed() }
    }

    /// Whether the kernel has run, and the whole output is there.
    pub fn has_succeeded(&self) -> bool {
        self.finished_streams == self.stream_count()
    }

    fn stream_count(&self) -> u32 {
        self.streams.blosc_streams.max(1)
    }
}

pub(super) struct Lz4Kernel {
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
                if job.streams.run_on_host(StreamCompressor::Lz4, &mut decompressor) {
                    job.finished_streams = job.stream_count();
                }
            }
        }
    }
}
