//! Converts single values to and from the bits of a stored type, and names the output types.

use crate::DType;
use crate::util::names::named;

impl DType {
    /// The unsigned type of the same width for a signed integer type, and else the type itself.
    pub(crate) fn unsigned(self) -> Self {
        match self {
            Self::I8 => Self::U8,
            Self::I16 => Self::U16,
            Self::I32 => Self::U32,
            Self::I64 => Self::U64,
            other => other,
        }
    }

    /// The canonical NaN of a floating type. Frames hold no other, because processors differ in
    /// the NaNs that they produce.
    pub(crate) fn nan_bits(self) -> u64 {
        match self {
            Self::F64 => 0x7ff8 << 48,
            Self::F16 => 0x7e00,
            Self::Bf16 => 0x7fc0,
            _ => 0x7fc0 << 16,
        }
    }

    /// The bits of positive infinity in a floating type.
    pub(crate) fn infinity_bits(self) -> u64 {
        match self {
            Self::F64 => f64::INFINITY.to_bits(),
            Self::F16 => 0x7c00,
            Self::Bf16 => 0x7f80,
            _ => f32::INFINITY.to_bits().into(),
        }
    }

    /// The bits of a sentinel in a floating type. `None` if rounding would change the sentinel so
    /// that a caller who compares values with it would not find it.
    pub(crate) fn sentinel_bits(self, value: f64) -> Option<u64> {
        let single = value as f32;
        let (bits, rounded) = match self {
            _ if value.is_nan() => return Some(self.nan_bits()),
            Self::F64 => return Some(value.to_bits()),
            Self::F16 => {
                let half = half::f16::from_f32(single);
                (half.to_bits().into(), half.to_f32())
            }
            Self::Bf16 => {
                let half = half::bf16::from_f32(single);
                (half.to_bits().into(), half.to_f32())
            }
            _ => (single.to_bits().into(), single),
        };
        // 1e20 is not exact in `f32`, but the caller's literal `1e20` rounds the same way.
        (rounded == single && (single.is_normal() || f64::from(single) == value)).then_some(bits)
    }

    /// The least and the greatest value of a stored type.
    pub(crate) fn limits(self) -> (Number, Number) {
        let bits = 8 * self.size();
        if self.is_float() {
            (Number::Float(f64::NEG_INFINITY), Number::Float(f64::INFINITY))
        } else if self == self.unsigned() {
            (Number::Int(0), Number::Int((1 << bits) - 1))
        } else {
            (Number::Int(-(1 << (bits - 1))), Number::Int((1 << (bits - 1)) - 1))
        }
    }

    /// The value of one stored element.
    pub(crate) fn read(self, bytes: &[u8], big_endian: bool) -> Number {
        let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        self.value_of(match big_endian {
            true => bytes.iter().fold(0, push),
            false => bytes.iter().rev().fold(0, push),
        })
    }

    /// The bytes of one element, taken from the low bits of `bits`.
    pub(crate) fn bytes_of(self, bits: u64, big_endian: bool) -> Vec<u8> {
        match big_endian {
            true => bits.to_be_bytes()[8 - self.size()..].to_vec(),
            false => bits.to_le_bytes()[..self.size()].to_vec(),
        }
    }

    /// The value that the low bits of `bits` stand for in this type.
    pub(crate) fn value_of(self, bits: u64) -> Number {
        let unused_bits = 64 - 8 * self.size();
        match self {
            Self::F16 => Number::Float(half::f16::from_bits(bits as u16).into()),
            Self::Bf16 => Number::Float(half::bf16::from_bits(bits as u16).into()),
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Float(f64::from_bits(bits)),
            _ if self == self.unsigned() => {
                Number::Int((bits << unused_bits >> unused_bits).into())
            }
            _ => Number::Int(((bits << unused_bits) as i64 >> unused_bits).into()),
        }
    }

