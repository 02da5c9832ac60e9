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

#[cfg(feature = "testing")]
pub use self::kernel::Status;
#[cfg(feature = "testing")]
pub(super) use self::kernel::{InflateKernel, Job};
pub(super) use self::line::{Line, Promise};
pub(super) use self::parcel::{Packer, Parcel};
pub(super) use self::wave::{Wave, Waves};
use crate::util::names::named;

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

named!(Inflate, "place to inflate": Auto = "auto", Cpu = "cpu", Gpu = "gpu");
