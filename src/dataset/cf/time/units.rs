//! Parses time units of the form `UNIT since DATE [TIME] [ZONE]`, and turns values into times.

use super::calendar::Calendar;
use super::date::{Date, MAX_MICROS_PER_DAY, MAX_YEAR, MICROS_PER_DAY};
use super::datetime::Time;
use super::leap_seconds;
use super::parser::{ParsedTime, parse_in_any_spelling};
use crate::decode::Number;

// Durations in nanoseconds.
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// What UDUNITS accepts between a unit and its epoch.
const EPOCH_SEPARATORS: [&str; 5] = [" since ", " after ", " from ", " ref ", "@"];

/// The units with which CDO and ICON say that 20200131.5 is noon on that day.
const ABSOLUTE_UNITS: &str = "day as %y%m%d.%f";

/// The furthest that a time is moved to a whole second, where rounding explains the distance.
const MAX_SNAP_NANOS: f64 = 1e6;

pub(crate) struct TimeUnits {
    pub calendar: Calendar,
    scale: Scale,
}

enum Scale {
    /// A unit of one length. The origin is counted from the start of the calendar's day 0, in UTC.
    Fixed { nanos_per_unit: i128, epoch_nanos: i128 },
    /// Months or years of a calendar in which their lengths vary. The origin is `micros` after the
    /// start of `date`.
    Months { months_per_unit: i64, date: Date, micros: i64 },
    /// [`ABSOLUTE_UNITS`].
    Absolute,
}

impl TimeUnits {
    /// Whether these are the units of a time, even if they cannot be decoded.
    pub fn look_like_time(units: &str) -> bool {
        // The scan asks this of every dimension of every variable, so the usual answers come first.
        if units.contains(" since ") && units == units.trim() {
            return true;
        }
        if !units.contains(|letter: char| letter.is_whitespace() || letter == '@') {
            return false;
        }
        let units = canonical(units);
        // The 360-day calendar is the one in which every unit has a length.
        let is_time_unit = |unit| nanos_per(unit, Calendar::Days360).is_some();
        units == ABSOLUTE_UNITS
            || units.contains(" since ")
            || split_unit_and_epoch(&units).is_some_and(|(unit, _)| is_time_unit(unit))
    }

    pub fn parse(units: &str, calendar: Calendar) -> Option<Self> {
        let units = canonical(units);
        if units == ABSOLUTE_UNITS {
            return Some(Self { calendar, scale: Scale::Absolute });
        }
        let (unit, epoch) = split_unit_and_epoch(&units)?;
        let (ParsedTime { mut date, micros_of_day, .. }, zone_offset) =
            parse_in_any_spelling(epoch, calendar)?;
        if date.year < 0 && matches!(calendar, Calendar::Standard | Calendar::Julian) {
            // In these calendars the year before 1 is written -1.
            date.year += 1;
        }
        let day = calendar.day_number(date)?;
        let micros = micros_of_day - zone_offset;
        let Some(nanos_per_unit) = nanos_per(unit, calendar) else {
            let scale = Scale::Months { months_per_unit: months_per(unit)?, date, micros };
            return Some(Self { calendar, scale });
        };
        let leap_micros =
            if calendar == Calendar::Utc { leap_seconds::micros_before(day) } else { 0 };
        let epoch_nanos = i128::from(day) * DAY + i128::from(micros + leap_micros) * 1000;
        Some(Self { calendar, scale: Scale::Fixed { nanos_per_unit, epoch_nanos } })
    }

    /// Whether the unit is a month or a year that has no fixed length.
    pub fn counts_months(&self) -> bool {
        matches!(self.scale, Scale::Months { .. })
    }

    /// Whether a value, unless it is missing, has a meaning in these units. Half a month has none.
    pub fn can_count(&self, value: Number) -> bool {
        let value = value.as_f64();
        !self.counts_months() || !value.is_finite() || value.fract() == 0.0
    }

    /// Zero for months, which are counted exactly or not at all.
    pub fn micros_per_unit(&self) -> f64 {
        self.nanos_per_unit() as f64 / 1000.0
    }

    fn nanos_per_unit(&self) -> i128 {
        match self.scale {
            Scale::Fixed { nanos_per_unit, .. } => nanos_per_unit,
            Scale::Months { .. } => 0,
            Scale::Absolute => DAY,
        }
    }

