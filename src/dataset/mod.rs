//! Series, their variables and steps, and the CF conventions. Knows no device.
//!
//! Each module imports only those listed below it:
//!
//! | module | job |
//! |---|---|
//! | [`series_api`] | the public methods of [`Series`] |
//! | [`opening`] | opens paths and indexes as a series, refreshes it, and writes its index |
//! | [`output`] | plans a NetCDF file that holds channels |
//! | [`persist`] | saves and restores a series, and encodes an index |
//! | [`select`] | resolves a channel to the elements that each file contributes |
//! | [`statistics`] | the record of each plane's statistics, its merging and its file |
//! | [`validate`] | checks that files, variables and joined series fit together |
//! | [`catalog`] | finds and scans files, and numbers their steps |
//! | [`cf`] | interprets one header by the CF conventions |

mod catalog;
mod cf;
mod opening;
mod output;
mod persist;
mod select;
mod series_api;
mod statistics;
mod validate;

pub use catalog::{Align, Allow, FileTexts, Series, SeriesBuilder, Skipped, Steps, VariableInfo};
pub(crate) use catalog::{Interval, StepTimes, TrajectoryStep};
pub(crate) use cf::TimePhase;
#[cfg(feature = "testing")]
pub use cf::decode_time;
pub use cf::{Attributes, Direction, Grouping, Offset, StepDim, Time};
pub(crate) use opening::SeriesWatch;
pub(crate) use output::{GroupAxis, OutputChannel, OutputPlan, ProbeSteps, StepAxis};
#[cfg(feature = "testing")]
pub use persist::describe_index;
pub use select::{
    Channel, Coordinate, Dimension, Geometry, GeometryVariable, Station, StationCell,
};
pub(crate) use select::{CheckedVariable, VariableKey};
pub(crate) use select::{
    ContentKey, FileSelection, Geographic, GridAngles, GridWeights, OutputOptions, Patch,
    ResolvedChannel, StoredSize, WeightedGrid, resolve_apart, resolve_channels,
};
pub(crate) use statistics::{ChannelEntry, Moments, PlaneSummary, StatisticsData};
pub use statistics::{Statistics, Weights};
