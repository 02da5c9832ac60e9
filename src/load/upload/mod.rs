//! The last stage: sends a staging buffer to the device, and launches the decode kernel on it.
//!
//! An inflate worker uploads compressed bytes itself, but uses this module's tables, kernel and
//! timing.

mod decode_kernel;
mod tables;
mod timing;
mod uploader;

pub(crate) use self::decode_kernel::{DecodeKernel, DecodeTarget};
pub(super) use self::tables::staged_len;
pub(crate) use self::tables::{ALIGNMENT, Tables};
pub(super) use self::timing::{UploadTiming, timed};
pub(super) use self::uploader::Uploader;
