//! Reads a time out of a file's name, by a strftime pattern.

use std::path::{Path, PathBuf};

use jiff::civil;
use jiff::fmt::strtime::BrokenDownTime;

use super::calendar::Calendar;
use super::date::Date;
use super::datetime::Time;
use crate::{Error, Result};

/// A strftime pattern that gives at least a year. A `*` at either end stands for any text.
pub(crate) struct NamePattern<'a> {
    /// As the caller gave it.
    pub text: &'a str,
    /// Without the stars.
    format: &'a str,
}

impl<'a> NamePattern<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let pattern = Self { text, format: text.trim_matches('*') };
        let invalid = |cause: &str| {
            Error::InvalidArgument(format!("the pattern {text:?} cannot date files: {cause}"))
        };
        if pattern.format.contains('*') {
            return Err(invalid("a * may stand only at its start and at its end"));
        }
        let sample = civil::datetime(2011, 12, 13, 14, 15, 16, 0);
        let name = BrokenDownTime::from(sample)
            .to_string(pattern.format)
            .map_err(|cause| invalid(&cause.to_string()))?;
        let truncations = [
            sample,
            sample.date().at(14, 15, 0, 0),
            sample.date().at(14, 0, 0, 0),
            sample.start_of_day(),
            sample.first_of_month().start_of_day(),
            sample.first_of_year().start_of_day(),
        ];
        match pattern.match_at_start(name.as_bytes()) {
            Some(parsed) if truncations.contains(&parsed) => Ok(pattern),
            _ => Err(invalid(
                "it must give a year, and skip no field down to its smallest, as rain_%Y%m%d.nc \
                 does; a week needs its weekday, and %I its %p",
            )),
        }
    }

    /// The pattern is matched with the file's name, and with one folder more for each of its slashes.
    pub fn time(&self, path: &Path) -> Option<Time> {
        let kept_count = self.format.matches('/').count() + 1;
        let skipped_count = path.components().count().saturating_sub(kept_count);
        let name: PathBuf = path.components().skip(skipped_count).collect();
        let name = name.as_os_str().as_encoded_bytes();
        let last_start = if self.text.starts_with('*') { name.len() } else { 0 };
        // A star never ends within a number.
        let splits_number =
            |start: usize| start > 0 && name[start - 1..].iter().take(2).all(u8::is_ascii_digit);
        let parsed = (0..=last_start)
            .filter(|&start| !splits_number(start))
            .find_map(|start| self.match_at_start(&name[start..]))?;
        let date = Date {
            year: parsed.year().into(),
            month: parsed.month().into(),
            day: parsed.day().into(),
        };
        let since_midnight = parsed.time().duration_since(civil::Time::midnight());
        Calendar::ProlepticGregorian.time_on(date, since_midnight.as_micros() as i64)
    }

    fn match_at_start(&self, name: &[u8]) -> Option<civil::DateTime> {
        let (fields, len) = BrokenDownTime::parse_prefix(self.format, name).ok()?;
        let parsed = first_instant(&fields)?;
        // Writing the time back shows that every field was used. It also catches fields with too
        // few digits, which would make 1112020 one of two dates.
        let written = BrokenDownTime::from(parsed).to_string(self.format).ok()?;
        let is_exact = written.as_bytes().eq_ignore_ascii_case(&name[..len]);
        let is_whole = len == name.len() || self.text.ends_with('*');
        (is_exact && is_whole).then_some(parsed)
    }
}

/// Fields below the smallest one that was given have their lowest values.
fn first_instant(fields: &BrokenDownTime) -> Option<civil::DateTime> {
    let first_of_month = || civil::Date::new(fields.year()?, fields.month().unwrap_or(1), 1).ok();
    let date = fields.to_date().ok().or_else(first_of_month)?;
    Some(date.to_datetime(fields.to_time().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(pattern: &str, path: &str) -> Option<Time> {
        NamePattern::new(pattern).unwrap().time(Path::new(path))
    }

    #[test]
    fn names_give_the_first_instant_of_what_they_state() {
        for (pattern, path, expected) in [
            ("rain_%d%m%Y.nc", "/data/rain_31122019.nc", "2019-12-31"),
            ("t_%Y-%m.nc", "t_2020-02.nc", "2020-02-01"),
            ("%G-W%V-%u.nc", "2020-W01-1.nc", "2019-12-30"),
            ("%Y_%W_%a.nc", "2020_06_Mon.nc", "2020-02-10"),
            ("%Y%m%d_%I%p.nc", "20200131_03PM.nc", "2020-01-31T15"),
            ("%Y.nc", "1979.nc", "1979-01-01"),
            ("%d%b%y.nc", "05JAN98.nc", "1998-01-05"),
            ("A%Y%j*", "A2020060.L3m_DAY.nc", "2020-02-29"),
            ("*_s%Y%j%H%M%S*", "GLM_G16_s20181830433200_e20181830433400.nc", "2018-07-02T04:33:20"),
            ("*%Y%m%d%H.nc", "era5_v2_2020013106.nc", "2020-01-31T06"),
            ("%Y/%m/day%d.nc", "/data/2020/01/day31.nc", "2020-01-31"),
        ] {
            assert_eq!(time(pattern, path), Some(expected.parse().unwrap()), "{pattern}");
        }
    }

    #[test]
    fn a_name_must_match_in_full() {
        for name in ["1112020.nc", "30022020.nc", "01012020.nc4", "a01012020.nc", "01132020.nc"] {
            assert_eq!(time("%d%m%Y.nc", name), None, "{name}");
        }
        assert_eq!(time("*%Y.nc", "rain_20200131.nc"), None);
    }

    #[test]
    fn a_field_that_cannot_be_used_is_refused() {
        for pattern in ["%Y_%W", "%Y_%U", "%Y_%V", "%G_%V", "%Y%m_%a", "%Y%m%d_%I", "%Y%m%d_%p"] {
            assert!(NamePattern::new(pattern).is_err(), "{pattern}");
        }
        assert_eq!(time("%Y%m%d_w%W.nc", "20200210_w30.nc"), None);
    }

    #[test]
    fn a_pattern_that_leaves_the_time_open_is_refused() {
        for pattern in
            ["", "*", "a.nc", "%m%d.nc", "%Y_%d.nc", "%Y%m_%H.nc", "%Y*%m", "%Y%", "%Y%K"]
        {
            assert!(NamePattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
