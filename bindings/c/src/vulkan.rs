//! `ncfeed_vulkan_memory` and `ncfeed_vulkan_semaphore`.

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, OwnedFd};

use ncfeed::interop::{VulkanMemory, VulkanSemaphore};
use ncfeed::{Device, Stream};
use parking_lot::Mutex;

use crate::args::{OutPtr, StrPtr, StructPtr, free, require_handle, versioned_struct};
use crate::device::{self, StreamPtr};
use crate::status::{Result, Status, guard, invalid_argument};

/// A file descriptor that stays the caller's, whether or not the call succeeds.
#[repr(transparent)]
pub struct Descriptor(c_int);

impl Descriptor {
    /// Call this before opening a GPU, whose files could take the number of a closed descriptor.
    fn duplicate(&self) -> Result<OwnedFd> {
        let refusal =
            |cause| invalid_argument(format!("cannot use the file descriptor {}: {cause}", self.0));
        if self.0 < 0 {
            return Err(refusal("it is negative".into()));
        }
        // SAFETY: the descriptor outlives the call. It is only duplicated, which fails if it is not open.
        let borrowed = unsafe { BorrowedFd::borrow_raw(self.0) };
        borrowed.try_clone_to_owned().map_err(|error| refusal(error.to_string()))
    }
}

versioned_struct! {
    pub struct Memory {
        allocation_bytes: usize,
        offset: usize,
        fd: Descriptor,
        is_dedicated: c_int,
    }
}

/// The caller's memory, with a descriptor that ncfeed owns.
pub fn duplicate_memory(memory: &StructPtr<Memory>) -> Result<VulkanMemory> {
    let Memory { allocation_bytes, offset, fd, is_dedicated, .. } = memory.read()?;
    if allocation_bytes == 0 {
        return Err(invalid_argument("the Vulkan memory is NULL, or its allocation_bytes is 0"));
    }
    let fd = fd.duplicate()?;
    let mut duplicate = VulkanMemory::new(fd, allocation_bytes);
    duplicate.is_dedicated = is_dedicated != 0;
    duplicate.offset = offset;
    Ok(duplicate)
}

pub struct Semaphore {
    inner: Mutex<VulkanSemaphore>,
    device: Device,
}

type OutSemaphore = OutPtr<Option<Box<Semaphore>>>;

/// Stores the semaphore that `import` makes on the named device.
fn store(
    device: StrPtr,
    fd: Descriptor,
    semaphore: OutSemaphore,
    import: fn(&Device, OwnedFd) -> ncfeed::Result<VulkanSemaphore>,
) -> Status {
    let new = || {
        let fd = fd.duplicate()?;
        let device = device::open(&device)?;
        Ok(Semaphore { inner: import(&device, fd)?.into(), device })
    };
    guard(|| semaphore.set_new_handle(new))
}

fn queue(
    semaphore: Option<&Semaphore>,
    stream: StreamPtr,
    operation: impl FnOnce(&mut VulkanSemaphore, &Stream) -> ncfeed::Result<()>,
) -> Status {
    guard(|| {
        let Semaphore { inner, device } = require_handle(semaphore)?;
        Ok(operation(&mut inner.lock(), &stream.on(device)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_vulkan_semaphore_timeline(
    device: StrPtr,
    fd: Descriptor,
    semaphore: OutSemaphore,
) -> Status {
    store(device, fd, semaphore, VulkanSemaphore::timeline)
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_vulkan_semaphore_binary(
    device: StrPtr,
    fd: Descriptor,
    semaphore: OutSemaphore,
) -> Status {
    store(device, fd, semaphore, VulkanSemaphore::binary)
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_vulkan_semaphore_free(semaphore: Option<Box<Semaphore>>) {
    free(semaphore);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_vulkan_semaphore_wait(
    semaphore: Option<&Semaphore>,
    value: u64,
    stream: StreamPtr,
) -> Status {
    queue(semaphore, stream, |semaphore, stream| semaphore.wait(value, stream))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_vulkan_semaphore_signal(
    semaphore: Option<&Semaphore>,
    value: u64,
    stream: StreamPtr,
) -> Status {
    queue(semaphore, stream, |semaphore, stream| semaphore.signal(value, stream))
}
