//! A host stream: one thread that runs its work in order.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::device::backend::{Event, EventState, Kernel, Location, OnFailure, Queue, QueueState};
use crate::error::catch_panic;
use crate::{Error, Result};

enum Command {
    Run(Box<dyn FnOnce() + Send>),
    Await(Arc<dyn Event>, OnFailure),
    Fire(HostEvent),
    Stop,
}

pub(super) struct HostQueue {
    commands: Sender<Command>,
    progress: Arc<Progress>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    /// The `Run` and `Await` commands that are queued or running.
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
}

impl HostQueue {
    pub fn new() -> Result<Self> {
        let (commands, queued) = unbounded();
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        let thread = thread::Builder::new().name("ncfeed-stream".into());
        let thread = thread
            .spawn(move || run_commands(&queued, &shared))
            .map_err(Error::thread_spawn_failed)?;
        Ok(Self { commands, progress, thread: Some(thread) })
    }

    fn send(&self, command: Command) -> Result<()> {
        let stream_ended =
            |_| Error::Device { operation: "queueing work", cause: "the stream has ended".into() };
        self.commands.send(command).map_err(stream_ended)
    }
}

/// As on a GPU, a failure sticks to the stream: every later event reports it.
fn run_commands(queued: &Receiver<Command>, progress: &Progress) {
    let mut status = Ok(());
    for command in queued {
        let outcome = match command {
            Command::Run(run) => catch_panic("work on a host stream", || {
                run();
                Ok(())
            }),
            Command::Await(event, on_failure) => on_failure.apply(event.wait()),
            Command::Fire(event) => {
                drop(event.0.set(Firing { time: Instant::now(), status: status.clone() }));
                continue;
            }
            Command::Stop => break,
        };
        progress.has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
        progress.unfinished.fetch_sub(1, Ordering::Release);
        status = status.and(outcome);
    }
}

impl Queue for HostQueue {
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps both ranges allocated and disjoint until the copy has run.
        let copy =
            move || unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) };
        self.call(Box::new(copy))
    }

    unsafe fn prefetch(&self, _address: usize, _bytes: usize, _to: Location) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()> {
        // SAFETY: the caller keeps the kernel's memory allocated until it has run.
        self.call(Box::new(move || unsafe { kernel.run_on_host() }))
    }

    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.progress.unfinished.fetch_add(1, Ordering::Relaxed);
        self.send(Command::Run(work))
    }

    fn wait_for(&self, event: &Arc<dyn Event>, on_failure: OnFailure) -> Result<()> {
        self.progress.unfinished.fetch_add(1, Ordering::Relaxed);
        self.send(Command::Await(Arc::clone(event), on_failure))
    }

    fn record(&self, _timed: bool) -> Result<Arc<dyn Event>> {
        let event = HostEvent::default();
        self.send(Command::Fire(event.clone()))?;
        Ok(Arc::new(event))
    }

    fn drain(&self) {
        drop(self.record(false).and_then(|event| event.wait()));
    }

    fn state(&self) -> QueueState {
        match self.progress.unfinished.load(Ordering::Acquire) {
            0 if self.progress.has_failed.load(Ordering::Relaxed) => QueueState::Failed,
            0 => QueueState::Idle,
            _ => QueueState::Busy,
        }
    }

    fn handle(&self) -> Option<usize> {
        None
    }
}

impl Drop for HostQueue {
    fn drop(&mut self) {
        drop(self.send(Command::Stop));
        // Work that holds the last clone of the device drops the stream on its own thread.
        if let Some(thread) =
            self.thread.take().filter(|handle| handle.thread().id() != thread::current().id())
        {
            drop(thread.join());
        }
    }
}

struct Firing {
    time: Instant,
    /// The stream's first failure before the event, if there was one.
    status: Result<()>,
}

#[derive(Clone, Default)]
struct HostEvent(Arc<OnceLock<Firing>>);

impl Event for HostEvent {
    fn query(&self) -> EventState {
        if self.0.get().is_some() { EventState::Fired } else { EventState::Pending }
    }

    fn wait(&self) -> Result<()> {
        self.0.wait().status.clone()
    }

    fn elapsed_since(&self, earlier: &dyn Event) -> Duration {
        let earlier = (earlier as &dyn Any).downcast_ref::<Self>();
        earlier.map_or(Duration::ZERO, |earlier| self.0.wait().time - earlier.0.wait().time)
    }
}
