//! How a device that is short of memory asks its caches to give some up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Whether freeing memory for an allocation may wait for running work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reclaim {
    WithoutWaiting,
    WaitingForKernels,
}

/// The entry with the lowest key is evicted first: idle before busy, then the least recently used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EvictionKey {
    /// Whether running work may still read the entry.
    pub is_busy: bool,
    /// A reading of [`CacheRegistry::now`].
    pub last_use: u64,
}

/// A cache, as its device sees it.
pub(super) trait Evictable: Send + Sync {
    /// The key of the entry that [`Self::evict_next`] would evict.
    fn next_eviction(&self, reclaim: Reclaim) -> Option<EvictionKey>;

    fn evict_next(&self, reclaim: Reclaim);

    /// The bytes that could be evicted, if necessary after running work has ended.
    fn evictable_bytes(&self) -> usize;
}

/// The caches of one device.
#[derive(Default)]
pub(super) struct CacheRegistry {
    caches: Mutex<Vec<Weak<dyn Evictable>>>,
    clock: AtomicU64,
}

impl CacheRegistry {
    pub fn register(&self, cache: Weak<dyn Evictable>) {
        let mut caches = self.caches.lock();
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(cache);
    }

    /// A logical time that all of the device's caches share. Each call gives a higher number.
    pub fn now(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    /// Evicts the entry with the lowest key in any cache. Returns false if none can be evicted.
    pub fn evict_one(&self, reclaim: Reclaim) -> bool {
        let caches = self.live_caches();
        let candidates =
            caches.iter().filter_map(|cache| Some((cache.next_eviction(reclaim)?, cache)));
        let Some((_, cache)) = candidates.min_by_key(|(key, _)| *key) else { return false };
        cache.evict_next(reclaim);
        true
    }

    pub fn evictable_bytes(&self) -> usize {
        self.live_caches().iter().map(|cache| cache.evictable_bytes()).sum()
    }

    fn live_caches(&self) -> Vec<Arc<dyn Evictable>> {
        self.caches.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
