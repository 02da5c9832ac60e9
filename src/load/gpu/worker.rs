//! An inflate worker: a thread, a stream and some scratch, which take uploads through launch after launch.
//!
//! One worker gathers uploads while the others run their kernels.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::jobs::Jobs;
use super::queue::{InflateQueue, PopOutcome};
use super::scratch::ScratchSize;
use super::upload::{CompressedUpload, Source};
use crate::device::{Event, HostMemory, Memory, Staging};
use crate::error::catch_panic;
use crate::layout::Piece;
use crate::load::file_read::FileRead;
use crate::load::metrics::{Counter, Counters};
use crate::load::upload::{UploadAddresses, UploadTiming, launch_decode, timed};
use crate::{Device, Result, Stream, Timer, Transfer};

/// A worker gathers for a third of the time that its last launch lasted, within these limits. This keeps
/// four workers evenly apart. Without it, three would launch with one chunk each, and all other chunks
/// would wait for those launches to end.
const MIN_GATHER_TIME: Duration = Duration::from_micros(500);
const MAX_GATHER_TIME: Duration = Duration::from_millis(2);
/// One launch in 5 is timed, with the copy and the decode kernel of its first upload.
const TIMED_ONE_IN: usize = 5;

pub(in crate::load) struct InflateWorker {
    /// Declared first, and so dropped first, so that its work has ended before the memory is freed.
    stream: Stream,
    scratch: Memory,
    /// The host's copy of the job table, with which scratch starts.
    job_table: HostMemory,
    size: ScratchSize,
    launches: usize,
    /// The uploads of the next launch.
    gathered: Vec<Gathered>,
    gather_time: Duration,
    /// The oldest first.
    copying: VecDeque<RunningCopy>,
    counters: Arc<Counters>,
}

/// A staging buffer whose copy may still be running.
struct RunningCopy {
    _staging: Staging,
    /// `None` until the copy has been queued.
    end: Option<Arc<dyn Event>>,
}

struct Gathered {
    upload: CompressedUpload,
    /// The upload's address in scratch.
    address: usize,
}

impl InflateWorker {
    pub fn new(
        device: &Device,
        size: ScratchSize,
        transfer: Transfer,
        counters: &Arc<Counters>,
    ) -> Result<Self> {
        let job_table = match transfer {
            Transfer::Pageable | Transfer::Unified => HostMemory::pageable(size.job_table_bytes()),
            _ => HostMemory::pinned_if_possible(device, size.job_table_bytes()),
        }?;
        if job_table.is_pinned() {
            counters.add(Counter::PinnedBytes, job_table.len());
        }
        Ok(Self {
            stream: device.high_priority_stream()?,
            scratch: Memory::new(device, size.job_table_bytes() + size.bytes)?,
            job_table,
            size,
            launches: 0,
            gathered: Vec::new(),
            gather_time: MIN_GATHER_TIME,
            copying: VecDeque::new(),
            counters: Arc::clone(counters),
        })
    }

    /// Runs until the queue is closed and empty.
    ///
    /// If the device refuses a chunk, `redo_on_cpu` gets all pieces of its upload. So a damaged file gives
    /// the same error whether the CPU or the GPU inflates it.
    pub fn serve(mut self, queue: &InflateQueue, redo_on_cpu: impl Fn(&Arc<FileRead>, Vec<Piece>)) {
        while let Some(turn) = queue.wait_for_turn() {
            let outcome = catch_panic("an inflate worker", || {
                let copy_timer = self.gather(queue, &redo_on_cpu)?;
                drop(turn);
                if !self.gathered.is_empty() {
                    let start = Instant::now();
                    let jobs = self.launch(copy_timer)?;
                    self.gather_time =
                        (start.elapsed() / 3).clamp(MIN_GATHER_TIME, MAX_GATHER_TIME);
                    self.report(&jobs, &redo_on_cpu);
                }
                Ok(())
            });
            if let Err(error) = outcome {
                // What was queued before the failure still uses the buffers and the targets.
                self.stream.queue().drain();
                self.copying.clear();
                for Gathered { upload, .. } in self.gathered.drain(..) {
                    upload.file_read.load().fail(error.clone());
                }
            }
        }
    }

