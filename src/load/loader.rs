//! Builds the stages, runs their threads, and starts loads.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::admission::{AdmissionQueue, Limits};
use super::cpu::CpuStage;
use super::fetch::{FetchJob, FetchQueue, Fetcher, LocateJob, MetadataReader};
use super::gpu::{Arena, InflateQueue, InflateWorker};
use super::index_cache::IndexCache;
use super::locate::Locator;
use super::metrics::{Counter, Counters};
use super::progress::{Load, LoadRequest};
use super::requests::RequestPlanner;
use super::sizing::Sizing;
use super::upload::Uploader;
use super::workload::Workload;
use crate::device::{Cpus, StagingPool};
use crate::store::descriptors::{KeptFiles, max_open_files};
use crate::store::{CancelFlag, FetchWindow, Store};
use crate::{Device, Error, Result, Transfer};

/// The files that stay open between loads: in a pass, the one that is ending and the next. An idle buffer
/// keeps them too, so they are few.
const MAX_KEPT_OPEN: usize = 2;

/// The stages of a buffer's loads, with their threads. They serve any channels that their sizing covers.
/// Dropping it waits for work that has begun.
pub(crate) struct Loader {
    fetch_queue: Arc<FetchQueue>,
    cpu: Arc<CpuStage>,
    inflate_queue: Arc<InflateQueue>,
    arena: Option<Arc<Arena>>,
    uploader: Arc<Uploader>,
    fetch_threads: Vec<JoinHandle<()>>,
    decompress_threads: Vec<JoinHandle<()>>,
    /// At most one.
    completion_thread: Vec<JoinHandle<()>>,
    inflate_threads: Vec<JoinHandle<()>>,
}

impl Loader {
    /// If `store` is given, files are read through it rather than through the store of the scan.
    pub fn new(
        device: &Device,
        sizing: Sizing,
        transfer: Transfer,
        cpus: &Cpus,
        counters: &Arc<Counters>,
        store: Option<Arc<dyn Store>>,
    ) -> Result<Self> {
        let options = sizing.options;
        let staging =
            StagingPool::new(device, transfer, cpus, sizing.staging_buffers, sizing.buffer_bytes)?;
        counters.add(Counter::PinnedBytes, staging.pinned_bytes());
        counters.add(Counter::DeviceBytes, staging.device_bytes() + sizing.scratch_bytes());

        let max_open_files = max_open_files();
        let kept_open = MAX_KEPT_OPEN.min(max_open_files / 2);
        let kept_files = KeptFiles::new(kept_open, max_open_files);
        let host_limits = options.host_limits;
        let indexes = Arc::new(IndexCache::new(store, host_limits.index_bytes(), kept_files));
        let uploader = Arc::new(Uploader::new(device, staging, options.threads, counters)?);
        let arena = (sizing.arena_bytes > 0)
            .then(|| Arena::new(device, sizing.arena_bytes, options.threads, counters));
        // Looking a remote file's chunks up takes several round trips, and holds a thread throughout.
        let remote_threads = options.remote_requests.map_or(0, |requests| requests.div_ceil(4));
        let fetch_threads = options.reads.max(remote_threads);
        let mut loader = Self {
            fetch_queue: AdmissionQueue::new(Limits {
                threads: options.threads.max(remote_threads),
                max_threads: fetch_threads,
                open_files: max_open_files - kept_open,
                opens_early: options.remote_requests.is_some(),
                planned_chunks: host_limits.planned_chunks(),
                bytes_in_flight: sizing.max_bytes_in_flight(),
            }),
            cpu: Arc::new(CpuStage::new(&uploader, sizing, counters)),
            inflate_queue: Arc::default(),
            arena: arena.transpose()?,
            uploader,
            fetch_threads: Vec::new(),
            decompress_threads: Vec::new(),
            completion_thread: Vec::new(),
            inflate_threads: Vec::new(),
        };
        let fetcher = Arc::new(Fetcher {
            queue: Arc::clone(&loader.fetch_queue),
            indexes: Arc::clone(&indexes),
            uploader: Arc::clone(&loader.uploader),
            cpu: Arc::clone(&loader.cpu),
            inflate_queue: Arc::clone(&loader.inflate_queue),
            arena: loader.arena.clone(),
            sizing,
            counters: Arc::clone(counters),
            reading: Arc::default(),
        });
        let locator = Arc::new(Locator {
            indexes,
            fetcher: Arc::clone(&fetcher),
            metadata_reader: MetadataReader::new(),
            window: options
                .remote_requests
                .map(|requests| FetchWindow::new(requests, host_limits.prefetched_bytes() as u64)),
            workload: Workload::default(),
            sizing,
            counters: Arc::clone(counters),
        });

        // If a thread cannot start, dropping the loader ends the threads that have started.
        let uploader = Arc::clone(&loader.uploader);
        loader
            .completion_thread
            .push(spawn("ncfeed-complete", cpus, move || uploader.serve_completions())?);
        for _ in 0..sizing.scratch.workers {
            let worker = InflateWorker::new(device, sizing.scratch, transfer, counters)?;
            let fetcher = Arc::clone(&fetcher);
            let serve = move || {
                worker.serve(&fetcher.inflate_queue, |file_read, pieces| {
                    fetcher.submit_again_for_cpu(file_read, pieces);
                });
            };
            loader.inflate_threads.push(spawn("ncfeed-inflate", cpus, serve)?);
        }
        for _ in 0..options.threads {
            let cpu = Arc::clone(&loader.cpu);
            loader.decompress_threads.push(spawn("ncfeed-cpu", cpus, move || cpu.serve())?);
        }
        for thread_number in 0..fetch_threads {
            let locator = Arc::clone(&locator);
            let serve = move || serve_fetch_queue(&locator, thread_number);
            loader.fetch_threads.push(spawn("ncfeed-fetch", cpus, serve)?);
        }
        Ok(loader)
    }

