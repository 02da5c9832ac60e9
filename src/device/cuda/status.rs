//! Turns the driver's status codes into messages that say what to do.

use std::ffi::CStr;
use std::ptr;

use super::driver::{self, Status};
use super::library;
use crate::{Error, Result};

pub(super) fn check(operation: &'static str, status: Status) -> Result<()> {
    explain(status).map_err(|cause| Error::Device { operation, cause })
}

/// Turns any status but success into its description.
pub(super) fn explain(status: Status) -> Result<(), String> {
    if status == driver::SUCCESS { Ok(()) } else { Err(describe(status)) }
}

pub(super) fn advice(status: Status) -> Option<&'static str> {
    Some(match status {
        driver::OUT_OF_MEMORY => "out of memory",
        driver::NOT_INITIALIZED => {
            "CUDA was started before this process was forked, and does not survive that; start \
             the process afresh, as Python's `spawn` method does"
        }
        driver::STUB_LIBRARY => {
            "libcuda is the toolkit's stub, not a driver; install the NVIDIA driver, and take \
               the stubs folder out of LD_LIBRARY_PATH"
        }
        library::CALL_REQUIRES_NEWER_DRIVER => {
            "the NVIDIA driver lacks a function that this needs; update the driver"
        }
        driver::DEVICE_UNAVAILABLE => {
            "the GPU is busy or in exclusive mode; see nvidia-smi for its compute mode and for the \
             process that holds it"
        }
        driver::NO_DEVICE => "the driver sees no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES",
        driver::NO_BINARY_FOR_GPU => {
            "ncfeed has no kernels for this GPU; it needs compute capability 7.0 or newer, \
                and a toolkit that knows the card"
        }
        driver::INVALID_IMAGE | driver::UNSUPPORTED_PTX_VERSION => {
            "the driver is older than the toolkit that built ncfeed; update the driver, to at least \
             525 for CUDA 12 or 580 for CUDA 13"
        }
        driver::ILLEGAL_ADDRESS | driver::LAUNCH_FAILED => {
            "a kernel in this process has crashed, and CUDA cannot be used until the \
                      process restarts; find it with compute-sanitizer"
        }
        driver::ALREADY_PINNED => "part of it is pinned already",
        driver::SYSTEM_DRIVER_MISMATCH | driver::COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "libcuda and the kernel's driver are of different versions; reboot, or \
                      reinstall the driver"
        }
        _ => return None,
    })
}

fn describe(status: Status) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_gpu_is_not_blamed_on_an_old_driver() {
        let message = describe(46);
        assert!(message.contains("exclusive mode") && message.ends_with("(CUDA error 46)"));
        assert!(!message.contains("older") && describe(222).contains("older"));
        assert!(describe(200).contains("older"));
    }
}
