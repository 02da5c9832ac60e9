//! The four kinds of memory that the driver hands out. Giving any of them back waits for all work
//! on the GPU.

use std::ptr;
use std::sync::Arc;

use cust::error::CudaError;
use cust::memory::{DevicePointer, cuda_free, cuda_malloc};

use super::context::Context;
use super::driver;
use super::status::{check, failure};
use crate::Result;
use crate::device::backend::Allocation;

enum Kind {
    /// Device memory, or unified.
    OnDevice,
    Pinned,
    /// With the host's address for it.
    InPlace(usize),
}

struct Held {
    address: usize,
    kind: Kind,
    context: Arc<Context>,
}

fn hold(context: &Arc<Context>, address: usize, kind: Kind) -> Box<Held> {
    Box::new(Held { address, kind, context: Arc::clone(context) })
}

pub(super) fn on_device(
    context: &Arc<Context>,
    bytes: usize,
) -> Result<Option<Box<dyn Allocation>>> {
    let _current = context.enter()?;
    // SAFETY: nothing reads device memory before a copy or a kernel has written it.
    match unsafe { cuda_malloc::<u8>(bytes) } {
        Ok(pointer) => Ok(Some(hold(context, pointer.as_raw() as usize, Kind::OnDevice))),
        Err(CudaError::OutOfMemory) => Ok(None),
        Err(error) => Err(failure("allocating GPU memory")(error)),
    }
}

pub(super) fn unified(context: &Arc<Context>, bytes: usize) -> Result<Box<dyn Allocation>> {
    let (_current, mut start) = (context.enter()?, 0);
    // SAFETY: `start` is a place for the result, which then holds `bytes` bytes that the CPU may write.
    unsafe {
        let status = driver::cuMemAllocManaged(&mut start, bytes, driver::MEM_ATTACH_GLOBAL);
        check("allocating unified memory", status)?;
        // A hint: pages that come back are mapped at once, rather than by a fault each.
        driver::cuMemAdvise(start, bytes, driver::MEM_ADVISE_SET_ACCESSED_BY, driver::DEVICE_CPU);
        (start as *mut u8).write_bytes(0, bytes);
    }
    Ok(hold(context, start as usize, Kind::OnDevice))
}

pub(super) fn pinned(context: &Arc<Context>, bytes: usize) -> Result<Box<dyn Allocation>> {
    let (_current, mut start) = (context.enter()?, ptr::null_mut());
    // SAFETY: `start` is a place for the result, which then holds `bytes` bytes.
    unsafe {
        let status = driver::cuMemHostAlloc(&mut start, bytes, driver::MEMHOSTALLOC_PORTABLE);
        check("pinning host memory", status)?;
        start.cast::<u8>().write_bytes(0, bytes);
    }
    Ok(hold(context, start as usize, Kind::Pinned))
}

/// # Safety
/// As for [`Backend::pin`](crate::device::backend::Backend::pin).
pub(super) unsafe fn pin(
    context: &Arc<Context>,
    address: usize,
    bytes: usize,
    writable: bool,
) -> Result<Box<dyn Allocation>> {
    let _current = context.enter()?;
    let register = |flags: u32| {
        let flags = flags | driver::MEMHOSTREGISTER_PORTABLE | driver::MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller keeps the range allocated while it is pinned.
        unsafe { driver::cuMemHostRegister_v2(address as _, bytes, flags) }
    };
    // A read-only mapping needs the flag. Some GPUs refuse it, and all do on a page that is shared
    // with a range that was pinned without it.
    if writable || register(driver::MEMHOSTREGISTER_READ_ONLY) != driver::SUCCESS {
        check("pinning memory in place", register(0))?;
    }
    let (mut held, mut mapped) = (hold(context, address, Kind::InPlace(address)), 0);
    // SAFETY: `mapped` is a place for the result.
    let status = unsafe { driver::cuMemHostGetDevicePointer_v2(&mut mapped, address as _, 0) };
    check("mapping pinned memory", status)?;
    held.address = mapped as usize;
    Ok(held)
}

impl Allocation for Held {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: each call is the counterpart of the one that gave the memory, and is made once.
        self.context.clean_up(|| unsafe {
            match self.kind {
                Kind::OnDevice => cuda_free(DevicePointer::<u8>::from_raw(self.address as u64))
                    .map_err(failure("freeing GPU memory")),
                Kind::Pinned => {
                    check("freeing pinned memory", driver::cuMemFreeHost(self.address as _))
                }
                Kind::InPlace(on_host) => {
                    check("unpinning memory", driver::cuMemHostUnregister(on_host as _))
                }
            }
        });
    }
}
