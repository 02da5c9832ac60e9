//! The CUDA back end, and the only code that names cust.

mod context;
mod driver;
mod memory;
mod queue;
mod status;

use std::any::Any;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::Arc;

use self::context::Context;
use self::queue::CudaQueue;
use super::Transfer;
use super::backend::{Allocation, Backend, Queue};
use super::stream::sealed::{Named, Sealed};
use crate::{Error, Result};

pub(super) struct Cuda {
    context: Arc<Context>,
    ordinal: u32,
    name: String,
}

/// Why this machine has no GPU, if that is so. A driver in trouble is no absence.
pub(super) fn absence() -> Option<&'static str> {
    let status = driver::cuInit(0);
    let absent = matches!(status, driver::NO_DEVICE | driver::STUB_LIBRARY);
    status::advice(status).filter(|_| absent)
}

pub(super) fn count() -> Result<u32> {
    device_count().map_err(|cause| Error::Device { operation: "counting GPUs", cause })
}

fn device_count() -> Result<u32, String> {
    let mut count = 0;
    // SAFETY: `count` is a place for the result.
    status::explain(unsafe { driver::cuDeviceGetCount(&mut count) })?;
    Ok(count as u32)
}

fn device_name(device: i32) -> Result<String, String> {
    let mut text = [0u8; 256];
    // The last byte stays NUL, however long the name is.
    let capacity = text.len() as i32 - 1;
    // SAFETY: `text` holds `capacity` bytes.
    status::explain(unsafe {
        driver::cuDeviceGetName(text.as_mut_ptr().cast(), capacity, device)
    })?;
    Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned())
}

impl Cuda {
    pub fn open(ordinal: u32) -> Result<Self, String> {
        status::explain(driver::cuInit(0))?;
        let count = device_count()?;
        if ordinal >= count {
            return Err(format!("the driver sees {count} GPU(s), numbered from 0"));
        }
        let mut device = 0;
        // SAFETY: `device` is a place for the result.
        status::explain(unsafe { driver::cuDeviceGet(&mut device, ordinal as i32) })?;
        let name = device_name(device)?;
        let context = Context::retain(device).map_err(|error| error.to_string())?;
        Ok(Self { context: Arc::new(context), ordinal, name })
    }
}

impl Backend for Cuda {
    fn ordinal(&self) -> Option<u32> {
        Some(self.ordinal)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        let mut text = [0u8; 32];
        // SAFETY: `text` has that much room.
        let status = unsafe {
            driver::cuDeviceGetPCIBusId(text.as_mut_ptr().cast(), 32, self.context.device)
        };
        let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| status == driver::SUCCESS)?;
        Some(("/sys".into(), text.to_str().ok()?.to_ascii_lowercase()))
    }

    fn lacks(&self, transfer: Transfer) -> Option<&'static str> {
        let (attribute, cause) = match transfer {
            Transfer::Pageable | Transfer::Pinned => return None,
            Transfer::InPlace => {
                (driver::ATTRIBUTE_HOST_REGISTER_SUPPORTED, "it cannot pin ordinary memory")
            }
            Transfer::ZeroCopy => {
                (driver::ATTRIBUTE_CAN_MAP_HOST_MEMORY, "its kernels cannot read host memory")
            }
            Transfer::Unified => (
                driver::ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                "the CPU cannot use its managed memory while kernels run",
            ),
        };
        let mut has = 0;
        // SAFETY: `has` is a place for the result. On failure it stays zero.
        unsafe { driver::cuDeviceGetAttribute(&mut has, attribute, self.context.device) };
        (has == 0).then_some(cause)
    }

    fn bound(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.context.enter().map(|_current| work())
    }

    fn connect(&self, peer: &dyn Backend) {
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        let peer = peer.filter(|peer| peer.ordinal != self.ordinal);
        if let (Some(peer), Ok(_current)) = (peer, self.context.enter()) {
            // SAFETY: the peer's context is live. It fails where they are connected already or
            // cannot be, and copies work either way.
            unsafe { driver::cuCtxEnablePeerAccess(peer.context.handle(), 0) };
        }
    }

    fn synchronize(&self) -> Result<()> {
        let _current = self.context.enter()?;
        status::check("waiting for the GPU", driver::cuCtxSynchronize())
    }

    fn free_memory(&self) -> Result<usize> {
        let _current = self.context.enter()?;
        let mut free = 0;
        let mut total = 0;
        // SAFETY: both are places for the results.
        let status = unsafe { driver::cuMemGetInfo_v2(&mut free, &mut total) };
        status::check("asking for free GPU memory", status)?;
        Ok(free)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        memory::on_device(&self.context, bytes)
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        // The driver would grant more than is free, and the GPU can hang on using it.
        (bytes <= self.free_memory()?).then(|| memory::unified(&self.context, bytes)).transpose()
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        memory::pinned(&self.context, bytes)
    }

    unsafe fn pin(
        &self,
        address: usize,
        bytes: usize,
        writable: bool,
    ) -> Result<Box<dyn Allocation>> {
        // SAFETY: the same contract.
        unsafe { memory::pin(&self.context, address, bytes, writable) }
    }

    fn create_stream(&self, urgent: bool) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::create(&self.context, urgent)?))
    }

    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>> {
        // SAFETY: the same contract.
        Ok(Box::new(unsafe { CudaQueue::borrow(&self.context, handle) }?))
    }
}

impl Sealed for cust::stream::Stream {
    fn named(&self) -> Named<'_> {
        Named::Foreign(self.as_inner() as usize)
    }
}
