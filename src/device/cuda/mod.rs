//! The CUDA back end, and the only code that names cust.

mod context;
mod driver;
mod interop;
mod library;
mod memory;
mod probe;
mod queue;
mod status;

use std::any::Any;
use std::ffi::CStr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use self::context::Context;
pub(super) use self::probe::{absence, driver_version, report};
use self::queue::CudaQueue;
use super::Transfer;
use super::backend::{
    Allocation, Backend, ForeignMemory, ForeignSemaphore, PciLocation, Queue, THREAD_BLOCK_SIZE,
};
use super::foreign::TargetHandle;
use super::stream::sealed::{Sealed, StreamRef};
use crate::{Error, Result};

pub(super) struct CudaBackend {
    context: Arc<Context>,
    ordinal: u32,
    name: String,
}

pub(super) fn count() -> Result<u32> {
    probe::device_count().map_err(|cause| Error::Device { operation: "counting GPUs", cause })
}

impl CudaBackend {
    pub fn open(ordinal: u32) -> Result<Self, String> {
        probe::start_driver()?;
        let count = probe::device_count()?;
        if ordinal >= count {
            return Err(format!("the driver sees {count} GPU(s), numbered from 0"));
        }
        let (device, name) = probe::find_device(ordinal)?;
        let context = Context::retain(device).map_err(|error| error.to_string())?;
        Ok(Self { context: Arc::new(context), ordinal, name })
    }
}

impl Backend for CudaBackend {
    fn ordinal(&self) -> Option<u32> {
        Some(self.ordinal)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn pci_location(&self) -> Option<PciLocation> {
        let mut text = [0u8; 32];
        // SAFETY: `text` holds 32 bytes.
        let status = unsafe {
            driver::cuDeviceGetPCIBusId(text.as_mut_ptr().cast(), 32, self.context.device)
        };
        let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| status == driver::SUCCESS)?;
        let address = text.to_str().ok()?.to_ascii_lowercase();
        Some(PciLocation { sysfs_root: "/sys".into(), address })
    }

    fn uuid(&self) -> Option<[u8; 16]> {
        let mut uuid = [0; 16];
        // SAFETY: `uuid` is a place for the result.
        let status = unsafe { driver::cuDeviceGetUuid(&mut uuid, self.context.device) };
        (status == driver::SUCCESS).then_some(uuid)
    }

    fn unsupported_reason(&self, transfer: Transfer) -> Option<&'static str> {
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
        let mut is_supported = 0;
        // SAFETY: `is_supported` is a place for the result. On failure it stays zero.
        unsafe { driver::cuDeviceGetAttribute(&mut is_supported, attribute, self.context.device) };
        (is_supported == 0).then_some(cause)
    }

    fn with_context(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.context.enter().map(|_guard| work())
    }

    fn enable_peer_access(&self, peer: &dyn Backend) {
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        let peer = peer.filter(|peer| peer.ordinal != self.ordinal);
        if let (Some(peer), Ok(_guard)) = (peer, self.context.enter()) {
            // SAFETY: the peer's context is live. The call fails if peer access is already enabled or
            // is impossible, and copies work either way.
            unsafe { driver::cuCtxEnablePeerAccess(peer.context.handle(), 0) };
        }
    }

    fn synchronize(&self) -> Result<()> {
        let _guard = self.context.enter()?;
        // SAFETY: the call has no preconditions.
        status::check("waiting for the GPU", unsafe { driver::cuCtxSynchronize() })
    }

    fn free_memory(&self) -> Result<usize> {
        let _guard = self.context.enter()?;
        let mut free = 0;
        let mut total = 0;
        // SAFETY: both are places for the results.
        let status = unsafe { driver::cuMemGetInfo_v2(&mut free, &mut total) };
        status::check("asking for free GPU memory", status)?;
        Ok(free)
    }

    fn resident_thread_blocks(&self, function: &str) -> usize {
        let function = self.context.function(function);
        let mut multiprocessors = 1;
        let mut on_each = 1;
        let _guard = self.context.enter();
        // SAFETY: both are places for the results. A call that fails leaves its result as it is, and
        // the next call that matters reports the failure.
        unsafe {
            let attribute = driver::ATTRIBUTE_MULTIPROCESSOR_COUNT;
            driver::cuDeviceGetAttribute(&mut multiprocessors, attribute, self.context.device);
            let threads = THREAD_BLOCK_SIZE as i32;
            driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut on_each, function, threads, 0);
        }
        (multiprocessors * on_each) as usize
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        memory::allocate_on_device(&self.context, bytes)
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        // The driver would grant more than is free, and the GPU can hang on using it.
        (bytes <= self.free_memory()?)
            .then(|| memory::allocate_unified(&self.context, bytes))
            .transpose()
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        memory::allocate_pinned(&self.context, bytes)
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

    unsafe fn import_target(&self, handle: TargetHandle) -> Result<Box<dyn ForeignMemory>> {
        // SAFETY: the same contract.
        unsafe { interop::import_target(&self.context, handle) }
    }

    fn import_semaphore(
        &self,
        fd: OwnedFd,
        is_timeline: bool,
    ) -> Result<Box<dyn ForeignSemaphore>> {
        Ok(Box::new(interop::CudaSemaphore::import(&self.context, fd, is_timeline)?))
    }

    fn create_stream(&self, is_high_priority: bool) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::create(&self.context, is_high_priority)?))
    }

    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>> {
        // SAFETY: the same contract.
        Ok(Box::new(unsafe { CudaQueue::borrow(&self.context, handle) }?))
    }
}

impl Sealed for cust::stream::Stream {
    // Compiled only where it is used, so that no other program pulls in cust's calls to libcuda.
    #[inline]
    fn stream_ref(&self) -> StreamRef<'_> {
        StreamRef::Foreign(self.as_inner() as usize)
    }
}
