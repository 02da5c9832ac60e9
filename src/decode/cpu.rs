//! The CPU decoder, which gives the same bits as the decode kernel.
//!
//! A tile is decoded in runs that stay in the L1 cache, by short loops that the compiler
//! vectorises: gather the bytes, mask and unpack, normalise, narrow. One fused loop would need a
//! copy for every combination of types.

use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::marks::{FrameMarks, mark_frames};
use super::normalise::{TargetRange, normalise};
use super::stored::Stored;
pub(crate) use super::target::Target;
use super::{Decoding, Tile, Unpacking, with_stored_type};
use crate::DType;
use crate::util::cpu_cache::{CACHE_LINE_BYTES, prefetch};

/// The elements that go through each stage at a time.
const RUN_LEN: usize = 1024;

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
        }
        interleave(planes, out);
    } else {
        for (i, element) in out.iter_mut().enumerate() {
            *element = std::array::from_fn(|k| source[i * stride + byte_offset(k)]);
        }
    }
}

/// Takes byte `k` of each element from plane `k`, a cache line of each plane at a time.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "with iterators, the lines are not vectorised")]
fn interleave<const N: usize>(planes: [&[u8]; N], out: &mut [[u8; N]]) {
    const LINE: usize = CACHE_LINE_BYTES;
    let Some(last_start) = out.len().checked_sub(LINE) else {
        for (i, element) in out.iter_mut().enumerate() {
            for (byte, plane) in element.iter_mut().zip(planes) {
                *byte = plane[i];
            }
        }
        return;
    };
    for start in (0..out.len()).step_by(LINE) {
        // The last lines overlap those before them, so that no element is left to a scalar loop.
        let start = start.min(last_start);
        let mut lines = [[0; LINE]; N];
        for (line, plane) in lines.iter_mut().zip(planes) {
            // The next run most likely follows, and the CPU does not foresee reads from several planes.
            prefetch(plane.as_ptr().wrapping_add(start + RUN_LEN), 1);
            *line = *plane[start..].first_chunk().expect("a plane is as long as the output");
        }
        let elements = out[start..].first_chunk_mut::<LINE>().expect("a whole line is left");
        for i in 0..LINE {
            for k in 0..N {
                elements[i][k] = lines[k][i];
            }
        }
    }
}

