//! Series, their variables and steps, and the CF conventions. Knows no device.
//!
//! Each folder imports only those listed below it:
//!
//! | folder | job | methods of [`Series`] |
//! |---|---|---|
//! | [`persist`] | saves and restores a series | `to_bytes`, `from_bytes` |
//! | [`select`] | resolves a channel to the elements that each file contributes | `dimensions` |
//! | [`validate`] | checks that files and variables fit together | `steps`, `common_steps`, `check`, `join` |
//! | [`catalog`] | finds and scans files, and numbers their steps | `open`, `variables` and the rest |
//! | [`cf`] | interprets one header by the CF conventions | |

mod catalog;
mod cf;
mod persist;
mod select;
mod validate;

pub use catalog::{Align, Allow, Series, SeriesBuilder, Skipped, Steps, VariableInfo};
#[cfg(feature = "testing")]
pub use cf::decode_time;
pub use cf::{Attributes, Direction, StepDim, Time};
pub use select::{Channel, Coordinate, Dimension};
pub(crate) use select::{
    ContentKey, FileSelection, OutputOptions, ResolvedChannel, StoredSize, resolve_channels,
};