    /// The bits of `value` in a stored type. A float is rounded to a floating type; in every
    /// other case the value must fit exactly.
    pub(crate) fn bits_of(self, value: Number) -> Option<u64> {
        let bits = match self {
            Self::F16 => half::f16::from_f64(value.as_f64()).to_bits().into(),
            Self::F32 => (value.as_f64() as f32).to_bits().into(),
            Self::F64 => value.as_f64().to_bits(),
            _ => value.as_int()? as u64 & u64::MAX >> (64 - 8 * self.size()),
        };
        let may_round = self.is_float() && matches!(value, Number::Float(_));
        (may_round || self.value_of(bits).as_int() == value.as_int()).then_some(bits)
    }
}

/// Any stored value, held exactly.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value, if it is an integer.
    pub fn as_int(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    /// False if either is NaN.
    pub fn exceeds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a > b,
            _ => self.as_f64() > other.as_f64(),
        }
    }
}

/// Compares floats by their bits, so that a header with a NaN fill equals itself.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            _ => false,
        }
    }
}

impl Eq for Number {}

/// The type of a frame's values, and whether they are decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Output {
    /// Decoded values as `f32`, with NaN for missing.
    #[default]
    F32,
    /// Decoded values as `f64`, with NaN for missing.
    F64,
    /// Decoded values as [`F16`](crate::F16), with NaN for missing.
    F16,
    /// Decoded values as [`Bf16`](crate::Bf16), with NaN for missing.
    Bf16,
    /// The stored type in native byte order: not masked, not unpacked, `_Unsigned` not applied.
    Raw,
    /// Decoded values as `u8` [codes](crate::Quantisation) over the channel's
    /// [range](crate::Channel::range), with 0 for missing.
    U8,
    /// As [`Self::U8`], in `u16`.
    U16,
}

named!(Output, "output": F32 = "f32", F64 = "f64", F16 = "f16", Bf16 = "bf16", Raw = "raw", U8 = "u8", U16 = "u16");

impl Output {
    /// The type of the decoded values, or `None` for raw ones.
    pub(crate) fn decoded_type(self) -> Option<DType> {
        match self {
            Self::F32 => Some(DType::F32),
            Self::F64 => Some(DType::F64),
            Self::F16 => Some(DType::F16),
            Self::Bf16 => Some(DType::Bf16),
            Self::U8 => Some(DType::U8),
            Self::U16 => Some(DType::U16),
            Self::Raw => None,
        }
    }

    /// Whether the values are decoded to a floating type.
    pub(crate) fn is_float(self) -> bool {
        self.decoded_type().is_some_and(DType::is_float)
    }
}

/// Calls `$function::<T>` with the Rust type of a stored [`DType`].
macro_rules! with_stored_type {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::I8 => $function::<i8>($($argument),*),
            DType::U8 => $function::<u8>($($argument),*),
            DType::I16 => $function::<i16>($($argument),*),
            DType::U16 => $function::<u16>($($argument),*),
            DType::I32 => $function::<i32>($($argument),*),
            DType::U32 => $function::<u32>($($argument),*),
            DType::I64 => $function::<i64>($($argument),*),
            DType::U64 => $function::<u64>($($argument),*),
            DType::F32 => $function::<f32>($($argument),*),
            DType::F64 => $function::<f64>($($argument),*),
            DType::F16 => $function::<half::f16>($($argument),*),
            DType::Bf16 => unreachable!("no reader gives bfloat16 as a stored type"),
        }
    };
}
pub(crate) use with_stored_type;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_do_not_fit_have_no_bits() {
        assert_eq!(DType::I8.bits_of(Number::Int(-1)), Some(0xff));
        assert_eq!(DType::I8.bits_of(Number::Int(255)), None);
        assert_eq!(DType::U16.bits_of(Number::Int(-1)), None);
        assert_eq!(DType::I16.bits_of(Number::Float(-999.0)), Some(0xfc19));
        assert_eq!(DType::I16.bits_of(Number::Float(0.5)), None);
        assert_eq!(DType::I64.bits_of(Number::Float(f64::NAN)), None);
        assert_eq!(DType::U64.bits_of(Number::Float(1e30)), None);
        assert_eq!(DType::F32.bits_of(Number::Int((1 << 24) + 1)), None);
        assert_eq!(DType::F32.bits_of(Number::Float(1e20)), Some(1e20f32.to_bits().into()));
    }
}
