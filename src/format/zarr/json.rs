//! Parses the JSON that Python writes, within the limit on a header's size.

use serde_json::{Map, Value};

use crate::format::limits::HeaderSize;

pub(super) type Object = Map<String, Value>;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const ESCAPE_BYTES: usize = br"\uXXXX".len();
/// Python writes these without quotes, which JSON does not allow. Zarr writes them as strings.
const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// The error is the fault's description.
pub(super) fn parse_object(text: &[u8], size: &HeaderSize) -> Result<Object, String> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let values = text.iter().filter(|byte| b",:[".contains(byte)).count();
    size.add((values * size_of::<Value>()) as u64)?;
    match serde_json::from_slice(&as_strict_json(text)) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(_) => Err("it holds no JSON object".into()),
        Err(fault) => Err(format!("it is not JSON: {fault}")),
    }
}

/// Quotes the numbers that are not finite, and replaces the lone surrogates in which Python keeps
/// bytes that are no UTF-8.
fn as_strict_json(mut text: &[u8]) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(text.len());
    let mut is_in_string = false;
    while let Some(&first) = text.first() {
        let is_next = |(word, _): &&(&str, f64)| !is_in_string && text.starts_with(word.as_bytes());
        if let Some((word, _)) = NON_FINITE.iter().find(is_next) {
            quoted.extend(format!("\"{word}\"").bytes());
            text = &text[word.len()..];
            continue;
        }
        if let Some(after) = after_escaped_character(text) {
            let escape = &text[..text.len() - after.len()];
            let is_lone = escaped_unit(escape).is_some_and(|unit| char::from_u32(unit).is_none())
                && escape.len() == ESCAPE_BYTES;
            quoted.extend_from_slice(if is_lone { br"\ufffd" } else { escape });
            text = after;
            continue;
        }
        is_in_string ^= first == b'"';
        let len = if first == b'\\' { text.len().min(2) } else { 1 };
        quoted.extend_from_slice(&text[..len]);
        text = &text[len..];
    }
    quoted
}

/// The UTF-16 unit of a `\uXXXX` at the start of `text`.
fn escaped_unit(text: &[u8]) -> Option<u32> {
    let digits = text.get(..ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// What follows a `\uXXXX` at the start of `text`, or a pair of surrogates.
fn after_escaped_character(text: &[u8]) -> Option<&[u8]> {
    let first = escaped_unit(text)?;
    let rest = &text[ESCAPE_BYTES..];
    let is_pair = matches!((first, escaped_unit(rest)), (0xd800..0xdc00, Some(0xdc00..0xe000)));
    Some(if is_pair { &rest[ESCAPE_BYTES..] } else { rest })
}

/// A number, or the name of one that is not finite.
pub(super) fn as_float(value: &Value) -> Option<f64> {
    let named = || NON_FINITE.iter().find(|(word, _)| value == word).map(|(_, number)| *number);
    value.as_f64().or_else(named)
}

/// A list of lengths or of axes.
pub(super) fn as_indices(value: &Value) -> Option<Vec<usize>> {
    value.as_array()?.iter().map(|index| index.as_u64()?.try_into().ok()).collect()
}

/// A field that may be left out, which is the same as `null`.
pub(super) fn field<'a>(object: &'a Object, key: &str) -> &'a Value {
    object.get(key).unwrap_or(&Value::Null)
}

/// The name and the configuration of one of version 3's extensions, such as a codec.
pub(super) fn extension(value: &Value) -> (&str, &Value) {
    let name = value.as_str().or(value["name"].as_str());
    (name.unwrap_or("without a name"), &value["configuration"])
}

/// The first field that is not `known`, and does not say that it may be ignored.
pub(super) fn unknown_field<'a>(object: &'a Object, known: &[&str]) -> Option<&'a str> {
    let is_unknown = |(key, value): &(&String, &Value)| {
        !known.contains(&key.as_str()) && value["must_understand"] != false
    };
    object.iter().find(is_unknown).map(|(key, _)| key.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let text = br#"{"a": "caf\udce9 \ud83c\udf0d \u00b0 \\udce9 \ud83c"}"#;
        let object = parse_object(text, &HeaderSize::default()).unwrap();
        assert_eq!(object["a"], "caf\u{fffd} \u{1f30d} \u{b0} \\udce9 \u{fffd}");
    }

    #[test]
    fn bare_nan_and_infinity_are_numbers_outside_strings_and_text_inside() {
        let text = br#"{"a": [NaN, -Infinity,Infinity], "NaN \" NaN\\": "is NaN", "b":NaN}"#;
        let object = parse_object(text, &HeaderSize::default()).unwrap();
        let numbers: Vec<_> = object["a"].as_array().unwrap().iter().flat_map(as_float).collect();
        assert_eq!(format!("{numbers:?}"), "[NaN, -inf, inf]");
        assert_eq!(object["NaN \" NaN\\"], "is NaN");
        assert!(as_float(&object["b"]).unwrap().is_nan());
    }
}
