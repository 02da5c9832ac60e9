//! Lays the weights of statistics and means out on the grids of channels.

use std::sync::Arc;

use super::areas::cell_areas;
use super::by_coordinate::indices_at;
use super::dimension::Dimension;
use super::geometry::Geometry;
use crate::dataset::catalog::{FileVariable, Scan, Series, whole_variable};
use crate::dataset::cf::{Direction, references};
use crate::dataset::statistics::Weights;
use crate::store::retry::with_reopening;
use crate::{DType, Error, Result};

/// A weight for each point of each channel's grid. Channels on the same grid share a table.
pub(crate) struct GridWeights {
    /// Each in the C order of its grid.
    pub tables: Vec<Vec<f64>>,
    /// By channel.
    pub table_of_channel: Vec<usize>,
}

/// The weights of one channel, on as few of its last dimensions as hold its grid and the weights' own.
pub(crate) struct WeightedGrid {
    /// How many dimensions come before the grid.
    pub level_ndim: usize,
    /// A dimension within the grid that is neither horizontal nor the weights' own, and has several points.
    pub inner_levels: Option<Dimension>,
    /// In the C order of the grid.
    pub weights: Vec<f64>,
}

impl WeightedGrid {
    /// `frame` has the dimensions of the channel's frames.
    pub fn new(
        series: &Series,
        channel: &str,
        mut frame: Vec<Dimension>,
        weights: &Weights,
    ) -> Result<Self> {
        let variable = match weights {
            Weights::Variable(name) => Some(name.clone()),
            Weights::Area => frame.first().and_then(|first| area_measure(series, first.file())),
        };
        let mut names: Vec<String> = Vec::new();
        if let Some(name) = variable {
            names.extend(series.variable(&name)?.dimensions().into_iter().map(Into::into));
        }
        let has_direction = |way| frame.iter().any(|own| own.direction() == Some(way));
        let mut is_grid_known = has_direction(Direction::X) && has_direction(Direction::Y);
        if !frame.is_empty() {
            let geometry = Geometry::of_grid(&frame);
            let coordinates = [geometry.latitude(), geometry.longitude()];
            is_grid_known |= coordinates.iter().all(Option::is_some);
            for coordinate in coordinates.iter().flatten() {
                names.extend(coordinate.dimensions().into_iter().map(Into::into));
            }
        }
        let is_weighted = |dimension: &Dimension| {
            matches!(dimension.direction(), Some(Direction::X | Direction::Y))
                || names.iter().any(|name| name == dimension.name())
        };
        let level_ndim = frame.iter().position(is_weighted).unwrap_or(0);
        let grid = frame.split_off(level_ndim);
        let weights = GridWeights::new(series, weights, &[(channel, &grid)])?.tables.remove(0);
        let is_level = |dimension: &Dimension| {
            let is_off_grid = is_grid_known || dimension.direction() == Some(Direction::Z);
            is_off_grid && !is_weighted(dimension) && dimension.len() > 1
        };
        Ok(Self { level_ndim, inner_levels: grid.into_iter().find(is_level), weights })
    }
}

/// Where the points of a grid find their weights in a flat list.
#[derive(PartialEq)]
struct GridLookup {
    /// The list, unless it is the weighting variable's values.
    areas: Option<Vec<f64>>,
    /// For each point of each dimension, how far it moves through the list.
    offsets: Vec<Vec<usize>>,
}

impl GridWeights {
    /// `grids` has each channel's name, and the dimensions of its grid.
    pub fn new(series: &Series, weights: &Weights, grids: &[(&str, &[Dimension])]) -> Result<Self> {
        let variable = match weights {
            Weights::Area => None,
            Weights::Variable(name) => Some(WeightVariable::read(series, name)?),
        };
        let mut lookups: Vec<GridLookup> = Vec::new();
        let mut table_of_channel = Vec::new();
        for &(channel, grid) in grids {
            let lookup = match &variable {
                // A single value, such as that of `co2(time)`, stands for the whole grid.
                _ if grid.is_empty() => GridLookup { areas: Some(vec![1.0]), offsets: Vec::new() },
                Some(variable) => variable.lookup(channel, grid)?,
                None => area_lookup(series, channel, grid)?,
            };
            let known = lookups.iter().position(|known| *known == lookup);
            table_of_channel.push(known.unwrap_or(lookups.len()));
            lookups.extend(known.is_none().then_some(lookup));
        }
        let values = variable.map(|variable| variable.values).unwrap_or_default();
        let tables = lookups.iter().map(|lookup| lookup.table(&values)).collect();
        Ok(Self { tables, table_of_channel })
    }
}

impl GridLookup {
    fn table(&self, variable_values: &[f64]) -> Vec<f64> {
        let list = self.areas.as_deref().unwrap_or(variable_values);
        let mut positions = vec![0];
        for offsets in &self.offsets {
            let within = |&outer: &usize| offsets.iter().map(move |offset| outer + offset);
            positions = positions.iter().flat_map(within).collect();
        }
        positions.into_iter().map(|position| list[position]).collect()
    }
}

