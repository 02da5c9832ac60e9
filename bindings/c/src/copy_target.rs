//! `ncfeed_copy_target`.

use std::ffi::{c_int, c_void};

use ncfeed::interop::CopyTarget;
use ncfeed::{Device, Stream};
use parking_lot::Mutex;

use crate::args::{ArrayPtr, OutPtr, StrPtr, StructPtr, free, non_zero, require_handle};
use crate::device::{self, StreamPtr, finish_on_host};
use crate::dtype::dtype_of_code;
use crate::lease::Lease;
use crate::status::{Result, Status, guard, invalid_argument};
use crate::vulkan;

pub struct Target {
    inner: Mutex<CopyTarget>,
    /// On the host, its pool holds the thread that copies, which thus ends with the target.
    device: Device,
}

impl Target {
    /// The target that `wrap` makes on the named device.
    fn new(
        device: &StrPtr,
        wrap: impl FnOnce(&Device) -> ncfeed::Result<CopyTarget>,
    ) -> Result<Self> {
        let device = device::open(device)?;
        Ok(Self { inner: wrap(&device)?.into(), device })
    }

    /// Has `copy` queue a copy from `source` on the caller's stream. On the host, it also waits for the copy.
    pub fn fill(
        &self,
        source: &Device,
        stream: &StreamPtr,
        copy: impl FnOnce(&mut CopyTarget, &Stream) -> ncfeed::Result<()>,
    ) -> Result {
        // Checked first, so that the stream is not blamed for a target on the wrong device.
        if *source != self.device {
            let fault = format!("the values are on {source}, but the target is on {}", self.device);
            return Err(invalid_argument(fault));
        }
        let mut target = self.inner.lock();
        let stream = stream.on(&self.device)?;
        copy(&mut target, &stream)?;
        finish_on_host(&stream)
    }
}

type OutTarget = OutPtr<Option<Box<Target>>>;

fn store(target: OutTarget, new: impl FnOnce() -> Result<Target>) -> Status {
    guard(|| target.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_memory(
    device: StrPtr,
    start: *mut c_void,
    bytes: usize,
    row_pitch: usize,
    target: OutTarget,
) -> Status {
    // SAFETY: the header requires the memory to outlive the target, and to be left alone during a copy.
    let wrap =
        |device: &Device| unsafe { CopyTarget::memory(device, start, bytes, non_zero(row_pitch)) };
    store(target, || Target::new(&device, wrap))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_cuda_array(
    device: StrPtr,
    array: *mut c_void,
    target: OutTarget,
) -> Status {
    // SAFETY: the header requires the array to outlive the target.
    let wrap = |device: &Device| unsafe { CopyTarget::cuda_array(device, array) };
    store(target, || Target::new(&device, wrap))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_vulkan_buffer(
    device: StrPtr,
    memory: StructPtr<vulkan::Memory>,
    bytes: usize,
    row_pitch: usize,
    target: OutTarget,
) -> Status {
    store(target, || {
        let memory = vulkan::duplicate_memory(&memory)?;
        // SAFETY: the header requires the memory to be described as it was allocated.
        Target::new(&device, |device| unsafe {
            CopyTarget::vulkan_buffer(device, memory, bytes, non_zero(row_pitch))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_vulkan_image(
    device: StrPtr,
    memory: StructPtr<vulkan::Memory>,
    dtype: c_int,
    shape: ArrayPtr<usize>,
    rank: usize,
    is_attachment: c_int,
    target: OutTarget,
) -> Status {
    store(target, || {
        let dtype = dtype_of_code(dtype)?;
        let shape = shape.get(rank, "the shape")?;
        let memory = vulkan::duplicate_memory(&memory)?;
        // SAFETY: the header requires the memory and the image to be described as they were made.
        Target::new(&device, |device| unsafe {
            CopyTarget::vulkan_image(device, memory, dtype, shape, is_attachment != 0)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_gl_buffer(
    device: StrPtr,
    name: u32,
    row_pitch: usize,
    target: OutTarget,
) -> Status {
    // SAFETY: the header requires the buffer to outlive the target, and its context to be current.
    let wrap =
        |device: &Device| unsafe { CopyTarget::gl_buffer(device, name, non_zero(row_pitch)) };
    store(target, || Target::new(&device, wrap))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_gl_texture(
    device: StrPtr,
    name: u32,
    kind: u32,
    target: OutTarget,
) -> Status {
    // SAFETY: the header requires the texture to outlive the target, and its context to be current.
    let wrap = |device: &Device| unsafe { CopyTarget::gl_texture(device, name, kind) };
    store(target, || Target::new(&device, wrap))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_copy_target_free(target: Option<Box<Target>>) {
    free(target);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_copy_into(
    lease: Option<&Lease>,
    channel: StrPtr,
    target: Option<&Target>,
    stream: StreamPtr,
) -> Status {
    guard(|| {
        require_handle(lease)?.with_field(&channel, |field| {
            require_handle(target)?
                .fill(field.device(), &stream, |target, stream| field.copy_into(target, stream))
        })
    })
}
