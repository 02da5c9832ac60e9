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

    /// Adds a bad step to the record of the file that `error` names. Warns once per file.
    pub(crate) fn note(records: &mut Vec<Self>, step: usize, error: &Error) {
        match records.iter_mut().rfind(|record| record.error.path() == error.path()) {
            Some(record) => {
                if let Err(position) = record.steps.binary_search(&step) {
                    record.steps.insert(position, step);
                }
            }
            None => {
                log::warn!("skipping steps of {error}");
                records.push(Self { steps: vec![step], error: error.clone() });
            }
        }
    }
}