/// The name in the series of the variable that `cell_measures` names for the area. That of the file's own group
/// and joined series comes first.
fn area_measure(series: &Series, file: &FileVariable) -> Option<String> {
    let measures = references::lists(file.variable().text("cell_measures")?);
    let name = *measures.iter().find(|(key, _)| *key == "area")?.1.first()?;
    let header = file.header();
    let near = header.find_near(file.variable(), name);
    let name = near.map_or(name, |index| &header.variables[index].name);
    let has_file = |scan: &&Scan| scan.files.iter().any(|own| Arc::ptr_eq(own, &file.scanned));
    let full_names = series.scans.iter().filter(has_file).map(|scan| scan.full_name(name));
    full_names.chain([name.into()]).find(|name| series.find(name).is_ok())
}

/// The areas of the variable that `cell_measures` names, if the series has it, or else those of the grid.
fn area_lookup(series: &Series, channel: &str, grid: &[Dimension]) -> Result<GridLookup> {
    let refuse = |problem: &str| {
        Error::InvalidArgument(format!(
            "{channel} cannot be weighted by area: {problem}; name a variable that holds the areas \
             of its cells, such as areacella"
        ))
    };
    if grid.iter().any(|dimension| dimension.stations().is_some()) {
        return Err(refuse("its points are stations"));
    }
    if let Some(name) = area_measure(series, grid[0].file()) {
        let variable = WeightVariable::read(series, &name)?;
        let lookup = variable.lookup(channel, grid)?;
        return Ok(GridLookup { areas: Some(variable.values), ..lookup });
    }
    let areas = cell_areas(grid)?.map_err(|problem| refuse(&problem))?;
    let mut offsets: Vec<_> = grid.iter().map(|dimension| vec![0; dimension.len()]).collect();
    let mut stride = 1;
    for name in areas.dimensions.iter().rev() {
        let axis = grid.iter().position(|dimension| dimension.name() == name);
        let axis = axis.ok_or_else(|| refuse(&format!("its grid has no dimension {name}")))?;
        offsets[axis] = (0..grid[axis].len()).map(|index| index * stride).collect();
        stride *= grid[axis].len();
    }
    Ok(GridLookup { areas: Some(areas.values), offsets })
}

/// A variable that holds weights, as its first file has it.
struct WeightVariable {
    file: FileVariable,
    /// Finite, and not negative.
    values: Vec<f64>,
}

impl WeightVariable {
    fn read(series: &Series, name: &str) -> Result<Self> {
        let variable = series.find(name)?;
        let file = variable.files[0].clone();
        let valid_range = variable.scan.options.valid_range;
        let read = || {
            whole_variable::read_as(&file.scanned.reopen()?, file.index, DType::F64, valid_range)
        };
        let mut values: Vec<f64> = bytemuck::pod_collect_to_vec(&with_reopening(read)?);
        values.iter_mut().filter(|value| value.is_nan()).for_each(|missing| *missing = 0.0);
        if let Some(value) = values.iter().find(|value| **value < 0.0 || value.is_infinite()) {
            return Err(file.mismatch(format!("{name} holds {value}, which is no weight")));
        }
        if !values.iter().any(|&value| value > 0.0) {
            return Err(file.mismatch(format!("{name} holds no weight above 0")));
        }
        Ok(Self { file, values })
    }

    /// Dimensions are matched by name. The variable may lack some of the grid's, and of its steps only
    /// the first is used.
    fn lookup(&self, channel: &str, grid: &[Dimension]) -> Result<GridLookup> {
        let name = self.file.variable_name();
        let refuse = |problem: String| {
            self.file.mismatch(format!("{channel} cannot be weighted by {name}: {problem}"))
        };
        if grid.iter().any(|dimension| dimension.stations().is_some()) {
            return Err(refuse("its points are stations, which have no weights".into()));
        }
        let mut offsets: Vec<_> = grid.iter().map(|dimension| vec![0; dimension.len()]).collect();
        let mut stride = self.values.len();
        let mut is_on_grid = false;
        for (axis, stored) in self.file.variable().dimensions.iter().enumerate() {
            stride /= stored.len;
            let Some(grid_axis) = grid.iter().position(|known| known.name() == stored.name) else {
                if stored.len == 1 || self.file.stepping().step_axis == Some(axis) {
                    continue;
                }
                return Err(refuse(format!("its grid has no dimension {}", stored.name)));
            };
            let own = Dimension::whole(&self.file, axis);
            let indices = matching_indices(&own, &grid[grid_axis])?;
            let indices =
                indices.map_err(|problem| refuse(format!("{} {problem}", stored.name)))?;
            offsets[grid_axis] = indices.iter().map(|index| index * stride).collect();
            is_on_grid = true;
        }
        if !is_on_grid {
            return Err(refuse("they have no dimension of the grid in common".into()));
        }
        Ok(GridLookup { areas: None, offsets })
    }
}

/// The index in `whole` of each point of `selected`: by coordinate if both have one, so that the files
/// may run opposite ways. The inner error is the rest of a sentence about `whole`.
fn matching_indices(whole: &Dimension, selected: &Dimension) -> Result<Result<Vec<usize>, String>> {
    let indices: Vec<usize> = selected.indices().collect();
    if let Some((all, wanted)) = whole.coordinate()?.zip(selected.coordinate()?) {
        let mut points = indices.iter().zip(wanted.values());
        let is_same_axis = points.all(|(&index, value)| all.values().get(index) == Some(value));
        return Ok(if is_same_axis { Ok(indices) } else { indices_at(&all, wanted.values()) });
    }
    let expected = selected.unselected().len();
    Ok(match whole.len() {
        len if len == expected => Ok(indices),
        len => Err(format!("has {len} points, but the channel's has {expected}")),
    })
}
