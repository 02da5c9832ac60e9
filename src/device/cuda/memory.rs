//! The four kinds of memory that the driver hands out. Giving any of them back waits for all work
//! on the GPU.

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

/// A thread's share of memory that is mapped to be pinned. For less, the driver's own is as quick.
const MAPPED_PART_BYTES: usize = 4 << 20;

enum Kind {
    /// Device memory, or unified.
    OnDevice,
    Pinned,
    /// With the host's address for it.
    InPlace(usize),
    /// Pages that were mapped to be pinned.
    Mapped(MmapMut),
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
    let mut start = 0;
    // SAFETY: `start` is a place for the result.
    let status = unsafe { driver::cuMemAlloc_v2(&mut start, bytes) };
    if status == driver::OUT_OF_MEMORY {
        return Ok(None);
    }
    check("allocating GPU memory", status)?;
    Ok(Some(hold(context, start as usize, Kind::OnDevice)))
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
    if let Some(held) = mapped_and_pinned(context, bytes) {
        return Ok(held);
    }
    // SAFETY: `start` is a place for the result, which then holds `bytes` bytes.
    unsafe {
        let status = driver::cuMemHostAlloc(&mut start, bytes, driver::MEMHOSTALLOC_PORTABLE);
        check("pinning host memory", status)?;
        start.cast::<u8>().write_bytes(0, bytes);
    }
    Ok(hold(context, start as usize, Kind::Pinned))
}

/// Most of the driver's time to allocate pinned memory goes to clearing pages, on one thread. Here
/// several share that. `None` where it would not pay, or where the result would not be just like the
/// driver's.
fn mapped_and_pinned(context: &Arc<Context>, bytes: usize) -> Option<Box<Held>> {
    let mut pages = (bytes >= 2 * MAPPED_PART_BYTES).then(|| MmapMut::map_anon(bytes).ok())??;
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
    let mut held = unsafe { register(context, address, bytes, true) }.ok()?;
    held.kind = Kind::Mapped(pages);
    (held.address == address).then_some(held)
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
/// The same.
unsafe fn register(
    context: &Arc<Context>,
    address: usize,
    bytes: usize,
    writable: bool,
) -> Result<Box<Held>> {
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
                Kind::OnDevice => {
                    check("freeing GPU memory", driver::cuMemFree_v2(self.address as u64))
                }
                Kind::Pinned => {
                    check("freeing pinned memory", driver::cuMemFreeHost(self.address as _))
                }
                Kind::InPlace(on_host) => {
                    check("unpinning memory", driver::cuMemHostUnregister(on_host as _))
                }
                Kind::Mapped(ref pages) => {
                    check("freeing pinned memory", driver::cuMemHostUnregister(pages.as_ptr() as _))
                }
            }
        });
    }
}
