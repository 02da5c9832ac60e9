//! [`Device`]: a back end, with the pools and caches that all clones share.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Transfer;
use super::backend::Backend;
use super::deferred_drop::DeferredDrops;
use super::eviction::CacheRegistry;
use super::scalar_pool::ScalarPool;
use super::stream_pool::StreamPool;
use crate::{Error, Result};

/// Where frames are delivered: a CUDA GPU, or the host. Clones share one pool of streams, and
/// evict from the same [caches](crate::Cache) when memory is short, so open a device once. Two
/// devices are equal if they are the same hardware.
///
/// The host is a full back end with the same ordering rules: its streams are threads.
/// A device parses from `auto`, `host`, `cuda` or `cuda:N`.
///
/// ```
/// use ncfeed::{Device, Error};
///
/// assert!("host".parse::<Device>()?.is_host());
/// assert!(matches!(Device::cuda(99), Err(Error::NoDevice { .. }))); // never the host instead
/// println!("{}", Device::auto()?.name());
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(pub(super) Arc<DeviceState>);

pub(super) struct DeviceState {
    pub stream_pool: StreamPool,
    scalar_pool: ScalarPool,
    pub caches: CacheRegistry,
    pub deferred_drops: DeferredDrops,
    /// Held by the thread that is freeing memory for a failed allocation.
    pub reclaim_lock: Mutex<()>,
    backend: Box<dyn Backend>,
}

impl Device {
    pub(super) fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(DeviceState {
            stream_pool: Default::default(),
            scalar_pool: Default::default(),
            caches: Default::default(),
            deferred_drops: Default::default(),
            reclaim_lock: Default::default(),
            backend: Box::new(backend),
        }))
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    /// The root of sysfs, and the device's PCI address.
    #[cfg(feature = "testing")]
    pub(crate) fn pci_location(&self) -> Option<(std::path::PathBuf, String)> {
        self.backend().pci_location().map(|location| (location.sysfs_root, location.address))
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn scalar_pool(&self) -> &ScalarPool {
        &self.0.scalar_pool
    }

    pub(crate) fn deferred_drops(&self) -> &DeferredDrops {
        &self.0.deferred_drops
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.backend().ordinal() == other.backend().ordinal()
    }
}

impl Eq for Device {}

/// `host` or `cuda:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.backend().ordinal() {
            Some(ordinal) => write!(f, "cuda:{ordinal}"),
            None => f.write_str("host"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

impl Transfer {
    /// Fails if `device` does not support this transfer.
    pub(crate) fn check(self, device: &Device) -> Result<()> {
        device.backend().unsupported_reason(self).map_or(Ok(()), |cause| {
            Err(Error::NoTransfer { device: device.to_string(), transfer: self.name(), cause })
        })
    }
}
