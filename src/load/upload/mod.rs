//! The last stage: sends a staging buffer to the device, and launches the decode kernel on it.
//!
//! The GPU stage uploads compressed bytes itself, and shares the tables, the kernel and the timing here.

mod decode_kernel;
mod tables;
mod timing;
mod uploader;

pub(crate) use self::decode_kernel::{DecodeKernel, DecodeTarget};
pub(super) use self::tables::staged_len;
pub(crate) use self::tables::{ALIGNMENT, Tables};
pub(super) use self::timing::{UploadTiming, timed};
pub(super) use self::uploader::Uploader;
