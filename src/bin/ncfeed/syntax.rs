//! Parses and formats the ranges, sizes and numbers of the command line.

use std::ops::RangeInclusive;

use ncfeed::Span;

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

/// Bytes, with a unit such as `M`, `MiB` (both 2^20) or `MB` (10^6).
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str = "expected a size such as 512M, 2GiB or 1.5GB";
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, power)| {
        match unit.strip_prefix(prefix)? {
            "" | "ib" => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        }
    });
    let scale = scale.or(matches!(unit, "" | "b").then_some(1.0)).ok_or(EXPECTED)?;
    let number = number.trim().parse::<f64>().ok().ok_or(EXPECTED)?;
    Some((number * scale) as usize).filter(|&bytes| bytes > 0).ok_or(EXPECTED)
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
