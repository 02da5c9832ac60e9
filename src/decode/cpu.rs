//! The CPU twin of the decode kernel.
//!
//! A tile is decoded in runs that stay in the L1 cache, by short loops that the compiler
//! vectorises: gather the bytes, mask and unpack, normalise, narrow. One fused loop would need a
//! copy for every combination of types.

use std::marker::PhantomData;
use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::normalise::normalise;
use super::{Decoding, Tile, Unpacking, with_stored_type};
use crate::DType;

const RUN: usize = 1024;

/// The bytes of a frame, which several threads fill at once.
pub(crate) struct Target<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }

    /// # Safety
    /// The range must be allocated for `'a`, and nobody else may touch the elements of the tiles
    /// that are decoded into it.
    pub unsafe fn shared(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Writes elements of `size` bytes to every `stride`th place from element `first` on.
    fn scatter(&mut self, first: usize, stride: isize, size: usize, elements: &[u8]) {
        if stride == 1 {
            return self.write(first * size, elements);
        }
        for (i, element) in elements.chunks_exact(size).enumerate() {
            self.write(first.wrapping_add_signed(i as isize * stride) * size, element);
        }
    }

    fn write(&mut self, at: usize, bytes: &[u8]) {
        assert!(at <= self.len && bytes.len() <= self.len - at, "a tile lies outside its frame");
        // SAFETY: in bounds by the check above, and ours alone by the constructors' contracts.
        unsafe { self.start.add(at).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

/// Decodes `tiles` of `source`. Returns whether a finite value became infinite in narrowing.
pub(crate) fn decode(
    decoding: &Decoding,
    big_endian: bool,
    source: &[u8],
    tiles: impl IntoIterator<Item = Tile>,
    target: &mut Target<'_>,
) -> bool {
    let gather = match decoding.stored.size() {
        1 => gather::<1>,
        2 => gather::<2>,
        4 => gather::<4>,
        _ => gather::<8>,
    };
    let swap = big_endian != cfg!(target_endian = "big");
    let width = decoding.stored.size();
    let mut scratch = Scratch::EMPTY;
    let mut overflowed = false;
    for tile in tiles {
        let (row_len, plane) = (tile.count[3] as usize, tile.plane as usize);
        let (stride, target_stride) =
            (tile.source_stride[3] as usize, tile.target_stride[3] as isize);
        let mut stretches = rows(&tile)
            .flat_map(|(from, to)| {
                let stretch = move |done| {
                    let to = to.wrapping_add_signed(done as isize * target_stride);
                    (from + done * stride, to, RUN.min(row_len - done))
                };
                (0..row_len).step_by(RUN).map(stretch)
            })
            .peekable();
        // Where each stretch of the run goes, and its length. Short rows share a run.
        let mut places = Vec::new();
        while stretches.peek().is_some() {
            let mut len = 0;
            while let Some((from, to, more)) = stretches.next_if(|stretch| len + stretch.2 <= RUN) {
                let stored =
                    &mut cast_slice_mut(&mut scratch.stored)[len * width..][..more * width];
                gather(&source[from..], stride, plane, swap, stored);
                places.push((to, more));
                len += more;
            }
            let mut values = scratch.convert(decoding, &places, target_stride, &mut overflowed);
            for (to, len) in places.drain(..) {
                let (own, size) = (values, decoding.output.size());
                values = &own[len * size..];
                target.scatter(to, target_stride, size, &own[..len * size]);
            }
        }
    }
    overflowed
}

/// The source byte and target element at which each row of a tile starts.
fn rows(tile: &Tile) -> impl Iterator<Item = (usize, usize)> {
    let [a, b, c, _] = tile.count.map(u64::from);
    (0..a).flat_map(move |i| (0..b).map(move |j| (i, j))).flat_map(move |(i, j)| {
        (0..c).map(move |k| {
            let (from, to) = (tile.source_stride, tile.target_stride);
            let source = tile.source + i * from[0] + j * from[1] + k * from[2];
            let offset = i as i64 * to[0] + j as i64 * to[1] + k as i64 * to[2];
            (source as usize, tile.target.wrapping_add_signed(offset) as usize)
        })
    })
}

/// Fills `out` with whole elements of `N` bytes, in native order.
#[multiversion(targets("x86_64+avx2"))]
fn gather<const N: usize>(source: &[u8], stride: usize, plane: usize, swap: bool, out: &mut [u8]) {
    let out = out.as_chunks_mut::<N>().0;
    let len = out.len();
    let byte_offset = |k: usize| plane * if swap { N - 1 - k } else { k };
    if plane == 1 && stride == N {
        let elements = &source.as_chunks::<N>().0[..len];
        out.copy_from_slice(elements);
        if swap {
            out.iter_mut().for_each(|element| element.reverse());
        }
    } else if stride == 1 {
        let mut planes = [source; N];
        for (k, plane) in planes.iter_mut().enumerate() {
            *plane = &source[byte_offset(k)..][..len];
        }
        for (i, element) in out.iter_mut().enumerate() {
            let bits = (0..N).fold(0, |bits, k| bits | u64::from(planes[k][i]) << (8 * k));
            element.copy_from_slice(&bits.to_le_bytes()[..N]);
        }
    } else {
        for (i, element) in out.iter_mut().enumerate() {
            *element = std::array::from_fn(|k| source[i * stride + byte_offset(k)]);
        }
    }
}

/// One run at each stage. `u64` gives room and alignment for any element type.
struct Scratch {
    stored: [u64; RUN],
    unpacked: [u64; RUN],
    normalised: [f64; RUN],
    narrowed: [u64; RUN],
}

impl Scratch {
    const EMPTY: Self =
        Self { stored: [0; RUN], unpacked: [0; RUN], normalised: [0.0; RUN], narrowed: [0; RUN] };

    /// The output bytes of the stored elements that go to `places`, `stride` elements apart.
    fn convert(
        &mut self,
        decoding: &Decoding,
        places: &[(usize, usize)],
        stride: isize,
        overflowed: &mut bool,
    ) -> &[u8] {
        let len: usize = places.iter().map(|(_, len)| len).sum();
        let bytes = len * decoding.output.size();
        let Some(unpacking) = &decoding.unpacking else {
            return &cast_slice(&self.stored)[..bytes];
        };
        with_stored_type!(
            decoding.stored,
            unpack(unpacking, &self.stored, &mut self.unpacked, len)
        );
        let (output, sentinel, out) = (decoding.output, unpacking.sentinel, &mut self.narrowed);
        let (doubles, floats): (&[f64], &[f32]) =
            (&cast_slice(&self.unpacked)[..len], &cast_slice(&self.unpacked)[..len]);
        *overflowed |= match (decoding.normalisation(), unpacking.wide) {
            (None, true) => narrow(doubles, output, sentinel, out),
            (None, false) => narrow(floats, output, sentinel, out),
            (Some(by), wide) => {
                let normalised = &mut self.normalised[..len];
                match wide {
                    true => normalise(by, doubles, places, stride, normalised),
                    false => normalise(by, floats, places, stride, normalised),
                }
                narrow(normalised, output, sentinel, out)
            }
        };
        &cast_slice(&self.narrowed)[..bytes]
    }
}

trait Stored: Pod + PartialOrd {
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

/// A type that unpacking computes in. NaN stands for missing.
trait Float: Stored + Add<Output = Self> + Mul<Output = Self> {
    const NAN: Self;
    fn of(value: impl Stored) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
    /// An `f32` that rounds to the same 16-bit float as `self` would.
    fn before_halving(self) -> f32;
}

impl Float for f32 {
    const NAN: Self = f32::NAN;
    fn of(value: impl Stored) -> Self {
        value.to_f32()
    }
    fn is_nan(self) -> bool {
        self.is_nan()
    }
    fn is_finite(self) -> bool {
        self.is_finite()
    }
    fn before_halving(self) -> f32 {
        self
    }
}

impl Float for f64 {
    const NAN: Self = f64::NAN;
    fn of(value: impl Stored) -> Self {
        value.to_f64()
    }
    fn is_nan(self) -> bool {
        self.is_nan()
    }
    fn is_finite(self) -> bool {
        self.is_finite()
    }
    /// Rounds to odd, because rounding to the nearest twice can miss the nearest.
    fn before_halving(self) -> f32 {
        let nearest = self as f32;
        let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > self.abs());
        f32::from_bits(towards_zero | u32::from(f64::from(nearest) != self))
    }
}

fn unpack<S: Stored>(unpacking: &Unpacking, stored: &[u64], out: &mut [u64], len: usize) {
    let stored: &[S] = &cast_slice(stored)[..len];
    match unpacking.wide {
        true => unpack_in::<S, f64>(unpacking, stored, cast_slice_mut(out)),
        false => unpack_in::<S, f32>(unpacking, stored, cast_slice_mut(out)),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack_in<S: Stored, F: Float>(unpacking: &Unpacking, stored: &[S], out: &mut [F]) {
    let (low, high) = (S::from_low_bits(unpacking.low), S::from_low_bits(unpacking.high));
    let (scale, offset) = (F::of(unpacking.scale), F::of(unpacking.offset));
    // Most variables have one missing value, which is tested in the same pass.
    let mut missing = unpacking.missing.iter();
    let (has_fill, fill) =
        missing.next().map_or((false, low), |&bits| (true, S::from_low_bits(bits)));
    for (out, &value) in out.iter_mut().zip(stored) {
        let unpacked = F::of(value) * scale + offset;
        let is_missing = (value < low) | (value > high) | (has_fill & (value == fill));
        *out = if is_missing { F::NAN } else { unpacked };
    }
    for &bits in missing {
        let missing = S::from_low_bits(bits);
        for (out, &value) in out.iter_mut().zip(stored) {
            *out = if value == missing { F::NAN } else { *out };
        }
    }
}

/// Every NaN becomes the bits of `sentinel`.
fn narrow<F: Float>(values: &[F], output: DType, sentinel: u64, out: &mut [u64]) -> bool {
    match output {
        DType::F64 => narrow_to(values, out, sentinel, |value| (value.to_f64().to_bits(), false)),
        DType::F32 => narrow_to(values, out, sentinel as u32, |value| {
            (value.to_f32().to_bits(), value.to_f32().is_infinite())
        }),
        DType::F16 => narrow_to(values, out, sentinel as u16, |value| {
            let half = half::f16::from_f32(value.before_halving());
            (half.to_bits(), half.is_infinite())
        }),
        DType::Bf16 => narrow_to(values, out, sentinel as u16, |value| {
            let half = half::bf16::from_f32(value.before_halving());
            (half.to_bits(), half.is_infinite())
        }),
        _ => unreachable!("decoded values are floats"),
    }
}

/// `round` gives a value's bits, and whether they stand for infinity.
#[multiversion(targets("x86_64+avx2"))]
fn narrow_to<F: Float, B: Pod>(
    values: &[F],
    out: &mut [u64],
    sentinel: B,
    round: impl Fn(F) -> (B, bool),
) -> bool {
    let mut overflowed = false;
    for (out, &value) in cast_slice_mut::<u64, B>(out).iter_mut().zip(values) {
        let (bits, infinite) = round(value);
        *out = if value.is_nan() { sentinel } else { bits };
        overflowed |= infinite & value.is_finite();
    }
    overflowed
}
