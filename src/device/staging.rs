//! The staging buffers that bytes pass through on their way to the device.
//!
//! They are pinned once and reused, and their number is the limit on bytes in flight.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{Condvar, Mutex};

use super::{Device, HostMemory, Memory};
use crate::Result;

/// With fewer, filling a buffer and copying one could not overlap.
const FEWEST_PINNED: usize = 2;

struct Buffer {
    host: HostMemory,
    /// Where the bytes land on a GPU. The host back end reads them where they are.
    landing: Option<Memory>,
    /// The thread that filled it last, and whose cache may still hold it.
    filler: Option<ThreadId>,
}

pub(crate) struct StagingPool {
    /// In the order they came back.
    idle: Mutex<Vec<Buffer>>,
    returned: Condvar,
    capacity: usize,
    pinned_bytes: usize,
    device_bytes: usize,
}

impl StagingPool {
    /// `count` buffers of `capacity` bytes. If pinning fails there are fewer, or pageable ones.
    pub fn new(device: &Device, count: usize, capacity: usize) -> Result<Arc<Self>> {
        Self::pinning_with(device, count, capacity, || HostMemory::pinned(device, capacity))
    }

    fn pinning_with(
        device: &Device,
        count: usize,
        capacity: usize,
        mut pin: impl FnMut() -> Result<HostMemory>,
    ) -> Result<Arc<Self>> {
        let mut hosts = Vec::new();
        let mut pinned = 0;
        while hosts.len() < count {
            match pin() {
                Ok(host) => {
                    hosts.push(host);
                    pinned += 1;
                }
                Err(error) if pinned >= FEWEST_PINNED => {
                    log::warn!("{error}; staging shrinks from {count} to {pinned} buffers");
                    break;
                }
                Err(error) => {
                    log::warn!("{error}; staging is pageable, so uploads will be slower");
                    for _ in pinned..count {
                        hosts.push(HostMemory::pageable(capacity)?);
                    }
                }
            }
        }
        let device_bytes = hosts.len() * capacity;
        let buffers = hosts.into_iter().map(|host| {
            let landing = (!device.is_host()).then(|| Memory::new(device, capacity)).transpose()?;
            Ok(Buffer { host, landing, filler: None })
        });
        Ok(Arc::new(Self {
            idle: Mutex::new(buffers.collect::<Result<_>>()?),
            returned: Condvar::new(),
            capacity,
            pinned_bytes: pinned * capacity,
            device_bytes,
        }))
    }

    /// Bytes in each buffer.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    /// What the pool takes of the device's memory.
    pub fn device_bytes(&self) -> usize {
        self.device_bytes
    }

    /// Waits for a buffer. The caller must hold no other.
    pub fn take(self: &Arc<Self>) -> Staging {
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        let filler = Some(thread::current().id());
        let own = idle.iter().rposition(|buffer| buffer.filler == filler);
        let at = own.or_else(|| idle.iter().position(|buffer| buffer.filler.is_none()));
        let buffer = Buffer { filler, ..idle.remove(at.unwrap_or(0)) };
        Staging { buffer: Some(buffer), pool: Arc::clone(self) }
    }

    /// Whether [`Self::take`] would have to wait.
    pub fn is_exhausted(&self) -> bool {
        self.idle.lock().is_empty()
    }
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
    /// `None` only while dropping.
    buffer: Option<Buffer>,
    pool: Arc<StagingPool>,
}

impl Staging {
    pub fn host(&mut self) -> &mut HostMemory {
        &mut self.buffer.as_mut().expect("staging has its buffer until it is dropped").host
    }

    /// The device memory that the bytes must be copied to, if kernels cannot read them in place.
    pub fn landing(&self) -> Option<usize> {
        self.buffer.as_ref()?.landing.as_ref().map(Memory::address)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.pool.idle.lock().extend(self.buffer.take());
        self.pool.returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    /// The buffers, and the pinned bytes, of a pool of six that can pin only `allowed`.
    fn pool_that_can_pin(mut allowed: usize) -> (usize, usize) {
        let pin = || {
            allowed = allowed.checked_sub(1).ok_or(Error::Cancelled)?;
            HostMemory::pageable(100)
        };
        let pool = StagingPool::pinning_with(&Device::host(), 6, 100, pin).unwrap();
        (pool.idle.lock().len(), pool.pinned_bytes())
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
        assert_eq!(pool_that_can_pin(9), (6, 600));
        assert_eq!(pool_that_can_pin(3), (3, 300));
        assert_eq!(pool_that_can_pin(0), (6, 0));
    }
}
