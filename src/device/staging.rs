//! The staging buffers that bytes pass through on their way to the device.
//!
//! They are allocated once and reused, and their number is the limit on bytes in flight. The
//! [`Transfer`] decides what memory they are, and how their bytes get to a kernel.

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::backend::{Queue, Side};
use super::{Cpus, Device, HostMemory, Memory, Transfer};
use crate::Result;

/// With fewer, filling a buffer and copying one could not overlap.
const FEWEST_PINNED: usize = 2;

#[derive(Clone, Copy)]
struct Buffer {
    offset: usize,
    /// The thread that filled it last, and whose cache may still hold it.
    filler: Option<ThreadId>,
}

/// All buffers lie in one allocation on each side, because the driver rounds each up to 2 MiB.
pub(crate) struct StagingPool {
    host: HostMemory,
    /// Where the bytes are copied to, unless kernels read them where they are.
    landing: Option<Memory>,
    transfer: Transfer,
    /// In the order they came back.
    idle: Mutex<Vec<Buffer>>,
    returned: Condvar,
    capacity: usize,
    device_bytes: usize,
}

impl StagingPool {
    /// A capacity is a multiple of this, so that no two buffers share a page.
    pub const GRAIN: usize = 4096;

    /// `count` buffers of `capacity` bytes, near `cpus`. If pinning fails there are fewer, or
    /// pageable ones.
    pub fn new(
        device: &Device,
        transfer: Transfer,
        cpus: &Cpus,
        count: usize,
        capacity: usize,
    ) -> Result<Arc<Self>> {
        assert!(capacity.is_multiple_of(Self::GRAIN), "staging buffers are whole pages");
        transfer.check(device)?;
        let host = cpus.run(|| allocate(device, transfer, count, capacity))?;
        let lands = match transfer {
            Transfer::Pageable | Transfer::InPlace => true,
            // The host's own kernels gain nothing from a copy, so its default makes none.
            Transfer::Pinned => !device.is_host(),
            Transfer::ZeroCopy | Transfer::Unified => false,
        };
        let is_on_device = transfer != Transfer::ZeroCopy || device.is_host();
        let buffers =
            (0..host.len()).step_by(capacity).map(|offset| Buffer { offset, filler: None });
        Ok(Arc::new(Self {
            landing: lands.then(|| Memory::new(device, host.len())).transpose()?,
            transfer,
            idle: Mutex::new(buffers.collect()),
            returned: Condvar::new(),
            capacity,
            device_bytes: if is_on_device { host.len() } else { 0 },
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

    /// What the pool takes of the device's memory.
    pub fn device_bytes(&self) -> usize {
        self.device_bytes
    }

    /// Waits for a buffer. The caller must know that one is idle, or hold no other.
    pub fn take(self: &Arc<Self>) -> Staging {
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        let filler = Some(thread::current().id());
        let own = idle.iter().rposition(|buffer| buffer.filler == filler);
        let at = own.or_else(|| idle.iter().position(|buffer| buffer.filler.is_none()));
        let buffer = Buffer { filler, ..idle.remove(at.unwrap_or(0)) };
        Staging { buffer, pool: Arc::clone(self) }
    }

    /// Whether [`Self::take`] would have to wait.
    pub fn is_exhausted(&self) -> bool {
        self.idle.lock().is_empty()
    }
}

fn allocate(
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
    let halved = |&count: &usize| (count > FEWEST_PINNED).then(|| FEWEST_PINNED.max(count / 2));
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

/// Copies into staging that only the bus will read, without first fetching what is overwritten.
pub(crate) fn copy_past_cache(target: &mut [u8], source: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: any bytes are a valid vector, `align_to_mut` gives aligned ones, and the fence ends
    // the streaming stores before anything else can touch their memory.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        let (head, vectors, tail) = target.align_to_mut::<__m128i>();
        let (source_head, rest) = source.split_at(head.len());
        let (source_vectors, source_tail) = rest.split_at(size_of_val(vectors));
        head.copy_from_slice(source_head);
        tail.copy_from_slice(source_tail);
        for (vector, bytes) in vectors.iter_mut().zip(source_vectors.as_chunks::<16>().0) {
            _mm_stream_si128(vector, bytemuck::cast(*bytes));
        }
        _mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    target.copy_from_slice(source);
}

/// A staging buffer. It returns to its pool when dropped, so it must outlive the work queued on it.
pub(crate) struct Staging {
    buffer: Buffer,
    pool: Arc<StagingPool>,
}

impl Staging {
    /// Whoever queues a copy or a kernel on the buffer keeps away from it until that has ended.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: that part of the pool is initialised, and is this buffer's alone.
        unsafe { std::slice::from_raw_parts_mut(self.on_host() as *mut u8, self.pool.capacity) }
    }

    /// Writes `table` at `end`, moves that past it, and returns where it starts.
    pub fn append(&mut self, end: &mut usize, table: &[u8]) -> usize {
        self.bytes()[*end..][..table.len()].copy_from_slice(table);
        std::mem::replace(end, *end + table.len())
    }

    pub fn on_host(&self) -> usize {
        self.pool.host.address() + self.buffer.offset
    }

    pub fn landing(&self) -> Option<usize> {
        self.pool.landing.as_ref().map(|landing| landing.address() + self.buffer.offset)
    }

    /// Where kernels find the bytes that have been sent.
    pub fn on_device(&self) -> usize {
        self.landing().unwrap_or(self.on_host())
    }

    /// Queues whatever brings these bytes to the kernels that follow.
    ///
    /// # Safety
    /// They must lie in the buffer, which must be kept, untouched, until that work has ended.
    pub unsafe fn send(&self, bytes: Range<usize>, queue: &dyn Queue) -> Result<()> {
        let from = self.on_host() + bytes.start;
        // SAFETY: the same contract.
        unsafe {
            match (self.landing(), self.pool.transfer) {
                (Some(landing), _) => queue.copy(landing + bytes.start, from, bytes.len()),
                (None, Transfer::Unified) => queue.prefetch(from, bytes.len(), Side::Device),
                (None, _) => Ok(()),
            }
        }
    }

    /// Queues whatever makes the buffer the host's again, once kernels have had its first `sent`
    /// bytes and have changed those in `written`.
    ///
    /// # Safety
    /// As for [`Self::send`].
    pub unsafe fn recall(
        &self,
        sent: usize,
        written: Range<usize>,
        queue: &dyn Queue,
    ) -> Result<()> {
        let to = self.on_host();
        // SAFETY: the same contract.
        unsafe {
            match (self.landing(), self.pool.transfer) {
                (Some(landing), _) if !written.is_empty() => {
                    queue.copy(to + written.start, landing + written.start, written.len())
                }
                (None, Transfer::Unified) => queue.prefetch(to, sent, Side::Host),
                _ => Ok(()),
            }
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.pool.idle.lock().push(self.buffer);
        self.pool.returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::FaultInjectingBackend;

    /// The buffers, and how many are pinned, of a pool of twelve that can pin only `allowed`.
    fn pool_that_can_pin(allowed: usize, transfer: Transfer) -> Result<(usize, usize)> {
        let device = FaultInjectingBackend::default().pinning(allowed * 4096).open();
        let pool = StagingPool::new(&device, transfer, &Cpus::ANY, 12, 4096)?;
        Ok((pool.idle.lock().len(), pool.pinned_bytes() / 4096))
    }

    #[test]
    fn copy_past_cache_copies_at_any_alignment_and_length() {
        let source: Vec<u8> = (1..=70).collect();
        for (start, len) in (0..17).flat_map(|start| (0..=70).map(move |len| (start, len))) {
            let mut target = [0; 90];
            copy_past_cache(&mut target[start..][..len], &source[..len]);
            assert_eq!(
                target[..],
                [&[0; 90][..start], &source[..len], &[0; 90][start + len..]].concat()
            );
        }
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
