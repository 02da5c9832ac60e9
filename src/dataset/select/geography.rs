//! Finds the latitude and longitude of each point of a grid.

use std::cmp::Reverse;
use std::sync::Arc;

use super::dimension::Dimension;
use crate::Result;
use crate::dataset::catalog::{FileVariable, whole_variable};
use crate::dataset::cf::{auxiliary_coordinates, direction};
use crate::decode::dense_strides;
use crate::layout::{Slice, Variable};
use crate::store::retry::with_reopening;

/// One of the two geographic coordinates.
#[derive(Clone, Copy)]
pub(crate) enum Geographic {
    Latitude,
    Longitude,
}

/// A geographic coordinate of a grid's points, as a dense array.
pub(crate) struct GridAngles {
    pub radians: Vec<f64>,
    /// For each dimension of the grid. It is 0 where the coordinate does not vary.
    pub strides: Vec<usize>,
}

/// As [`GridAngles`], in any unit.
pub(super) struct GridValues {
    pub values: Vec<f64>,
    pub strides: Vec<usize>,
}

impl GridValues {
    /// The value at an index along each dimension of the grid.
    pub fn at(&self, indices: &[usize]) -> f64 {
        self.values
            [indices.iter().zip(&self.strides).map(|(index, stride)| index * stride).sum::<usize>()]
    }
}

impl Geographic {
    fn name(self) -> &'static str {
        match self {
            Self::Latitude => "latitude",
            Self::Longitude => "longitude",
        }
    }

    fn is_held_by(self, variable: &Variable) -> bool {
        let is_in_degrees = match self {
            Self::Latitude => direction::is_latitude(variable),
            Self::Longitude => direction::is_longitude(variable),
        };
        let standard_name = variable.text("standard_name").unwrap_or_default();
        // The axes of a rotated or a projected grid may be named like the Earth's.
        let is_of_other_grid =
            ["grid_", "projection_"].iter().any(|prefix| standard_name.starts_with(prefix));
        variable.dtype.is_some()
            && !is_of_other_grid
            && (is_in_degrees || standard_name == self.name())
    }

    /// Reads the coordinate of `grid`, which is some dimensions of the frames of `file`. Where the
    /// coordinate has a step dimension, as in WRF, its first step is taken.
    pub(super) fn read(self, file: &FileVariable, grid: &[Dimension]) -> Result<GridAngles> {
        let to_radians =
            |value: f64, is_in_radians| if is_in_radians { value } else { value.to_radians() };
        let GridValues { values, strides } = self.read_converted(file, grid, 0, to_radians)?;
        Ok(GridAngles { radians: values, strides })
    }

    /// As [`Self::read`], in degrees, and at an index of the file's step dimension.
    pub(super) fn degrees(
        self,
        file: &FileVariable,
        grid: &[Dimension],
        step_index: usize,
    ) -> Result<GridValues> {
        let to_degrees =
            |value: f64, is_in_radians| if is_in_radians { value.to_degrees() } else { value };
        self.read_converted(file, grid, step_index, to_degrees)
    }

    /// `convert` takes a value, and whether that is in radians.
    fn read_converted(
        self,
        file: &FileVariable,
        grid: &[Dimension],
        step_index: usize,
        convert: impl Fn(f64, bool) -> f64,
    ) -> Result<GridValues> {
        let of_mpas = self.find_in_mpas(file, grid);
        let index = self.find(file, grid).or(of_mpas).ok_or_else(|| {
            let names: Vec<&str> = grid.iter().map(Dimension::name).collect();
            file.mismatch(format!(
                "the grid ({}) of {} has no {}",
                names.join(", "),
                file.variable_name(),
                self.name()
            ))
        })?;
        let coordinate = &file.header().variables[index];
        let (values, shape) = read_one_step(file, index, step_index)?;
        let stored_strides = dense_strides(&shape, 1);

        let mut elements = vec![0];
        let mut strides = vec![0; grid.len()];
        for (position, dimension) in grid.iter().enumerate().rev() {
            let mut offsets = None;
            for (stored, indices) in dimension.stored() {
                let mut own_dimensions = coordinate.dimensions.iter();
                let Some(axis) = own_dimensions.position(|own| own.name == stored.name) else {
                    continue;
                };
                let offsets = offsets.get_or_insert_with(|| vec![0; dimension.len()]);
                for (offset, index) in offsets.iter_mut().zip(indices.iter()) {
                    *offset += index * stored_strides[axis] as usize;
                }
            }
            let Some(offsets) = offsets else { continue };
            strides[position] = elements.len();
            let at_offset = |offset| elements.iter().map(move |element| offset + element);
            elements = offsets.into_iter().flat_map(at_offset).collect();
        }

        let is_in_radians = coordinate
            .text("units")
            .map_or(of_mpas == Some(index), |units| units.starts_with("rad"));
        let converted = |element: usize| convert(values[element], is_in_radians);
        Ok(GridValues { values: elements.into_iter().map(converted).collect(), strides })
    }

    /// Prefers the variable's own coordinates to other variables of the file, and among its own the one
    /// with the most dimensions: the axes of a cubed sphere or a tripolar grid have only nominal degrees.
    pub(super) fn find(self, file: &FileVariable, grid: &[Dimension]) -> Option<usize> {
        let header = file.header();
        let variable = file.variable();
        let of_dimensions =
            variable.dimensions.iter().filter_map(|own| header.coordinate(variable, own));
        let own_coordinates = of_dimensions.chain(auxiliary_coordinates(header, variable));
        // A scalar that nothing links to the variable may be a projection's origin.
        let mut others = (0..header.variables.len())
            .filter(|&index| !header.variables[index].dimensions.is_empty());
        let fits = |&index: &usize| {
            let coordinate = &header.variables[index];
            self.is_held_by(coordinate) && lies_on_grid(coordinate, file, grid)
        };
        let most_dimensions = |&index: &usize| Reverse(header.variables[index].dimensions.len());
        own_coordinates.filter(fits).min_by_key(most_dimensions).or_else(|| others.find(fits))
    }

    /// MPAS marks its coordinates only by their names, such as `latCell`, and stores them in radians.
    fn find_in_mpas(self, file: &FileVariable, grid: &[Dimension]) -> Option<usize> {
        let header = file.header();
        let names = ["Cell", "Edge", "Vertex"].map(|place| format!("{}{place}", &self.name()[..3]));
        names.iter().filter_map(|name| header.find(name)).find(|&index| {
            let coordinate = &header.variables[index];
            coordinate.dimensions.len() == 1 && lies_on_grid(coordinate, file, grid)
        })
    }
}

