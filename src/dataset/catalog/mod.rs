//! Finds and scans the files of a series, and numbers each variable's steps through them.
//!
//! A [`Series`] has one [`Scan`], or several after a join. A scan lists [`ScannedFile`]s in order.
//! A [`FileVariable`] is one variable in one of those files, and [`Steps`] numbers the steps of a
//! list of them. Nothing here checks that the files fit together.

pub(super) mod align;
mod breaks;
mod builder;
mod dating;
mod discover;
mod duplicates;
mod even_spacing;
mod file_order;
mod file_sets;
mod file_times;
mod file_variable;
pub(super) mod join;
mod options;
mod origin;
mod scan;
mod scanned_file;
mod series;
mod skipped;
mod step_times;
mod steps;
mod stored;
mod time_bounds;
mod uncorrected_times;
mod variable_index;
mod variable_info;
pub(super) mod whole_variable;
mod wildcards;
mod zarr_stores;

pub(super) use builder::{ScanFn, Writer};
pub(super) use dating::Stepping;
pub(super) use discover::{expand_all, is_index, name_pattern};
pub(super) use file_sets::FileSteps;
pub(super) use file_times::{DecodedTimes, TimeEntry, describe_time_variable};
pub(super) use file_variable::{FileVariable, FrameAxis};
pub use join::Align;
pub use options::{Allow, SeriesBuilder};
pub(super) use origin::{Origin, Source};
pub(super) use scan::{Scan, VariableFiles};
pub(super) use scanned_file::{CachedCoordinate, ScannedFile};
pub use series::Series;
pub use skipped::Skipped;
pub(crate) use step_times::{StepTimes, TrajectoryStep};
pub(super) use steps::FileRun;
pub use steps::Steps;
pub use stored::FileTexts;
pub(crate) use time_bounds::Interval;
pub use variable_info::VariableInfo;
