//! Times that a file spells out, as text or as digits, rather than counts from an origin.

use super::calendar::Calendar;
use super::date::{Date, MICROS_PER_DAY, MICROS_PER_SECOND};
use super::datetime::Time;
use super::parser::{Precision, parse_in_any_spelling};

/// Which fields the digits of a number such as 20200131 are.
#[derive(Clone, Copy)]
pub(crate) struct DigitLayout {
    /// From 6, for YYYYMM, to 14, for YYYYMMDDhhmmss.
    digit_count: u32,
}

impl DigitLayout {
    pub const YYYYMMDD: Self = Self { digit_count: 8 };

    /// The layout that units such as `YYYYMMDDHH` name.
    pub fn from_units(units: &str) -> Option<Self> {
        let layouts = ["yyyymm", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss"];
        let layout = layouts.into_iter().find(|layout| layout.eq_ignore_ascii_case(units))?;
        Some(Self { digit_count: layout.len() as u32 })
    }
}

impl Calendar {
    /// The time that a text states, in UTC. It must give at least a month, and its year in full.
    pub fn time_from_text(self, text: &str) -> Option<Time> {
        let text = text.trim().to_ascii_lowercase();
        // In `01-02-03`, any of the three may be the year.
        let has_full_year =
            text.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() >= 4);
        let (parsed, zone_offset) = parse_in_any_spelling(&text, self).filter(|_| has_full_year)?;
        if parsed.precision == Precision::Year || parsed.micros_of_day > MICROS_PER_DAY {
            return None;
        }
        self.time_on(parsed.date, parsed.micros_of_day - zone_offset)
    }

    pub fn time_from_digits(self, number: i64, layout: DigitLayout) -> Option<Time> {
        let digits = number.checked_mul(10i64.pow(14 - layout.digit_count))?;
        let mut date = Date::from_yyyymmdd(digits / 1_000_000);
        if layout.digit_count == 6 {
            date.day = 1;
        }
        let date = (0..10_000).contains(&date.year).then_some(date)?;
        self.time_on(date, micros_from_hhmmss(digits % 1_000_000)?)
    }

    /// The time that IOAPI writes as YYYYDDD and HHMMSS. It writes zeros for data without a time.
    pub fn time_from_day_of_year(self, yyyyddd: i64, hhmmss: i64) -> Option<Time> {
        let year = Some(yyyyddd / 1000).filter(|year| (1..10_000).contains(year))?;
        self.time_on(self.date_in_year(year, yyyyddd % 1000)?, micros_from_hhmmss(hhmmss)?)
    }

    /// The time that is `micros` after the start of `date`, if the calendar has that date.
    pub(super) fn time_on(self, date: Date, micros: i64) -> Option<Time> {
        self.day_number(date).map(|_| self.shift(Time::new(date, 0), micros))
    }
}

/// Accepts 240000, the end of a day.
fn micros_from_hhmmss(digits: i64) -> Option<i64> {
    let hours = digits / 10_000;
    let minutes = digits / 100 % 100;
    let seconds = digits % 100;
    let is_valid = (0..=240_000).contains(&digits) && minutes < 60 && seconds < 60;
    is_valid.then(|| (hours * 3600 + minutes * 60 + seconds) * MICROS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_the_spellings_that_files_use() {
        for (text, expected) in [
            ("2020-01-31T06:00:00.000Z", "2020-01-31T06"),
            ("0001-01-01_00:30:00      ", "0001-01-01T00:30"),
            ("2020/01/31 06:00:00", "2020-01-31T06"),
            ("20200131T060000Z", "2020-01-31T06"),
            ("20200131060000", "2020-01-31T06"),
            ("2020-01-31T01:00:00+02:00", "2020-01-30T23"),
            ("2020-01-31T24:00:00", "2020-02-01"),
            ("31-Jan-2020 06:00", "2020-01-31T06"),
            ("2020-01", "2020-01-01"),
            ("2020-012", "2020-01-12"),
            ("2020-366T06:00:00Z", "2020-12-31T06"),
        ] {
            let time = Calendar::Standard.time_from_text(text);
            assert_eq!(time, Some(expected.parse().unwrap()), "{text}");
        }
    }

    #[test]
    fn text_that_leaves_a_guess_is_no_time() {
        for text in [
            "",
            "present",
            "2020",
            "01-02-03",
            "01/02/2020",
            "12:00:00",
            "2021-02-29",
            "2021-366",
            "2021-000",
            "0000-00-00",
        ] {
            assert_eq!(Calendar::Standard.time_from_text(text), None, "{text}");
        }
    }

    #[test]
    fn a_day_of_the_year_must_be_in_its_year() {
        let time = |date, clock| Calendar::Standard.time_from_day_of_year(date, clock);
        assert_eq!(time(2_016_366, 233_000), "2016-12-31T23:30".parse().ok());
        for (date, clock) in [(2_017_366, 0), (2_017_000, 0), (0, 0), (-635, 0), (2_017_001, 6000)]
        {
            assert_eq!(time(date, clock), None, "{date} {clock}");
        }
    }
}
