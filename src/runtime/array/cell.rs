//! Pinned room for single elements. Pinning for each read would cost milliseconds.

use crate::device::{Allocation, CELL_BYTES, Device, HostMemory};
use crate::{Element, Result};

/// It returns to its device's pool when dropped, so it must outlive the copy into it.
pub(super) struct Cell {
    address: usize,
    device: Device,
}

impl Cell {
    pub fn take(device: &Device) -> Result<Self> {
        let allocate_page = |bytes| -> Result<Box<dyn Allocation>> {
            Ok(Box::new(HostMemory::pinned_if_possible(device, bytes)?))
        };
        Ok(Self { address: device.cells().take(allocate_page)?, device: device.clone() })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// What the copy into it, which has ended, left there.
    pub fn value<T: Element>(self) -> T {
        const { assert!(size_of::<T>() <= CELL_BYTES) };
        // SAFETY: the device keeps the page, the cell is aligned, and any bits are an element.
        unsafe { (self.address as *const T).read() }
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.device.cells().put(self.address);
    }
}
