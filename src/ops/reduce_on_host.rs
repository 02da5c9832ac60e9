//! The reduce kernel's equivalent on the host, which gives the same bits.
//!
//! A lane stands for a thread of the kernel, which both fixes the order of the additions and lets the
//! compiler vectorise them. A row has one value for each lane.

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

use crate::device::THREAD_BLOCK_SIZE;
use crate::util::cpu_cache::prefetch;

/// Elements for each thread block: `REDUCE_SEGMENT` in kernels/reduce.cuh.
pub(super) const SEGMENT_LEN: usize = 32768;
/// The lanes that one AVX2 register holds of `f32`.
const GROUP_LANES: usize = 8;
const GROUPS: usize = THREAD_BLOCK_SIZE / GROUP_LANES;
/// The rows that a group of lanes takes while its state stays in registers.
const BAND_ROWS: usize = 8;

/// The statistics of one segment of a frame: `Partial` in kernels/reduce.cuh.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Partial {
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    pub missing: u64,
}

impl Partial {
    pub const EMPTY: Self =
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY, sum: 0.0, missing: 0 };

    pub fn merge(self, other: Self) -> Self {
        Self {
            min: if other.min < self.min { other.min } else { self.min },
            max: if other.max > self.max { other.max } else { self.max },
            sum: self.sum + other.sum,
            missing: self.missing + other.missing,
        }
    }

    /// Whether a NaN or the sentinel may be among the values that went into these statistics.
    fn may_have_missing(&self, sentinel: f64) -> bool {
        self.sum.is_nan() || (self.min..=self.max).contains(&sentinel)
    }
}

pub(super) trait Float: Copy + PartialOrd + Into<f64> {
    const ZERO: Self;
    const INFINITY: Self;
    const NEG_INFINITY: Self;
    /// The NaN that has all bits set. Choosing it takes an `or`, where any other takes a blend.
    const NAN: Self;
    fn is_nan(self) -> bool;
}

macro_rules! float {
    ($($float:ty),*) => {$(
        impl Float for $float {
            const ZERO: Self = 0.0;
            const INFINITY: Self = Self::INFINITY;
            const NEG_INFINITY: Self = Self::NEG_INFINITY;
            const NAN: Self = Self::from_bits(!0);
            fn is_nan(self) -> bool {
                self.is_nan()
            }
        }
    )*};
}

float!(f32, f64);

/// Writes one partial for each segment of each frame.
pub(super) fn reduce_on_host<F: Float>(
    values: &[F],
    frame_len: usize,
    sentinel: F,
    partials: &mut [Partial],
) {
    let segments = values.chunks(frame_len).flat_map(|frame| frame.chunks(SEGMENT_LEN));
    // Masking is half of the work. So a segment is first reduced without it, and the result shows
    // whether a value may be missing. Segments are masked from then on, until one proves to be whole.
    let mut is_masking = false;
    for (segment, partial) in segments.zip(partials) {
        if !is_masking {
            *partial = reduce_segment::<F, false>(segment, sentinel);
            is_masking = partial.may_have_missing(sentinel.into());
        }
        if is_masking {
            *partial = reduce_segment::<F, true>(segment, sentinel);
            is_masking = partial.missing > 0 || partial.may_have_missing(sentinel.into());
        }
    }
}

/// Without `MASKS`, the result is right only if no value is missing.
#[multiversion(targets("x86_64+avx2"))]
fn reduce_segment<F: Float, const MASKS: bool>(segment: &[F], sentinel: F) -> Partial {
    let mut groups = [LaneGroup::EMPTY; GROUPS];
    let (bands, rest) = segment.as_chunks::<{ BAND_ROWS * THREAD_BLOCK_SIZE }>();
    for band in bands {
        let next_band = band.as_ptr_range().end.cast::<u8>();
        let group_bytes = size_of_val(band) / GROUPS;
        for (index, group) in groups.iter_mut().enumerate() {
            // The CPU does not foresee reads that take turns between rows. A burst of prefetches
            // would stall it, so each group fetches a part of the next band.
            prefetch(next_band.wrapping_add(index * group_bytes), group_bytes);
            let mut state = *group;
            for row in band.as_chunks::<THREAD_BLOCK_SIZE>().0 {
                state.add::<MASKS>(&row.as_chunks::<GROUP_LANES>().0[index], sentinel);
            }
            *group = state;
        }
    }
    let (whole_groups, last_values) = rest.as_chunks::<GROUP_LANES>();
    for (index, values) in whole_groups.iter().enumerate() {
        groups[index % GROUPS].add::<MASKS>(values, sentinel);
    }
    groups[whole_groups.len() % GROUPS].add::<MASKS>(last_values, sentinel);

    let group = merge_halves(groups, LaneGroup::merge);
    let lanes: [Partial; GROUP_LANES] = std::array::from_fn(|lane| Partial {
        min: group.min[lane].into(),
        max: group.max[lane].into(),
        sum: group.sum[lane],
        missing: group.missing[lane].into(),
    });
    merge_halves(lanes, Partial::merge)
}

