//! Reads a variable as if one dimension were not there: each element comes from the first index
//! along that dimension at which it is not missing.
//!
//! ERA5 is the model. Its `expver` dimension has one index for final values and one for preliminary
//! values, and each step is written at only one of the two.

use std::ops::Range;
use std::sync::Arc;

use super::values::SelectionReader;
use super::variable::OpenVariable;
use crate::decode::cpu::{self, Target};
use crate::decode::{CopyAxis, Decoding, StridedCopy};
use crate::layout::{Selection, Slice, Storage, VariableLayout};
use crate::store::Purpose;
use crate::util::bytes::grow;
use crate::{Error, Result};

/// The dimension to drop, and how to tell a missing element.
#[derive(Clone)]
pub(crate) struct CoalescedAxis {
    /// The position among the variable's dimensions.
    pub axis: usize,
    /// Gives `f32`, with NaN for missing.
    pub mask: Arc<Decoding>,
}

pub(crate) struct Coalescer {
    coalesced: CoalescedAxis,
    /// The length of the dropped dimension.
    len: usize,
    stored: VariableLayout,
}

impl CoalescedAxis {
    /// The same boxes, over all `len` indices of the dimension.
    pub fn widen(&self, boxes: &[Selection], len: usize) -> Vec<Selection> {
        let mut boxes = boxes.to_vec();
        boxes.iter_mut().for_each(|selection| selection.slices[self.axis] = Slice::all(len));
        boxes
    }
}

impl Coalescer {
    /// Also returns the layout to plan with, in which every piece is a hyperslab for [`Self::read`].
    /// `stored` must cover the [widened](CoalescedAxis::widen) boxes.
    pub fn new(
        variable: &OpenVariable,
        stored: VariableLayout,
        coalesced: CoalescedAxis,
    ) -> (Self, VariableLayout) {
        let shape = variable.variable.shape();
        let len = shape[coalesced.axis];
        let planned = VariableLayout {
            element_bytes: stored.element_bytes,
            extent: shape,
            fill: stored.fill.clone(),
            storage: Storage::Hyperslabs { chunk_shape: variable.variable.chunks.clone() },
        };
        (Self { coalesced, len, stored }, planned)
    }

    /// Fills `out` with the elements of a hyperslab, in their stored type and byte order.
    pub fn read(
        &self,
        variable: &OpenVariable,
        hyperslab: &[Range<usize>],
        out: &mut [u8],
        purpose: Purpose<'_>,
    ) -> Result<()> {
        let reader = SelectionReader { variable, layout: &self.stored, purpose, pages: None };
        let read_at_index = |index: usize, out: &mut [u8]| {
            let mut slices: Vec<Slice> =
                hyperslab.iter().map(|range| Slice::new(range.start, range.len(), 1)).collect();
            slices[self.coalesced.axis] = Slice::new(index, 1, 1);
            reader.read_stored(self.coalesced.mask.stored, &[Selection::dense(slices)], out)
        };
        read_at_index(0, out)?;

        let element_bytes = self.stored.element_bytes;
        let mut candidates = Vec::new();
        for index in 1..self.len {
            let values = self.decode(variable, out)?;
            if !values.iter().any(|value| value.is_nan()) {
                break;
            }
            let candidates = grow(&mut candidates, out.len())?;
            read_at_index(index, candidates)?;
            let pairs = out.chunks_mut(element_bytes).zip(candidates.chunks(element_bytes));
            for ((element, candidate), _) in pairs.zip(values).filter(|(_, value)| value.is_nan()) {
                element.copy_from_slice(candidate);
            }
        }
        Ok(())
    }

    /// The values of stored elements, with NaN for missing.
    fn decode(&self, variable: &OpenVariable, elements: &[u8]) -> Result<Vec<f32>> {
        let element_bytes = self.stored.element_bytes;
        let count = elements.len() / element_bytes;
        let mut values = Vec::new();
        values
            .try_reserve_exact(count)
            .map_err(|_| Error::out_of_host_memory(count * size_of::<f32>()))?;
        values.resize(count, 0f32);
        let axis =
            CopyAxis { count: count as u64, source_stride: element_bytes as u64, target_stride: 1 };
        cpu::decode(
            &self.coalesced.mask,
            variable.is_big_endian,
            elements,
            StridedCopy::new(0, 0, [axis]).tiles(0, 1),
            &mut Target::new(bytemuck::cast_slice_mut(&mut values)),
            None,
        );
        Ok(values)
    }
}
