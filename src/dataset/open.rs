//! The options of a series, and the scan that opens it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::discover::{expand, natural_order};
use super::member::ScannedFile;
use super::series::Branch;
use super::{Series, StepDim};
use crate::format::Scanner;
use crate::util::cores::default_threads;
use crate::util::names::named;
use crate::util::parallel;
use crate::{Error, Reader, Result};

/// Each scanning thread holds up to three descriptors, and a process may be limited to 256.
const MAX_SCAN_THREADS: usize = 64;

/// A difference between a series' files that is an error unless it is allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Allow {
    /// Times that overlap by more than one step. All steps are kept, file after file.
    Overlap,
    /// A variable's `units`. Its values are not converted.
    Units,
    /// Calendars. Each time stays a date of its own file's calendar.
    Calendars,
    /// The values of coordinates, as on a grid that moves. Sizes must still agree.
    Coordinates,
}

named!(Allow, "difference": Overlap = "overlap", Units = "units", Calendars = "calendars",
    Coordinates = "coordinates");

/// Options for opening a [`Series`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SeriesBuilder {
    pub(super) reader: Reader,
    pub(super) step_dim: StepDim,
    pub(super) valid_range: bool,
    pub(super) keep_order: bool,
    pub(super) threads: usize,
    pub(super) allowed: Vec<Allow>,
    pub(super) skip_bad_files: bool,
    pub(super) cancelled: Option<Arc<AtomicBool>>,
}

impl SeriesBuilder {
    pub(super) fn new() -> Self {
        Self {
            reader: Reader::Auto,
            step_dim: StepDim::Auto,
            valid_range: true,
            keep_order: false,
            threads: default_threads(),
            allowed: Vec::new(),
            skip_bad_files: false,
            cancelled: None,
        }
    }

    /// Which code reads the files. [`Reader::Auto`] by default.
    pub fn reader(self, reader: Reader) -> Self {
        Self { reader, ..self }
    }

    /// Which dimension is stepped along. [`StepDim::Auto`] by default.
    pub fn step_dim(self, step_dim: StepDim) -> Self {
        Self { step_dim, ..self }
    }

    /// Whether values outside `valid_range`, `valid_min` and `valid_max` are missing. They are by
    /// default, as in netCDF4-python; xarray keeps them.
    pub fn valid_range(self, valid_range: bool) -> Self {
        Self { valid_range, ..self }
    }

    /// Whether files stay in the order given, rather than in time order.
    pub fn keep_order(self, keep_order: bool) -> Self {
        Self { keep_order, ..self }
    }

    /// How many files are scanned at once. One for each core by default, and at most 64.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.min(MAX_SCAN_THREADS), ..self }
    }

    /// Lets the files differ in one more way.
    pub fn allow(mut self, difference: Allow) -> Self {
        self.allowed.push(difference);
        self
    }

    /// Whether a file that is damaged, cut short or unreadable is left out, with a warning, rather
    /// than being an error. [`Series::skipped`] tells which were.
    pub fn skip_bad_files(self, skip_bad_files: bool) -> Self {
        Self { skip_bad_files, ..self }
    }

    /// Makes the scan give up with [`Error::Cancelled`] at its next file, once `flag` is set.
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    pub(super) fn allows(&self, difference: Allow) -> bool {
        self.allowed.contains(&difference)
    }

    /// Scans files, folders and globs.
    pub fn open(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Series> {
        let paths = paths.into_iter().map(|path| expand(path.as_ref()));
        let paths = paths.collect::<Result<Vec<_>>>()?.concat();
        if paths.is_empty() {
            return Err(Error::InvalidArgument("a series needs at least one file".into()));
        }
        let scan = |path: &PathBuf, (scanner, last): &mut (Scanner, Option<Arc<ScannedFile>>)| {
            if self.cancelled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
                return Err(Error::Cancelled);
            }
            let member = scanner.scan(path, self.reader).and_then(|open| {
                ScannedFile::new(&open, &self.step_dim, paths.len() > 1, last.as_deref())
            });
            match member {
                Err(error) if self.skip_bad_files && error.bad_file().is_some() => Ok(Err(error)),
                member => Ok(Ok(Arc::clone(last.insert(member?.into())))),
            }
        };
        let (mut members, mut skipped) = (Vec::new(), Vec::new());
        for outcome in parallel::map(&paths, self.threads, scan)? {
            outcome.map_or_else(|error| skipped.push(error), |member| members.push(member));
        }
        if members.is_empty() {
            return Err(skipped.remove(0));
        }
        skipped.iter().for_each(|error| log::warn!("skipped {error}"));
        if let StepDim::Named(name) = &self.step_dim {
            let mut variables =
                members.iter().flat_map(|member| member.file.header.variables.iter());
            if !variables.any(|variable| variable.dimensions.iter().any(|d| d.name == *name)) {
                let fault = format!("no variable has a dimension {name:?} to step along");
                return Err(Error::mismatch(&paths[0], fault));
            }
        }
        if !self.keep_order {
            let key = |member: &ScannedFile| {
                (member.times().is_none(), member.times().map(|times| times.first))
            };
            members.sort_by(|a, b| {
                key(a).cmp(&key(b)).then_with(|| natural_order(&a.file.path, &b.file.path))
            });
        }
        let branch = Branch {
            prefix: String::new(),
            members: members.into(),
            skipped: skipped.into_iter().map(super::Skipped::whole_file).collect(),
            options: self,
            only: None,
        };
        Ok(Series { branches: [branch].into() })
    }
}
