//! What the jobs of the LZ4 kernel and of the zstd kernel start with.

use std::ops::Range;
use std::slice;

use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::codec::{Decompressor, StreamCompressor, StreamsChunk};
use crate::load::tables::ALIGNMENT;

/// The first fields of `lz4::Job` in kernels/lz4.cuh, and of `zstd::Job` in kernels/zstd/job.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StreamsJob {
    input: u64,
    output: u64,
    workspace: u64,
    input_len: u32,
    pub(super) output_len: u32,
    pub(super) blosc_streams: u32,
    pub(super) bit_planes_width: u32,
}

impl StreamsJob {
    /// The part of the workspace that holds bit planes. It is a multiple of 16.
    pub fn bit_plane_bytes(chunk: StreamsChunk) -> usize {
        chunk.bit_planes.map_or(0, |_| chunk.len.next_multiple_of(ALIGNMENT))
    }

    /// The addresses are the device's, or offsets for [`Self::add_base_addresses`].
    ///
    /// The kernel may read the aligned 16 bytes that hold any of the input, and write the output up to a
    /// multiple of 16 bytes. `output` and `workspace` are multiples of 16.
    pub fn new(input: Range<usize>, output: usize, workspace: usize, chunk: StreamsChunk) -> Self {
        let as_length = |len: usize| {
            assert!(len < 1 << 31, "a chunk is too long for the kernel");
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
        }
    }

    /// Adds `input_base` to its input, and `output_base` to its output and workspace.
    pub(super) fn add_base_addresses(&mut self, input_base: usize, output_base: usize) {
        self.input += input_base as u64;
        self.output += output_base as u64;
        self.workspace += output_base as u64;
    }

    /// The host back end's stand-in for a kernel. Returns whether the whole output is there.
    ///
    /// # Safety
    /// The input and the output must be host memory that nothing else touches.
    pub(super) unsafe fn run_on_host(
        &self,
        compressor: StreamCompressor,
        decompressor: &mut Decompressor,
    ) -> bool {
        // SAFETY: the same contract.
        let (input, output) = unsafe {
            (
                slice::from_raw_parts(self.input as *const u8, self.input_len as usize),
                slice::from_raw_parts_mut(self.output as *mut u8, self.output_len as usize),
            )
        };
        let chunk = StreamsChunk {
            compressor,
            len: output.len(),
            blosc_streams: Some(self.blosc_streams as u8).filter(|&count| count > 0),
            bit_planes: Some(self.bit_planes_width as usize).filter(|&width| width > 0),
        };
        decompressor.decompress(&chunk.codecs(), input, output, Error::InvalidArgument).is_ok()
    }
}
