//! Lays the weights of statistics out on the grids of channels.

use super::by_coordinate::indices_at;
use super::dimension::{Coordinate, Dimension};
use crate::dataset::catalog::{FileVariable, Series, whole_variable};
use crate::dataset::statistics::Weights;
use crate::store::retry::with_reopening;
use crate::{DType, Error, Result};

/// Latitudes are evenly spaced if their spacings differ by less than this many degrees, which is the
/// rounding of `f32`.
const SPACING_TOLERANCE: f64 = 4.0 * 90.0 * f32::EPSILON as f64;

/// A weight for each point of each channel's grid. Channels on the same grid share a table.
pub(crate) struct GridWeights {
    /// Each in the C order of its grid.
    pub tables: Vec<Vec<f64>>,
    /// By channel.
    pub table_of_channel: Vec<usize>,
}

/// Where the points of a grid find their weights in a flat list.
#[derive(PartialEq)]
struct GridLookup {
    /// The list, unless it is the weighting variable's values.
    latitude_weights: Option<Vec<f64>>,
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
                _ if grid.is_empty() => {
                    GridLookup { latitude_weights: Some(vec![1.0]), offsets: Vec::new() }
                }
                Some(variable) => variable.lookup(channel, grid)?,
                None => area_lookup(channel, grid)?,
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
        let list = self.latitude_weights.as_deref().unwrap_or(variable_values);
        let mut positions = vec![0];
        for offsets in &self.offsets {
            let within = |&outer: &usize| offsets.iter().map(move |offset| outer + offset);
            positions = positions.iter().flat_map(within).collect();
        }
        positions.into_iter().map(|position| list[position]).collect()
    }
}

fn area_lookup(channel: &str, grid: &[Dimension]) -> Result<GridLookup> {
    let refuse = |problem: &str| {
        Error::InvalidArgument(format!(
            "{channel} cannot be weighted by area: {problem}; name a variable that holds the areas \
             of its cells, such as areacella"
        ))
    };
    for (axis, dimension) in grid.iter().enumerate() {
        // The widths come from all the file's latitudes, so that they do not depend on the region.
        let Some(latitudes) =
            dimension.unselected().coordinate()?.filter(Coordinate::is_grid_latitude)
        else {
            continue;
        };
        let weights = latitude_weights(latitudes.values()).ok_or_else(|| {
            refuse(&format!("{} is not in order, from -90 to 90 degrees", latitudes.name()))
        })?;
        let mut weights: Vec<f64> = dimension.indices().map(|index| weights[index]).collect();
        if weights.iter().all(|&weight| weight == 0.0) {
            // The region is no more than the poles.
            weights.fill(1.0);
        }
        let mut offsets: Vec<_> = grid.iter().map(|other| vec![0; other.len()]).collect();
        offsets[axis] = (0..dimension.len()).collect();
        return Ok(GridLookup { latitude_weights: Some(weights), offsets });
    }
    let names: Vec<&str> = grid.iter().map(Dimension::name).collect();
    Err(refuse(&format!("its grid ({}) has no latitude coordinate", names.join(", "))))
}

/// The cosine of each latitude. Unless the spacing is even, it is multiplied by the width of the cell,
/// whose edges lie halfway to its neighbours. `None` if these are not the latitudes of rows.
fn latitude_weights(latitudes: &[f64]) -> Option<Vec<f64>> {
    let spacings: Vec<f64> = latitudes.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let is_in_order = spacings.iter().all(|spacing| spacing * spacings[0] > 0.0);
    let is_in_range = latitudes.iter().all(|latitude| latitude.abs() <= 90.0 + SPACING_TOLERANCE);
    let is_even = spacings.iter().all(|spacing| (spacing - spacings[0]).abs() < SPACING_TOLERANCE);
    let weight = |(row, latitude): (usize, &f64)| {
        let cosine = if latitude.abs() < 90.0 { latitude.to_radians().cos() } else { 0.0 };
        if is_even {
            return cosine;
        }
        let before = spacings[row.saturating_sub(1)];
        let after = spacings[row.min(spacings.len() - 1)];
        cosine * before.midpoint(after).abs()
    };
    (is_in_order && is_in_range).then(|| latitudes.iter().enumerate().map(weight).collect())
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
        Ok(GridLookup { latitude_weights: None, offsets })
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
