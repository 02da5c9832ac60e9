//! The result of an operation that may still be running.

use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::device::{
    AsStream, Device, Event, EventState, Failure, Frees, Memory, Named, Queue, Timer, queue_of,
};

/// An operation on a stream, and what it will give.
///
/// It owns the host memory that the operation uses, so safe code cannot touch that too early.
/// Dropping it does not wait and cancels nothing: the memory is freed once the operation has run.
/// Forgetting it leaks that memory.
pub struct Pending<T: 'static> {
    done: Arc<dyn Event>,
    device: Device,
    /// Owns the host memory. `None` once it has been called.
    yields: Option<Box<dyn FnOnce() -> T + Send + Sync>>,
    report: Option<Report>,
}

impl<T> Pending<T> {
    /// Whether the operation has ended, so that [`Self::wait`] would return at once. It is also true
    /// if the device fails to answer, so that polling ends and `wait` reports the failure.
    pub fn is_done(&self) -> bool {
        self.done.query() != EventState::Pending
    }

    /// Sleeps until the operation has ended. It fails if that, or work before it, did; a host buffer
    /// is then freed, as it is when a call is refused.
    pub fn wait(mut self) -> Result<T> {
        self.done.wait()?;
        Ok(self.yields.take().expect("only this call takes the result")())
    }

    /// Holds back the work that is queued on `stream` from now on, until the operation has ended.
    ///
    /// A [`Stream`](crate::Stream) may be of any device, and a foreign one of the operation's. The
    /// caller waits only where a GPU's stream is to follow the host's.
    pub fn wait_on(&self, stream: &impl AsStream) -> Result<()> {
        match stream.named() {
            Named::Ours(ours) => ours.queue().wait_for(&self.done, Failure::Shared),
            Named::Foreign(_) => {
                queue_of(&self.device, stream)?.wait_for(&self.done, Failure::Shared)
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let owns_memory = self.yields.as_deref().is_some_and(|yields| size_of_val(yields) > 0);
        if (owns_memory || self.report.is_some()) && !self.done.has_fired() {
            let owned = (self.yields.take(), self.report.take());
            self.device.retired().drop_after(vec![Arc::clone(&self.done)], Frees::Other, owned);
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_done() { "done" } else { "running" };
        write!(f, "Pending({state} on {})", self.device)
    }
}

/// An operation that is about to be queued.
pub(super) struct Operation<'a> {
    pub what: &'static str,
    pub bytes: usize,
    /// That of the stream.
    pub device: Device,
    pub source: Option<&'a Memory>,
    pub target: Option<&'a mut Memory>,
}

impl Operation<'_> {
    /// Has `enqueue` put it on `queue`. `yields` is called or dropped only when it has ended.
    pub fn run<T>(
        self,
        queue: &dyn Queue,
        enqueue: impl FnOnce() -> Result<()>,
        yields: impl FnOnce() -> T + Send + Sync + 'static,
    ) -> Result<Pending<T>> {
        let timed = || {
            let is_logged = log::log_enabled!(log::Level::Debug);
            let mut timer = is_logged.then(|| Timer::start_on(&self.device, queue)).transpose()?;
            enqueue()?;
            timer.as_mut().map_or(Ok(()), |timer| timer.lap_on(queue))?;
            Ok(timer)
        };
        let (timer, done): (Result<_>, _) =
            Memory::loan(self.source.as_slice(), self.target, queue, timed)?;
        let (what, bytes, device) = (self.what, self.bytes, self.device);
        let timer = timer.inspect_err(|_| queue.drain())?;
        let report = timer.map(|timer| Report { what, bytes, device: device.clone(), timer });
        Ok(Pending { done, device, yields: Some(Box::new(yields)), report })
    }
}

/// Logs the size and the rate when dropped, which is after the operation has ended.
struct Report {
    what: &'static str,
    bytes: usize,
    device: Device,
    timer: Timer,
}

impl Drop for Report {
    fn drop(&mut self) {
        let Self { what, bytes, device, timer } = self;
        if let Ok(laps) = timer.wait() {
            let (took, rate) = (laps[0], *bytes as f64 / laps[0].as_nanos().max(1) as f64);
            log::debug!("{what} on {device}: {bytes} bytes in {took:.1?}, {rate:.2} GB/s");
        }
    }
}
