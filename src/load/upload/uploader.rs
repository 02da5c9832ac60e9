//! Queues each upload on a stream, and accounts for it when it has run. An upload is one copy and a launch
//! for each channel, or only a copy if it is a part of a compressed chunk.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::decode_kernel::{UploadAddresses, launch_decode};
use super::timing::{UploadTiming, timed};
use crate::decode::Tile;
use crate::device::{Event, Staging, StagingPool};
use crate::error::catch_panic;
use crate::load::file_read::FileRead;
use crate::load::metrics::{Counter, Counters};
use crate::load::tables::Tables;
use crate::{Device, Result, Stream};

/// Enough to overlap copies and kernels, and few enough not to share a hardware queue with the
/// caller's streams.
const GPU_STREAMS: usize = 4;
/// On a GPU, one upload in 17 is timed.
const TIMED_ONE_IN: usize = 17;

pub(in crate::load) struct Uploader {
    staging: Arc<StagingPool>,
    /// A stream is locked while an upload is queued on it, so that the upload's timers see nothing else.
    streams: Vec<Mutex<Stream>>,
    uploads_sent: AtomicUsize,
    /// `None` tells the completion thread to end.
    running_sender: Sender<Option<RunningUpload>>,
    running_receiver: Receiver<Option<RunningUpload>>,
    /// Whether a GPU reads staging. On the host back end the CPU does.
    pub is_gpu: bool,
    counters: Arc<Counters>,
}

/// An upload that is queued on a stream. It holds everything that the stream touches.
struct RunningUpload {
    staging: Staging,
    contents: Contents,
    done: Arc<dyn Event>,
    timing: UploadTiming,
    file_read: Arc<FileRead>,
}

enum Contents {
    /// Elements, which these tables decode into the load's target.
    Elements(Tables),
    /// A part of a compressed chunk, with what to call when it has arrived.
    Part(Box<dyn FnOnce() + Send>),
}

impl Uploader {
    pub fn new(
        device: &Device,
        staging: Arc<StagingPool>,
        threads: usize,
        counters: &Arc<Counters>,
    ) -> Result<Self> {
        // The host's streams are threads that decode, so there is one for each core.
        let stream_count = if device.is_host() { threads } else { GPU_STREAMS };
        let streams = (0..stream_count).map(|_| device.high_priority_stream().map(Mutex::new));
        let (running_sender, running_receiver) = crossbeam_channel::unbounded();
        Ok(Self {
            staging,
            streams: streams.collect::<Result<_>>()?,
            uploads_sent: AtomicUsize::new(0),
            running_sender,
            running_receiver,
            is_gpu: !device.is_host(),
            counters: Arc::clone(counters),
        })
    }

    pub fn staging_buffers(&self) -> usize {
        self.staging.count()
    }

    pub fn buffer_bytes(&self) -> usize {
        self.staging.capacity()
    }

    /// Waits for a staging buffer. The caller must hold no other, or all threads could wait for each other.
    pub fn take_staging(&self) -> Staging {
        let start = Instant::now();
        // Finish uploads here to free their buffers, because the completion thread may not be
        // scheduled while every core is busy.
        while self.staging.is_exhausted()
            && let Ok(Some(upload)) = self.running_receiver.try_recv()
        {
            self.finish(upload);
        }
        let staging = self.staging.take();
        self.counters.add_time(Counter::AwaitingStaging, start.elapsed());
        staging
    }

