//! Starts the driver and asks what the machine has. Nothing here creates a context.

use std::ffi::CStr;
use std::path::Path;

use super::{driver, library, status};

/// Why a machine has no GPU, and how loudly to say so.
pub(in crate::device) struct Absence {
    pub reason: String,
    pub level: log::Level,
}

/// Loads and initialises the driver. A second call costs nothing.
pub(super) fn start_driver() -> Result<(), String> {
    match library::load_error() {
        Some(cause) => Err(format!("no NVIDIA driver was found ({cause})")),
        None => status::explain(initialise()),
    }
}

fn initialise() -> driver::Status {
    // SAFETY: the call has no preconditions.
    unsafe { driver::cuInit(0) }
}

/// `None` if this machine has a GPU, or if its driver fails for another reason than having none.
pub(in crate::device) fn absence() -> Option<Absence> {
    if library::load_error().is_some() {
        // Having no driver is ordinary, unless the kernel has its half, as in a container that was
        // started without the GPU.
        let has_kernel_module = Path::new("/proc/driver/nvidia/version").exists();
        let level = if has_kernel_module { log::Level::Warn } else { log::Level::Info };
        return start_driver().err().map(|reason| Absence { reason, level });
    }
    let status = initialise();
    let is_absent = matches!(status, driver::NO_DEVICE | driver::STUB_LIBRARY);
    let reason = status::advice(status).filter(|_| is_absent)?.to_owned();
    Some(Absence { reason, level: log::Level::Warn })
}

/// The newest CUDA that the driver supports, such as `CUDA 12.4`.
pub(in crate::device) fn driver_version() -> String {
    let mut version = 0;
    // SAFETY: `version` is a place for the result.
    match unsafe { driver::cuDriverGetVersion(&mut version) } {
        driver::SUCCESS => format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
        _ => "an unknown version of CUDA".to_owned(),
    }
}

pub(super) fn device_count() -> Result<u32, String> {
    let mut count = 0;
    // SAFETY: `count` is a place for the result.
    status::explain(unsafe { driver::cuDeviceGetCount(&mut count) })?;
    Ok(count as u32)
}

/// The `CUdevice` of a GPU, and its model name.
pub(super) fn find_device(ordinal: u32) -> Result<(i32, String), String> {
    let mut device = 0;
    // SAFETY: `device` is a place for the result.
    status::explain(unsafe { driver::cuDeviceGet(&mut device, ordinal as i32) })?;
    let mut text = [0u8; 256];
    // The last byte stays NUL, however long the name is.
    let capacity = text.len() as i32 - 1;
    // SAFETY: `text` holds `capacity` bytes.
    status::explain(unsafe {
        driver::cuDeviceGetName(text.as_mut_ptr().cast(), capacity, device)
    })?;
    let name = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Ok((device, name.into_owned()))
}

/// A line each for the kernels of this build, the driver and every GPU.
pub(in crate::device) fn report() -> String {
    let mut lines = vec![format!("CUDA kernels: {}", env!("NCFEED_ARCHITECTURES"))];
    let mut list_gpus = || {
        start_driver()?;
        lines.push(format!("driver: supports {}", driver_version()));
        for ordinal in 0..device_count()? {
            lines.push(format!("cuda:{ordinal}: {}", find_device(ordinal)?.1));
        }
        Ok::<(), String>(())
    };
    if let Err(cause) = list_gpus() {
        lines.push(format!("GPU: {cause}"));
    }
    lines.join("\n")
}
