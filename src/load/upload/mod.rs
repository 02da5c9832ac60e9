//! The last stage: sends a staging buffer to the device, and launches the decode kernel on it.
//!
//! An inflate worker uploads compressed bytes itself, but uses this module's kernel and timing.

mod decode_kernel;
mod timing;
mod uploader;

pub(crate) use self::decode_kernel::UploadAddresses;
#[cfg(feature = "testing")]
pub(crate) use self::decode_kernel::{DecodeKernel, DecodeTarget};
pub(super) use self::decode_kernel::{decode_on_this_thread, launch_decode};
pub(super) use self::timing::{UploadTiming, timed};
pub(super) use self::uploader::Uploader;
