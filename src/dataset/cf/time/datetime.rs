//! A date and a time of day, independent of any calendar.

use std::fmt;
use std::time::Duration;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The length of a day that ends in a leap second.
pub(super) const MAX_MICROS_PER_DAY: i64 = MICROS_PER_DAY + MICROS_PER_SECOND;

/// A value whose year is further from zero is taken for corrupt, not for a date.
pub(super) const MAX_YEAR: i64 = 1_000_000_000;

/// A date that need not exist in any calendar. Months and days count from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn of(time: Time) -> Self {
        Self { year: time.year.into(), month: time.month.into(), day: time.day.into() }
    }

    /// Splits a number such as 20200131.
    pub fn from_yyyymmdd(digits: i64) -> Self {
        Self { year: digits / 10_000, month: digits / 100 % 100, day: digits % 100 }
    }
}

/// A date and a time of day in a file's own calendar, to the microsecond.
///
/// It prints as `YYYY-MM-DDTHH:MM:SS`, with a fraction only when there is one. It parses from that
/// form or any shorter one, such as `2020-02` or `2020-02-30 06`, as the first instant that fits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    pub(super) year: i32,
    pub(super) month: u8,
    pub(super) day: u8,
    /// During a leap second, this is `MICROS_PER_DAY` or more.
    pub(super) micros_of_day: i64,
}

impl Time {
    /// The date must exist in some calendar.
    pub(super) fn new(date: Date, micros_of_day: i64) -> Self {
        Self { year: date.year as i32, month: date.month as u8, day: date.day as u8, micros_of_day }
    }

    /// Returns `None` if a field is out of range.
    pub(in crate::dataset) fn checked(
        year: i32,
        month: u8,
        day: u8,
        micros_of_day: i64,
    ) -> Option<Self> {
        let is_valid = i64::from(year).abs() <= 2 * MAX_YEAR
            && (1..=12).contains(&month)
            && (1..=31).contains(&day)
            && (0..MAX_MICROS_PER_DAY).contains(&micros_of_day);
        is_valid.then_some(Self { year, month, day, micros_of_day })
    }

    /// The year, month and day. Months and days count from 1; the year before 1 is 0.
    pub fn date(self) -> (i32, u8, u8) {
        (self.year, self.month, self.day)
    }

    /// The time since midnight.
    pub fn time_of_day(self) -> Duration {
        Duration::from_micros(self.micros_of_day.unsigned_abs())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.micros_of_day / MICROS_PER_SECOND;
        let micros = self.micros_of_day % MICROS_PER_SECOND;
        // A leap second belongs to the day's last minute, and prints as second 60.
        let minutes = (seconds / 60).min(24 * 60 - 1);
        let sign = if self.year < 0 { "-" } else { "" };
        write!(f, "{sign}{:04}-{:02}-{:02}", self.year.abs(), self.month, self.day)?;
        write!(f, "T{:02}:{:02}:{:02}", minutes / 60, minutes % 60, seconds - 60 * minutes)?;
        if micros == 0 {
            Ok(())
        } else {
            write!(f, ".{}", format!("{micros:06}").trim_end_matches('0'))
        }
    }
}
