//! Carries out a load: plans pieces, reads them into staging, uploads and decodes them.
//!
//! ```text
//! start ─▶ queue ─▶ reader: open and plan ─▶ queue ─▶ reader: fill a batch ─▶ stream ─▶ completion
//! ```
//!
//! Every task and every batch in flight holds its [`Load`], which reports when the last lets go.

mod batch;
mod kernel;
mod limit;
mod metrics;
mod progress;
mod queue;
mod reader;
#[cfg(feature = "testing")]
mod seam;
mod sizing;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::thread::{self, JoinHandle};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use self::batch::Launched;
pub use self::limit::Stage;
pub use self::metrics::Metrics;
pub(crate) use self::metrics::{Counter, Counters};
pub(crate) use self::progress::{Cancel, Faults, Request};
use self::progress::{Load, LoadedTrack, Share};
use self::queue::{Task, TaskQueue};
#[cfg(feature = "testing")]
pub use self::seam::{Read, Seam};
pub(crate) use self::sizing::Sizing;
use crate::dataset::Track;
use crate::device::{Cpus, StagingPool};
use crate::{Device, Error, Result, Stream, Transfer};

/// Enough to overlap copies and kernels, and few enough not to share a hardware queue with the
/// caller's streams.
const GPU_STREAMS: usize = 4;

/// What the readers share.
struct Pipeline {
    queue: TaskQueue,
    staging: Arc<StagingPool>,
    /// A stream is locked while a batch is queued on it, so that the batch's timer sees only it.
    streams: Vec<Mutex<Stream>>,
    batches: AtomicUsize,
    in_flight: Receiver<Launched>,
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
    tracks: Vec<Arc<LoadedTrack>>,
    /// The completion thread ends when the readers have, and their batches have run.
    threads: Vec<JoinHandle<()>>,
}

impl Loader {
    pub fn new(
        device: &Device,
        tracks: &[Arc<Track>],
        sizing: Sizing,
        transfer: Transfer,
        cpus: &Cpus,
        counters: &Arc<Counters>,
        #[cfg(feature = "testing")] seam: Option<Seam>,
    ) -> Result<Self> {
        let staging = StagingPool::new(device, transfer, cpus, sizing.buffers, sizing.capacity)?;
        counters.add(Counter::PinnedBytes, staging.pinned_bytes());
        counters.add(Counter::DeviceBytes, staging.device_bytes());
        // On the host, streams do the decoding, so there are as many as readers.
        let streams = if device.is_host() { sizing.threads } else { GPU_STREAMS };
        let (launched, in_flight) = crossbeam_channel::unbounded();
        let pipeline = Pipeline {
            queue: TaskQueue::new(2 * sizing.threads),
            staging,
            streams: (0..streams)
                .map(|_| device.urgent_stream().map(Mutex::new))
                .collect::<Result<_>>()?,
            batches: AtomicUsize::new(0),
            in_flight,
            has_bus: !device.is_host(),
            sizing,
            counters: Arc::clone(counters),
            #[cfg(feature = "testing")]
            seam,
        };
        let tracks =
            tracks.iter().map(|track| LoadedTrack::new(device, track)).collect::<Result<_>>()?;
        let mut loader = Self { pipeline: Arc::new(pipeline), tracks, threads: Vec::new() };

        loader.spawn("ncfeed-complete", cpus, batch::complete)?;
        for _ in 0..sizing.threads {
            let launched = launched.clone();
            loader
                .spawn("ncfeed-reader", cpus, move |pipeline| reader::serve(pipeline, &launched))?;
        }
        Ok(loader)
    }

    fn spawn(
        &mut self,
        name: &str,
        cpus: &Cpus,
        work: impl FnOnce(&Pipeline) + Send + 'static,
    ) -> Result<()> {
        let (pipeline, cpus) = (Arc::clone(&self.pipeline), cpus.clone());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            cpus.enter();
            work(&pipeline)
        });
        self.threads.push(thread.map_err(Error::no_thread)?);
        Ok(())
    }

    /// Starts a load and returns at once. `report` is called when nothing touches the target any
    /// more, with success only if every element was written or is among the request's faults.
    pub fn start(
        &self,
        request: Request,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> Cancel {
        let (steps, offsets) = (request.steps.clone(), Arc::clone(&request.offsets));
        let tracks = self.tracks.iter().zip(offsets.iter());
        let tracks = tracks.filter_map(|(loaded, offset)| Some((loaded, (*offset)?)));
        let elements =
            tracks.clone().map(|(loaded, _)| (loaded.track.frame_len() * steps.len()) as u64).sum();
        let (load, cancel) = Load::new(request, elements, report);
        for (loaded, offset) in tracks {
            for part in loaded.track.parts(&steps) {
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
        for thread in self.threads.drain(..) {
            drop(thread.join());
        }
    }
}
