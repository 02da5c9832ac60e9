//! How a device that is short of memory asks its caches to give some up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Whether room may be made at the cost of waiting for running work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reclaim {
    WithoutWaiting,
    WaitingForKernels,
}

/// Lower goes first: whether work still reads it, and then when it was last used.
pub(super) type Rank = (bool, u64);

/// A cache, as its device sees it.
pub(super) trait Evictable: Send + Sync {
    fn next_to_go(&self, patience: Reclaim) -> Option<Rank>;

    fn evict_next(&self, patience: Reclaim);

    fn unheld_bytes(&self) -> usize;
}

/// The caches of one device.
#[derive(Default)]
pub(super) struct Caches {
    all: Mutex<Vec<Weak<dyn Evictable>>>,
    clock: AtomicU64,
}

impl Caches {
    pub fn register(&self, cache: Weak<dyn Evictable>) {
        let mut all = self.all.lock();
        all.retain(|cache| cache.strong_count() > 0);
        all.push(cache);
    }

    /// A number that is higher than any before on this device.
    pub fn now(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    /// Drops the entry that is least missed. False if there is none that can go.
    pub fn evict_one(&self, patience: Reclaim) -> bool {
        let all = self.all();
        let ranked = all.iter().filter_map(|own| Some((own.next_to_go(patience)?, own)));
        let Some((_, cache)) = ranked.min_by_key(|(rank, _)| *rank) else { return false };
        cache.evict_next(patience);
        true
    }

    pub fn unheld_bytes(&self) -> usize {
        self.all().iter().map(|cache| cache.unheld_bytes()).sum()
    }

    fn all(&self) -> Vec<Arc<dyn Evictable>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
