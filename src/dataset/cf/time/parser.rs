//! Parses dates, times of day and zones, as UDUNITS and ISO 8601 spell them.

use super::calendar::Calendar;
use super::date::{Date, MAX_YEAR, MICROS_PER_SECOND};
use super::spelling::{from_day_of_year, to_iso_order};

/// The smallest field that a text gave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Year,
    Month,
    Day,
    /// A field of the time of day, with the length of its unit in microseconds.
    Micros(i64),
}

/// Fields that the text left out have their lowest values.
pub(super) struct ParsedTime {
    pub date: Date,
    pub micros_of_day: i64,
    pub precision: Precision,
}

/// Parses all of a lower-case text as a date, an optional time of day and an optional zone. The
/// zone is given in microseconds ahead of UTC.
pub(super) fn parse_in_any_spelling(text: &str, calendar: Calendar) -> Option<(ParsedTime, i64)> {
    let parse = |text: &str| {
        let mut parser = DateParser::new(text);
        Some((parser.date_and_time()?, parser.zone_offset()?))
    };
    parse(text).or_else(|| parse(&from_day_of_year(text, calendar).or_else(|| to_iso_order(text))?))
}

/// A cursor over lower-case text. Its methods return `None` where the text is malformed.
pub(super) struct DateParser<'a> {
    remaining: &'a str,
    saw_leap_second: bool,
}

impl<'a> DateParser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { remaining: text.trim(), saw_leap_second: false }
    }

    /// Parses a date, and a time of day if one follows.
    pub fn date_and_time(&mut self) -> Option<ParsedTime> {
        let (date, precision) = self.date()?;
        // After a dash, only `HH:MM:SS` is a time rather than a zone.
        if self.remaining.starts_with('-') && self.remaining.matches(':').count() == 2 {
            self.skip("-");
        }
        self.remaining = self.remaining.trim_start_matches([' ', 't', '_', ':', ',']);
        if !self.remaining.starts_with(|c: char| c.is_ascii_digit()) {
            return Some(ParsedTime { date, micros_of_day: 0, precision });
        }
        if precision != Precision::Day {
            return None;
        }
        let (micros_of_day, precision) = self.time_of_day()?;
        Some(ParsedTime { date, micros_of_day, precision })
    }

    /// Whether the time of day had second 60.
    pub fn saw_leap_second(&self) -> bool {
        self.saw_leap_second
    }

    /// Parses the rest of the text as an optional zone, in microseconds ahead of UTC.
    pub fn zone_offset(&mut self) -> Option<i64> {
        self.skip_utc();
        if self.remaining.is_empty() {
            return Some(0);
        }
        let sign = self.sign();
        let digits = self.digits();
        let number = digits.parse::<i64>().ok()?;
        let (hours, minutes) = match digits.len() {
            1 | 2 => (number, self.optional_field(":")?.unwrap_or(0)),
            _ => (number / 100, number % 100),
        };
        self.skip_utc();
        let is_valid = self.remaining.is_empty() && hours < 24 && minutes < 60;
        is_valid.then(|| sign * (hours * 60 + minutes) * 60 * MICROS_PER_SECOND)
    }

    fn date(&mut self) -> Option<(Date, Precision)> {
        let sign = self.sign();
        let digits = self.digits();
        let number = digits.parse::<i64>().ok().filter(|&number| number < MAX_YEAR)?;
        if digits.len() == 8 && !self.remaining.starts_with('-') {
            let date = Date::from_yyyymmdd(number);
            return Some((Date { year: sign * date.year, ..date }, Precision::Day));
        }
        let len_before_month = self.remaining.len();
        let month = self.optional_field("-")?;
        let is_day_of_year = len_before_month - self.remaining.len() >= "-DDD".len();
        let day = self.optional_field("-")?;
        let precision = match (month, day) {
            // `202001` is more likely a month without its dash than a year.
            (None, _) if digits.len() > 4 => return None,
            (None, _) => Precision::Year,
            (_, None) if is_day_of_year => return None,
            (_, None) => Precision::Month,
            _ => Precision::Day,
        };
        let date = Date { year: sign * number, month: month.unwrap_or(1), day: day.unwrap_or(1) };
        Some((date, precision))
    }

    /// Parses a time of day, in microseconds since midnight.
    fn time_of_day(&mut self) -> Option<(i64, Precision)> {
        let digits = self.digits();
        let two_digits = |start: usize| digits.get(start..start + 2)?.parse::<i64>().ok();
        let (hours, minutes, seconds) = match digits.len() {
            1 | 2 => (digits.parse().ok()?, self.optional_field(":")?, self.optional_field(":")?),
            4 | 6 => (two_digits(0)?, two_digits(2), two_digits(4)),
            _ => return None,
        };
        let unit_seconds = match (minutes, seconds) {
            (_, Some(_)) => 1,
            (Some(_), None) => 60,
            (None, None) => 3600,
        };
        let fraction = if self.skip(".") { self.digits() } else { "" };
        let fraction_micros = format!("{fraction:0<6.6}").parse::<i64>().ok()?;
        let minutes = minutes.unwrap_or(0);
        let seconds = seconds.unwrap_or(0);
        self.saw_leap_second = seconds == 60;

        // Only seconds may have a fraction.
        let is_fraction_allowed = unit_seconds == 1 || fraction_micros == 0;
        if hours > 24 || minutes >= 60 || seconds > 60 || !is_fraction_allowed {
            return None;
        }
        let micros = (hours * 3600 + minutes * 60 + seconds) * MICROS_PER_SECOND + fraction_micros;
        let unit_micros = if fraction.is_empty() { unit_seconds * MICROS_PER_SECOND } else { 1 };
        Some((micros, Precision::Micros(unit_micros)))
    }

    /// Consumes `prefix` if it comes next, and returns whether it did.
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(remaining) = self.remaining.strip_prefix(prefix) else { return false };
        self.remaining = remaining;
        true
    }

    fn skip_utc(&mut self) {
        self.remaining = self.remaining.trim_start();
        for name in ["utc", "(utc)", "gmt", "ut", "z"] {
            if self.skip(name) {
                break;
            }
        }
        self.remaining = self.remaining.trim_start();
    }

    fn sign(&mut self) -> i64 {
        if !self.skip("+") && self.skip("-") { -1 } else { 1 }
    }

    fn digits(&mut self) -> &'a str {
        let len = self.remaining.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, remaining) = self.remaining.split_at(len);
        self.remaining = remaining;
        digits
    }

    /// Parses `separator` and a number below 100, which Fortran may have padded with a space.
    /// Returns `Some(None)` if the separator does not come next.
    fn optional_field(&mut self, separator: &str) -> Option<Option<i64>> {
        if !self.skip(separator) {
            return Some(None);
        }
        self.skip(" ");
        self.digits().parse().ok().filter(|&number| number < 100).map(Some)
    }
}
