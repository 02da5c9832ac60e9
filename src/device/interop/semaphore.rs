//! [`VulkanSemaphore`]: a Vulkan semaphore that streams wait for and signal.

use std::fmt;
use std::os::fd::OwnedFd;

use super::last_use::LastUse;
use crate::device::backend::{ForeignSemaphore, SemaphoreOperation};
use crate::device::stream::queue_of;
use crate::{AsStream, Device, Result};

/// A Vulkan semaphore, with which a stream and a Vulkan queue take turns at a [`CopyTarget`](super::CopyTarget).
///
/// Its waits and signals run in the order of the calls, whatever their streams. Dropping it waits for them, so
/// Vulkan must first signal all that a stream waits for.
pub struct VulkanSemaphore {
    /// Declared first, and so dropped first.
    last_use: LastUse,
    semaphore: Box<dyn ForeignSemaphore>,
    device: Device,
}

impl VulkanSemaphore {
    /// Imports a timeline semaphore. `fd` is from `vkGetSemaphoreFdKHR`, with the handle type `OPAQUE_FD`.
    pub fn timeline(device: &Device, fd: OwnedFd) -> Result<Self> {
        Self::import(device, fd, true)
    }

    /// Imports a binary semaphore, which ignores the values of [`Self::wait`] and [`Self::signal`]. Each signal
    /// must be submitted before its wait.
    pub fn binary(device: &Device, fd: OwnedFd) -> Result<Self> {
        Self::import(device, fd, false)
    }

    fn import(device: &Device, fd: OwnedFd, is_timeline: bool) -> Result<Self> {
        let semaphore = device.backend().import_semaphore(fd, is_timeline)?;
        Ok(Self { last_use: LastUse::default(), semaphore, device: device.clone() })
    }

    /// Holds the later work of `stream` back until the semaphore has reached `value`. It does not block.
    pub fn wait(&mut self, value: u64, stream: &impl AsStream) -> Result<()> {
        self.queue(SemaphoreOperation::Wait, value, stream)
    }

    /// Sets the semaphore to `value` once the earlier work of `stream` has ended. It does not block.
    pub fn signal(&mut self, value: u64, stream: &impl AsStream) -> Result<()> {
        self.queue(SemaphoreOperation::Signal, value, stream)
    }

    fn queue(
        &mut self,
        operation: SemaphoreOperation,
        value: u64,
        stream: &impl AsStream,
    ) -> Result<()> {
        let queue = queue_of(&self.device, stream)?;
        self.last_use.queue_next(&*queue, || self.semaphore.queue(operation, value, &*queue))
    }
}

impl fmt::Debug for VulkanSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "VulkanSemaphore({})", self.device)
    }
}
