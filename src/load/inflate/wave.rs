//! A wave: a thread, a stream and some scratch, which take parcels through one launch after another.
//!
//! ```text
//! scratch   | jobs | overflow flags | parcel | parcel | ... |
//! ```
//!
//! One wave gathers at a time, while the others run.

use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};

use super::kernel::{InflateKernel, Job, Status};
use super::parcel::Parcel;
use crate::device::{HostMemory, Memory, Staging, Timer};
use crate::error::catch_panic;
use crate::load::batch::ALIGNMENT;
use crate::load::kernel::DecodeKernel;
use crate::load::queue::Task;
use crate::load::{Counter, Pipeline};
use crate::{Device, Result, Stream, Transfer};

/// A launch lasts as long as its largest chunk takes. To gather for about a third of that keeps four
/// waves evenly apart; else three would leave with a chunk each, and all others wait for their return.
const LINGER_PER_MB: Duration = Duration::from_micros(500);
/// Small chunks are done so soon that they would else leave in waves too small to fill the GPU.
const LEAST_LINGER: Duration = Duration::from_micros(300);
/// The events of a timer slow a stream, so one wave in so many stands for all.
const TIMED_ONE_IN: usize = 5;

/// How many waves there are, and the bytes that each has for its parcels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Waves {
    pub count: usize,
    pub bytes: usize,
}

impl Waves {
    /// The most chunks in one.
    pub fn jobs(self) -> usize {
        (self.bytes >> 10).clamp(1, 8192)
    }

    fn table_bytes(self) -> usize {
        (self.jobs() * (size_of::<Job>() + size_of::<u32>())).next_multiple_of(ALIGNMENT)
    }

    /// So many that take `each` bytes of the device, their tables included.
    pub fn within(count: usize, each: usize) -> Self {
        Self { count, bytes: each.saturating_sub(Self { count, bytes: each }.table_bytes()) }
    }

    pub fn device_bytes(self) -> usize {
        self.count * (self.table_bytes() + self.bytes)
    }
}

pub(in crate::load) struct Wave {
    /// First, so that its work has ended before the memory goes.
    stream: Stream,
    scratch: Memory,
    /// The host's copy of the jobs and flags.
    tables: HostMemory,
    size: Waves,
    launches: usize,
    /// Each with its address in scratch.
    parcels: Vec<(Parcel, usize)>,
    /// Buffers whose copies may still be running.
    lent: Vec<Staging>,
}

impl Wave {
    pub fn new(device: &Device, size: Waves, transfer: Transfer) -> Result<Self> {
        let tables = match transfer {
            Transfer::Pageable | Transfer::Unified => HostMemory::pageable(size.table_bytes()),
            _ => HostMemory::pinned_if_possible(device, size.table_bytes()),
        };
        Ok(Self {
            stream: device.urgent_stream()?,
            scratch: Memory::new(device, size.table_bytes() + size.bytes)?,
            tables: tables?,
            size,
            launches: 0,
            parcels: Vec::new(),
            lent: Vec::new(),
        })
    }

    pub fn pinned_bytes(&self) -> usize {
        if self.tables.is_pinned() { self.tables.len() } else { 0 }
    }

    /// Runs until the line is closed and empty.
    pub fn serve(mut self, pipeline: &Pipeline) {
        loop {
            let turn = pipeline.gathering.lock();
            if !pipeline.line.wait() {
                return;
            }
            let outcome = catch_panic("a wave", || {
                let upload = self.gather(pipeline)?;
                drop(turn);
                self.run(pipeline, upload)
            });
            if let Err(error) = outcome {
                // What was queued before the failure still uses the buffers and the targets.
                self.stream.queue().drain();
                self.lent.clear();
                let parcels = self.parcels.drain(..);
                parcels.for_each(|(parcel, _)| parcel.opened.share.load.fail(error.clone()));
            }
        }
    }

    /// Takes parcels and queues their copies. If this wave is timed, it returns the first copy's timer.
    fn gather(&mut self, pipeline: &Pipeline) -> Result<Option<Timer>> {
        let (start, mut upload) = (Instant::now(), None);
        let (mut jobs, mut used, mut largest) = (0, 0, 0);
        loop {
            let fits = |parcel: &Parcel| {
                jobs + parcel.jobs.len() <= self.size.jobs()
                    && used + parcel.scratch_bytes <= self.size.bytes
            };
            match pipeline.line.pop(fits) {
                Ok(Some(parcel)) if parcel.opened.share.load.cancel.is_cancelled() => {}
                Ok(Some(parcel)) => {
                    let address = self.scratch.address() + self.tables.len() + used;
                    (jobs, used) = (jobs + parcel.jobs.len(), used + parcel.scratch_bytes);
                    largest = largest.max(parcel.largest_chunk);
                    let is_timed =
                        self.parcels.is_empty() && self.launches.is_multiple_of(TIMED_ONE_IN);
                    upload = self.upload(parcel, address, is_timed)?.or(upload);
                }
                Ok(None) => {
                    let linger = LINGER_PER_MB.mul_f64(largest as f64 / 1e6).max(LEAST_LINGER);
                    if start.elapsed() >= linger {
                        return Ok(upload);
                    }
                    // The readers may need these to fill what is promised.
                    self.stream.synchronize()?;
                    self.lent.clear();
                    if !pipeline.line.wait_until(start + linger) {
                        return Ok(upload);
                    }
                }
                Err(()) => return Ok(upload),
            }
        }
    }

