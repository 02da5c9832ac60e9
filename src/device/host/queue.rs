//! A host stream: one thread that runs its work in order.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::device::backend::{Event, EventState, Failure, Kernel, Queue, Side, State};
use crate::error::catch_panic;
use crate::{Error, Result};

enum Work {
    Run(Box<dyn FnOnce() + Send>),
    Await(Arc<dyn Event>, Failure),
    Fire(HostEvent),
    Stop,
}

pub(super) struct HostQueue {
    work: Sender<Work>,
    progress: Arc<Progress>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    /// Runs and waits that are queued or running.
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
}

impl HostQueue {
    pub fn new() -> Result<Self> {
        let (work, queued) = unbounded();
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let thread = thread::Builder::new().name("ncfeed-stream".into());
        let thread = thread.spawn(move || serve(&queued, &shared)).map_err(Error::no_thread)?;
        Ok(Self { work, progress, thread: Some(thread) })
    }

    fn send(&self, work: Work) -> Result<()> {
        let cause =
            |_| Error::Device { operation: "queueing work", cause: "the stream has ended".into() };
        self.work.send(work).map_err(cause)
    }
}

/// As on a GPU, a failure sticks to the stream: every later event reports it.
fn serve(queued: &Receiver<Work>, progress: &Progress) {
    let mut health = Ok(());
    for work in queued {
        let outcome = match work {
            Work::Run(run) => catch_panic("work on a host stream", || {
                run();
                Ok(())
            }),
            Work::Await(event, failure) => failure.of(event.wait()),
            Work::Fire(event) => {
                drop(event.0.set((Instant::now(), health.clone())));
                continue;
            }
            Work::Stop => break,
        };
        progress.has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
        progress.unfinished.fetch_sub(1, Ordering::Release);
        health = health.and(outcome);
    }
}

impl Queue for HostQueue {
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps both ranges allocated, and apart, until the copy has run.
        let copy =
            move || unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) };
        self.call(Box::new(copy))
    }

    unsafe fn prefetch(&self, _address: usize, _bytes: usize, _to: Side) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()> {
        // SAFETY: the caller keeps the kernel's memory allocated until it has run.
        self.call(Box::new(move || unsafe { kernel.run_on_host() }))
    }

    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.progress.unfinished.fetch_add(1, Ordering::Relaxed);
        self.send(Work::Run(work))
    }

    fn wait_for(&self, event: &Arc<dyn Event>, failure: Failure) -> Result<()> {
        self.progress.unfinished.fetch_add(1, Ordering::Relaxed);
        self.send(Work::Await(Arc::clone(event), failure))
    }

    fn record(&self, _timed: bool) -> Result<Arc<dyn Event>> {
        let event = HostEvent::default();
        self.send(Work::Fire(event.clone()))?;
        Ok(Arc::new(event))
    }

    fn drain(&self) {
        drop(self.record(false).and_then(|event| event.wait()));
    }

    fn state(&self) -> State {
        match self.progress.unfinished.load(Ordering::Acquire) {
            0 if self.progress.has_failed.load(Ordering::Relaxed) => State::Failed,
            0 => State::Idle,
            _ => State::Busy,
        }
    }

    fn handle(&self) -> Option<usize> {
        None
    }
}

impl Drop for HostQueue {
    fn drop(&mut self) {
        drop(self.send(Work::Stop));
        // Work that holds the last clone of the device drops the stream on its own thread.
        if let Some(thread) =
            self.thread.take().filter(|t| t.thread().id() != thread::current().id())
        {
            drop(thread.join());
        }
    }
}

/// When the event fired, and how the stream was faring.
#[derive(Clone, Default)]
struct HostEvent(Arc<OnceLock<(Instant, Result<()>)>>);

impl Event for HostEvent {
    fn query(&self) -> EventState {
        if self.0.get().is_some() { EventState::Fired } else { EventState::Pending }
    }

    fn wait(&self) -> Result<()> {
        self.0.wait().1.clone()
    }

    fn since(&self, earlier: &dyn Event) -> Duration {
        let earlier = (earlier as &dyn Any).downcast_ref::<Self>();
        earlier.map_or(Duration::ZERO, |earlier| self.0.wait().0 - earlier.0.wait().0)
    }
}
