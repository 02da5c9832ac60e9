//! Compares the values of two copies of a 1-D coordinate.

pub(crate) enum Difference {
    Reversed,
    /// The first position at which the values differ.
    At(usize),
}

/// How two coordinates of the same length differ, beyond a thousandth of a cell and the rounding
/// of `f32`.
pub(crate) fn find_difference(values: &[f64], expected: &[f64]) -> Option<Difference> {
    const EPSILON: f64 = f32::EPSILON as f64;
    let largest = expected.iter().fold(0f64, |largest, value| largest.max(value.abs()));
    let differs = |(position, &value): (usize, &f64)| {
        let target = expected[position];
        let distance_to =
            |neighbour: Option<usize>| Some((expected.get(neighbour?)? - target).abs());
        let to_previous = distance_to(position.checked_sub(1));
        let to_next = distance_to(Some(position + 1)).or(to_previous).unwrap_or(0.0);
        let cell = to_next.min(to_previous.unwrap_or(to_next));
        // A value near zero that was computed from the axis's end has the rounding error of that end.
        let inherited_error = (EPSILON * largest).min(to_next / 1000.0);
        let tolerance = (cell / 1000.0).max(inherited_error).max(EPSILON * target.abs());
        let is_close = (value - target).abs() <= tolerance && tolerance.is_finite();
        !(is_close || value == target || (value.is_nan() && target.is_nan()))
    };
    let position = values.iter().enumerate().position(differs)?;
    let is_reversed = !values.iter().rev().enumerate().any(differs);
    Some(if is_reversed { Difference::Reversed } else { Difference::At(position) })
}

/// Whether flipping `values` would make them run as `expected` do, on the same grid or on another.
///
/// The two ends alone do not tell: longitudes may jump at the date line.
pub(crate) fn run_opposite_ways(values: &[f64], expected: &[f64]) -> bool {
    let ascends = |values: &[f64]| values.len() > 1 && values.is_sorted_by(|a, b| a < b);
    let descends = |values: &[f64]| values.len() > 1 && values.is_sorted_by(|a, b| a > b);
    (ascends(values) && descends(expected))
        || (descends(values) && ascends(expected))
        || (values.len() == expected.len()
            && matches!(find_difference(values, expected), Some(Difference::Reversed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_at_the_date_line_is_no_reversal() {
        let wrapped = [0.0, 90.0, -180.0, -90.0];
        assert!(!run_opposite_ways(&wrapped, &[0.0, 90.0, 180.0, 270.0]));
        assert!(run_opposite_ways(&wrapped, &[-90.0, -180.0, 90.0, 0.0]));
        assert!(run_opposite_ways(&[2.5, 1.5], &[1.0, 2.0]) && !run_opposite_ways(&[1.0], &[2.0]));
    }

    #[test]
    fn only_rounding_and_a_thousandth_of_a_cell_are_forgiven() {
        let exact: Vec<f64> = (0..1801).map(|at| -90.0 + 0.1 * f64::from(at)).collect();
        let rounded: Vec<f64> = exact.iter().map(|&value| f64::from(value as f32)).collect();
        let computed: Vec<f64> =
            (0..1801u16).map(|at| f64::from(-90.0 + 0.1 * f32::from(at))).collect();
        assert!(
            find_difference(&rounded, &exact).is_none()
                && find_difference(&exact, &rounded).is_none()
        );
        assert!(find_difference(&computed[..1200], &exact[..1200]).is_none());

        assert!(find_difference(&[0.0, 1.0009, 11.009], &[0.0, 1.0, 11.0]).is_none());
        let beside_a_small_cell = find_difference(&[0.0, 1.002, 11.0], &[0.0, 1.0, 11.0]);
        assert!(matches!(beside_a_small_cell, Some(Difference::At(1))));

        let pascals = find_difference(&[1e5, 1.0, 0.02, 0.01], &[1e5, 1.0, 0.02, 0.015]);
        assert!(matches!(pascals, Some(Difference::At(3))));
        assert!(matches!(find_difference(&[0.0, 1.0], &[0.0, f64::NAN]), Some(Difference::At(1))));
        assert!(matches!(find_difference(&[2.0, 1.0], &[1.0, 2.0]), Some(Difference::Reversed)));
    }
}
