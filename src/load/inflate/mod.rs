//! Inflating on the device: chunks cross the bus as they lie in the file.
//!
//! ```text
//! reader: fill a parcel ─▶ line ─▶ wave: gather and upload ─▶ inflate ─▶ decode ─▶ settle
//! ```
//!
//! A GPU inflates one stream no faster than a core does, but hundreds at once. So the parcels of any
//! readers, files and loads are gathered into waves of one launch each.

mod kernel;
mod line;
mod parcel;
mod wave;

use std::fmt;
use std::str::FromStr;

#[cfg(feature = "testing")]
pub use self::kernel::Status;
#[cfg(feature = "testing")]
pub(super) use self::kernel::{InflateKernel, Job};
pub(super) use self::line::{Line, Promise};
pub(super) use self::parcel::{Packer, Parcel};
pub(super) use self::wave::{Wave, Waves};
use crate::{Error, Result};

/// Where deflated chunks are inflated. All choices give the same values and the same errors.
///
/// It prints as, and parses from, `auto`, `cpu` or `gpu`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Inflate {
    /// On the GPU, unless the cores would be as fast. They help whenever the GPU falls behind.
    #[default]
    Auto,
    /// By the readers, which takes no scratch on the device.
    Cpu,
    /// On the device, for every chunk that staging and the memory budget have room for. The host back
    /// end's streams stand in for a GPU.
    Gpu,
}

impl Inflate {
    /// Every choice there is.
    pub const ALL: &[Self] = &[Self::Auto, Self::Cpu, Self::Gpu];
}

impl fmt::Display for Inflate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Inflate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|own| own.to_string() == name).ok_or_else(|| {
            Error::InvalidArgument(format!("cannot inflate on {name:?}; expected auto, cpu or gpu"))
        })
    }
}