    /// Takes uploads until scratch is full or the time is up, and queues their copies. If this launch is
    /// timed, it returns the first copy's timer.
    fn gather(
        &mut self,
        queue: &InflateQueue,
        redo_on_cpu: impl Fn(&Arc<FileRead>, Vec<Piece>),
    ) -> Result<Option<Timer>> {
        let deadline = Instant::now() + self.gather_time;
        let mut copy_timer = None;
        let mut chunks = 0;
        let mut used_bytes = 0;
        let mut table_bytes = 0;
        loop {
            let fits = |upload: &CompressedUpload| {
                chunks + upload.jobs.len() <= self.size.max_chunks()
                    && used_bytes + upload.inflated.end <= self.size.bytes
                    && table_bytes + upload.job_table_bytes() <= self.job_table.len()
            };
            // An upload that no worker takes would stay at the front of the queue for ever.
            let is_first = self.gathered.is_empty();
            match queue.pop_if(|upload| is_first || fits(upload)) {
                PopOutcome::Taken(upload) if upload.file_read.load().cancel.is_cancelled() => {}
                PopOutcome::Taken(upload) if !fits(&upload) => {
                    redo_on_cpu(&upload.file_read, upload.pieces)
                }
                PopOutcome::Taken(upload) => {
                    let address = self.scratch.address() + self.job_table.len() + used_bytes;
                    chunks += upload.jobs.len();
                    used_bytes += upload.inflated.end;
                    table_bytes += upload.job_table_bytes();
                    copy_timer = self.copy_to_scratch(upload, address)?.or(copy_timer);
                }
                PopOutcome::Empty => {
                    if Instant::now() >= deadline {
                        return Ok(copy_timer);
                    }
                    // The fetch threads may need these buffers for the uploads that are expected.
                    if !self.release_oldest_staging()? && !queue.wait_for_expected(deadline) {
                        return Ok(copy_timer);
                    }
                }
                PopOutcome::TooLarge => return Ok(copy_timer),
            }
        }
    }

    fn copy_to_scratch(
        &mut self,
        mut upload: CompressedUpload,
        address: usize,
    ) -> Result<Option<Timer>> {
        let is_first = self.gathered.is_empty();
        let (source, is_timed) = match &mut upload.source {
            Source::Staging(staging) => {
                let staging = staging.take().expect("an upload is copied once");
                let source = staging.host_address();
                self.copying.push_back(RunningCopy { _staging: staging, end: None });
                (source, is_first && self.is_launch_timed())
            }
            // The uploader has timed the copies of the chunk's parts.
            Source::Arena { tables, .. } => (tables.as_ptr() as usize, false),
        };
        let len = upload.tables.end;
        self.gathered.push(Gathered { upload, address });
        // SAFETY: the source stays in `copying` or `gathered` until the copy has ended, and that part of
        // scratch is this upload's alone.
        let copy = || unsafe { self.stream.queue().copy(address, source, len) };
        let timer = timed(&self.stream, is_timed, copy)?;
        if let Some(RunningCopy { end: end @ None, .. }) = self.copying.back_mut() {
            *end = Some(self.stream.queue().record(false)?);
        }
        Ok(timer)
    }

    /// Waits for the oldest copy, and gives back the buffers of all that have ended. Returns whether
    /// there was one. Waiting for all copies would leave the fetch threads without buffers meanwhile.
    fn release_oldest_staging(&mut self) -> Result<bool> {
        let Some(RunningCopy { end: Some(end), .. }) = self.copying.front() else {
            return Ok(false);
        };
        end.wait()?;
        self.copying.pop_front();
        let has_ended = |copy: &RunningCopy| copy.end.as_ref().is_some_and(|end| end.has_fired());
        while self.copying.front().is_some_and(has_ended) {
            self.copying.pop_front();
        }
        Ok(true)
    }

    fn is_launch_timed(&self) -> bool {
        self.launches.is_multiple_of(TIMED_ONE_IN)
    }

