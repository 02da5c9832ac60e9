//! Moves longitudes by whole turns, so that a region across the file's seam is drawn in one piece.

use super::values::extremes;

pub const FULL_CIRCLE: f64 = 360.0;
/// Another gap becomes the seam only if it is this many times as wide as the gap at the present seam.
const GAP_FACTOR: f64 = 1.5;

/// For the longitudes of a dimension. If they run round the Earth in order, they keep that order.
pub fn unwrap_along_dimension(longitudes: &mut [f64]) {
    let mut unwrapped = longitudes.to_vec();
    for index in 1..unwrapped.len() {
        let turns = ((unwrapped[index] - unwrapped[index - 1]) / FULL_CIRCLE).round();
        unwrapped[index] -= turns * FULL_CIRCLE;
    }
    let is_monotonic =
        |values: &[f64]| values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b);
    if !is_monotonic(longitudes) && is_monotonic(&unwrapped) {
        longitudes.copy_from_slice(&unwrapped);
    } else {
        move_seam_to_widest_gap(longitudes);
    }
}

/// For longitudes in any order. NaN stays NaN.
pub fn move_seam_to_widest_gap(longitudes: &mut [f64]) {
    let [west, east] = extremes(longitudes.iter().copied());
    let gap_at_seam = west + FULL_CIRCLE - east;
    let mut sorted: Vec<f64> = longitudes.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let widest = sorted.windows(2).max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])));
    if let Some(&[before, after]) = widest
        && gap_at_seam > 0.0
        && after - before > GAP_FACTOR * gap_at_seam
    {
        for longitude in longitudes.iter_mut().filter(|longitude| **longitude <= before) {
            *longitude += FULL_CIRCLE;
        }
    }
}
