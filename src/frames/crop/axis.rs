//! Finds the points of one grid's axis that cover the same stretch as a crop of another's.

use crate::{Coordinate, Dimension, Error, Result};

/// Coordinates in `f32` are off by up to this much of a cell.
const ROUNDING_IN_CELLS: f64 = 0.02;
/// The cells of an even axis differ from their mean by at most this share. Gaussian latitudes are within it.
const MAX_UNEVENNESS: f64 = 0.1;

/// The positions of the points of one dimension of a grid.
#[derive(PartialEq)]
pub(super) struct GridAxis {
    /// Strictly ascending or descending. Longitudes do not jump.
    positions: Vec<f64>,
    is_longitude: bool,
}

impl GridAxis {
    /// Both axes on one scale: that of their coordinates if both say what they measure, and else that of
    /// their indices.
    pub fn pair(first: &Dimension, second: &Dimension) -> Result<[Self; 2]> {
        let coordinates = first.coordinate()?.zip(second.coordinate()?);
        let quantities =
            coordinates.as_ref().and_then(|(first, second)| quantity(first).zip(quantity(second)));
        if let Some((first_quantity, second_quantity)) = quantities {
            if first_quantity != second_quantity {
                return Err(Error::InvalidArgument(format!(
                    "{} is in {second_quantity}, but {} is in {first_quantity}, so their crops cannot be matched",
                    second.name(),
                    first.name()
                )));
            }
            if let Some(axes) = Self::by_coordinate(first)?.zip(Self::by_coordinate(second)?) {
                return Ok(axes.into());
            }
        }
        Ok([first, second].map(Self::by_index))
    }

    /// `None` unless there is a coordinate that runs one way.
    pub fn by_coordinate(dimension: &Dimension) -> Result<Option<Self>> {
        let Some(coordinate) = dimension.coordinate()? else { return Ok(None) };
        let mut positions = coordinate.values().to_vec();
        let is_longitude = coordinate.is_longitude();
        for point in (1..positions.len()).filter(|_| is_longitude) {
            positions[point] -= 360.0 * ((positions[point] - positions[point - 1]) / 360.0).round();
        }
        Ok(runs_one_way(&positions).then_some(Self { positions, is_longitude }))
    }

    /// The whole dimension is taken for even cells that span the interval from 0 to 1.
    fn by_index(dimension: &Dimension) -> Self {
        let middle_of_cell = |index: usize, len: usize| (index as f64 + 0.5) / len as f64;
        let stored_len = dimension.unselected().len();
        let mut positions: Vec<f64> =
            dimension.indices().map(|index| middle_of_cell(index, stored_len)).collect();
        if !runs_one_way(&positions) {
            positions =
                (0..dimension.len()).map(|point| middle_of_cell(point, dimension.len())).collect();
        }
        Self { positions, is_longitude: false }
    }

    fn len(&self) -> usize {
        self.positions.len()
    }

    /// The mean distance from one point to the next. It is negative if the axis descends.
    fn spacing(&self) -> f64 {
        match self.positions[..] {
            [first, .., last] => (last - first) / (self.len() - 1) as f64,
            _ => 1.0,
        }
    }

    fn is_even(&self) -> bool {
        self.positions
            .windows(2)
            .all(|pair| ((pair[1] - pair[0]) / self.spacing() - 1.0).abs() <= MAX_UNEVENNESS)
    }

    /// Whether the axis goes round the globe, so that its first point follows its last.
    pub fn is_global(&self) -> bool {
        let cell = self.spacing().abs();
        self.is_longitude && (cell * self.len() as f64 - 360.0).abs() < cell / 2.0
    }

    /// The position of a point, which may be fractional or lie beyond the last.
    fn position_of(&self, point: f64) -> f64 {
        let before = (point as usize).min(self.len() - 1);
        self.positions[before] + (point - before as f64) * self.cell_after(before)
    }

    /// The inverse of [`Self::position_of`]. A longitude is taken in the turn that is nearest to the axis.
    fn point_at(&self, mut position: f64) -> f64 {
        if self.is_longitude {
            let middle = self.positions[0].midpoint(self.positions[self.len() - 1]);
            position -= 360.0 * ((position - middle) / 360.0).round();
        }
        let spacing = self.spacing();
        let passed = self.positions.partition_point(|other| (position - other) * spacing >= 0.0);
        let before = passed.saturating_sub(1);
        before as f64 + (position - self.positions[before]) / self.cell_after(before)
    }

