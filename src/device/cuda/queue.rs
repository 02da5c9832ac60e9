//! CUDA streams and events.
//!
//! These use the driver directly: cust's streams always synchronise with the legacy default
//! stream and cannot wrap a foreign one, and its events hide their handles.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::context::Context;
use super::driver;
use super::status::check;
use crate::device::backend::{
    Event, EventState, Kernel, Location, OnFailure, Pass, Queue, QueueState,
};
use crate::error::catch_panic;
use crate::{Error, Result};

pub(super) struct CudaQueue {
    handle: usize,
    is_owned: bool,
    context: Arc<Context>,
}

impl CudaQueue {
    pub fn create(context: &Arc<Context>, is_high_priority: bool) -> Result<Self> {
        let _guard = context.enter()?;
        let flags = driver::STREAM_NON_BLOCKING;
        // A lower number is a higher priority, and the driver clamps to its range.
        let priority = if is_high_priority { -100 } else { 0 };
        let mut stream = ptr::null_mut();
        // SAFETY: `stream` is a place for the result.
        let status = unsafe { driver::cuStreamCreateWithPriority(&mut stream, flags, priority) };
        check("creating a stream", status)?;
        Ok(Self { handle: stream as usize, is_owned: true, context: Arc::clone(context) })
    }

    /// # Safety
    /// `handle` must be a live stream for as long as the result is used.
    pub unsafe fn borrow(context: &Arc<Context>, handle: usize) -> Result<Self> {
        let queue = Self { handle, is_owned: false, context: Arc::clone(context) };
        let mut owner = ptr::null_mut();
        // SAFETY: the stream is live, and `owner` is a place for the result.
        queue.run("inspecting a stream", |stream| unsafe {
            driver::cuStreamGetCtx(stream, &mut owner)
        })?;
        if owner != context.handle() {
            let message = "the stream does not belong to the primary context of the data's GPU";
            return Err(Error::InvalidArgument(message.into()));
        }
        Ok(queue)
    }

    /// Makes one driver call on the stream, with the context current.
    fn run(
        &self,
        operation: &'static str,
        call: impl FnOnce(driver::CUstream) -> driver::Status,
    ) -> Result<()> {
        let _guard = self.context.enter()?;
        check(operation, call(self.handle as driver::CUstream))
    }
}

type HostWork = Box<dyn FnOnce() + Send>;

unsafe extern "C" fn run_host_work(work: *mut c_void) {
    // SAFETY: `call` leaked this box for the driver to pass back once.
    let work = unsafe { Box::from_raw(work.cast::<HostWork>()) };
    let outcome = catch_panic("work on a CUDA stream", || {
        work();
        Ok(())
    });
    outcome.unwrap_or_else(|error| log::error!("{error}"));
}

impl Queue for CudaQueue {
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller keeps both ranges allocated until the copy has run.
        self.run("copying", |stream| unsafe {
            driver::cuMemcpyAsync(to as _, from as _, bytes, stream)
        })
    }

    unsafe fn prefetch(&self, address: usize, bytes: usize, to: Location) -> Result<()> {
        let to = match to {
            Location::Host => driver::DEVICE_CPU,
            Location::Device => self.context.device,
        };
        // SAFETY: the caller keeps the range allocated until it has moved.
        self.run("moving unified memory", |stream| unsafe {
            driver::cuMemPrefetchAsync(address as _, bytes, to, stream)
        })
    }

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()> {
        kernel.passes().into_iter().try_for_each(|Pass { name, thread_blocks, threads, number }| {
            let mut parameters = [kernel.args().as_ptr() as *mut c_void, &raw const number as _];
            let function = self.context.function(name);
            // SAFETY: each pass takes one struct, and perhaps the number. The driver copies them before it
            // returns. The caller is responsible for the memory that the struct names.
            self.run("launching a kernel", |stream| unsafe {
                driver::cuLaunchKernel(
                    function,
                    thread_blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    stream,
                    parameters.as_mut_ptr(),
                    ptr::null_mut(),
                )
            })
        })
    }

    fn call(&self, work: HostWork) -> Result<()> {
        // If this fails the box leaks: an error may belong to earlier work, with the call queued.
        let work = Box::into_raw(Box::new(work)).cast();
        // SAFETY: `run_host_work` takes exactly this kind of pointer.
        self.run("queueing host work", |stream| unsafe {
            driver::cuLaunchHostFunc(stream, run_host_work, work)
        })
    }

    fn wait_for(&self, event: &Arc<dyn Event>, on_failure: OnFailure) -> Result<()> {
        let Some(event) = (&**event as &dyn Any).downcast_ref::<CudaEvent>() else {
            return on_failure.apply(event.wait());
        };
        // SAFETY: both are live. The stream waits for this recording, whatever becomes of the event.
        self.run("making a stream wait", |stream| unsafe {
            driver::cuStreamWaitEvent(stream, event.raw(), 0)
        })
    }

    fn record(&self, timed: bool) -> Result<Arc<dyn Event>> {
        let event = CudaEvent::take(&self.context, timed)?;
        // SAFETY: the event and the stream are live, and of one context.
        self.run("recording an event", |stream| unsafe {
            driver::cuEventRecord(event.raw(), stream)
        })?;
        Ok(Arc::new(event))
    }

    fn drain(&self) {
        // SAFETY: the stream is live.
        drop(
            self.run("draining a stream", |stream| unsafe { driver::cuStreamSynchronize(stream) }),
        );
    }

    fn state(&self) -> QueueState {
        // SAFETY: the stream is live.
        let query = |_guard| unsafe { driver::cuStreamQuery(self.handle as _) };
        match self.context.enter().map(query) {
            Ok(driver::SUCCESS) => QueueState::Idle,
            Ok(driver::NOT_READY) => QueueState::Busy,
            _ => QueueState::Failed,
        }
    }

    fn is_captured(&self) -> bool {
        let mut state = 0;
        // SAFETY: the stream is live, and `state` is a place for the result.
        let query = |_guard| unsafe { driver::cuStreamIsCapturing(self.handle as _, &mut state) };
        // The legacy stream cannot be used while one that it would wait for is captured.
        self.context.enter().map(query).is_ok_and(|status| status == driver::CAPTURE_IMPLICIT)
            || state != 0
    }

    fn handle(&self) -> Option<usize> {
        Some(self.handle)
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if self.is_owned {
            self.drain();
            // SAFETY: created by `create`, and destroyed only here.
            let destroy = || unsafe { driver::cuStreamDestroy_v2(self.handle as _) };
            self.context.clean_up(|| check("destroying a stream", destroy()));
        }
    }
}

