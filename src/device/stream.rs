//! Streams: ours, which come from a pool, and the caller's.

use std::ffi::c_void;
use std::fmt;
use std::ops::Deref;

use parking_lot::Mutex;

use super::Device;
use super::backend::Queue;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Ordinary,
    /// Its kernels go ahead of those on ordinary ones.
    Urgent,
    /// The caller's, which is never pooled.
    Foreign,
}

/// Streams that nobody holds. Some may still be working.
#[derive(Default)]
pub(super) struct StreamPool(Mutex<Vec<(Kind, Box<dyn Queue>)>>);

/// A queue of work on a [`Device`]. It returns to the device's pool when dropped.
///
/// On a GPU it is a non-blocking CUDA stream; on the host it is a thread.
pub struct Stream {
    /// `None` only while dropping.
    queue: Option<Box<dyn Queue>>,
    kind: Kind,
    device: Device,
}

impl Stream {
    pub(super) fn take(device: &Device, kind: Kind) -> Result<Self> {
        let pooled = {
            let mut pool = device.0.streams.0.lock();
            let idle = pool.iter().position(|(own, queue)| *own == kind && queue.is_idle());
            idle.map(|at| pool.swap_remove(at).1)
        };
        let queue =
            pooled.map_or_else(|| device.backend().create_stream(kind == Kind::Urgent), Ok)?;
        Ok(Self { queue: Some(queue), kind, device: device.clone() })
    }

    /// Wraps a `CUstream` or `cudaStream_t` of `device`, for a [`Group`](crate::Group) or whatever
    /// else keeps a stream. It is neither pooled nor destroyed.
    ///
    /// # Safety
    /// `stream` must be null, for the legacy default stream, or stay alive until the result is
    /// dropped.
    pub unsafe fn from_raw(device: &Device, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the same contract.
        let queue = unsafe { device.backend().borrow_stream(stream as usize) }?;
        Ok(Self { queue: Some(queue), kind: Kind::Foreign, device: device.clone() })
    }

    /// The device that the stream belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs `work` on the CPU, in order with the stream's other work. This is how a kernel is
    /// launched on the host back end. On a GPU, `work` must not call CUDA, which
    /// rules out dropping a handle, an array or a buffer in it.
    pub fn call(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.queue().call(Box::new(work))
    }

    /// Sleeps until all queued work has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.queue().record(false)?.wait()
    }

    /// The `CUstream` to launch on, or `None` on the host.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        self.queue().handle().map(|handle| handle as *mut c_void)
    }

    pub(crate) fn queue(&self) -> &(dyn Queue + 'static) {
        self.queue.as_deref().expect("a stream has its queue until it is dropped")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let queue = self.queue.take().filter(|_| self.kind != Kind::Foreign);
        self.device.0.streams.0.lock().extend(queue.map(|queue| (self.kind, queue)));
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device)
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

pub(super) mod sealed {
    pub enum Named<'a> {
        Ours(&'a super::Stream),
        /// A `CUstream` that lives as long as the value which named it.
        Foreign(usize),
    }

    pub trait Sealed {
        fn named(&self) -> Named<'_>;
    }
}

use sealed::{Named, Sealed};

impl<T: Sealed> AsStream for T {}

impl Sealed for Stream {
    fn named(&self) -> Named<'_> {
        Named::Ours(self)
    }
}

impl Sealed for RawStream {
    fn named(&self) -> Named<'_> {
        Named::Foreign(self.0)
    }
}

/// The queue of one of our streams, or a foreign one for as long as it is borrowed.
pub(super) enum QueueRef<'a> {
    Ours(&'a (dyn Queue + 'static)),
    Foreign(Box<dyn Queue>),
}

impl Deref for QueueRef<'_> {
    type Target = dyn Queue;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Ours(queue) => *queue,
            Self::Foreign(queue) => &**queue,
        }
    }
}

/// The queue behind `stream`, which must belong to `device`.
pub(super) fn queue_of<'a>(device: &Device, stream: &'a impl AsStream) -> Result<QueueRef<'a>> {
    match stream.named() {
        Named::Ours(ours) if ours.device == *device => Ok(QueueRef::Ours(ours.queue())),
        Named::Ours(ours) => Err(Error::InvalidArgument(format!(
            "the data is on {device}, but the stream is on {}",
            ours.device
        ))),
        Named::Foreign(raw) => {
            // SAFETY: `stream` keeps the handle alive, and is borrowed for as long as the result.
            unsafe { device.backend().borrow_stream(raw) }.map(QueueRef::Foreign)
        }
    }
}
