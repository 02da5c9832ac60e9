//! Device memory that knows which streams still read it, and host memory for copies.

use std::marker::PhantomData;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::backend::{Allocation, Event, Queue};
use super::stream::with_queue;
use super::{AsStream, Device, host};
use crate::{Element, Error, Result};

/// Device memory. Once dropped, it is freed when the streams that it was lent to are done with it.
pub(crate) struct Memory {
    /// `None` only while dropping.
    allocation: Option<Box<dyn Allocation>>,
    len: usize,
    device: Device,
    /// One event for each loan whose work may still be running.
    releases: Mutex<Vec<Arc<dyn Event>>>,
}

impl Memory {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        let Some(allocation) = device.backend().allocate(len.max(1))? else {
            let free = device.free_memory().ok();
            return Err(Error::OutOfMemory { device: device.to_string(), wanted: len, free });
        };
        Ok(Self {
            allocation: Some(allocation),
            len,
            device: device.clone(),
            releases: Mutex::default(),
        })
    }

    /// A copy of `bytes`, complete when this returns.
    pub fn with_contents(device: &Device, bytes: &[u8]) -> Result<Self> {
        let (memory, stream) = (Self::new(device, bytes.len())?, device.stream()?);
        // SAFETY: both ranges hold `bytes.len()` bytes, and outlive the wait below.
        unsafe { stream.queue().upload(memory.address(), bytes.as_ptr() as usize, bytes.len()) }?;
        stream.synchronize()?;
        Ok(memory)
    }

    pub fn address(&self) -> usize {
        self.allocation.as_ref().map_or(0, |allocation| allocation.address())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Copies from `offset` into `out`, and waits. No write to that range may be in flight.
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        assert!(offset + out.len() <= self.len, "a read lies outside its allocation");
        // SAFETY: no write to that range is in flight.
        if let Some(bytes) = unsafe { self.as_slice(offset, out.len()) } {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        let stream = self.device.stream()?;
        let (host, device) = (out.as_mut_ptr() as usize, self.address() + offset);
        // SAFETY: both ranges hold `out.len()` bytes, and outlive the wait below.
        unsafe { stream.queue().download(host, device, out.len()) }?;
        stream.synchronize()
    }

    /// `len` elements in place, on the host back end. `offset` is a multiple of their size.
    ///
    /// # Safety
    /// They must have been written, and nothing may write them while the slice lives.
    pub unsafe fn as_slice<T: Element>(&self, offset: usize, len: usize) -> Option<&[T]> {
        assert!(offset + len * size_of::<T>() <= self.len, "a slice lies outside its allocation");
        let start = (self.address() + offset) as *const T;
        // SAFETY: in bounds and aligned, in host memory that `self` keeps allocated.
        self.device.is_host().then(|| unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// As [`Self::read`], into a new vector of `len` elements.
    pub fn to_vec<T: Element>(&self, offset: usize, len: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::try_zeroed_vec(len)
            .map_err(|()| Error::out_of_host_memory(len * size_of::<T>()))?;
        self.read(offset, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Lends the array at `offset` to `work`, which queues on `stream` whatever reads it.
    /// A release event is recorded there when `work` returns or unwinds.
    pub fn lend<T: Element, R>(
        &self,
        offset: usize,
        shape: &[usize],
        stream: &impl AsStream,
        work: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        with_queue(&self.device, stream, |queue| {
            let view = View { address: self.address() + offset, shape, element: PhantomData };
            Self::lend_all(&[self], queue, || work(view))
        })
    }

    /// As [`Self::lend`], with one release event for several allocations of `queue`'s device.
    pub fn lend_all<R>(
        memories: &[&Self],
        queue: &dyn Queue,
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        let mut loan = Loan { memories, queue, open: true };
        let result = work();
        loan.close().map(|()| result)
    }

    /// Whether the work of every loan has finished.
    pub fn is_released(&self) -> bool {
        let mut releases = self.releases.lock();
        releases.retain(|event| !event.has_fired());
        releases.is_empty()
    }

    /// Sleeps until the work of every loan has finished.
    pub fn wait_until_released(&self) {
        wait_for_all(&mut self.releases.lock());
    }
}

fn wait_for_all(releases: &mut Vec<Arc<dyn Event>>) {
    for event in releases.drain(..) {
        // Work that failed has ended too, and its owner hears of it from the stream.
        if let Err(error) = event.wait() {
            log::debug!("a stream that used a frame failed: {error}");
        }
    }
}

impl Drop for Memory {
    /// Does not wait here: this may be the very stream that has yet to release the memory.
    fn drop(&mut self) {
        if !self.is_released() {
            let releases = std::mem::take(self.releases.get_mut());
            let retired = Retired { releases, _allocation: self.allocation.take() };
            // If no thread can be had, the closure is dropped, and waits, on this one.
            drop(thread::Builder::new().name("ncfeed-free".into()).spawn(move || drop(retired)));
        }
    }
}

/// Memory that only running work still needs.
struct Retired {
    releases: Vec<Arc<dyn Event>>,
    _allocation: Option<Box<dyn Allocation>>,
}

impl Drop for Retired {
    fn drop(&mut self) {
        wait_for_all(&mut self.releases);
    }
}

struct Loan<'a> {
    memories: &'a [&'a Memory],
    queue: &'a dyn Queue,
    open: bool,
}

impl Loan<'_> {
    fn close(&mut self) -> Result<()> {
        self.open = false;
        let event = self.queue.record(false).inspect_err(|_| self.queue.drain())?;
        let event = Arc::from(event);
        for memory in self.memories {
            let mut releases = memory.releases.lock();
            // Pruning only when the list would grow keeps a loan at one event record, on average.
            if releases.len() == releases.capacity() {
                releases.retain(|event| !event.has_fired());
            }
            releases.push(Arc::clone(&event));
        }
        Ok(())
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if self.open
            && let Err(error) = self.close()
        {
            log::warn!("{error}");
        }
    }
}

/// A dense, C-ordered, read-only array on the device, lent to one stream.
///
/// The pointer is good for the work queued on that stream before the lending closure returns.
#[derive(Debug, Clone, Copy)]
pub struct View<'a, T> {
    address: usize,
    shape: &'a [usize],
    element: PhantomData<&'a T>,
}

