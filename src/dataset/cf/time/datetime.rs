//! A date with a time of day: how it is parsed, printed, and measured in a calendar.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::calendar::{Calendar, GREGORIAN_REFORM};
use super::date::{Date, MAX_MICROS_PER_DAY, MAX_YEAR, MICROS_PER_DAY, MICROS_PER_SECOND};
use super::leap_seconds;
use super::parser::{DateParser, ParsedTime, Precision};
use crate::{Error, Result};

/// A date and a time of day in a file's own calendar, to the microsecond.
///
/// It prints as `YYYY-MM-DDTHH:MM:SS`, with a fraction only when there is one. It parses from that
/// form or any shorter one, such as `2020-02` or `2020-02-30 06`, as the first instant that fits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    year: i32,
    month: u8,
    day: u8,
    /// During a leap second, this is `MICROS_PER_DAY` or more.
    micros_of_day: i64,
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

    /// The seconds from `start` to `end`, in a CF calendar such as [`Steps::calendar`](crate::Steps::calendar)
    /// gives. They are negative if `start` is later. Only `utc` counts leap seconds. A time that the calendar
    /// lacks is an error.
    ///
    /// ```
    /// let [february, march]: [ncfeed::Time; 2] = ["2001-02".parse()?, "2001-03".parse()?];
    /// assert_eq!(ncfeed::Time::seconds_between("360_day", february, march)?, 30.0 * 86_400.0);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn seconds_between(calendar: &str, start: Self, end: Self) -> Result<f64> {
        let calendar = Calendar::parse(calendar)
            .ok_or_else(|| Error::InvalidArgument(format!("{calendar:?} is not a CF calendar")))?;
        let elapsed = |time: Self| {
            time.elapsed_micros(calendar).ok_or_else(|| {
                Error::InvalidArgument(format!("the calendar {} has no {time}", calendar.name()))
            })
        };
        Ok((elapsed(end)? - elapsed(start)?) as f64 / MICROS_PER_SECOND as f64)
    }

    /// Microseconds since day 0, with any leap seconds, if the calendar has this time.
    fn elapsed_micros(self, calendar: Calendar) -> Option<i128> {
        let day = calendar.day_number(self.to_date())?;
        let midnight = |day: i64| {
            let leaps =
                if calendar == Calendar::Utc { leap_seconds::micros_before(day) } else { 0 };
            i128::from(day) * i128::from(MICROS_PER_DAY) + i128::from(leaps)
        };
        Some(midnight(day) + i128::from(self.micros_of_day))
            .filter(|&micros| micros < midnight(day + 1))
    }

    /// All times that begin with `text`, in any calendar: `2020-02` is the whole month.
    ///
    /// ```
    /// let day = ncfeed::Time::period("2020-08-02")?;
    /// assert!(day.contains(&"2020-08-02T23:30".parse()?));
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn period(text: &str) -> Result<RangeInclusive<Self>> {
        let (first, precision) = Self::parse(text).ok_or_else(|| {
            let examples = "2020-01-31, 2020-01-31T18:00 or 2020-01";
            Error::InvalidArgument(format!("{text:?} is not a date such as {examples}"))
        })?;
        let end_of_day = Self { micros_of_day: MAX_MICROS_PER_DAY - 1, ..first };
        let last = match precision {
            Precision::Year => Self { month: 12, day: 31, ..end_of_day },
            Precision::Month => Self { day: 31, ..end_of_day },
            Precision::Day => end_of_day,
            // The last hour and the last minute of a day include its leap second.
            Precision::Micros(unit)
                if unit > MICROS_PER_SECOND && first.micros_of_day + unit == MICROS_PER_DAY =>
            {
                end_of_day
            }
            Precision::Micros(unit) => {
                Self { micros_of_day: first.micros_of_day + unit - 1, ..first }
            }
        };
        Ok(first..=last)
    }

    /// Parses one row of WRF's `Times`, such as `2005-08-28_12:00:00`.
    pub(in crate::dataset) fn from_wrf(row: &[u8]) -> Option<Self> {
        let text = str::from_utf8(row.split(|&byte| byte == 0).next()?).ok()?;
        let (time, precision) = Self::parse(text)?;
        matches!(precision, Precision::Micros(_)).then_some(time)
    }

    /// Accepts a date that exists in some calendar, with no zone or that of UTC.
    fn parse(text: &str) -> Option<(Self, Precision)> {
        let text = text.to_ascii_lowercase();
        let mut parser = DateParser::new(&text);
        let ParsedTime { date, micros_of_day, precision } = parser.date_and_time()?;
        // Between them, these two have the dates of all calendars.
        let calendars = [Calendar::AllLeap, Calendar::Days360];
        let date_exists = calendars.iter().any(|calendar| calendar.day_number(date).is_some());
        let day_len = if parser.saw_leap_second() { MAX_MICROS_PER_DAY } else { MICROS_PER_DAY };
        let is_valid = date_exists && micros_of_day < day_len && parser.zone_offset()? == 0;
        is_valid.then(|| (Self::new(date, micros_of_day), precision))
    }

    pub(super) fn micros_of_day(self) -> i64 {
        self.micros_of_day
    }

    pub(super) fn to_date(self) -> Date {
        Date { year: self.year.into(), month: self.month.into(), day: self.day.into() }
    }
}

