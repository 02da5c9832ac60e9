//! A distance from one step to another, as a number of steps or as a duration.

use std::fmt;
use std::str::FromStr;

use super::calendar::Calendar;
use super::units::nanos_per;
use crate::{Error, Result};

/// The units that a duration prints in, with their microseconds.
const PRINTED_UNITS: [(&str, i64); 5] =
    [("d", 86_400_000_000), ("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000), ("us", 1)];

/// How far one step is from another. A negative offset leads to an earlier step.
///
/// An integer converts into a number of steps. A duration parses from a whole number and a unit, such as
/// `-6h`, `90min` or `2 days`. Months and years vary in length, so they are no durations.
///
/// ```
/// use ncfeed::Offset;
///
/// assert_eq!("-6h".parse::<Offset>()?, Offset::hours(-6));
/// assert_eq!(Offset::from(2), Offset::Steps(2));
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Offset {
    /// A number of chosen steps, whatever their times.
    Steps(i64),
    /// A duration in microseconds, in the calendar of the series.
    Micros(i64),
}

impl Offset {
    /// A duration of whole hours.
    pub fn hours(hours: i32) -> Self {
        Self::Micros(i64::from(hours) * 3_600_000_000)
    }
}

impl From<i32> for Offset {
    fn from(steps: i32) -> Self {
        Self::Steps(steps.into())
    }
}

impl FromStr for Offset {
    type Err = Error;

    /// A number without a unit counts steps.
    fn from_str(text: &str) -> Result<Self> {
        parse(text.trim()).ok_or_else(|| {
            Error::InvalidArgument(format!(
                "{text:?} is neither a number of steps nor a duration such as 6h, -90min or 2d; \
                 months and years must be given as numbers of steps"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Offset> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: i64 = number.trim_end().parse().ok()?;
    if unit.is_empty() {
        return Some(Offset::Steps(number));
    }
    // pandas writes a month's start as `MS`, which must not pass for milliseconds.
    let unit = if unit == "MS" { return None } else { unit.to_lowercase() };
    let nanos = i128::from(number).checked_mul(nanos_per(&unit, Calendar::Standard)?)?;
    let micros = i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0)?;
    Some(Offset::Micros(micros))
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Steps(steps) => write!(f, "{steps}"),
            Self::Micros(0) => f.write_str("0h"),
            Self::Micros(micros) => {
                let whole = PRINTED_UNITS.into_iter().find(|(_, unit)| micros % unit == 0);
                let (name, unit) = whole.unwrap_or(("us", 1));
                write!(f, "{}{name}", micros / unit)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_prints_in_its_largest_whole_unit_and_parses_back() {
        let cases = [("+6H", "6h"), ("-90 minutes", "-90min"), ("48h", "2d"), ("0s", "0h")];
        for (text, printed) in cases.into_iter().chain([("-3", "-3"), ("1500ms", "1500000us")]) {
            let offset: Offset = text.parse().unwrap();
            assert_eq!(offset.to_string(), printed);
            assert_eq!(printed.parse::<Offset>().unwrap(), offset);
        }
    }

    #[test]
    fn what_has_no_fixed_length_is_no_offset() {
        for text in ["", "h", "1m", "1M", "1MS", "1 month", "1y", "1.5h", "1ns", "9999999999999d"] {
            assert!(text.parse::<Offset>().is_err(), "{text}");
        }
    }
}
