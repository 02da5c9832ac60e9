//! The memory that the CPU decoder writes to.

use std::marker::PhantomData;

use super::normalise::TargetRange;
use crate::util::cpu_cache::{CACHE_LINE_BYTES, NonTemporalWriter, prefetch};

/// A target of this size is written with non-temporal stores. It would have left a core's share of the
/// CPU cache before it is read.
pub(super) const MIN_NON_TEMPORAL_BYTES: usize = 4 << 20;
/// A shorter row has too few whole cache lines to gain from non-temporal stores.
const MIN_NON_TEMPORAL_ROW_BYTES: usize = 4 * CACHE_LINE_BYTES;

/// The bytes of a frame, which several threads fill at once.
pub(crate) struct Target<'a> {
    start: *mut u8,
    len: usize,
    /// `None` where ordinary stores are used.
    non_temporal: Option<NonTemporalWriter>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self {
            start: bytes.as_mut_ptr(),
            len: bytes.len(),
            non_temporal: None,
            borrow: PhantomData,
        }
    }

    /// # Safety
    /// The range must be allocated for `'a`. Each element may be decoded through this target only once,
    /// and nothing else may access it until the target has been dropped.
    pub unsafe fn shared(start: *mut u8, len: usize) -> Self {
        let non_temporal = (len >= MIN_NON_TEMPORAL_BYTES).then(|| NonTemporalWriter);
        Self { start, len, non_temporal, borrow: PhantomData }
    }

    /// Writes elements of `size` bytes to every `stride`th position, from element `first` on.
    pub(super) fn scatter(&mut self, first: usize, stride: isize, size: usize, elements: &[u8]) {
        if stride == 1 {
            return self.write(first * size, elements);
        }
        for (i, element) in elements.chunks_exact(size).enumerate() {
            self.write(first.wrapping_add_signed(i as isize * stride) * size, element);
        }
    }

    /// Starts fetching the memory of consecutive elements that are about to be written.
    pub(super) fn prefetch(&mut self, range: &TargetRange, size: usize) {
        let start = self.start.wrapping_add(range.first * size);
        let bytes = range.len * size;
        match self.non_temporal_for(bytes) {
            Some(writer) => writer.prefetch_ends(start, bytes),
            None => prefetch(start, bytes),
        }
    }

    fn non_temporal_for(&mut self, row_bytes: usize) -> Option<&mut NonTemporalWriter> {
        self.non_temporal.as_mut().filter(|_| row_bytes >= MIN_NON_TEMPORAL_ROW_BYTES)
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let is_in_bounds = offset <= self.len && bytes.len() <= self.len - offset;
        assert!(is_in_bounds, "a tile lies outside its frame");
        // SAFETY: in bounds by the check above, and exclusive by the constructors' contracts.
        unsafe {
            let start = self.start.add(offset);
            match self.non_temporal_for(bytes.len()) {
                Some(writer) => writer.write(start, bytes),
                None => start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
            }
        }
    }
}
