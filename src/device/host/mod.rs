//! The host back end: memory is the heap, and streams are threads.

mod free_memory;
mod queue;
mod target;

use std::alloc::{self, Layout};

pub(crate) use self::free_memory::free_host_bytes;
use super::backend::{Allocation, Backend, ForeignMemory, Queue};
use super::foreign::{TargetHandle, needs_cuda};
use crate::util::cpu_cache::CACHE_LINE_BYTES;
use crate::{Error, Result};

/// The highest alignment that `calloc` gives. With it, large allocations are untouched zero pages.
const CALLOC_ALIGNMENT: usize = 16;

pub(super) struct HostBackend;

impl Backend for HostBackend {
    fn ordinal(&self) -> Option<u32> {
        None
    }

    fn name(&self) -> &str {
        "CPU"
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(free_host_bytes())
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(allocate_in_huge_pages(bytes).ok())
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.allocate(bytes)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        allocate_in_huge_pages(bytes)
    }

    unsafe fn pin(&self, address: usize, _: usize, _: bool) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(NoOpPin(address)))
    }

    unsafe fn import_target(&self, handle: TargetHandle) -> Result<Box<dyn ForeignMemory>> {
        match handle {
            TargetHandle::Memory { address, layout } => {
                Ok(Box::new(target::HostTarget { address, layout }))
            }
            _ => Err(needs_cuda("a copy into a CUDA array, or into memory of Vulkan or OpenGL")),
        }
    }

    fn create_stream(&self, _is_high_priority: bool) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::HostQueue::new()?))
    }

    unsafe fn borrow_stream(&self, _handle: usize) -> Result<Box<dyn Queue>> {
        Err(Error::InvalidArgument(
            "the data is on the host, but the stream is a CUDA stream".into(),
        ))
    }
}

/// Zeroed heap memory. It starts at a cache line, so that rows of whole lines do too.
pub(super) fn allocate(bytes: usize) -> Result<Box<dyn Allocation>> {
    let out_of_memory = || Error::out_of_host_memory(bytes);
    let padded = bytes.saturating_add(CACHE_LINE_BYTES);
    let layout = Layout::from_size_align(padded, CALLOC_ALIGNMENT).map_err(|_| out_of_memory())?;
    // SAFETY: the layout's size is not zero.
    match unsafe { alloc::alloc_zeroed(layout) } as usize {
        0 => Err(out_of_memory()),
        start => Ok(Box::new(HeapAllocation { start, layout })),
    }
}

/// As [`allocate`]. Huge pages, where the system grants them, spare most page faults and TLB misses.
fn allocate_in_huge_pages(bytes: usize) -> Result<Box<dyn Allocation>> {
    let allocation = allocate(bytes)?;
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let start = allocation.address().next_multiple_of(HUGE_PAGE_BYTES);
        let len = (allocation.address() + bytes).saturating_sub(start);
        // SAFETY: the range lies in the allocation, and this advice changes no data.
        unsafe { libc::madvise(start as *mut _, len - len % HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE) };
    }
    Ok(allocation)
}

/// The host back end needs no pinning, so a pin is only an address.
struct NoOpPin(usize);

impl Allocation for NoOpPin {
    fn address(&self) -> usize {
        self.0
    }
}

struct HeapAllocation {
    /// What the allocator gave. The bytes up to the first cache line are padding.
    start: usize,
    layout: Layout,
}

impl Allocation for HeapAllocation {
    fn address(&self) -> usize {
        self.start.next_multiple_of(CACHE_LINE_BYTES)
    }
}

impl Drop for HeapAllocation {
    fn drop(&mut self) {
        // SAFETY: allocated with this layout, and freed only here.
        unsafe { alloc::dealloc(self.start as *mut u8, self.layout) };
    }
}
