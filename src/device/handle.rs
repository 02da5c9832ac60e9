//! [`Device`]: a back end, with the pools and caches that all clones share.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Transfer;
use super::backend::Backend;
use super::eviction::Caches;
use super::retired::Retired;
use super::scalar_pool::CellPool;
use super::stream_pool::StreamPool;
use crate::{Error, Result};

/// Where frames are delivered: a CUDA GPU, or the host. Clones share one pool of streams, and
/// give way to each other's [caches](crate::Cache), so open a device once. Two are equal if they are the same hardware.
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
pub struct Device(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub streams: StreamPool,
    cells: CellPool,
    pub caches: Caches,
    pub retired: Retired,
    pub making_room: Mutex<()>,
    backend: Box<dyn Backend>,
}

impl Device {
    pub(super) fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(Shared {
            streams: Default::default(),
            cells: Default::default(),
            caches: Default::default(),
            retired: Default::default(),
            making_room: Default::default(),
            backend: Box::new(backend),
        }))
    }

    /// Whether this is the host back end.
    pub fn is_host(&self) -> bool {
        self.backend().ordinal().is_none()
    }

    /// The number of a GPU, or `None` for the host.
    pub fn ordinal(&self) -> Option<u32> {
        self.backend().ordinal()
    }

    /// The hardware's own name.
    pub fn name(&self) -> &str {
        self.backend().name()
    }

    /// Bytes of memory that are free now.
    pub fn free_memory(&self) -> Result<usize> {
        self.backend().free_memory()
    }

    /// Whether data can be moved to it that way. All can take pageable and pinned copies.
    pub fn supports(&self, transfer: Transfer) -> bool {
        self.backend().lacks(transfer).is_none()
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    /// The root of sysfs, and the device's address on the bus there.
    pub(crate) fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        self.backend().on_the_bus()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn cells(&self) -> &CellPool {
        &self.0.cells
    }

    pub(crate) fn retired(&self) -> &Retired {
        &self.0.retired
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
    pub(crate) fn check(self, device: &Device) -> Result<()> {
        device.backend().lacks(self).map_or(Ok(()), |cause| {
            Err(Error::NoTransfer { device: device.to_string(), transfer: self.name(), cause })
        })
    }
}
