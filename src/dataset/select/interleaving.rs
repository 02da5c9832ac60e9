//! Which steps of an uncompressed variable cannot be read apart, because their values alternate in the file.

use crate::dataset::catalog::FileVariable;

/// Storage reads whole pages.
const PAGE_BYTES: usize = 4 << 10;
/// The fetch stage reads through gaps of a page. Stretches of two pages can be read apart.
const MIN_STRETCH_BYTES: usize = 2 * PAGE_BYTES;

/// How the step dimension of one file is divided into stretches of interleaved steps.
#[derive(Clone, Copy)]
pub(super) struct Interleaving {
    /// The steps in a chunk, or in a variable that has no chunks.
    chunk_steps: usize,
    /// The steps in a stretch. The last stretch of a chunk may be shorter.
    stretch_steps: usize,
}

impl Interleaving {
    /// `None` if the variable is compressed, or each of its steps can be read alone.
    pub fn of(file: &FileVariable) -> Option<Self> {
        let variable = file.variable();
        let step_axis = file.stepping().step_axis.filter(|_| variable.codecs.is_empty())?;
        let product = |lens: &[usize]| lens.iter().copied().fold(1, usize::saturating_mul);
        let inner_len = |shape: &[usize]| product(&shape[step_axis + 1..]);

        let chunk_shape = variable.chunks.as_ref().unwrap_or(&variable.extent);
        let outer_len = product(&variable.extent[..step_axis]);
        let frame_len = outer_len.saturating_mul(inner_len(&variable.extent));
        let frame_is_contiguous = frame_len <= inner_len(chunk_shape);

        let chunk_steps = chunk_shape[step_axis];
        let contiguous_bytes =
            inner_len(chunk_shape).saturating_mul(variable.stored_type()?.size());
        let shares_pages = !frame_is_contiguous && contiguous_bytes < PAGE_BYTES;
        let row_bytes = contiguous_bytes.saturating_mul(chunk_steps);
        let stretch_steps = chunk_steps.div_ceil((row_bytes / MIN_STRETCH_BYTES).max(1));
        (stretch_steps > 1 && shares_pages).then_some(Self { chunk_steps, stretch_steps })
    }

    /// The first index of the stretch that holds `index` of the step dimension.
    pub fn stretch_start(self, index: usize) -> usize {
        index - index % self.chunk_steps % self.stretch_steps
    }
}