    fn cell_after(&self, point: usize) -> f64 {
        self.positions.get(point + 1).map_or(self.spacing(), |next| next - self.positions[point])
    }

    /// Whether this axis is `fine` with only every n-th point, rather than with n cells merged into one. For
    /// an odd n the two look alike, unless both axes start at the same point.
    fn is_thinned_from(&self, fine: &Self) -> bool {
        let as_whole = |number: f64| {
            Some(number.round()).filter(|whole| (whole - number).abs() < ROUNDING_IN_CELLS)
        };
        let ratio = as_whole((self.spacing() / fine.spacing()).abs());
        let first_point = as_whole(fine.point_at(self.positions[0]));
        ratio
            .zip(first_point)
            .is_some_and(|(ratio, first_point)| ratio % 2.0 == 0.0 || first_point == 0.0)
    }
}

fn runs_one_way(positions: &[f64]) -> bool {
    positions.len() > 1
        && (positions.is_sorted_by(|a, b| a < b) || positions.is_sorted_by(|a, b| a > b))
}

/// What a coordinate measures, if it says.
fn quantity(coordinate: &Coordinate) -> Option<&str> {
    match coordinate {
        _ if coordinate.is_longitude() => Some("degrees east"),
        _ if coordinate.is_latitude() => Some("degrees north"),
        _ => coordinate.text_attribute("units").filter(|units| !["", "1"].contains(units)),
    }
}

/// A crop of `reference`, and the crop of the same stretch on `other`.
pub(super) struct MatchedAxes<'a> {
    reference: &'a GridAxis,
    other: &'a GridAxis,
    /// The length of the crop on `other`.
    pub len: usize,
    /// The point of each crop that the two have in common, counted from its first: of `reference`, then of
    /// `other`. That is their middle, or their start where one axis is thinned from the other.
    common_points: [f64; 2],
    /// One cell of the finer axis, in cells of `other`.
    fine_cell: f64,
}

impl<'a> MatchedAxes<'a> {
    /// The error says why no crop of `other` matches.
    pub fn new(
        reference: &'a GridAxis,
        reference_len: usize,
        other: &'a GridAxis,
    ) -> Result<Self, &'static str> {
        if reference != other && !(reference.is_even() && other.is_even()) {
            return Err("has no fixed length among the unevenly spaced points");
        }
        let cells_per_reference_cell = (reference.spacing() / other.spacing()).abs();
        let fine_cell = cells_per_reference_cell.min(1.0);
        let exact_len = reference_len as f64 * cells_per_reference_cell;
        let len = exact_len.round() as usize;
        if len == 0 || (exact_len - len as f64).abs() > (0.5 + ROUNDING_IN_CELLS) * fine_cell {
            return Err("is no whole number of the cells");
        }
        let [reference_last, other_last] = [reference_len, len].map(|len| (len - 1) as f64);
        let common_points =
            if !reference.is_thinned_from(other) && !other.is_thinned_from(reference) {
                [reference_last / 2.0, other_last / 2.0]
            } else if reference.spacing() * other.spacing() > 0.0 {
                [0.0, 0.0]
            } else {
                [0.0, other_last]
            };
        Ok(Self { reference, other, len, common_points, fine_cell })
    }

    /// The first point of the crop on `other` that matches the reference's from `origin`. `None` if that crop
    /// would leave `other`, or start within one of its cells.
    pub fn origin(&self, origin: usize) -> Option<usize> {
        let [in_reference, in_other] = self.common_points;
        let position = self.reference.position_of(origin as f64 + in_reference);
        // The bias decides all ties at half a cell alike.
        let exact_origin =
            self.other.point_at(position) - in_other - ROUNDING_IN_CELLS * self.fine_cell;
        let other_origin = exact_origin.round();
        if (other_origin - exact_origin).abs() > self.fine_cell / 2.0 || self.len > self.other.len()
        {
            return None;
        }
        if self.other.is_global() {
            return Some(other_origin.rem_euclid(self.other.len() as f64) as usize);
        }
        let last_origin = (self.other.len() - self.len) as f64;
        (0.0..=last_origin).contains(&other_origin).then_some(other_origin as usize)
    }
}
