//! What a stored element means.

use super::DType;

/// How the elements of one variable in one file become values.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Recipe {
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
    /// Stored values below this are missing.
    pub low: u64,
    /// Stored values above this are missing.
    pub high: u64,
    pub scale: f64,
    /// `-0.0` where there is none: unlike `0.0`, adding it changes no bits.
    pub offset: f64,
    /// Whether the arithmetic is in `f64` rather than `f32`.
    pub wide: bool,
    /// What is written for a missing value, as bits of the output type.
    pub sentinel: u64,
}

impl Recipe {
    pub fn raw(stored: DType) -> Self {
        Self { stored, output: stored, unpacking: None }
    }

    pub fn missing(&self) -> &[u64] {
        self.unpacking.as_ref().map_or(&[], |unpacking| &unpacking.missing)
    }

    /// Whether a finite value can become infinite on its way to the output type.
    pub fn narrows(&self) -> bool {
        let computed_size = |unpacking: &Unpacking| if unpacking.wide { 8 } else { 4 };
        self.unpacking.as_ref().is_some_and(|u| self.output.size() < computed_size(u))
    }
}
