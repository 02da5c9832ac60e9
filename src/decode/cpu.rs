//! The CPU decoder, which gives the same bits as the decode kernel.
//!
//! A tile is decoded in runs that stay in the L1 cache, by short loops that the compiler
//! vectorises: gather the bytes, mask and unpack, normalise, narrow. One fused loop would need a
//! copy for every combination of types.

use std::marker::PhantomData;
use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::marks::{FrameMarks, mark_frames};
use super::normalise::{TargetRange, normalise};
use super::stored::Stored;
use super::{Decoding, Tile, Unpacking, with_stored_type};
use crate::DType;
use crate::util::cpu_cache::prefetch;

/// The elements that go through each stage at a time.
const RUN_LEN: usize = 1024;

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
    /// The range must be allocated for `'a`. No other thread may access the elements that are
    /// decoded through this target.
    pub unsafe fn shared(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Writes elements of `size` bytes to every `stride`th position, from element `first` on.
    fn scatter(&mut self, first: usize, stride: isize, size: usize, elements: &[u8]) {
        if stride == 1 {
            return self.write(first * size, elements);
        }
        for (i, element) in elements.chunks_exact(size).enumerate() {
            self.write(first.wrapping_add_signed(i as isize * stride) * size, element);
        }
    }

    /// Starts fetching the memory of consecutive elements that are about to be written.
    fn prefetch(&self, range: &TargetRange, size: usize) {
        prefetch(self.start.wrapping_add(range.first * size), range.len * size);
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let is_in_bounds = offset <= self.len && bytes.len() <= self.len - offset;
        assert!(is_in_bounds, "a tile lies outside its frame");
        // SAFETY: in bounds by the check above, and exclusive by the constructors' contracts.
        unsafe { self.start.add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

/// Decodes `tiles` of `source`, and sets the `marks` of their frames. Returns whether a finite value
/// became infinite in narrowing.
pub(crate) fn decode(
    decoding: &Decoding,
    big_endian: bool,
    source: &[u8],
    tiles: impl IntoIterator<Item = Tile>,
    target: &mut Target<'_>,
    marks: Option<FrameMarks<'_>>,
) -> bool {
    let mut decoder = Decoder {
        decoding,
        swaps_bytes: big_endian != cfg!(target_endian = "big"),
        source,
        target,
        marks,
        stretches: Vec::new(),
        ranges: Vec::new(),
        run_len: 0,
        scratch: Scratch::EMPTY,
        has_overflowed: false,
    };
    for tile in tiles {
        row_segments(&tile).for_each(|segment| decoder.add(&tile, segment));
        decoder.finish_run(&tile);
    }
    decoder.has_overflowed
}

/// Collects the segments of a tile into runs, and decodes each run. Short rows share a run.
struct Decoder<'a, 'target, 'marks> {
    decoding: &'a Decoding,
    swaps_bytes: bool,
    source: &'a [u8],
    target: &'a mut Target<'target>,
    marks: Option<FrameMarks<'marks>>,
    /// Where the elements of the run lie.
    stretches: Vec<SourceStretch>,
    /// Where they go.
    ranges: Vec<TargetRange>,
    run_len: usize,
    scratch: Scratch,
    has_overflowed: bool,
}

/// Evenly spaced elements of the source: a segment, or several that follow one another.
struct SourceStretch {
    /// The offset of the first element, in bytes.
    start: usize,
    len: usize,
}

impl Decoder<'_, '_, '_> {
    fn add(&mut self, tile: &Tile, segment: RowSegment) {
        if self.run_len + segment.len > RUN_LEN {
            self.finish_run(tile);
        }
        let source_stride = tile.source_stride[3] as usize;
        match self.stretches.last_mut() {
            Some(last) if last.start + last.len * source_stride == segment.source => {
                last.len += segment.len;
            }
            _ => self.stretches.push(SourceStretch { start: segment.source, len: segment.len }),
        }
        let range = TargetRange { first: segment.target, len: segment.len };
        if tile.target_stride[3] == 1 {
            self.target.prefetch(&range, self.decoding.output.size());
        }
        self.ranges.push(range);
        self.run_len += segment.len;
    }

    fn finish_run(&mut self, tile: &Tile) {
        self.gather(tile);
        let Self { decoding, scratch, ranges, .. } = self;
        let target_stride = tile.target_stride[3] as isize;
        if let Some((marks, unpacking)) = self.marks.as_mut().zip(decoding.unpacking.as_ref()) {
            with_stored_type!(
                decoding.stored,
                mark_frames(marks, unpacking, &scratch.stored, ranges, target_stride)
            );
        }
        let output_size = decoding.output.size();
        let mut output = scratch.convert(decoding, ranges, target_stride, &mut self.has_overflowed);
        for range in ranges.drain(..) {
            let (elements, remaining) = output.split_at(range.len * output_size);
            self.target.scatter(range.first, target_stride, output_size, elements);
            output = remaining;
        }
        self.run_len = 0;
    }

    /// Puts the stored elements of the run into `scratch.stored`.
    fn gather(&mut self, tile: &Tile) {
        let stored_size = self.decoding.stored.size();
        let gather = match stored_size {
            1 => gather::<1>,
            2 => gather::<2>,
            4 => gather::<4>,
            _ => gather::<8>,
        };
        let source_stride = tile.source_stride[3] as usize;
        let plane_stride = tile.plane_stride as usize;
        let mut unused: &mut [u8] = cast_slice_mut(&mut self.scratch.stored);
        for SourceStretch { start, len } in self.stretches.drain(..) {
            let stored = unused.split_off_mut(..len * stored_size).expect("a run fits scratch");
            gather(&self.source[start..], source_stride, plane_stride, self.swaps_bytes, stored);
        }
    }
}

/// Consecutive elements of one row, which is a tile's innermost axis.
struct RowSegment {
    /// The offset of the first element in the source, in bytes.
    source: usize,
    /// The position of the first element in the target, in elements.
    target: usize,
    len: usize,
}

/// The rows of a tile, cut into segments of at most [`RUN_LEN`] elements.
fn row_segments(tile: &Tile) -> impl Iterator<Item = RowSegment> {
    let source_stride = tile.source_stride[3] as usize;
    let target_stride = tile.target_stride[3] as isize;
    rows(tile).flat_map(move |row| {
        (0..row.len).step_by(RUN_LEN).map(move |start| RowSegment {
            source: row.source + start * source_stride,
            target: row.target.wrapping_add_signed(start as isize * target_stride),
            len: RUN_LEN.min(row.len - start),
        })
    })
}

fn rows(tile: &Tile) -> impl Iterator<Item = RowSegment> {
    let [count_i, count_j, count_k, row_len] = tile.count.map(u64::from);
    let outer_indices = (0..count_i).flat_map(move |i| (0..count_j).map(move |j| (i, j)));
    outer_indices.flat_map(move |(i, j)| {
        (0..count_k).map(move |k| {
            let Tile { source_stride, target_stride, .. } = tile;
            let source_offset = i * source_stride[0] + j * source_stride[1] + k * source_stride[2];
            let target_offset = i as i64 * target_stride[0]
                + j as i64 * target_stride[1]
                + k as i64 * target_stride[2];
            RowSegment {
                source: (tile.source + source_offset) as usize,
                target: tile.target.wrapping_add_signed(target_offset) as usize,
                len: row_len as usize,
            }
        })
    })
}

/// Fills `out` with elements of `N` bytes, unshuffled and in native byte order. In `source`, elements
/// are `stride` bytes apart, and the bytes of one element are `plane` apart.
#[multiversion(targets("x86_64+avx2"))]
fn gather<const N: usize>(source: &[u8], stride: usize, plane: usize, swap: bool, out: &mut [u8]) {
    let (out, _) = out.as_chunks_mut::<N>();
    let len = out.len();
    let byte_offset = |k: usize| plane * if swap { N - 1 - k } else { k };
    if plane == 1 && stride == N {
        let (elements, _) = source.as_chunks::<N>();
        out.copy_from_slice(&elements[..len]);
        if swap {
            out.iter_mut().for_each(|element| element.reverse());
        }
    } else if stride == 1 {
        let mut planes = [source; N];
        for (k, plane) in planes.iter_mut().enumerate() {
            *plane = &source[byte_offset(k)..][..len];
            // The next run most likely follows, and the CPU does not foresee reads from several planes.
            prefetch(plane.as_ptr_range().end, len);
        }
        for (i, element) in out.iter_mut().enumerate() {
            for (byte, plane) in element.iter_mut().zip(planes) {
                *byte = plane[i];
            }
        }
    } else {
        for (i, element) in out.iter_mut().enumerate() {
            *element = std::array::from_fn(|k| source[i * stride + byte_offset(k)]);
        }
    }
}

/// A buffer for one run at each stage. `u64` has the size and alignment for any element type.
struct Scratch {
    stored: [u64; RUN_LEN],
    unpacked: [u64; RUN_LEN],
    normalised: [f64; RUN_LEN],
    narrowed: [u64; RUN_LEN],
}

impl Scratch {
    const EMPTY: Self = Self {
        stored: [0; RUN_LEN],
        unpacked: [0; RUN_LEN],
        normalised: [0.0; RUN_LEN],
        narrowed: [0; RUN_LEN],
    };

    /// Converts `self.stored` to bytes of the output type. `ranges` and `stride` say where in the
    /// target the elements will go, which decides their levels for normalising.
    fn convert(
        &mut self,
        decoding: &Decoding,
        ranges: &[TargetRange],
        stride: isize,
        overflowed: &mut bool,
    ) -> &[u8] {
        let len: usize = ranges.iter().map(|range| range.len).sum();
        let bytes = len * decoding.output.size();
        let Some(unpacking) = &decoding.unpacking else {
            return &cast_slice(&self.stored)[..bytes];
        };
        with_stored_type!(
            decoding.stored,
            unpack(unpacking, &self.stored, &mut self.unpacked, len)
        );
        let output = decoding.output;
        let sentinel = unpacking.sentinel;
        let out = &mut self.narrowed;
        // `unpacking.in_f64` says which of these two views holds the values.
        let doubles: &[f64] = &cast_slice(&self.unpacked)[..len];
        let floats: &[f32] = &cast_slice(&self.unpacked)[..len];
        *overflowed |= match (decoding.normalisation(), unpacking.in_f64) {
            (None, true) => narrow(doubles, output, sentinel, out),
            (None, false) => narrow(floats, output, sentinel, out),
            (Some(normalisation), wide) => {
                let normalised = &mut self.normalised[..len];
                match wide {
                    true => normalise(normalisation, doubles, ranges, stride, normalised),
                    false => normalise(normalisation, floats, ranges, stride, normalised),
                }
                narrow(normalised, output, sentinel, out)
            }
        };
        &cast_slice(&self.narrowed)[..bytes]
    }
}

/// A type that unpacking computes in. NaN stands for missing.
trait Float: Stored + Add<Output = Self> + Mul<Output = Self> {
    const NAN: Self;
    fn from_stored(value: impl Stored) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
    /// An `f32` that rounds to the same 16-bit float as `self` would.
    fn to_f32_for_half(self) -> f32;
}

impl Float for f32 {
    const NAN: Self = f32::NAN;
    fn from_stored(value: impl Stored) -> Self {
        value.to_f32()
    }
    fn is_nan(self) -> bool {
        self.is_nan()
    }
    fn is_finite(self) -> bool {
        self.is_finite()
    }
    fn to_f32_for_half(self) -> f32 {
        self
    }
}

impl Float for f64 {
    const NAN: Self = f64::NAN;
    fn from_stored(value: impl Stored) -> Self {
        value.to_f64()
    }
    fn is_nan(self) -> bool {
        self.is_nan()
    }
    fn is_finite(self) -> bool {
        self.is_finite()
    }
    /// Rounds to odd, to avoid the double rounding of going to nearest twice.
    fn to_f32_for_half(self) -> f32 {
        let nearest = self as f32;
        let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > self.abs());
        f32::from_bits(towards_zero | u32::from(f64::from(nearest) != self))
    }
}

