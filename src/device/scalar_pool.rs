//! Pinned memory for reads of single elements. Pinning for each read would cost milliseconds.

use parking_lot::Mutex;

use super::backend::Allocation;
use crate::Result;

/// The size of the largest element.
pub(crate) const SCALAR_BYTES: usize = size_of::<u64>();
const PAGE_BYTES: usize = 4096;

/// Divides pinned pages into scalars, and keeps the pages until the device is dropped.
#[derive(Default)]
pub(crate) struct ScalarPool(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    allocations: Vec<Box<dyn Allocation>>,
    /// The addresses of the scalars that are not in use.
    idle: Vec<usize>,
}

impl ScalarPool {
    /// The address of an idle scalar. If there is none, `allocate_page` is called with a size in bytes.
    pub fn take(
        &self,
        allocate_page: impl Fn(usize) -> Result<Box<dyn Allocation>>,
    ) -> Result<usize> {
        let mut pages = self.0.lock();
        loop {
            if let Some(address) = pages.idle.pop() {
                return Ok(address);
            }
            let page = allocate_page(PAGE_BYTES)?;
            pages.idle.extend((page.address()..page.address() + PAGE_BYTES).step_by(SCALAR_BYTES));
            pages.allocations.push(page);
        }
    }

    /// Takes back an address that [`Self::take`] gave.
    pub fn put(&self, address: usize) {
        self.0.lock().idle.push(address);
    }
}
