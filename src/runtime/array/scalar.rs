//! The host's end of a read of one element.

use crate::device::{Allocation, Device, HostMemory, SCALAR_BYTES};
use crate::{Element, Result};

/// Pinned memory for one element. It returns to its device's pool when dropped, so it must outlive the copy into it.
pub(super) struct PinnedScalar {
    address: usize,
    device: Device,
}

impl PinnedScalar {
    pub fn take(device: &Device) -> Result<Self> {
        let allocate_page = |bytes| -> Result<Box<dyn Allocation>> {
            Ok(Box::new(HostMemory::pinned_if_possible(device, bytes)?))
        };
        Ok(Self { address: device.scalar_pool().take(allocate_page)?, device: device.clone() })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Reads the element. The code that queued the copy keeps the scalar until the copy has ended.
    pub fn value<T: Element>(self) -> T {
        const { assert!(size_of::<T>() <= SCALAR_BYTES) };
        // SAFETY: the device keeps the page, the scalar is aligned, and any bits are a valid element.
        unsafe { (self.address as *const T).read() }
    }
}

impl Drop for PinnedScalar {
    fn drop(&mut self) {
        self.device.scalar_pool().put(self.address);
    }
}