    /// Decompresses and decodes what was gathered, and waits until the job table has come back. Returns the
    /// jobs with which that table starts. The findings follow them.
    fn launch(&mut self, copy_timer: Option<Timer>) -> Result<Jobs> {
        let mut jobs = Jobs::default();
        for Gathered { upload, address } in &self.gathered {
            upload.add_jobs_to(&mut jobs, *address);
        }
        let findings_offset = jobs.bytes();
        let table_len =
            self.gathered.iter().map(|gathered| gathered.upload.job_table_bytes()).sum();
        let (job_bytes, findings) =
            self.job_table.bytes_mut()[..table_len].split_at_mut(findings_offset);
        let kernels = jobs.write(job_bytes, self.scratch.address());
        findings.fill(0);

        let queue = self.stream.queue();
        let table_on_host = self.job_table.address();
        let table_on_device = self.scratch.address();
        let is_timed = self.is_launch_timed();
        let mut decode_timer = None;
        // The findings in the job table come back in one copy, unlike those in each upload's tables.
        let mut findings_address = table_on_device + findings_offset;
        // SAFETY: this function waits below, or the caller drains the stream, before the job table, the
        // scratch or an upload's target is touched again. No other work has those elements of the target.
        let inflate_timer = unsafe {
            queue.copy(table_on_device, table_on_host, table_len)?;
            let decompress = || kernels.into_iter().try_for_each(|kernel| queue.launch(kernel));
            let inflate_timer = timed(&self.stream, is_timed, decompress)?;
            for (number, Gathered { upload, address }) in self.gathered.iter().enumerate() {
                let addresses = UploadAddresses {
                    source: address + upload.inflated.start..address + upload.inflated.end,
                    tables_base: *address,
                    findings: findings_address,
                };
                findings_address += upload.tables.findings.len();
                let launch = || launch_decode(queue, &upload.file_read, &upload.tables, &addresses);
                decode_timer =
                    timed(&self.stream, is_timed && number == 0, launch)?.or(decode_timer);
            }
            inflate_timer
        };
        // The buffers go back first, because a copy to pageable memory blocks until all has run.
        while self.release_oldest_staging()? {}
        let queue = self.stream.queue();
        // SAFETY: as above.
        unsafe { queue.copy(table_on_host, table_on_device, table_len)? };
        queue.record(false)?.wait()?;

        self.launches += 1;
        self.counters.add(Counter::InflateLaunches, 1);
        if let Some(inflate_timer) = inflate_timer {
            let bytes = self.gathered[0].upload.uploaded_bytes();
            let timing = UploadTiming { bytes, copy: copy_timer, decode: decode_timer };
            let bus_rate = timing.add_to(&self.counters)?;
            self.counters.raise(Counter::BusRate, bus_rate);
            self.counters.add_time(Counter::InflatingOnDevice, inflate_timer.wait()?[0]);
            self.counters.add(Counter::InflateLaunchesTimed, 1);
        }
        Ok(jobs)
    }

    /// Tells the loads what the launch has written. The elements of a refused upload stay unwritten.
    fn report(&mut self, jobs: &Jobs, redo_on_cpu: impl Fn(&Arc<FileRead>, Vec<Piece>)) {
        let mut finished = jobs.finished_in(self.job_table.bytes());
        let mut findings = &self.job_table.bytes()[jobs.bytes()..];
        for Gathered { upload, .. } in self.gathered.drain(..) {
            let findings_len = upload.tables.findings.len();
            let found = findings.split_off(..findings_len).expect("the table has all findings");
            self.counters.add(Counter::BytesUploaded, upload.tables.end);
            if let Err(cause) = finished.take(&upload.jobs) {
                let what = upload.file_read.request.describe();
                log::debug!("{what}: the device refused a chunk, {cause}");
                redo_on_cpu(&upload.file_read, upload.pieces);
                continue;
            }
            self.counters.add(Counter::ChunksDecoded, upload.jobs.len());
            self.counters.add(Counter::ChunksOnDevice, upload.jobs.len());
            upload.file_read.count_decoded(&upload.tables, found);
        }
    }
}
