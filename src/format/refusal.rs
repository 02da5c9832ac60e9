//! Why the direct path does not read something.

use crate::Error;

pub(super) enum Refusal {
    /// The direct path lacks a feature, for this reason. The library path may well have it.
    Unrecognised(String),
    /// Nothing can read it, and libnetcdf must not be given the file, because it might crash.
    Fault(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}
