//! Lists the places that a crop can have, and draws one for each sample.

use super::axis::{GridAxis, MatchedAxes};
use crate::frames::errors::in_stack;
use crate::frames::order::random::draw_below;
use crate::{Dimension, Error, Result};

/// The gather kernel counts the points of a row in 32 bits.
const MAX_AXIS_LEN: usize = i32::MAX as usize;

/// The grid of one stack, before it is cropped.
pub(crate) struct StackGrid<'a> {
    pub stack_name: &'a str,
    pub dimensions: &'a [Dimension],
}

/// The crops of all stacks.
#[derive(Default)]
pub(crate) struct Crops {
    seed: u64,
    dimensions: Vec<CroppedDimension>,
}

/// One dimension that the caller crops.
struct CroppedDimension {
    /// The number of places that the crop can have.
    place_count: usize,
    /// By stack. `None` for a stack whose grid has no such axis.
    stacks: Vec<Option<AxisCrop>>,
}

/// How one stack is cropped along one dimension.
struct AxisCrop {
    /// The dimension's position in the stack's grid.
    axis: usize,
    len: usize,
    /// The first point of the crop, for each of its places.
    origins: Vec<usize>,
}

impl Crops {
    /// Each of `sizes` is a dimension and its number of points, in the first grid that has it.
    pub fn new(sizes: &[(String, usize)], grids: &[StackGrid<'_>], seed: u64) -> Result<Self> {
        let mut dimensions: Vec<CroppedDimension> = Vec::new();
        for (name, len) in sizes {
            let cropped = CroppedDimension::new(name, *len, grids)?;
            let shares_an_axis = |other: &CroppedDimension| {
                let mut pairs = cropped.stacks.iter().zip(&other.stacks);
                pairs.any(|pair| matches!(pair, (Some(a), Some(b)) if a.axis == b.axis))
            };
            if dimensions.iter().any(shares_an_axis) {
                let fault =
                    format!("{name} is cropped twice: give the crop in one grid's dimensions");
                return Err(Error::InvalidArgument(fault));
            }
            dimensions.push(cropped);
        }
        Ok(Self { seed, dimensions })
    }

    /// The length of a stack's crop along an axis of its grid, or `None` if that axis is whole.
    pub fn len_along(&self, stack: usize, axis: usize) -> Option<usize> {
        self.of_stack(stack).find(|(_, crop)| crop.axis == axis).map(|(_, crop)| crop.len)
    }

    /// The first point of a window's crop along each axis of a stack's grid, which has at most two.
    pub fn origin(&self, stack: usize, epoch: u64, window: usize) -> [usize; 2] {
        let mut origin = [0; 2];
        for (number, crop) in self.of_stack(stack) {
            let numbers = [self.seed, epoch, window as u64, number as u64];
            origin[crop.axis] =
                crop.origins[draw_below(self.dimensions[number].place_count, numbers)];
        }
        origin
    }

    /// The stack's crops, each with the number of its dimension.
    fn of_stack(&self, stack: usize) -> impl Iterator<Item = (usize, &AxisCrop)> {
        let crops = self.dimensions.iter().map(move |dimension| dimension.stacks[stack].as_ref());
        crops.enumerate().filter_map(|(number, crop)| Some((number, crop?)))
    }
}

impl CroppedDimension {
    fn new(name: &str, len: usize, grids: &[StackGrid<'_>]) -> Result<Self> {
        let named_axis =
            |grid: &StackGrid<'_>| grid.dimensions.iter().position(|own| own.name() == name);
        let found = grids.iter().find_map(|grid| Some((grid, named_axis(grid)?)));
        let (reference_grid, reference_axis) =
            found.ok_or_else(|| no_such_dimension(name, grids))?;
        let reference = &reference_grid.dimensions[reference_axis];
        if len == 0 || len > reference.len() || reference.len() > MAX_AXIS_LEN {
            let fault = format!("{name} has {} points, so no crop can have {len}", reference.len());
            return Err(in_stack(reference_grid.stack_name, Error::InvalidArgument(fault)));
        }
        let is_global = GridAxis::by_coordinate(reference)?.is_some_and(|axis| axis.is_global());
        let origin_count = if is_global { reference.len() } else { reference.len() - len + 1 };

        let mut is_possible = vec![true; origin_count];
        let mut stacks = Vec::new();
        for grid in grids {
            let axis = matching_axis(grid.dimensions, reference_grid.dimensions, reference_axis);
            let crop = axis.map(|axis| {
                AxisCrop::matching(reference, len, grid.dimensions, axis, &mut is_possible)
            });
            stacks.push(crop.transpose().map_err(|error| in_stack(grid.stack_name, error))?);
        }
        for crop in stacks.iter_mut().flatten() {
            let mut is_possible = is_possible.iter();
            crop.origins.retain(|_| is_possible.next() == Some(&true));
        }
        let place_count = is_possible.iter().filter(|&&is_possible| is_possible).count();
        Ok(Self { place_count, stacks })
    }
}

impl AxisCrop {
    /// The crop of `grid` that covers `len` points of `reference`, with an origin for each origin there.
    /// The origins that `grid` cannot match are taken out of `is_possible`.
    fn matching(
        reference: &Dimension,
        len: usize,
        grid: &[Dimension],
        axis: usize,
        is_possible: &mut [bool],
    ) -> Result<Self> {
        let dimension = &grid[axis];
        let [reference_axis, other_axis] = GridAxis::pair(reference, dimension)?;
        let crop = format!("a crop of {len} points of {}", reference.name());
        let matched = MatchedAxes::new(&reference_axis, len, &other_axis).map_err(|fault| {
            Error::InvalidArgument(format!("{crop} {fault} of {}", dimension.name()))
        })?;
        let mut origins = Vec::new();
        for (origin, is_possible) in is_possible.iter_mut().enumerate() {
            let other_origin = matched.origin(origin);
            *is_possible &= other_origin.is_some();
            origins.push(other_origin.unwrap_or(0));
        }
        if !is_possible.contains(&true) {
            let fault = format!("no place for {crop} lies within its own {}", dimension.name());
            return Err(Error::InvalidArgument(fault));
        }
        Ok(Self { axis, len: matched.len, origins })
    }
}

/// The axis of `grid` that runs as one of `reference_grid` does: by its name, its direction or its position.
fn matching_axis(grid: &[Dimension], reference_grid: &[Dimension], axis: usize) -> Option<usize> {
    let reference = &reference_grid[axis];
    let direction = reference.direction();
    let by_name = grid.iter().position(|own| own.name() == reference.name());
    let by_direction =
        || grid.iter().position(|own| direction.is_some() && own.direction() == direction);
    let may_run_alike = |own: &Dimension| direction.is_none() || own.direction().is_none();
    let by_position =
        || (grid.len() == reference_grid.len() && may_run_alike(&grid[axis])).then_some(axis);
    by_name.or_else(by_direction).or_else(by_position)
}

fn no_such_dimension(name: &str, grids: &[StackGrid<'_>]) -> Error {
    let mut known: Vec<&str> = Vec::new();
    for dimension in grids.iter().flat_map(|grid| grid.dimensions) {
        if !known.contains(&dimension.name()) {
            known.push(dimension.name());
        }
    }
    Error::InvalidArgument(format!(
        "no grid has a dimension {name:?} to crop; the grids have: {}",
        known.join(", ")
    ))
}
