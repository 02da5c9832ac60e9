//! Devices, their memory and their streams, and the ways to move data there. Knows no file.

mod array;
mod backend;
mod cache;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "testing")]
mod fault_injection;
mod fold;
mod group;
mod host;
mod host_memory;
mod memory;
mod placement;
mod retired;
mod room;
mod staging;
mod stream;
mod timer;
mod transfer;
mod view;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::array::ReadableArray;
pub use self::array::{Array, HostArray, HostBuffer, Pending};
use self::backend::Backend;
pub(crate) use self::backend::{Event, GROUP_THREADS, Kernel};
pub use self::cache::{Cache, Cached, Resident};
#[cfg(feature = "testing")]
pub use self::fault_injection::{DeviceFault, FaultInjectingBackend};
pub use self::fold::{Fold, FoldBuilder, Phases, Slices};
pub use self::group::{Group, Member};
pub(crate) use self::host_memory::HostMemory;
pub(crate) use self::memory::Memory;
pub(crate) use self::placement::Cpus;
pub use self::placement::Placement;
pub(crate) use self::room::Reclaim;
pub(crate) use self::staging::{Staging, StagingPool, copy_past_cache};
pub use self::stream::{AsStream, RawStream, Stream};
pub use self::timer::Timer;
pub use self::transfer::Transfer;
pub use self::view::{View, ViewMut};
use crate::{Error, Result};

/// Where frames are delivered: a CUDA GPU, or the host. Clones share one pool of streams, and
/// give way to each other's [caches](Cache), so open a device once. Two are equal if they are the same hardware.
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
pub struct Device(Arc<Shared>);

struct Shared {
    streams: stream::StreamPool,
    cells: array::CellPool,
    caches: cache::Caches,
    retired: retired::Retired,
    making_room: parking_lot::Mutex<()>,
    backend: Box<dyn Backend>,
}

impl Device {
    fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(Shared {
            streams: Default::default(),
            cells: Default::default(),
            caches: Default::default(),
            retired: Default::default(),
            making_room: Default::default(),
            backend: Box::new(backend),
        }))
    }

    /// The host's own memory and cores.
    pub fn host() -> Self {
        Self::new(host::Host)
    }

    /// A GPU, through its primary context: the one that PyTorch, CuPy and the CUDA runtime use.
    /// The calling thread's current context is left as it was.
    pub fn cuda(ordinal: u32) -> Result<Self> {
        #[cfg(feature = "cuda")]
        let device = cuda::Cuda::open(ordinal).map(Self::new);
        #[cfg(not(feature = "cuda"))]
        let device = Err("this build of ncfeed lacks the `cuda` feature".to_owned());
        device.map_err(|cause| Error::NoDevice { device: format!("cuda:{ordinal}"), cause })
    }

    /// The first GPU if the machine has one, else the host. The choice is logged.
    /// A GPU that is there but cannot be used is an error, not a reason to take the host.
    pub fn auto() -> Result<Self> {
        #[cfg(feature = "cuda")]
        let absence = cuda::absence().map(|reason| (log::Level::Warn, reason));
        #[cfg(not(feature = "cuda"))]
        let absence = Some((log::Level::Info, "this build lacks the `cuda` feature"));
        if let Some((level, reason)) = absence {
            log::log!(level, "using the host back end: {reason}");
            return Ok(Self::host());
        }
        Self::cuda(0).inspect(|device| log::info!("using {device} ({})", device.name()))
    }

    /// Every GPU of the machine, or else the host, as for [`Self::auto`].
    pub fn all() -> Result<Vec<Self>> {
        let first = Self::auto()?;
        #[cfg(feature = "cuda")]
        if !first.is_host() {
            return [Ok(first)].into_iter().chain((1..cuda::count()?).map(Self::cuda)).collect();
        }
        Ok(vec![first])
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

    /// An idle stream: one from the device's pool whose work has finished, else a new one.
    pub fn stream(&self) -> Result<Stream> {
        Stream::take(self, stream::Kind::Ordinary)
    }

    /// A stream whose kernels go ahead of the consumer's.
    pub(crate) fn urgent_stream(&self) -> Result<Stream> {
        Stream::take(self, stream::Kind::Urgent)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    /// Refuses a stream on which nothing of this device can be lent.
    pub(crate) fn check_stream(&self, stream: &Stream) -> Result<()> {
        stream::queue_of(self, stream).map(drop)
    }

    /// The root of sysfs, and the device's address on the bus there.
    pub(crate) fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        self.backend().on_the_bus()
    }

    fn backend(&self) -> &dyn Backend {
        &*self.0.backend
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

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Self::auto(),
            ("host", _) => Ok(Self::host()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::InvalidArgument(format!(
                "unknown device {name:?}; expected auto, host or cuda:N"
            ))),
        }
    }
}
