//! Keeps read-only data on the device for as long as there is room.

mod entries;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use self::entries::{Entries, Key};
use super::{Device, Memory, Reclaim};
use crate::Result;

/// Device memory for data that can be had again: [arrays](Self::keep), and the blocks of
/// [`Frames`](crate::FramesBuilder::cache). Clones share one cache.
///
/// It takes memory as data comes in. To stay within its capacity, and whenever an allocation on its
/// [`Device`] would fail, it evicts what was used least recently. It never evicts what is held, or
/// what running work reads.
///
/// ```
/// use ncfeed::{Cache, Device};
///
/// let device = Device::auto()?;
/// let (cache, stream) = (Cache::new(&device, 1 << 30), device.stream()?);
/// let weights = cache.keep(vec![0.5f32; 1000]);
/// for _ in 0..3 {
///     weights.hold()?.on(&stream, |view| assert_eq!(view.len(), 1000))?;
/// }
/// assert_eq!((cache.misses(), cache.hits()), (1, 2));
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Cache {
    device: Device,
    capacity: usize,
    entries: Arc<Mutex<Entries>>,
}

impl Cache {
    /// An empty cache of at most `capacity` bytes.
    pub fn new(device: &Device, capacity: usize) -> Self {
        let entries = Arc::new(Mutex::new(Entries::default()));
        device.0.caches.register(Arc::<Mutex<Entries>>::downgrade(&entries));
        Self { device: device.clone(), capacity, entries }
    }

    /// Evicts all that is not in use. An allocator other than ncfeed's may then have the memory.
    pub fn clear(&self) {
        let evicted = self.entries.lock().evict_idle();
        drop(evicted);
    }

    /// Where the data is kept.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The most bytes that it holds.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes that it holds now.
    pub fn resident_bytes(&self) -> usize {
        self.entries.lock().bytes
    }

    /// How often data was wanted and resident.
    pub fn hits(&self) -> u64 {
        self.entries.lock().hits
    }

    /// How often it was wanted and not.
    pub fn misses(&self) -> u64 {
        self.entries.lock().misses
    }

    /// The entry with this key, complete. It stays while the result lives.
    pub(crate) fn find(&self, key: &impl Key) -> Option<Arc<Memory>> {
        let memory = self.entries.lock().touch(key, self.now())?;
        if let Err(error) = memory.wait_until_written() {
            log::warn!("{error}; an entry of the cache is dropped");
            self.forget(key);
            return None;
        }
        Some(memory)
    }

    /// Adds an entry that `fill` writes, or queues the writes of; unless what is in use leaves no
    /// room for it. Running work may still read the memory, so `fill` writes it through a loan.
    pub(crate) fn insert(
        &self,
        key: impl Key,
        bytes: usize,
        patience: Reclaim,
        fill: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<Option<Arc<Memory>>> {
        let evicted = self.entries.lock().reserve(bytes, self.capacity, patience);
        let Some(mut evicted) = evicted else { return Ok(None) };
        // Freeing memory makes a GPU finish all its work, so what has the right size is used again.
        let fitting = evicted.iter().position(|memory| memory.len() == bytes);
        let fitting = fitting.map(|at| evicted.swap_remove(at));
        evicted.into_iter().for_each(Memory::free);
        let allocate = || Memory::with_patience(&self.device, bytes, patience);
        let memory = fitting.map_or_else(allocate, Ok);
        let filled = memory.and_then(|mut memory| fill(&mut memory).map(|()| Arc::new(memory)));

        let mut entries = self.entries.lock();
        entries.bytes -= bytes;
        let memory = filled?;
        entries.add(key, Arc::clone(&memory), self.now());
        Ok(Some(memory))
    }

    /// Whether the entry with this key is resident. Asking does not count as a use.
    pub(crate) fn contains(&self, key: &impl Key) -> bool {
        self.entries.lock().last_use(key).is_some()
    }

    /// The bytes that cannot be evicted.
    pub(crate) fn held_bytes(&self) -> usize {
        let entries = self.entries.lock();
        entries.bytes - entries.unheld_bytes()
    }

    pub(crate) fn forget(&self, key: &impl Key) {
        let removed = self.entries.lock().remove(key);
        drop(removed);
    }

    /// A number that is higher than any before on this device.
    pub(crate) fn now(&self) -> u64 {
        self.device.0.caches.now()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cache({} of {} bytes on {})", self.resident_bytes(), self.capacity, self.device)
    }
}
