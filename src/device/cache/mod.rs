//! Keeps read-only data on the device until its memory is needed.

mod entries;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::entries::CacheKey;
use self::entries::Entries;
use super::{Device, Memory, Reclaim};
use crate::Result;

/// Device memory by key, with least-recently-used eviction. Clones share the entries. The public
/// [`Cache`](crate::Cache) wraps it.
#[derive(Clone)]
pub(crate) struct DeviceCache {
    device: Device,
    capacity: usize,
    entries: Arc<Mutex<Entries>>,
}

impl DeviceCache {
    pub fn new(device: &Device, capacity: usize) -> Self {
        let entries = Arc::new(Mutex::new(Entries::default()));
        device.0.caches.register(Arc::<Mutex<Entries>>::downgrade(&entries));
        Self { device: device.clone(), capacity, entries }
    }

    /// Evicts every entry that is not in use.
    pub fn clear(&self) {
        let evicted = self.entries.lock().evict_idle();
        drop(evicted);
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn resident_bytes(&self) -> usize {
        self.entries.lock().bytes
    }

    pub fn hits(&self) -> u64 {
        self.entries.lock().hits
    }

    pub fn misses(&self) -> u64 {
        self.entries.lock().misses
    }

    /// The entry with this key, once it is fully written. It is not evicted while the result lives.
    pub fn find(&self, key: &impl CacheKey) -> Option<Arc<Memory>> {
        let memory = self.entries.lock().look_up(key, self.now())?;
        if let Err(error) = memory.wait_until_written() {
            log::warn!("{error}; an entry of the cache is dropped");
            self.forget(key);
            return None;
        }
        Some(memory)
    }

    /// Adds an entry, or returns `None` if the entries in use leave too little capacity.
    ///
    /// `fill` writes the memory or queues the writes. It must do so through a loan, because running
    /// work may still read the memory of an evicted entry.
    pub fn insert(
        &self,
        key: impl CacheKey,
        bytes: usize,
        reclaim: Reclaim,
        fill: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<Option<Arc<Memory>>> {
        let evicted = self.entries.lock().reserve(bytes, self.capacity, reclaim);
        let Some(mut evicted) = evicted else { return Ok(None) };
        // Freeing memory makes a GPU finish all its work, so memory of the right size is reused.
        let same_size = evicted.iter().position(|memory| memory.len() == bytes);
        let same_size = same_size.map(|index| evicted.swap_remove(index));
        evicted.into_iter().for_each(Memory::free);
        let allocate = || Memory::with_reclaim(&self.device, bytes, reclaim);
        let memory = same_size.map_or_else(allocate, Ok);
        let filled = memory.and_then(|mut memory| fill(&mut memory).map(|()| Arc::new(memory)));

        let mut entries = self.entries.lock();
        entries.bytes -= bytes;
        let memory = filled?;
        entries.add(key, Arc::clone(&memory), self.now());
        Ok(Some(memory))
    }

    /// Whether the entry with this key is resident. Asking does not count as a use.
    pub fn contains(&self, key: &impl CacheKey) -> bool {
        self.entries.lock().last_use(key).is_some()
    }

    /// The bytes that cannot be evicted.
    pub fn held_bytes(&self) -> usize {
        let entries = self.entries.lock();
        entries.bytes - entries.evictable_bytes()
    }

    /// Removes the entry with this key, whether or not it is held.
    pub fn forget(&self, key: &impl CacheKey) {
        let removed = self.entries.lock().remove(key);
        drop(removed);
    }

    /// The device's logical time. Each call gives a higher number.
    pub fn now(&self) -> u64 {
        self.device.0.caches.now()
    }
}

impl fmt::Debug for DeviceCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({} of {} bytes on {})", self.resident_bytes(), self.capacity, self.device)
    }
}
