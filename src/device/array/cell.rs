//! Pinned room for single elements. Pinning for each read would cost milliseconds.

use parking_lot::Mutex;

use crate::device::{Device, HostMemory};
use crate::{Element, Result};

const CELL_BYTES: usize = size_of::<u64>();
const PAGE_BYTES: usize = 4096;

#[derive(Default)]
pub(in crate::device) struct CellPool(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    pinned: Vec<HostMemory>,
    /// The addresses of the cells that nobody holds.
    idle: Vec<usize>,
}

/// It returns to its device's pool when dropped, so it must outlive the copy into it.
pub(super) struct Cell {
    address: usize,
    device: Device,
}

impl Cell {
    pub fn take(device: &Device) -> Result<Self> {
        let mut pages = device.0.cells.0.lock();
        loop {
            if let Some(address) = pages.idle.pop() {
                return Ok(Self { address, device: device.clone() });
            }
            let page = HostMemory::pinned_if_possible(device, PAGE_BYTES)?;
            pages.idle.extend((page.address()..).step_by(CELL_BYTES).take(PAGE_BYTES / CELL_BYTES));
            pages.pinned.push(page);
        }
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
        self.device.0.cells.0.lock().idle.push(self.address);
    }
}
