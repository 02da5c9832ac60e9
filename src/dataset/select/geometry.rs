//! Where a frame's points lie: the coordinates, bounds, grid mappings and formula terms that its file
//! links to it, cut to the frame's region and step.

use std::fmt;
use std::sync::Arc;

use super::channel::Channel;
use super::dimension::Dimension;
use super::geography::Geographic;
use super::labels::read_labels;
use super::region::{Region, resolve_region};
use crate::dataset::catalog::{FileVariable, VariableFiles, whole_variable};
use crate::dataset::cf::{Attributes, auxiliary_coordinates, references};
use crate::dataset::validate::consistency;
use crate::layout::{Indices, Slice, Variable};
use crate::store::retry::with_reopening;
use crate::{Error, Result};

/// The variables that say where the points of one frame lie, from the file of that frame.
///
/// Only [`GeometryVariable::values`] reads the file.
///
/// ```
/// use ncfeed::{Channel, Series};
///
/// let channel = Channel::new("T").select("lat", 0..2).flip("lat");
/// let geometry = Series::open("data/storm")?.geometry(&channel, 0)?;
/// let latitude = geometry.latitude().unwrap();
/// assert_eq!(latitude.dimensions(), ["lat"]);
/// assert_eq!(latitude.values()?[1], 12.0);
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Geometry {
    file: FileVariable,
    /// Of the frame.
    dimensions: Arc<[Dimension]>,
    /// Along the file's step dimension.
    step_index: usize,
    valid_range: bool,
}

impl Geometry {
    pub(super) fn new(
        file: &FileVariable,
        region: &Region,
        step_index: usize,
        valid_range: bool,
    ) -> Self {
        let dimensions = region.dimensions(file).into();
        Self { file: file.clone(), dimensions, step_index, valid_range }
    }

    /// The geometry of some dimensions of a frame, of which there is at least one, at their file's first step.
    pub(super) fn of_grid(grid: &[Dimension]) -> Self {
        Self {
            file: grid[0].file().clone(),
            dimensions: grid.into(),
            step_index: 0,
            valid_range: false,
        }
    }

    /// As in a load, the region is resolved in the first file.
    pub(in crate::dataset) fn of_step(
        variable: &VariableFiles<'_>,
        channel: &Channel,
        step: usize,
    ) -> Result<Self> {
        let options = &variable.scan.options;
        let steps = variable.unchecked_steps();
        let (file_number, index) = steps.locate(step).ok_or_else(|| {
            let name = channel.variable();
            Error::InvalidArgument(format!("there is no step {step}: {name} has {}", steps.len()))
        })?;
        if file_number > 0 {
            consistency::check(&steps.files, options)?;
        }
        let region = resolve_region(&steps.files[0], channel)?;
        Ok(Self::new(&steps.files[file_number], &region, index, options.valid_range))
    }

    /// The coordinates of the variable's dimensions, and then those that its `coordinates` attribute names.
    pub fn coordinates(&self) -> Vec<GeometryVariable> {
        let header = self.file.header();
        let variable = self.file.variable();
        let of_dimensions =
            variable.dimensions.iter().filter_map(|own| header.coordinate(variable, own));
        let mut indices = Vec::new();
        for index in of_dimensions.chain(auxiliary_coordinates(header, variable)) {
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        indices.into_iter().map(|index| self.at(index)).collect()
    }

    /// The latitude of the points, with one dimension on a regular grid and two on a curved one. It is
    /// one of [`Self::coordinates`], or else another latitude that has only the variable's dimensions.
    pub fn latitude(&self) -> Option<GeometryVariable> {
        Geographic::Latitude.find(&self.file, &self.dimensions).map(|index| self.at(index))
    }

    /// As [`Self::latitude`].
    pub fn longitude(&self) -> Option<GeometryVariable> {
        Geographic::Longitude.find(&self.file, &self.dimensions).map(|index| self.at(index))
    }

    /// The variables that `grid_mapping` names, whose attributes define a projection. Each comes with
    /// the names of the coordinates that it is for, if the attribute has the form `crs: x y`.
    pub fn grid_mappings(&self) -> Result<Vec<(GeometryVariable, Vec<String>)>> {
        let variable = self.file.variable();
        let resolve = |(name, coordinates): (&str, Vec<&str>)| {
            let mapping = self.named_by(variable, "grid_mapping", name)?;
            Ok((mapping, coordinates.into_iter().map(Into::into).collect()))
        };
        references::lists(variable.text("grid_mapping").unwrap_or_default())
            .into_iter()
            .map(resolve)
            .collect()
    }

    /// Any variable of the file, such as a mask, by the name that an attribute of the frame's variable
    /// would give it. A leading `/` starts from the root group.
    pub fn variable(&self, name: &str) -> Result<GeometryVariable> {
        let header = self.file.header();
        let index =
            header.find_near(self.file.variable(), name).ok_or_else(|| Error::UnknownVariable {
                path: self.file.path().into(),
                name: name.into(),
                known: header.variables.iter().map(|variable| variable.name.clone()).collect(),
            })?;
        Ok(self.at(index))
    }

    fn named_by(&self, user: &Variable, attribute: &str, name: &str) -> Result<GeometryVariable> {
        let index = self.file.header().find_near(user, name).ok_or_else(|| {
            self.file
                .mismatch(format!("{}:{attribute} names {name}, which the file lacks", user.name))
        })?;
        Ok(self.at(index))
    }

    fn at(&self, index: usize) -> GeometryVariable {
        let stored = &self.file.header().variables[index].dimensions;
        let frame_variable = self.file.variable();
        let mut unmatched: Vec<usize> = (0..stored.len()).collect();
        let mut take_match = |dimension: &crate::layout::Dimension| {
            let position = unmatched.iter().position(|&axis| stored[axis] == *dimension)?;
            Some(unmatched.remove(position))
        };
        let step_axis = self.file.stepping().step_axis;
        let step_axis = step_axis.and_then(|axis| take_match(&frame_variable.dimensions[axis]));
        let mut axes = Vec::new();
        for dimension in self.dimensions.iter() {
            let shared: Vec<_> = (dimension.stored())
                .filter_map(|(own, indices)| Some((take_match(own)?, indices.clone())))
                .collect();
            if !shared.is_empty() {
                axes.push(CutAxis { name: dimension.name().into(), stored: shared });
            }
        }
        axes.extend(unmatched.into_iter().map(|axis| CutAxis {
            name: stored[axis].name.clone(),
            stored: vec![(axis, Slice::all(stored[axis].len).into())],
        }));
        GeometryVariable { geometry: self.clone(), index, step_axis, axes }
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Geometry({} in {})", self.file.variable_name(), self.file.path().display())
    }
}

/// A variable of a [`Geometry`], cut to match the frame.
///
/// The dimensions that it shares with the frame come first, in the frame's order, with the frame's
/// selections and flips. Its other dimensions follow whole, such as the vertices of bounds. A step
/// dimension is dropped: the values are those of the frame's step. Where the frame has stations, they
/// replace the horizontal dimensions here too.
#[derive(Clone)]
pub struct GeometryVariable {
    geometry: Geometry,
    /// The position in the file's header.
    index: usize,
    step_axis: Option<usize>,
    axes: Vec<CutAxis>,
}

/// One dimension of the values of a [`GeometryVariable`].
#[derive(Clone)]
struct CutAxis {
    name: String,
    /// Each stored axis that it runs along, with the index of each point. Only stations have several.
    stored: Vec<(usize, Indices)>,
}

impl GeometryVariable {
    /// `name` or `group/name`, in its file.
    pub fn name(&self) -> &str {
        &self.variable().name
    }

