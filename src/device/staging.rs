//! The staging buffers that bytes pass through on their way to the device.
//!
//! They are allocated once and reused, and a thread that finds none idle waits for one. The
//! [`Transfer`] decides what memory they are, and how their bytes get to a kernel.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::backend::{Location, Queue};
use super::{Cpus, Device, HostMemory, Memory, Transfer};
use crate::Result;

/// With fewer buffers, filling a buffer and copying one could not overlap.
const MIN_PINNED_BUFFERS: usize = 2;

#[derive(Clone, Copy)]
struct BufferInfo {
    offset: usize,
    /// The thread that filled the buffer last, whose CPU cache may still hold it.
    last_thread: Option<ThreadId>,
}

/// All buffers lie in one allocation on the host and one on the device,
/// because the driver rounds each allocation up to 2 MiB.
pub(crate) struct StagingPool {
    host: HostMemory,
    /// The device memory that the buffers are copied to. `None` if kernels read the buffers in place.
    device_mirror: Option<Memory>,
    transfer: Transfer,
    /// The idle buffers, in the order they were returned.
    idle: Mutex<Vec<BufferInfo>>,
    buffer_returned: Condvar,
    capacity: usize,
    device_bytes: usize,
}

impl StagingPool {
    /// A capacity is a multiple of this, so that no two buffers share a page.
    pub const PAGE_BYTES: usize = 4096;

    /// `count` buffers of `capacity` bytes, near `cpus`. If pinning fails there are fewer, or
    /// pageable ones.
    pub fn new(
        device: &Device,
        transfer: Transfer,
        cpus: &Cpus,
        count: usize,
        capacity: usize,
    ) -> Result<Arc<Self>> {
        assert!(capacity.is_multiple_of(Self::PAGE_BYTES), "staging buffers are whole pages");
        transfer.check(device)?;
        let host = cpus.run(|| allocate_host_memory(device, transfer, count, capacity))?;
        let has_mirror = match transfer {
            Transfer::Pageable | Transfer::InPlace => true,
            // Kernels on the host gain nothing from a copy, so the default transfer makes none there.
            Transfer::Pinned => !device.backend().is_host(),
            Transfer::ZeroCopy | Transfer::Unified => false,
        };
        let uses_device_memory = transfer != Transfer::ZeroCopy || device.backend().is_host();
        let buffers = (0..host.len())
            .step_by(capacity)
            .map(|offset| BufferInfo { offset, last_thread: None });
        Ok(Arc::new(Self {
            device_mirror: has_mirror.then(|| Memory::new(device, host.len())).transpose()?,
            transfer,
            idle: Mutex::new(buffers.collect()),
            buffer_returned: Condvar::new(),
            capacity,
            device_bytes: if uses_device_memory { host.len() } else { 0 },
            host,
        }))
    }

    pub fn count(&self) -> usize {
        self.host.len() / self.capacity
    }

    /// Bytes in each buffer.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn pinned_bytes(&self) -> usize {
        if self.host.is_pinned() { self.host.len() } else { 0 }
    }

    /// The bytes of device memory that the pool uses.
    pub fn device_bytes(&self) -> usize {
        self.device_bytes
    }

    /// Waits for a buffer. To avoid deadlock, the caller must hold no other, or know that one is idle.
    ///
    /// It prefers the most recently returned of the buffers that this thread filled, then an unused
    /// buffer, then the one that has been idle longest.
    pub fn take(self: &Arc<Self>) -> Staging {
        let mut idle = self.idle.lock();
        self.buffer_returned.wait_while(&mut idle, |idle| idle.is_empty());
        let this_thread = Some(thread::current().id());
        let filled_here = idle.iter().rposition(|buffer| buffer.last_thread == this_thread);
        let unused = || idle.iter().position(|buffer| buffer.last_thread.is_none());
        let index = filled_here.or_else(unused).unwrap_or(0);
        let buffer = BufferInfo { last_thread: this_thread, ..idle.remove(index) };
        Staging { buffer, pool: Arc::clone(self) }
    }

    /// Whether [`Self::take`] would have to wait.
    pub fn is_exhausted(&self) -> bool {
        self.idle.lock().is_empty()
    }
}

