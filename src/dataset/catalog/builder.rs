//! Builds a series: sets its options, scans its files in parallel, and puts them in order.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::dating::{DatingOptions, find_time_var, no_time_var};
use super::duplicates::drop_duplicates;
use super::file_order::{check_names_fit, sort_by_time};
use super::options::{Allow, SeriesBuilder};
use super::origin::Origin;
use super::scan::Scan;
use super::scanned_file::ScannedFile;
use super::skipped::Skipped;
use crate::dataset::cf::StepDim;
use crate::format::{ScanOptions, Scanner};
use crate::store::{CancelFlag, FileLocation, retry};
use crate::util::parallel;
use crate::{Error, Reader, Result, StorageOptions};

/// More threads than this stop helping.
const MAX_SCAN_THREADS: usize = 256;

/// What a scanning thread keeps from one file to the next, to share equal metadata between them.
#[derive(Default)]
struct ThreadState {
    scanner: Scanner,
    previous: Option<Arc<ScannedFile>>,
}

enum ScanOutcome {
    Scanned(Arc<ScannedFile>),
    Skipped(Error),
}

/// What a scan may assume of the program that wrote a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::dataset) enum Writer {
    Gone,
    /// It has the file open, and has finished every step but the last.
    AtWork,
}

/// Scans one file.
pub(in crate::dataset) type ScanFn<'a> = dyn FnMut(Writer) -> Result<Arc<ScannedFile>> + 'a;

impl SeriesBuilder {
    /// Which read path is used. [`Reader::Auto`] by default.
    pub fn reader(self, reader: Reader) -> Self {
        Self { reader, ..self }
    }

    /// Which dimension is stepped along. [`StepDim::Auto`] by default.
    pub fn step_dim(self, step_dim: StepDim) -> Self {
        Self { step_dim, ..self }
    }

    /// Takes the times of the steps from this variable, such as a forecast's `valid_time`. Unless
    /// [`Self::step_dim`] says otherwise, the series steps along the variable's dimension.
    pub fn time_var(self, name: impl Into<String>) -> Self {
        Self { time_var: Some(name.into()), ..self }
    }

    /// Takes each file's time from its name, by a strftime pattern such as `rain_%d%m%Y.nc`. A `*` at
    /// either end of the pattern stands for any text. Each file must hold one step.
    pub fn time_from_name(self, pattern: impl Into<String>) -> Self {
        Self { time_from_name: Some(pattern.into()), ..self }
    }

    /// Whether reversed axes are flipped, and dimensions reordered, to match the first file's.
    pub fn align(self, align: bool) -> Self {
        Self { align, ..self }
    }

    /// Drops a dimension, such as ERA5's `expver`. Each value comes from the first index along the
    /// dimension at which it is not missing.
    pub fn coalesce(self, dimension: impl Into<String>) -> Self {
        Self { coalesce: Some(dimension.into()), ..self }
    }