impl Calendar {
    /// The simplest calendar that has the same dates from `earliest` on. Two calendars are compatible
    /// if this is the same for both.
    pub fn equivalent_from(self, earliest: Time) -> Self {
        match self {
            Self::Standard if earliest.to_date() < GREGORIAN_REFORM => self,
            Self::Standard | Self::Utc => Self::ProlepticGregorian,
            _ => self,
        }
    }

    /// The time that is `micros` later, without leap seconds.
    pub fn shift(self, time: Time, micros: i64) -> Time {
        if micros == 0 {
            return time;
        }
        let micros = time.micros_of_day + micros;
        let day = self.day_number_unchecked(time.to_date()) + micros.div_euclid(MICROS_PER_DAY);
        Time::new(self.date(day), micros.rem_euclid(MICROS_PER_DAY))
    }

    /// The time halfway between two.
    pub fn midpoint(self, start: Time, end: Time) -> Time {
        let micros = self.micros(start).midpoint(self.micros(end));
        let day = micros.div_euclid(MICROS_PER_DAY.into()) as i64;
        Time::new(self.date(day), micros.rem_euclid(MICROS_PER_DAY.into()) as i64)
    }

    /// Microseconds since day 0, without leap seconds. A day past the end of its month, such as
    /// 30 February, is clamped to that end.
    pub fn micros(self, time: Time) -> i128 {
        let midnight =
            |date| i128::from(self.day_number_unchecked(date)) * i128::from(MICROS_PER_DAY);
        let date = time.to_date();
        let end_of_month = midnight(Date { month: date.month + 1, day: 1, ..date }) - 1;
        (midnight(date) + i128::from(time.micros_of_day)).min(end_of_month)
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::period(text).map(|period| *period.start())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_date_stands_for_its_whole_period() {
        for (text, first, inside, after) in [
            ("2020", "2020-01-01T00:00:00", "2020-12-31T23:59:60.5", "2021"),
            ("2020-2", "2020-02-01T00:00:00", "2020-02-30T23:59", "2020-03"),
            ("20200230", "2020-02-30T00:00:00", "2020-02-30 23:59:59", "2020-03-01"),
            ("2020-01-31 06", "2020-01-31T06:00:00", "2020-01-31T06:59", "2020-01-31T07"),
            ("2016-12-31T23:59", "2016-12-31T23:59:00", "2016-12-31T23:59:60.5", "2017"),
            ("-0001-01-31T06:30Z", "-0001-01-31T06:30:00", "-1-1-31 6:30:59", "-1-1-31 6:31"),
        ] {
            let period = Time::period(text).unwrap();
            assert_eq!(period.start().to_string(), first);
            assert!(period.contains(&inside.parse().unwrap()), "{text}");
            assert!(!period.contains(&after.parse().unwrap()), "{text}");
        }
    }

    #[test]
    fn a_leap_second_is_no_way_past_the_end_of_a_day() {
        for text in ["2020-12-31T24:59:60.5", "2020-12-31T24:00:60"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
            assert_eq!(Time::from_wrf(text.as_bytes()), None);
        }
    }

    #[test]
    fn what_no_calendar_has_is_no_date() {
        let texts = "today 2020-13 2020-00 2020-02-31 2020-04-31 202001 2020-01-01T24:00 \
                     2020-01-01T00:00+01:00 2020-01-01x 01/02/2020";
        for text in texts.split_whitespace().chain([""]) {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