/// Allocates the host side of a pool. If pinning fails it halves `count`, and as a last resort pins
/// nothing.
fn allocate_host_memory(
    device: &Device,
    transfer: Transfer,
    count: usize,
    capacity: usize,
) -> Result<HostMemory> {
    let bytes = |count: usize| count.saturating_mul(capacity);
    let pin = match transfer {
        Transfer::Pageable => return HostMemory::pageable(bytes(count)),
        Transfer::Unified => return HostMemory::unified(device, bytes(count)),
        Transfer::InPlace => HostMemory::pinned_in_place,
        Transfer::Pinned | Transfer::ZeroCopy => HostMemory::pinned,
    };
    let error = match pin(device, bytes(count)) {
        Ok(memory) => return Ok(memory),
        Err(error) => error,
    };
    let halved =
        |&count: &usize| (count > MIN_PINNED_BUFFERS).then(|| MIN_PINNED_BUFFERS.max(count / 2));
    for fewer in std::iter::successors(halved(&count), halved) {
        if let Ok(memory) = pin(device, bytes(fewer)) {
            log::warn!("{error}; staging shrinks from {count} to {fewer} buffers");
            return Ok(memory);
        }
    }
    if transfer == Transfer::ZeroCopy {
        return Err(error);
    }
    log::warn!("{error}; staging is pageable, so uploads will be slower");
    HostMemory::pageable(bytes(count))
}

/// A staging buffer. It returns to its pool when dropped, so it must outlive the work queued on it.
pub(crate) struct Staging {
    buffer: BufferInfo,
    pool: Arc<StagingPool>,
}

impl Staging {
    /// The buffer's bytes. The contract of [`Self::upload`] forbids this while queued work uses them.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: that part of the pool is initialised, and belongs to this buffer alone.
        unsafe {
            std::slice::from_raw_parts_mut(self.host_address() as *mut u8, self.pool.capacity)
        }
    }

    /// The address of the buffer in host memory.
    pub fn host_address(&self) -> usize {
        self.pool.host.address() + self.buffer.offset
    }

    /// The address of the buffer's copy in device memory, if the transfer makes one.
    pub fn device_mirror(&self) -> Option<usize> {
        self.pool
            .device_mirror
            .as_ref()
            .map(|device_mirror| device_mirror.address() + self.buffer.offset)
    }

    /// The address at which kernels read the bytes that have been uploaded.
    pub fn device_address(&self) -> usize {
        self.device_mirror().unwrap_or(self.host_address())
    }

    /// Queues the copy or prefetch, if the transfer needs one, that lets later kernels read `bytes`.
    ///
    /// # Safety
    /// `bytes` must lie in the buffer, which must be kept alive and untouched until that work has ended.
    pub unsafe fn upload(&self, bytes: Range<usize>, queue: &dyn Queue) -> Result<()> {
        let from = self.host_address() + bytes.start;
        // SAFETY: the same contract.
        unsafe {
            match (self.device_mirror(), self.pool.transfer) {
                (Some(device_mirror), _) => {
                    queue.copy(device_mirror + bytes.start, from, bytes.len())
                }
                (None, Transfer::Unified) => queue.prefetch(from, bytes.len(), Location::Device),
                (None, _) => Ok(()),
            }
        }
    }

    /// Queues the copy or prefetch, if the transfer needs one, that lets the host use the buffer again.
    /// The first `uploaded` bytes were uploaded, and kernels may have changed those in `written`.
    ///
    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn return_to_host(
        &self,
        uploaded: usize,
        written: Range<usize>,
        queue: &dyn Queue,
    ) -> Result<()> {
        let to = self.host_address();
        // SAFETY: the same contract.
        unsafe {
            match (self.device_mirror(), self.pool.transfer) {
                (Some(device_mirror), _) if !written.is_empty() => {
                    queue.copy(to + written.start, device_mirror + written.start, written.len())
                }
                (None, Transfer::Unified) => queue.prefetch(to, uploaded, Location::Host),
                _ => Ok(()),
            }
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.pool.idle.lock().push(self.buffer);
        self.pool.buffer_returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::FaultInjectingBackend;

    /// Asks for 12 buffers where only `allowed` can be pinned. Returns the buffers, and the pinned ones.
    fn pool_that_can_pin(allowed: usize, transfer: Transfer) -> Result<(usize, usize)> {
        let device = FaultInjectingBackend::default().with_pinning_limit(allowed * 4096).open();
        let pool = StagingPool::new(&device, transfer, &Cpus::ANY, 12, 4096)?;
        Ok((pool.idle.lock().len(), pool.pinned_bytes() / 4096))
    }

    #[test]
    fn staging_shrinks_and_then_goes_pageable_when_pinning_fails() {
        for transfer in [Transfer::Pinned, Transfer::InPlace] {
            let pools = [20, 7, 2, 1].map(|allowed| pool_that_can_pin(allowed, transfer).unwrap());
            assert_eq!(pools, [(12, 12), (6, 6), (2, 2), (12, 0)]);
        }
        // Kernels cannot read pageable memory.
        assert_eq!(pool_that_can_pin(2, Transfer::ZeroCopy).unwrap(), (2, 2));
        assert!(pool_that_can_pin(1, Transfer::ZeroCopy).is_err());
    }
}
