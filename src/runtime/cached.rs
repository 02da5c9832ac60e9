//! The caller's own data in a cache.

use std::fmt;
use std::ops::Deref;

use parking_lot::Mutex;

use super::Array;
use crate::device::{DeviceCache, Reclaim};
use crate::{Element, Error, Result};

/// Read-only data that stays on the host, with a copy on the device until its [`Cache`](crate::Cache)
/// evicts it.
pub struct Cached<T> {
    cache: DeviceCache,
    key: u64,
    /// Locked from a look-up until its upload has ended, so that two threads do not both upload.
    values: Mutex<Box<dyn AsRef<[T]> + Send + Sync>>,
}

impl<T: Element> Cached<T> {
    pub(super) fn new(
        cache: DeviceCache,
        key: u64,
        values: Box<dyn AsRef<[T]> + Send + Sync>,
    ) -> Self {
        Self { cache, key, values: Mutex::new(values) }
    }

    /// The data on the device. If it is not there, this uploads it and waits.
    ///
    /// To evict other entries it may wait for the work that reads them. It fails with
    /// [`Error::OverBudget`] if the entries that are held leave too little capacity.
    pub fn hold(&self) -> Result<Resident<T>> {
        let values = self.values.lock();
        let bytes: &[u8] = bytemuck::cast_slice((**values).as_ref());
        let memory = match self.cache.find(&self.key) {
            None => {
                let reclaim = Reclaim::WaitingForKernels;
                self.cache.insert(self.key, bytes.len(), reclaim, |memory| memory.write(bytes))?
            }
            found => found,
        };
        let memory = memory.ok_or_else(|| {
            let held = self.cache.held_bytes();
            Error::OverBudget {
                what: format!("an array of {} bytes, with what is held of its cache,", bytes.len()),
                needed: held.saturating_add(bytes.len()) as u64,
                limit: self.cache.capacity() as u64,
                mend: "hold less at a time, or make the cache larger",
            }
        })?;
        Ok(Resident(Array::from_memory(memory)))
    }

    /// Whether the data is on the device now. Asking does not count as a use.
    pub fn is_resident(&self) -> bool {
        self.cache.contains(&self.key)
    }
}

impl<T> Drop for Cached<T> {
    fn drop(&mut self) {
        self.cache.forget(&self.key);
    }
}

impl<T: Element> fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cached({} in {:?})", T::DTYPE, self.cache)
    }
}

/// Keeps [`Cached`] data on the device. It derefs to an [`Array`] that cannot be written.
///
/// Drop it as soon as its kernels are queued: the data is not evicted before they have run.
pub struct Resident<T>(Array<T>);

impl<T> Deref for Resident<T> {
    type Target = Array<T>;

    fn deref(&self) -> &Array<T> {
        &self.0
    }
}

impl<T: Element> fmt::Debug for Resident<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resident").field(&self.0).finish()
    }
}