    /// Whether only the first step at each time is kept. Files may then overlap.
    pub fn drop_repeats(self, drop_repeats: bool) -> Self {
        Self { drop_repeats, ..self }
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

    /// How many files are scanned at once. By default one for each core up to 64, or 128 if files are
    /// remote. At most 256, and fewer if the process has few file descriptors left.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads.min(MAX_SCAN_THREADS)), ..self }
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

    /// Whether a program may still be writing the files. Opening then leaves out an incomplete file and
    /// those after it, and waits until at least one is complete. Only the direct path reads them.
    /// [`FramesBuilder::follow`](crate::FramesBuilder::follow) plays the rest as it arrives.
    pub fn follow(self, follows: bool) -> Self {
        Self { follows: follows || self.follows_open_files, ..self }
    }

    /// Turns [`Self::follow`] on, and promises that the writer finishes each step before it begins the next.
    /// A classic file that the writer keeps open then gives every synced step but its last.
    pub fn follow_open_files(self, follows_open_files: bool) -> Self {
        Self { follows: self.follows || follows_open_files, follows_open_files, ..self }
    }

    /// How URLs are reached.
    pub fn storage(self, storage: StorageOptions) -> Self {
        Self { storage, ..self }
    }

    /// Once `flag` is set, the scan stops at its next file with [`Error::Cancelled`].
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancel: CancelFlag(flag), ..self }
    }

    /// Scans the files, but for those of which `find_scanned` has a scan that is still true.
    /// `with_coordinates` also reads their short coordinates.
    pub(in crate::dataset) fn scan(
        self,
        origin: Origin,
        locations: &[FileLocation],
        with_coordinates: bool,
        find_scanned: impl Fn(&FileLocation) -> Option<Arc<ScannedFile>> + Sync,
    ) -> Result<Scan> {
        let dating = DatingOptions::new(&self)?;
        if locations.is_empty() {
            return Err(Error::InvalidArgument("a series needs at least one file".into()));
        }
        let scan_file = |location: &FileLocation, state: &mut ThreadState| {
            if self.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            match find_scanned(location) {
                Some(scanned) => Ok(ScanOutcome::Scanned(scanned)),
                None => self.scan_file(location, &dating, with_coordinates, Writer::Gone, state),
            }
        };

        let mut files = Vec::new();
        let mut errors = Vec::new();
        let threads = self.scan_threads(locations.iter().any(FileLocation::is_remote));
        for outcome in parallel::map(locations, threads, scan_file)? {
            match outcome {
                ScanOutcome::Scanned(scanned) => files.push(scanned),
                ScanOutcome::Skipped(error) => errors.push(error),
            }
        }
        if files.is_empty() {
            return Err(errors.remove(0));
        }
        errors.iter().for_each(|error| log::warn!("skipped {error}"));

        if let Some(name) = &self.time_var
            && files.iter().all(|scanned| find_time_var(scanned.header(), name).is_none())
        {
            return Err(no_time_var(&files[0].metadata, name));
        }
        if let Some(pattern) = &self.time_from_name {
            check_names_fit(&files, pattern)?;
        }
        if let StepDim::Named(name) = &self.step_dim
            && !files.iter().any(|scanned| has_dimension(scanned, name))
        {
            let detail = format!("no variable has a dimension {name:?} to step along");
            return Err(Error::mismatch(&locations[0].path, detail));
        }
        if let Some(name) = &self.coalesce {
            check_coalesced_dimension(&files, name)?;
        }
        // A caller who orders the files, or lets them overlap, may mean to repeat one.
        if !self.keep_order && !self.allows(Allow::Overlap) {
            drop_duplicates(&mut files);
        }
        if !self.keep_order {
            sort_by_time(&mut files, self.time_var.is_some() || self.time_from_name.is_some());
        }
        Ok(Scan {
            prefix: String::new(),
            files: files.into(),
            skipped: errors.into_iter().map(Skipped::whole_file).collect(),
            options: self,
            origin,
            kept_times: None,
            lookups: Arc::default(),
        })
    }

    /// Scans each file within `around`, which gets the scan to call. No file's failure stops the others.
    pub(in crate::dataset) fn scan_apart<T: Send>(
        &self,
        locations: &[FileLocation],
        around: impl Fn(&FileLocation, &mut ScanFn<'_>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let dating = DatingOptions::new(self)?;
        let threads = self.scan_threads(locations.iter().any(FileLocation::is_remote));
        parallel::map(locations, threads, |location, state: &mut ThreadState| {
            if self.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let mut scan = |writer| match self.scan_file(location, &dating, true, writer, state)? {
                ScanOutcome::Scanned(scanned) => Ok(scanned),
                ScanOutcome::Skipped(error) => Err(error),
            };
            Ok(around(location, &mut scan))
        })
    }

    fn scan_file(
        &self,
        location: &FileLocation,
        dating: &DatingOptions<'_>,
        with_coordinates: bool,
        writer: Writer,
        state: &mut ThreadState,
    ) -> Result<ScanOutcome> {
        let options = ScanOptions {
            reader: self.reader,
            allows_touched: self.allows(Allow::Touched),
            is_open: writer == Writer::AtWork,
            cancel: self.cancel.clone(),
        };
        let result = retry::with_reopening(|| {
            let open = state.scanner.scan(location, &options)?;
            ScannedFile::new(&open, dating, with_coordinates, state.previous.as_deref())
        });
        match result {
            Ok(scanned) => {
                let scanned = Arc::new(scanned);
                state.previous = Some(Arc::clone(&scanned));
                Ok(ScanOutcome::Scanned(scanned))
            }
            Err(error) if self.skip_bad_files && is_fault_of_file(&error) => {
                Ok(ScanOutcome::Skipped(error))
            }
            Err(error) => Err(error),
        }
    }
}

/// A header that no parser can read may be damaged, though nothing proves it.
fn is_fault_of_file(error: &Error) -> bool {
    error.bad_file().is_some() || matches!(error, Error::Unsupported { .. })
}

fn has_dimension(scanned: &ScannedFile, name: &str) -> bool {
    let variables = scanned.header().variables.iter();
    variables.flat_map(|variable| &variable.dimensions).any(|dimension| dimension.name == name)
}

/// An absent dimension is no error, because ERA5's `expver` comes and goes as the archive is updated.
fn check_coalesced_dimension(files: &[Arc<ScannedFile>], name: &str) -> Result<()> {
    if !files.iter().any(|scanned| has_dimension(scanned, name)) {
        log::warn!("no variable has a dimension {name:?} to coalesce");
    }
    for scanned in files {
        for (variable, stepping) in scanned.header().variables.iter().zip(&*scanned.stepping) {
            if stepping.step_axis.is_some_and(|axis| variable.dimensions[axis].name == name) {
                let detail =
                    format!("{} steps along {name}, which cannot be coalesced", variable.name);
                return Err(Error::mismatch(scanned.path(), detail));
            }
        }
    }
    Ok(())
}
