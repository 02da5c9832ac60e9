//! The clamp and the logarithm that values may go through before they are normalised.
//!
//! Two maths libraries round `log1p` differently, so it is built here from the operations that IEEE 754
//! rounds exactly. `kernels/transform.cuh` does the same operations in the same order.

/// The bits of the square root of a half.
const SQRT_HALF_BITS: u64 = 0x3fe6_a09e_667f_3bcd;
/// `ln 2` in two parts. The first ends in so many zeros that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = f64::from_bits(0x3dea_39ef_3579_3c76);
/// The terms of the series. The next would add less than a hundredth of an ulp.
const TERMS: u32 = 10;

/// A clamp, and then perhaps `log1p`. NaN stays NaN.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Transform {
    pub low: f64,
    pub high: f64,
    pub takes_log1p: bool,
}

impl Transform {
    pub const IDENTITY: Self =
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY, takes_log1p: false };

    #[inline(always)]
    pub(super) fn apply(&self, value: f64) -> f64 {
        let value = if value < self.low { self.low } else { value };
        let value = if value > self.high { self.high } else { value };
        if self.takes_log1p { log1p(value) } else { value }
    }
}

/// `ln(1 + x)`, within one ulp.
///
/// With `1 + x = 2^k (1 + f)` and `s = f / (2 + f)`, it is `k ln 2 + 2s + 2s^3/3 + 2s^5/5 + ...`.
#[inline(always)]
fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    // This exponent puts `1 + f` between the square roots of a half and of two.
    let k = (sum.to_bits().wrapping_sub(SQRT_HALF_BITS) as i64) >> 52;
    let mantissa = f64::from_bits(sum.to_bits().wrapping_sub((k as u64) << 52));
    let rounding_error = if k >= 2 { 1.0 - (sum - x) } else { x - (sum - 1.0) };
    let (f, correction) = if k == 0 { (x, 0.0) } else { (mantissa - 1.0, rounding_error / sum) };

    let s = f / (2.0 + f);
    let square = s * s;
    let mut series = 0.0;
    for term in (1..=TERMS).rev() {
        series = (series + 2.0 / f64::from(2 * term + 1)) * square;
    }
    // `2s` is `f - f^2/2 + s f^2/2`, which leaves the largest term free of rounding.
    let half_f_squared = 0.5 * f * f;
    let k = f64::from(k as i32);
    let small_terms = s * (half_f_squared + series) + (k * LN_2_LOW + correction);
    let logarithm = small_terms - half_f_squared + f + k * LN_2_HIGH;

    if x == 0.0 || x == f64::INFINITY {
        x
    } else if x > -1.0 {
        logarithm
    } else if x == -1.0 {
        f64::NEG_INFINITY
    } else {
        f64::NAN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log1p_is_within_one_ulp_of_the_maths_library() {
        let of_any_size =
            (0..f64::INFINITY.to_bits()).step_by(0x1357_9bdf_2469).map(f64::from_bits);
        let of_both_signs = of_any_size.flat_map(|x| [x, -x, x - 1.0]);
        let evenly_spaced = (1..500_000).map(|index| f64::from(index) * 1.7e-5 - 1.0);
        for x in of_both_signs.chain(evenly_spaced).chain([f64::MAX]).filter(|&x| x > -1.0) {
            let ulps = log1p(x).to_bits().abs_diff(x.ln_1p().to_bits());
            assert!(ulps <= 1, "{x:e} is {ulps} ulps off");
        }
    }

    #[test]
    fn log1p_has_the_special_values_of_the_maths_library() {
        for x in [0.0, -0.0, -1.0, f64::INFINITY] {
            assert_eq!(log1p(x).to_bits(), x.ln_1p().to_bits());
        }
        for x in [-1.0 - f64::EPSILON, f64::NEG_INFINITY, f64::NAN] {
            assert!(log1p(x).is_nan());
        }
    }
}
