//! The result of an operation that may still be running.

use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::device::{
    AsStream, Device, Event, EventState, Memory, OnFailure, Queue, ResourceKind, StreamRef, Timer,
    queue_of,
};

/// An operation on a stream, and its future result.
///
/// It owns the host memory that the operation uses, so safe code cannot touch that memory too early.
/// Dropping it does not wait and cancels nothing: the memory is freed once the operation has run.
/// Forgetting it leaks that memory.
pub struct Pending<T: 'static> {
    done: Arc<dyn Event>,
    device: Device,
    /// Produces the result, and owns the host memory until then. `None` once it has been called.
    finish: Option<Box<dyn FnOnce() -> T + Send + Sync>>,
    throughput_log: Option<ThroughputLog>,
}

impl<T> Pending<T> {
    /// Whether the operation has ended, so that [`Self::wait`] would return at once. It is also true
    /// if the device fails to answer, so that polling ends and `wait` reports the failure.
    pub fn is_done(&self) -> bool {
        self.done.query() != EventState::Pending
    }

    /// Sleeps until the operation has ended. It returns an error if the operation or earlier work on
    /// its stream failed. A host buffer is then freed, as it is if the operation cannot be queued.
    pub fn wait(mut self) -> Result<T> {
        self.done.wait()?;
        Ok(self.finish.take().expect("only this call takes the result")())
    }

    /// Holds back the work that is queued on `stream` from now on, until the operation has ended.
    ///
    /// A [`Stream`](crate::Stream) may belong to any device; a foreign stream must belong to the
    /// operation's device. The call blocks only if a GPU's stream is to wait for the host back end.
    pub fn wait_on(&self, stream: &impl AsStream) -> Result<()> {
        match stream.stream_ref() {
            StreamRef::Native(native) => native.queue().wait_for(&self.done, OnFailure::Propagate),
            StreamRef::Foreign(_) => {
                queue_of(&self.device, stream)?.wait_for(&self.done, OnFailure::Propagate)
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let owns_memory = self.finish.as_deref().is_some_and(|finish| size_of_val(finish) > 0);
        if (owns_memory || self.throughput_log.is_some()) && !self.done.has_fired() {
            let owned = (self.finish.take(), self.throughput_log.take());
            self.device.deferred_drops().drop_after(
                vec![Arc::clone(&self.done)],
                ResourceKind::Other,
                owned,
            );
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
    pub name: &'static str,
    pub bytes: usize,
    /// The device of the stream.
    pub device: Device,
    pub source: Option<&'a Memory>,
    pub target: Option<&'a mut Memory>,
}

impl Operation<'_> {
    /// Calls `enqueue` to put the operation on `queue`. `finish` is neither called nor dropped until
    /// the operation has ended.
    pub fn run<T>(
        self,
        queue: &dyn Queue,
        enqueue: impl FnOnce() -> Result<()>,
        finish: impl FnOnce() -> T + Send + Sync + 'static,
    ) -> Result<Pending<T>> {
        let Self { name, bytes, device, source, target } = self;
        let enqueue_timed = || -> Result<Option<Timer>> {
            let is_logged = log::log_enabled!(log::Level::Debug);
            let mut timer = is_logged.then(|| Timer::start_on(&device, queue)).transpose()?;
            enqueue()?;
            timer.as_mut().map_or(Ok(()), |timer| timer.lap_on(queue))?;
            Ok(timer)
        };
        let (timer, done) = Memory::loan(source.as_slice(), target, queue, enqueue_timed)?;
        let timer = timer.inspect_err(|_| queue.drain())?;
        let throughput_log =
            timer.map(|timer| ThroughputLog { name, bytes, device: device.clone(), timer });
        Ok(Pending { done, device, finish: Some(Box::new(finish)), throughput_log })
    }
}

/// Logs an operation's size and throughput when dropped, which is after the operation has ended.
struct ThroughputLog {
    name: &'static str,
    bytes: usize,
    device: Device,
    timer: Timer,
}

impl Drop for ThroughputLog {
    fn drop(&mut self) {
        let Self { name, bytes, device, timer } = self;
        if let Ok(laps) = timer.wait() {
            let elapsed = laps[0];
            let gb_per_s = *bytes as f64 / elapsed.as_nanos().max(1) as f64;
            log::debug!("{name} on {device}: {bytes} bytes in {elapsed:.1?}, {gb_per_s:.2} GB/s");
        }
    }
}
