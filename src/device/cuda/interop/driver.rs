//! The driver's calls for copies and for graphics interop, with their structs. Handles are `usize` here, which
//! has a pointer's size, and lets the structs be zeroed and sent between threads.

use bytemuck::Zeroable;

use crate::device::cuda::driver::Status;
use crate::device::cuda::library::driver_functions;

pub(super) const MEMORY_TYPE_DEVICE: u32 = 2;
pub(super) const MEMORY_TYPE_ARRAY: u32 = 3;
pub(super) const MEMORY_TYPE_UNIFIED: u32 = 4;
pub(super) const POINTER_ATTRIBUTE_MEMORY_TYPE: u32 = 2;
pub(super) const ARRAY_COLOR_ATTACHMENT: u32 = 0x20;
pub(super) const HANDLE_TYPE_OPAQUE_FD: u32 = 1;
pub(super) const HANDLE_TYPE_TIMELINE_SEMAPHORE_FD: u32 = 9;
pub(super) const EXTERNAL_MEMORY_DEDICATED: u32 = 1;

/// One end of a `CUDA_MEMCPY3D`.
#[derive(Zeroable)]
#[repr(C)]
pub(super) struct CopyEnd {
    pub origin_and_level: [usize; 4],
    pub memory_type: u32,
    pub host_address: usize,
    pub address: usize,
    pub array: usize,
    pub reserved: usize,
    pub row_pitch: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub(super) struct Copy3d {
    pub source: CopyEnd,
    pub target: CopyEnd,
    pub row_bytes: usize,
    pub height: usize,
    pub depth: usize,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`. A dimension that the array lacks is 0.
#[derive(Zeroable)]
#[repr(C)]
pub(super) struct ArrayDescriptor {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// The start of `CUDA_EXTERNAL_MEMORY_HANDLE_DESC` and of `CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC`.
#[derive(Zeroable)]
#[repr(C, align(8))]
pub(super) struct ExternalHandle {
    pub handle_type: u32,
    pub padding: u32,
    pub fd: i32,
    pub rest_of_union: [u32; 3],
}

/// `CUDA_EXTERNAL_MEMORY_HANDLE_DESC`.
#[repr(C)]
pub(super) struct ExternalMemoryDescriptor {
    pub handle: ExternalHandle,
    pub bytes: usize,
    pub flags: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`.
#[repr(C)]
pub(super) struct ExternalBufferDescriptor {
    pub offset: usize,
    pub bytes: usize,
    pub reserved: [u32; 17],
}

/// `CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC`.
#[repr(C)]
pub(super) struct ExternalImageDescriptor {
    pub offset: usize,
    pub array: ArrayDescriptor,
    pub levels: u32,
    pub reserved: [u32; 16],
}

/// `CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC`.
#[repr(C)]
pub(super) struct ExternalSemaphoreDescriptor {
    pub handle: ExternalHandle,
    pub reserved: [u32; 17],
}

/// `CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS` and `CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS`.
#[repr(C)]
pub(super) struct SemaphoreParameters {
    pub value: u64,
    pub reserved: [u64; 17],
}

const _: () = {
    assert!(size_of::<Copy3d>() == 200 && size_of::<ArrayDescriptor>() == 40);
    assert!(
        size_of::<ExternalMemoryDescriptor>() == 104 && size_of::<ExternalBufferDescriptor>() == 88
    );
    assert!(
        size_of::<ExternalImageDescriptor>() == 120
            && size_of::<ExternalSemaphoreDescriptor>() == 96
    );
    assert!(size_of::<SemaphoreParameters>() == 144);
};

driver_functions! {
    pub fn cuPointerGetAttribute(value: *mut u32, attribute: u32, address: usize) -> Status;
    pub fn cuArray3DGetDescriptor_v2(descriptor: &mut ArrayDescriptor, array: usize) -> Status;
    pub fn cuMemcpy3DAsync_v2(copy: &Copy3d, stream: usize) -> Status;

    pub fn cuImportExternalMemory(
        memory: &mut usize,
        descriptor: &ExternalMemoryDescriptor,
    ) -> Status;
    pub fn cuExternalMemoryGetMappedBuffer(
        address: &mut usize,
        memory: usize,
        descriptor: &ExternalBufferDescriptor,
    ) -> Status;
    pub fn cuExternalMemoryGetMappedMipmappedArray(
        levels: &mut usize,
        memory: usize,
        descriptor: &ExternalImageDescriptor,
    ) -> Status;
    pub fn cuMipmappedArrayGetLevel(array: &mut usize, levels: usize, level: u32) -> Status;
    pub fn cuMipmappedArrayDestroy(levels: usize) -> Status;
    pub fn cuDestroyExternalMemory(memory: usize) -> Status;

    pub fn cuImportExternalSemaphore(
        semaphore: &mut usize,
        descriptor: &ExternalSemaphoreDescriptor,
    ) -> Status;
    pub fn cuWaitExternalSemaphoresAsync(
        semaphores: &usize,
        parameters: &SemaphoreParameters,
        count: u32,
        stream: usize,
    ) -> Status;
    pub fn cuSignalExternalSemaphoresAsync(
        semaphores: &usize,
        parameters: &SemaphoreParameters,
        count: u32,
        stream: usize,
    ) -> Status;
    pub fn cuDestroyExternalSemaphore(semaphore: usize) -> Status;

    pub fn cuGraphicsGLRegisterBuffer(resource: &mut usize, name: u32, flags: u32) -> Status;
    pub fn cuGraphicsGLRegisterImage(
        resource: &mut usize,
        name: u32,
        kind: u32,
        flags: u32,
    ) -> Status;
    pub fn cuGraphicsMapResources(count: u32, resources: &usize, stream: usize) -> Status;
    pub fn cuGraphicsResourceGetMappedPointer_v2(
        address: &mut usize,
        bytes: &mut usize,
        resource: usize,
    ) -> Status;
    pub fn cuGraphicsSubResourceGetMappedArray(
        array: &mut usize,
        resource: usize,
        layer: u32,
        level: u32,
    ) -> Status;
    pub fn cuGraphicsUnmapResources(count: u32, resources: &usize, stream: usize) -> Status;
    pub fn cuGraphicsUnregisterResource(resource: usize) -> Status;
}