    /// The attributes, such as `units`.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(self.variable())
    }

    /// The names of the dimensions of [`Self::values`].
    pub fn dimensions(&self) -> Vec<&str> {
        self.axes.iter().map(|axis| &*axis.name).collect()
    }

    /// The lengths of those dimensions.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.stored[0].1.len()).collect()
    }

    /// Reads the values from the file: unpacked, in C order, and with NaN for missing.
    pub fn values(&self) -> Result<Vec<f64>> {
        let Geometry { file, step_index, valid_range, .. } = &self.geometry;
        let step = self.step_axis.map(|axis| vec![(axis, Slice::new(*step_index, 1, 1).into())]);
        let axes: Vec<_> =
            step.into_iter().chain(self.axes.iter().map(|axis| axis.stored.clone())).collect();
        // As in `Dimension::coordinate`, a dimension's coordinate is not held to its valid range.
        let valid_range = *valid_range && !self.variable().is_coordinate();
        with_reopening(|| {
            whole_variable::read_points(&file.scanned.reopen()?, self.index, &axes, valid_range)
        })
    }

    /// Whether the variable has the step dimension, so that other steps may have other values.
    pub fn has_steps(&self) -> bool {
        self.step_axis.is_some()
    }

    /// Reads the text of each point, if this is a text variable along one dimension, such as names of places.
    pub fn labels(&self) -> Result<Option<Vec<String>>> {
        let variable = self.variable();
        let has_one_dimension = variable.dimensions.len() == 1 + usize::from(variable.is_chars);
        let Some([(0, indices)]) = self.axes.first().map(|axis| &axis.stored[..]) else {
            return Ok(None);
        };
        if variable.dtype.is_some() || !has_one_dimension || self.has_steps() {
            return Ok(None);
        }
        let labels = read_labels(&self.geometry.file, self.index)?;
        Ok(Some(indices.iter().map(|point| labels[point].clone()).collect()))
    }

    /// The cells' bounds, which `bounds` or `climatology` names, if the file has them. The vertices are
    /// the last dimension, and keep the file's order under a flip.
    pub fn bounds(&self) -> Option<Self> {
        let variable = self.variable();
        let name = variable.text("bounds").or_else(|| variable.text("climatology"))?;
        Some(self.geometry.at(self.geometry.file.header().find_near(variable, name)?))
    }

    /// Each term of a parametric vertical coordinate with its variable, in the order of `formula_terms`.
    /// The coordinate's `standard_name` names the formula.
    pub fn formula_terms(&self) -> Result<Vec<(String, Self)>> {
        let variable = self.variable();
        let text = variable.text("formula_terms").unwrap_or_default();
        let resolve = |(term, names): (&str, Vec<&str>)| match names[..] {
            [name] => Ok((term.into(), self.geometry.named_by(variable, "formula_terms", name)?)),
            _ => Err(self.geometry.file.mismatch(format!(
                "{}:formula_terms is {text:?}, and not a list of \"term: variable\"",
                variable.name
            ))),
        };
        references::lists(text).into_iter().map(resolve).collect()
    }

    pub(in crate::dataset) fn variable(&self) -> &Arc<Variable> {
        &self.geometry.file.header().variables[self.index]
    }
}

impl fmt::Debug for GeometryVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GeometryVariable({} {:?})", self.name(), self.shape())
    }
}