/// A `CUevent` that returns to the context's spare events when dropped. Recording it again replaces
/// its earlier state.
struct CudaEvent {
    handle: usize,
    timed: bool,
    context: Arc<Context>,
    /// Saves asking the driver again for each of the allocations that share the event. An event is recorded once.
    has_fired: AtomicBool,
}

impl CudaEvent {
    fn take(context: &Arc<Context>, timed: bool) -> Result<Self> {
        if let Some(handle) = context.spare_events.lock().of_kind(timed).pop() {
            return Ok(Self {
                handle,
                timed,
                context: Arc::clone(context),
                has_fired: AtomicBool::new(false),
            });
        }
        let _guard = context.enter()?;
        // A waiter sleeps rather than spins, because every core is needed for reading.
        let untimed = if timed { 0 } else { driver::EVENT_DISABLE_TIMING };
        let flags = driver::EVENT_BLOCKING_SYNC | untimed;
        let mut event = ptr::null_mut();
        // SAFETY: `event` is a place for the result.
        check("creating an event", unsafe { driver::cuEventCreate(&mut event, flags) })?;
        Ok(Self {
            handle: event as usize,
            timed,
            context: Arc::clone(context),
            has_fired: AtomicBool::new(false),
        })
    }

    fn raw(&self) -> driver::CUevent {
        self.handle as driver::CUevent
    }
}

impl Event for CudaEvent {
    fn query(&self) -> EventState {
        if self.has_fired.load(Ordering::Acquire) {
            return EventState::Fired;
        }
        // SAFETY: the event is live.
        let query = |_guard| unsafe { driver::cuEventQuery(self.raw()) };
        match self.context.enter().map(query) {
            Ok(driver::SUCCESS) => {
                self.has_fired.store(true, Ordering::Release);
                EventState::Fired
            }
            Ok(driver::NOT_READY) => EventState::Pending,
            _ => EventState::Unknown,
        }
    }

    fn wait(&self) -> Result<()> {
        let _guard = self.context.enter()?;
        // SAFETY: the event is live.
        let status = unsafe { driver::cuEventSynchronize(self.raw()) };
        if status != driver::SUCCESS {
            // The call itself may have failed, with the work still running. This wait covers that
            // case, and returns at once on a dead context.
            // SAFETY: the call has no preconditions.
            unsafe { driver::cuCtxSynchronize() };
        }
        check("work on the GPU", status)
    }

    fn elapsed_since(&self, earlier: &dyn Event) -> Duration {
        let mut milliseconds = 0.0;
        let earlier = (earlier as &dyn Any).downcast_ref::<Self>();
        if let (Some(earlier), Ok(_guard)) = (earlier, self.context.enter()) {
            // SAFETY: both events are live. On failure the time stays zero.
            unsafe { driver::cuEventElapsedTime(&mut milliseconds, earlier.raw(), self.raw()) };
        }
        Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default()
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        self.context.spare_events.lock().of_kind(self.timed).push(self.handle);
    }
}
