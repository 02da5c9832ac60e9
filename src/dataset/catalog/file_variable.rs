//! One variable in one scanned file.

use std::path::Path;
use std::sync::Arc;

use super::dating::Stepping;
use super::file_times::DecodedTimes;
use super::scanned_file::ScannedFile;
use crate::Error;
use crate::dataset::cf::{auxiliary_coordinates, has_time_units, micros_per_lead_unit};
use crate::decode::PerAxis;
use crate::layout::{Dimension, Header, Indices, Route, Variable};

#[derive(Clone)]
pub(crate) struct FileVariable {
    pub scanned: Arc<ScannedFile>,
    /// The variable's position in the file's header.
    pub index: usize,
    /// `None` if a frame is as it is stored, which is nearly always.
    arrangement: Option<Arc<Arrangement>>,
}

/// How the options `align` and `coalesce` make a frame out of the stored dimensions.
struct Arrangement {
    frame_axes: PerAxis<FrameAxis>,
    coalesced_axis: Option<usize>,
}

/// The stored dimension behind one dimension of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FrameAxis {
    /// The position among the variable's dimensions.
    pub axis: usize,
    /// Whether the frame runs from the last stored index to the first.
    pub is_flipped: bool,
}

impl FrameAxis {
    pub fn new(axis: usize) -> Self {
        Self { axis, is_flipped: false }
    }
}

/// Compares files by identity, so two scans of one path are different files.
impl PartialEq for FileVariable {
    fn eq(&self, other: &Self) -> bool {
        self.is_in_same_file(other) && self.index == other.index
    }
}

impl FileVariable {
    pub fn new(scanned: &Arc<ScannedFile>, index: usize) -> Self {
        Self { scanned: Arc::clone(scanned), index, arrangement: None }
    }

    /// Drops the named dimension from the frames, if they have it. A coordinate keeps its dimension.
    pub fn coalescing(self, name: &str) -> Self {
        let named = self.frame_dimensions().find(|(_, dimension)| dimension.name == name);
        let Some((axis, _)) = named.filter(|_| !self.variable().is_coordinate()) else {
            return self;
        };
        let mut frame_axes = self.frame_axes();
        frame_axes.retain(|frame_axis| frame_axis.axis != axis);
        let arrangement = Arrangement { frame_axes, coalesced_axis: Some(axis) };
        Self { arrangement: Some(arrangement.into()), ..self }
    }

    pub fn with_frame_axes(&self, frame_axes: PerAxis<FrameAxis>) -> Self {
        if frame_axes == self.frame_axes() {
            return self.clone();
        }
        let arrangement = Arrangement { frame_axes, coalesced_axis: self.coalesced_axis() };
        Self { arrangement: Some(arrangement.into()), ..self.clone() }
    }

    /// The variable that stores the values: this one, or the one that this is a slice of.
    pub fn stored_index(&self) -> usize {
        match self.variable().route {
            Route::Slice(slice) => slice.variable_index,
            _ => self.index,
        }
    }

