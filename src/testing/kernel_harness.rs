//! The two kernels of a load by themselves, for tests and benchmarks.

use std::ops::Range;
use std::time::Duration;

use bytemuck::cast_slice;

use crate::codec::{Decompressor, Fletcher32, ZlibChunk};
use crate::dataset::ResolvedChannel;
use crate::device::{Kernel, Memory};
use crate::layout::{GroupSize, PieceLimits, Slice, plan};
use crate::load::gpu::kernel::{InflateJob, InflateKernel, Status};
use crate::load::tables::{ALIGNMENT, ChannelTiles, Tables};
use crate::load::upload::{DecodeKernel, DecodeTarget, UploadAddresses};
use crate::store::{Purpose, SerialReader};
use crate::{Device, Result, Timer};

/// The byte that surrounds each output, and must still be there after the launch.
const FENCE: u8 = 0xa5;

/// A chunk as it is stored, and what it is said to hold.
#[derive(Debug, Clone)]
pub struct StoredChunk {
    /// A zlib stream, or any bytes.
    pub bytes: Vec<u8>,
    /// What the stream should give, with any checksum in it.
    pub inflated: usize,
    /// Where its checksum is.
    pub fletcher32: Fletcher32,
    /// The element width by which the data and a checksum in the stream were shuffled, or 1.
    pub width: usize,
}

/// Chunks in device memory, at every alignment, with the memory that they inflate into.
pub struct InflateAlone {
    /// Kept for the jobs, which point into it.
    _inputs: Memory,
    outputs: Memory,
    jobs: Memory,
    /// Where each chunk's output lies in `outputs`.
    output_ranges: Vec<Range<usize>>,
}

/// The length of an output with the fence that follows it.
fn fenced_len(len: usize) -> usize {
    (len + 1).next_multiple_of(ALIGNMENT)
}

impl InflateAlone {
    /// Uploads at least one chunk.
    pub fn new(device: &Device, chunks: &[StoredChunk]) -> Result<Self> {
        let mut stored = chunks.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat();
        stored.resize(stored.len().next_multiple_of(4), 0);
        let inputs = Memory::with_contents(device, &stored)?;
        let outputs_len = chunks.iter().map(|chunk| fenced_len(chunk.inflated)).sum();
        let outputs = Memory::with_contents(device, &vec![FENCE; outputs_len])?;
        let mut jobs = Vec::new();
        let mut output_ranges = Vec::new();
        let mut input = 0;
        let mut output = 0;
        for StoredChunk { bytes, inflated, fletcher32, width } in chunks {
            let chunk = ZlibChunk {
                fletcher32: *fletcher32,
                shuffle_width: *width,
                inflated_len: *inflated,
                wanted_len: *inflated,
            };
            let job = InflateJob::new(input, bytes.len(), output, chunk);
            jobs.push(job.with_base_addresses(inputs.address(), outputs.address()));
            output_ranges.push(output..output + inflated);
            input += bytes.len();
            output += fenced_len(*inflated);
        }
        let jobs = Memory::with_contents(device, cast_slice(&jobs))?;
        Ok(Self { _inputs: inputs, outputs, jobs, output_ranges })
    }

    /// Inflates all chunks in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let kernel = InflateKernel {
            jobs: self.jobs.address() as u64,
            count: self.output_ranges.len() as u32,
        };
        // SAFETY: `self` holds all that the jobs name, and is borrowed.
        unsafe { time(self.jobs.device(), kernel) }
    }

    /// Each chunk's bytes, or its [`Status`] as a number. Panics if a byte beyond a chunk was written.
    pub fn results(&self) -> Result<Vec<Result<Vec<u8>, u32>>> {
        // SAFETY: only `run` writes the outputs, and it waits for its kernel.
        let outputs = unsafe { self.outputs.to_vec::<u8>(0, self.outputs.len()) }?;
        // SAFETY: the same holds for the jobs.
        let jobs = unsafe { self.jobs.to_vec::<u64>(0, self.jobs.len() / size_of::<u64>()) }?;
        let result = |(job, range): (&InflateJob, &Range<usize>)| {
            let fence = &outputs[range.end..range.start + fenced_len(range.len())];
            assert!(fence.iter().all(|&byte| byte == FENCE), "the kernel wrote beyond an output");
            match job.status == Status::Inflated as u32 {
                true => Ok(outputs[range.clone()].to_vec()),
                false => Err(job.status),
            }
        };
        Ok(cast_slice(&jobs).iter().zip(&self.output_ranges).map(result).collect())
    }
}

/// Decodes the first file of a channel in one launch, `runs` times. Returns the bytes that a launch
/// reads and writes, and the time of each launch.
pub(super) fn decode_alone(
    device: &Device,
    channel: &ResolvedChannel,
    runs: usize,
) -> Result<(usize, Vec<Duration>)> {
    let steps = Slice::all(channel.steps.by_file().next().map_or(0, |steps| steps.len()));
    let selection = channel.file_selections(&steps.into()).remove(0);
    let open = selection.file().open()?;
    let (variable, layout) =
        open.locate(selection.variable_index(), &selection.boxes, &SerialReader)?;
    let limits = PieceLimits { max_bytes: 2 << 20, max_gap: variable.max_gap() };

    let mut bytes = Vec::new();
    let mut tiles = Vec::new();
    let mut decompressor = Decompressor::default();
    for piece in plan(&layout, &selection.boxes, limits) {
        let mut stored = vec![0; GroupSize::of(&piece).read_bytes];
        variable.read_piece(&piece, &mut stored, Purpose::Metadata)?;
        let offset = bytes.len();
        bytes.resize((offset + piece.len).next_multiple_of(ALIGNMENT), 0);
        variable.decompress(
            &piece,
            &stored,
            &mut bytes[offset..][..piece.len],
            &mut decompressor,
        )?;
        tiles.extend(piece.tiles(offset));
    }
    let decoding = &selection.decoding;
    let source_len = bytes.len();
    bytes.resize(source_len + Tables::len_for(decoding, tiles.len(), 1), 0);
    let tiles = ChannelTiles { channel: 0, frame_len: channel.frame_len(), tiles };
    let tables = Tables::write(&mut bytes, source_len, decoding, vec![tiles]);
    let upload = Memory::with_contents(device, &bytes)?;

    let elements = selection.elements() as usize;
    let output = Memory::new(device, elements * decoding.output.size())?;
    let target = DecodeTarget {
        decoding,
        is_big_endian: variable.is_big_endian,
        normalisation: None,
        addresses: output.address()..output.address() + output.len(),
    };
    let base = upload.address();
    let addresses = UploadAddresses {
        source: base..base + source_len,
        tables_base: base,
        findings: base + tables.findings.start,
    };
    let kernel = || DecodeKernel::new(&target, &addresses, &tables, &tables.launches[0]);
    // SAFETY: the upload and the output are this function's own.
    let times = (0..runs).map(|_| unsafe { time(device, kernel()) });
    Ok((elements * decoding.stored.size() + output.len(), times.collect::<Result<_>>()?))
}

/// # Safety
/// The memory that the kernel names must be its alone until this returns.
unsafe fn time(device: &Device, kernel: impl Kernel + 'static) -> Result<Duration> {
    let stream = device.stream()?;
    let mut timer = Timer::start(device, &stream)?;
    // SAFETY: the same contract, since this waits.
    let queued =
        unsafe { stream.queue().launch(Box::new(kernel)) }.and_then(|()| timer.lap(&stream));
    stream.queue().drain();
    queued.and_then(|()| Ok(timer.wait()?[0]))
}
