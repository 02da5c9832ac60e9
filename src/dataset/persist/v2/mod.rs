//! Version 2 of the saved series. It adds options and sources of time to [version 1](super::v1),
//! whose wire encoding and other records it shares.
//!
//! **Frozen**, as version 1 is, and it imports nothing else from the crate.
//! `tests/fixtures/series_v2` pins the bytes.

use std::rc::Rc;

pub(super) use super::v1::{
    Attribute, AttributeValue, Calendar, Codec, Coordinate, DType, Dimension, FileMetadata,
    FileVersion, Format, Number, ReadPath, Route, Sharding, SkippedFile, StepDim, Stepping, Time,
    Times, Variable, ZarrArray, ZarrRoot, deserialize,
};
use super::v1::{Reader, Wire, Writer, wire_enums, wire_structs};

/// One scan for a plain series, or one per joined series. Never empty.
pub(crate) type Payload = Rc<Vec<Scan>>;

wire_structs! {
    struct Scan {
        /// Empty, or the names given in joins, each followed by a slash.
        prefix: String,
        /// Never empty.
        files: Rc<Vec<Rc<ScannedFile>>>,
        skipped: Vec<SkippedFile>,
        options: Options,
        /// The times that a join on common times kept, written in ascending order.
        kept_times: Option<Rc<Vec<Time>>>,
    }

    struct Options {
        read_path: ReadPath,
        step_dim: StepDim,
        valid_range: bool,
        keep_order: bool,
        allowed: Vec<Allow>,
        skip_bad_files: bool,
        time_var: Option<String>,
        time_from_name: Option<String>,
        align: bool,
        coalesce: Option<String>,
        drop_repeats: bool,
    }

    struct ScannedFile {
        metadata: Rc<FileMetadata>,
        /// One per variable. Each names an entry of `time_entries`.
        stepping: Rc<Vec<Stepping>>,
        /// In the order in which they were read.
        time_entries: Vec<TimeEntry>,
        /// The entry of the largest variable with times of its own.
        primary_time_entry: Option<usize>,
        /// The entry that dates the file as a whole.
        file_time_entry: Option<usize>,
        coordinates: Rc<Vec<Coordinate>>,
    }

    struct TimeEntry {
        source: TimeSource,
        times: Times,
        /// Where `times` correct the rounding of floats: the times that those give as they stand.
        uncorrected: Option<Vec<Option<Time>>>,
    }
}

wire_enums! {
    enum Allow {
        0 => Overlap,
        1 => Units,
        2 => Calendars,
        3 => Coordinates,
        4 => Touched,
    }

    /// Each number is a variable's position in the header.
    enum TimeSource {
        0 => SavedInVersion1 { index: usize },
        1 => Counts { index: usize },
        2 => Text { index: usize },
        3 => DaysAndMillis { days: usize, millis: usize },
        4 => DateFlags { index: usize },
        5 => Digits { index: usize, seconds: Option<usize> },
        6 => Coverage,
        7 => FileName,
        8 => LeadTimes { lead: usize, reference: usize },
    }
}
