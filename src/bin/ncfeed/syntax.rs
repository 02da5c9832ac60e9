//! Parses and formats the ranges, sizes and numbers of the command line.

#[path = "../../util/size.rs"]
mod size;

use std::ops::RangeInclusive;

use ncfeed::Span;

pub use self::size::parse_size;

/// `A:B[:S]`, as in Python.
pub fn parse_span(text: &str) -> Result<Span, &'static str> {
    const EXPECTED: &str = "expected A:B or A:B:S, such as 0:24, ::6, or 3:4 for index 3 alone";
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

/// `DIM=A:B[:S]`.
pub fn parse_selection(text: &str) -> Result<(String, Span), &'static str> {
    let (dimension, indices) = text.rsplit_once('=').ok_or("expected DIM=A:B, such as lev=0:40")?;
    Ok((dimension.into(), parse_span(indices)?))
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
