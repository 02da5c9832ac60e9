//! The options that every subcommand takes: which files make the series, and how they are scanned.

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use ncfeed::{Allow, Error, Reader, Series, SeriesBuilder, StepDim, StorageOptions};

use crate::error::CommandError;

/// Headings in `--help`, which follow a subcommand's specific options.
pub const SELECTION_HEADING: &str = "What is read";
pub const LOADING_HEADING: &str = "How it is read";

#[derive(clap::Args)]
pub struct SeriesOptions {
    /// Files, Zarr stores, folders or quoted globs, taken in time order; each may be a URL: s3://, gs://, az://, http(s)://.
    /// Every subcommand but `index` also takes an index
    #[arg(required = true)]
    paths: Vec<PathBuf>,

    /// The dimension to step along, or `none` for one step per file [default: the time dimension]
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "NAME|none")]
    step_dim: Option<String>,

    /// The variable that dates the steps, such as a forecast's valid_time
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "NAME", conflicts_with = "time_from_name")]
    time_var: Option<String>,

    /// Date each file by its name, with a strftime pattern such as rain_%d%m%Y.nc
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "PATTERN")]
    time_from_name: Option<String>,

    /// Flip reversed axes and reorder dimensions, to match the first file
    #[arg(help_heading = SELECTION_HEADING, long)]
    align: bool,

    /// Drop a dimension such as ERA5's expver, taking each value from the first index that has it
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DIM")]
    coalesce: Option<String>,

    /// Keep only the first step at each time
    #[arg(help_heading = SELECTION_HEADING, long)]
    drop_repeats: bool,

    /// Leave out files that cannot be opened, with a warning
    #[arg(help_heading = SELECTION_HEADING, long)]
    skip_bad_files: bool,

    /// Keep values outside valid_range, valid_min and valid_max
    #[arg(help_heading = SELECTION_HEADING, long)]
    no_valid_range: bool,

    /// Ways in which the files may differ, separated by commas: overlap, units, calendars, coordinates, touched
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Allow>,

    /// How URLs are reached; may be repeated. Keys: endpoint, region, profile, account, anonymous, header,
    /// token, credentials=instance, cache_dir, cache_size, timeout, retries and others
    // Not parsed by clap, whose messages would repeat a secret.
    #[arg(help_heading = LOADING_HEADING, long, value_name = "KEY=VALUE")]
    storage: Vec<String>,

    /// Which code reads the files
    #[arg(help_heading = LOADING_HEADING, long, value_name = "auto|direct|library", default_value_t)]
    reader: Reader,

    /// Threads that read and decompress [default: one per core]
    #[arg(help_heading = LOADING_HEADING, long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

impl SeriesOptions {
    /// Calls `open` with the paths, and a builder that has these options.
    pub fn open(
        &self,
        open: impl FnOnce(SeriesBuilder, &[PathBuf]) -> ncfeed::Result<Series>,
    ) -> Result<Series, CommandError> {
        let mut storage = StorageOptions::default();
        for pair in &self.storage {
            storage = storage.set_pair(pair)?;
        }
        let step_dim = self.step_dim.as_deref().map(StepDim::from).unwrap_or_default();
        let mut builder = Series::builder()
            .storage(storage)
            .reader(self.reader)
            .step_dim(step_dim)
            .valid_range(!self.no_valid_range)
            .align(self.align)
            .drop_repeats(self.drop_repeats)
            .skip_bad_files(self.skip_bad_files);
        if let Some(name) = &self.time_var {
            builder = builder.time_var(name);
        }
        if let Some(pattern) = &self.time_from_name {
            builder = builder.time_from_name(pattern);
        }
        if let Some(dimension) = &self.coalesce {
            builder = builder.coalesce(dimension);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.get());
        }
        builder = self.allow.iter().copied().fold(builder, SeriesBuilder::allow);
        open(builder, &self.paths).map_err(|error| match self.could_skip(&error) {
            true => CommandError::BadFile(error),
            false => error.into(),
        })
    }

    /// Whether `--skip-bad-files` would get past the error.
    fn could_skip(&self, error: &Error) -> bool {
        let is_bad_file = match error {
            // A server's refusal has no errno, and is seldom about one file.
            Error::Io { cause, .. } => {
                cause.kind() == ErrorKind::PermissionDenied && cause.raw_os_error().is_some()
            }
            Error::NotNetcdf { .. }
            | Error::Truncated { .. }
            | Error::Damaged { .. }
            | Error::BeingWritten { .. } => true,
            _ => false,
        };
        let is_only_path = matches!(&self.paths[..], [only] if error.path() == Some(only));
        is_bad_file && !is_only_path && !self.skip_bad_files
    }
}
