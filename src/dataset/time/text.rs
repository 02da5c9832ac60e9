//! Dates, times of day and zones, as UDUNITS and ISO 8601 spell them.

use super::calendar::Date;
use super::{MAX_YEAR, MICROS_PER_SECOND};

/// The last field that a date gave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Year,
    Month,
    Day,
    /// A field of the time of day, which counts in so many microseconds.
    Micros(i64),
}

/// What is left to parse, in lower case.
pub(super) struct Text<'a> {
    rest: &'a str,
    seconds: i64,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.trim(), seconds: 0 }
    }

    /// A date, and the microseconds since its midnight.
    pub fn moment(&mut self) -> Option<(Date, i64, Precision)> {
        let (date, precision) = self.date()?;
        // After a dash, only `HH:MM:SS` is a time rather than a zone.
        if self.rest.starts_with('-') && self.rest.matches(':').count() == 2 {
            self.skip("-");
        }
        self.rest = self.rest.trim_start_matches([' ', 't', '_', ':', ',']);
        if !self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            return Some((date, 0, precision));
        }
        if precision != Precision::Day {
            return None;
        }
        let (micros, unit) = self.time_of_day()?;
        Some((date, micros, Precision::Micros(unit)))
    }

    /// Whether the time of day had a 60th second.
    pub fn saw_leap_second(&self) -> bool {
        self.seconds == 60
    }

    /// Microseconds ahead of UTC. Nothing may follow it.
    pub fn zone(&mut self) -> Option<i64> {
        self.skip_utc();
        if self.rest.is_empty() {
            return Some(0);
        }
        let sign = self.sign();
        let digits = self.digits();
        let number = digits.parse::<i64>().ok()?;
        let (hours, minutes) = match digits.len() {
            1 | 2 => (number, self.field(":")?.unwrap_or(0)),
            _ => (number / 100, number % 100),
        };
        self.skip_utc();
        (self.rest.is_empty() && hours < 24 && minutes < 60)
            .then(|| sign * (hours * 60 + minutes) * 60 * MICROS_PER_SECOND)
    }

    fn date(&mut self) -> Option<(Date, Precision)> {
        let sign = self.sign();
        let digits = self.digits();
        let year = digits.parse::<i64>().ok().filter(|&year| year < MAX_YEAR)?;
        if digits.len() == 8 && !self.rest.starts_with('-') {
            return Some(((sign * year / 10_000, year / 100 % 100, year % 100), Precision::Day));
        }
        let (month, day) = (self.field("-")?, self.field("-")?);
        let precision = match (month, day) {
            // `202001` is more likely a month without its dash than a year.
            (None, _) if digits.len() > 4 => return None,
            (None, _) => Precision::Year,
            (_, None) => Precision::Month,
            _ => Precision::Day,
        };
        Some(((sign * year, month.unwrap_or(1), day.unwrap_or(1)), precision))
    }

    /// In microseconds, with those of its last field.
    fn time_of_day(&mut self) -> Option<(i64, i64)> {
        let digits = self.digits();
        let pair = |at: usize| digits.get(at..at + 2).and_then(|pair| pair.parse::<i64>().ok());
        let (hours, minutes, seconds) = match digits.len() {
            1 | 2 => (digits.parse().ok()?, self.field(":")?, self.field(":")?),
            4 | 6 => (pair(0)?, pair(2), pair(4)),
            _ => return None,
        };
        let unit = seconds.and(Some(1)).or(minutes.and(Some(60))).unwrap_or(3600);
        let fraction = if self.skip(".") { self.digits() } else { "" };
        let micros = format!("{fraction:0<6.6}").parse::<i64>().ok()?;
        let minutes = minutes.unwrap_or(0);
        self.seconds = seconds.unwrap_or(0);
        // Only seconds may have a fraction.
        let is_valid =
            hours <= 24 && minutes < 60 && self.seconds <= 60 && (unit == 1 || micros == 0);
        is_valid.then(|| {
            let whole = (hours * 3600 + minutes * 60 + self.seconds) * MICROS_PER_SECOND;
            (whole + micros, if fraction.is_empty() { unit * MICROS_PER_SECOND } else { 1 })
        })
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn skip_utc(&mut self) {
        self.rest = self.rest.trim_start();
        let _named = ["utc", "(utc)", "gmt", "ut", "z"].iter().any(|name| self.skip(name));
        self.rest = self.rest.trim_start();
    }

    fn sign(&mut self) -> i64 {
        if !self.skip("+") && self.skip("-") { -1 } else { 1 }
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    /// The small number after `separator`, if the separator comes next. Fortran pads it with a space.
    fn field(&mut self, separator: &str) -> Option<Option<i64>> {
        if !self.skip(separator) {
            return Some(None);
        }
        self.skip(" ");
        self.digits().parse().ok().filter(|&number| number < 100).map(Some)
    }
}
