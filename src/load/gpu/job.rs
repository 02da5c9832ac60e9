//! One chunk's job for the inflate kernel, and the memory that the job takes. The layouts and the
//! sizes must match kernels/inflate/job.cuh.
//!
//! A "stream" in this file is a zlib stream.

use std::ops::Range;
use std::slice;

use bytemuck::{Pod, Zeroable};
use libdeflater::{DecompressionError, Decompressor};

use crate::codec::{Fletcher32, ZlibChunk};
use crate::codec::{unshuffle, verify_fletcher32};
use crate::load::tables::ALIGNMENT;

/// The input of one checkpoint.
const SEGMENT_BYTES: usize = 32;
const CHECKPOINT_BYTES: usize = 12;
const STRETCH_RECORD_BYTES: usize = 24;

/// The windows of a chunk's spans are resolved one after another, in about 2 µs each.
const MAX_SPANS_IN_CHUNK: usize = 512;

/// How the kernel cuts up a chunk: its input into stretches, and its output into spans.
#[derive(Debug, Clone, Copy)]
pub struct WorkSplit {
    /// The search for a stretch's first deflate block takes about 12 kB, so this should be far more.
    pub stretch_bytes: usize,
    /// A multiple of 16. Each span costs a deflate block's header and a serial step of 32 kB, but
    /// shorter spans fill the GPU with less output.
    pub span_bytes: usize,
}

impl WorkSplit {
    /// The shortest spans that loads use, and so the largest workspaces.
    pub(crate) const FINEST: Self = Self { stretch_bytes: 64 << 10, span_bytes: 128 << 10 };

    /// The split for a launch in which no chunk has more than `wanted_len` bytes of output.
    pub fn for_chunks_up_to(wanted_len: usize) -> Self {
        Self::with_max_spans(MAX_SPANS_IN_CHUNK, wanted_len)
    }

    /// The finest split that cuts `wanted_len` bytes into at most `max_spans`.
    pub(super) fn with_max_spans(max_spans: usize, wanted_len: usize) -> Self {
        let span_bytes = wanted_len.div_ceil(max_spans).next_multiple_of(4096);
        Self { span_bytes: span_bytes.max(Self::FINEST.span_bytes), ..Self::FINEST }
    }

    pub(super) fn stretches(self, input_len: usize) -> usize {
        input_len.div_ceil(self.stretch_bytes).max(1)
    }

    pub(super) fn spans(self, wanted_len: usize) -> usize {
        wanted_len.div_ceil(self.span_bytes).max(1)
    }

    /// The memory for a chunk's markers, stretches and checkpoints. It is a multiple of 16.
    pub(crate) fn workspace_bytes(self, input_len: usize, wanted_len: usize) -> usize {
        let markers = wanted_len.saturating_sub(self.span_bytes).next_multiple_of(ALIGNMENT);
        let stretches = self.stretches(input_len) * STRETCH_RECORD_BYTES;
        let checkpoints = input_len.div_ceil(SEGMENT_BYTES) * CHECKPOINT_BYTES;
        markers + (stretches + checkpoints).next_multiple_of(ALIGNMENT)
    }
}

/// What became of a chunk. A job's status is zero until the kernel has run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// The wanted output is there. If that is the whole output, its checksums hold.
    Inflated = 1,
    /// The input is no zlib stream, is cut short, or fails its Adler-32.
    BadStream,
    /// The stream holds more or fewer bytes than the chunk has.
    WrongSize,
    /// The chunk fails its Fletcher-32.
    BadFletcher32,
    /// The stream may be valid, but the GPU would be slow: it has too many deflate blocks, or goes
    /// on too long without one that a search can find.
    #[allow(dead_code, reason = "only the kernel on a GPU gives it")]
    TooSlow,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct InflateJob {
    input: u64,
    output: u64,
    workspace: u64,
    pub(super) input_len: u32,
    output_len: u32,
    pub(super) wanted_len: u32,
    fletcher32_position: u32,
    shuffle_width: u32,
    pub(super) first_stretch: u32,
    pub(super) first_span: u32,
    pub status: u32,
    /// What the passes leave for each other. It starts as zero.
    shared_by_passes: [u32; 8],
}