    fn upload(&mut self, mut parcel: Parcel, to: usize, is_timed: bool) -> Result<Option<Timer>> {
        let (staging, bytes) = (parcel.staging.take(), parcel.staged_bytes);
        let from = staging.as_ref().expect("a parcel goes up once").on_host();
        self.lent.extend(staging);
        self.parcels.push((parcel, to));
        // SAFETY: the buffer stays in `lent` until the copy has ended, and that part of the scratch is
        // this parcel's alone.
        timed(&self.stream, is_timed, || unsafe { self.stream.queue().copy(to, from, bytes) })
    }

    /// Inflates and decodes what was gathered, waits, and settles with the loads.
    fn run(&mut self, pipeline: &Pipeline, upload: Option<Timer>) -> Result<()> {
        let Some((first, _)) = self.parcels.first() else { return Ok(()) };
        let (counters, queue, is_timed) =
            (&pipeline.counters, self.stream.queue(), upload.is_some());
        let count: usize = self.parcels.iter().map(|(parcel, _)| parcel.jobs.len()).sum();
        let flags_at = count * size_of::<Job>();
        let table_bytes = flags_at + self.parcels.len() * size_of::<u32>();
        let (jobs, flags) = self.tables.bytes_mut()[..table_bytes].split_at_mut(flags_at);
        let placed = self
            .parcels
            .iter()
            .flat_map(|(parcel, at)| parcel.jobs.iter().map(|job| job.moved(*at)));
        cast_slice_mut(jobs).iter_mut().zip(placed).for_each(|(slot, job)| *slot = job);
        flags.fill(0);

        let (on_host, on_device) = (self.tables.address(), self.scratch.address());
        let uploaded = queue.record(false)?;
        let mut decode = None;
        // SAFETY: this waits below, or the caller drains, before the tables, the scratch or a parcel
        // with its load's target is touched again. No other work has those elements of the target.
        let inflate = unsafe {
            queue.copy(on_device, on_host, table_bytes)?;
            let kernel = InflateKernel { jobs: on_device as u64, count: count as u32 };
            let inflate = timed(&self.stream, is_timed, || queue.launch(Box::new(kernel)))?;
            for (number, (parcel, base)) in self.parcels.iter().enumerate() {
                let flag = on_device + flags_at + number * size_of::<u32>();
                let kernel = DecodeKernel::new(&parcel.opened, &parcel.tables, *base, flag);
                let launch = || queue.launch(Box::new(kernel));
                decode = timed(&self.stream, is_timed && number == 0, launch)?.or(decode);
            }
            inflate
        };
        // The buffers go back first: a copy to pageable memory keeps this thread until all has run.
        uploaded.wait()?;
        self.lent.clear();
        // SAFETY: as above.
        unsafe { queue.copy(on_host, on_device, table_bytes)? };
        queue.record(false)?.wait()?;

        self.launches += 1;
        counters.add(Counter::Waves, 1);
        if let (Some(upload), Some(inflate), Some(decode)) = (upload, inflate, decode) {
            let upload = upload.wait()?[0];
            counters.add_time(Counter::Uploading, upload);
            counters
                .raise(Counter::BusRate, (first.staged_bytes as f64 / upload.as_secs_f64()) as u64);
            counters.add_time(Counter::Decoding, decode.wait()?[0]);
            counters.add(Counter::BytesTimed, first.staged_bytes);
            counters.add_time(Counter::InflatingOnDevice, inflate.wait()?[0]);
            counters.add(Counter::WavesTimed, 1);
        }
        let (jobs, flags) = self.tables.bytes()[..table_bytes].split_at(flags_at);
        let mut jobs: &[Job] = cast_slice(jobs);
        for ((parcel, _), &flag) in self.parcels.drain(..).zip(cast_slice::<_, u32>(flags)) {
            let own = jobs.split_off(..parcel.jobs.len()).expect("each parcel's jobs are there");
            settle(pipeline, parcel, own, flag != 0);
        }
        Ok(())
    }
}

fn timed(
    stream: &Stream,
    is_timed: bool,
    work: impl FnOnce() -> Result<()>,
) -> Result<Option<Timer>> {
    let mut timer = is_timed.then(|| Timer::start(stream.device(), stream)).transpose()?;
    work()?;
    timer.as_mut().map_or(Ok(()), |timer| timer.lap(stream))?;
    Ok(timer)
}

/// A parcel with a refused chunk is read again for the CPU, so that a damaged file has one verdict and
/// one message. Its elements stay unwritten until then.
fn settle(pipeline: &Pipeline, parcel: Parcel, jobs: &[Job], has_overflowed: bool) {
    let (counters, share) = (&pipeline.counters, &parcel.opened.share);
    counters.add(Counter::BytesUploaded, parcel.staged_bytes);
    if let Some(job) = jobs.iter().find(|job| job.status != Status::Inflated as u32) {
        log::debug!("{}: the device refused a chunk, with status {}", share.describe(), job.status);
        return pipeline.queue.push([Task::read(&parcel.opened, parcel.pieces)]);
    }
    if has_overflowed {
        share.warn_of_overflow();
    }
    counters.add(Counter::ChunksDecoded, jobs.len());
    counters.add(Counter::ChunksOnDevice, jobs.len());
    share.load.wrote(parcel.elements);
}
