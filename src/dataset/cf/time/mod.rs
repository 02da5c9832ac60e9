//! CF time: turns a coordinate's numbers into dates of its calendar, and parses dates from text.

mod calendar;
mod datetime;
mod leap_seconds;
mod parser;
mod period;
mod units;

pub(crate) use calendar::Calendar;
pub use datetime::Time;
pub(crate) use units::TimeUnits;
#[cfg(feature = "testing")]
pub use units::decode_time;
