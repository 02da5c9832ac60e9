//! Parses `UNIT since DATE [TIME] [ZONE]`, and applies it.

use super::calendar::{Calendar, Date};
use super::{MICROS_PER_DAY, MICROS_PER_SECOND, Time};
use crate::decode::Number;

/// Beyond this many years from zero, a value is a fault rather than a date.
const MAX_YEAR: i64 = 1_000_000_000;

pub(in crate::dataset) struct TimeUnits {
    calendar: Calendar,
    nanos_per_unit: i128,
    /// Since the start of the calendar's day 0, in UTC.
    epoch_micros: i128,
}

impl TimeUnits {
    /// `calendar` is empty where the file names none.
    pub fn parse(units: &str, calendar: &str) -> Option<Self> {
        let calendar = Calendar::parse(calendar)?;
        let units = units.to_ascii_lowercase();
        let (unit, epoch) = units.split_once(" since ")?;
        let mut text = Text(epoch.trim());
        let (mut year, month, day) = text.date()?;
        if year < 0 && matches!(calendar, Calendar::Standard | Calendar::Julian) {
            // In these calendars the year before 1 is written -1.
            year += 1;
        }
        let days = calendar.day_number((year, month, day))?;
        let micros = text.time_of_day()? - text.zone()?;
        Some(Self {
            calendar,
            nanos_per_unit: nanos_per(unit.trim(), calendar)?,
            epoch_micros: i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros),
        })
    }

    pub fn time(&self, value: Number) -> Option<Time> {
        // The whole part is scaled exactly: in `f64` the product would lose microseconds.
        let (whole, fraction) = match value {
            Number::Int(whole) => (whole, 0.0),
            Number::Float(value) => (value.is_finite().then_some(value as i128)?, value.fract()),
        };
        let rounded_fraction = (fraction * self.nanos_per_unit as f64) as i128 + 500;
        let nanos = whole.checked_mul(self.nanos_per_unit)?.checked_add(rounded_fraction)?;
        let micros = nanos.div_euclid(1000) + self.epoch_micros;
        let days = i64::try_from(micros.div_euclid(MICROS_PER_DAY.into())).ok()?;
        let (year, month, day) =
            (days / 360).abs().lt(&MAX_YEAR).then(|| self.calendar.date(days))?;
        let micros_of_day = micros.rem_euclid(MICROS_PER_DAY.into()) as i64;
        Some(Time { year: year as i32, month: month as u8, day: day as u8, micros_of_day })
    }
}

fn nanos_per(unit: &str, calendar: Calendar) -> Option<i128> {
    const SECOND: i128 = 1_000_000_000;
    const DAY: i128 = 86_400 * SECOND;
    let singular = unit.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(unit);
    Some(match (singular, calendar) {
        ("nanosecond" | "nsec" | "ns", _) => 1,
        ("microsecond" | "usec" | "us", _) => 1_000,
        ("millisecond" | "msec" | "ms", _) => 1_000_000,
        ("second" | "sec" | "s", _) => SECOND,
        ("minute" | "min", _) => 60 * SECOND,
        ("hour" | "hr" | "h", _) => 3600 * SECOND,
        ("day" | "d", _) => DAY,
        ("week", _) => 7 * DAY,
        // Months and years have a length only in calendars where they never vary.
        ("month", Calendar::Days360) => 30 * DAY,
        ("year" | "yr", Calendar::Days360) => 360 * DAY,
        ("year" | "yr" | "common_year", Calendar::NoLeap) => 365 * DAY,
        ("year" | "yr", Calendar::AllLeap) => 366 * DAY,
        _ => return None,
    })
}

