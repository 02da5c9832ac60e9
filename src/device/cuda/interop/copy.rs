//! The two kinds of memory that every target comes down to: pitched memory, and a CUDA array.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::driver::{self, ArrayDescriptor, Copy3d, CopyEnd};
use crate::device::backend::{ForeignMemory, Queue};
use crate::device::cuda::context::Context;
use crate::device::cuda::status::{check, explain};
use crate::device::foreign::{BufferLayout, Volume};
use crate::{DType, Error, Result};

/// Each `CUarray_format` of one channel. The last four are the normalised formats.
const ARRAY_FORMATS: [(u32, DType); 12] = [
    (0x01, DType::U8),
    (0x02, DType::U16),
    (0x03, DType::U32),
    (0x08, DType::I8),
    (0x09, DType::I16),
    (0x0a, DType::I32),
    (0x10, DType::F16),
    (0x20, DType::F32),
    (0xc0, DType::U8),
    (0xc3, DType::U16),
    (0xc6, DType::I8),
    (0xc9, DType::I16),
];

pub(super) fn array_format(dtype: DType) -> Result<u32> {
    let found = ARRAY_FORMATS.iter().find(|(_, of_format)| *of_format == dtype);
    let fault =
        || Error::InvalidArgument(format!("no image has elements of {dtype}; use a buffer"));
    found.map(|(format, _)| *format).ok_or_else(fault)
}

/// Turns the driver's refusal of a handle into an error that blames the handle.
pub(super) fn check_handle(what: &str, status: u32) -> Result<()> {
    explain(status)
        .map_err(|cause| Error::InvalidArgument(format!("the GPU cannot use {what}: {cause}")))
}

pub(super) fn stream_of(queue: &dyn Queue) -> usize {
    queue.handle().expect("a GPU's queue is a CUDA stream")
}

/// # Safety
/// As for [`ForeignMemory::copy_from`].
unsafe fn queue_copy(
    context: &Context,
    source: usize,
    volume: Volume,
    target: CopyEnd,
    queue: &dyn Queue,
) -> Result<()> {
    let (row_bytes, Volume { height, depth, .. }) = (volume.row_bytes(), volume);
    if row_bytes * volume.rows() == 0 {
        return Ok(());
    }
    let memory_type = driver::MEMORY_TYPE_DEVICE;
    let source =
        CopyEnd { memory_type, address: source, row_pitch: row_bytes, height, ..CopyEnd::zeroed() };
    let copy = Copy3d { source, target, row_bytes, height, depth };
    let _guard = context.enter()?;
    // SAFETY: the same contract.
    check("copying into a target", unsafe { driver::cuMemcpy3DAsync_v2(&copy, stream_of(queue)) })
}

pub(super) struct BufferTarget {
    pub context: Arc<Context>,
    pub address: usize,
    pub layout: BufferLayout,
}

impl BufferTarget {
    /// Fails unless the driver knows the first byte and the last. The context must be current.
    pub fn checked(context: &Arc<Context>, address: usize, layout: BufferLayout) -> Result<Self> {
        for byte in [address, address + layout.bytes - 1] {
            // SAFETY: the driver looks the address up, and writes one number.
            let status = unsafe {
                driver::cuPointerGetAttribute(&mut 0, driver::POINTER_ATTRIBUTE_MEMORY_TYPE, byte)
            };
            check_handle(&format!("{} bytes at {address:#x}", layout.bytes), status)?;
        }
        Ok(Self { context: Arc::clone(context), address, layout })
    }
}

impl ForeignMemory for BufferTarget {
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()> {
        let row_pitch = volume.row_pitch_in(self.layout)?;
        let target = CopyEnd {
            memory_type: driver::MEMORY_TYPE_UNIFIED,
            address: self.address,
            row_pitch,
            height: volume.height,
            ..CopyEnd::zeroed()
        };
        // SAFETY: the same contract, and the rows fit.
        unsafe { queue_copy(&self.context, source, volume, target, queue) }
    }
}

pub(super) struct ArrayTarget {
    context: Arc<Context>,
    array: usize,
    volume: Volume,
}

impl ArrayTarget {
    /// # Safety
    /// `array` must be null or a live `CUarray`, and the context must be current.
    pub unsafe fn new(context: &Arc<Context>, array: usize) -> Result<Self> {
        let mut descriptor = ArrayDescriptor::zeroed();
        // SAFETY: the same contract.
        check_handle("the CUDA array", unsafe {
            driver::cuArray3DGetDescriptor_v2(&mut descriptor, array)
        })?;
        let ArrayDescriptor { width, height, depth, format, channels, .. } = descriptor;
        let found = ARRAY_FORMATS.iter().find(|(known, _)| *known == format && channels == 1);
        let Some(&(_, dtype)) = found else {
            return Err(Error::InvalidArgument(format!(
                "a target needs one channel of a plain type, but this has {channels} of the CUDA format {format:#x}"
            )));
        };
        let volume = Volume { dtype, width, height: height.max(1), depth: depth.max(1) };
        Ok(Self { context: Arc::clone(context), array, volume })
    }
}

impl ForeignMemory for ArrayTarget {
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()> {
        volume.check_matches(self.volume)?;
        let target = CopyEnd {
            memory_type: driver::MEMORY_TYPE_ARRAY,
            array: self.array,
            ..CopyEnd::zeroed()
        };
        // SAFETY: the same contract, and the sizes are equal.
        unsafe { queue_copy(&self.context, source, volume, target, queue) }
    }
}