/// Whether each dimension of a coordinate is one of `grid`, or the step dimension.
fn lies_on_grid(coordinate: &Variable, file: &FileVariable, grid: &[Dimension]) -> bool {
    coordinate.dimensions.iter().all(|dimension| {
        let axis = file.variable().dimensions.iter().position(|own| own == dimension);
        let is_of_grid =
            grid.iter().flat_map(Dimension::stored).any(|(own, _)| own.name == dimension.name);
        axis.is_some() && dimension.len > 0 && (is_of_grid || axis == file.stepping().step_axis)
    })
}

/// The values of a coordinate at one index of the step dimension if it has that, and their shape.
fn read_one_step(
    file: &FileVariable,
    index: usize,
    step_index: usize,
) -> Result<(Arc<[f64]>, Vec<usize>)> {
    let coordinate = &file.header().variables[index];
    let mut shape = coordinate.shape();
    let step_dimension = file.stepping().step_axis.map(|axis| &file.variable().dimensions[axis]);
    let step_axis = coordinate.dimensions.iter().position(|own| Some(own) == step_dimension);
    let Some(step_axis) = step_axis else { return Ok((file.scanned.coordinate(index)?, shape)) };
    shape[step_axis] = 1;
    let along = |(axis, &len): (usize, &usize)| {
        let start = if axis == step_axis { step_index } else { 0 };
        vec![(axis, Slice::new(start, len, 1).into())]
    };
    let axes: Vec<_> = shape.iter().enumerate().map(along).collect();
    let read = || whole_variable::read_points(&file.scanned.reopen()?, index, &axes, false);
    Ok((with_reopening(read)?.into(), shape))
}
