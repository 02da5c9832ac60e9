//! The entries of a cache, and the order in which they are evicted.
//!
//! Evicted memory is returned to the caller, which frees it outside the lock: freeing can be slow.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use parking_lot::Mutex;

use crate::device::eviction::{Evictable, EvictionKey};
use crate::device::{Memory, Reclaim};

/// Identifies the contents of an entry. Equal keys mean equal bytes.
pub(crate) trait CacheKey: Any + Hash + PartialEq + Send + Sync {}

impl<T: Any + Hash + PartialEq + Send + Sync> CacheKey for T {}

struct Entry {
    key: Box<dyn Any + Send + Sync>,
    hash: u64,
    /// Cloned only under the lock, or from another clone. So a count of one means that nobody holds it.
    memory: Arc<Memory>,
}

impl Entry {
    /// If this is false, all that the last holder did is visible, such as its release events.
    fn is_held(&self) -> bool {
        let is_held = Arc::strong_count(&self.memory) > 1;
        // The count is read relaxed. This pairs with the release in the drop of the last clone.
        fence(Ordering::Acquire);
        is_held
    }
}

#[derive(Default)]
pub(super) struct Entries {
    /// Keyed by the time of last use, which is unique.
    by_last_use: BTreeMap<u64, Entry>,
    /// An index of `(hash of the key, time of last use)`.
    by_hash: BTreeSet<(u64, u64)>,
    hasher: RandomState,
    /// The size of all entries, plus the bytes reserved for entries that are being filled.
    pub bytes: usize,
    pub hits: u64,
    pub misses: u64,
}

impl Entries {
    /// When the entry with this key was last used.
    pub fn last_use<K: CacheKey>(&self, key: &K) -> Option<u64> {
        let hash = self.hasher.hash_one(key);
        let mut same_hash =
            self.by_hash.range((hash, 0)..=(hash, u64::MAX)).map(|&(_, last_use)| last_use);
        same_hash.find(|last_use| self.by_last_use[last_use].key.downcast_ref::<K>() == Some(key))
    }

    /// Looks an entry up, and counts that as a use.
    pub fn look_up(&mut self, key: &impl CacheKey, now: u64) -> Option<Arc<Memory>> {
        let entry = self.last_use(key).and_then(|last_use| self.take(last_use));
        let Some(entry) = entry else {
            self.misses += 1;
            return None;
        };
        self.hits += 1;
        let memory = Arc::clone(&entry.memory);
        self.put(entry, now);
        Some(memory)
    }

    /// Does nothing if another thread has already added the key.
    pub fn add(&mut self, key: impl CacheKey, memory: Arc<Memory>, now: u64) {
        if self.last_use(&key).is_none() {
            self.put(Entry { hash: self.hasher.hash_one(&key), key: Box::new(key), memory }, now);
        }
    }

    pub fn remove(&mut self, key: &impl CacheKey) -> Option<Arc<Memory>> {
        self.take(self.last_use(key)?).map(|entry| entry.memory)
    }

    /// Evicts entries until `bytes` more fit within `capacity`, reserves those bytes, and returns the
    /// evicted memory. If they cannot fit, it changes nothing and returns `None`.
    pub fn reserve(
        &mut self,
        bytes: usize,
        capacity: usize,
        reclaim: Reclaim,
    ) -> Option<Vec<Memory>> {
        let mut excess = self.bytes.saturating_sub(capacity.checked_sub(bytes)?);
        let mut victims = Vec::new();
        let mut candidates = self.eviction_order(reclaim);
        while excess > 0 {
            let last_use = candidates.next()?.last_use;
            excess = excess.saturating_sub(self.by_last_use[&last_use].memory.len());
            victims.push(last_use);
        }
        drop(candidates);
        let evicted = victims.into_iter().filter_map(|last_use| self.evict(last_use)).collect();
        self.bytes += bytes;
        Some(evicted)
    }

    /// The bytes that could be evicted, if necessary after running work has ended.
    pub fn evictable_bytes(&self) -> usize {
        self.evictable().map(|(_, entry)| entry.memory.len()).sum()
    }

    pub fn next_eviction(&self, reclaim: Reclaim) -> Option<EvictionKey> {
        self.eviction_order(reclaim).next()
    }

    pub fn evict_next(&mut self, reclaim: Reclaim) -> Option<Memory> {
        self.evict(self.next_eviction(reclaim)?.last_use)
    }

    pub fn evict_idle(&mut self) -> Vec<Memory> {
        let victims: Vec<EvictionKey> = self.eviction_order(Reclaim::WithoutWaiting).collect();
        victims.into_iter().filter_map(|key| self.evict(key.last_use)).collect()
    }

    fn evictable(&self) -> impl Iterator<Item = (&u64, &Entry)> {
        self.by_last_use.iter().filter(|(_, entry)| !entry.is_held())
    }

    fn eviction_order(&self, reclaim: Reclaim) -> impl Iterator<Item = EvictionKey> {
        let mut evictable = self.evictable();
        // Each entry is queried only once, since its work may end during the iteration.
        let mut busy = VecDeque::new();
        std::iter::from_fn(move || {
            for (&last_use, entry) in evictable.by_ref() {
                match entry.memory.is_released() {
                    true => return Some(EvictionKey { is_busy: false, last_use }),
                    false => busy.push_back(EvictionKey { is_busy: true, last_use }),
                }
            }
            busy.pop_front().filter(|_| reclaim == Reclaim::WaitingForKernels)
        })
    }

    fn evict(&mut self, last_use: u64) -> Option<Memory> {
        let memory = Arc::into_inner(self.take(last_use)?.memory)?;
        log::debug!("{} bytes are evicted from a cache on {}", memory.len(), memory.device());
        Some(memory)
    }

    fn put(&mut self, entry: Entry, now: u64) {
        self.bytes += entry.memory.len();
        self.by_hash.insert((entry.hash, now));
        self.by_last_use.insert(now, entry);
    }

    fn take(&mut self, last_use: u64) -> Option<Entry> {
        let entry = self.by_last_use.remove(&last_use)?;
        self.by_hash.remove(&(entry.hash, last_use));
        self.bytes -= entry.memory.len();
        Some(entry)
    }
}

impl Evictable for Mutex<Entries> {
    fn next_eviction(&self, reclaim: Reclaim) -> Option<EvictionKey> {
        self.lock().next_eviction(reclaim)
    }

    fn evict_next(&self, reclaim: Reclaim) {
        let evicted = self.lock().evict_next(reclaim);
        drop(evicted);
    }

    fn evictable_bytes(&self) -> usize {
        self.lock().evictable_bytes()
    }
}
