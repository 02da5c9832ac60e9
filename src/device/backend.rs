//! The small, unsafe layer that each back end implements. All checking happens above it.

use std::any::Any;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Transfer;
use super::foreign::{TargetHandle, Volume, needs_cuda};
use crate::Result;

/// The usual number of threads in a thread block: `THREADS` in kernels/types.cuh.
pub(crate) const THREAD_BLOCK_SIZE: usize = 256;

/// Where Linux describes a device.
#[derive(Clone)]
pub(crate) struct PciLocation {
    pub sysfs_root: PathBuf,
    /// Such as `0000:1b:00.0`.
    pub address: String,
}

/// One device's memory and streams.
pub(crate) trait Backend: Any + Send + Sync {
    /// The CUDA ordinal, or `None` for the host.
    fn ordinal(&self) -> Option<u32>;

    fn is_host(&self) -> bool {
        self.ordinal().is_none()
    }

    fn name(&self) -> &str;

    fn pci_location(&self) -> Option<PciLocation> {
        None
    }

    fn uuid(&self) -> Option<[u8; 16]> {
        None
    }

    /// Why the device does not support the transfer, or `None` if it does.
    fn unsupported_reason(&self, _transfer: Transfer) -> Option<&'static str> {
        None
    }

    /// Runs `work` with the device current on this thread.
    fn with_context(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    /// Lets copies to and from `peer` bypass host memory, where the hardware can.
    fn enable_peer_access(&self, _peer: &dyn Backend) {}

    /// Sleeps until the work of all streams has ended, if the back end can wait for them all.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<usize>;

    /// How many thread blocks of a function in the fatbin the device runs at the same time, if each
    /// has [`THREAD_BLOCK_SIZE`] threads.
    fn resident_thread_blocks(&self, _function: &str) -> usize {
        1
    }

    /// Device memory, or `None` if there is not enough.
    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>>;

    /// Zeroed memory that migrates between the host and the device, or `None` if it would not fit on
    /// the device.
    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>>;

    /// Zeroed host memory that copies can use without the CPU, and that kernels can read.
    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>>;

    /// Pins host memory until the result is dropped. The result has the address that kernels use.
    ///
    /// # Safety
    /// The range must stay allocated for that long, and the device may write it only if it is
    /// `writable`.
    unsafe fn pin(
        &self,
        address: usize,
        bytes: usize,
        writable: bool,
    ) -> Result<Box<dyn Allocation>>;

    /// Kernels on a high-priority stream are scheduled before those on normal streams.
    fn create_stream(&self, is_high_priority: bool) -> Result<Box<dyn Queue>>;

    /// Wraps a `CUstream` without owning it.
    ///
    /// # Safety
    /// `handle` must be a live stream for as long as the result is used.
    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>>;

    /// # Safety
    /// The handle must be what it is said to be, and what it names must outlive the result.
    unsafe fn import_target(&self, handle: TargetHandle) -> Result<Box<dyn ForeignMemory>>;

    fn import_semaphore(
        &self,
        _fd: OwnedFd,
        _is_timeline: bool,
    ) -> Result<Box<dyn ForeignSemaphore>> {
        Err(needs_cuda("a Vulkan semaphore"))
    }
}

/// A texture or a buffer that the caller owns. It must be kept until its copies have ended.
pub(crate) trait ForeignMemory: Send + Sync {
    /// Queues a copy of `volume` from `source`, or else writes nothing and says why it does not fit.
    ///
    /// # Safety
    /// As for [`Queue::copy`]. `queue` must be of the same back end.
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum SemaphoreOperation {
    Wait,
    Signal,
}

/// A semaphore that the caller owns. It must be kept until its operations have ended.
pub(crate) trait ForeignSemaphore: Send + Sync {
    fn queue(&self, operation: SemaphoreOperation, value: u64, queue: &dyn Queue) -> Result<()>;
}

/// Memory that is freed when dropped, and aligned to 16 bytes or more.
pub(crate) trait Allocation: Send + Sync {
    fn address(&self) -> usize;
}

/// A stream: work runs in order, after the call that queued it has returned.
///
/// # Safety
/// The memory that a copy or a kernel names must stay allocated, and free of conflicting access,
/// until that work has finished.
pub(crate) trait Queue: Send + Sync {
    /// Either end may be on the host or on any device. If either is pageable, a GPU's driver blocks
    /// the calling thread for most of the copy.
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()>;

