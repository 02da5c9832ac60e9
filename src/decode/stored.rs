//! The Rust types of stored elements, for the CPU decoder's generic loops.

use bytemuck::Pod;

/// A type that a file can store.
pub(super) trait Stored: Pod + PartialOrd {
    fn from_low_bits(bits: u64) -> Self;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
}

macro_rules! stored {
    ($($rust:ty = $bits:ty),*) => {$(
        impl Stored for $rust {
            fn from_low_bits(bits: u64) -> Self {
                bytemuck::cast(bits as $bits)
            }
            fn to_f32(self) -> f32 {
                self as f32
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

stored!(i8 = u8, u8 = u8, i16 = u16, u16 = u16, i32 = u32, u32 = u32, i64 = u64, u64 = u64);
stored!(f32 = u32, f64 = u64);

impl Stored for half::f16 {
    fn from_low_bits(bits: u64) -> Self {
        Self::from_bits(bits as u16)
    }
    fn to_f32(self) -> f32 {
        self.into()
    }
    fn to_f64(self) -> f64 {
        self.into()
    }
}
