//! Interprets a header by the CF conventions: packing, coordinates, step dimensions and time.
//!
//! Nothing here reads a file, or compares two.

mod attributes;
mod coordinates;
pub(super) mod direction;
pub(super) mod packing;
pub(super) mod roles;
mod step_dim;
mod time;
pub(super) mod units;

pub use attributes::Attributes;
pub(super) use coordinates::{auxiliary_coordinates, has_time_units, time_candidates};
pub use direction::Direction;
pub(super) use step_dim::StepAxis;
pub use step_dim::StepDim;
pub use time::Time;
#[cfg(feature = "testing")]
pub use time::decode_time;
pub(super) use time::{Calendar, TimeUnits};
