//! The public view of a frame's dimensions and their coordinates.

use std::fmt;
use std::sync::Arc;

use crate::Result;
use crate::dataset::catalog::{FileVariable, FrameAxis};
use crate::dataset::cf::{Attributes, Direction, direction, micros_per_lead_unit};
use crate::dataset::statistics::LevelDimension;
use crate::layout::{Indices, Slice, Variable};

/// One dimension of a frame, after the channel's selection.
#[derive(Clone)]
pub struct Dimension {
    file: FileVariable,
    /// The position among the variable's dimensions.
    axis: usize,
    indices: Indices,
}

#[expect(clippy::len_without_is_empty, reason = "a dimension has a length, and is no container")]
impl Dimension {
    pub(super) fn new(file: &FileVariable, frame_axis: FrameAxis, indices: &Indices) -> Self {
        let indices = file.stored_indices(frame_axis, indices);
        Self { file: file.clone(), axis: frame_axis.axis, indices }
    }

    /// All dimensions of a frame, given the selected indices of each.
    pub(super) fn of_frame(file: &FileVariable, region: &[Indices]) -> Vec<Self> {
        let axes = file.frame_axes().into_iter();
        axes.zip(region).map(|(axis, indices)| Self::new(file, axis, indices)).collect()
    }

    /// All points of one of a variable's dimensions, in the file's order.
    pub(super) fn whole(file: &FileVariable, axis: usize) -> Self {
        let indices = Slice::all(file.variable().dimensions[axis].len).into();
        Self { file: file.clone(), axis, indices }
    }

    /// The position among the variable's dimensions, and the index in the file of each point.
    pub(super) fn stored(&self) -> (usize, &Indices) {
        (self.axis, &self.indices)
    }

    /// This dimension before any selection or flip.
    pub(crate) fn unselected(&self) -> Self {
        Self::whole(&self.file, self.axis)
    }

    /// The dimension as statistics record it.
    pub(crate) fn as_levels(&self) -> Result<LevelDimension> {
        let values = self.coordinate()?.map(|coordinate| coordinate.values);
        Ok(LevelDimension {
            name: self.name().into(),
            indices: self.indices().collect(),
            values: values.filter(|values| values.iter().all(|value| value.is_finite())),
        })
    }

    /// The dimension's name in the file.
    pub fn name(&self) -> &str {
        &self.file.variable().dimensions[self.axis].name
    }

    /// The number of points that the frame has along this dimension.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// The index in the file of each point.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.indices.iter()
    }

    /// The variable named like the dimension, or else the only variable along it that the
    /// `coordinates` attribute names. If the scan did not keep its values, they are read from the file.
    pub fn coordinate(&self) -> Result<Option<Coordinate>> {
        let Some(index) = self.file.coordinate_index(self.axis) else { return Ok(None) };
        let all_values = self.file.scanned.coordinate(index)?;
        Ok(Some(Coordinate {
            variable: Arc::clone(&self.file.header().variables[index]),
            values: self.indices().map(|point| all_values[point]).collect(),
        }))
    }

    /// The direction, judged by the coordinate's attributes or else by the dimension's name.
    pub fn direction(&self) -> Option<Direction> {
        self.file
            .coordinate_index(self.axis)
            .and_then(|index| direction::from_attributes(&self.file.header().variables[index]))
            .or_else(|| direction::from_name(self.name()))
    }
}

impl fmt::Debug for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dimension({} {})", self.name(), self.len())
    }
}

/// The coordinate values of the points of a [`Dimension`].
#[derive(Clone)]
pub struct Coordinate {
    variable: Arc<Variable>,
    values: Vec<f64>,
}

impl Coordinate {
    /// The name of the coordinate variable.
    pub fn name(&self) -> &str {
        &self.variable.name
    }

    /// One value for each point of the frame, as the file gives it: longitudes jump where a region
    /// wraps around the grid.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The attributes of the coordinate variable.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(&self.variable)
    }

    /// A text attribute, such as `units`.
    pub fn text_attribute(&self, name: &str) -> Option<&str> {
        self.variable.text(name)
    }

    /// The length of the unit, if the values are durations.
    pub(crate) fn micros_per_lead_unit(&self) -> Option<i64> {
        micros_per_lead_unit(&self.variable)
    }

    /// Whether the values are degrees east, which wrap round.
    pub fn is_longitude(&self) -> bool {
        direction::is_longitude(&self.variable)
    }

    /// Whether the values are degrees north of the Earth's equator.
    pub(crate) fn is_latitude(&self) -> bool {
        direction::is_latitude(&self.variable)
    }

    /// Whether the values are degrees north of the Earth's equator, or of a rotated grid's equator.
    pub(super) fn is_grid_latitude(&self) -> bool {
        direction::is_grid_latitude(&self.variable)
    }
}

impl fmt::Debug for Coordinate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Coordinate({}, {:?})", self.name(), self.values)
    }
}
