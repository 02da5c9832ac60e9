//! The ways in which host memory can reach a kernel.

use std::fmt;
use std::str::FromStr;

use super::Device;
use crate::{Error, Result};

/// How bytes get from host memory to a kernel. All ways give the same values.
///
/// It prints as, and parses from, `pageable`, `pinned`, `in-place`, `zero-copy` or `unified`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transfer {
    /// The driver copies from ordinary memory. It needs nothing pinned.
    Pageable,
    /// Several threads fill pinned staging, which is copied without the CPU.
    #[default]
    Pinned,
    /// Ordinary memory is pinned where it lies, and copied from there: a fold's slices, or the
    /// readers' buffers.
    InPlace,
    /// Kernels read pinned host memory over the bus, so staging takes no device memory. A fold pins
    /// its slices in place for them.
    ZeroCopy,
    /// Several threads fill unified memory, which is prefetched to the device and back.
    Unified,
}

impl Transfer {
    /// Every way there is.
    pub const ALL: &[Self] =
        &[Self::Pageable, Self::Pinned, Self::InPlace, Self::ZeroCopy, Self::Unified];

    /// The name that it prints as.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pageable => "pageable",
            Self::Pinned => "pinned",
            Self::InPlace => "in-place",
            Self::ZeroCopy => "zero-copy",
            Self::Unified => "unified",
        }
    }

    pub(crate) fn check(self, device: &Device) -> Result<()> {
        device.backend().lacks(self).map_or(Ok(()), |cause| {
            Err(Error::NoTransfer { device: device.to_string(), transfer: self.name(), cause })
        })
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Transfer {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|own| own.name() == name).ok_or_else(|| {
            let known: Vec<&str> = Self::ALL.iter().map(|own| own.name()).collect();
            let fault = format!("unknown transfer {name:?}; expected one of {}", known.join(", "));
            Error::InvalidArgument(fault)
        })
    }
}
