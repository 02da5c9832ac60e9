//! Streams: ours, which come from a pool, and the caller's.

use std::ffi::c_void;
use std::fmt;

use parking_lot::Mutex;

use super::Device;
use super::backend::Queue;
use crate::{Error, Result};

/// Streams that nobody holds, each with whether it is urgent. Some may still be working.
#[derive(Default)]
pub(super) struct StreamPool(Mutex<Vec<(bool, Box<dyn Queue>)>>);

/// A queue of work on a [`Device`]. It returns to the device's pool when dropped.
///
/// On a GPU it is a non-blocking CUDA stream; on the host it is a thread.
pub struct Stream {
    /// `None` only while dropping.
    queue: Option<Box<dyn Queue>>,
    urgent: bool,
    device: Device,
}

impl Stream {
    pub(super) fn take(device: &Device, urgent: bool) -> Result<Self> {
        let pooled = {
            let mut pool = device.0.streams.0.lock();
            let idle = pool.iter().position(|(kind, queue)| *kind == urgent && queue.is_idle());
            idle.map(|at| pool.swap_remove(at).1)
        };
        let queue = pooled.map_or_else(|| device.backend().create_stream(urgent), Ok)?;
        Ok(Self { queue: Some(queue), urgent, device: device.clone() })
    }

    /// The device that the stream belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs `work` on the CPU, in order with the stream's other work. This is how a kernel is
    /// launched on the host back end. On a GPU, `work` must not call CUDA, which
    /// rules out dropping a handle, an axis or a buffer in it.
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

    pub(crate) fn queue(&self) -> &dyn Queue {
        self.queue.as_deref().expect("a stream has its queue until it is dropped")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.device.0.streams.0.lock().extend(self.queue.take().map(|queue| (self.urgent, queue)));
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

/// Calls `work` with the queue behind `stream`, which must belong to `device`.
pub(super) fn with_queue<R>(
    device: &Device,
    stream: &impl AsStream,
    work: impl FnOnce(&dyn Queue) -> Result<R>,
) -> Result<R> {
    match stream.named() {
        Named::Ours(ours) if ours.device.backend().ordinal() == device.backend().ordinal() => {
            work(ours.queue())
        }
        Named::Ours(ours) => Err(Error::InvalidArgument(format!(
            "the data is on {device}, but the stream is on {}",
            ours.device
        ))),
        // SAFETY: `stream` keeps the handle alive, and is borrowed until `work` has returned.
        Named::Foreign(handle) => work(&*unsafe { device.backend().borrow_stream(handle) }?),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::thread::{self, ThreadId};

    use super::*;

    fn thread_of(stream: &Stream) -> ThreadId {
        let (send, receive) = channel();
        stream.call(move || send.send(thread::current().id()).unwrap()).unwrap();
        stream.synchronize().unwrap();
        receive.recv().unwrap()
    }

    #[test]
    fn pool_reuses_only_streams_whose_work_has_finished() {
        let device = Device::host();
        let first = thread_of(&device.stream().unwrap());
        let busy = device.stream().unwrap();
        assert_eq!(thread_of(&busy), first);

        let (release, held) = channel::<()>();
        busy.call(move || held.recv().unwrap_or(())).unwrap();
        drop(busy);
        assert_ne!(thread_of(&device.stream().unwrap()), first);
        drop(release);
    }
}