/// What is left to parse, in lower case.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    fn number(&mut self, below: i64) -> Option<i64> {
        self.digits().parse().ok().filter(|&number| number < below)
    }

    /// The number after `separator`, or `default` where there is no separator.
    fn field(&mut self, separator: &str, below: i64, default: i64) -> Option<i64> {
        if self.skip(separator) { self.number(below) } else { Some(default) }
    }

    fn date(&mut self) -> Option<Date> {
        let sign = if self.skip("-") { -1 } else { 1 };
        let digits = self.digits();
        let year = digits.parse::<i64>().ok().filter(|&year| year < MAX_YEAR)?;
        if digits.len() == 8 && !self.0.starts_with('-') {
            return Some((sign * year / 10_000, year / 100 % 100, year % 100));
        }
        Some((sign * year, self.field("-", 13, 1)?, self.field("-", 32, 1)?))
    }

    /// In microseconds; zero where there is none.
    fn time_of_day(&mut self) -> Option<i64> {
        self.0 = self.0.trim_start_matches([' ', 't', '_']);
        if !self.0.starts_with(|c: char| c.is_ascii_digit()) {
            return Some(0);
        }
        let seconds =
            self.number(25)? * 3600 + self.field(":", 60, 0)? * 60 + self.field(":", 61, 0)?;
        let fraction = if self.skip(".") { self.digits() } else { "" };
        Some(seconds * MICROS_PER_SECOND + format!("{fraction:0<6.6}").parse::<i64>().ok()?)
    }

    /// Microseconds ahead of UTC. Nothing may follow it.
    fn zone(&mut self) -> Option<i64> {
        self.0 = self.0.trim_start();
        let _named = ["utc", "gmt", "z"].iter().any(|name| self.skip(name));
        self.0 = self.0.trim_start();
        if self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.skip("-") { -1 } else { 1 };
        self.skip("+");
        let digits = self.digits();
        let number = digits.parse::<i64>().ok().filter(|&number| number < 2400)?;
        let minutes = match digits.len() {
            1 | 2 => number * 60 + self.field(":", 60, 0)?,
            _ => number / 100 * 60 + number % 100,
        };
        self.0.is_empty().then_some(sign * minutes * 60 * MICROS_PER_SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(units: &str, calendar: &str, value: f64) -> Option<String> {
        Some(TimeUnits::parse(units, calendar)?.time(Number::Float(value))?.to_string())
    }

    #[test]
    fn values_become_dates_of_their_calendar() {
        for (units, calendar, value, expected) in [
            ("hours since 1900-01-01 00:00:00.0", "gregorian", 1_051_896.0, "2020-01-01T00:00:00"),
            ("seconds since 1970-01-01T00:00:00Z", "", -0.25, "1969-12-31T23:59:59.75"),
            ("minutes since 2000-01-01 00:00 -6:30", "", 0.0, "2000-01-01T06:30:00"),
            ("hours since 2019-01-01 00:00:00 0:00", "", 1.0, "2019-01-01T01:00:00"),
            ("days since 1582-10-04", "standard", 1.0, "1582-10-15T00:00:00"),
            ("days since 1582-10-15", "standard", -1.0, "1582-10-04T00:00:00"),
            ("days since 1582-10-04", "proleptic_gregorian", 1.0, "1582-10-05T00:00:00"),
            ("days since -4713-01-01 12:00", "standard", 2_451_545.0, "2000-01-01T12:00:00"),
            ("days since 1900-02-28", "julian", 1.0, "1900-02-29T00:00:00"),
            ("days since 1900-02-28", "standard", 1.0, "1900-03-01T00:00:00"),
            ("days since 0000-01-01", "NOLEAP", 730_059.0, "2000-03-01T00:00:00"),
            ("days since 2001-02-28", "366_day", 1.0, "2001-02-29T00:00:00"),
            ("months since 19600101", "360_day", 1.99, "1960-02-30T16:48:00"),
        ] {
            assert_eq!(time(units, calendar, value).as_deref(), Some(expected), "{units}");
        }
    }

    #[test]
    fn large_integers_keep_their_microseconds() {
        let units =
            TimeUnits::parse("microseconds since 0001-01-01", "proleptic_gregorian").unwrap();
        let time = units.time(Number::Int(63_713_433_600_000_003)).unwrap();
        assert_eq!(time.to_string(), "2020-01-01T00:00:00.000003");
    }

    #[test]
    fn what_is_not_understood_is_no_time() {
        for units in [
            "months since 2000-01-01",
            "days since 2001-02-29",
            "days since 1582-10-10",
            "days since 2000-01-01 EST",
            "ticks",
        ] {
            assert_eq!(time(units, "standard", 1.0), None, "{units}");
        }
        assert_eq!(time("days since 2000-01-01", "martian", 1.0), None);
        for value in [f64::NAN, f64::INFINITY, 1e300, -1e15] {
            assert_eq!(time("days since 2000-01-01", "", value), None);
        }
    }
}
