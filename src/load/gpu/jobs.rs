//! The jobs of an upload or of a launch, for each of the kernels that decompress.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::job::{InflateJob, Status, WorkSplit};
use super::kernel::InflateKernel;
use super::lz4::{Lz4Job, Lz4Kernel};
use crate::codec::GpuChunk;
use crate::device::Kernel;
use crate::load::tables::ALIGNMENT;

/// In a job table, all inflate jobs come first, and then all LZ4 jobs.
#[derive(Default)]
pub(super) struct Jobs {
    inflate: Vec<InflateJob>,
    lz4: Vec<Lz4Job>,
}

impl Jobs {
    /// Adds a job whose output starts at `output`, and returns where the memory ends that it takes from there.
    pub fn add(&mut self, chunk: GpuChunk, input: Range<usize>, output: usize) -> usize {
        let workspace = output + chunk.wanted_len().next_multiple_of(ALIGNMENT);
        match chunk {
            GpuChunk::Zlib(chunk) => {
                let workspace_bytes =
                    WorkSplit::FINEST.workspace_bytes(input.len(), chunk.wanted_len);
                self.inflate.push(InflateJob::new(input, output, workspace, chunk));
                workspace + workspace_bytes
            }
            GpuChunk::Lz4(chunk) => {
                self.lz4.push(Lz4Job::new(input, output, workspace, chunk));
                workspace + Lz4Job::workspace_bytes(chunk)
            }
        }
    }

    /// Adds `others`, with `input_base` added to their inputs, and `output_base` to all else.
    pub fn extend(&mut self, others: &Self, input_base: usize, output_base: usize) {
        let inflate = others.inflate.iter();
        self.inflate.extend(inflate.map(|job| job.with_base_addresses(input_base, output_base)));
        self.lz4
            .extend(others.lz4.iter().map(|job| job.with_base_addresses(input_base, output_base)));
    }

    pub fn len(&self) -> usize {
        self.inflate.len() + self.lz4.len()
    }

    /// What they take of a job table.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.inflate[..]) + size_of_val(&self.lz4[..])
    }

    /// Fills `table`, and returns the kernels that do the jobs once it has been copied to `address`.
    pub fn write(&self, table: &mut [u8], address: usize) -> Vec<Box<dyn Kernel>> {
        let lz4_offset = size_of_val(&self.inflate[..]);
        let (inflate_table, lz4_table) = table.split_at_mut(lz4_offset);
        inflate_table.copy_from_slice(cast_slice(&self.inflate));
        lz4_table.copy_from_slice(cast_slice(&self.lz4));

        let mut kernels: Vec<Box<dyn Kernel>> = Vec::new();
        if let Some(longest_output) = self.inflate.iter().map(|job| job.wanted_len).max() {
            let split = WorkSplit::for_chunks_up_to(longest_output as usize);
            let kernel = InflateKernel::new(cast_slice_mut(inflate_table), split);
            kernels.push(Box::new(kernel.with_jobs_at(address)));
        }
        if !self.lz4.is_empty() {
            kernels.push(Box::new(Lz4Kernel::new(address + lz4_offset, self.lz4.len())));
        }
        kernels
    }

    /// The jobs in a `table` that they were written to, as the kernels have left them.
    pub fn finished_in<'a>(&self, table: &'a [u8]) -> FinishedJobs<'a> {
        let (inflate, lz4) = table[..self.bytes()].split_at(size_of_val(&self.inflate[..]));
        FinishedJobs { inflate: cast_slice(inflate), lz4: cast_slice(lz4) }
    }
}

pub(super) struct FinishedJobs<'a> {
    inflate: &'a [InflateJob],
    lz4: &'a [Lz4Job],
}

impl FinishedJobs<'_> {
    /// Takes as many from the front as `upload` has. The error says why the device refused one of them.
    pub fn take(&mut self, upload: &Jobs) -> Result<(), String> {
        let inflate =
            self.inflate.split_off(..upload.inflate.len()).expect("the table has every job");
        let lz4 = self.lz4.split_off(..upload.lz4.len()).expect("the table has every job");
        match inflate.iter().find(|job| job.status != Status::Inflated as u32) {
            Some(refused) => Err(format!("with status {}", refused.status)),
            None if lz4.iter().all(Lz4Job::has_succeeded) => Ok(()),
            None => Err("for an LZ4 stream".into()),
        }
    }
}
