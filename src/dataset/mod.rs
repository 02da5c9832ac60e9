//! Series, their variables and steps, and the CF conventions. Knows no device.

mod align;
mod attributes;
mod breaks;
mod cf;
mod channel;
mod checks;
mod dimension;
mod discover;
mod grid;
mod home;
mod info;
mod join;
mod member;
mod open;
mod origin;
mod persist;
mod region;
mod roles;
mod series;
mod sets;
mod skipped;
mod step_dim;
mod steps;
mod time;
mod track;
mod values;

pub(crate) use align::{OutputOptions, resolve_channels};
pub use attributes::Attributes;
pub use channel::Channel;
pub use dimension::{Coordinate, Dimension, Direction};
pub use info::VariableInfo;
pub use join::Align;
pub use open::{Allow, SeriesBuilder};
pub(crate) use origin::ContentKey;
pub use series::Series;
pub use skipped::Skipped;
pub use step_dim::StepDim;
pub use steps::Steps;
pub use time::Time;
#[cfg(feature = "testing")]
pub use time::decode_time;
pub(crate) use track::{FileSelection, ResolvedChannel, StoredSize};
