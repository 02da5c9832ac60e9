//! The launch of the inflate kernel on a table of jobs, one for each chunk.
//!
//! A "stream" in this file is a zlib stream.

use std::slice;

use bytemuck::{Pod, Zeroable};
use libdeflater::{DecompressionError, Decompressor};

use crate::codec::{Fletcher32, ZlibChunk};
use crate::codec::{unshuffle, verify_fletcher32};
use crate::device::Kernel;

/// What became of a chunk: `Status` in kernels/inflate/deflate_blocks.cuh. A job's status is
/// zero until the kernel has run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// The output is whole, and its checksums hold.
    Inflated = 1,
    /// The input is no zlib stream, is cut short, or fails its Adler-32.
    BadStream,
    /// The stream holds more or fewer bytes than the chunk has.
    WrongSize,
    /// The chunk fails its Fletcher-32.
    BadFletcher32,
    /// The stream may be valid, but it has too many deflate blocks for the GPU to inflate it
    /// quickly.
    #[allow(dead_code, reason = "only the kernel on a GPU gives it")]
    TooManyBlocks,
}

/// One chunk: `InflateJob` in kernels/inflate.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct InflateJob {
    input: u64,
    output: u64,
    input_len: u32,
    output_len: u32,
    fletcher32: u32,
    shuffle_width: u32,
    pub status: u32,
    unused: u32,
}

const _: () = assert!(size_of::<InflateJob>() == 40);

impl InflateJob {
    /// The input and the output are shorter than this, so that a position in bits fits 32 bits with
    /// a margin.
    pub const TOO_LONG: usize = 1 << 27;

    /// `input` and `output` are device addresses, or offsets to which [`Self::moved`] adds a base.
    ///
    /// The kernel may read the aligned words around the input. `output` is a multiple of 16.
    pub fn new(input: usize, input_len: usize, output: usize, chunk: ZlibChunk) -> Self {
        assert!(
            input_len.max(chunk.inflated_len) < Self::TOO_LONG,
            "a chunk is too long for the kernel"
        );
        Self {
            input: input as u64,
            output: output as u64,
            input_len: input_len as u32,
            output_len: chunk.inflated_len as u32,
            fletcher32: chunk.fletcher32 as u32,
            shuffle_width: chunk.shuffle_width as u32,
            ..Self::zeroed()
        }
    }

    /// The same job with these offsets added to its two addresses.
    pub fn with_base_addresses(self, input_by: usize, output_by: usize) -> Self {
        Self { input: self.input + input_by as u64, output: self.output + output_by as u64, ..self }
    }

    fn run(&self, input: &[u8], output: &mut [u8], zlib: &mut Decompressor) -> Status {
        let stream = match self.fletcher32 == Fletcher32::EndsInput as u32 {
            true => verify_fletcher32(input),
            false => Some(input),
        };
        let Some(stream) = stream else { return Status::BadFletcher32 };
        match zlib.zlib_decompress(stream, output) {
            Ok(len) if len == output.len() => {}
            Ok(_) | Err(DecompressionError::InsufficientSpace) => return Status::WrongSize,
            Err(DecompressionError::BadData) => return Status::BadStream,
        }
        if self.fletcher32 != Fletcher32::EndsOutput as u32 {
            return Status::Inflated;
        }
        let mut unshuffled = vec![0; output.len()];
        unshuffle(self.shuffle_width as usize, output, &mut unshuffled);
        verify_fletcher32(&unshuffled).map_or(Status::BadFletcher32, |_| Status::Inflated)
    }
}

pub(crate) struct InflateKernel {
    /// The address of the job table on the device.
    pub jobs: u64,
    pub count: u32,
}

impl Kernel for InflateKernel {
    fn name(&self) -> &'static str {
        "inflate"
    }

    fn thread_blocks(&self) -> u32 {
        self.count
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.jobs)
    }

    unsafe fn run_on_host(&self) {
        let mut zlib = Decompressor::new();
        // SAFETY: the caller keeps the table, and each job's input and output, alive and apart.
        unsafe {
            for job in slice::from_raw_parts_mut(self.jobs as *mut InflateJob, self.count as usize)
            {
                let input = slice::from_raw_parts(job.input as *const u8, job.input_len as usize);
                let output =
                    slice::from_raw_parts_mut(job.output as *mut u8, job.output_len as usize);
                job.status = job.run(input, output, &mut zlib) as u32;
            }
        }
    }
}
