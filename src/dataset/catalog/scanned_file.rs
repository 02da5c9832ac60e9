//! One file of a series: its metadata, and the times and coordinates that the scan read from it.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::file_times::{DecodedTimes, read_times};
use super::whole_variable;
use crate::dataset::cf::{StepDim, time_candidates};
use crate::format::{FileMetadata, OpenFile};
use crate::layout::{Header, Variable};
use crate::store::retry::with_reopening;
use crate::{DType, Error, Result};

/// The scan reads coordinates up to this length. Longer ones are read when they are needed.
const MAX_SCANNED_COORDINATE_LEN: usize = 1 << 14;

/// An *index* is a position in the header's variables, and an *entry* one in `time_variables`.
pub(crate) struct ScannedFile {
    pub metadata: Arc<FileMetadata>,
    /// One per variable. Files with the same structure share the list.
    pub stepping: Arc<[Stepping]>,
    /// Every variable that was tried as a source of times.
    pub time_variables: Vec<TimeVariable>,
    /// The entry that the file is ordered by: that of its largest variable with times.
    pub primary_time_entry: Option<usize>,
    /// The coordinates read so far. Files on the same grid share the list.
    pub coordinates: Mutex<Arc<Vec<CachedCoordinate>>>,
}

/// How one variable divides into steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stepping {
    /// The position of the step dimension among the variable's dimensions.
    pub step_axis: Option<usize>,
    /// What `step_axis` would be under [`StepDim::Auto`].
    pub time_axis: Option<usize>,
    /// The entry that holds the times of the steps.
    pub time_entry: Option<usize>,
}

pub(crate) struct TimeVariable {
    pub index: usize,
    /// The times, or the reason why they cannot be decoded.
    pub times: Result<DecodedTimes, String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct CachedCoordinate {
    pub index: usize,
    pub values: Arc<[f64]>,
}

impl ScannedFile {
    /// Reads the file's times, and optionally its short coordinates. Whatever equals its counterpart
    /// in the `previous` file is shared with that file.
    pub fn new(
        open: &OpenFile,
        step_dim: &StepDim,
        with_coordinates: bool,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let header = &open.file.header;
        let mut scanned = Self {
            metadata: Arc::clone(&open.file),
            stepping: Arc::default(),
            time_variables: Vec::new(),
            primary_time_entry: None,
            coordinates: Mutex::default(),
        };
        let mut stepping = Vec::new();
        let mut largest_with_times = 0;
        for variable in header.variables.iter() {
            let axis_by = |rule: &StepDim| rule.choose(header, variable).map(|chosen| chosen.axis);
            let time_axis = axis_by(&StepDim::Auto);
            let step_axis = if *step_dim == StepDim::Auto { time_axis } else { axis_by(step_dim) };
            // Files are ordered by their time dimension, whichever dimension is stepped along.
            let ordering_entry = scanned.find_time_entry(open, variable, time_axis)?;
            let time_entry = if step_axis == time_axis {
                ordering_entry
            } else {
                scanned.find_time_entry(open, variable, step_axis)?
            };
            stepping.push(Stepping { step_axis, time_axis, time_entry });

            let has_times = matches!(scanned.times_at(ordering_entry), Ok(Some(_)));
            if has_times && variable.elements() > largest_with_times {
                scanned.primary_time_entry = ordering_entry;
                largest_with_times = variable.elements();
            }
        }
        scanned.stepping = match previous {
            Some(previous) if *previous.stepping == *stepping => Arc::clone(&previous.stepping),
            _ => stepping.into(),
        };
        scanned.time_variables.shrink_to_fit();
        if with_coordinates {
            scanned.cache_short_coordinates(open, previous);
        }
        Ok(scanned)
    }

    /// Whether all indices, entries and axes are in range, and each coordinate has the length that
    /// the header gives. A scan guarantees this; a restored file must be checked.
    pub fn is_consistent(&self) -> bool {
        let variables = &self.header().variables;
        let is_valid_entry =
            |entry: Option<usize>| entry.is_none_or(|entry| entry < self.time_variables.len());
        let is_valid_stepping = |(stepping, variable): (&Stepping, &Arc<Variable>)| {
            let mut axes = stepping.step_axis.into_iter().chain(stepping.time_axis);
            is_valid_entry(stepping.time_entry) && axes.all(|axis| axis < variable.dimensions.len())
        };
        let is_valid_coordinate = |coordinate: &CachedCoordinate| {
            let variable = variables.get(coordinate.index);
            variable.is_some_and(|variable| variable.elements() == coordinate.values.len())
        };
        self.stepping.len() == variables.len()
            && self.stepping.iter().zip(variables.iter()).all(is_valid_stepping)
            && is_valid_entry(self.primary_time_entry)
            && self.time_variables.iter().all(|time| time.index < variables.len())
            && self.coordinates.lock().iter().all(is_valid_coordinate)
    }

