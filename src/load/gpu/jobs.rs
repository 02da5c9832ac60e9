//! The jobs of an upload or of a launch, for each of the kernels that decompress.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::job::{InflateJob, Status, WorkSplit};
use super::kernel::InflateKernel;
use super::lz4::{Lz4Job, Lz4Kernel};
use super::streams::StreamsJob;
use super::zstd::{ZstdJob, ZstdKernel};
use crate::codec::{GpuChunk, StreamCompressor};
use crate::device::Kernel;

/// In a job table, the jobs of each kernel follow one another, in the order of these fields.
#[derive(Default)]
pub(crate) struct Jobs {
    inflate: Vec<InflateJob>,
    lz4: Vec<Lz4Job>,
    zstd: Vec<ZstdJob>,
}

impl Jobs {
    /// The memory that a job needs beside its output. It is a multiple of 16.
    pub fn workspace_bytes(chunk: GpuChunk, stored_bytes: usize) -> usize {
        match chunk {
            GpuChunk::Zlib(chunk) => {
                WorkSplit::FINEST.workspace_bytes(stored_bytes, chunk.wanted_len)
            }
            GpuChunk::Streams(chunk) => match chunk.compressor {
                StreamCompressor::Lz4 => StreamsJob::bit_plane_bytes(chunk),
                StreamCompressor::Zstd => ZstdJob::workspace_bytes(chunk),
            },
        }
    }

    pub fn add(&mut self, chunk: GpuChunk, input: Range<usize>, output: usize, workspace: usize) {
        match chunk {
            GpuChunk::Zlib(chunk) => {
                self.inflate.push(InflateJob::new(input, output, workspace, chunk))
            }
            GpuChunk::Streams(chunk) => {
                let streams = StreamsJob::new(input, output, workspace, chunk);
                match chunk.compressor {
                    StreamCompressor::Lz4 => self.lz4.push(Lz4Job::new(streams)),
                    StreamCompressor::Zstd => self.zstd.push(ZstdJob::new(streams)),
                }
            }
        }
    }

    /// Adds `others`, with `input_base` added to their inputs, and `output_base` to all else.
    pub fn extend(&mut self, others: &Self, input_base: usize, output_base: usize) {
        let inflate = others.inflate.iter();
        self.inflate.extend(inflate.map(|job| job.with_base_addresses(input_base, output_base)));
        for &(mut job) in &others.lz4 {
            job.streams.add_base_addresses(input_base, output_base);
            self.lz4.push(job);
        }
        for &(mut job) in &others.zstd {
            job.streams.add_base_addresses(input_base, output_base);
            self.zstd.push(job);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.inflate.len() + self.lz4.len() + self.zstd.len()
    }

    /// What they take of a job table.
    pub fn bytes(&self) -> usize {
        self.table_ranges()[2].end
    }

    fn table_ranges(&self) -> [Range<usize>; 3] {
        let lz4_start = size_of_val(&self.inflate[..]);
        let zstd_start = lz4_start + size_of_val(&self.lz4[..]);
        [0..lz4_start, lz4_start..zstd_start, zstd_start..zstd_start + size_of_val(&self.zstd[..])]
    }

    /// Fills `table`, and returns the kernels that do the jobs once it has been copied to `address`.
    pub fn write(&self, table: &mut [u8], address: usize) -> Vec<Box<dyn Kernel>> {
        let [inflate, lz4, zstd] = self.table_ranges();
        let mut kernels: Vec<Box<dyn Kernel>> = Vec::new();
        if let Some(longest_output) = self.inflate.iter().map(|job| job.wanted_len).max() {
            let jobs = cast_slice_mut(&mut table[inflate]);
            jobs.copy_from_slice(&self.inflate);
            let split = WorkSplit::for_chunks_up_to(longest_output as usize);
            kernels.push(Box::new(InflateKernel::new(jobs, split).with_jobs_at(address)));
        }
        if !self.lz4.is_empty() {
            kernels.push(Box::new(Lz4Kernel::new(address + lz4.start, self.lz4.len())));
            table[lz4].copy_from_slice(cast_slice(&self.lz4));
        }
        if !self.zstd.is_empty() {
            let jobs_address = address + zstd.start;
            let jobs = cast_slice_mut(&mut table[zstd]);
            jobs.copy_from_slice(&self.zstd);
            kernels.push(Box::new(ZstdKernel::new(jobs, jobs_address)));
        }
        kernels
    }

    /// The jobs in a `table` that they were written to, as the kernels have left them.
    pub fn finished_in<'a>(&self, table: &'a [u8]) -> FinishedJobs<'a> {
        let [inflate, lz4, zstd] = self.table_ranges().map(|range| &table[range]);
        FinishedJobs { inflate: cast_slice(inflate), lz4: cast_slice(lz4), zstd: cast_slice(zstd) }
    }
}

pub(crate) struct FinishedJobs<'a> {
    inflate: &'a [InflateJob],
    lz4: &'a [Lz4Job],
    zstd: &'a [ZstdJob],
}

impl FinishedJobs<'_> {
    /// Takes as many from the front as `upload` has. The error says why the device refused one of them.
    pub fn take(&mut self, upload: &Jobs) -> Result<(), String> {
        const WHOLE: &str = "the table has every job";
        let inflate = self.inflate.split_off(..upload.inflate.len()).expect(WHOLE);
        let lz4 = self.lz4.split_off(..upload.lz4.len()).expect(WHOLE);
        let zstd = self.zstd.split_off(..upload.zstd.len()).expect(WHOLE);
        if let Some(refused) = inflate.iter().find(|job| job.status != Status::Inflated as u32) {
            Err(format!("with status {}", refused.status))
        } else if !lz4.iter().all(Lz4Job::has_succeeded) {
            Err("for an LZ4 stream".into())
        } else if !zstd.iter().all(ZstdJob::has_succeeded) {
            Err("for a zstd frame".into())
        } else {
            Ok(())
        }
    }
}
