//! A file of a series, with the times and coordinates that were read while it was scanned.

use std::sync::Arc;

use parking_lot::Mutex;

use super::step_dim::time_candidates;
use super::time::{Calendar, TimeUnits};
use super::{StepDim, Time, values};
use crate::decode::Decoding;
use crate::format::{FileMetadata, OpenFile};
use crate::layout::Variable;
use crate::{DType, Error, Result};

/// A longer coordinate is read only if a variable on it is asked for.
const SCANNED_COORDINATE_LEN: usize = 1 << 14;

pub(super) struct ScannedFile {
    pub file: Arc<FileMetadata>,
    /// One for each variable. Files of one kind share it.
    pub stepping: Arc<[Stepping]>,
    /// For each variable that was tried as a time: its index, and its times or why it has none.
    pub time_variables: Vec<(usize, Result<Times, String>)>,
    /// The entry of `time_variables` that speaks for the file.
    pub own_times: Option<usize>,
    /// Those that have been read. Files on one grid share them.
    pub coordinates: Mutex<Arc<Coordinates>>,
}

/// The index of each variable, and its values.
type Coordinates = Vec<(usize, Arc<[f64]>)>;

/// How one variable is stepped through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stepping {
    pub axis: Option<usize>,
    /// What `axis` would be by default.
    pub time_axis: Option<usize>,
    /// An entry of `time_variables`.
    pub times: Option<usize>,
}

/// The decoded values of one time variable, of which at least one is a time.
#[derive(PartialEq)]
pub(super) struct Times {
    pub values: Vec<Option<Time>>,
    pub calendar: Calendar,
    pub first: Time,
    pub earliest: Time,
    pub latest: Time,
}

impl ScannedFile {
    /// What is the same in `neighbour` is shared with it.
    pub fn new(
        open: &OpenFile,
        step_dim: &StepDim,
        with_coordinates: bool,
        neighbour: Option<&Self>,
    ) -> Result<Self> {
        let header = &open.file.header;
        let mut member = Self {
            file: Arc::clone(&open.file),
            stepping: Arc::default(),
            time_variables: Vec::new(),
            own_times: None,
            coordinates: Mutex::default(),
        };
        let (mut stepping, mut dated_size) = (Vec::new(), 0);
        for variable in header.variables.iter() {
            let axis_by = |rule: &StepDim| rule.axis(header, variable).map(|(axis, _)| axis);
            let time_axis = axis_by(&StepDim::Auto);
            let axis = if *step_dim == StepDim::Auto { time_axis } else { axis_by(step_dim) };
            // Files are ordered by their time dimension, whatever is stepped along.
            let dates = member.find_times(open, variable, time_axis)?;
            let times =
                if axis == time_axis { dates } else { member.find_times(open, variable, axis)? };
            stepping.push(Stepping { axis, time_axis, times });
            // Where variables differ in their times, the largest speaks for the file.
            if member.entry(dates).is_ok_and(|times| times.is_some())
                && variable.elements() > dated_size
            {
                (member.own_times, dated_size) = (dates, variable.elements());
            }
        }
        let shared = neighbour.map(|other| &other.stepping).filter(|other| ***other == *stepping);
        member.stepping = shared.cloned().unwrap_or_else(|| stepping.into());
        member.time_variables.shrink_to_fit();
        if with_coordinates {
            member.read_coordinates(open, neighbour);
        }
        Ok(member)
    }

    /// Whether all its indices are in range, and its values are as many as the header says.
    pub fn is_sound(&self) -> bool {
        let variables = &self.file.header.variables;
        let is_entry = |entry: Option<usize>| entry.is_none_or(|at| at < self.time_variables.len());
        let fits = |(own, variable): (&Stepping, &Arc<Variable>)| {
            let mut axes = own.axis.into_iter().chain(own.time_axis);
            is_entry(own.times) && axes.all(|axis| axis < variable.dimensions.len())
        };
        let is_whole = |(index, values): &(usize, Arc<[f64]>)| {
            variables.get(*index).is_some_and(|variable| variable.elements() == values.len())
        };
        self.stepping.len() == variables.len()
            && self.stepping.iter().zip(variables.iter()).all(fits)
            && is_entry(self.own_times)
            && self.time_variables.iter().all(|(index, _)| *index < variables.len())
            && self.coordinates.lock().iter().all(is_whole)
    }

