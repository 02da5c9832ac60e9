//! The record of a bad file that was left out, whole or in part.

use std::path::Path;

use crate::Error;

/// A bad file that was left out of a [`Series`](crate::Series), or whose bad steps were left out of
/// [`Frames`](crate::Frames).
#[derive(Debug, Clone)]
pub struct Skipped {
    steps: Vec<usize>,
    error: Error,
}

impl Skipped {
    pub(in crate::dataset) fn whole_file(error: Error) -> Self {
        Self { steps: Vec::new(), error }
    }

    pub(crate) fn from_step(step: usize, error: Error) -> Self {
        Self { steps: vec![step], error }
    }

    /// The file's bad steps that iteration has reached so far, in ascending order.
    ///
    /// A step that is bad in the files of several channels is listed under one of those files. The
    /// list is empty for a file that was left out when the series was opened.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        self.error.path().unwrap_or("".as_ref())
    }

    /// The first error that the file gave.
    pub fn error(&self) -> &Error {
        &self.error
    }

    pub(crate) fn add_step(&mut self, step: usize) {
        if let Err(position) = self.steps.binary_search(&step) {
            self.steps.insert(position, step);
        }
    }
}
