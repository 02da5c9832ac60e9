//! The public view of a frame's dimensions and their coordinates.

use std::fmt;
use std::sync::Arc;

use super::labels::{read_labels, text_coordinates};
use super::station::{STATION_DIMENSION, StationCell};
use crate::Result;
use crate::dataset::catalog::{FileVariable, FrameAxis};
use crate::dataset::cf::{Attributes, Direction, direction, micros_per_lead_unit};
use crate::dataset::statistics::LevelDimension;
use crate::layout::{Indices, Slice, Variable};

/// One dimension of a frame, after the channel's selection.
#[derive(Clone)]
pub struct Dimension {
    file: FileVariable,
    /// For each dimension of the variable that this one runs along, its position and the index in the
    /// file of each point. Only stations run along several.
    stored: Vec<(usize, Indices)>,
    stations: Option<Arc<[StationCell]>>,
}

#[expect(clippy::len_without_is_empty, reason = "a dimension has a length, and is no container")]
impl Dimension {
    pub(super) fn new(file: &FileVariable, frame_axis: FrameAxis, indices: &Indices) -> Self {
        let stored = vec![(frame_axis.axis, file.stored_indices(frame_axis, indices))];
        Self { file: file.clone(), stored, stations: None }
    }

    /// The dimension of stations, whose points are those of all `parts` together.
    pub(super) fn of_stations(
        file: &FileVariable,
        parts: Vec<Self>,
        cells: &Arc<[StationCell]>,
    ) -> Self {
        let stored = parts.into_iter().flat_map(|part| part.stored).collect();
        Self { file: file.clone(), stored, stations: Some(Arc::clone(cells)) }
    }

    /// All dimensions of a frame, before any selection.
    pub(super) fn of_whole_frame(file: &FileVariable) -> Vec<Self> {
        let whole = |frame_axis: FrameAxis| {
            let len = file.variable().dimensions[frame_axis.axis].len;
            Self::new(file, frame_axis, &Slice::all(len).into())
        };
        file.frame_axes().into_iter().map(whole).collect()
    }

    /// All points of one of a variable's dimensions, in the file's order.
    pub(super) fn whole(file: &FileVariable, axis: usize) -> Self {
        let len = file.variable().dimensions[axis].len;
        Self::new(file, FrameAxis::new(axis), &Slice::all(len).into())
    }

    /// Each dimension of the variable that this one runs along, with the index in the file of each point.
    pub(super) fn stored(&self) -> impl Iterator<Item = (&crate::layout::Dimension, &Indices)> {
        let dimensions = &self.file.variable().dimensions;
        self.stored.iter().map(|(axis, indices)| (&dimensions[*axis], indices))
    }

    pub(super) fn file(&self) -> &FileVariable {
        &self.file
    }

    /// The position among the variable's dimensions. Stations have none.
    fn axis(&self) -> Option<usize> {
        self.stations.is_none().then(|| self.stored[0].0)
    }

    /// This dimension before any selection or flip. Stations stay as they are.
    pub(crate) fn unselected(&self) -> Self {
        self.axis().map_or_else(|| self.clone(), |axis| Self::whole(&self.file, axis))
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

    /// The dimension's name in the file, or `station`.
    pub fn name(&self) -> &str {
        self.axis().map_or(STATION_DIMENSION, |axis| &self.file.variable().dimensions[axis].name)
    }

    /// The number of points that the frame has along this dimension.
    pub fn len(&self) -> usize {
        self.stored[0].1.len()
    }

    /// The index in the file of each point. Stations are numbered from 0, as they were given.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        match self.stations {
            Some(_) => Indices::from(Slice::all(self.len())).iter(),
            None => self.stored[0].1.iter(),
        }
    }

    /// The variable named like the dimension, or else the only variable along it that the
    /// `coordinates` attribute names. If the scan did not keep its values, they are read from the file.
    pub fn coordinate(&self) -> Result<Option<Coordinate>> {
        let Some(index) = self.coordinate_index() else { return Ok(None) };
        let all_values = self.file.scanned.coordinate(index)?;
        Ok(Some(Coordinate {
            variable: Arc::clone(&self.file.header().variables[index]),
            values: self.indices().map(|point| all_values[point]).collect(),
        }))
    }

    fn coordinate_index(&self) -> Option<usize> {
        self.file.coordinate_index(self.axis()?)
    }

    /// The name of each point: those of the stations, or else the texts of a text coordinate, which are
    /// read from the file. That is a text variable along the dimension; one that is named like the
    /// dimension comes first, and then those that the `coordinates` attribute names.
    pub fn labels(&self) -> Result<Option<Vec<String>>> {
        match self.stations() {
            Some(cells) => Ok(Some(cells.iter().map(|cell| cell.station.name().into()).collect())),
            None => self.all_labels().next().transpose(),
        }
    }

    /// The labels of the points in each text coordinate.
    pub(super) fn all_labels(&self) -> impl Iterator<Item = Result<Vec<String>>> {
        let coordinates = self.axis().map(|axis| text_coordinates(&self.file, axis));
        coordinates.into_iter().flatten().map(|index| {
            let labels = read_labels(&self.file, index)?;
            Ok(self.indices().map(|point| labels[point].clone()).collect())
        })
    }

    /// The cell of each station, if this is the dimension that [`Channel::stations`](crate::Channel::stations)
    /// makes.
    pub fn stations(&self) -> Option<&[StationCell]> {
        self.stations.as_deref()
    }

    /// The direction, judged by the coordinate's attributes or else by the dimension's name.
    pub fn direction(&self) -> Option<Direction> {
        self.coordinate_index()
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
    pub fn is_latitude(&self) -> bool {
        direction::is_latitude(&self.variable)
    }

    /// Whether the values are degrees north of the Earth's equator, or of a rotated grid's equator.
    pub(super) fn is_grid_latitude(&self) -> bool {
        direction::is_grid_latitude(&self.variable)
    }

    /// As [`Self::is_longitude`], on a rotated grid too.
    pub(super) fn is_grid_longitude(&self) -> bool {
        direction::is_grid_longitude(&self.variable)
    }
}

impl fmt::Debug for Coordinate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Coordinate({}, {:?})", self.name(), self.values)
    }
}
