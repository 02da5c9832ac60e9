//! Prefetches and non-temporal stores, for loops over memory that no CPU cache holds.

pub(crate) const CACHE_LINE_BYTES: usize = 64;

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

/// Copies with non-temporal stores, for memory that the CPU will not read soon.
pub(crate) fn copy_non_temporal(target: &mut [u8], source: &[u8]) {
    assert_eq!(target.len(), source.len());
    // SAFETY: `target` has that length, and stays borrowed until the writer has been dropped.
    unsafe { NonTemporalWriter.write(target.as_mut_ptr(), source) };
}

/// Writes whole cache lines straight to memory. An ordinary store first reads its line, and evicts another.
///
/// Dropping the writer waits for its stores, which is too slow to do after each short write.
pub(crate) struct NonTemporalWriter;

impl NonTemporalWriter {
    /// Copies `source` to `target`. Parts of cache lines at either end get ordinary stores.
    ///
    /// # Safety
    /// `target` must be valid for that many bytes, and nothing else may access them until the writer
    /// has been dropped, on this thread.
    #[inline]
    pub unsafe fn write(&mut self, target: *mut u8, source: &[u8]) {
        let head_len = target.addr().wrapping_neg() % CACHE_LINE_BYTES;
        let (head, rest) = source.split_at(head_len.min(source.len()));
        let (lines, tail) = rest.as_chunks::<CACHE_LINE_BYTES>();
        // SAFETY: the three parts cover the caller's range, and the lines start at a line's boundary.
        unsafe {
            if !head.is_empty() {
                target.copy_from_nonoverlapping(head.as_ptr(), head.len());
            }
            for (index, line) in lines.iter().enumerate() {
                write_line(target.add(head.len() + index * CACHE_LINE_BYTES), line);
            }
            if !tail.is_empty() {
                let tail_start = target.add(source.len() - tail.len());
                tail_start.copy_from_nonoverlapping(tail.as_ptr(), tail.len());
            }
        }
    }

    /// Starts fetching the lines that [`Self::write`] would cover only in part.
    #[inline]
    pub fn prefetch_ends(&self, target: *const u8, bytes: usize) {
        for end in [target, target.wrapping_add(bytes)] {
            if !end.addr().is_multiple_of(CACHE_LINE_BYTES) {
                prefetch_line(end);
            }
        }
    }
}

impl Drop for NonTemporalWriter {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// # Safety
/// `target` must be the start of a cache line, and meet the contract of [`NonTemporalWriter::write`].
#[inline(always)]
unsafe fn write_line(target: *mut u8, line: &[u8; CACHE_LINE_BYTES]) {
    #[cfg(target_arch = "x86_64")]
    for (index, bytes) in line.as_chunks::<16>().0.iter().enumerate() {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        // SAFETY: every x86-64 CPU has SSE2, and the vector is aligned and within the line.
        unsafe { _mm_stream_si128(target.cast::<__m128i>().add(index), bytemuck::cast(*bytes)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the same contract.
    unsafe {
        target.copy_from_nonoverlapping(line.as_ptr(), line.len())
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_non_temporal_copy_works_at_any_alignment_and_length() {
        let source: Vec<u8> = (1..=200).collect();
        for (start, len) in (0..65).flat_map(|start| (0..=200).map(move |len| (start, len))) {
            let mut target = [0; 270];
            copy_non_temporal(&mut target[start..][..len], &source[..len]);
            assert_eq!(
                target[..],
                [&[0; 270][..start], &source[..len], &[0; 270][start + len..]].concat()
            );
        }
    }
}
