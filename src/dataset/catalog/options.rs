//! The options that a series is opened with, and keeps. `builder.rs` has the methods that set them.

use crate::dataset::cf::StepDim;
use crate::store::{CancelFlag, descriptors};
use crate::util::cores::default_threads;
use crate::util::names::named;
use crate::{Reader, StorageOptions};

/// A scan of a remote file waits for most of its time.
const REMOTE_SCAN_THREADS: usize = 128;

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
    pub(in crate::dataset) threads: Option<usize>,
    pub(in crate::dataset) allowed: Vec<Allow>,
    pub(in crate::dataset) skip_bad_files: bool,
    /// Whether a program may still be writing the files. It is not saved.
    pub(in crate::dataset) follows: bool,
    pub(in crate::dataset) follows_open_files: bool,
    pub(in crate::dataset) storage: StorageOptions,
    pub(in crate::dataset) cancel: CancelFlag,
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
            threads: None,
            allowed: Vec::new(),
            skip_bad_files: false,
            follows: false,
            follows_open_files: false,
            storage: StorageOptions::default(),
            cancel: CancelFlag::default(),
        }
    }

    pub(in crate::dataset) fn allows(&self, difference: Allow) -> bool {
        self.allowed.contains(&difference)
    }

    /// How many files are read at once.
    pub(in crate::dataset) fn scan_threads(&self, has_remote_files: bool) -> usize {
        let default = || if has_remote_files { REMOTE_SCAN_THREADS } else { default_threads() };
        self.threads.unwrap_or_else(default).min(descriptors::max_open_files())
    }

    /// Whether a file that was scanned with `other` options would be scanned the same with these.
    pub(in crate::dataset) fn scans_like(&self, other: &Self) -> bool {
        self.reader == other.reader
            && self.step_dim == other.step_dim
            && self.time_var == other.time_var
            && self.time_from_name == other.time_from_name
    }

    /// These options, and those of an index wherever these have their defaults.
    pub(in crate::dataset) fn or_saved(mut self, saved: &Self) -> Self {
        if self.reader == Reader::Auto {
            self.reader = saved.reader;
        }
        if self.step_dim == StepDim::Auto {
            self.step_dim = saved.step_dim.clone();
        }
        if self.time_var.is_none() && self.time_from_name.is_none() {
            self.time_var = saved.time_var.clone();
            self.time_from_name = saved.time_from_name.clone();
        }
        self.coalesce = self.coalesce.or_else(|| saved.coalesce.clone());
        self.align |= saved.align;
        self.drop_repeats |= saved.drop_repeats;
        self.valid_range &= saved.valid_range;
        self.keep_order |= saved.keep_order;
        self.skip_bad_files |= saved.skip_bad_files;
        self.allowed.retain(|difference| !saved.allows(*difference));
        self.allowed.extend(&saved.allowed);
        self
    }
}
