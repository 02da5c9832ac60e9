//! The inflate and decode kernels by themselves, for tests and benchmarks.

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

/// What one job reads and writes.
pub(super) struct JobSize<'a> {
    pub input: &'a [u8],
    pub output_len: usize,
    pub workspace_len: usize,
}

/// One job's addresses on the device.
pub(super) struct JobPlace {
    pub input: Range<usize>,
    pub output: usize,
    pub workspace: usize,
}

/// The inputs of some jobs, at every alignment, and their outputs and workspaces between fences.
pub(super) struct JobMemory {
    /// Kept for the jobs, which point into it.
    _inputs: Memory,
    /// Each job's output, and then its workspace.
    outputs: Memory,
    /// Where each job's output lies in `outputs`.
    output_ranges: Vec<Range<usize>>,
    /// The offset in `outputs` of each fence.
    fences: Vec<usize>,
}

impl JobMemory {
    pub fn new<'a>(
        device: &Device,
        sizes: impl Iterator<Item = JobSize<'a>>,
    ) -> Result<(Self, Vec<JobPlace>)> {
        let mut fences = Vec::new();
        let mut outputs_len = 0;
        let mut place_with_fence = |len: usize| {
            let start = outputs_len;
            fences.push(start + len.next_multiple_of(ALIGNMENT));
            outputs_len += len.next_multiple_of(ALIGNMENT) + ALIGNMENT;
            start
        };
        let mut stored = Vec::new();
        let mut places = Vec::new();
        let mut output_ranges = Vec::new();
        for JobSize { input, output_len, workspace_len } in sizes {
            let output = place_with_fence(output_len);
            let workspace = place_with_fence(workspace_len);
            places.push(JobPlace {
                input: stored.len()..stored.len() + input.len(),
                output,
                workspace,
            });
            output_ranges.push(output..output + output_len);
            stored.extend_from_slice(input);
        }
        stored.resize(stored.len().next_multiple_of(ALIGNMENT), 0);
        let inputs = Memory::with_contents(device, &stored)?;
        let outputs = Memory::with_contents(device, &vec![FENCE; outputs_len])?;
        for JobPlace { input, output, workspace } in &mut places {
            *input = inputs.address() + input.start..inputs.address() + input.end;
            *output += outputs.address();
            *workspace += outputs.address();
        }
        Ok((Self { _inputs: inputs, outputs, output_ranges, fences }, places))
    }

    pub fn device(&self) -> &Device {
        self.outputs.device()
    }

    /// Each job's output. Panics if a fence was written.
    ///
    /// # Safety
    /// No kernel may be writing them.
    pub unsafe fn outputs(&self) -> Result<Vec<Vec<u8>>> {
        // SAFETY: the same contract.
        let outputs = unsafe { self.outputs.to_vec::<u8>(0, self.outputs.len()) }?;
        let is_intact = |&fence: &usize| outputs[fence..][..ALIGNMENT] == [FENCE; ALIGNMENT];
        assert!(self.fences.iter().all(is_intact), "the kernel wrote too far");
        Ok(self.output_ranges.iter().map(|range| outputs[range.clone()].to_vec()).collect())
    }
}

/// Chunks in device memory, with the memory that they inflate into.
pub struct InflateAlone {
    memory: JobMemory,
    jobs: Vec<InflateJob>,
    split: WorkSplit,
    /// The jobs of the last run, on the device.
    job_table: Option<Memory>,
}

impl InflateAlone {
    /// Uploads at least one chunk.
    pub fn new(device: &Device, chunks: &[StoredChunk], split: WorkSplit) -> Result<Self> {
        let as_zlib = |chunk: &StoredChunk| ZlibChunk {
            fletcher32: chunk.fletcher32,
            shuffle_width: chunk.width,
            inflated_len: chunk.inflated,
            wanted_len: chunk.wanted.unwrap_or(chunk.inflated),
        };
        let sizes = chunks.iter().map(|chunk| {
            let output_len = as_zlib(chunk).wanted_len;
            let workspace_len = split.workspace_bytes(chunk.bytes.len(), output_len);
            JobSize { input: &chunk.bytes, output_len, workspace_len }
        });
        let (memory, places) = JobMemory::new(device, sizes)?;
        let jobs = places.into_iter().zip(chunks).map(|(place, chunk)| {
            InflateJob::new(place.input, place.output, place.workspace, as_zlib(chunk))
        });
        Ok(Self { memory, jobs: jobs.collect(), split, job_table: None })
    }

    /// Inflates all chunks in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let device = self.memory.device();
        let kernel = InflateKernel::new(&mut self.jobs, self.split);
        let job_table =
            self.job_table.insert(Memory::with_contents(device, cast_slice(&self.jobs))?);
        // SAFETY: `self` holds all that the jobs name, and is borrowed.
        unsafe { time(device, Box::new(kernel.with_jobs_at(job_table.address()))) }
    }

    /// Each chunk's wanted bytes, or its [`Status`] as a number. Panics before the first run, or if a
    /// fence was written.
    pub fn results(&self) -> Result<Vec<Result<Vec<u8>, u32>>> {
        let job_table = self.job_table.as_ref().expect("the kernel has not run");
        // SAFETY: only `run` writes the jobs and the outputs, and it waits for its kernel.
        let (jobs, outputs) = unsafe {
            (
                job_table.to_vec::<u64>(0, job_table.len() / size_of::<u64>())?,
                self.memory.outputs()?,
            )
        };
        let result = |(job, output): (&InflateJob, _)| match job.status {
            status if status == Status::Inflated as u32 => Ok(output),
            status => Err(status),
        };
        Ok(cast_slice(&jobs).iter().zip(outputs).map(result).collect())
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
    let times = (0..runs).map(|_| unsafe { time(device, Box::new(kernel())) });
    Ok((elements * decoding.stored.size() + output.len(), times.collect::<Result<_>>()?))
}

/// # Safety
/// The memory that the kernel names must be its alone until this returns.
pub(super) unsafe fn time(device: &Device, kernel: Box<dyn Kernel>) -> Result<Duration> {
    let stream = device.stream()?;
    let mut timer = Timer::start(device, &stream)?;
    // SAFETY: the same contract, since this waits.
    let queued = unsafe { stream.queue().launch(kernel) }.and_then(|()| timer.lap(&stream));
    stream.queue().drain();
    queued.and_then(|()| Ok(timer.wait()?[0]))
}
