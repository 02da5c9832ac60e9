//! Device memory that knows which streams still use it.
//!
//! A *loan* lets a closure queue work on the memory, and then records a *release event* on that
//! stream. The memory is not overwritten or freed until its release events have fired.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::backend::{Allocation, Event, OnFailure, Queue};
use super::deferred_drop::{ResourceKind, remove_events, wait_for_all};
use super::stream::queue_of;
use super::{AsStream, Device, Reclaim, View, ViewMut};
use crate::{Element, Error, Result};

/// Device memory. Once dropped, it is freed when the streams that it was lent to are done with it.
pub(crate) struct Memory {
    /// `None` only while dropping.
    allocation: Option<Box<dyn Allocation>>,
    len: usize,
    device: Device,
    /// One event for each loan whose work may still be running.
    release_events: Mutex<Vec<Arc<dyn Event>>>,
    /// The release event of the last loan that wrote, until the host has seen that work succeed.
    write_event: Mutex<Option<Arc<dyn Event>>>,
}

impl Memory {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        Self::with_reclaim(device, len, Reclaim::WaitingForKernels)
    }

    pub fn with_reclaim(device: &Device, len: usize, reclaim: Reclaim) -> Result<Self> {
        let allocate = || device.backend().allocate(len.max(1));
        Ok(Self {
            allocation: Some(device.allocate_or_reclaim(len, reclaim, allocate)?),
            len,
            device: device.clone(),
            release_events: Mutex::default(),
            write_event: Mutex::default(),
        })
    }

    /// A copy of `bytes`, complete when this returns.
    pub fn with_contents(device: &Device, bytes: &[u8]) -> Result<Self> {
        let mut memory = Self::new(device, bytes.len())?;
        memory.write(bytes).map(|()| memory)
    }

    /// Overwrites the whole allocation with `bytes`, and waits.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.len, "a write does not match its allocation");
        let stream = self.device.copy_stream()?;
        let to = self.address();
        let from = bytes.as_ptr() as usize;
        // SAFETY: both ranges hold `bytes.len()` bytes, and outlive the wait below.
        let copy = || unsafe { stream.queue().copy(to, from, bytes.len()) };
        let (queued, _) = Self::loan(&[], Some(self), stream.queue(), copy)?;
        queued?;
        self.wait_until_written()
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

    /// Copies from `offset` into `out`, and waits. It first waits for the last loan that wrote.
    ///
    /// # Safety
    /// Work that writes the range outside such a loan, as a load does, must have ended, and none may
    /// start before this returns.
    pub unsafe fn read(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        assert!(offset + out.len() <= self.len, "a read lies outside its allocation");
        self.wait_until_written()?;
        // SAFETY: loans that write have ended, and the caller keeps other writes away.
        if let Some(bytes) = unsafe { self.as_slice(offset, out.len()) } {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        let stream = self.device.copy_stream()?;
        let to = out.as_mut_ptr() as usize;
        let from = self.address() + offset;
        // SAFETY: both ranges hold `out.len()` bytes, and outlive the wait below.
        unsafe { stream.queue().copy(to, from, out.len()) }?;
        stream.synchronize()
    }

    /// `len` elements in place, on the host back end. `offset` is a multiple of their size.
    ///
    /// # Safety
    /// The elements must have been written, and nothing may write them while the slice lives.
    pub unsafe fn as_slice<T: Element>(&self, offset: usize, len: usize) -> Option<&[T]> {
        assert!(offset + len * size_of::<T>() <= self.len, "a slice lies outside its allocation");
        let start = (self.address() + offset) as *const T;
        assert!(start.is_aligned(), "a slice is not aligned for its elements");
        // SAFETY: in bounds and aligned, in host memory that `self` keeps allocated.
        self.device.backend().is_host().then(|| unsafe { std::slice::from_raw_parts(start, len) })
    }

    /// As [`Self::read`], into a new vector of `len` elements.
    ///
    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn to_vec<T: Element>(&self, offset: usize, len: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::try_zeroed_vec(len)
            .map_err(|()| Error::out_of_host_memory(len * size_of::<T>()))?;
        // SAFETY: the same contract.
        unsafe { self.read(offset, bytemuck::cast_slice_mut(&mut values)) }?;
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
        let queue = queue_of(&self.device, stream)?;
        Self::lend_all(&[self], &*queue, || work(View::new(self.address() + offset, shape)))
    }

    /// Lends the whole allocation to `work`, which queues on `stream` whatever reads and writes it.
    pub fn lend_mut<T: Element, R>(
        &mut self,
        shape: &[usize],
        stream: &impl AsStream,
        work: impl FnOnce(ViewMut<'_, T>) -> R,
    ) -> Result<R> {
        let queue = queue_of(&self.device, stream)?;
        let view = ViewMut(View::new(self.address(), shape));
        // As a source too, so that the failure of an earlier write reaches this work.
        let (result, _) = Loan::run(&[self], Some(self), &*queue, || work(view))?;
        Ok(result)
    }

    /// As [`Self::lend`], with one release event for several allocations.
    pub fn lend_all<R>(
        memories: &[&Self],
        queue: &dyn Queue,
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        Self::loan(memories, None, queue, work).map(|(result, _)| result)
    }

    /// Calls `work`, which queues whatever reads `sources` and writes `target`. Returns its result and
    /// the release event.
    ///
    /// That work is ordered after the last write of each source, and after every loan of the target.
    /// The mutable borrow ensures that no other loan of the target is open.
    pub fn loan<R>(
        sources: &[&Self],
        target: Option<&mut Self>,
        queue: &dyn Queue,
        work: impl FnOnce() -> R,
    ) -> Result<(R, Arc<dyn Event>)> {
        Loan::run(sources, target.as_deref(), queue, work)
    }

    fn pending_release_events(&self) -> MutexGuard<'_, Vec<Arc<dyn Event>>> {
        let mut release_events = self.release_events.lock();
        release_events.retain(|event| !event.has_fired());
        release_events
    }

    /// Whether the work of every loan is known to have finished.
    pub fn is_released(&self) -> bool {
        self.pending_release_events().is_empty()
    }

    /// Sleeps until the work of every loan has finished.
    pub fn wait_until_released(&self) {
        let release_events = self.pending_release_events().clone();
        if !release_events.is_empty() {
            wait_for_all(&release_events);
            // A query of these events may keep failing, and must not hold the memory for ever.
            remove_events(&mut self.release_events.lock(), &release_events);
        }
    }

    /// Drops the memory, and sleeps until it is freed. Meanwhile another thread's failed allocation
    /// can wait for it too.
    pub fn free(self) {
        let release_events = self.pending_release_events().clone();
        let device = self.device.clone();
        drop(self);
        if !release_events.is_empty() {
            device.0.deferred_drops.wait_for(&release_events);
            device.0.deferred_drops.sweep();
        }
    }

    /// Sleeps until the last write has ended. An error means that the contents are not to be used.
    pub fn wait_until_written(&self) -> Result<()> {
        let write_event = self.write_event.lock().clone();
        write_event.map_or(Ok(()), |event| event.wait())?;
        *self.write_event.lock() = None;
        Ok(())
    }
}

