//! Builds a series: sets its options, scans its files in parallel, and puts them in order.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::dating::{DatingOptions, find_time_var, no_time_var};
use super::discover::expand;
use super::duplicates::drop_duplicates;
use super::file_order::{check_names_fit, sort_by_time};
use super::options::{Allow, SeriesBuilder};
use super::scan::Scan;
use super::scanned_file::ScannedFile;
use super::series::Series;
use super::skipped::Skipped;
use crate::dataset::cf::StepDim;
use crate::format::Scanner;
use crate::store::{descriptors, retry};
use crate::util::parallel;
use crate::{Error, Reader, Result};

/// More threads than this stop helping.
const MAX_SCAN_THREADS: usize = 64;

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

    /// How many files are scanned at once. One for each core by default, at most 64, and fewer if
    /// the process has few file descriptors left.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.min(MAX_SCAN_THREADS), ..self }
    }

    /// Allows one more kind of difference between the files.
    pub fn allow(mut self, difference: Allow) -> Self {
        self.allowed.push(difference);
        self
    }

    /// Whether a file that is damaged, cut short or unreadable is left out, with a warning, rather
    /// than being an error. [`Series::skipped`] lists those files.
    pub fn skip_bad_files(self, skip_bad_files: bool) -> Self {
        Self { skip_bad_files, ..self }
    }

    /// Once `flag` is set, the scan stops at its next file with [`Error::Cancelled`].
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    /// Scans files, folders and globs.
    pub fn open(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Series> {
        let dating = DatingOptions::new(&self)?;
        let expanded = paths.into_iter().map(|path| expand(path.as_ref()));
        let paths = expanded.collect::<Result<Vec<_>>>()?.concat();
        if paths.is_empty() {
            return Err(Error::InvalidArgument("a series needs at least one file".into()));
        }
        // A single file has no other grid to be compared with.
        let with_coordinates = paths.len() > 1;
        let scan_file = |path: &PathBuf, state: &mut ThreadState| {
            self.scan_file(path, &dating, with_coordinates, state)
        };

        let mut files = Vec::new();
        let mut errors = Vec::new();
        let threads = self.threads.min(descriptors::max_open_files());
        for outcome in parallel::map(&paths, threads, scan_file)? {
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
            return Err(Error::mismatch(&paths[0], detail));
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
        let scan = Scan {
            prefix: String::new(),
            files: files.into(),
            skipped: errors.into_iter().map(Skipped::whole_file).collect(),
            options: self,
            kept_times: None,
            lookups: Arc::default(),
        };
        Ok(Series { scans: [scan].into() })
    }

    fn scan_file(
        &self,
        path: &Path,
        dating: &DatingOptions<'_>,
        with_coordinates: bool,
        state: &mut ThreadState,
    ) -> Result<ScanOutcome> {
        if self.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let result = retry::with_reopening(|| {
            let open = state.scanner.scan(path, self.reader, self.allows(Allow::Touched))?;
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