    /// The entry of the first candidate that decodes, or else of the first that does not.
    fn find_times(
        &mut self,
        open: &OpenFile,
        variable: &Variable,
        axis: Option<usize>,
    ) -> Result<Option<usize>> {
        let mut undecodable = None;
        for index in time_candidates(&open.file.header, variable, axis) {
            let known = self.time_variables.iter().position(|(own, _)| *own == index);
            let entry = known.unwrap_or(self.time_variables.len());
            if known.is_none() {
                let before = self.times_read_before(open, entry);
                self.time_variables.push((index, read_times(open, index, before)?));
            }
            if self.time_variables[entry].1.is_ok() {
                return Ok(Some(entry));
            }
            undecodable.get_or_insert(entry);
        }
        Ok(undecodable)
    }

    /// How many values were read for the entries of `time_variables` before this one.
    fn times_read_before(&self, open: &OpenFile, entry: usize) -> usize {
        self.time_variables[..entry].iter().fold(0, |before, &(index, _)| {
            let was_read = values::check_len(open, index, before).is_ok();
            before + if was_read { self.file.header.variables[index].elements() } else { 0 }
        })
    }

    /// Saves opening every file again for the check of the grid.
    fn read_coordinates(&mut self, open: &OpenFile, neighbour: Option<&Self>) {
        let (mut own, mut before) = (Coordinates::new(), 0);
        for (index, variable) in open.file.header.variables.iter().enumerate() {
            // A fault is reported if the check needs this coordinate, and reads it again.
            if variable.is_coordinate()
                && variable.elements() <= SCANNED_COORDINATE_LEN
                && self.stepping[index].time_axis.is_none()
                && values::check_len(open, index, before).is_ok()
                && let Ok(values) = read_coordinate(open, index)
            {
                before += values.len();
                let shared = neighbour.and_then(|other| other.known_coordinate(index));
                own.push((index, shared.filter(|other| *other == values).unwrap_or(values)));
            }
        }
        let shared = neighbour.map(|other| other.coordinates.lock().clone());
        *self.coordinates.get_mut() =
            shared.filter(|other| **other == own).unwrap_or_else(|| own.into());
    }

    /// The times that the file is ordered by.
    pub fn times(&self) -> Option<&Times> {
        self.entry(self.own_times).ok()?
    }

    /// The times of a variable's steps, or why they cannot be decoded.
    pub fn times_of(&self, index: usize) -> Result<Option<&Times>, &str> {
        self.entry(self.stepping[index].times)
    }

    /// The variable that holds, or should hold, the times of a variable's steps.
    pub fn time_variable_of(&self, index: usize) -> Option<&Variable> {
        Some(&self.file.header.variables[self.time_variables[self.stepping[index].times?].0])
    }

    fn entry(&self, entry: Option<usize>) -> Result<Option<&Times>, &str> {
        entry.map(|entry| self.time_variables[entry].1.as_ref().map_err(String::as_str)).transpose()
    }

    pub fn known_coordinate(&self, index: usize) -> Option<Arc<[f64]>> {
        self.coordinates
            .lock()
            .iter()
            .find(|(own, _)| *own == index)
            .map(|(_, values)| Arc::clone(values))
    }

    pub fn keep_coordinate(&self, index: usize, values: Arc<[f64]>) {
        if self.known_coordinate(index).is_none() {
            Arc::make_mut(&mut self.coordinates.lock()).push((index, values));
        }
    }

    /// The values of a variable of one dimension.
    pub fn coordinate(&self, index: usize) -> Result<Arc<[f64]>> {
        self.known_coordinate(index).map_or_else(|| read_coordinate(&self.reopen()?, index), Ok)
    }

