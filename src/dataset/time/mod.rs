//! CF time: turns a coordinate's numbers into dates of its calendar.

mod calendar;
mod units;

use std::fmt;

pub(super) use units::TimeUnits;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// A date and a time of day in a file's own calendar, to the microsecond.
///
/// It prints as `YYYY-MM-DDTHH:MM:SS`, with a fraction only when there is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    year: i32,
    month: u8,
    day: u8,
    micros_of_day: i64,
}

impl Time {
    /// The year, month and day. Months and days count from 1; the year before 1 is 0.
    pub fn date(self) -> (i32, u8, u8) {
        (self.year, self.month, self.day)
    }

    /// The time since midnight.
    pub fn time_of_day(self) -> std::time::Duration {
        std::time::Duration::from_micros(self.micros_of_day.unsigned_abs())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, micros) =
            (self.micros_of_day / MICROS_PER_SECOND, self.micros_of_day % MICROS_PER_SECOND);
        let sign = if self.year < 0 { "-" } else { "" };
        write!(f, "{sign}{:04}-{:02}-{:02}", self.year.abs(), self.month, self.day)?;
        write!(f, "T{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if micros == 0 {
            Ok(())
        } else {
            write!(f, ".{}", format!("{micros:06}").trim_end_matches('0'))
        }
    }
}
