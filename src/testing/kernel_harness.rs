//! The two kernels of a load by themselves, for tests and benchmarks.

use std::ops::Range;
use std::time::Duration;

use bytemuck::cast_slice;

use crate::codec::{Decompressor, Fletcher32, ZlibChunk};
use crate::dataset::ResolvedChannel;
use crate::device::{Kernel, Memory};
use crate::layout::{GroupSize, PieceLimits, Slice, plan};
use crate::load::gpu::job::{InflateJob, Status, WorkSplit};
use crate::load::gpu::kernel::InflateKernel;
use crate::load::tables::{ALIGNMENT, ChannelTiles, Tables};
use crate::load::upload::{DecodeKernel, DecodeTarget, UploadAddresses};
use crate::store::{Purpose, SerialReader};
use crate::{Device, Result, Timer};

/// The byte that follows each output and each workspace, and must still be there after the launch.
const FENCE: u8 = 0xa5;

/// A chunk as it is stored, and what it is said to hold.
#[derive(Debug, Clone)]
pub struct StoredChunk {
    /// A zlib stream, or any bytes.
    pub bytes: Vec<u8>,
    /// What the stream should give, with any checksum in it.
    pub inflated: usize,
    /// How much of that is wanted, if not all.
    pub wanted: Option<usize>,
    /// Where its checksum is.
    pub fletcher32: Fletcher32,
    /// The element width by which the data and a checksum in the stream were shuffled, or 1.
    pub width: usize,
}

/// Chunks in device memory, at every alignment, with the memory that they inflate into.
pub struct InflateAlone {
    /// Kept for the jobs, which point into it.
    _inputs: Memory,
    /// Each chunk's output, and then its workspace.
    outputs: Memory,
    jobs: Vec<InflateJob>,
    split: WorkSplit,
    /// The jobs of the last run, on the device.
    job_table: Option<Memory>,
    /// Where each chunk's wanted output lies in `outputs`.
    output_ranges: Vec<Range<usize>>,
    /// The offset in `outputs` of each fence.
    fences: Vec<usize>,
}

impl InflateAlone {
    /// Uploads at least one chunk.
    pub fn new(device: &Device, chunks: &[StoredChunk], split: WorkSplit) -> Result<Self> {
        let mut stored = chunks.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat();
        stored.resize(stored.len().next_multiple_of(4), 0);
        let inputs = Memory::with_contents(device, &stored)?;

        let mut fences = Vec::new();
        let mut outputs_len = 0;
        let mut place_with_fence = |len: usize| {
            let start = outputs_len;
            fences.push(start + len.next_multiple_of(ALIGNMENT));
            outputs_len += len.next_multiple_of(ALIGNMENT) + ALIGNMENT;
            start
        };
        let mut jobs = Vec::new();
        let mut output_ranges = Vec::new();
        let mut input = 0;
        for StoredChunk { bytes, inflated, wanted, fletcher32, width } in chunks {
            let wanted_len = wanted.unwrap_or(*inflated);
            let chunk = ZlibChunk {
                fletcher32: *fletcher32,
                shuffle_width: *width,
                inflated_len: *inflated,
                wanted_len,
            };
            let output = place_with_fence(wanted_len);
            let workspace = place_with_fence(split.workspace_bytes(bytes.len(), wanted_len));
            jobs.push(InflateJob::new(input..input + bytes.len(), output, workspace, chunk));
            output_ranges.push(output..output + wanted_len);
            input += bytes.len();
        }
        let outputs = Memory::with_contents(device, &vec![FENCE; outputs_len])?;
        for job in &mut jobs {
            *job = job.with_base_addresses(inputs.address(), outputs.address());
        }
        Ok(Self { _inputs: inputs, outputs, jobs, split, job_table: None, output_ranges, fences })
    }

    /// Inflates all chunks in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let device = self.outputs.device();
        let kernel = InflateKernel::new(&mut self.jobs, self.split);
        let job_table =
            self.job_table.insert(Memory::with_contents(device, cast_slice(&self.jobs))?);
        // SAFETY: `self` holds all that the jobs name, and is borrowed.
        unsafe { time(device, kernel.with_jobs_at(job_table.address())) }
    }

    /// Each chunk's wanted bytes, or its [`Status`] as a number. Panics before the first run, or if a
    /// fence was written.
    pub fn results(&self) -> Result<Vec<Result<Vec<u8>, u32>>> {
        let job_table = self.job_table.as_ref().expect("the kernel has not run");
        // SAFETY: only `run` writes the outputs, and it waits for its kernel.
        let outputs = unsafe { self.outputs.to_vec::<u8>(0, self.outputs.len()) }?;
        // SAFETY: the same holds for the jobs.
        let jobs = unsafe { job_table.to_vec::<u64>(0, job_table.len() / size_of::<u64>()) }?;
        for &fence in &self.fences {
            assert_eq!(
                outputs[fence..][..ALIGNMENT],
                [FENCE; ALIGNMENT],
                "the kernel wrote too far"
            );
        }
        let result = |(job, range): (&InflateJob, &Range<usize>)| match job.status
            == Status::Inflated as u32
        {
            true => Ok(outputs[range.clone()].to_vec()),
            false => Err(job.status),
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
        open.locate(selection.variable_index(), &selection.boxes, &SerialReader, None)?;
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
