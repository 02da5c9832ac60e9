//! What happens to steps that cannot be read.

use std::path::Path;

use crate::Error;
use crate::names::named;

/// What [`Frames`](crate::Frames) do when a file turns out damaged, changed or gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum OnBadFile {
    /// Give the error in place of the first window that needs what is bad.
    #[default]
    Stop,
    /// Leave out the windows that need what is bad, warn once for each file, and list the steps in
    /// [`Frames::skipped`](crate::Frames::skipped).
    Skip,
}

named!(OnBadFile, "answer to a bad file": Stop = "stop", Skip = "skip");

/// The steps of one file that were left out. A step that is bad in the files of several channels is
/// listed under one of them.
#[derive(Debug, Clone)]
pub struct Skipped {
    steps: Vec<usize>,
    error: Error,
}

impl Skipped {
    /// In ascending order: those of its bad steps that play has come to so far.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.error.bad_file().expect("only the fault of a file is skipped")
    }

    /// The first thing that was found wrong with it.
    pub fn error(&self) -> &Error {
        &self.error
    }

    pub(super) fn note(known: &mut Vec<Self>, step: usize, error: &Error) {
        match known.iter_mut().rfind(|own| own.error.bad_file() == error.bad_file()) {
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
