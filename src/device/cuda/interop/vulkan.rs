//! Vulkan's memory and semaphores, which CUDA imports from file descriptors.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use bytemuck::Zeroable;

use super::copy::{ArrayTarget, BufferTarget, array_format, check_handle, stream_of};
use super::driver::{
    self, ArrayDescriptor, ExternalBufferDescriptor, ExternalHandle, ExternalImageDescriptor,
    ExternalMemoryDescriptor, ExternalSemaphoreDescriptor, SemaphoreParameters,
};
use crate::Result;
use crate::device::backend::{ForeignMemory, ForeignSemaphore, Queue, SemaphoreOperation};
use crate::device::cuda::context::Context;
use crate::device::cuda::driver::{Status, cuMemFree_v2};
use crate::device::cuda::status::check;
use crate::device::foreign::{BufferLayout, Volume, VulkanMemory};

/// A handle of the driver's, which is destroyed when this is dropped.
struct Owned {
    context: Arc<Context>,
    handle: usize,
    destroy: unsafe fn(usize) -> Status,
}

impl Owned {
    /// `create` writes the handle. `what` names the caller's object, for an error.
    ///
    /// # Safety
    /// `destroy` must be the call that destroys such a handle.
    unsafe fn new(
        context: &Arc<Context>,
        what: &str,
        create: impl FnOnce(&mut usize) -> Status,
        destroy: unsafe fn(usize) -> Status,
    ) -> Result<Self> {
        let mut handle = 0;
        check_handle(what, create(&mut handle))?;
        Ok(Self { context: Arc::clone(context), handle, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and its owner has waited for the work that uses it.
        let destroy = || unsafe { (self.destroy)(self.handle) };
        self.context.clean_up(|| check("giving back what Vulkan has exported", destroy()));
    }
}

unsafe fn unmap_buffer(address: usize) -> Status {
    // SAFETY: a mapped buffer is freed like any device memory.
    unsafe { cuMemFree_v2(address as u64) }
}

/// Calls `import` with the descriptor, which the driver owns from then on if the import succeeds.
fn hand_over(
    fd: OwnedFd,
    handle_type: u32,
    import: impl FnOnce(ExternalHandle) -> Result<Owned>,
) -> Result<Owned> {
    let imported =
        import(ExternalHandle { handle_type, fd: fd.as_raw_fd(), ..ExternalHandle::zeroed() })?;
    _ = fd.into_raw_fd();
    Ok(imported)
}

/// # Safety
/// `memory` must be described as it was allocated, and the context must be current.
unsafe fn import_memory(context: &Arc<Context>, memory: VulkanMemory) -> Result<Owned> {
    const WHAT: &str = "the Vulkan memory, which must be of the GPU with the same UUID";
    let VulkanMemory { fd, allocation_bytes: bytes, is_dedicated, .. } = memory;
    let flags = if is_dedicated { driver::EXTERNAL_MEMORY_DEDICATED } else { 0 };
    hand_over(fd, driver::HANDLE_TYPE_OPAQUE_FD, |handle| {
        let descriptor = ExternalMemoryDescriptor { handle, bytes, flags, reserved: [0; 16] };
        // SAFETY: the same contract.
        unsafe {
            let import = |memory: &mut usize| driver::cuImportExternalMemory(memory, &descriptor);
            Owned::new(context, WHAT, import, driver::cuDestroyExternalMemory)
        }
    })
}

/// The fields are dropped in this order.
pub(super) struct VulkanTarget {
    target: Box<dyn ForeignMemory>,
    _mapping: Owned,
    _memory: Owned,
}

impl VulkanTarget {
    /// # Safety
    /// As for [`import_memory`].
    pub unsafe fn buffer(
        context: &Arc<Context>,
        memory: VulkanMemory,
        layout: BufferLayout,
    ) -> Result<Self> {
        let descriptor = ExternalBufferDescriptor {
            offset: memory.offset,
            bytes: layout.bytes,
            reserved: [0; 17],
        };
        // SAFETY: the same contract.
        unsafe {
            let memory = import_memory(context, memory)?;
            let map = |address: &mut usize| {
                driver::cuExternalMemoryGetMappedBuffer(address, memory.handle, &descriptor)
            };
            let mapping = Owned::new(context, "the Vulkan buffer", map, unmap_buffer)?;
            let target =
                BufferTarget { context: Arc::clone(context), address: mapping.handle, layout };
            Ok(Self { target: Box::new(target), _mapping: mapping, _memory: memory })
        }
    }

    /// # Safety
    /// As for [`import_memory`], and the image must be described as it was made.
    pub unsafe fn image(
        context: &Arc<Context>,
        memory: VulkanMemory,
        volume: Volume,
        dimensions: usize,
        is_attachment: bool,
    ) -> Result<Self> {
        const WHAT: &str = "the Vulkan image";
        let array = ArrayDescriptor {
            width: volume.width,
            height: volume.height,
            depth: if dimensions == 3 { volume.depth } else { 0 },
            format: array_format(volume.dtype)?,
            channels: 1,
            flags: if is_attachment { driver::ARRAY_COLOR_ATTACHMENT } else { 0 },
        };
        let descriptor =
            ExternalImageDescriptor { offset: memory.offset, array, levels: 1, reserved: [0; 16] };
        // SAFETY: the same contract.
        unsafe {
            let memory = import_memory(context, memory)?;
            let map = |levels: &mut usize| {
                driver::cuExternalMemoryGetMappedMipmappedArray(levels, memory.handle, &descriptor)
            };
            let mapping = Owned::new(context, WHAT, map, driver::cuMipmappedArrayDestroy)?;
            let mut first_level = 0;
            check_handle(
                WHAT,
                driver::cuMipmappedArrayGetLevel(&mut first_level, mapping.handle, 0),
            )?;
            let target = ArrayTarget::new(context, first_level)?;
            Ok(Self { target: Box::new(target), _mapping: mapping, _memory: memory })
        }
    }
}

impl ForeignMemory for VulkanTarget {
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.target.copy_from(source, volume, queue) }
    }
}

