//! The host's side of arrays. The device's side is in `runtime::array`.
//!
//! This stays here because the public API spells the path `device::array::host::sealed`.

mod host;

pub use self::host::{HostArray, HostBuffer};
