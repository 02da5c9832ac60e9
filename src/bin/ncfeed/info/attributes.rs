//! The attributes that `info` prints.

use ncfeed::{Attributes, DType};
use serde_json::{Map, Value};

/// One line for each attribute, as `name = value`.
pub fn to_lines(attributes: &Attributes) -> Vec<String> {
    let line = |name: &str| {
        let value = match (attributes.text(name), integers(attributes, name)) {
            (Some(text), _) => format!("\"{text}\""),
            (None, Some(integers)) => join(integers.iter().map(i128::to_string)),
            _ => join(attributes.numbers(name).unwrap_or_default().into_iter().map(format_float)),
        };
        format!("{name} = {value}")
    };
    attributes.names().map(line).collect()
}

/// An object in which each attribute is a text, a number, or a list of numbers.
pub fn to_json(attributes: &Attributes) -> Value {
    let value_of = |name: &str| {
        let mut numbers: Vec<Value> = match (attributes.text(name), integers(attributes, name)) {
            (Some(text), _) => return text.into(),
            (None, Some(integers)) => {
                integers.into_iter().map(|at| serde_json::Number::from_i128(at).into()).collect()
            }
            _ => attributes.numbers(name).into_iter().flatten().map(float_to_json).collect(),
        };
        if numbers.len() == 1 { numbers.remove(0) } else { numbers.into() }
    };
    attributes.names().map(|name| (name.into(), value_of(name))).collect::<Map<_, _>>().into()
}

/// The values of an attribute of integers. Those of 64 bits do not pass through `f64`, which would round them.
fn integers(attributes: &Attributes, name: &str) -> Option<Vec<i128>> {
    let (dtype, bytes) = attributes.stored_numbers(name)?;
    let words = bytes.as_chunks().0.iter().copied();
    match dtype {
        DType::I64 => Some(words.map(|word| i64::from_ne_bytes(word).into()).collect()),
        DType::U64 => Some(words.map(|word| u64::from_ne_bytes(word).into()).collect()),
        _ if dtype.is_float() => None,
        _ => Some(attributes.numbers(name)?.into_iter().map(|number| number as i128).collect()),
    }
}

fn join(values: impl Iterator<Item = String>) -> String {
    values.collect::<Vec<_>>().join(", ")
}

/// A value that came from an `f32` prints as one, without spurious digits.
fn format_float(value: f64) -> String {
    let single = value as f32;
    match (f64::from(single) == value, value.abs() >= 1e7) {
        (true, true) => format!("{single:e}"),
        (true, false) => format!("{single:?}"),
        (false, _) => format!("{value:?}"),
    }
}

/// JSON has no number that is not finite, so those are spelt as in Zarr.
fn float_to_json(value: f64) -> Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}
