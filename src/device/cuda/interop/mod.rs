//! Copies into pitched memory, CUDA arrays, and the memory of Vulkan and OpenGL.

mod copy;
mod driver;
mod opengl;
mod vulkan;

use std::sync::Arc;

use self::copy::{ArrayTarget, BufferTarget};
use self::opengl::GlTarget;
pub(super) use self::vulkan::CudaSemaphore;
use self::vulkan::VulkanTarget;
use super::context::Context;
use crate::Result;
use crate::device::backend::ForeignMemory;
use crate::device::foreign::TargetHandle;

/// # Safety
/// As for [`Backend::import_target`](crate::device::backend::Backend::import_target).
pub(super) unsafe fn import_target(
    context: &Arc<Context>,
    handle: TargetHandle,
) -> Result<Box<dyn ForeignMemory>> {
    let _guard = context.enter()?;
    // SAFETY: the same contract, and the context is current.
    Ok(unsafe {
        match handle {
            TargetHandle::Memory { address, layout } => {
                Box::new(BufferTarget::checked(context, address, layout)?)
            }
            TargetHandle::CudaArray(array) => Box::new(ArrayTarget::new(context, array)?),
            TargetHandle::VulkanBuffer { memory, layout } => {
                Box::new(VulkanTarget::buffer(context, memory, layout)?)
            }
            TargetHandle::VulkanImage { memory, volume, dimensions, is_attachment } => {
                Box::new(VulkanTarget::image(context, memory, volume, dimensions, is_attachment)?)
            }
            TargetHandle::GlBuffer { name, row_pitch } => {
                Box::new(GlTarget::buffer(context, name, row_pitch)?)
            }
            TargetHandle::GlTexture { name, kind } => {
                Box::new(GlTarget::texture(context, name, kind)?)
            }
        }
    })
}