    /// `epsilon` is the machine epsilon of the type in which the value was stored.
    pub fn time(&self, value: Number, epsilon: f64) -> Option<Time> {
        if !self.can_count(value) {
            return None;
        }
        // The integer part is scaled exactly: in `f64` the product would lose microseconds.
        let (integer, fraction) = match value {
            Number::Int(integer) => (integer, 0.0),
            Number::Float(value) if value.is_finite() => (value as i128, value.fract()),
            Number::Float(_) => return None,
        };
        let integer_nanos = self.nanos_since_day_0(integer)?;
        if (integer_nanos / DAY / 360).abs() >= MAX_YEAR.into() {
            return None;
        }
        let mut nanos = integer_nanos + (fraction * self.nanos_per_unit() as f64) as i128;

        // No float holds 1/24: an hour in days must not become 00:59:59.999997.
        let nearest_second = (nanos + SECOND / 2).div_euclid(SECOND) * SECOND;
        let rounding_error = (value.as_f64() * self.nanos_per_unit() as f64).abs() * epsilon;
        let distance = (nanos - nearest_second).abs() as f64;
        if fraction != 0.0 && distance <= rounding_error.min(MAX_SNAP_NANOS) {
            nanos = nearest_second;
        }

        let micros = (nanos + 500).div_euclid(1000);
        let mut day = micros.div_euclid(MICROS_PER_DAY.into()) as i64;
        let mut micros_of_day = micros.rem_euclid(MICROS_PER_DAY.into()) as i64;
        if self.calendar == Calendar::Utc && matches!(self.scale, Scale::Fixed { .. }) {
            (day, micros_of_day) = leap_seconds::correct(day, micros_of_day);
        }
        debug_assert!(micros_of_day < MAX_MICROS_PER_DAY);
        Some(Time::new(self.calendar.date(day), micros_of_day))
    }

    fn nanos_since_day_0(&self, value: i128) -> Option<i128> {
        match self.scale {
            Scale::Fixed { nanos_per_unit, epoch_nanos } => {
                value.checked_mul(nanos_per_unit)?.checked_add(epoch_nanos)
            }
            Scale::Months { months_per_unit, date, micros } => {
                let months = i64::try_from(value).ok()?.checked_mul(months_per_unit)?;
                let day = self.day_after_months(date, months)?;
                Some(i128::from(day) * DAY + i128::from(micros) * 1000)
            }
            Scale::Absolute => {
                let digits =
                    i64::try_from(value).ok().filter(|digits| (0..MAX_YEAR).contains(digits))?;
                let day = self.calendar.day_number(Date::from_yyyymmdd(digits))?;
                Some(i128::from(day) * DAY)
            }
        }
    }

    /// The same day of a later month, or the last day of a month that is too short.
    fn day_after_months(&self, date: Date, months: i64) -> Option<i64> {
        let months = months.checked_add(12 * date.year + date.month - 1)?;
        let year = Some(months.div_euclid(12)).filter(|year| year.abs() < MAX_YEAR)?;
        let month = months.rem_euclid(12) + 1;
        (1..=date.day).rev().find_map(|day| self.calendar.day_number(Date { year, month, day }))
    }
}

/// The time that a value stands for, given its `units` and `calendar` attributes.
#[cfg(feature = "testing")]
pub fn decode_time(units: &str, calendar: &str, value: f64) -> Option<Time> {
    let units = TimeUnits::parse(units, Calendar::parse(calendar)?)?;
    units.time(Number::Float(value), f64::EPSILON)
}

