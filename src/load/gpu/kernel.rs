//! The launch of the inflate kernel's passes on a table of jobs. kernels/inflate.cuh explains them.

use std::slice;

use bytemuck::{Pod, Zeroable};
use libdeflater::Decompressor;

use super::job::{InflateJob, WorkSplit};
use crate::Device;
use crate::device::{Kernel, Pass, THREAD_BLOCK_SIZE, WARP_SIZE};

/// `SEARCH_THREADS` in kernels/inflate/find.cuh.
const SEARCH_THREADS: u32 = 128;
/// One thread block resolves all windows of a chunk, so it is as large as it can be.
const WINDOW_THREADS: u32 = 1024;
/// The pass that takes most of the time. It has one thread block for each span.
const EMIT: &str = "inflate_emit";

/// How many spans the device emits at the same time.
pub(crate) fn resident_spans(device: &Device) -> usize {
    device.backend().resident_thread_blocks(EMIT)
}

/// `InflateLaunch` in kernels/inflate/job.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct InflateArgs {
    jobs: u64,
    job_count: u32,
    stretch_count: u32,
    span_count: u32,
    stretch_bytes: u32,
    span_bytes: u32,
    unused: u32,
}

pub(crate) struct InflateKernel {
    args: InflateArgs,
    has_fletcher32: bool,
}

impl InflateKernel {
    /// Numbers the stretches and spans of `jobs`, which must then be copied to the device.
    pub fn new(jobs: &mut [InflateJob], split: WorkSplit) -> Self {
        let mut args = InflateArgs {
            job_count: jobs.len() as u32,
            stretch_bytes: split.stretch_bytes as u32,
            span_bytes: split.span_bytes as u32,
            ..InflateArgs::zeroed()
        };
        for job in jobs.iter_mut() {
            job.first_stretch = args.stretch_count;
            job.first_span = args.span_count;
            args.stretch_count += split.stretches(job.input_len as usize) as u32;
            args.span_count += split.spans(job.wanted_len as usize) as u32;
        }
        Self { args, has_fletcher32: jobs.iter().any(InflateJob::has_fletcher32) }
    }

    /// Says where on the device the jobs are.
    pub fn with_jobs_at(self, address: usize) -> Self {
        Self { args: InflateArgs { jobs: address as u64, ..self.args }, ..self }
    }
}

impl Kernel for InflateKernel {
    fn passes(&self) -> Vec<Pass> {
        let InflateArgs { job_count, stretch_count, span_count, .. } = self.args;
        let has_several_stretches = stretch_count > job_count;
        let has_several_spans = span_count > job_count;
        let passes = [
            Some(Pass { threads: SEARCH_THREADS, ..Pass::new("inflate_find", stretch_count) }),
            Some(Pass { threads: WARP_SIZE, ..Pass::new("inflate_measure", stretch_count) }),
            Some(Pass { threads: WARP_SIZE, ..Pass::new("inflate_link", job_count) }),
            has_several_stretches.then(|| Pass::new("inflate_place", stretch_count)),
            Some(Pass::new(EMIT, span_count)),
            has_several_spans.then(|| Pass {
                threads: WINDOW_THREADS,
                ..Pass::new("inflate_windows", job_count)
            }),
            Some(Pass::new("inflate_finish", span_count)),
            self.has_fletcher32.then(|| Pass::new("inflate_fletcher", span_count)),
            Some(Pass::new("inflate_verify", job_count.div_ceil(THREAD_BLOCK_SIZE as u32))),
        ];
        passes.into_iter().flatten().collect()
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let mut zlib = Decompressor::new();
        let InflateArgs { jobs, job_count, .. } = self.args;
        // SAFETY: the caller keeps the table, and each job's input and output, alive and apart.
        unsafe {
            for job in slice::from_raw_parts_mut(jobs as *mut InflateJob, job_count as usize) {
                job.run_on_host(&mut zlib);
            }
        }
    }
}