    /// Uploads the first `len` bytes of `staging`, and decodes the elements that `tiles` describe
    /// into the load's target. `len` is aligned, and the tables fit after it.
    pub fn send(
        &self,
        file_read: &Arc<FileRead>,
        mut staging: Staging,
        len: usize,
        tiles: Vec<Tile>,
    ) -> Result<()> {
        if tiles.is_empty() {
            return Ok(());
        }
        let request = &file_read.request;
        let tables = request.write_tables(staging.bytes(), len, tiles);
        let base = staging.device_address();
        let addresses = UploadAddresses {
            source: base..base + len,
            tables_base: base,
            findings: base + tables.findings.start,
        };
        // Only a narrower type or a valid range gives findings, so only then are they copied back.
        let mut decodings = request.channels.0.iter().map(|channel| &channel.decoding);
        let has_findings = decodings.any(|decoding| decoding.narrows() || decoding.has_range());
        let findings = if has_findings { tables.findings.clone() } else { 0..0 };

        // SAFETY: `RunningUpload` keeps the staging buffer and the load's target until `done` has fired,
        // and no other upload has these elements of the target.
        let (done, timing) = self.enqueue(|stream, is_timed| unsafe {
            let queue = stream.queue();
            let copy = timed(stream, is_timed, || staging.upload(0..tables.end, queue))?;
            let decode =
                timed(stream, is_timed, || launch_decode(queue, file_read, &tables, &addresses))?;
            staging.return_to_host(tables.end, findings, queue)?;
            Ok(UploadTiming { bytes: tables.end, copy, decode })
        })?;
        let contents = Contents::Elements(tables);
        let file_read = Arc::clone(file_read);
        self.track(RunningUpload { staging, contents, done, timing, file_read });
        Ok(())
    }

    /// Copies the first `len` bytes of `staging` to `address` on the device, and then calls
    /// `when_copied` on any thread. If the copy fails, the load fails instead.
    ///
    /// # Safety
    /// `when_copied` must keep those bytes of the device allocated, and nothing else may touch them.
    pub unsafe fn copy(
        &self,
        file_read: &Arc<FileRead>,
        staging: Staging,
        len: usize,
        address: usize,
        when_copied: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        let (done, timing) = self.enqueue(|stream, is_timed| {
            // SAFETY: `RunningUpload` keeps the staging buffer and `when_copied` until `done` has fired.
            let copy = || unsafe { stream.queue().copy(address, staging.host_address(), len) };
            Ok(UploadTiming { bytes: len, copy: timed(stream, is_timed, copy)?, decode: None })
        })?;
        let contents = Contents::Part(Box::new(when_copied));
        let file_read = Arc::clone(file_read);
        self.track(RunningUpload { staging, contents, done, timing, file_read });
        Ok(())
    }

    /// Runs `queue_work` with the next stream and with whether to time the work. Returns the event
    /// that follows the work.
    fn enqueue(
        &self,
        queue_work: impl FnOnce(&Stream, bool) -> Result<UploadTiming>,
    ) -> Result<(Arc<dyn Event>, UploadTiming)> {
        let number = self.uploads_sent.fetch_add(1, Ordering::Relaxed);
        let is_timed = !self.is_gpu || number.is_multiple_of(TIMED_ONE_IN);
        let start = Instant::now();
        let stream = self.streams[number % self.streams.len()].lock();
        let enqueue = || {
            let timing = queue_work(&stream, is_timed)?;
            Ok((stream.queue().record(false)?, timing))
        };
        // After a failure, the work that is already queued still uses the staging buffer.
        let queued = catch_panic("an upload", enqueue).inspect_err(|_| stream.queue().drain())?;
        drop(stream);
        self.counters.add_time(Counter::Launching, start.elapsed());
        Ok(queued)
    }

    fn track(&self, upload: RunningUpload) {
        self.counters.add(Counter::BytesUploaded, upload.timing.bytes);
        self.running_sender.send(Some(upload)).expect("the uploader holds the receiver");
    }

    /// The completion thread. Uploads end in about the order they began, so it waits for each in turn.
    pub fn serve_completions(&self) {
        while let Ok(Some(upload)) = self.running_receiver.recv() {
            self.finish(upload);
        }
    }

    /// Ends the completion thread once the uploads have run. No thread may take staging or send after this.
    pub fn close(&self) {
        self.running_sender.send(None).expect("the uploader holds the receiver");
    }

    fn finish(&self, upload: RunningUpload) {
        let RunningUpload { mut staging, contents, done, timing, file_read } = upload;
        let outcome = catch_panic("the completion thread", || {
            done.wait()?;
            let bus_rate = timing.add_to(&self.counters)?;
            match contents {
                Contents::Elements(tables) => {
                    file_read.count_decoded(&tables, &staging.bytes()[tables.findings.clone()]);
                }
                Contents::Part(when_copied) => {
                    self.counters.raise(Counter::BusRate, bus_rate);
                    when_copied();
                }
            }
            Ok(())
        });
        drop(staging);
        if let Err(error) = outcome {
            file_read.load().fail(error);
        }
    }
}
