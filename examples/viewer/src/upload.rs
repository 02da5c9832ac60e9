//! Fills the 3-D texture from a field: on the GPU where Vulkan and CUDA share one, and else from host memory.

use std::borrow::Cow;

use ash::vk;
use ncfeed::interop::{CopyTarget, VulkanSemaphore};
use ncfeed::{Field, Stream};
use wgpu::hal::api::Vulkan;

use crate::graphics::Graphics;
use crate::{Result, export};

const TEXEL_BYTES: u32 = size_of::<f32>() as u32;

/// The texture, and the way into it.
pub struct Upload {
    graphics: Graphics,
    /// Of `f32`.
    pub texture: wgpu::Texture,
    shared: Option<SharedBuffer>,
}

impl Upload {
    /// For fields on `frames_on` that have `size`.
    pub fn new(
        graphics: &Graphics,
        frames_on: &ncfeed::Device,
        size: wgpu::Extent3d,
    ) -> Result<Self> {
        let max_side = graphics.device.limits().max_texture_dimension_3d;
        if size.width.max(size.height).max(size.depth_or_array_layers) > max_side {
            return Err(format!("this GPU's 3-D textures have sides of at most {max_side}").into());
        }
        let texture = graphics.device.create_texture(&wgpu::TextureDescriptor {
            label: Some("volume"),
            size,
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D3,
            format: wgpu::TextureFormat::R32Float,
            usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_DST,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let shared = graphics
            .shares_frames
            .then(|| SharedBuffer::new(graphics, frames_on, size))
            .transpose()?;
        Ok(Self { graphics: graphics.clone(), texture, shared })
    }

    /// What is submitted after this call sees the field. The field may be dropped at once.
    pub fn fill(&mut self, field: &Field<'_>) -> Result<()> {
        if let Some(shared) = &mut self.shared {
            return shared.pass_on(field, &self.texture);
        }
        let values = match field.as_slice::<f32>()? {
            Some(values) => Cow::Borrowed(values),
            // The frames are on another GPU than the one that draws.
            None => Cow::Owned(field.to_vec()?),
        };
        let size = self.texture.size();
        let layout = layout(size, size.width * TEXEL_BYTES);
        self.graphics.queue.write_texture(
            self.texture.as_image_copy(),
            bytemuck::cast_slice(&values),
            layout,
            size,
        );
        Ok(())
    }
}

fn layout(size: wgpu::Extent3d, row_pitch: u32) -> wgpu::TexelCopyBufferLayout {
    wgpu::TexelCopyBufferLayout {
        offset: 0,
        bytes_per_row: Some(row_pitch),
        rows_per_image: Some(size.height),
    }
}

/// A Vulkan buffer that ncfeed writes and wgpu reads. A buffer, unlike an image, has no layout that wgpu changes.
///
/// The two take turns by one timeline semaphore: it is odd once a field is in the buffer, and even once the texture
/// has it.
struct SharedBuffer {
    graphics: Graphics,
    buffer: wgpu::Buffer,
    row_pitch: u32,
    semaphore: vk::Semaphore,
    /// The value that the semaphore has when all queued work has ended.
    last_value: u64,
    stream: Stream,
    target: CopyTarget,
    imported_semaphore: VulkanSemaphore,
}

impl SharedBuffer {
    fn new(graphics: &Graphics, frames_on: &ncfeed::Device, size: wgpu::Extent3d) -> Result<Self> {
        let row_pitch =
            (size.width * TEXEL_BYTES).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let bytes =
            u64::from(row_pitch) * u64::from(size.height) * u64::from(size.depth_or_array_layers);
        let (buffer, memory, exported) = export::buffer(graphics, bytes)?;
        let descriptor = wgpu::BufferDescriptor {
            label: Some("shared with ncfeed"),
            size: bytes,
            usage: wgpu::BufferUsages::COPY_SRC,
            mapped_at_creation: false,
        };
        // SAFETY: both descriptions are those of the buffer, which wgpu destroys together with its memory.
        let (buffer, target) = unsafe {
            let buffer = wgpu::hal::vulkan::Buffer::from_raw_managed(buffer, memory, 0, bytes);
            (
                graphics.device.create_buffer_from_hal::<Vulkan>(buffer, &descriptor),
                CopyTarget::vulkan_buffer(
                    frames_on,
                    exported,
                    bytes as usize,
                    Some(row_pitch as usize),
                )?,
            )
        };
        let (semaphore, fd) = export::semaphore(graphics, vk::SemaphoreType::TIMELINE)?;
        Ok(Self {
            graphics: graphics.clone(),
            buffer,
            row_pitch,
            semaphore,
            last_value: 0,
            stream: frames_on.stream()?,
            target,
            imported_semaphore: VulkanSemaphore::timeline(frames_on, fd)?,
        })
    }

    fn pass_on(&mut self, field: &Field<'_>, texture: &wgpu::Texture) -> Result<()> {
        let filled = self.last_value + 1;
        let emptied = self.last_value + 2;
        self.imported_semaphore.wait(self.last_value, &self.stream)?;
        field.copy_into(&mut self.target, &self.stream)?;
        self.imported_semaphore.signal(filled, &self.stream)?;

        let mut encoder = self.graphics.device.create_command_encoder(&Default::default());
        let source = wgpu::TexelCopyBufferInfo {
            buffer: &self.buffer,
            layout: layout(texture.size(), self.row_pitch),
        };
        encoder.copy_buffer_to_texture(source, texture.as_image_copy(), texture.size());
        // SAFETY: this only adds semaphores to the next submission.
        if let Some(queue) = unsafe { self.graphics.queue.as_hal::<Vulkan>() } {
            queue.add_wait_semaphore(
                self.semaphore,
                Some(filled),
                vk::PipelineStageFlags::TRANSFER,
            );
            queue.add_signal_semaphore(self.semaphore, Some(emptied));
        }
        self.graphics.queue.submit([encoder.finish()]);
        self.last_value = emptied;
        Ok(())
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        if self.graphics.wait().is_ok() {
            // SAFETY: no submission uses the semaphore any more.
            unsafe {
                self.graphics.raw_device().raw_device().destroy_semaphore(self.semaphore, None)
            };
        }
    }
}
