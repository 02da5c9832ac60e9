//! CF time: turns a coordinate's numbers into dates of its calendar, and parses dates from text.

mod calendar;
mod date;
mod datetime;
mod grouping;
mod leap_seconds;
mod name_pattern;
mod offset;
mod parser;
mod phase;
mod rounding;
mod spelling;
mod stated;
mod units;

pub(crate) use calendar::Calendar;
pub(crate) use date::MICROS_PER_DAY;
pub use datetime::Time;
pub use grouping::Grouping;
pub(crate) use name_pattern::NamePattern;
pub use offset::Offset;
pub(crate) use phase::TimePhase;
pub(crate) use rounding::{MAX_EXACT_F32, round_f32_times};
pub(crate) use stated::DigitLayout;
pub(crate) use units::TimeUnits;
#[cfg(feature = "testing")]
pub use units::decode_time;
