//! Where the files of a scan were found, so that they can be looked for again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Result;
use crate::store::Stores;

#[derive(Clone)]
pub(crate) struct Origin {
    pub stores: Stores,
    pub sources: Arc<[Source]>,
    /// Whether the objects may be copies of the scanned ones, as after an index has moved with them.
    pub accepts_copies: bool,
}

/// A file, a folder or a glob that was opened.
#[derive(Clone)]
pub(crate) struct Source {
    /// It may hold a password or a signed query, so it is never shown or saved.
    given: PathBuf,
    pub absolute: PathBuf,
}

impl Source {
    pub fn new(given: &Path) -> Result<Self> {
        Ok(Self { given: given.into(), absolute: Stores::absolute(given)? })
    }

    pub fn restored(absolute: PathBuf) -> Self {
        Self { given: absolute.clone(), absolute }
    }

    /// The path as it was given, unless the working directory has changed since.
    pub fn path(&self) -> &Path {
        let is_same = Stores::absolute(&self.given).is_ok_and(|now| now == self.absolute);
        if is_same { &self.given } else { &self.absolute }
    }
}
