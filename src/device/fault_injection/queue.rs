//! A stream that fails single calls, or breaks for good, when a test asks for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::fault::{DeviceFault, FaultPredicate};
use crate::device::backend::{Event, EventState, Kernel, Location, OnFailure, Queue, QueueState};
use crate::{Error, Result};

pub(super) struct FaultInjectingQueue {
    inner: Box<dyn Queue>,
    should_fail: FaultPredicate,
    queries_fail: bool,
    /// Set for good by the first [`DeviceFault::Stream`].
    is_broken: AtomicBool,
}

fn injected_error(operation: &'static str) -> Error {
    Error::Device { operation, cause: "a test asked for it".into() }
}

impl FaultInjectingQueue {
    pub fn new(
        inner: Box<dyn Queue>,
        should_fail: FaultPredicate,
        queries_fail: bool,
    ) -> Result<Self> {
        let queue = Self { inner, should_fail, queries_fail, is_broken: false.into() };
        queue.check_call("creating a stream").map(|()| queue)
    }

    fn check_call(&self, operation: &'static str) -> Result<()> {
        if (self.should_fail)(DeviceFault::Call) { Err(injected_error(operation)) } else { Ok(()) }
    }

    fn run_unless_broken(
        &self,
        operation: &'static str,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.check_call(operation)?;
        self.is_broken.fetch_or((self.should_fail)(DeviceFault::Stream), Ordering::Relaxed);
        if self.is_broken.load(Ordering::Relaxed) { Ok(()) } else { work() }
    }
}

impl Queue for FaultInjectingQueue {
    unsafe fn copy(&self, to: usize, budget: usize, bytes: usize) -> Result<()> {
        // SAFETY: the same contract.
        self.run_unless_broken("copying", || unsafe { self.inner.copy(to, budget, bytes) })
    }

    unsafe fn prefetch(&self, address: usize, bytes: usize, to: Location) -> Result<()> {
        // SAFETY: the same contract.
        self.run_unless_broken("prefetching", || unsafe { self.inner.prefetch(address, bytes, to) })
    }

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()> {
        // SAFETY: the same contract.
        self.run_unless_broken("launching a kernel", || unsafe { self.inner.launch(kernel) })
    }

    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.inner.call(work)
    }

    fn record(&self, timed: bool) -> Result<Arc<dyn Event>> {
        self.check_call("recording an event")?;
        let mut event = self.inner.record(timed)?;
        if self.queries_fail {
            event = Arc::new(UnqueryableEvent(event));
        }
        Ok(if self.is_broken.load(Ordering::Relaxed) {
            Arc::new(FailedEvent(event))
        } else {
            event
        })
    }

    fn wait_for(&self, event: &Arc<dyn Event>, on_failure: OnFailure) -> Result<()> {
        self.check_call("making a stream wait")?;
        self.inner.wait_for(event, on_failure)
    }

    fn drain(&self) {
        self.inner.drain();
    }

    fn state(&self) -> QueueState {
        match self.inner.state() {
            QueueState::Idle if self.is_broken.load(Ordering::Relaxed) => QueueState::Failed,
            state => state,
        }
    }

    fn handle(&self) -> Option<usize> {
        self.inner.handle()
    }
}

/// An event of a broken stream.
struct FailedEvent(Arc<dyn Event>);

impl Event for FailedEvent {
    fn query(&self) -> EventState {
        self.0.query()
    }

    fn wait(&self) -> Result<()> {
        self.0.wait().and(Err(injected_error("work on a stream")))
    }

    fn elapsed_since(&self, _earlier: &dyn Event) -> Duration {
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

    fn elapsed_since(&self, _earlier: &dyn Event) -> Duration {
        Duration::ZERO
    }
}
