//! Interprets a header by the CF conventions: packing, coordinates, step dimensions and time.
//!
//! Nothing here reads a file.

mod attributes;
pub(super) mod coordinate_values;
mod coordinates;
pub(super) mod direction;
mod global_times;
pub(super) mod packing;
pub(super) mod references;
pub(super) mod roles;
mod step_dim;
mod time;
mod time_sources;
pub(super) mod units;

pub use attributes::Attributes;
pub(super) use coordinates::{
    auxiliary_coordinates, calendar_name, calendar_of, has_time_units, micros_per_lead_unit,
    time_units,
};
pub use direction::Direction;
pub(super) use global_times::{MPAS_CALENDAR_ATTRIBUTE, coverage_start, is_coverage_attribute};
pub use step_dim::StepDim;
pub(super) use step_dim::{StepAxis, is_named_like_date};
pub(crate) use time::TimePhase;
#[cfg(feature = "testing")]
pub use time::decode_time;
pub(super) use time::{
    Calendar, DigitLayout, MAX_EXACT_F32, MICROS_PER_DAY, NamePattern, TimeUnits, round_f32_times,
};
pub use time::{Grouping, Offset, Time};
pub(super) use time_sources::{
    Candidate, Evidence, SearchKey, TimeSource, TimeSources, is_model_clock, states_units,
};
