//! The CUDA back end, and the only code that names cust.

mod context;
mod driver;
mod queue;
mod status;

use std::ptr;
use std::sync::Arc;

use cust::memory::{self, DevicePointer};

use self::context::Context;
use self::queue::CudaQueue;
use self::status::{check, failure};
use super::backend::{Allocation, Backend, Queue};
use super::stream::sealed::{Named, Sealed};
use crate::Result;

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

impl Cuda {
    pub fn open(ordinal: u32) -> Result<Self, String> {
        match driver::cuInit(0) {
            driver::SUCCESS => {}
            status => return Err(status::describe(status)),
        }
        let count = cust::device::Device::num_devices().map_err(status::describe_cust)?;
        if ordinal >= count {
            return Err(format!("the driver sees {count} GPU(s), numbered from 0"));
        }
        let device = cust::device::Device::get_device(ordinal).map_err(status::describe_cust)?;
        let name = device.name().map_err(status::describe_cust)?;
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

    fn free_memory(&self) -> Result<usize> {
        let _current = self.context.enter()?;
        Ok(memory::mem_get_info().map_err(failure("asking for free GPU memory"))?.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        let _current = self.context.enter()?;
        // SAFETY: nothing reads device memory before a copy or a kernel has written it.
        match unsafe { memory::cuda_malloc::<u8>(bytes) } {
            Ok(pointer) => Ok(Some(Box::new(OnDevice { pointer, context: self.context.clone() }))),
            Err(cust::error::CudaError::OutOfMemory) => Ok(None),
            Err(error) => Err(failure("allocating GPU memory")(error)),
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        let _current = self.context.enter()?;
        let mut start = ptr::null_mut();
        // SAFETY: `start` is a place for the result, which then holds `bytes` bytes.
        unsafe {
            check(
                "pinning host memory",
                driver::cuMemHostAlloc(&mut start, bytes, driver::MEMHOSTALLOC_PORTABLE),
            )?;
            start.cast::<u8>().write_bytes(0, bytes);
        }
        Ok(Box::new(Pinned { address: start as usize, context: self.context.clone() }))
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

struct OnDevice {
    pointer: DevicePointer<u8>,
    context: Arc<Context>,
}

// SAFETY: a device pointer is a number, valid on any thread that has the context current.
unsafe impl Send for OnDevice {}
// SAFETY: as above.
unsafe impl Sync for OnDevice {}

impl Allocation for OnDevice {
    fn address(&self) -> usize {
        self.pointer.as_raw() as usize
    }
}

impl Drop for OnDevice {
    fn drop(&mut self) {
        // SAFETY: from `cuda_malloc`, and freed only here.
        let free = || unsafe { memory::cuda_free(self.pointer) };
        self.context.clean_up(|| free().map_err(failure("freeing GPU memory")));
    }
}

struct Pinned {
    address: usize,
    context: Arc<Context>,
}

impl Allocation for Pinned {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: from `cuMemHostAlloc`, and freed only here.
        let free = || unsafe { driver::cuMemFreeHost(self.address as _) };
        self.context.clean_up(|| check("freeing pinned memory", free()));
    }
}
