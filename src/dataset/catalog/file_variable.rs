//! One variable in one scanned file.

use std::path::Path;
use std::sync::Arc;

use super::dating::Stepping;
use super::file_times::DecodedTimes;
use super::scanned_file::ScannedFile;
use crate::Error;
use crate::layout::{Dimension, Header, Variable};

#[derive(Clone)]
pub(crate) struct FileVariable {
    pub scanned: Arc<ScannedFile>,
    /// The variable's position in the file's header.
    pub index: usize,
}

/// Compares files by identity, so two scans of one path are different files.
impl PartialEq for FileVariable {
    fn eq(&self, other: &Self) -> bool {
        self.is_in_same_file(other) && self.index == other.index
    }
}

impl FileVariable {
    pub fn new(scanned: &Arc<ScannedFile>, index: usize) -> Self {
        Self { scanned: Arc::clone(scanned), index }
    }

    pub fn find(scanned: &Arc<ScannedFile>, name: &str) -> Option<Self> {
        scanned.header().find(name).map(|index| Self::new(scanned, index))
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

    /// Whether the variable's time is only that of its file as a whole.
    pub fn has_time_of_file(&self) -> bool {
        self.stepping().time_entry.is_some_and(|entry| self.scanned.file_time_entry == Some(entry))
    }

    /// All dimensions but the step dimension, each with its position among the variable's.
    pub fn frame_dimensions(&self) -> impl Iterator<Item = (usize, &Dimension)> + Clone {
        let step_axis = self.stepping().step_axis;
        let dimensions = self.variable().dimensions.iter().enumerate();
        dimensions.filter(move |(axis, _)| Some(*axis) != step_axis)
    }

    /// An [`Error::Mismatch`] that names this file.
    pub fn mismatch(&self, detail: impl Into<String>) -> Error {
        Error::mismatch(self.path(), detail)
    }
}
