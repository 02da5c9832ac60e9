//! The mapping between values and the codes of a `u8` or `u16` frame.

use crate::DType;

/// How the codes of a [`U8`](crate::Output::U8) or [`U16`](crate::Output::U16) field stand for values.
///
/// Code 0 is a missing value. The codes from 1 to `max`, which is 255 or 65535, are evenly spaced from
/// `low` to `high`. A value takes the nearest code, and one beyond the range takes that of the nearer end.
/// In `f64`, with ties rounded to even:
///
/// ```text
/// code  = 1 + round(clamp((value - low) * ((max - 1) / (high - low)), 0, max - 1))
/// value = low + (code - 1) * ((high - low) / (max - 1)), and exactly high for max
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantisation {
    low: f64,
    high: f64,
    max_code: u16,
}

impl Quantisation {
    /// The code of a missing value.
    pub const MISSING: u16 = 0;

    /// `dtype` is `u8` or `u16`. `None` unless `low` is below `high`, and the spacing of the codes
    /// and its inverse are both normal numbers.
    pub(crate) fn new(dtype: DType, low: f64, high: f64) -> Option<Self> {
        let max_code = if dtype == DType::U8 { u8::MAX.into() } else { u16::MAX };
        let new = Self { low, high, max_code };
        (low < high && new.spacing().is_normal() && new.codes_per_unit().is_normal()).then_some(new)
    }

    /// The value of code 1.
    pub fn low(&self) -> f64 {
        self.low
    }

    /// The value of the greatest code.
    pub fn high(&self) -> f64 {
        self.high
    }

    /// 255 or 65535.
    pub fn max_code(&self) -> u16 {
        self.max_code
    }

    /// The difference between the values of neighbouring codes.
    pub fn spacing(&self) -> f64 {
        (self.high - self.low) / f64::from(self.max_code - 1)
    }

    pub(crate) fn codes_per_unit(&self) -> f64 {
        f64::from(self.max_code - 1) / (self.high - self.low)
    }

    /// The code that a frame holds for a value. NaN is missing.
    // `quantise_and_store` in kernels/decode.cuh does the same operations.
    #[inline]
    pub fn code(&self, value: f64) -> u16 {
        // Adding this rounds to an integer, and leaves that in the low bits. Unlike a cast, it vectorises.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let position = (value - self.low) * self.codes_per_unit();
        let position = position.clamp(0.0, f64::from(self.max_code - 1));
        if value.is_nan() { Self::MISSING } else { ((position + ROUNDER).to_bits() + 1) as u16 }
    }

    /// The value that a code stands for. It is NaN for [`Self::MISSING`], and above the greatest code.
    // `read_value` in kernels/values.cuh does the same operations.
    #[inline]
    pub fn value(&self, code: u16) -> f64 {
        match code {
            _ if code == Self::MISSING || code > self.max_code => f64::NAN,
            _ if code == self.max_code => self.high,
            _ => self.low + f64::from(code - 1) * self.spacing(),
        }
    }

    /// For a shader: a texture sampler reads `sample = code / max`, and the value is
    /// `sample * scale + offset`, unless `sample` is 0.
    pub fn sampler_scale(&self) -> f64 {
        f64::from(self.max_code) * self.spacing()
    }

    /// The offset that goes with [`Self::sampler_scale`].
    pub fn sampler_offset(&self) -> f64 {
        self.low - self.spacing()
    }
}
