//! Hints to the CPU's cache, for the host back end's loops over memory that no cache holds.

const CACHE_LINE_BYTES: usize = 64;

/// Starts fetching `bytes` bytes from `start` on into the cache. It reads nothing, so any address will do.
#[inline(always)]
pub(crate) fn prefetch(start: *const u8, bytes: usize) {
    for offset in (0..bytes).step_by(CACHE_LINE_BYTES) {
        prefetch_line(start.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has SSE, and a prefetch cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_address: *const u8) {}
