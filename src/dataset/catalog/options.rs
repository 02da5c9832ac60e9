//! The options for opening a series.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Reader;
use crate::dataset::cf::StepDim;
use crate::util::cores::default_threads;
use crate::util::names::named;

/// Each scanning thread holds up to three file descriptors, and a process may be limited to 256.
const MAX_SCAN_THREADS: usize = 64;

/// A difference between a series' files that is an error unless it is allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Allow {
    /// Times that overlap by more than one step. All steps are kept, file after file.
    Overlap,
    /// A variable's `units`. The values are not converted.
    Units,
    /// Calendars. Each time stays a date of its own file's calendar.
    Calendars,
    /// The values of coordinates, as on a grid that moves. Sizes must still agree.
    Coordinates,
}

named!(Allow, "difference": Overlap = "overlap", Units = "units", Calendars = "calendars",
    Coordinates = "coordinates");

/// Options for opening a [`Series`](crate::Series).
#[derive(Debug, Clone)]
#[must_use]
pub struct SeriesBuilder {
    pub(in crate::dataset) reader: Reader,
    pub(in crate::dataset) step_dim: StepDim,
    pub(in crate::dataset) valid_range: bool,
    pub(in crate::dataset) keep_order: bool,
    pub(in crate::dataset) threads: usize,
    pub(in crate::dataset) allowed: Vec<Allow>,
    pub(in crate::dataset) skip_bad_files: bool,
    pub(in crate::dataset) cancelled: Option<Arc<AtomicBool>>,
}

impl SeriesBuilder {
    pub(in crate::dataset) fn new() -> Self {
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

    /// Which read path is used. [`Reader::Auto`] by default.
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

    /// Allows one more kind of difference between the files.
    pub fn allow(mut self, difference: Allow) -> Self {
        self.allowed.push(difference);
        self
    }

    /// Whether a file that is damaged, cut short or unreadable is left out, with a warning, rather
    /// than being an error. [`Series::skipped`](crate::Series::skipped) lists those files.
    pub fn skip_bad_files(self, skip_bad_files: bool) -> Self {
        Self { skip_bad_files, ..self }
    }

    /// Once `flag` is set, the scan stops at its next file with
    /// [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    pub(in crate::dataset) fn allows(&self, difference: Allow) -> bool {
        self.allowed.contains(&difference)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}
