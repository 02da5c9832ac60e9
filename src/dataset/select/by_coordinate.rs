//! Finds the indices at which a coordinate has given values, or lies in a range.
//!
//! An error here is the rest of a sentence that starts with the dimension's name.

use super::dimension::Coordinate;

/// In degrees.
const FULL_CIRCLE: f64 = 360.0;
/// An error lists the values of a coordinate up to this length, and else gives its ends.
pub(super) const MAX_LISTED_VALUES: usize = 40;

/// The index of each of `targets`, in their order.
pub(super) fn indices_at(coordinate: &Coordinate, targets: &[f64]) -> Result<Vec<usize>, String> {
    let values = coordinate.values();
    let tolerances = tolerances(values);
    let shifts: &[f64] =
        if coordinate.is_longitude() { &[0.0, FULL_CIRCLE, -FULL_CIRCLE] } else { &[0.0] };
    let index_of = |&target: &f64| {
        let index = shifts.iter().find_map(|shift| {
            (0..values.len())
                .find(|&index| (values[index] + shift - target).abs() <= tolerances[index])
        });
        let fault =
            || format!("has no value {target}; {}; `nearest` takes the closest", describe(values));
        index.ok_or_else(fault)
    };
    targets.iter().map(index_of).collect()
}

/// The index of the value that is nearest to each of `targets`, in their order.
pub(super) fn indices_nearest(
    coordinate: &Coordinate,
    targets: &[f64],
) -> Result<Vec<usize>, String> {
    let values = coordinate.values();
    let index_of = |&target: &f64| match nearest_index(values, coordinate.is_longitude(), target) {
        Some(NearestIndex { index, is_inside: true }) => Ok(index),
        _ => Err(format!("has no value near {target}; {}", describe(values))),
    };
    targets.iter().map(index_of).collect()
}

pub(super) struct NearestIndex {
    pub index: usize,
    /// Whether the target lies among the values, or within one cell beyond them.
    pub is_inside: bool,
}

/// The first of the values that are nearest to `target`. `None` unless both are finite.
pub(super) fn nearest_index(
    values: &[f64],
    is_longitude: bool,
    target: f64,
) -> Option<NearestIndex> {
    let distance = |a: f64, b: f64| match is_longitude {
        true => (a - b).rem_euclid(FULL_CIRCLE).min((b - a).rem_euclid(FULL_CIRCLE)),
        false => (a - b).abs(),
    };
    let distances = values.iter().map(|&value| distance(value, target)).enumerate();
    let (index, least_distance) = distances
        .filter(|(_, distance)| distance.is_finite())
        .min_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let rounding_error = 4.0 * f64::from(f32::EPSILON) * values[index].abs();
    let cell_size = (values.iter().map(|&value| distance(value, values[index])))
        .filter(|&spacing| spacing > rounding_error)
        .reduce(f64::min);
    // Longitudes have no ends: a regional grid has values on both sides of any target.
    let is_among_values = !is_longitude
        && values.iter().any(|&value| value <= target)
        && values.iter().any(|&value| value >= target);
    let is_inside = is_among_values || least_distance <= cell_size.unwrap_or(rounding_error);
    Some(NearestIndex { index, is_inside })
}

/// The indices whose values lie between `from` and `to`, both included.
pub(super) fn indices_between(
    coordinate: &Coordinate,
    from: f64,
    to: f64,
) -> Result<Vec<usize>, String> {
    let values = coordinate.values();
    let indices = if from.is_nan() || to.is_nan() {
        Vec::new()
    } else if coordinate.is_longitude() && from.is_finite() && to.is_finite() {
        longitudes_between(values, from, to)?
    } else {
        let low = from.min(to);
        let high = from.max(to);
        let tolerances = tolerances(values);
        let is_in_range = |&index: &usize| {
            (low - tolerances[index]..=high + tolerances[index]).contains(&values[index])
        };
        (0..values.len()).filter(is_in_range).collect()
    };
    if indices.is_empty() {
        return Err(format!("has no value between {from} and {to}; {}", describe(values)));
    }
    Ok(indices)
}

struct Longitude {
    index: usize,
    /// In degrees east of the start of the range.
    offset: f64,
}

/// The indices met going east from `from` to `to`, wrapping around the grid if need be.
fn longitudes_between(values: &[f64], from: f64, to: f64) -> Result<Vec<usize>, String> {
    let width = if to >= from { to - from } else { (to - from).rem_euclid(FULL_CIRCLE) };
    let tolerances = tolerances(values);
    let mut points = Vec::new();
    for (index, (value, tolerance)) in values.iter().zip(&tolerances).enumerate() {
        // A point within its tolerance west of the start gets a small negative offset.
        let offset = (value - from + tolerance).rem_euclid(FULL_CIRCLE) - tolerance;
        if offset <= width + tolerance {
            points.push(Longitude { index, offset });
        }
    }
    points.sort_by(|a, b| a.offset.total_cmp(&b.offset));
    // Some global grids repeat their first column at the end.
    points.dedup_by(|b, a| {
        let distance = (values[a.index] - values[b.index]).abs();
        let tolerance = tolerances[a.index] + tolerances[b.index];
        distance > 0.0 && (distance - FULL_CIRCLE).abs() <= tolerance
    });

    // On a regional grid, the range may leave at one edge and come back at the other.
    let widest_spacing = values
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).abs())
        .map(|spacing| spacing.min((FULL_CIRCLE - spacing).abs()))
        .fold(0.0, f64::max);
    match points.windows(2).find(|pair| pair[1].offset - pair[0].offset > 1.5 * widest_spacing) {
        Some(gap) => Err(format!(
            "has nothing east of {} until {}, which the range from {from} to {to} crosses; \
             give the western end first",
            values[gap[0].index], values[gap[1].index]
        )),
        None => Ok(points.into_iter().map(|point| point.index).collect()),
    }
}

/// How far each value may be from the number that it stands for: the rounding error of `f32` at the
/// axis's largest value, but at most a twentieth of the distance to a neighbour.
fn tolerances(values: &[f64]) -> Vec<f64> {
    let finite = values.iter().filter(|value| value.is_finite());
    let largest = finite.fold(0f64, |largest, value| largest.max(value.abs()));
    let rounding_error = 4.0 * f64::from(f32::EPSILON) * largest;
    let tolerance_at = |index: usize| {
        let previous = index.checked_sub(1).map(|previous| &values[previous]);
        let neighbours = previous.into_iter().chain(values.get(index + 1));
        neighbours
            .map(|neighbour| (neighbour - values[index]).abs() / 20.0)
            .fold(rounding_error, f64::min)
    };
    (0..values.len()).map(tolerance_at).collect()
}

fn describe(values: &[f64]) -> String {
    // A value that came from an `f32` prints as one, without spurious digits.
    let show = |&value: &f64| {
        let single = value as f32;
        if f64::from(single) == value { single.to_string() } else { value.to_string() }
    };
    match values {
        [] => "it is empty".into(),
        [first, .., last] if values.len() > MAX_LISTED_VALUES => {
            format!("it runs from {} to {}", show(first), show(last))
        }
        _ => format!("it has: {}", values.iter().map(show).collect::<Vec<_>>().join(", ")),
    }
}
