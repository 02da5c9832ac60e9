//! The types of elements, at run time and at compile time.

use std::fmt;

/// The type of an element, in a file or in a frame.
// The numbers are shared with kernels/types.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `i8`.
    I8 = 0,
    /// `u8`.
    U8 = 1,
    /// `i16`.
    I16 = 2,
    /// `u16`.
    U16 = 3,
    /// `i32`.
    I32 = 4,
    /// `u32`.
    U32 = 5,
    /// `i64`.
    I64 = 6,
    /// `u64`.
    U64 = 7,
    /// `f32`.
    F32 = 8,
    /// `f64`.
    F64 = 9,
    /// [`F16`].
    F16 = 10,
    /// [`Bf16`].
    Bf16 = 11,
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::Bf16)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

macro_rules! half_float {
    ($(#[$doc:meta] $name:ident = $half:ty;)*) => {$(
        #[$doc]
        #[derive(Debug, Clone, Copy)]
        #[repr(transparent)]
        pub struct $name(u16);

        impl $name {
            /// The value with this bit pattern.
            pub fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            /// The nearest value.
            pub fn from_f32(value: f32) -> Self {
                Self(<$half>::from_f32(value).to_bits())
            }

            /// The bit pattern.
            pub fn to_bits(self) -> u16 {
                self.0
            }

            /// The same value as `f32`.
            pub fn to_f32(self) -> f32 {
                <$half>::from_bits(self.0).to_f32()
            }
        }

        // SAFETY: a transparent wrapper of `u16`, and every bit pattern is a value.
        unsafe impl bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $name {}
    )*};
}

half_float! {
    /// An IEEE 754 half-precision float.
    F16 = half::f16;
    /// A bfloat16: the upper half of an `f32`.
    Bf16 = half::bf16;
}

mod sealed {
    pub trait Sealed: bytemuck::Pod + Send + Sync {}
}

/// A Rust type that a frame or an axis can hold.
pub trait Element: sealed::Sealed {
    /// The run-time equivalent of this type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty = $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(i8 = I8, u8 = U8, i16 = I16, u16 = U16, i32 = I32, u32 = U32, i64 = I64, u64 = U64);
elements!(f32 = F32, f64 = F64, F16 = F16, Bf16 = Bf16);