impl Drop for Memory {
    /// Does not block: the drop may be running on the stream that has yet to release the memory.
    fn drop(&mut self) {
        if !self.is_released() {
            let release_events = std::mem::take(self.release_events.get_mut());
            self.device.0.deferred_drops.drop_after(
                release_events,
                ResourceKind::DeviceMemory,
                self.allocation.take(),
            );
        }
    }
}

/// Records the release event when closed, or when dropped by a panic.
struct Loan<'a> {
    sources: &'a [&'a Memory],
    target: Option<&'a Memory>,
    queue: &'a dyn Queue,
    is_open: bool,
}

impl Loan<'_> {
    /// The body of [`Memory::loan`]. The caller holds a mutable borrow of `target`.
    fn run<R>(
        sources: &[&Memory],
        target: Option<&Memory>,
        queue: &dyn Queue,
        work: impl FnOnce() -> R,
    ) -> Result<(R, Arc<dyn Event>)> {
        for write_event in sources.iter().filter_map(|source| source.write_event.lock().clone()) {
            queue.wait_for(&write_event, OnFailure::Propagate)?;
        }
        for event in target.iter().flat_map(|target| target.pending_release_events().clone()) {
            queue.wait_for(&event, OnFailure::Ignore)?;
        }
        let mut loan = Loan { sources, target, queue, is_open: true };
        let result = work();
        loan.close().map(|event| (result, event))
    }

    fn close(&mut self) -> Result<Arc<dyn Event>> {
        self.is_open = false;
        let event = self.queue.record(false).inspect_err(|_| self.queue.drain())?;
        for memory in self.sources {
            let mut release_events = memory.release_events.lock();
            // Pruning only when the list would grow keeps a loan at one event record, on average.
            if release_events.len() == release_events.capacity() {
                release_events.retain(|event| !event.has_fired());
            }
            release_events.push(Arc::clone(&event));
        }
        if let Some(target) = self.target {
            // This event fires after all the target's earlier ones, and so replaces them.
            *target.release_events.lock() = vec![Arc::clone(&event)];
            *target.write_event.lock() = Some(Arc::clone(&event));
        }
        Ok(event)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if self.is_open
            && let Err(error) = self.close()
        {
            log::warn!("{error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, TryRecvError, channel};

    use super::*;

    /// Disconnects its channel when freed.
    struct WatchedAllocation(#[expect(dead_code)] Sender<()>);

    impl Allocation for WatchedAllocation {
        fn address(&self) -> usize {
            0
        }
    }

    #[test]
    fn dropped_memory_is_freed_only_after_the_work_that_it_was_lent_to() {
        let (alive, freed) = channel();
        let (release, held) = channel::<()>();
        let device = Device::host();
        let mut memory = Memory::new(&device, 0).unwrap();
        let stream = device.stream().unwrap();
        memory.allocation = Some(Box::new(WatchedAllocation(alive)));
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
