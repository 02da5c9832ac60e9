//! Parses a [`Time`] from text, in which a short date stands for a whole period.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::calendar::Calendar;
use super::datetime::{MAX_MICROS_PER_DAY, MICROS_PER_DAY, MICROS_PER_SECOND, Time};
use super::parser::{DateParser, ParsedTime, Precision};
use crate::{Error, Result};

impl Time {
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
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::period(text).map(|period| *period.start())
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
