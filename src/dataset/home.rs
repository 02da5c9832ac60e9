//! One variable in one file.

use std::path::Path;
use std::sync::Arc;

use super::member::{ScannedFile, Stepping, Times};
use crate::Error;
use crate::layout::{Dimension, Variable};

#[derive(Clone)]
pub(super) struct FileVariable {
    pub member: Arc<ScannedFile>,
    pub index: usize,
}

impl PartialEq for FileVariable {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.member, &other.member) && self.index == other.index
    }
}

impl FileVariable {
    pub fn find(member: &Arc<ScannedFile>, name: &str) -> Option<Self> {
        member.file.header.find(name).map(|index| Self { member: Arc::clone(member), index })
    }

    pub fn path(&self) -> &Path {
        &self.member.file.path
    }

    pub fn variable(&self) -> &Arc<Variable> {
        &self.member.file.header.variables[self.index]
    }

    pub fn stepping(&self) -> Stepping {
        self.member.stepping[self.index]
    }

    pub fn step_dimension(&self) -> Option<&Dimension> {
        self.stepping().axis.map(|axis| &self.variable().dimensions[axis])
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.step_dimension().map_or(1, |dimension| dimension.len)
    }

    pub fn times(&self) -> Option<&Times> {
        self.member.times_of(self.index).ok()?
    }

    /// Whether nothing says that the variable changes from step to step.
    pub fn looks_static(&self) -> bool {
        let Stepping { axis, time_axis, .. } = self.stepping();
        axis.or(time_axis).is_none() && self.member.time_variable_of(self.index).is_none()
    }

    /// The dimensions of a whole frame, each with its position among the variable's.
    pub fn frame(&self) -> impl Iterator<Item = (usize, &Dimension)> + Clone {
        let step_axis = self.stepping().axis;
        self.variable()
            .dimensions
            .iter()
            .enumerate()
            .filter(move |(axis, _)| Some(*axis) != step_axis)
    }

    /// An error that names this file.
    pub fn mismatch(&self, detail: impl Into<String>) -> Error {
        Error::mismatch(self.path(), detail)
    }
}
