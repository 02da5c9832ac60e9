//! The host slices that a fold runs over. The fold itself is in `runtime::fold`.
//!
//! This stays here because the public API spells the path `device::fold::slices::sealed`.

mod slices;

pub use self::slices::Slices;
pub(crate) use self::slices::{SliceInfo, common_len};
