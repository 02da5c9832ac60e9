//! The two kernels of a load by themselves, for tests and benchmarks.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::cast_slice;

use super::batch::ALIGNMENT;
use super::inflate::{InflateKernel, Job, Status};
use super::kernel::{DecodeKernel, Tables, number_groups};
use super::progress::{Load, LoadRequest, LoadedChannel, Share};
use super::queue::Opened;
use super::workload::Workload;
use crate::codec::{Fletcher32, ZlibChunk};
use crate::dataset::ResolvedChannel;
use crate::device::{Kernel, Memory};
use crate::format::Source;
use crate::layout::{Indices, Slice};
use crate::{Device, Result, Timer};

/// What is around each output, and must still be there afterwards.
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
    /// Of the elements that a checksum in the stream was shuffled with, or 1.
    pub width: usize,
}

/// Chunks in device memory, at every alignment, with room for what they hold.
pub struct InflateAlone {
    /// Kept for the jobs, which point into it.
    _inputs: Memory,
    outputs: Memory,
    jobs: Memory,
    /// Where each output starts, and how long it is.
    places: Vec<(usize, usize)>,
}

impl InflateAlone {
    /// Uploads at least one chunk.
    pub fn new(device: &Device, chunks: &[StoredChunk]) -> Result<Self> {
        let mut stored = chunks.iter().map(|own| &own.bytes[..]).collect::<Vec<_>>().concat();
        stored.resize(stored.len().next_multiple_of(4), 0);
        let room = |chunk: &StoredChunk| (chunk.inflated + 1).next_multiple_of(ALIGNMENT);
        let inputs = Memory::with_contents(device, &stored)?;
        let outputs = Memory::with_contents(device, &vec![FENCE; chunks.iter().map(room).sum()])?;
        let (mut jobs, mut places, mut input, mut output) = (Vec::new(), Vec::new(), 0, 0);
        for chunk @ &StoredChunk { inflated, fletcher32, width, .. } in chunks {
            let (from, to) = (inputs.address() + input, outputs.address() + output);
            let deflated = ZlibChunk { fletcher32, shuffle_width: width, inflated_len: inflated };
            jobs.push(Job::new(from, chunk.bytes.len(), to, deflated));
            places.push((output, inflated));
            (input, output) = (input + chunk.bytes.len(), output + room(chunk));
        }
        let jobs = Memory::with_contents(device, cast_slice(&jobs))?;
        Ok(Self { _inputs: inputs, outputs, jobs, places })
    }

    /// Inflates all in one launch, and says how long that took.
    pub fn run(&mut self) -> Result<Duration> {
        let (jobs, count) = (self.jobs.address() as u64, self.places.len() as u32);
        // SAFETY: `self` holds all that the jobs name, and is borrowed.
        unsafe { time(self.jobs.device(), InflateKernel { jobs, count }) }
    }

    /// Each chunk's bytes, or its [`Status`] as a number. Panics if a byte beyond one was written.
    pub fn results(&self) -> Result<Vec<Result<Vec<u8>, u32>>> {
        // SAFETY: only `run` writes the outputs, and it waits for its kernel.
        let outputs = unsafe { self.outputs.to_vec::<u8>(0, self.outputs.len()) }?;
        // SAFETY: the same holds for the jobs.
        let jobs = unsafe { self.jobs.to_vec::<u64>(0, self.jobs.len() / size_of::<u64>()) }?;
        let result = |(job, &(start, len)): (&Job, &(usize, usize))| {
            let (own, fence) =
                outputs[start..][..(len + 1).next_multiple_of(ALIGNMENT)].split_at(len);
            assert!(fence.iter().all(|&byte| byte == FENCE), "the kernel wrote beyond an output");
            if job.status == Status::Inflated as u32 { Ok(own.to_vec()) } else { Err(job.status) }
        };
        Ok(cast_slice(&jobs).iter().zip(&self.places).map(result).collect())
    }
}

/// Decodes the first file of a channel in one launch, `runs` times. Returns the bytes that a launch reads
/// and writes, and the time of each.
pub(crate) fn decode_alone(
    device: &Device,
    channel: &Arc<ResolvedChannel>,
    runs: usize,
) -> Result<(usize, Vec<Duration>)> {
    let steps: Indices =
        Slice::all(channel.steps.by_file().next().map_or(0, |own| own.len())).into();
    let part = channel.file_selections(&steps).remove(0);
    let (file, index) = (part.file().open()?, part.variable_index());
    let (source, pieces) = Source::open(&file, index, &part.boxes, 2 << 20)?;
    let (mut bytes, mut tiles, mut workspace) = (Vec::new(), Vec::new(), Default::default());
    for piece in &pieces {
        let at = bytes.len();
        bytes.resize((at + piece.bytes).next_multiple_of(ALIGNMENT), 0);
        source.fetch_alone(piece, &mut bytes[at..][..piece.bytes], &mut workspace)?;
        tiles.extend(piece.blocks.iter().flat_map(|block| block.tiles(at as u64, piece.plane)));
    }
    let (groups, flag, missing) = (number_groups(&mut tiles), bytes.len(), part.decoding.missing());
    let tables = Tables {
        source: 0..flag,
        missing: flag + 8,
        tiles: flag + 8 + size_of_val(missing),
        tile_count: tiles.len(),
        groups,
    };
    bytes.extend([&[0; 8], cast_slice(missing), cast_slice(&tiles)].concat());
    let batch = Memory::with_contents(device, &bytes)?;

    let elements = part.elements() as usize;
    let [read, written] =
        [part.decoding.stored, part.decoding.output].map(|own| elements * own.size());
    let target = Arc::new(Memory::new(device, written)?);
    let request = LoadRequest { number: 0, steps, target, offsets: [].into(), faults: None };
    let (load, loaded) = (Load::new(request, 0, drop).0, LoadedChannel::new(device, channel)?);
    let _counted = Workload::default().count_in(&load.cancel, 0);
    let share = Share { load, part, offset: 0, loaded };
    let opened = Opened { source, _counted, _open: Default::default(), share };
    let kernel = || DecodeKernel::new(&opened, &tables, batch.address(), batch.address() + flag);
    // SAFETY: the batch and the target are this function's own.
    let times = (0..runs).map(|_| unsafe { time(device, kernel()) });
    Ok((read + written, times.collect::<Result<_>>()?))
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