/// A buffer for one run at each stage. `u64` has the size for any element type, and no vector
/// straddles two cache lines.
#[repr(align(64))]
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
        let output = decoding.output;
        let computed_type = if unpacking.in_f64 { DType::F64 } else { DType::F32 };
        // If unpacking gives the output, it writes the sentinel itself, which saves a pass.
        let is_last_stage = output == computed_type && decoding.normalisation().is_none();
        if is_last_stage && decoding.stored == output && !unpacking.scales() {
            let is_unchanged = match unpacking.in_f64 {
                true => is_surely_valid::<f64>(unpacking, &cast_slice(&self.stored)[..len]),
                false => is_surely_valid::<f32>(unpacking, &cast_slice(&self.stored)[..len]),
            };
            if is_unchanged {
                return &cast_slice(&self.stored)[..bytes];
            }
        }
        let missing_bits = is_last_stage.then_some(unpacking.sentinel);
        with_stored_type!(
            decoding.stored,
            unpack(unpacking, missing_bits, &self.stored, &mut self.unpacked, len)
        );
        if is_last_stage {
            return &cast_slice(&self.unpacked)[..bytes];
        }
        let out = &mut self.narrowed;
        // `unpacking.in_f64` says which of these two views holds the values.
        let doubles: &[f64] = &cast_slice(&self.unpacked)[..len];
        let floats: &[f32] = &cast_slice(&self.unpacked)[..len];
        *overflowed |= match (decoding.normalisation(), unpacking.in_f64) {
            (None, true) => narrow(doubles, output, unpacking, out),
            (None, false) => narrow(floats, output, unpacking, out),
            (Some(normalisation), wide) => {
                let normalised = &mut self.normalised[..len];
                match wide {
                    true => normalise(normalisation, doubles, ranges, stride, normalised),
                    false => normalise(normalisation, floats, ranges, stride, normalised),
                }
                narrow(normalised, output, unpacking, out)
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

/// Whether the extremes of `values` show that none is missing. That takes a third of the work of masking.
#[multiversion(targets("x86_64+avx2"))]
fn is_surely_valid<F: Float>(unpacking: &Unpacking, values: &[F]) -> bool {
    const LANES: usize = 32;
    // The last lanes may overlap those before them, which changes no extreme.
    let Some(&last) = values.last_chunk::<LANES>() else { return false };
    let mut min = last;
    let mut max = last;
    // The extremes lose a NaN, but a sum keeps it.
    let mut sum = last;
    for values in values.as_chunks::<LANES>().0 {
        for (lane, &value) in values.iter().enumerate() {
            min[lane] = if min[lane] < value { min[lane] } else { value };
            max[lane] = if max[lane] > value { max[lane] } else { value };
            sum[lane] = sum[lane] + value;
        }
    }
    let low = F::from_low_bits(unpacking.low);
    let high = F::from_low_bits(unpacking.high);
    let mut is_valid = true;
    for lane in 0..LANES {
        is_valid &= (low <= min[lane]) & (max[lane] <= high) & !sum[lane].is_nan();
    }
    for missing in unpacking.missing.iter().map(|&bits| F::from_low_bits(bits)) {
        for lane in 0..LANES {
            is_valid &= !((min[lane] <= missing) & (missing <= max[lane]));
        }
    }
    is_valid
}

/// Missing values become `missing_bits`, or else NaN.
fn unpack<S: Stored>(
    unpacking: &Unpacking,
    missing_bits: Option<u64>,
    stored: &[u64],
    out: &mut [u64],
    len: usize,
) {
    let stored: &[S] = &cast_slice(stored)[..len];
    match unpacking.in_f64 {
        true => unpack_in::<S, f64>(unpacking, missing_bits, stored, cast_slice_mut(out)),
        false => unpack_in::<S, f32>(unpacking, missing_bits, stored, cast_slice_mut(out)),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack_in<S: Stored, F: Float>(
    unpacking: &Unpacking,
    missing_bits: Option<u64>,
    stored: &[S],
    out: &mut [F],
) {
    let replacement = missing_bits.map_or(F::NAN, F::from_low_bits);
    let low = S::from_low_bits(unpacking.low);
    let high = S::from_low_bits(unpacking.high);
    let scale = F::from_stored(unpacking.scale);
    let offset = F::from_stored(unpacking.offset);
    // Most variables have one missing value, which is tested in the same pass.
    let mut missing = unpacking.missing.iter();
    let fill = missing.next().map(|&bits| S::from_low_bits(bits));
    let unpack = |value: S, is_fill: bool| {
        let unpacked = F::from_stored(value) * scale + offset;
        let is_missing = (value < low) | (value > high) | is_fill | unpacked.is_nan();
        if is_missing { replacement } else { unpacked }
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
            *out = if value == missing { replacement } else { *out };
        }
    }
}

/// Rounds to the output type, with the sentinel for NaN. Returns whether a finite value overflowed.
fn narrow<F: Float>(values: &[F], output: DType, unpacking: &Unpacking, out: &mut [u64]) -> bool {
    let sentinel = unpacking.sentinel;
    let codes = || unpacking.quantisation.expect("an integer output has a range");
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
        DType::U8 => {
            let codes = codes();
            narrow_to(values, out, sentinel as u8, move |value| {
                (codes.code(value.to_f64()) as u8, false)
            })
        }
        DType::U16 => {
            let codes = codes();
            narrow_to(values, out, sentinel as u16, move |value| {
                (codes.code(value.to_f64()), false)
            })
        }
        _ => unreachable!("no output has this type"),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::target::MIN_NON_TEMPORAL_BYTES;
    use crate::decode::{CopyAxis, StridedCopy};

    fn axis(count: usize, source_stride: usize, target_stride: usize) -> CopyAxis {
        let target_stride = target_stride as i64;
        CopyAxis { count: count as u64, source_stride: source_stride as u64, target_stride }
    }

    #[test]
    fn a_lone_missing_value_is_masked_wherever_it_lies_in_a_run() {
        const SENTINEL: f32 = -1.0;
        let bits = |value: f32| u64::from(value.to_bits());
        let unpacking = Unpacking {
            missing: vec![bits(500.0), bits(20.5)],
            low: bits(0.0),
            high: bits(900.0),
            scale: 1.0,
            offset: -0.0,
            in_f64: false,
            sentinel: bits(SENTINEL),
            normalisation: None,
            quantisation: None,
        };
        let decoding = Decoding { unpacking: Some(unpacking), ..Decoding::raw(DType::F32) };
        let decoded = |stored: &[f32]| {
            let mut values = vec![0f32; stored.len()];
            let copy = StridedCopy::new(0, 0, [axis(stored.len(), 4, 1)]);
            let is_big_endian = cfg!(target_endian = "big");
            let source = cast_slice(stored);
            let mut target = Target::new(cast_slice_mut(&mut values));
            decode(&decoding, is_big_endian, source, copy.tiles(0, 1), &mut target, None);
            drop(target);
            values
        };
        for len in [31, 32, 109] {
            let valid: Vec<f32> = (0..len).map(|index| 100.0 + index as f32).collect();
            assert_eq!(decoded(&valid), valid);
            for missing in [500.0, 20.5, -0.5, 900.5, f32::NAN, f32::INFINITY] {
                for position in 0..len {
                    let mut values = valid.clone();
                    values[position] = missing;
                    let found = decoded(&values);
                    values[position] = SENTINEL;
                    assert_eq!(found, values, "{missing} at {position}");
                }
            }
        }
    }

    #[test]
    fn shuffled_rows_of_any_length_and_alignment_fill_only_their_part_of_a_large_target() {
        const ROWS: usize = 3;
        const TARGET_ROW_LEN: usize = 1201;
        for dtype in [DType::U16, DType::U32, DType::U64] {
            for row_len in [1, 21, 63, 64, 65, 144, 1100] {
                let size = dtype.size();
                let len = ROWS * row_len;
                let shuffled: Vec<u8> = (0..len * size).map(|at| (1 + at % 251) as u8).collect();
                let mut expected = vec![0; MIN_NON_TEMPORAL_BYTES];
                for (at, &byte) in shuffled.iter().enumerate() {
                    let element = at % len / row_len * TARGET_ROW_LEN + at % row_len;
                    expected[element * size + at / len] = byte;
                }

                let axes = [axis(ROWS, row_len, TARGET_ROW_LEN), axis(row_len, 1, 1)];
                let copy = StridedCopy::new(0, 0, axes);
                let tiles = copy.tiles(0, len as u64);
                let is_big_endian = cfg!(target_endian = "big");
                let mut found = vec![0; expected.len()];
                // SAFETY: the rows do not overlap, and `found` is read after the target is dropped.
                let mut target = unsafe { Target::shared(found.as_mut_ptr(), found.len()) };
                decode(&Decoding::raw(dtype), is_big_endian, &shuffled, tiles, &mut target, None);
                drop(target);
                assert!(found == expected, "rows of {row_len} {dtype}");
            }
        }
    }
}
