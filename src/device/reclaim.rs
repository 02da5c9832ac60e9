//! Frees device memory for an allocation that has failed.

use super::backend::Allocation;
use super::{Device, Reclaim};
use crate::{Error, Result};

impl Device {
    /// Retries `allocate` until it succeeds, or until nothing more can be freed. Memory is freed in
    /// this order: idle cache entries, dropped memory that running work still uses, and cache entries
    /// that running work still reads.
    pub(super) fn allocate_or_reclaim(
        &self,
        wanted: usize,
        reclaim: Reclaim,
        allocate: impl Fn() -> Result<Option<Box<dyn Allocation>>>,
    ) -> Result<Box<dyn Allocation>> {
        if let Some(allocation) = allocate()? {
            return Ok(allocation);
        }
        let state = &*self.0;
        let may_wait = reclaim == Reclaim::WaitingForKernels;
        // One thread at a time. Otherwise a thread could give up while memory that another thread
        // has evicted is neither in a cache nor freed yet.
        let guard =
            if may_wait { Some(state.reclaim_lock.lock()) } else { state.reclaim_lock.try_lock() };
        while guard.is_some() {
            // Read before the sweep, so that any memory which is no longer listed is freed after it.
            let pending_events =
                state.deferred_drops.oldest_device_memory_events().filter(|_| may_wait);
            if may_wait {
                state.deferred_drops.sweep();
            }
            if let Some(allocation) = allocate()? {
                return Ok(allocation);
            }
            match pending_events {
                Some(_) if state.caches.evict_one(Reclaim::WithoutWaiting) => {}
                Some(events) => state.deferred_drops.wait_for(&events),
                None if state.caches.evict_one(reclaim) => {}
                None => break,
            }
        }
        Err(Error::OutOfMemory {
            device: self.to_string(),
            wanted,
            free: self.backend().free_memory().ok(),
            path: None,
        })
    }

    /// Bytes that are free, or that the caches could evict.
    pub(crate) fn available_memory(&self) -> Result<usize> {
        Ok(self.backend().free_memory()?.saturating_add(self.0.caches.evictable_bytes()))
    }
}
