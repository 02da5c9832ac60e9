//! Streams: native ones, which come from the device's pool, and foreign ones, which the caller owns.

use std::ffi::c_void;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::Device;
use super::backend::Queue;
use super::stream_pool::StreamKind;
use crate::{Error, Result};

impl Device {
    /// A high-priority stream for internal use: its kernels are scheduled before the caller's.
    pub(crate) fn high_priority_stream(&self) -> Result<Stream> {
        Stream::for_internal_use(self, StreamKind::HighPriority)
    }

    /// A stream for one copy that the caller waits for.
    pub(crate) fn copy_stream(&self) -> Result<Stream> {
        Stream::for_internal_use(self, StreamKind::Normal)
    }

    /// Fails if this device's memory cannot be lent to `stream`.
    pub(crate) fn check_stream(&self, stream: &Stream) -> Result<()> {
        queue_of(self, stream).map(drop)
    }
}

/// A queue of work on a [`Device`]. Clones are the same stream, which returns to the device's pool
/// when the last is dropped.
///
/// On a GPU it is a non-blocking CUDA stream; on the host it is a thread.
#[derive(Clone)]
pub struct Stream(Arc<StreamInner>);

struct StreamInner {
    /// `None` only while dropping.
    queue: Option<Box<dyn Queue>>,
    kind: StreamKind,
    returns_to_pool: bool,
    device: Device,
}

impl Stream {
    fn new(
        device: &Device,
        kind: StreamKind,
        queue: Box<dyn Queue>,
        returns_to_pool: bool,
    ) -> Self {
        let device = device.clone();
        Self(Arc::new(StreamInner { queue: Some(queue), kind, returns_to_pool, device }))
    }

    pub(super) fn from_pool(device: &Device, kind: StreamKind) -> Result<Self> {
        let queue = match device.0.stream_pool.take(kind) {
            Some(queue) => queue,
            None => device.backend().create_stream(kind == StreamKind::HighPriority)?,
        };
        Ok(Self::new(device, kind, queue, true))
    }

    /// As [`Self::from_pool`], but adds no thread to the host's pool. Every array keeps its device's
    /// pool alive, so such a thread would outlive the frames or the buffer that needed it.
    fn for_internal_use(device: &Device, kind: StreamKind) -> Result<Self> {
        if !device.backend().is_host() {
            return Self::from_pool(device, kind);
        }
        if let Some(queue) = device.0.stream_pool.take(kind) {
            return Ok(Self::new(device, kind, queue, true));
        }
        let queue = device.backend().create_stream(kind == StreamKind::HighPriority)?;
        Ok(Self::new(device, kind, queue, false))
    }

    /// Wraps a `CUstream` or `cudaStream_t` of `device`, for an API that stores a stream, such as
    /// [`Group`](crate::Group). The stream is neither pooled nor destroyed.
    ///
    /// # Safety
    /// `stream` must be null, for the legacy default stream, or stay alive until the result and its
    /// clones are dropped.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the same contract.
        let queue = unsafe { device.backend().borrow_stream(stream as usize) }?;
        Ok(Self::new(device, StreamKind::Foreign, queue, false))
    }

    /// The device that the stream belongs to.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Runs `work` on the CPU, in order with the stream's other work. This is how a kernel is
    /// launched on the host back end. On a GPU, `work` must not call CUDA, which
    /// rules out dropping a handle, an array or a buffer in it.
    pub fn call(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.queue().call(Box::new(work))
    }

    /// Sleeps until all queued work has ended. An error means that some of it may have failed.
    pub fn synchronize(&self) -> Result<()> {
        // Callers free what the work uses, even after an error.
        self.queue().record(false).inspect_err(|_| self.queue().drain())?.wait()
    }

    /// The `CUstream` to launch on, or `None` on the host.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        self.queue().handle().map(|handle| handle as *mut c_void)
    }

    /// Whether both refer to the same queue.
    pub(crate) fn is_same_queue(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.as_raw().is_some_and(|raw| other.as_raw() == Some(raw))
    }

    pub(crate) fn queue(&self) -> &(dyn Queue + 'static) {
        self.0.queue.as_deref().expect("a stream has its queue until it is dropped")
    }
}

