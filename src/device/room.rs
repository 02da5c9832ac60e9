//! Makes room for an allocation that has failed.

use super::backend::Allocation;
use super::{Device, Reclaim};
use crate::{Error, Result};

impl Device {
    /// Tries `allocate` until it succeeds, or nothing is left that could be freed for it. Idle cache
    /// entries go first, then what is dropped but still in use, and last entries that are.
    pub(super) fn making_room(
        &self,
        wanted: usize,
        patience: Reclaim,
        allocate: impl Fn() -> Result<Option<Box<dyn Allocation>>>,
    ) -> Result<Box<dyn Allocation>> {
        let (shared, waits) = (&*self.0, patience == Reclaim::WaitingForKernels);
        if let Some(allocation) = allocate()? {
            return Ok(allocation);
        }
        // One at a time, so that none gives up while memory that another has evicted is out of sight.
        let turn =
            if waits { Some(shared.making_room.lock()) } else { shared.making_room.try_lock() };
        while turn.is_some() {
            // Asked first: whatever leaves the list before this is gone after the sweep.
            let coming = shared.retired.next_memory().filter(|_| waits);
            if waits {
                shared.retired.sweep();
            }
            if let Some(allocation) = allocate()? {
                return Ok(allocation);
            }
            match coming {
                Some(_) if shared.caches.evict_one(Reclaim::WithoutWaiting) => {}
                Some(events) => shared.retired.wait_for(&events),
                None if shared.caches.evict_one(patience) => {}
                None => break,
            }
        }
        Err(Error::OutOfMemory {
            device: self.to_string(),
            wanted,
            free: self.free_memory().ok(),
            path: None,
        })
    }

    /// Bytes that are free, or that the caches would give up.
    pub(crate) fn available_memory(&self) -> Result<usize> {
        Ok(self.free_memory()?.saturating_add(self.0.caches.unheld_bytes()))
    }
}