    /// Opens the file again, if it has at most been appended to.
    pub fn reopen(&self) -> Result<OpenFile> {
        let open = self.file.open()?;
        self.check_unchanged(&open)?;
        Ok(open)
    }

    /// Refuses the open file unless it holds what was scanned, perhaps with more steps after that.
    pub fn check_unchanged(&self, open: &OpenFile) -> Result<()> {
        open.check_header()?;
        // Its times tell appended steps from a longer file that was copied over it.
        let entries = self.time_variables.iter().enumerate().filter(|_| open.differs_from_scan());
        for (entry, (index, times)) in entries {
            if read_times(open, *index, self.times_read_before(open, entry))? != *times {
                return Err(Error::Changed { path: self.file.path.clone() });
            }
        }
        Ok(())
    }
}

fn read_coordinate(open: &OpenFile, index: usize) -> Result<Arc<[f64]>> {
    let bytes = values::converted(open, index, DType::F64, false)?;
    Ok(bytes.chunks_exact(size_of::<f64>()).map(bytemuck::pod_read_unaligned).collect())
}

/// The outer error is a fault of the file; the inner one leaves its data readable. The file's times
/// share one limit, of which `before` are taken.
fn read_times(open: &OpenFile, index: usize, before: usize) -> Result<Result<Times, String>> {
    let variable = &open.file.header.variables[index];
    let read = if variable.is_chars { read_wrf_times } else { read_cf_times };
    let decoded = match values::check_len(open, index, before).and_then(|()| read(open, index)) {
        Err(Error::Unsupported { detail, .. }) => return Ok(Err(detail)),
        Err(Error::MissingFilter { name, filter, .. }) => {
            return Ok(Err(format!("{name} needs the {filter} filter")));
        }
        read => read?,
    };
    let times = decoded.and_then(|(values, calendar)| {
        let known = || values.iter().flatten().copied();
        Some(Times {
            first: known().next()?,
            earliest: known().min()?,
            latest: known().max()?,
            calendar,
            values,
        })
    });
    Ok(times
        .ok_or_else(|| format!("{} holds no time that can be decoded", describe_time(variable))))
}

type Decoded = Option<(Vec<Option<Time>>, Calendar)>;

fn read_cf_times(open: &OpenFile, index: usize) -> Result<Decoded> {
    let variable = &open.file.header.variables[index];
    // A calendar that the file defines itself is not the default one.
    let calendar = Calendar::parse(calendar_name(variable))
        .filter(|_| variable.attribute("month_lengths").is_none());
    let units = variable.text("units").zip(calendar);
    let Some(units) = units.and_then(|(units, calendar)| TimeUnits::parse(units, calendar)) else {
        return Ok(None);
    };
    let epsilon =
        if variable.dtype == Some(DType::F32) { f32::EPSILON.into() } else { f64::EPSILON };
    // Archives copy a first file's valid range into every later one, so it is not applied.
    let numbers = values::decoded(open, index, false)?;
    let times = numbers.map(|value| units.time(value, epsilon));
    Ok(Some((values::collect(&open.file.path, times)?, units.calendar)))
}

fn read_wrf_times(open: &OpenFile, index: usize) -> Result<Decoded> {
    let width = open.file.header.variables[index].dimensions[1].len;
    let text = values::read(open, index, &Decoding::raw(DType::U8))?;
    let times = text.chunks(width.max(1)).map(Time::from_wrf);
    Ok(Some((values::collect(&open.file.path, times)?, Calendar::ProlepticGregorian)))
}

fn calendar_name(variable: &Variable) -> &str {
    variable.text("calendar").or_else(|| variable.text("calendar_type")).unwrap_or_default()
}

/// A time variable, with its units and calendar quoted.
pub(super) fn describe_time(variable: &Variable) -> String {
    let (name, units) = (&variable.name, variable.text("units").unwrap_or_default());
    match calendar_name(variable) {
        _ if variable.is_chars => name.clone(),
        "" => format!("{name} (units {units:?})"),
        calendar => format!("{name} (units {units:?}, calendar {calendar:?})"),
    }
}