impl Drop for StreamInner {
    fn drop(&mut self) {
        if let Some(queue) = self.queue.take().filter(|_| self.returns_to_pool) {
            self.device.0.stream_pool.put(self.kind, queue);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device())
    }
}

/// A `CUstream` or `cudaStream_t` that something else owns.
#[derive(Debug, Clone, Copy)]
pub struct RawStream(usize);

impl RawStream {
    /// Null stands for the legacy default stream.
    ///
    /// # Safety
    /// `stream` must be null or a CUDA stream that stays alive while this value is in use.
    pub unsafe fn new(stream: *mut c_void) -> Self {
        Self(stream as usize)
    }
}

/// A stream that can use a frame: a [`Stream`], a [`RawStream`], or a `cust::stream::Stream`.
pub trait AsStream: sealed::Sealed {}

// The public API spells the path `device::stream::sealed`, so this module stays here.
pub(super) mod sealed {
    pub enum StreamRef<'a> {
        Native(&'a super::Stream),
        /// A `CUstream` that lives as long as the value that it came from.
        Foreign(usize),
    }

    pub trait Sealed {
        fn stream_ref(&self) -> StreamRef<'_>;
    }
}

use sealed::{Sealed, StreamRef};

impl<T: Sealed> AsStream for T {}

impl Sealed for Stream {
    fn stream_ref(&self) -> StreamRef<'_> {
        StreamRef::Native(self)
    }
}

impl Sealed for RawStream {
    fn stream_ref(&self) -> StreamRef<'_> {
        StreamRef::Foreign(self.0)
    }
}

/// The queue of a native stream, or that of a foreign stream for as long as it is borrowed.
pub(crate) enum QueueRef<'a> {
    Native(&'a (dyn Queue + 'static)),
    Foreign(Box<dyn Queue>),
}

impl Deref for QueueRef<'_> {
    type Target = dyn Queue;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Native(queue) => *queue,
            Self::Foreign(queue) => &**queue,
        }
    }
}

/// The queue behind `stream`, which must belong to `device`.
pub(crate) fn queue_of<'a>(device: &Device, stream: &'a impl AsStream) -> Result<QueueRef<'a>> {
    let queue = match stream.stream_ref() {
        StreamRef::Native(native) if native.device() == device => {
            Ok(QueueRef::Native(native.queue()))
        }
        StreamRef::Native(native) => Err(Error::InvalidArgument(format!(
            "the data is on {device}, but the stream is on {}",
            native.device()
        ))),
        StreamRef::Foreign(raw) => {
            // SAFETY: `stream` keeps the handle alive, and is borrowed for as long as the result.
            unsafe { device.backend().borrow_stream(raw) }.map(QueueRef::Foreign)
        }
    }?;
    if queue.is_captured() {
        let message = "the stream is being captured into a graph, whose replays would read memory that \
                     has been reused; copy into memory of your own before each replay";
        return Err(Error::InvalidArgument(message.into()));
    }
    Ok(queue)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::device::FaultInjectingBackend;

    #[test]
    fn synchronize_waits_even_where_no_event_can_be_recorded() {
        let is_failing = Arc::new(AtomicBool::new(false));
        let (report_failure, failure_reported) = std::sync::mpsc::channel();
        let should_fail = {
            let is_failing = Arc::clone(&is_failing);
            move |_| is_failing.load(Ordering::Relaxed) && report_failure.send(()).is_ok()
        };
        let stream = FaultInjectingBackend::default().failing(should_fail).open().stream().unwrap();
        let has_run = Arc::new(AtomicBool::new(false));
        let work = {
            let has_run = Arc::clone(&has_run);
            move || {
                failure_reported.recv().unwrap();
                std::thread::sleep(std::time::Duration::from_millis(20));
                has_run.store(true, Ordering::Relaxed);
            }
        };
        stream.call(work).unwrap();
        is_failing.store(true, Ordering::Relaxed);
        assert!(stream.synchronize().is_err() && has_run.load(Ordering::Relaxed));
    }

    #[test]
    fn streams_that_have_failed_leave_the_pool() {
        let device = Device::host();
        for _ in 0..3 {
            let stream = device.stream().unwrap();
            stream.synchronize().unwrap();
            stream.call(|| panic!("the test asked for it")).unwrap();
            stream.synchronize().unwrap_err();
        }
        assert_eq!(device.0.stream_pool.len(), 1);
    }
}
