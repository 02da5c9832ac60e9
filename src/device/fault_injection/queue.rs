//! A stream that refuses calls, or breaks down, when it is told to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::fault::{DeviceFault, Fails};
use crate::device::backend::{Event, EventState, Failure, Kernel, Queue, Side, State};
use crate::{Error, Result};

pub(super) struct AilingQueue {
    inner: Box<dyn Queue>,
    fails: Fails,
    queries_fail: bool,
    is_broken: AtomicBool,
}

fn failure(operation: &'static str) -> Error {
    Error::Device { operation, cause: "a test asked for it".into() }
}

impl AilingQueue {
    pub fn new(inner: Box<dyn Queue>, fails: Fails, queries_fail: bool) -> Result<Self> {
        let queue = Self { inner, fails, queries_fail, is_broken: false.into() };
        queue.admit("creating a stream").map(|()| queue)
    }

    fn admit(&self, operation: &'static str) -> Result<()> {
        if (self.fails)(DeviceFault::Call) { Err(failure(operation)) } else { Ok(()) }
    }

    fn unless_lost(
        &self,
        operation: &'static str,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.admit(operation)?;
        self.is_broken.fetch_or((self.fails)(DeviceFault::Stream), Ordering::Relaxed);
        if self.is_broken.load(Ordering::Relaxed) { Ok(()) } else { work() }
    }
}

impl Queue for AilingQueue {
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the same contract.
        self.unless_lost("copying", || unsafe { self.inner.copy(to, from, bytes) })
    }

    unsafe fn prefetch(&self, address: usize, bytes: usize, to: Side) -> Result<()> {
        // SAFETY: the same contract.
        self.unless_lost("prefetching", || unsafe { self.inner.prefetch(address, bytes, to) })
    }

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()> {
        // SAFETY: the same contract.
        self.unless_lost("launching a kernel", || unsafe { self.inner.launch(kernel) })
    }

    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.inner.call(work)
    }

    fn record(&self, timed: bool) -> Result<Arc<dyn Event>> {
        self.admit("recording an event")?;
        let mut event = self.inner.record(timed)?;
        if self.queries_fail {
            event = Arc::new(UnqueryableEvent(event));
        }
        Ok(if self.is_broken.load(Ordering::Relaxed) { Arc::new(Failed(event)) } else { event })
    }

    fn wait_for(&self, event: &Arc<dyn Event>, failure: Failure) -> Result<()> {
        self.admit("making a stream wait")?;
        self.inner.wait_for(event, failure)
    }

    fn drain(&self) {
        self.inner.drain();
    }

    fn state(&self) -> State {
        match self.inner.state() {
            State::Idle if self.is_broken.load(Ordering::Relaxed) => State::Failed,
            state => state,
        }
    }

    fn handle(&self) -> Option<usize> {
        self.inner.handle()
    }
}

/// An event of a broken stream.
struct Failed(Arc<dyn Event>);

impl Event for Failed {
    fn query(&self) -> EventState {
        self.0.query()
    }

    fn wait(&self) -> Result<()> {
        self.0.wait().and(Err(failure("work on a stream")))
    }

    fn since(&self, _earlier: &dyn Event) -> Duration {
        Duration::ZERO
    }
}

/// An event that can be waited for, but whose queries fail.
struct UnqueryableEvent(Arc<dyn Event>);

impl Event for UnqueryableEvent {
    fn query(&self) -> EventState {
        EventState::Unknown
    }

    fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    fn since(&self, _earlier: &dyn Event) -> Duration {
        Duration::ZERO
    }
}
