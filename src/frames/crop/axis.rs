//! Finds the points of one grid's axis that cover the same stretch as a crop of another's.

use crate::{Dimension, Result};

/// Coordinates in `f32` are off by up to this much of a cell.
const ROUNDING_IN_CELLS: f64 = 0.02;

/// The positions of the points of one dimension of a grid.
pub(super) struct GridAxis {
    /// Strictly ascending or descending. Longitudes do not jump.
    positions: Vec<f64>,
    is_longitude: bool,
}

impl GridAxis {
    /// The axis by its coordinate, if it has one that runs one way.
    pub fn by_coordinate(dimension: &Dimension) -> Result<Option<Self>> {
        let Some(coordinate) = dimension.coordinate()? else { return Ok(None) };
        let mut positions = coordinate.values().to_vec();
        let is_longitude = coordinate.is_longitude();
        for point in (1..positions.len()).filter(|_| is_longitude) {
            positions[point] -= 360.0 * ((positions[point] - positions[point - 1]) / 360.0).round();
        }
        let runs_one_way =
            positions.is_sorted_by(|a, b| a < b) || positions.is_sorted_by(|a, b| a > b);
        Ok((runs_one_way && positions.len() > 1).then_some(Self { positions, is_longitude }))
    }

    /// An axis of even cells that span the interval from 0 to 1.
    pub fn by_index(len: usize) -> Self {
        let positions = (0..len).map(|point| (point as f64 + 0.5) / len as f64).collect();
        Self { positions, is_longitude: false }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// The mean distance from one point to the next. It is negative if the axis descends.
    fn spacing(&self) -> f64 {
        match self.positions[..] {
            [first, .., last] => (last - first) / (self.len() - 1) as f64,
            _ => 1.0,
        }
    }

    /// Whether the axis goes round the globe, so that its first point follows its last.
    pub fn is_global(&self) -> bool {
        let cell = self.spacing().abs();
        self.is_longitude && (cell * self.len() as f64 - 360.0).abs() < cell / 2.0
    }

    /// The position of a point, which may be fractional or lie beyond the last.
    fn position_of(&self, point: f64) -> f64 {
        let before = (point as usize).min(self.len() - 1);
        let next = self.positions.get(before + 1);
        let cell = next.map_or(self.spacing(), |next| next - self.positions[before]);
        self.positions[before] + (point - before as f64) * cell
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
        let next = self.positions.get(before + 1);
        let cell = next.map_or(spacing, |next| next - self.positions[before]);
        before as f64 + (position - self.positions[before]) / cell
    }
}

/// A crop of `reference`, and the crop of the same stretch on `other`.
pub(super) struct MatchedAxes<'a> {
    reference: &'a GridAxis,
    reference_len: usize,
    other: &'a GridAxis,
    /// The length of the crop on `other`.
    pub len: usize,
    /// How far the two crops may be apart, in cells of `other`: half a cell of the finer axis.
    tolerance: f64,
}

impl<'a> MatchedAxes<'a> {
    /// `None` if no whole number of cells of `other` is as long as the crop.
    pub fn new(reference: &'a GridAxis, reference_len: usize, other: &'a GridAxis) -> Option<Self> {
        let cells_per_reference_cell = (reference.spacing() / other.spacing()).abs();
        let tolerance = (0.5 + ROUNDING_IN_CELLS) * cells_per_reference_cell.min(1.0);
        let exact_len = reference_len as f64 * cells_per_reference_cell;
        let len = exact_len.round() as usize;
        let is_whole = (exact_len - len as f64).abs() <= tolerance && len > 0;
        is_whole.then_some(Self { reference, reference_len, other, len, tolerance })
    }

    /// The first point on `other` of the crop that has the same middle as the reference's from `origin`.
    /// `None` if that crop would leave `other`, or start within one of its cells.
    pub fn origin(&self, origin: usize) -> Option<usize> {
        let middle = origin as f64 + (self.reference_len - 1) as f64 / 2.0;
        let other_middle = self.other.point_at(self.reference.position_of(middle));
        let exact_origin = other_middle - (self.len - 1) as f64 / 2.0;
        // Grids that share their points tie at half a cell. The bias decides all such ties alike.
        let other_origin = (exact_origin - ROUNDING_IN_CELLS / 2.0).round();
        if (other_origin - exact_origin).abs() > self.tolerance || self.len > self.other.len() {
            return None;
        }
        if self.other.is_global() {
            return Some(other_origin.rem_euclid(self.other.len() as f64) as usize);
        }
        let last_origin = (self.other.len() - self.len) as f64;
        (0.0..=last_origin).contains(&other_origin).then_some(other_origin as usize)
    }
}
