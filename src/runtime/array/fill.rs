//! The fill kernel's arguments, and its equivalent on the host.

use bytemuck::{Pod, Zeroable};

use crate::Element;
use crate::device::{Kernel, Pass};

/// Bytes for each thread block: `FILL_GROUP_BYTES` in kernels/fill.cuh.
const THREAD_BLOCK_BYTES: u64 = 32768;

/// `FillArgs` in kernels/fill.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FillKernel {
    target: u64,
    bytes: u64,
    /// The element, repeated to fill 8 bytes.
    pattern: u64,
}

impl FillKernel {
    /// `target` is the start of an allocation.
    pub fn new<T: Element>(target: usize, len: usize, value: T) -> Self {
        let mut pattern = [0u64];
        bytemuck::cast_slice_mut(&mut pattern).fill(value);
        Self { target: target as u64, bytes: (len * size_of::<T>()) as u64, pattern: pattern[0] }
    }
}

impl Kernel for FillKernel {
    fn passes(&self) -> Vec<Pass> {
        let thread_blocks = self.bytes.div_ceil(THREAD_BLOCK_BYTES).max(1) as u32;
        vec![Pass::new("fill", thread_blocks)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    unsafe fn run_on_host(&self) {
        // SAFETY: the caller keeps the target alive, and free of other access.
        let target =
            unsafe { std::slice::from_raw_parts_mut(self.target as *mut u8, self.bytes as usize) };
        let pattern = self.pattern.to_ne_bytes();
        let (words, rest) = target.as_chunks_mut();
        words.fill(pattern);
        rest.copy_from_slice(&pattern[..rest.len()]);
    }
}