    pub fn is_in_same_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.scanned, &other.scanned)
    }

    pub fn path(&self) -> &Path {
        self.scanned.path()
    }

    pub fn header(&self) -> &Header {
        self.scanned.header()
    }

    pub fn variable(&self) -> &Arc<Variable> {
        &self.header().variables[self.index]
    }

    pub fn variable_name(&self) -> &str {
        &self.variable().name
    }

    pub fn stepping(&self) -> Stepping {
        self.scanned.stepping[self.index]
    }

    /// A variable without a step dimension has one step.
    pub fn step_count(&self) -> usize {
        self.stepping().step_axis.map_or(1, |axis| self.variable().dimensions[axis].len)
    }

    /// The times of the steps, if the file has them and they can be decoded.
    pub fn times(&self) -> Option<&DecodedTimes> {
        self.scanned.times_of(self.index).ok()?
    }

    /// The variable that holds the times of the steps, whether they can be decoded or not.
    pub fn time_variable(&self) -> Option<&Variable> {
        self.scanned.time_variable_of(self.index)
    }

    /// Whether the variable has no step dimension, time dimension or time of its own.
    pub fn looks_static(&self) -> bool {
        let Stepping { step_axis, time_axis, time_entry } = self.stepping();
        step_axis.is_none()
            && time_axis.is_none()
            && (time_entry.is_none() || self.has_time_of_file())
    }

    /// Whether the steps are the lead times of one forecast.
    pub fn steps_along_lead_time(&self) -> bool {
        self.lead_coordinate().is_some()
    }

    /// Where the steps are lead times, the start of their forecast, in seconds since day 0 of the calendar.
    pub fn forecast_start(&self) -> Option<i128> {
        let (index, micros_per_unit) = self.lead_coordinate()?;
        let first_lead = *self.scanned.coordinate(index).ok()?.first()? * micros_per_unit as f64;
        let times = self.times()?;
        let micros = times.calendar.micros((*times.values.first()?)?) - first_lead as i64 as i128;
        Some((micros + 500_000).div_euclid(1_000_000))
    }

    /// The position in the header of the step dimension's coordinate and its unit, if that is a duration.
    fn lead_coordinate(&self) -> Option<(usize, i64)> {
        let variable = self.variable();
        let index =
            self.header().coordinate(variable, &variable.dimensions[self.stepping().step_axis?])?;
        Some((index, micros_per_lead_unit(&self.header().variables[index])?))
    }

    /// Whether the variable's time is only that of its file as a whole.
    pub fn has_time_of_file(&self) -> bool {
        self.stepping().time_entry.is_some_and(|entry| self.scanned.file_time_entry == Some(entry))
    }

    /// The dimensions of a frame, in its order: all but the step dimension and a coalesced one.
    pub fn frame_axes(&self) -> PerAxis<FrameAxis> {
        if let Some(arrangement) = &self.arrangement {
            return arrangement.frame_axes.clone();
        }
        let axes = 0..self.variable().dimensions.len();
        axes.filter(|&axis| Some(axis) != self.stepping().step_axis).map(FrameAxis::new).collect()
    }

    /// The same dimensions, each with its position among the variable's.
    pub fn frame_dimensions(&self) -> impl Iterator<Item = (usize, &Dimension)> + Clone {
        let dimensions = &self.variable().dimensions;
        self.frame_axes().into_iter().map(|FrameAxis { axis, .. }| (axis, &dimensions[axis]))
    }

    pub fn coalesced_axis(&self) -> Option<usize> {
        self.arrangement.as_ref()?.coalesced_axis
    }

    /// Where this file stores the points that have `indices` along a dimension of the frame.
    pub fn stored_indices(&self, frame_axis: FrameAxis, indices: &Indices) -> Indices {
        let len = self.variable().dimensions[frame_axis.axis].len;
        if frame_axis.is_flipped { indices.mirrored(len) } else { indices.clone() }
    }

    /// The positions in the header of a dimension's numeric 1-D coordinates: its own, and then the
    /// auxiliary ones, each of which comes with its name.
    pub fn coordinates_along(&self, axis: usize) -> impl Iterator<Item = (usize, Option<&str>)> {
        let header = self.header();
        let dimension = &self.variable().dimensions[axis];
        let own = header.coordinate(self.variable(), dimension);
        let auxiliary = auxiliary_coordinates(header, self.variable()).filter(move |&index| {
            let coordinate = &header.variables[index];
            Some(index) != own
                && coordinate.dimensions == std::slice::from_ref(dimension)
                && !has_time_units(coordinate)
        });
        own.into_iter()
            .chain(auxiliary)
            .filter(|&index| index != self.index && header.variables[index].dtype.is_some())
            .map(move |index| (index, (Some(index) != own).then(|| &*header.variables[index].name)))
    }

    /// The position in the header of a dimension's numeric coordinate: the variable that is named
    /// like the dimension, or else the only auxiliary coordinate along it.
    pub fn coordinate_index(&self, axis: usize) -> Option<usize> {
        let header = self.header();
        let variable = self.variable();
        let dimension = &variable.dimensions[axis];
        let only_auxiliary = || {
            let mut candidates = auxiliary_coordinates(header, variable).filter(|&index| {
                header.variables[index].dimensions == std::slice::from_ref(dimension)
            });
            let first = candidates.next()?;
            candidates.all(|other| other == first).then_some(first)
        };
        let index = header.coordinate(variable, dimension).or_else(only_auxiliary)?;
        header.variables[index].dtype.is_some().then_some(index)
    }

    /// An [`Error::Mismatch`] that names this file.
    pub fn mismatch(&self, detail: impl Into<String>) -> Error {
        Error::mismatch(self.path(), detail)
    }
}