/// The units in lower case, with single spaces.
fn canonical(units: &str) -> String {
    units.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn split_unit_and_epoch(units: &str) -> Option<(&str, &str)> {
    EPOCH_SEPARATORS.iter().find_map(|separator| units.split_once(separator))
}

/// Splits `3 hours` into its count, which may be left out, and its unit in the singular.
fn split_count(unit: &str) -> Option<(u32, &str)> {
    let (count, unit) = unit.split_at(unit.bytes().take_while(u8::is_ascii_digit).count());
    let count = if count.is_empty() { 1 } else { count.parse::<u32>().ok().filter(|&n| n > 0)? };
    let unit = unit.trim();
    Some((count, unit.strip_suffix('s').filter(|stem| stem.chars().count() > 1).unwrap_or(unit)))
}

fn months_per(unit: &str) -> Option<i64> {
    let (count, singular) = split_count(unit)?;
    match singular.trim_start_matches("calendar").trim_start_matches([' ', '_']) {
        "month" | "mon" => Some(count.into()),
        "year" | "yr" => Some(12 * i64::from(count)),
        _ => None,
    }
}

/// The length of a unit, if it has one in this calendar.
pub(super) fn nanos_per(unit: &str, calendar: Calendar) -> Option<i128> {
    let (count, singular) = split_count(unit)?;
    let nanos = match (singular, calendar) {
        ("nanosecond" | "nanosec" | "nsec" | "ns", _) => 1,
        ("microsecond" | "microsec" | "usec" | "us" | "µs" | "μs", _) => 1_000,
        ("millisecond" | "millisec" | "msecond" | "msec" | "ms", _) => 1_000_000,
        ("second" | "sec" | "s", _) => SECOND,
        ("minute" | "min", _) => 60 * SECOND,
        ("hour" | "hr" | "h", _) => 3600 * SECOND,
        ("day" | "d", _) => DAY,
        ("week", _) => 7 * DAY,
        ("common_year", _) => 365 * DAY,
        ("leap_year", _) => 366 * DAY,
        ("julian_year", _) => 365 * DAY + DAY / 4,
        // Months and years have a length only in calendars where they never vary.
        ("month", Calendar::Days360) => 30 * DAY,
        ("year" | "yr", Calendar::Days360) => 360 * DAY,
        ("year" | "yr", Calendar::NoLeap) => 365 * DAY,
        ("year" | "yr", Calendar::AllLeap) => 366 * DAY,
        _ => return None,
    };
    Some(nanos * i128::from(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(units: &str, calendar: &str, value: f64) -> Option<String> {
        let units = TimeUnits::parse(units, Calendar::parse(calendar)?)?;
        Some(units.time(Number::Float(value), f64::EPSILON)?.to_string())
    }

    #[track_caller]
    fn assert_times(cases: &[(&str, &str, f64, &str)]) {
        for &(units, calendar, value, expected) in cases {
            assert_eq!(time(units, calendar, value).as_deref(), Some(expected), "{units}");
        }
    }

    #[test]
    fn values_become_dates_of_their_calendar() {
        assert_times(&[
            ("hours since 1900-01-01 00:00:00.0", "gregorian", 1_051_896.0, "2020-01-01T00:00:00"),
            ("days since 1582-10-04", "standard", 1.0, "1582-10-15T00:00:00"),
            ("days since 1582-10-15", "standard", -1.0, "1582-10-04T00:00:00"),
            ("days since 1582-10-04", "proleptic_gregorian", 1.0, "1582-10-05T00:00:00"),
            ("days since -4713-01-01 12:00", "standard", 2_451_545.0, "2000-01-01T12:00:00"),
            ("days since 1900-02-28", "julian", 1.0, "1900-02-29T00:00:00"),
            ("days since 1900-02-28", "standard", 1.0, "1900-03-01T00:00:00"),
            ("days since 0000-01-01", "NOLEAP", 730_059.0, "2000-03-01T00:00:00"),
            ("days since 2001-02-28", "366_day", 1.0, "2001-02-29T00:00:00"),
            ("months since 19600101", "360_day", 1.99, "1960-02-30T16:48:00"),
            ("days since 2001-02-30", "THIRTY_DAY_MONTHS", 1.0, "2001-03-01T00:00:00"),
            ("seconds since 2016-12-31 23:59:58", "tai", 2.0, "2017-01-01T00:00:00"),
        ]);
    }

    #[test]
    fn utc_counts_leap_seconds() {
        assert_times(&[
            ("seconds since 2016-12-31 23:59:58", "utc", 1.0, "2016-12-31T23:59:59"),
            ("seconds since 2016-12-31 23:59:58", "utc", 2.5, "2016-12-31T23:59:60.5"),
            ("seconds since 2016-12-31 23:59:58", "utc", 4.0, "2017-01-01T00:00:01"),
            ("seconds since 2017-01-01 23:59:58", "utc", 2.0, "2017-01-02T00:00:00"),
            ("seconds since 1972-01-01", "utc", 1_514_764_827.0, "2020-01-01T00:00:00"),
        ]);
    }

    #[test]
    fn units_are_read_in_their_udunits_spellings() {
        assert_times(&[
            ("seconds since 1970-01-01T00:00:00Z", "", -0.25, "1969-12-31T23:59:59.75"),
            ("minutes since 2000-01-01 00:00 -6:30", "", 0.0, "2000-01-01T06:30:00"),
            ("hours since 2019-01-01 00:00:00 0:00", "", 1.0, "2019-01-01T01:00:00"),
            ("Hrs  since\t2000-1-1 6 UTC", "", 1.0, "2000-01-01T07:00:00"),
            ("s since 20000101T063000+0530", "", 0.0, "2000-01-01T01:00:00"),
            ("msecs after 2000-01-01 00:00:00 +00:00 UTC", "", 1.0, "2000-01-01T00:00:00.001"),
            ("days since 1950-01-01-06:00:00", "", 0.0, "1950-01-01T06:00:00"),
            ("days since 1950-01-01, 06:00", "", 0.0, "1950-01-01T06:00:00"),
            ("d @ 2000-01", "", 1.0, "2000-01-02T00:00:00"),
            ("3 hours since 2000- 1- 2  0: 0: 0", "", 2.0, "2000-01-02T06:00:00"),
            ("common_years since 2000-01-01", "", 1.0, "2000-12-31T00:00:00"),
            ("day as %Y%m%d.%f", "proleptic_gregorian", 20_200_131.75, "2020-01-31T18:00:00"),
        ]);
    }

    #[test]
    fn whole_months_and_years_are_counted_on_the_calendar() {
        assert_times(&[
            ("months since 1979-01-15 12:00", "", 13.0, "1980-02-15T12:00:00"),
            ("months since 1979-01-01", "noleap", -1.0, "1978-12-01T00:00:00"),
            ("months since 2000-01-31", "", 1.0, "2000-02-29T00:00:00"),
            ("months since 2000-01-31", "", 2.0, "2000-03-31T00:00:00"),
            ("3 calendar_months since 2000-01", "", 2.0, "2000-07-01T00:00:00"),
            ("years since 1850-7-1", "julian", 170.0, "2020-07-01T00:00:00"),
        ]);
        for value in [0.5, 1e18, -1e300, f64::NAN] {
            assert_eq!(time("months since 2000-01-01", "", value), None);
        }
    }

    #[test]
    fn origins_and_calendars_are_read_in_other_spellings() {
        assert_times(&[
            ("seconds since 10-JUN-1996 04:03:36", "", 60.0, "1996-06-10T04:04:36"),
            ("months since jan 1899", "", 12.0, "1900-01-01T00:00:00"),
            ("days since January 2, 1970", "", 0.0, "1970-01-02T00:00:00"),
            ("days since 00:00:00 UTC on 1 Sept 1970", "", 1.0, "1970-09-02T00:00:00"),
            ("hours since 2000-Feb-03 06:00 +01:00", "", 0.0, "2000-02-03T05:00:00"),
            ("hours since 2000/02/03 06:00:00", "", 0.0, "2000-02-03T06:00:00"),
            ("days since 2000-060", "noleap", 0.0, "2000-03-01T00:00:00"),
            ("hours since 2000.02.03", "", 0.0, "2000-02-03T00:00:00"),
            ("days since 1582-10-04", "gregorian_proleptic", 1.0, "1582-10-05T00:00:00"),
            ("days since 2000-02-28", "gregorian_noleap", 1.0, "2000-03-01T00:00:00"),
            ("days since 1-2-28", "360.0 days in every year", 2.0, "0001-02-30T00:00:00"),
        ]);
    }

    #[test]
    fn rounding_of_the_stored_value_does_not_hide_a_whole_second() {
        for hour in 0..24 {
            let days = 737_426.0 + f64::from(hour) / 24.0;
            let expected = format!("2020-01-01T{hour:02}:00:00");
            assert_times(&[("days since 1-1-1", "", days, &expected)]);
        }
        let kept = "2020-01-01T00:00:00.000001";
        assert_times(&[("seconds since 1970-01-01", "", 1_577_836_800.000_001, kept)]);
    }

    #[test]
    fn large_integers_keep_their_microseconds() {
        let units = TimeUnits::parse("microseconds since 0001-01-01", Calendar::ProlepticGregorian);
        let time = units.unwrap().time(Number::Int(63_713_433_600_000_003), f64::EPSILON).unwrap();
        assert_eq!(time.to_string(), "2020-01-01T00:00:00.000003");
    }

    #[test]
    fn what_is_not_understood_is_no_time() {
        for units in [
            "days since 01/02/2000",
            "days since 1-JAN-99",
            "days since 0.0",
            "days since 2001-02-29",
            "days since 1582-10-10",
            "days since 2000-01-01 EST",
            "days since 2000-01-01 6.5",
            "days since 01-31-2000",
            "days since 1950 06 15",
            "days since 195006",
            "ticks",
        ] {
            assert_eq!(time(units, "standard", 1.0), None, "{units}");
        }
        assert_eq!(time("days since 2000-01-01", "martian", 1.0), None);
        for value in [f64::NAN, f64::INFINITY, 1e300, -1e15] {
            assert_eq!(time("days since 2000-01-01", "", value), None);
            assert_eq!(time(ABSOLUTE_UNITS, "", value), None);
        }
    }
}
