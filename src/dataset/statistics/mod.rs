//! [`Statistics`]: the record of each plane's moments, which merges and is saved to a file.
//!
//! `frames/statistics` computes it, and `select` normalises channels by it.

mod file;
mod levels;
mod merge;
mod moments;
mod record;

pub(crate) use levels::LevelDimension;
pub(crate) use moments::{Moments, PlaneSummary};
pub(crate) use record::{ChannelEntry, StatisticsData};
pub use record::{Statistics, Weights};
