//! Checks that two channels lie on the same grid, so that they can be stacked.

use crate::{Dimension, Result, Station, StationCell};

/// Points may be this many cells apart, so that staggered grids count as the same.
const MAX_OFFSET_IN_CELLS: f64 = 0.75;

/// Says how `grid` differs from `reference`, if it does.
pub(super) fn grid_difference(
    grid: &[Dimension],
    reference: &[Dimension],
) -> Result<Option<String>> {
    for (dimension, expected) in grid.iter().zip(reference) {
        let name = dimension.name();
        let is_transposed =
            name != expected.name() && reference.iter().any(|other| other.name() == name);
        let directions = dimension.direction().zip(expected.direction());
        let has_other_direction = directions.is_some_and(|(actual, expected)| actual != expected);
        if dimension.len() != expected.len() || is_transposed || has_other_direction {
            let difference =
                format!("its grid is ({}), but ({})", describe(grid), describe(reference));
            return Ok(Some(difference));
        }
        if !stations_of(dimension).eq(stations_of(expected)) {
            return Ok(Some("its stations are not those".into()));
        }
        let axes = AxisPair::new(dimension, expected)?;
        if let Some(point) = axes.first_mismatch() {
            let (actual, expected) = (axes.actual[point], axes.expected[point]);
            return Ok(Some(format!("point {point} of {name} is at {actual}, but at {expected}")));
        }
    }
    Ok(None)
}

fn stations_of(dimension: &Dimension) -> impl Iterator<Item = &Station> {
    dimension.stations().into_iter().flatten().map(StationCell::station)
}

fn describe(grid: &[Dimension]) -> String {
    let sizes = grid.iter().map(|dimension| format!("{} {}", dimension.name(), dimension.len()));
    sizes.collect::<Vec<_>>().join(", ")
}

/// Where the points of two dimensions lie: their coordinates, or their indices unless both have one.
struct AxisPair {
    actual: Vec<f64>,
    expected: Vec<f64>,
    /// 360 for longitudes, and infinite for an axis that does not wrap round.
    period: f64,
}

impl AxisPair {
    fn new(actual: &Dimension, expected: &Dimension) -> Result<Self> {
        let indices =
            |dimension: &Dimension| dimension.indices().map(|index| index as f64).collect();
        Ok(match actual.coordinate()?.zip(expected.coordinate()?) {
            Some((actual, expected)) => Self {
                actual: actual.values().to_vec(),
                expected: expected.values().to_vec(),
                period: if actual.is_longitude() { 360.0 } else { f64::INFINITY },
            },
            None => {
                Self { actual: indices(actual), expected: indices(expected), period: f64::INFINITY }
            }
        })
    }

    /// The first point at which the two axes are most of a cell apart.
    fn first_mismatch(&self) -> Option<usize> {
        let cell_sizes = self.actual.windows(2).map(|pair| self.distance(pair[0], pair[1]));
        let tolerance = MAX_OFFSET_IN_CELLS * cell_sizes.reduce(f64::max)?;
        let mut points = self.actual.iter().zip(&self.expected);
        points.position(|(&actual, &expected)| self.distance(actual, expected) > tolerance)
    }

    fn distance(&self, a: f64, b: f64) -> f64 {
        let one_way = (a - b).abs() % self.period;
        one_way.min(self.period - one_way)
    }
}
