//! The four kinds of memory that the driver provides. Freeing any of them waits for all work on the
//! GPU.

use std::convert::Infallible;
use std::hint::black_box;
use std::ptr;
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;

use super::context::Context;
use super::driver;
use super::status::check;
use crate::Result;
use crate::device::backend::Allocation;
use crate::util::{cores, parallel};

/// The bytes that one thread faults in at a time. Below twice this, `cuMemHostAlloc` is as fast.
const MAPPED_PART_BYTES: usize = 4 << 20;

enum MemoryKind {
    /// Device memory, or unified.
    OnDevice,
    /// From `cuMemHostAlloc`.
    Pinned,
    /// The caller's memory, pinned in place. Holds the host address.
    InPlace(usize),
    /// Anonymous pages from `mmap`, pinned in place.
    Mapped(MmapMut),
}

struct CudaAllocation {
    address: usize,
    kind: MemoryKind,
    context: Arc<Context>,
}

fn new_allocation(context: &Arc<Context>, address: usize, kind: MemoryKind) -> Box<CudaAllocation> {
    Box::new(CudaAllocation { address, kind, context: Arc::clone(context) })
}

pub(super) fn allocate_on_device(
    context: &Arc<Context>,
    bytes: usize,
) -> Result<Option<Box<dyn Allocation>>> {
    let _guard = context.enter()?;
    let mut start = 0;
    // SAFETY: `start` is a place for the result.
    let status = unsafe { driver::cuMemAlloc_v2(&mut start, bytes) };
    if status == driver::OUT_OF_MEMORY {
        return Ok(None);
    }
    check("allocating GPU memory", status)?;
    Ok(Some(new_allocation(context, start as usize, MemoryKind::OnDevice)))
}

pub(super) fn allocate_unified(
    context: &Arc<Context>,
    bytes: usize,
) -> Result<Box<dyn Allocation>> {
    let _guard = context.enter()?;
    let mut start = 0;
    // SAFETY: `start` is a place for the result, which then holds `bytes` bytes that the CPU may write.
    unsafe {
        let status = driver::cuMemAllocManaged(&mut start, bytes, driver::MEM_ATTACH_GLOBAL);
        check("allocating unified memory", status)?;
        // A hint: pages that return to the host are mapped at once, rather than by a fault each.
        driver::cuMemAdvise(start, bytes, driver::MEM_ADVISE_SET_ACCESSED_BY, driver::DEVICE_CPU);
        (start as *mut u8).write_bytes(0, bytes);
    }
    Ok(new_allocation(context, start as usize, MemoryKind::OnDevice))
}

pub(super) fn allocate_pinned(context: &Arc<Context>, bytes: usize) -> Result<Box<dyn Allocation>> {
    let _guard = context.enter()?;
    if let Some(allocation) = map_and_pin(context, bytes) {
        return Ok(allocation);
    }
    let mut start = ptr::null_mut();
    // SAFETY: `start` is a place for the result, which then holds `bytes` bytes.
    unsafe {
        let status = driver::cuMemHostAlloc(&mut start, bytes, driver::MEMHOSTALLOC_PORTABLE);
        check("pinning host memory", status)?;
        start.cast::<u8>().write_bytes(0, bytes);
    }
    Ok(new_allocation(context, start as usize, MemoryKind::Pinned))
}

/// Most of the driver's time to allocate pinned memory goes to clearing pages, on one thread. This
/// clears them on several threads, and then pins them. Returns `None` for small sizes, on failure, and
/// if kernels would see the memory at another address than the host does.
fn map_and_pin(context: &Arc<Context>, bytes: usize) -> Option<Box<CudaAllocation>> {
    if bytes < 2 * MAPPED_PART_BYTES {
        return None;
    }
    let mut pages = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    {
        // After a fork, a write could move a page from under the GPU.
        pages.advise(memmap2::Advice::DontFork).ok()?;
        drop(pages.advise(memmap2::Advice::HugePage));
    }
    let address = pages.as_mut_ptr() as usize;
    let parts: Vec<_> = pages.chunks_mut(MAPPED_PART_BYTES).map(Mutex::new).collect();
    let touch = |part: &Mutex<&mut [u8]>, _: &mut ()| {
        part.lock().iter_mut().step_by(4096).for_each(|byte| *byte = black_box(0));
        Ok::<_, Infallible>(())
    };
    let Ok(_) = parallel::map(&parts, cores::default_threads(), touch);
    // SAFETY: the result keeps the pages until they are unpinned.
    let mut allocation = unsafe { register(context, address, bytes, true) }.ok()?;
    allocation.kind = MemoryKind::Mapped(pages);
    (allocation.address == address).then_some(allocation)
}

/// # Safety
/// As for [`Backend::pin`](crate::device::backend::Backend::pin).
pub(super) unsafe fn pin(
    context: &Arc<Context>,
    address: usize,
    bytes: usize,
    writable: bool,
) -> Result<Box<dyn Allocation>> {
    // SAFETY: the same contract.
    Ok(unsafe { register(context, address, bytes, writable) }?)
}

/// # Safety
/// As for [`pin`].
unsafe fn register(
    context: &Arc<Context>,
    address: usize,
    bytes: usize,
    writable: bool,
) -> Result<Box<CudaAllocation>> {
    let _guard = context.enter()?;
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
    let mut allocation = new_allocation(context, address, MemoryKind::InPlace(address));
    let mut mapped = 0;
    // SAFETY: `mapped` is a place for the result.
    let status = unsafe { driver::cuMemHostGetDevicePointer_v2(&mut mapped, address as _, 0) };
    check("mapping pinned memory", status)?;
    allocation.address = mapped as usize;
    Ok(allocation)
}

impl Allocation for CudaAllocation {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for CudaAllocation {
    fn drop(&mut self) {
        // SAFETY: each call is the counterpart of the one that allocated or pinned the memory, and is made once.
        self.context.clean_up(|| unsafe {
            match self.kind {
                MemoryKind::OnDevice => {
                    check("freeing GPU memory", driver::cuMemFree_v2(self.address as u64))
                }
                MemoryKind::Pinned => {
                    check("freeing pinned memory", driver::cuMemFreeHost(self.address as _))
                }
                MemoryKind::InPlace(on_host) => {
                    check("unpinning memory", driver::cuMemHostUnregister(on_host as _))
                }
                MemoryKind::Mapped(ref pages) => {
                    check("freeing pinned memory", driver::cuMemHostUnregister(pages.as_ptr() as _))
                }
            }
        });
    }
}
