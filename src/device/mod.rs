//! Devices, their memory and their streams. Knows no file.

mod backend;
#[cfg(feature = "cuda")]
mod cuda;
mod host;
mod memory;
mod staging;
mod stream;
mod timer;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use backend::Backend;
pub(crate) use backend::{Event, GROUP_THREADS, Kernel};
pub use memory::View;
pub(crate) use memory::{HostMemory, Memory};
pub(crate) use staging::{Staging, StagingPool, copy_past_cache};
use stream::StreamPool;
pub use stream::{AsStream, RawStream, Stream};
pub(crate) use timer::Timer;

use crate::{Error, Result};

/// Where frames are delivered: a CUDA GPU, or the host. Clones share one device.
///
/// The host is a full back end with the same ordering rules: its streams are threads.
/// A device parses from `auto`, `host`, `cuda` or `cuda:N`.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    streams: StreamPool,
    backend: Box<dyn Backend>,
}

impl Device {
    fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(Shared { streams: StreamPool::default(), backend: Box::new(backend) }))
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

    /// Whether this is the host back end.
    pub fn is_host(&self) -> bool {
        self.backend().ordinal().is_none()
    }

    /// The hardware's own name.
    pub fn name(&self) -> &str {
        self.backend().name()
    }

    /// Bytes of memory that are free now.
    pub fn free_memory(&self) -> Result<usize> {
        self.backend().free_memory()
    }

    /// An idle stream: one from the device's pool whose work has finished, else a new one.
    pub fn stream(&self) -> Result<Stream> {
        Stream::take(self, false)
    }

    /// A stream whose kernels go ahead of the consumer's.
    pub(crate) fn urgent_stream(&self) -> Result<Stream> {
        Stream::take(self, true)
    }

    fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }
}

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
