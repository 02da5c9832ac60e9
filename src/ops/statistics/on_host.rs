//! The statistics kernel's equivalent on the host, which gives the same bits.
//!
//! A lane stands for a thread of a warp, which both fixes the order of the additions and lets the compiler
//! vectorise them. A row has one value for each lane.

use multiversion::multiversion;

use super::task::{LANES, SEGMENT_LEN};
use crate::dataset::{Moments, PlaneSummary};
use crate::ops::reduce_on_host::merge_halves;

static UNIT_WEIGHTS: [f64; SEGMENT_LEN] = [1.0; SEGMENT_LEN];

/// Writes one summary for each segment of each plane.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn summarise_planes<F: Copy + Into<f64>>(
    values: &[F],
    earlier: Option<&[F]>,
    weights: Option<&[f64]>,
    plane_len: usize,
    summaries: &mut [PlaneSummary],
) {
    let mut scratch = [0.0; SEGMENT_LEN];
    let segments_per_plane = plane_len.div_ceil(SEGMENT_LEN);
    for (number, summary) in summaries.iter_mut().enumerate() {
        let start_in_plane = number % segments_per_plane * SEGMENT_LEN;
        let start = number / segments_per_plane * plane_len + start_in_plane;
        let len = SEGMENT_LEN.min(plane_len - start_in_plane);
        let weights =
            &weights.map_or(&UNIT_WEIGHTS[..], |weights| &weights[start_in_plane..])[..len];
        let segment = &mut scratch[..len];
        for (wide, &value) in segment.iter_mut().zip(&values[start..]) {
            *wide = value.into();
        }
        *summary = PlaneSummary { values: moments(segment, weights), ..extremes(segment) };
        if let Some(earlier) = earlier {
            for (difference, &earlier) in segment.iter_mut().zip(&earlier[start..]) {
                *difference -= earlier.into();
            }
            summary.tendency = moments(segment, weights);
        }
    }
}

#[inline(always)]
fn moments(values: &[f64], weights: &[f64]) -> Moments {
    let counts = |value: f64, weight: f64| !value.is_nan() & (weight > 0.0);
    let first = values.iter().zip(weights).find(|&(&value, &weight)| counts(value, weight));
    let Some((&shift, _)) = first else { return Moments::EMPTY };

    let mut total_weights = [0.0; LANES];
    let mut sums = [0.0; LANES];
    let mut squares = [0.0; LANES];
    for (row, weights) in values.chunks(LANES).zip(weights.chunks(LANES)) {
        for (lane, (&value, &weight)) in (0..LANES).zip(row.iter().zip(weights)) {
            let is_counted = counts(value, weight);
            let weight = if is_counted { weight } else { 0.0 };
            let distance = if is_counted { value - shift } else { 0.0 };
            let weighted = weight * distance;
            total_weights[lane] += weight;
            sums[lane] += weighted;
            squares[lane] += weighted * distance;
        }
    }
    let [weight, sum, squares] =
        [total_weights, sums, squares].map(|lanes| merge_halves(lanes, |a, b| a + b));
    let mean_distance = sum / weight;
    let centred = squares - sum * mean_distance;
    let squares = if centred < 0.0 { 0.0 } else { centred };
    Moments { weight, centre: shift + mean_distance, squares }
}

/// A summary with no moments.
#[inline(always)]
fn extremes(values: &[f64]) -> PlaneSummary {
    let lesser = |low: f64, value: f64| if value < low { value } else { low };
    let greater = |high: f64, value: f64| if value > high { value } else { high };
    let mut lows = [f64::INFINITY; LANES];
    let mut highs = [f64::NEG_INFINITY; LANES];
    for row in values.chunks(LANES) {
        for (lane, &value) in (0..LANES).zip(row) {
            lows[lane] = lesser(lows[lane], value);
            highs[lane] = greater(highs[lane], value);
        }
    }
    PlaneSummary {
        min: merge_halves(lows, lesser),
        max: merge_halves(highs, greater),
        missing: values.iter().filter(|value| value.is_nan()).count() as u64,
        ..PlaneSummary::EMPTY
    }
}