    /// The entry of the first candidate that decodes, or else of the first candidate. Adds an entry
    /// for each candidate that it has to read.
    fn find_time_entry(
        &mut self,
        open: &OpenFile,
        variable: &Variable,
        axis: Option<usize>,
    ) -> Result<Option<usize>> {
        let mut first_undecodable = None;
        for index in time_candidates(&open.file.header, variable, axis) {
            let existing = self.time_variables.iter().position(|time| time.index == index);
            let entry = existing.unwrap_or(self.time_variables.len());
            if existing.is_none() {
                let times = read_times(open, index, self.time_values_read_before(open, entry))?;
                self.time_variables.push(TimeVariable { index, times });
            }
            if self.time_variables[entry].times.is_ok() {
                return Ok(Some(entry));
            }
            first_undecodable.get_or_insert(entry);
        }
        Ok(first_undecodable)
    }

    /// The number of values that were read for the entries before this one.
    fn time_values_read_before(&self, open: &OpenFile, entry: usize) -> usize {
        let mut values_read = 0;
        for time in &self.time_variables[..entry] {
            if whole_variable::check_len(open, time.index, values_read).is_ok() {
                values_read += self.header().variables[time.index].elements();
            }
        }
        values_read
    }

    /// Reading these now saves opening every file again to compare grids.
    fn cache_short_coordinates(&mut self, open: &OpenFile, previous: Option<&Self>) {
        let mut coordinates = Vec::new();
        let mut values_read = 0;
        for (index, variable) in open.file.header.variables.iter().enumerate() {
            // An error is ignored here. It is reported if the coordinate is needed, and read again.
            if variable.is_coordinate()
                && variable.elements() <= MAX_SCANNED_COORDINATE_LEN
                && self.stepping[index].time_axis.is_none()
                && whole_variable::check_len(open, index, values_read).is_ok()
                && let Ok(values) = read_coordinate(open, index)
            {
                values_read += values.len();
                let values = match previous.and_then(|file| file.cached_coordinate(index)) {
                    Some(previous_values) if previous_values == values => previous_values,
                    _ => values,
                };
                coordinates.push(CachedCoordinate { index, values });
            }
        }
        *self.coordinates.get_mut() = match previous.map(|file| file.coordinates.lock().clone()) {
            Some(previous_list) if *previous_list == coordinates => previous_list,
            _ => coordinates.into(),
        };
    }

    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        &self.metadata.path
    }

    pub fn header(&self) -> &Header {
        &self.metadata.header
    }

    /// The times that the file is ordered by.
    pub fn primary_times(&self) -> Option<&DecodedTimes> {
        self.times_at(self.primary_time_entry).ok()?
    }

    /// The times of a variable's steps, or the reason why they cannot be decoded.
    pub fn times_of(&self, index: usize) -> Result<Option<&DecodedTimes>, &str> {
        self.times_at(self.stepping[index].time_entry)
    }

    /// The variable that holds the times of a variable's steps, whether they can be decoded or not.
    pub fn time_variable_of(&self, index: usize) -> Option<&Variable> {
        let entry = self.stepping[index].time_entry?;
        Some(&self.header().variables[self.time_variables[entry].index])
    }

    fn times_at(&self, entry: Option<usize>) -> Result<Option<&DecodedTimes>, &str> {
        let Some(entry) = entry else { return Ok(None) };
        self.time_variables[entry].times.as_ref().map(Some).map_err(String::as_str)
    }

    pub fn cached_coordinate(&self, index: usize) -> Option<Arc<[f64]>> {
        let coordinates = self.coordinates.lock();
        let cached = coordinates.iter().find(|coordinate| coordinate.index == index)?;
        Some(Arc::clone(&cached.values))
    }

    pub fn cache_coordinate(&self, index: usize, values: Arc<[f64]>) {
        if self.cached_coordinate(index).is_none() {
            Arc::make_mut(&mut self.coordinates.lock()).push(CachedCoordinate { index, values });
        }
    }

    /// The values of a 1-D variable, from the cache or else from the file.
    pub fn coordinate(&self, index: usize) -> Result<Arc<[f64]>> {
        match self.cached_coordinate(index) {
            Some(values) => Ok(values),
            None => with_reopening(|| read_coordinate(&self.reopen()?, index)),
        }
    }

    /// Opens the file again, and fails as [`Self::check_unchanged`] does.
    pub fn reopen(&self) -> Result<OpenFile> {
        let open = self.metadata.open()?;
        self.check_unchanged(&open)?;
        Ok(open)
    }

    /// Refuses the open file unless it holds what was scanned, perhaps with steps appended.
    pub fn check_unchanged(&self, open: &OpenFile) -> Result<()> {
        open.check_header()?;
        if !open.differs_from_scan() {
            return Ok(());
        }
        // Only the times tell appended steps from a longer file that was copied over this one.
        for (entry, time) in self.time_variables.iter().enumerate() {
            let values_read = self.time_values_read_before(open, entry);
            if read_times(open, time.index, values_read)? != time.times {
                return Err(Error::Changed { path: self.path().into() });
            }
        }
        Ok(())
    }
}

fn read_coordinate(open: &OpenFile, index: usize) -> Result<Arc<[f64]>> {
    let bytes = whole_variable::read_as(open, index, DType::F64, false)?;
    Ok(bytes.chunks_exact(size_of::<f64>()).map(bytemuck::pod_read_unaligned).collect())
}
