//! [`Cache`]: the caller's handle to a cache of device memory.

use std::fmt;
use std::sync::Arc;

use super::Cached;
use crate::device::{CacheKey, Device, DeviceCache, Memory, Reclaim};
use crate::{Element, Result};

/// Device memory for data that can be loaded again: [arrays](Self::keep), and the blocks of
/// [`Frames`](crate::FramesBuilder::cache). Clones share one cache.
///
/// The cache allocates as data is added. To stay within its capacity, and whenever an allocation on
/// its [`Device`] would fail, it evicts the least recently used entries. It never evicts an entry
/// that is held, or that running work reads.
///
/// ```
/// use ncfeed::{Cache, Device};
///
/// let device = Device::auto()?;
/// let cache = Cache::new(&device, 1 << 30);
/// let stream = device.stream()?;
/// let weights = cache.keep(vec![0.5f32; 1000]);
/// for _ in 0..3 {
///     weights.hold()?.on(&stream, |view| assert_eq!(view.len(), 1000))?;
/// }
/// assert_eq!((cache.misses(), cache.hits()), (1, 2));
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Cache {
    inner: DeviceCache,
}

impl Cache {
    /// An empty cache of at most `capacity` bytes.
    pub fn new(device: &Device, capacity: usize) -> Self {
        Self { inner: DeviceCache::new(device, capacity) }
    }

    /// Takes ownership of host data, such as a `Vec`, and uploads it whenever it is needed but not
    /// resident.
    pub fn keep<T: Element>(&self, values: impl AsRef<[T]> + Send + Sync + 'static) -> Cached<T> {
        Cached::new(self.inner.clone(), self.inner.now(), Box::new(values))
    }

    /// Evicts every entry that is not in use, so that other allocators can have the memory.
    pub fn clear(&self) {
        self.inner.clear();
    }

    /// The device that holds the data.
    pub fn device(&self) -> &Device {
        self.inner.device()
    }

    /// The most bytes that the cache may hold.
    pub fn capacity(&self) -> usize {
        self.inner.capacity()
    }

    /// The bytes that the cache holds now.
    pub fn resident_bytes(&self) -> usize {
        self.inner.resident_bytes()
    }

    /// The number of look-ups that found their data resident.
    pub fn hits(&self) -> u64 {
        self.inner.hits()
    }

    /// The number of look-ups that did not find their data resident.
    pub fn misses(&self) -> u64 {
        self.inner.misses()
    }

    /// See [`DeviceCache::find`].
    pub(crate) fn find(&self, key: &impl CacheKey) -> Option<Arc<Memory>> {
        self.inner.find(key)
    }

    /// See [`DeviceCache::insert`].
    pub(crate) fn insert(
        &self,
        key: impl CacheKey,
        bytes: usize,
        reclaim: Reclaim,
        fill: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<Option<Arc<Memory>>> {
        self.inner.insert(key, bytes, reclaim, fill)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
