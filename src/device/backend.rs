//! The small, unsafe layer that each back end implements. All checking happens above it.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::Transfer;
use crate::Result;

/// Threads in each group of a launch: `THREADS` in kernels/types.cuh.
pub(crate) const GROUP_THREADS: usize = 256;

pub(crate) trait Backend: Any + Send + Sync {
    /// The CUDA ordinal, or `None` for the host.
    fn ordinal(&self) -> Option<u32>;

    fn name(&self) -> &str;

    /// The root of sysfs, and its PCI address there.
    fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        None
    }

    /// Why it cannot move bytes that way, if that is so.
    fn lacks(&self, _transfer: Transfer) -> Option<&'static str> {
        None
    }

    /// Runs `work` with the device current on this thread.
    fn bound(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    /// Lets copies to and from `peer` bypass host memory, where the hardware can.
    fn connect(&self, _peer: &dyn Backend) {}

    /// Sleeps until the work of all streams has ended, where the back end can know of all.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn free_memory(&self) -> Result<usize>;

    /// Device memory, or `None` if there is not enough.
    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>>;

    /// Zeroed memory that moves between the host and the device, or `None` if the device could not
    /// hold it.
    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>>;

    /// Zeroed host memory that copies can use without the CPU, and that kernels can read.
    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>>;

    /// Pins host memory until the result is dropped. Its address is the one for kernels.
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

    /// Kernels on an `urgent` stream go ahead of those on ordinary ones.
    fn create_stream(&self, urgent: bool) -> Result<Box<dyn Queue>>;

    /// Wraps a `CUstream` without owning it.
    ///
    /// # Safety
    /// `handle` must be a live stream for as long as the result is used.
    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>>;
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
    /// Either end may be on the host or on any device. Where one is pageable, a GPU's driver keeps
    /// the calling thread for most of the copy.
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<()>;

    /// Moves unified memory to where it is wanted next.
    unsafe fn prefetch(&self, address: usize, bytes: usize, to: Side) -> Result<()>;

    unsafe fn launch(&self, kernel: Box<dyn Kernel>) -> Result<()>;

    fn call(&self, work: Box<dyn FnOnce() + Send>) -> Result<()>;

    /// An event that fires when all work queued so far has finished. One that is `timed` can be
    /// given to [`Event::since`], and slows the stream more.
    fn record(&self, timed: bool) -> Result<Arc<dyn Event>>;

    /// Holds later work back until `event` has fired. A GPU cannot wait for an event of the host, so
    /// there the calling thread does.
    fn wait_for(&self, event: &Arc<dyn Event>, failure: Failure) -> Result<()>;

    /// Waits until queued work has ended, well or badly. For error paths: it needs no event.
    fn drain(&self);

    fn state(&self) -> State;

    /// Whether work that is queued now would go into a CUDA graph, rather than run.
    fn is_captured(&self) -> bool {
        false
    }

    /// The `CUstream`, if there is one.
    fn handle(&self) -> Option<usize>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Busy,
    Idle,
    /// Its work has ended, and some of it badly. Every later event will say so.
    Failed,
}

/// What becomes of the failure of work that a stream waits for.
#[derive(Clone, Copy)]
pub(crate) enum Failure {
    Shared,
    Ignored,
}

impl Failure {
    pub fn of(self, outcome: Result<()>) -> Result<()> {
        match self {
            Self::Shared => outcome,
            Self::Ignored => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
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
    Unknown,
}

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
    fn since(&self, earlier: &dyn Event) -> Duration;
}

/// A kernel with its arguments: a name in the fatbin, and a twin for the host.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) trait Kernel: Send {
    fn name(&self) -> &'static str;

    /// How many groups of [`GROUP_THREADS`] threads to run.
    fn groups(&self) -> u32;

    /// The kernel's one parameter.
    fn args(&self) -> &[u8];

    /// # Safety
    /// As for [`Queue::launch`], with every address being host memory.
    unsafe fn run_on_host(&self);
}
