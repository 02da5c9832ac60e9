//! Describes how stored elements become values: the mask, the unpacking and the normalisation.

use std::sync::Arc;

use super::quantisation::Quantisation;
use super::transform::Transform;
use crate::DType;

/// How the elements of one variable in one file become values.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Decoding {
    /// The type in the file, after `_Unsigned`.
    pub stored: DType,
    /// The type in the frame.
    pub output: DType,
    /// `None` copies the stored bits; `output` is then `stored`.
    pub unpacking: Option<Unpacking>,
}

/// The mask and the arithmetic. Stored values are held as bits, in the low end of a `u64`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unpacking {
    /// Stored values that stand for missing.
    pub missing: Vec<u64>,
    /// Stored values below this bound are missing.
    pub low: u64,
    /// Stored values above this bound are missing.
    pub high: u64,
    pub scale: f64,
    /// `-0.0` if the variable has no offset: unlike `0.0`, adding it changes no bits.
    pub offset: f64,
    /// Whether the arithmetic is in `f64` rather than `f32`.
    pub in_f64: bool,
    /// What is written for a missing value, as bits of the output type.
    pub sentinel: u64,
    pub normalisation: Option<Arc<Normalisation>>,
    /// The last step, if the output is an integer type.
    pub quantisation: Option<Quantisation>,
}

/// `(transform(x) - mean) / std`, in `f64`. Element `i` of the target has level `i / level_len % levels`.
#[derive(Debug, PartialEq)]
pub(crate) struct Normalisation {
    /// The mean and the standard deviation of each level. Never empty.
    pub levels: Vec<[f64; 2]>,
    pub level_len: usize,
    pub transform: Option<Transform>,
}

impl Unpacking {
    /// Whether the scale and the offset can change a value's bits.
    pub(super) fn scales(&self) -> bool {
        self.scale != 1.0 || self.offset.to_bits() != (-0.0f64).to_bits()
    }
}

impl Decoding {
    pub fn raw(stored: DType) -> Self {
        Self { stored, output: stored, unpacking: None }
    }

    pub fn missing(&self) -> &[u64] {
        self.unpacking.as_ref().map_or(&[], |unpacking| &unpacking.missing)
    }

    pub fn normalisation(&self) -> Option<&Normalisation> {
        self.unpacking.as_ref()?.normalisation.as_deref()
    }

    pub fn quantisation(&self) -> Option<Quantisation> {
        self.unpacking.as_ref()?.quantisation
    }

    /// Whether the valid range is narrower than the stored type.
    pub fn has_range(&self) -> bool {
        self.unpacking.as_ref().is_some_and(|unpacking| {
            let bounds =
                (self.stored.value_of(unpacking.low), self.stored.value_of(unpacking.high));
            bounds != self.stored.limits()
        })
    }

    /// Whether a finite value can become infinite on its way to the output type.
    pub fn narrows(&self) -> bool {
        let Some(unpacking) = &self.unpacking else { return false };
        let is_computed_in_f64 = unpacking.in_f64 || unpacking.normalisation.is_some();
        let computed_type = if is_computed_in_f64 { DType::F64 } else { DType::F32 };
        self.output.is_float() && self.output.size() < computed_type.size()
    }
}
