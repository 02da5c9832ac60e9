//! The host's one kind of copy target: ordinary memory.

use crate::Result;
use crate::device::backend::{ForeignMemory, Queue};
use crate::device::foreign::{BufferLayout, Volume};

pub(super) struct HostTarget {
    pub address: usize,
    pub layout: BufferLayout,
}

impl ForeignMemory for HostTarget {
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()> {
        let row_pitch = volume.row_pitch_in(self.layout)?;
        let target = self.address;
        let row_bytes = volume.row_bytes();
        queue.call(Box::new(move || {
            for row in 0..volume.rows() {
                let from = (source + row * row_bytes) as *const u8;
                // SAFETY: the rows fit both, and the caller keeps both allocated until this has run.
                unsafe {
                    from.copy_to_nonoverlapping((target + row * row_pitch) as *mut u8, row_bytes)
                };
            }
        }))
    }
}
