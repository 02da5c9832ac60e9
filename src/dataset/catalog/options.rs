//! The options that a series is opened with, and keeps. `builder.rs` has the methods that set them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Reader;
use crate::dataset::cf::StepDim;
use crate::util::cores::default_threads;
use crate::util::names::named;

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
    /// A file's time of modification, where its length, header and times are as scanned. The values
    /// of such a file may have been overwritten.
    Touched,
}

named!(Allow, "difference": Overlap = "overlap", Units = "units", Calendars = "calendars",
    Coordinates = "coordinates", Touched = "touched");

/// Options for opening a [`Series`](crate::Series).
#[derive(Debug, Clone)]
#[must_use]
pub struct SeriesBuilder {
    pub(in crate::dataset) reader: Reader,
    pub(in crate::dataset) step_dim: StepDim,
    pub(in crate::dataset) time_var: Option<String>,
    pub(in crate::dataset) time_from_name: Option<String>,
    pub(in crate::dataset) align: bool,
    pub(in crate::dataset) coalesce: Option<String>,
    pub(in crate::dataset) drop_repeats: bool,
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
            time_var: None,
            time_from_name: None,
            align: false,
            coalesce: None,
            drop_repeats: false,
            valid_range: true,
            keep_order: false,
            threads: default_threads(),
            allowed: Vec::new(),
            skip_bad_files: false,
            cancelled: None,
        }
    }

    pub(in crate::dataset) fn allows(&self, difference: Allow) -> bool {
        self.allowed.contains(&difference)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}
