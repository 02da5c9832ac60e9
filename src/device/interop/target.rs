//! [`CopyTarget`]: a texture or a buffer of the caller's, into which fields are copied.

use std::ffi::c_void;
use std::fmt;

use super::last_use::LastUse;
use crate::device::backend::ForeignMemory;
use crate::device::foreign::{BufferLayout, TargetHandle, Volume, VulkanMemory};
use crate::device::memory::Memory;
use crate::device::stream::queue_of;
use crate::{AsStream, DType, Device, Error, Result};

/// A texture or a buffer of the caller's, for [`Field::copy_into`](crate::Field::copy_into).
///
/// A field's last dimension is the width, the one before it the height, and all others together the depth. An
/// image must have that size, and one channel of the field's type. A buffer needs room for the rows, which start
/// `row_pitch` bytes apart, or follow one another if that is `None`. A field that does not fit gets an error, and
/// leaves the target as it was.
///
/// Copies run in the order of the calls, whatever their streams. Dropping the target waits for them.
pub struct CopyTarget {
    /// Declared first, and so dropped first.
    last_use: LastUse,
    memory: Box<dyn ForeignMemory>,
    device: Device,
}

impl CopyTarget {
    /// `bytes` of memory from `start` on, such as that of `cudaMallocPitch`. On the host back end it is ordinary
    /// memory, such as a buffer that a graphics API has mapped.
    ///
    /// # Safety
    /// The memory must outlive the target, and nothing may touch it while a copy runs.
    pub unsafe fn memory(
        device: &Device,
        start: *mut c_void,
        bytes: usize,
        row_pitch: Option<usize>,
    ) -> Result<Self> {
        let address = start as usize;
        if start.is_null() || bytes == 0 || address.checked_add(bytes).is_none() {
            return Err(Error::InvalidArgument(format!(
                "{bytes} bytes at {start:?} are no memory"
            )));
        }
        let layout = BufferLayout { bytes, row_pitch };
        // SAFETY: the same contract.
        unsafe { Self::import(device, TargetHandle::Memory { address, layout }) }
    }

    /// A `CUarray` or `cudaArray_t` of the device's primary context.
    ///
    /// # Safety
    /// The array must outlive the target.
    pub unsafe fn cuda_array(device: &Device, array: *mut c_void) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe { Self::import(device, TargetHandle::CudaArray(array as usize)) }
    }

    /// A `VkBuffer` of `bytes`, on the GPU that has the device's [UUID](Device::uuid).
    ///
    /// # Safety
    /// `memory` must be described as it was allocated.
    pub unsafe fn vulkan_buffer(
        device: &Device,
        memory: VulkanMemory,
        bytes: usize,
        row_pitch: Option<usize>,
    ) -> Result<Self> {
        check_room(&memory, bytes)?;
        let layout = BufferLayout { bytes, row_pitch };
        // SAFETY: the same contract.
        unsafe { Self::import(device, TargetHandle::VulkanBuffer { memory, layout }) }
    }

    /// A `VkImage` with optimal tiling, one mip level, one layer and one channel of `dtype`, on the GPU that has
    /// the device's [UUID](Device::uuid). `shape` is `[height, width]` or `[depth, height, width]`.
    /// `is_attachment` says whether its usage has `COLOR_ATTACHMENT`. During a copy its layout must be `GENERAL`.
    ///
    /// # Safety
    /// `memory` and the image must be described as they were made.
    pub unsafe fn vulkan_image(
        device: &Device,
        memory: VulkanMemory,
        dtype: DType,
        shape: &[usize],
        is_attachment: bool,
    ) -> Result<Self> {
        let dimensions = shape.len();
        if !(2..=3).contains(&dimensions) || shape.contains(&0) {
            let fault = format!(
                "an image has 2 or 3 dimensions, and none is empty, but this has the shape {shape:?}"
            );
            return Err(Error::InvalidArgument(fault));
        }
        check_room(&memory, shape.iter().copied().fold(dtype.size(), usize::saturating_mul))?;
        let volume = Volume::of(dtype, shape);
        // SAFETY: the same contract.
        unsafe {
            Self::import(
                device,
                TargetHandle::VulkanImage { memory, volume, dimensions, is_attachment },
            )
        }
    }

    /// An OpenGL buffer object. OpenGL's commands before a copy end before it, and those after it see its values.
    ///
    /// # Safety
    /// The buffer must outlive the target. Its OpenGL context must be current on the thread that makes the
    /// target, copies into it or drops it.
    pub unsafe fn gl_buffer(device: &Device, name: u32, row_pitch: Option<usize>) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe { Self::import(device, TargetHandle::GlBuffer { name, row_pitch }) }
    }

    /// The first mip level of an OpenGL texture. `kind` is `GL_TEXTURE_2D` or
    /// `GL_TEXTURE_3D`. Copies are ordered as for [`Self::gl_buffer`].
    ///
    /// # Safety
    /// As for [`Self::gl_buffer`].
    pub unsafe fn gl_texture(device: &Device, name: u32, kind: u32) -> Result<Self> {
        // SAFETY: the same contract.
        unsafe { Self::import(device, TargetHandle::GlTexture { name, kind }) }
    }

    unsafe fn import(device: &Device, handle: TargetHandle) -> Result<Self> {
        // SAFETY: the same contract.
        let memory = unsafe { device.backend().import_target(handle) }?;
        Ok(Self { last_use: LastUse::default(), memory, device: device.clone() })
    }

    /// Queues a copy of `volume`, which lies at `offset` in `source`.
    pub(crate) fn copy_from(
        &mut self,
        source: &Memory,
        offset: usize,
        volume: Volume,
        stream: &impl AsStream,
    ) -> Result<()> {
        if *source.device() != self.device {
            let fault = format!(
                "the values are on {}, but the target is on {}",
                source.device(),
                self.device
            );
            return Err(Error::InvalidArgument(fault));
        }
        let queue = queue_of(&self.device, stream)?;
        // SAFETY: the source is lent to the stream, and `last_use` keeps the target until the copy has ended.
        let copy = || unsafe { self.memory.copy_from(source.address() + offset, volume, &*queue) };
        Memory::lend_all(&[source], &*queue, || self.last_use.queue_next(&*queue, copy))?
    }
}

fn check_room(memory: &VulkanMemory, bytes: usize) -> Result<()> {
    let VulkanMemory { allocation_bytes, offset, .. } = *memory;
    if bytes > 0 && offset.saturating_add(bytes) <= allocation_bytes {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "{bytes} bytes at offset {offset} are no part of Vulkan memory that has {allocation_bytes}"
    )))
}

impl fmt::Debug for CopyTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CopyTarget({})", self.device)
    }
}