/// Merges the upper half into the lower until one item is left, as the kernel does with its threads.
#[inline(always)]
pub(super) fn merge_halves<T: Copy, const N: usize>(
    mut items: [T; N],
    merge: impl Fn(T, T) -> T,
) -> T {
    for half in (0..N.ilog2()).rev().map(|power| 1 << power) {
        for index in 0..half {
            items[index] = merge(items[index], items[index + half]);
        }
    }
    items[0]
}

/// The state of neighbouring lanes.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct LaneGroup<F> {
    min: [F; GROUP_LANES],
    max: [F; GROUP_LANES],
    sum: [f64; GROUP_LANES],
    missing: [u32; GROUP_LANES],
}

impl<F: Float> LaneGroup<F> {
    const EMPTY: Self = Self {
        min: [F::INFINITY; GROUP_LANES],
        max: [F::NEG_INFINITY; GROUP_LANES],
        sum: [0.0; GROUP_LANES],
        missing: [0; GROUP_LANES],
    };

    /// Adds one value to each of the first lanes.
    #[inline(always)]
    fn add<const MASKS: bool>(&mut self, values: &[F], sentinel: F) {
        for (lane, &value) in values.iter().enumerate() {
            let is_missing = MASKS && ((value == sentinel) | value.is_nan());
            let masked = if is_missing { F::NAN } else { value };
            self.extend(lane, masked, masked);
            self.sum[lane] += (if is_missing { F::ZERO } else { value }).into();
            self.missing[lane] += u32::from(is_missing);
        }
    }

    #[inline(always)]
    fn merge(mut self, other: Self) -> Self {
        for lane in 0..GROUP_LANES {
            self.extend(lane, other.min[lane], other.max[lane]);
            self.sum[lane] += other.sum[lane];
            self.missing[lane] += other.missing[lane];
        }
        self
    }

    /// Widens a lane's extremes. NaN changes neither.
    #[inline(always)]
    fn extend(&mut self, lane: usize, min: F, max: F) {
        self.min[lane] = if min < self.min[lane] { min } else { self.min[lane] };
        self.max[lane] = if max > self.max[lane] { max } else { self.max[lane] };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One segment, in the order of kernels/reduce.cuh.
    fn reduce_as_the_kernel(values: &[f32], sentinel: f32) -> Partial {
        let mut threads = [Partial::EMPTY; THREAD_BLOCK_SIZE];
        for (index, &value) in values.iter().enumerate() {
            let of_value = match value.is_nan() || value == sentinel {
                true => Partial { missing: 1, ..Partial::EMPTY },
                false => {
                    let value = value.into();
                    Partial { min: value, max: value, sum: value, missing: 0 }
                }
            };
            threads[index % THREAD_BLOCK_SIZE] = threads[index % THREAD_BLOCK_SIZE].merge(of_value);
        }
        for half in [128, 64, 32, 16, 8, 4, 2, 1] {
            (0..half)
                .for_each(|thread| threads[thread] = threads[thread].merge(threads[thread + half]));
        }
        threads[0]
    }

    const SENTINEL: f32 = -9999.0;

    /// Magnitudes so far apart that every order of additions gives another sum.
    fn uneven_values(len: usize) -> Vec<f32> {
        (0..len).map(|index| (index as f32).sin() * 10f32.powi(index as i32 % 23)).collect()
    }

    #[track_caller]
    fn assert_as_the_kernel(frame: &[f32], sentinel: f32) {
        let segments = frame.chunks(SEGMENT_LEN);
        let expected: Vec<_> =
            segments.map(|segment| reduce_as_the_kernel(segment, sentinel)).collect();
        let mut found = vec![Partial::EMPTY; expected.len()];
        reduce_on_host(frame, frame.len(), sentinel, &mut found);
        assert_eq!(found, expected, "{} floats", frame.len());

        let doubles: Vec<f64> = frame.iter().copied().map(f64::from).collect();
        found.fill(Partial::EMPTY);
        reduce_on_host(&doubles, frame.len(), sentinel.into(), &mut found);
        assert_eq!(found, expected, "{} doubles", frame.len());
    }

    #[test]
    fn the_host_adds_in_the_order_of_the_kernel() {
        for len in [1, 7, 8, 257, 2047, 2048, 2049, 5003, SEGMENT_LEN] {
            let mut values = uneven_values(len);
            assert_as_the_kernel(&values, f32::NAN);
            values.iter_mut().step_by(11).for_each(|value| *value = f32::NAN);
            values.iter_mut().step_by(17).for_each(|value| *value = SENTINEL);
            assert_as_the_kernel(&values, SENTINEL);
        }
    }

    #[test]
    fn a_lone_missing_value_is_found_in_any_segment() {
        let present: Vec<f32> =
            uneven_values(3 * SEGMENT_LEN + 5).into_iter().map(f32::abs).collect();
        for missing in [f32::NAN, SENTINEL] {
            for position in [0, SEGMENT_LEN - 1, SEGMENT_LEN + 300, present.len() - 1] {
                let mut values = present.clone();
                values[position] = missing;
                assert_as_the_kernel(&values, SENTINEL);
            }
        }
    }
}