const _: () = assert!(size_of::<InflateJob>() == 88);

impl InflateJob {
    /// A position in bits then fits 32 bits, with a margin.
    pub const MAX_INPUT_BYTES: usize = 511 << 20;
    /// An offset then fits a signed 32-bit number, with a margin.
    const MAX_OUTPUT_BYTES: usize = 2000 << 20;

    /// Whether the kernel takes a chunk of these sizes. `chunk_bytes` leaves out any checksum.
    pub fn can_hold(stored_bytes: usize, chunk_bytes: usize) -> bool {
        stored_bytes <= Self::MAX_INPUT_BYTES && chunk_bytes <= Self::MAX_OUTPUT_BYTES - ALIGNMENT
    }

    /// The addresses are the device's, or offsets for [`Self::with_base_addresses`].
    ///
    /// The kernel may read the aligned words around the input, and write the output up to a
    /// multiple of 16 bytes. `output` and `workspace` are multiples of 16.
    pub fn new(input: Range<usize>, output: usize, workspace: usize, chunk: ZlibChunk) -> Self {
        assert!(
            input.len() <= Self::MAX_INPUT_BYTES && chunk.inflated_len <= Self::MAX_OUTPUT_BYTES,
            "a chunk is too long for the kernel"
        );
        Self {
            input: input.start as u64,
            output: output as u64,
            workspace: workspace as u64,
            input_len: input.len() as u32,
            output_len: chunk.inflated_len as u32,
            wanted_len: chunk.wanted_len as u32,
            fletcher32_position: chunk.fletcher32 as u32,
            shuffle_width: chunk.shuffle_width as u32,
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

    pub(super) fn has_fletcher32(&self) -> bool {
        self.fletcher32_position != Fletcher32::Absent as u32
    }

    /// The host back end's stand-in for the kernel. It inflates and verifies the whole chunk, even if
    /// only the front is wanted.
    ///
    /// # Safety
    /// The input and the output must be host memory that nothing else touches.
    pub(super) unsafe fn run_on_host(&mut self, zlib: &mut Decompressor) {
        // SAFETY: the same contract.
        let (input, wanted) = unsafe {
            (
                slice::from_raw_parts(self.input as *const u8, self.input_len as usize),
                slice::from_raw_parts_mut(self.output as *mut u8, self.wanted_len as usize),
            )
        };
        if self.wanted_len == self.output_len {
            self.status = self.inflate(input, wanted, zlib) as u32;
            return;
        }
        let mut whole = vec![0; self.output_len as usize];
        self.status = self.inflate(input, &mut whole, zlib) as u32;
        wanted.copy_from_slice(&whole[..wanted.len()]);
    }

    fn inflate(&self, input: &[u8], output: &mut [u8], zlib: &mut Decompressor) -> Status {
        let stream = match self.fletcher32_position == Fletcher32::EndsInput as u32 {
            true => verify_fletcher32(input),
            false => Some(input),
        };
        let Some(stream) = stream else { return Status::BadFletcher32 };
        match zlib.zlib_decompress(stream, output) {
            Ok(len) if len == output.len() => {}
            Ok(_) | Err(DecompressionError::InsufficientSpace) => return Status::WrongSize,
            Err(DecompressionError::BadData) => return Status::BadStream,
        }
        if self.fletcher32_position != Fletcher32::EndsOutput as u32 {
            return Status::Inflated;
        }
        let mut unshuffled = vec![0; output.len()];
        unshuffle(self.shuffle_width as usize, output, &mut unshuffled);
        verify_fletcher32(&unshuffled).map_or(Status::BadFletcher32, |_| Status::Inflated)
    }
}