impl<T: Element> View<'_, T> {
    /// The first element: a device pointer on a GPU, an ordinary one on the host.
    pub fn ptr(&self) -> *const T {
        self.address as *const T
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Host memory at a fixed address.
pub(crate) struct HostMemory {
    allocation: Box<dyn Allocation>,
    len: usize,
}

impl HostMemory {
    pub fn pinned(device: &Device, len: usize) -> Result<Self> {
        Ok(Self { allocation: device.backend().allocate_pinned(len.max(1))?, len })
    }

    pub fn pageable(len: usize) -> Result<Self> {
        Ok(Self { allocation: host::allocate(len.max(1))?, len })
    }

    pub fn address(&self) -> usize {
        self.allocation.address()
    }

    /// Whoever queues a copy or a kernel on this memory keeps away from it until that has ended.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the allocation holds `len` initialised bytes, and `self` is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.address() as *mut u8, self.len) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, TryRecvError, channel};

    use super::*;

    /// Hangs up when it is freed.
    struct Watched(#[expect(dead_code)] Sender<()>);

    impl Allocation for Watched {
        fn address(&self) -> usize {
            0
        }
    }

    #[test]
    fn dropped_memory_is_freed_only_after_the_work_that_it_was_lent_to() {
        let ((alive, freed), (release, held)) = (channel(), channel::<()>());
        let device = Device::host();
        let (mut memory, stream) = (Memory::new(&device, 0).unwrap(), device.stream().unwrap());
        memory.allocation = Some(Box::new(Watched(alive)));
        let (report, seen) = channel();
        let kernel = move || {
            held.recv().unwrap_or(());
            report.send((freed.try_recv(), freed)).unwrap();
        };
        memory.lend::<u8, _>(0, &[0], &stream, |_| stream.call(kernel)).unwrap().unwrap();

        drop(memory);
        drop(release);
        let (while_running, freed) = seen.recv().unwrap();
        assert_eq!(while_running, Err(TryRecvError::Empty));
        assert!(freed.recv().is_err());
    }
}
