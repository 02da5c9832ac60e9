//! The type of an array's elements, and its fill value.

use serde_json::Value;

use super::json;
use crate::DType;
use crate::decode::Number;

/// Each with NumPy's code, which version 2 uses, and with version 3's name.
const NUMBERS: [(DType, &str, &str); 11] = [
    (DType::I8, "i1", "int8"),
    (DType::I16, "i2", "int16"),
    (DType::I32, "i4", "int32"),
    (DType::I64, "i8", "int64"),
    (DType::U8, "u1", "uint8"),
    (DType::U16, "u2", "uint16"),
    (DType::U32, "u4", "uint32"),
    (DType::U64, "u8", "uint64"),
    (DType::F16, "f2", "float16"),
    (DType::F32, "f4", "float32"),
    (DType::F64, "f8", "float64"),
];

/// NumPy's units of time, each with CF's name. Both count whole months and years on the calendar.
const TIME_UNITS: [(&str, &str); 11] = [
    ("Y", "years"),
    ("M", "months"),
    ("W", "weeks"),
    ("D", "days"),
    ("h", "hours"),
    ("m", "minutes"),
    ("s", "seconds"),
    ("ms", "milliseconds"),
    ("us", "microseconds"),
    ("μs", "microseconds"),
    ("ns", "nanoseconds"),
];

/// NumPy's "not a time".
pub(super) const NOT_A_TIME: Number = Number::Int(i64::MIN as i128);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DataType {
    Number(DType),
    Bool,
    /// One byte of text.
    Char,
    /// A count of units since 1970.
    Datetime(TimeUnit),
    Timedelta(TimeUnit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct TimeUnit {
    pub name: &'static str,
    /// How many of the named unit one count is.
    pub multiple: u32,
}

impl DataType {
    /// From a code such as `<f4` or `<M8[s]`. Also returns whether the type is big-endian.
    pub fn of_version_2(value: &Value) -> Option<(Self, bool)> {
        let (byte_order, code) = value.as_str()?.split_at_checked(1)?;
        let unit_after = |start: &str| {
            let unit = code.strip_prefix(start)?.strip_suffix(']')?;
            let (multiple, name) = unit.split_at(unit.find(char::is_alphabetic)?);
            TimeUnit::new(name, if multiple.is_empty() { 1 } else { multiple.parse().ok()? })
        };
        let data_type = match NUMBERS.iter().find(|(_, known, _)| code == *known) {
            Some(&(dtype, ..)) => Self::Number(dtype),
            None if code == "b1" => Self::Bool,
            None if code == "S1" => Self::Char,
            None if code.starts_with('M') => Self::Datetime(unit_after("M8[")?),
            None => Self::Timedelta(unit_after("m8[")?),
        };
        let states_order = ["<", ">"].contains(&byte_order);
        (states_order || data_type.stored().size() == 1).then_some((data_type, byte_order == ">"))
    }

    pub fn of_version_3(value: &Value) -> Option<Self> {
        let (name, configuration) = json::extension(value);
        let unit = || {
            let multiple = configuration["scale_factor"].as_u64().unwrap_or(1);
            TimeUnit::new(configuration["unit"].as_str()?, multiple.try_into().ok()?)
        };
        match name {
            "bool" => Some(Self::Bool),
            "null_terminated_bytes" if configuration["length_bytes"] == 1 => Some(Self::Char),
            "numpy.datetime64" => unit().map(Self::Datetime),
            "numpy.timedelta64" => unit().map(Self::Timedelta),
            _ => NUMBERS.iter().find(|(.., known)| name == *known).map(|row| Self::Number(row.0)),
        }
    }

    pub fn stored(self) -> DType {
        match self {
            Self::Number(dtype) => dtype,
            Self::Bool | Self::Char => DType::U8,
            Self::Datetime(_) | Self::Timedelta(_) => DType::I64,
        }
    }

    /// The bits of a fill value. Where version 2 states none, Zarr's libraries read zeros.
    pub fn fill_bits(self, value: &Value) -> Option<u64> {
        let dtype = self.stored();
        let hexadecimal = value.as_str().and_then(|text| text.strip_prefix("0x"));
        match value {
            Value::Null => Some(0),
            Value::Bool(is_set) => dtype.bits_of(Number::Int((*is_set).into())),
            Value::String(_) if self == Self::Char => Some(0),
            Value::String(text) if text == "NaT" => dtype.bits_of(NOT_A_TIME),
            Value::String(text) if text == "NaN" && dtype.is_float() => Some(dtype.nan_bits()),
            _ if hexadecimal.is_some_and(|digits| digits.len() == 2 * dtype.size()) => {
                u64::from_str_radix(hexadecimal?, 16).ok()
            }
            _ if dtype.is_float() => dtype.bits_of(Number::Float(json::as_float(value)?)),
            _ => dtype.bits_of(as_number(value)?),
        }
    }
}

impl TimeUnit {
    fn new(code: &str, multiple: u32) -> Option<Self> {
        let &(_, name) = TIME_UNITS.iter().find(|(known, _)| code == *known)?;
        (multiple > 0).then_some(Self { name, multiple })
    }
}

pub(super) fn as_number(value: &Value) -> Option<Number> {
    let integer = value.as_number().and_then(serde_json::Number::as_i128);
    integer.map(Number::Int).or_else(|| json::as_float(value).map(Number::Float))
}
