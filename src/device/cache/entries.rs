//! What a cache holds, and in which order it lets go.
//!
//! Memory that leaves is handed to the caller, who frees it without the lock: that can take long.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use parking_lot::Mutex;

use crate::device::eviction::{Evictable, Rank};
use crate::device::{Memory, Reclaim};

/// Says what an entry holds. Equal keys mean equal bytes.
pub(crate) trait Key: Any + Hash + PartialEq + Send + Sync {}

impl<T: Any + Hash + PartialEq + Send + Sync> Key for T {}

struct Entry {
    key: Box<dyn Any + Send + Sync>,
    hash: u64,
    /// Is cloned only under the lock, or from a clone. So with a count of one it is not held.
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
    /// By when they were last used.
    by_use: BTreeMap<u64, Entry>,
    /// The hash of each one's key, and that time.
    by_hash: BTreeSet<(u64, u64)>,
    hasher: RandomState,
    /// Of the entries, and of those that room is reserved for.
    pub bytes: usize,
    pub hits: u64,
    pub misses: u64,
}

impl Entries {
    /// When the entry with this key was last used.
    pub fn last_use<K: Key>(&self, key: &K) -> Option<u64> {
        let hash = self.hasher.hash_one(key);
        let mut alike = self.by_hash.range((hash, 0)..=(hash, u64::MAX)).map(|&(_, used)| used);
        alike.find(|used| self.by_use[used].key.downcast_ref::<K>() == Some(key))
    }

    /// Looks an entry up, and counts that as a use.
    pub fn touch(&mut self, key: &impl Key, now: u64) -> Option<Arc<Memory>> {
        let entry = self.last_use(key).and_then(|used| self.take(used));
        *(if entry.is_some() { &mut self.hits } else { &mut self.misses }) += 1;
        let memory = Arc::clone(&entry.as_ref()?.memory);
        self.put(entry?, now);
        Some(memory)
    }

    /// Does nothing if another thread has been quicker.
    pub fn add(&mut self, key: impl Key, memory: Arc<Memory>, now: u64) {
        if self.last_use(&key).is_none() {
            self.put(Entry { hash: self.hasher.hash_one(&key), key: Box::new(key), memory }, now);
        }
    }

    pub fn remove(&mut self, key: &impl Key) -> Option<Arc<Memory>> {
        self.take(self.last_use(key)?).map(|entry| entry.memory)
    }

    /// Makes room for `bytes` more within `capacity`, and counts them; or else changes nothing.
    pub fn reserve(
        &mut self,
        bytes: usize,
        capacity: usize,
        patience: Reclaim,
    ) -> Option<Vec<Memory>> {
        let mut excess = self.bytes.saturating_sub(capacity.checked_sub(bytes)?);
        let (mut going, mut candidates) = (Vec::new(), self.in_order_of_going(patience));
        while excess > 0 {
            let (_, used) = candidates.next()?;
            excess = excess.saturating_sub(self.by_use[&used].memory.len());
            going.push(used);
        }
        drop(candidates);
        let evicted = going.into_iter().filter_map(|used| self.evict(used)).collect();
        self.bytes += bytes;
        Some(evicted)
    }

    /// Of what can be evicted, if need be after its work has run.
    pub fn unheld_bytes(&self) -> usize {
        self.unheld().map(|(_, entry)| entry.memory.len()).sum()
    }

    pub fn next_to_go(&self, patience: Reclaim) -> Option<Rank> {
        self.in_order_of_going(patience).next()
    }

    pub fn evict_next(&mut self, patience: Reclaim) -> Option<Memory> {
        self.evict(self.next_to_go(patience)?.1)
    }

    pub fn evict_idle(&mut self) -> Vec<Memory> {
        let going: Vec<Rank> = self.in_order_of_going(Reclaim::WithoutWaiting).collect();
        going.into_iter().filter_map(|(_, used)| self.evict(used)).collect()
    }

    fn unheld(&self) -> impl Iterator<Item = (&u64, &Entry)> {
        self.by_use.iter().filter(|(_, entry)| !entry.is_held())
    }

    fn in_order_of_going(&self, patience: Reclaim) -> impl Iterator<Item = Rank> {
        let mut unheld = self.unheld();
        // Each is asked once, since work may end meanwhile.
        let mut busy = VecDeque::new();
        std::iter::from_fn(move || {
            for (&used, entry) in unheld.by_ref() {
                match entry.memory.is_released() {
                    true => return Some((false, used)),
                    false => busy.push_back((true, used)),
                }
            }
            busy.pop_front().filter(|_| patience == Reclaim::WaitingForKernels)
        })
    }

    fn evict(&mut self, used: u64) -> Option<Memory> {
        let memory = Arc::into_inner(self.take(used)?.memory)?;
        log::debug!("{} bytes are evicted from a cache on {}", memory.len(), memory.device());
        Some(memory)
    }

    fn put(&mut self, entry: Entry, now: u64) {
        self.bytes += entry.memory.len();
        self.by_hash.insert((entry.hash, now));
        self.by_use.insert(now, entry);
    }

    fn take(&mut self, used: u64) -> Option<Entry> {
        let entry = self.by_use.remove(&used)?;
        self.by_hash.remove(&(entry.hash, used));
        self.bytes -= entry.memory.len();
        Some(entry)
    }
}

impl Evictable for Mutex<Entries> {
    fn next_to_go(&self, patience: Reclaim) -> Option<Rank> {
        self.lock().next_to_go(patience)
    }

    fn evict_next(&self, patience: Reclaim) {
        let evicted = self.lock().evict_next(patience);
        drop(evicted);
    }

    fn unheld_bytes(&self) -> usize {
        self.lock().unheld_bytes()
    }
}
