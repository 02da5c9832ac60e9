//! Finds the latitude and longitude of each point of a grid.

use super::dimension::Dimension;
use crate::Result;
use crate::dataset::catalog::FileVariable;
use crate::dataset::cf::{auxiliary_coordinates, direction};
use crate::decode::dense_strides;
use crate::layout::Variable;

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
        let has_standard_name = variable.text("standard_name") == Some(self.name());
        variable.dtype.is_some() && (is_in_degrees || has_standard_name)
    }

    /// Reads the coordinate of `grid`, which is some dimensions of the frames of `file`. Where the
    /// coordinate has a step dimension, as in WRF, its first step is taken.
    pub(super) fn read(self, file: &FileVariable, grid: &[Dimension]) -> Result<GridAngles> {
        let index = self.find(file, grid).ok_or_else(|| {
            let names: Vec<&str> = grid.iter().map(Dimension::name).collect();
            file.mismatch(format!(
                "the grid ({}) of {} has no {}",
                names.join(", "),
                file.variable_name(),
                self.name()
            ))
        })?;
        let coordinate = &file.header().variables[index];
        let stored_strides = dense_strides(&coordinate.shape(), 1);

        let mut elements = vec![0];
        let mut strides = vec![0; grid.len()];
        for (position, dimension) in grid.iter().enumerate().rev() {
            let mut own_dimensions = coordinate.dimensions.iter();
            let Some(axis) = own_dimensions.position(|own| own.name == dimension.name()) else {
                continue;
            };
            strides[position] = elements.len();
            let stride = stored_strides[axis] as usize;
            let at_index = |index| elements.iter().map(move |element| index * stride + element);
            elements = dimension.indices().flat_map(at_index).collect();
        }

        let values = file.scanned.coordinate(index)?;
        let is_in_radians = coordinate.text("units").is_some_and(|units| units.starts_with("rad"));
        let to_radians = |value: f64| if is_in_radians { value } else { value.to_radians() };
        let radians = elements.into_iter().map(|element| to_radians(values[element])).collect();
        Ok(GridAngles { radians, strides })
    }

    /// Prefers the variable's own coordinates to other variables of the file.
    pub(super) fn find(self, file: &FileVariable, grid: &[Dimension]) -> Option<usize> {
        let header = file.header();
        let variable = file.variable();
        let step_axis = file.stepping().step_axis;
        let lies_on_grid = |coordinate: &Variable| {
            coordinate.dimensions.iter().all(|dimension| {
                let axis = variable.dimensions.iter().position(|own| own == dimension);
                let is_of_grid = grid.iter().any(|own| own.name() == dimension.name);
                axis.is_some() && dimension.len > 0 && (is_of_grid || axis == step_axis)
            })
        };
        let of_dimensions =
            variable.dimensions.iter().filter_map(|own| header.coordinate(variable, own));
        let own_coordinates = of_dimensions.chain(auxiliary_coordinates(header, variable));
        // A scalar that nothing links to the variable may be a projection's origin.
        let others = (0..header.variables.len())
            .filter(|&index| !header.variables[index].dimensions.is_empty());
        own_coordinates.chain(others).find(|&index| {
            let coordinate = &header.variables[index];
            self.is_held_by(coordinate) && lies_on_grid(coordinate)
        })
    }
}
