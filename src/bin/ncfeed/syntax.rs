//! Parses and formats the ranges, sizes and numbers of the command line.

#[path = "../../util/size.rs"]
mod size;

use std::fmt;
use std::ops::{Bound, RangeInclusive};

use ncfeed::{Span, Time};

pub use self::size::parse_size;

/// One index, or a slice as in Python. A negative index counts from the end.
#[derive(Clone, Copy)]
pub enum IndexRange {
    Single(i64),
    Slice(Span),
}

impl IndexRange {
    pub fn span(self) -> Span {
        match self {
            Self::Single(-1) => Span::slice(Some(-1), None),
            Self::Single(index) => Span::slice(Some(index), Some(index.saturating_add(1))),
            Self::Slice(span) => span,
        }
    }

    /// Whether this is a single index that a dimension of length `len` lacks.
    pub fn is_absent_among(self, len: usize) -> bool {
        let len = len as i128;
        matches!(self, Self::Single(index) if !(-len..len).contains(&index.into()))
    }
}

impl fmt::Display for IndexRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(index) => index.fmt(f),
            Self::Slice(span) => span.fmt(f),
        }
    }
}

/// `I` or `A:B[:S]`.
pub fn parse_index_range(text: &str) -> Result<IndexRange, &'static str> {
    text.parse().map(IndexRange::Single).or_else(|_| parse_span(text).map(IndexRange::Slice))
}

fn parse_span(text: &str) -> Result<Span, &'static str> {
    const EXPECTED: &str = "expected an index, A:B or A:B:S, such as 3, 0:24 or ::6";
    let number = |part: &str| {
        (!part.is_empty()).then(|| part.parse::<i64>()).transpose().map_err(|_| EXPECTED)
    };
    let parts: Vec<Option<i64>> = text.split(':').map(number).collect::<Result<_, _>>()?;
    match parts[..] {
        [start, end] | [start, end, None] => Ok(Span::slice(start, end)),
        [start, end, Some(stride @ 1..)] => Ok(Span::slice(start, end).step_by(stride as usize)),
        [_, _, _] => Err("the stride must be positive"),
        _ => Err(EXPECTED),
    }
}

/// A range of times.
pub type Period = (Bound<Time>, Bound<Time>);

/// From the start of one date's period to the end of another's. An empty text leaves its end open.
/// A year needs four digits here, which tells it from most values of a coordinate.
pub fn parse_period(from: &str, to: &str) -> Option<Period> {
    let bound = |text: &str, end: fn(&RangeInclusive<Time>) -> &Time| {
        if text.is_empty() {
            return Some(Bound::Unbounded);
        }
        let digits = text.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count();
        let period = Time::period(text).ok().filter(|_| digits >= 4)?;
        Some(Bound::Included(*end(&period)))
    };
    bound(from, RangeInclusive::start).zip(bound(to, RangeInclusive::end))
}

/// `DATE:DATE`, whose dates may hold colons too.
pub fn parse_date_range(text: &str) -> Option<Period> {
    let mut colons = text.match_indices(':').map(|(position, _)| position);
    colons.find_map(|colon| parse_period(&text[..colon], &text[colon + 1..]))
}

/// Splits at commas, as in a row of CSV, so that double quotes keep a comma. `None` if an item is empty.
pub fn split_list(text: &str) -> Option<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let mut rows = reader.into_records();
    let items: Vec<String> = rows.next()?.ok()?.iter().map(String::from).collect();
    (rows.next().is_none() && !items.iter().any(String::is_empty)).then_some(items)
}

/// Formats a size with a unit, in powers of 1000.
pub fn format_size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// `LOW:HIGH`.
pub fn parse_range(text: &str) -> Result<RangeInclusive<f64>, &'static str> {
    let number = |part: &str| part.parse::<f64>().ok().filter(|number| number.is_finite());
    match text.split_once(':').and_then(|(low, high)| number(low).zip(number(high))) {
        Some((low, high)) if low < high => Ok(low..=high),
        Some(_) => Err("the low end must come first"),
        None => Err("expected LOW:HIGH, such as 250:310"),
    }
}

/// Formats a number with six significant digits.
pub fn format_six_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e6 => format!("{value:.*}", (5.0 - size.log10().floor()) as usize),
        _ => format!("{value:.5e}"),
    }
}
