//! A bad file that was left out.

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
    pub(super) fn whole_file(error: Error) -> Self {
        Self { steps: Vec::new(), error }
    }

    /// In ascending order: those of its bad steps that play has come to so far. A step that is bad in
    /// the files of several channels is listed under one of them. A file that a series lacks has none.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.error.path().unwrap_or("".as_ref())
    }

    /// The first thing that was found wrong with it.
    pub fn error(&self) -> &Error {
        &self.error
    }

    pub(crate) fn note(known: &mut Vec<Self>, step: usize, error: &Error) {
        match known.iter_mut().rfind(|own| own.error.path() == error.path()) {
            Some(own) => {
                if let Err(at) = own.steps.binary_search(&step) {
                    own.steps.insert(at, step);
                }
            }
            None => {
                log::warn!("skipping steps of {error}");
                known.push(Self { steps: vec![step], error: error.clone() });
            }
        }
    }
}
