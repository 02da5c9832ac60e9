//! The launch of the zstd kernel's passes on a table of jobs.

use std::cmp::Reverse;
use std::slice;

use bytemuck::{Pod, Zeroable};

use super::job::ZstdJob;
use crate::codec::Decompressor;
use crate::device::{Kernel, Pass, THREAD_BLOCK_SIZE, WARP_SIZE};
use crate::load::gpu::job::WorkSplit;

/// A warp for each Huffman stream.
const LITERALS_THREADS: u32 = 4 * WARP_SIZE;
/// As in kernels/zstd/markers.cuh.
const MARKERS_PER_THREAD: usize = 8;
/// The passes that decode zstd blocks have a thread block for each 64 KiB of output. Most zstd blocks hold
/// 128 KiB, but compressors cut some shorter, and a thread block that has two takes twice as long.
const OUTPUT_PER_THREAD_BLOCK: usize = 64 << 10;

/// The markers of a chunk's spans are resolved one after another, each in a launch of about 5 µs.
const MAX_SPANS_IN_CHUNK: usize = 128;

/// `zstd::Launch` in kernels/zstd/job.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ZstdArgs {
    jobs: u64,
    job_count: u32,
    span_count: u32,
    span_bytes: u32,
    thread_blocks_per_span: u32,
}

pub(in crate::load::gpu) struct ZstdKernel {
    args: ZstdArgs,
    /// The number of spans of each job, the highest first.
    span_counts: Vec<u32>,
    has_bit_planes: bool,
}

impl ZstdKernel {
    /// Numbers the spans of `jobs`, which must then be copied to `jobs_address` on the device.
    pub fn new(jobs: &mut [ZstdJob], jobs_address: usize) -> Self {
        let mut by_length: Vec<_> = jobs.iter().map(ZstdJob::output_len).zip(0..).collect();
        by_length.sort_by_key(|&(output_len, _)| Reverse(output_len));
        let split = WorkSplit::with_max_spans(
            MAX_SPANS_IN_CHUNK,
            by_length.first().map_or(0, |&(len, _)| len),
        );

        let mut span_count = 0;
        for (job, &(_, number)) in jobs.iter_mut().zip(&by_length) {
            job.job_by_length = number;
            job.first_span = span_count;
            span_count += split.spans(job.output_len()) as u32;
        }
        let args = ZstdArgs {
            jobs: jobs_address as u64,
            job_count: jobs.len() as u32,
            span_count,
            span_bytes: split.span_bytes as u32,
            thread_blocks_per_span: split.span_bytes.div_ceil(OUTPUT_PER_THREAD_BLOCK) as u32,
        };
        Self {
            args,
            span_counts: by_length.iter().map(|&(len, _)| split.spans(len) as u32).collect(),
            has_bit_planes: jobs.iter().any(|job| job.streams.bit_planes_width > 0),
        }
    }

    /// One for each span but the first, in which the jobs that have this span take part.
    fn resolve_passes(&self) -> impl Iterator<Item = Pass> {
        let thread_blocks_per_job =
            self.args.span_bytes.div_ceil((MARKERS_PER_THREAD * THREAD_BLOCK_SIZE) as u32);
        (1..self.span_counts.first().copied().unwrap_or(0)).map(move |span| {
            let jobs = self.span_counts.partition_point(|&spans| spans > span) as u32;
            Pass { number: span, ..Pass::new("zstd_resolve", jobs * thread_blocks_per_job) }
        })
    }
}

impl Kernel for ZstdKernel {
    fn passes(&self) -> Vec<Pass> {
        let ZstdArgs { job_count, span_count, thread_blocks_per_span, .. } = self.args;
        let block_decoders = span_count * thread_blocks_per_span;
        let mut passes = vec![
            Pass { threads: WARP_SIZE, ..Pass::new("zstd_walk", job_count) },
            Pass { threads: WARP_SIZE, ..Pass::new("zstd_sequences", block_decoders) },
            Pass { threads: WARP_SIZE, ..Pass::new("zstd_link", job_count) },
            Pass { threads: LITERALS_THREADS, ..Pass::new("zstd_literals", block_decoders) },
            Pass::new("zstd_emit", span_count),
        ];
        passes.extend(self.resolve_passes());
        passes.push(Pass { threads: WARP_SIZE, ..Pass::new("zstd_verify", job_count) });
        passes.extend(self.has_bit_planes.then(|| Pass::new("zstd_bit_planes", job_count)));
        passes
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let mut decompressor = Decompressor::default();
        let ZstdArgs { jobs, job_count, .. } = self.args;
        // SAFETY: the caller keeps the table, and each job's input and output, alive and apart.
        unsafe {
            for job in slice::from_raw_parts_mut(jobs as *mut ZstdJob, job_count as usize) {
                job.run_on_host(&mut decompressor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{StreamCompressor, StreamsChunk};
    use crate::load::gpu::streams::StreamsJob;

    #[test]
    fn each_resolve_pass_takes_the_jobs_that_have_its_span() {
        let mut jobs = [200_000, 10, 500_000, 131_072].map(|len| {
            let compressor = StreamCompressor::Zstd;
            let chunk = StreamsChunk { compressor, len, blosc_streams: None, bit_planes: None };
            ZstdJob::new(StreamsJob::new(0..1, 0, 0, chunk))
        });
        let kernel = ZstdKernel::new(&mut jobs, 0);
        assert_eq!(jobs.map(|job| job.first_span), [0, 2, 3, 7]);
        assert_eq!(jobs.map(|job| job.job_by_length), [2, 0, 3, 1]);
        assert_eq!(kernel.args.span_count, 8);
        let passes = kernel.resolve_passes().map(|pass| (pass.number, pass.thread_blocks));
        assert_eq!(Vec::from_iter(passes), [(1, 2 * 64), (2, 64), (3, 64)]);
    }
}
