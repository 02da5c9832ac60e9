//! CF time: turns a coordinate's numbers into dates of its calendar, and parses dates from text.

mod calendar;
mod date;
mod datetime;
mod leap_seconds;
mod parser;
mod units;

pub(crate) use calendar::Calendar;
pub use datetime::Time;
pub(crate) use units::TimeUnits;
#[cfg(feature = "testing")]
pub use units::decode_time;