fn unpack<S: Stored>(unpacking: &Unpacking, stored: &[u64], out: &mut [u64], len: usize) {
    let stored: &[S] = &cast_slice(stored)[..len];
    match unpacking.in_f64 {
        true => unpack_in::<S, f64>(unpacking, stored, cast_slice_mut(out)),
        false => unpack_in::<S, f32>(unpacking, stored, cast_slice_mut(out)),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack_in<S: Stored, F: Float>(unpacking: &Unpacking, stored: &[S], out: &mut [F]) {
    let low = S::from_low_bits(unpacking.low);
    let high = S::from_low_bits(unpacking.high);
    let scale = F::from_stored(unpacking.scale);
    let offset = F::from_stored(unpacking.offset);
    // Most variables have one missing value, which is tested in the same pass.
    let mut missing = unpacking.missing.iter();
    let fill = missing.next().map(|&bits| S::from_low_bits(bits));
    let unpack = |value: S, is_fill: bool| {
        let unpacked = F::from_stored(value) * scale + offset;
        if (value < low) | (value > high) | is_fill { F::NAN } else { unpacked }
    };
    // A loop for each case vectorises better than one that tests whether there is a fill value.
    let pairs = out.iter_mut().zip(stored);
    match fill {
        Some(fill) => pairs.for_each(|(out, &value)| *out = unpack(value, value == fill)),
        None => pairs.for_each(|(out, &value)| *out = unpack(value, false)),
    }
    for &bits in missing {
        let missing = S::from_low_bits(bits);
        for (out, &value) in out.iter_mut().zip(stored) {
            *out = if value == missing { F::NAN } else { *out };
        }
    }
}

/// Rounds to the output type, with `sentinel` for NaN. Returns whether a finite value overflowed.
fn narrow<F: Float>(values: &[F], output: DType, sentinel: u64, out: &mut [u64]) -> bool {
    match output {
        DType::F64 => narrow_to(values, out, sentinel, |value| (value.to_f64().to_bits(), false)),
        DType::F32 => narrow_to(values, out, sentinel as u32, |value| {
            (value.to_f32().to_bits(), value.to_f32().is_infinite())
        }),
        DType::F16 => narrow_to(values, out, sentinel as u16, |value| {
            let half = half::f16::from_f32(value.to_f32_for_half());
            (half.to_bits(), half.is_infinite())
        }),
        DType::Bf16 => narrow_to(values, out, sentinel as u16, |value| {
            let half = half::bf16::from_f32(value.to_f32_for_half());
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
        let (bits, is_infinite) = round(value);
        *out = if value.is_nan() { sentinel } else { bits };
        overflowed |= is_infinite & value.is_finite();
    }
    overflowed
}
