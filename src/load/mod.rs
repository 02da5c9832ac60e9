//! Carries out a load: plans pieces, reads them into staging, uploads and decodes them.
//!
//! ```text
//! start ─▶ queue ─▶ reader: open and plan ─▶ queue ─┬▶ reader: fill a batch ─▶ stream ─▶ completion
//!                                                   └▶ reader: fill a parcel ─▶ line ─▶ wave
//! ```
//!
//! Every task, batch and parcel in flight holds its [`Load`], which reports when the last lets go.

#[cfg(feature = "testing")]
pub(crate) mod alone;
mod batch;
mod inflate;
mod kernel;
mod limit;
mod metrics;
mod progress;
mod queue;
mod reader;
#[cfg(feature = "testing")]
mod seam;
mod sizing;
mod tasks;
mod workload;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use self::batch::Launched;
pub use self::inflate::Inflate;
#[cfg(feature = "testing")]
pub use self::inflate::Status;
use self::inflate::{Line, Wave};
pub use self::limit::Stage;
pub use self::metrics::Metrics;
pub(crate) use self::metrics::{Counter, Counters};
pub(crate) use self::progress::{BadFrames, LoadRequest};
use self::progress::{Load, LoadedChannel, Share};
use self::queue::{Task, TaskQueue};
#[cfg(feature = "testing")]
pub use self::seam::{Read, Seam};
pub(crate) use self::sizing::{LoaderOptions, Sizing};
use self::workload::Workload;
use crate::dataset::ResolvedChannel;
use crate::device::{Cpus, StagingPool};
pub(crate) use crate::store::CancelFlag;
use crate::util::cores::CpuPermits;
use crate::{Device, Error, Result, Stream, Transfer};

/// Enough to overlap copies and kernels, and few enough not to share a hardware queue with the
/// caller's streams.
const GPU_STREAMS: usize = 4;

/// What the readers share.
struct Pipeline {
    queue: Arc<TaskQueue>,
    staging: Arc<StagingPool>,
    /// A stream is locked while a batch is queued on it, so that the batch's timer sees only it.
    streams: Vec<Mutex<Stream>>,
    batches: AtomicUsize,
    in_flight: Receiver<Launched>,
    /// One is held to inflate a chunk, so that spare readers do not take more.
    cores: CpuPermits,
    workload: Workload,
    line: Arc<Line>,
    /// Held by the wave that takes parcels from the line.
    gathering: Mutex<()>,
    /// Whether staging is read by a copy engine, rather than by the CPU.
    has_bus: bool,
    sizing: Sizing,
    counters: Arc<Counters>,
    #[cfg(feature = "testing")]
    seam: Option<Seam>,
}

/// The reader pool, its staging and its streams. Dropping it waits for work that has begun.
pub(crate) struct Loader {
    pipeline: Arc<Pipeline>,
    channels: Vec<Arc<LoadedChannel>>,
    readers: Vec<JoinHandle<()>>,
    /// The waves and the completion thread. They end once the readers have, and their work has run.
    finishers: Vec<JoinHandle<()>>,
}

impl Loader {
    pub fn new(
        device: &Device,
        channels: &[Arc<ResolvedChannel>],
        sizing: Sizing,
        transfer: Transfer,
        cpus: &Cpus,
        counters: &Arc<Counters>,
        #[cfg(feature = "testing")] seam: Option<Seam>,
    ) -> Result<Self> {
        let staging = StagingPool::new(device, transfer, cpus, sizing.buffers, sizing.capacity)?;
        counters.add(Counter::PinnedBytes, staging.pinned_bytes());
        counters.add(Counter::DeviceBytes, staging.device_bytes());
        let LoaderOptions { threads, reads, .. } = sizing.options;
        // On the host, streams do the decoding, so there are as many as readers.
        let streams = if device.is_host() { threads } else { GPU_STREAMS };
        let (launched, in_flight) = crossbeam_channel::unbounded();
        let pipeline = Pipeline {
            queue: Arc::new(TaskQueue::new(threads, reads)),
            staging,
            streams: (0..streams)
                .map(|_| device.urgent_stream().map(Mutex::new))
                .collect::<Result<_>>()?,
            batches: AtomicUsize::new(0),
            in_flight,
            cores: CpuPermits::new(threads),
            workload: Workload::default(),
            line: Arc::default(),
            gathering: Mutex::default(),
            has_bus: !device.is_host(),
            sizing,
            counters: Arc::clone(counters),
            #[cfg(feature = "testing")]
            seam,
        };
        let channels = channels
            .iter()
            .map(|channel| LoadedChannel::new(device, channel))
            .collect::<Result<_>>()?;
        let (pipeline, readers, finishers) = (Arc::new(pipeline), Vec::new(), Vec::new());
        let mut loader = Self { pipeline, channels, readers, finishers };
        // Declared later, so that on a failure it goes first and lets the completion thread end.
        let launched = launched;

        loader.finishers.push(loader.spawn("ncfeed-complete", cpus, batch::complete)?);
        for _ in 0..sizing.waves.count {
            let wave = Wave::new(device, sizing.waves, transfer)?;
            counters.add(Counter::PinnedBytes, wave.pinned_bytes());
            loader.finishers.push(loader.spawn("ncfeed-wave", cpus, |own| wave.serve(own))?);
        }
        counters.add(Counter::DeviceBytes, sizing.waves.device_bytes());
        for rank in 0..reads {
            let launched = launched.clone();
            let serve = move |pipeline: &Pipeline| reader::serve(pipeline, rank, &launched);
            loader.readers.push(loader.spawn("ncfeed-reader", cpus, serve)?);
        }
        Ok(loader)
    }

    fn spawn(
        &self,
        name: &str,
        cpus: &Cpus,
        work: impl FnOnce(&Pipeline) + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let (pipeline, cpus) = (Arc::clone(&self.pipeline), cpus.clone());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            cpus.enter();
            work(&pipeline)
        });
        thread.map_err(Error::no_thread)
    }

    /// Starts a load and returns at once. `report` is called when nothing touches the target any
    /// more, with success only if every element was written or is among the request's faults.
    pub fn start(
        &self,
        request: LoadRequest,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> CancelFlag {
        let (steps, offsets) = (request.steps.clone(), Arc::clone(&request.offsets));
        let channels = self.channels.iter().zip(offsets.iter());
        let channels = channels.filter_map(|(loaded, offset)| Some((loaded, (*offset)?)));
        let elements = channels
            .clone()
            .map(|(loaded, _)| (loaded.channel.frame_len() * steps.len()) as u64)
            .sum();
        let (load, cancel) = Load::new(request, elements, report);
        for (loaded, offset) in channels {
            for part in loaded.channel.file_selections(&steps) {
                let share =
                    Share { load: Arc::clone(&load), loaded: Arc::clone(loaded), offset, part };
                self.pipeline.queue.push([Task::Open(share)]);
            }
        }
        cancel
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.pipeline.queue.close();
        self.readers.drain(..).for_each(|thread| drop(thread.join()));
        self.pipeline.line.close();
        self.finishers.drain(..).for_each(|thread| drop(thread.join()));
    }
}
