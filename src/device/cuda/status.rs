//! Turns the driver's status codes into messages that say what to do.

use std::ffi::CStr;
use std::ptr;

use cust::error::CudaError;

use super::driver::{self, Status};
use crate::{Error, Result};

pub(super) fn check(operation: &'static str, status: Status) -> Result<()> {
    match status {
        driver::SUCCESS => Ok(()),
        status => Err(Error::Device { operation, cause: describe(status) }),
    }
}

/// For `map_err` on a call through cust.
pub(super) fn failure(operation: &'static str) -> impl Fn(CudaError) -> Error {
    move |error| Error::Device { operation, cause: describe_cust(error) }
}

/// Not `CudaError`'s `Display`, which calls the driver and can fail.
pub(super) fn describe_cust(error: CudaError) -> String {
    match error {
        // cust folds every code that it does not know into this one.
        CudaError::UnknownError => "an error unknown to cust; the driver may be older than the \
                                    toolkit that built ncfeed"
            .into(),
        known => advice(known as u32).map_or_else(|| format!("{known:?}"), Into::into),
    }
}

pub(super) fn advice(status: Status) -> Option<&'static str> {
    Some(match status {
        2 => "out of memory",
        3 => {
            "CUDA was started before this process was forked, and does not survive that; start \
             the process afresh, as Python's `spawn` method does"
        }
        driver::STUB_LIBRARY => {
            "libcuda is the toolkit's stub, not a driver; install the NVIDIA driver, and take \
               the stubs folder out of LD_LIBRARY_PATH"
        }
        46 => "the GPU is busy or in exclusive mode; see nvidia-smi",
        driver::NO_DEVICE => "the driver sees no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES",
        209 => {
            "ncfeed has no kernels for this GPU; it needs compute capability 7.0 or newer, \
                and a toolkit that knows the card"
        }
        222 => "the driver is older than the toolkit that built ncfeed; update the driver",
        700 | 719 => {
            "a kernel in this process has crashed, and CUDA cannot be used until the \
                      process restarts; find it with compute-sanitizer"
        }
        driver::ALREADY_PINNED => "part of it is pinned already",
        803 | 804 => {
            "libcuda and the kernel's driver are of different versions; reboot, or \
                      reinstall the driver"
        }
        _ => return None,
    })
}

pub(super) fn describe(status: Status) -> String {
    let mut text = ptr::null();
    let cause = match advice(status) {
        Some(advice) => advice,
        // SAFETY: `text` is a place for the result, which is a static string on success.
        None => unsafe {
            match driver::cuGetErrorString(status, &mut text) {
                driver::SUCCESS => CStr::from_ptr(text).to_str().unwrap_or_default(),
                _ => "unknown error",
            }
        },
    };
    format!("{cause} (CUDA error {status})")
}
