//! The error of the parts of `render`, which do not know the file's name.

use crate::error::CommandError;

/// Why a variable was not drawn.
pub enum Refusal {
    /// The rest of a sentence that names the file and the variable.
    NotDrawable(String),
    Other(CommandError),
}

impl From<ncfeed::Error> for Refusal {
    fn from(error: ncfeed::Error) -> Self {
        Self::Other(error.into())
    }
}