pub(in crate::device::cuda) struct CudaSemaphore(Owned);

impl CudaSemaphore {
    pub fn import(context: &Arc<Context>, fd: OwnedFd, is_timeline: bool) -> Result<Self> {
        let _guard = context.enter()?;
        let handle_type = match is_timeline {
            true => driver::HANDLE_TYPE_TIMELINE_SEMAPHORE_FD,
            false => driver::HANDLE_TYPE_OPAQUE_FD,
        };
        let imported = hand_over(fd, handle_type, |handle| {
            let descriptor = ExternalSemaphoreDescriptor { handle, reserved: [0; 17] };
            // SAFETY: the driver checks what the descriptor is.
            unsafe {
                let import = |semaphore: &mut usize| {
                    driver::cuImportExternalSemaphore(semaphore, &descriptor)
                };
                Owned::new(
                    context,
                    "the Vulkan semaphore",
                    import,
                    driver::cuDestroyExternalSemaphore,
                )
            }
        });
        imported.map(Self)
    }
}

impl ForeignSemaphore for CudaSemaphore {
    fn queue(&self, operation: SemaphoreOperation, value: u64, queue: &dyn Queue) -> Result<()> {
        let call = match operation {
            SemaphoreOperation::Wait => driver::cuWaitExternalSemaphoresAsync,
            SemaphoreOperation::Signal => driver::cuSignalExternalSemaphoresAsync,
        };
        let parameters = SemaphoreParameters { value, reserved: [0; 17] };
        let _guard = self.0.context.enter()?;
        // SAFETY: the semaphore is live, and the driver copies the parameters.
        check("using a Vulkan semaphore", unsafe {
            call(&self.0.handle, &parameters, 1, stream_of(queue))
        })
    }
}