    /// Migrates unified memory to where it is used next.
    unsafe fn prefetch(&self, address: usize, bytes: usize, to: Location) -> Result<()>;

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()>;

    /// Runs `work` on the CPU, in stream order.
    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()>;

    /// An event that fires when all work queued so far has finished. A `timed` event can be
    /// given to [`Event::elapsed_since`], and slows the stream more.
    fn record(&self, timed: bool) -> Result<Arc<dyn Event>>;

    /// Holds later work back until `event` has fired. A GPU cannot wait for an event of the host, so
    /// in that case the calling thread waits.
    fn wait_for(&self, event: &Arc<dyn Event>, on_failure: OnFailure) -> Result<()>;

    /// Waits until queued work has ended, and ignores failures. For error paths: it needs no event.
    fn drain(&self);

    fn state(&self) -> QueueState;

    /// Whether work that is queued now would go into a CUDA graph, rather than run.
    fn is_captured(&self) -> bool {
        false
    }

    /// The `CUstream`, if there is one.
    fn handle(&self) -> Option<usize>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueState {
    Busy,
    Idle,
    /// The work has ended, and some of it failed. Every later event reports the failure.
    Failed,
}

/// What a stream does if the work that it waits for has failed.
#[derive(Clone, Copy)]
pub(crate) enum OnFailure {
    /// The stream fails too.
    Propagate,
    Ignore,
}

impl OnFailure {
    pub fn apply(self, outcome: Result<()>) -> Result<()> {
        match self {
            Self::Propagate => outcome,
            Self::Ignore => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Location {
    Host,
    Device,
}

/// The answer to [`Event::query`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EventState {
    Pending,
    /// The work before the event has ended, with or without an error.
    Fired,
    /// The query failed. The work may still be running, or the device may be dead, and then every
    /// later query fails too. Only [`Event::wait`] settles which.
    #[allow(dead_code, reason = "the host back end's queries cannot fail")]
    Unknown,
}

/// A point in a stream, which fires when the work before it has ended.
pub(crate) trait Event: Any + Send + Sync {
    /// Asks for the event's state, without blocking.
    fn query(&self) -> EventState;

    /// Whether the work before the event is known to have ended, so that its memory may be reused.
    ///
    /// On a dead device this stays false. Code that waits and then asks again must therefore
    /// forget the events that it has waited for.
    fn has_fired(&self) -> bool {
        self.query() == EventState::Fired
    }

    /// Sleeps until the work before the event has ended, even if it then returns an error. An error
    /// means that the work may have failed.
    fn wait(&self) -> Result<()>;

    /// The time since an earlier event of the same stream. Both must be timed, and have fired.
    fn elapsed_since(&self, earlier: &dyn Event) -> Duration;
}

pub(crate) const WARP_SIZE: u32 = 32;

/// One launch of a function in the fatbin.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Pass {
    pub name: &'static str,
    pub thread_blocks: u32,
    /// In each thread block.
    pub threads: u32,
    /// The second parameter of a function that is launched several times. Other functions have none.
    pub number: u32,
}

impl Pass {
    /// With [`THREAD_BLOCK_SIZE`] threads in each thread block.
    pub fn new(name: &'static str, thread_blocks: u32) -> Self {
        Self { name, thread_blocks, threads: THREAD_BLOCK_SIZE as u32, number: 0 }
    }
}

/// A kernel with its arguments: its passes on a GPU, and an equivalent function for the host.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) trait Kernel: Send {
    /// In the order in which they run.
    fn passes(&self) -> Vec<Pass>;

    /// The first parameter of every pass.
    fn args(&self) -> &[u8];

    /// # Safety
    /// As for [`Queue::launch`], with every address being host memory.
    unsafe fn run_on_host(&self);
}
