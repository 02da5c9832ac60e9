//! The public methods of [`Device`]: opening one on a back end, describing it, and taking a stream.
//!
//! They need every back end, so they sit on top of this folder, and the files below use the back end
//! directly. They stay in one `impl` block, because api/rust.txt lists each block.

use std::str::FromStr;

#[cfg(feature = "cuda")]
use super::cuda;
use super::stream_pool::StreamKind;
use super::{Device, Stream, Transfer, host};
use crate::{Error, Result};

impl Device {
    /// The host back end, which uses main memory and the CPU.
    pub fn host() -> Self {
        Self::new(host::HostBackend)
    }

    /// A GPU, through its primary context: the one that PyTorch, CuPy and the CUDA runtime use.
    /// The calling thread's current context is left as it was.
    pub fn cuda(ordinal: u32) -> Result<Self> {
        #[cfg(feature = "cuda")]
        let device = cuda::CudaBackend::open(ordinal).map(Self::new);
        #[cfg(not(feature = "cuda"))]
        let device = Err("this build of ncfeed lacks the `cuda` feature".to_owned());
        device.map_err(|cause| Error::NoDevice { device: format!("cuda:{ordinal}"), cause })
    }

    /// The first GPU if the machine has one, else the host. The choice is logged.
    /// A GPU that is present but unusable is an error, not a reason to fall back to the host.
    pub fn auto() -> Result<Self> {
        #[cfg(feature = "cuda")]
        match cuda::absence() {
            Some(absence) => {
                log::log!(absence.level, "using the host back end: {}", absence.reason)
            }
            None => {
                let device = Self::cuda(0).map_err(|mut error| {
                    if let Error::NoDevice { cause, .. } = &mut error {
                        cause.push_str("; to run without a GPU, choose the device `host`");
                    }
                    error
                })?;
                let version = cuda::driver_version();
                log::info!("using {device} ({}), whose driver supports {version}", device.name());
                return Ok(device);
            }
        }
        #[cfg(not(feature = "cuda"))]
        log::info!("using the host back end: this build lacks the `cuda` feature");
        Ok(Self::host())
    }

    /// A few lines for a person to read: the GPU architectures that this build has kernels for, and
    /// the driver and the GPUs that it finds. It starts the driver, but takes no GPU memory.
    pub fn cuda_report() -> String {
        #[cfg(feature = "cuda")]
        return cuda::report();
        #[cfg(not(feature = "cuda"))]
        "CUDA kernels: none, as this build lacks the `cuda` feature".to_owned()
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
        self.backend().is_host()
    }

    /// The number of a GPU, or `None` for the host.
    pub fn ordinal(&self) -> Option<u32> {
        self.backend().ordinal()
    }

    /// The model name of the hardware.
    pub fn name(&self) -> &str {
        self.backend().name()
    }

    /// The identifier by which Vulkan and OpenGL know the same GPU, or `None` for the host.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.backend().uuid()
    }

    /// Bytes of memory that are free now. On the host, no more than the process's cgroups have left.
    pub fn free_memory(&self) -> Result<usize> {
        self.backend().free_memory()
    }

    /// Whether the device supports the transfer. Every device supports pageable and pinned copies.
    pub fn supports(&self, transfer: Transfer) -> bool {
        self.backend().unsupported_reason(transfer).is_none()
    }

    /// An idle stream: one from the device's pool whose work has finished, else a new one.
    pub fn stream(&self) -> Result<Stream> {
        Stream::from_pool(self, StreamKind::Normal)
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
