//! Where tests steer the readers.

use std::sync::Arc;
use std::{fmt, io};

use super::CancelFlag;
use crate::dataset::FileSelection;
use crate::{Error, Result};

type Hook = dyn Fn(&Read<'_>) -> io::Result<()> + Send + Sync;

/// Runs on a reader before each of its reads. It may block, fail or panic.
#[derive(Clone)]
pub struct Seam(pub Arc<Hook>);

/// A read that is about to happen.
pub struct Read<'a> {
    file: usize,
    cancel: &'a CancelFlag,
}

impl Read<'_> {
    /// The file's number among those of its variable.
    pub fn file(&self) -> usize {
        self.file
    }

    /// Whether the load that wants this read has been told to stop.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }
}

impl Seam {
    pub(super) fn before_read(&self, part: &FileSelection, cancel: &CancelFlag) -> Result<()> {
        self.0(&Read { file: part.number, cancel })
            .map_err(|cause| Error::io(&part.file().path, cause))
    }
}

impl fmt::Debug for Seam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seam")
    }
}
