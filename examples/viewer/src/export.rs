//! Makes Vulkan memory and semaphores that ncfeed can import.

use std::os::fd::{FromRawFd, OwnedFd};

use ash::{khr, vk};
use ncfeed::interop::VulkanMemory;

use crate::Result;
use crate::graphics::Graphics;

/// The handle type of all exported memory.
pub const OPAQUE_FD: vk::ExternalMemoryHandleTypeFlags =
    vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;

/// The first type of memory that meets `requirements` and has `flags`.
pub fn memory_type(
    graphics: &Graphics,
    requirements: vk::MemoryRequirements,
    flags: vk::MemoryPropertyFlags,
) -> Result<u32> {
    let device = graphics.raw_device();
    let instance = device.shared_instance().raw_instance();
    // SAFETY: this only reads the GPU's properties.
    let properties =
        unsafe { instance.get_physical_device_memory_properties(device.raw_physical_device()) };
    let suits = |&(index, memory_type): &(u32, &vk::MemoryType)| {
        requirements.memory_type_bits >> index & 1 == 1
            && memory_type.property_flags.contains(flags)
    };
    let found = (0..).zip(properties.memory_types_as_slice()).find(suits);
    Ok(found.ok_or("the GPU has no suitable type of memory")?.0)
}

/// Allocates and exports memory for the one buffer or image that `owner` names. The caller binds it and frees it.
///
/// # Safety
/// That buffer or image must have been made for [`OPAQUE_FD`], and have these `requirements`.
pub unsafe fn allocate(
    graphics: &Graphics,
    requirements: vk::MemoryRequirements,
    mut owner: vk::MemoryDedicatedAllocateInfo<'_>,
) -> Result<(vk::DeviceMemory, VulkanMemory)> {
    let device = graphics.raw_device();
    let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(OPAQUE_FD);
    let allocation = vk::MemoryAllocateInfo::default()
        .allocation_size(requirements.size)
        .memory_type_index(memory_type(
            graphics,
            requirements,
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
        )?)
        .push_next(&mut export)
        .push_next(&mut owner);
    let exporter = khr::external_memory_fd::Device::new(
        device.shared_instance().raw_instance(),
        device.raw_device(),
    );
    // SAFETY: the same contract. Each export gives a new descriptor.
    unsafe {
        let memory = device.raw_device().allocate_memory(&allocation, None)?;
        let fd = exporter.get_memory_fd(
            &vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(OPAQUE_FD),
        )?;
        let fd = OwnedFd::from_raw_fd(fd);
        let allocation_bytes = requirements.size as usize;
        let mut exported = VulkanMemory::new(fd, allocation_bytes);
        exported.is_dedicated = true;
        Ok((memory, exported))
    }
}

/// A buffer to copy from, with its memory. The caller destroys both.
pub fn buffer(
    graphics: &Graphics,
    bytes: u64,
) -> Result<(vk::Buffer, vk::DeviceMemory, VulkanMemory)> {
    let device = graphics.raw_device();
    let device = device.raw_device();
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(OPAQUE_FD);
    let description = vk::BufferCreateInfo::default()
        .size(bytes)
        .usage(vk::BufferUsageFlags::TRANSFER_SRC)
        .push_next(&mut external);
    // SAFETY: the memory is made for this buffer.
    unsafe {
        let buffer = device.create_buffer(&description, None)?;
        let owner = vk::MemoryDedicatedAllocateInfo::default().buffer(buffer);
        let (memory, exported) =
            allocate(graphics, device.get_buffer_memory_requirements(buffer), owner)?;
        device.bind_buffer_memory(buffer, memory, 0)?;
        Ok((buffer, memory, exported))
    }
}

/// A semaphore that starts at 0, or unsignalled. The caller destroys it.
pub fn semaphore(graphics: &Graphics, kind: vk::SemaphoreType) -> Result<(vk::Semaphore, OwnedFd)> {
    const HANDLE_TYPE: vk::ExternalSemaphoreHandleTypeFlags =
        vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;
    let device = graphics.raw_device();
    let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind);
    let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(HANDLE_TYPE);
    let description =
        vk::SemaphoreCreateInfo::default().push_next(&mut kind).push_next(&mut export);
    let exporter = khr::external_semaphore_fd::Device::new(
        device.shared_instance().raw_instance(),
        device.raw_device(),
    );
    // SAFETY: the device was opened with the extension, and the export gives a new descriptor.
    unsafe {
        let semaphore = device.raw_device().create_semaphore(&description, None)?;
        let request =
            vk::SemaphoreGetFdInfoKHR::default().semaphore(semaphore).handle_type(HANDLE_TYPE);
        Ok((semaphore, OwnedFd::from_raw_fd(exporter.get_semaphore_fd(&request)?)))
    }
}