    /// Starts a load and returns at once. `report` is called when nothing touches the target any
    /// more. The outcome is a success only if every element was written, or is in one of the
    /// request's bad frames.
    pub fn start(
        &self,
        planner: &RequestPlanner,
        request: LoadRequest,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> CancelFlag {
        let load = Load::new(&request, planner.elements(&request), report);
        for file_request in planner.file_requests(&request, &load) {
            self.fetch_queue.push_locate(LocateJob { request: file_request.into(), attempt: 1 });
        }
        load.cancel.clone()
    }
}

impl Drop for Loader {
    /// Each stage ends before the stages that it feeds.
    fn drop(&mut self) {
        let join = |threads: &mut Vec<JoinHandle<()>>| {
            threads.drain(..).for_each(|thread| drop(thread.join()));
        };
        self.fetch_queue.close();
        join(&mut self.fetch_threads);
        self.arena.iter().for_each(|arena| arena.close());
        self.cpu.close();
        join(&mut self.decompress_threads);
        self.uploader.close();
        join(&mut self.completion_thread);
        self.inflate_queue.close();
        join(&mut self.inflate_threads);
    }
}

/// A fetch thread. It both locates and fetches, because both wait for storage.
fn serve_fetch_queue(locator: &Locator, thread_number: usize) {
    const THREAD: &str = "a fetch thread";
    let fetcher = &locator.fetcher;
    while let Some((job, permit)) = fetcher.queue.pop(thread_number) {
        match job {
            FetchJob::Locate(job) => {
                Arc::clone(&job.request.load).run_job(THREAD, || locator.locate(job, permit));
            }
            FetchJob::Read(job) => {
                Arc::clone(job.file_read.load()).run_job(THREAD, || fetcher.fetch(job, permit));
            }
            FetchJob::Part(job) => {
                Arc::clone(job.file_read().load()).run_job(THREAD, || fetcher.fetch_part(job));
            }
        }
    }
}

fn spawn(name: &str, cpus: &Cpus, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let cpus = cpus.clone();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        cpus.restrict_this_thread();
        work();
    });
    thread.map_err(Error::thread_spawn_failed)
}
