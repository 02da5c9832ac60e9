//! Attributes from JSON, and what xarray keeps in them: the names of dimensions, and `_FillValue`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::data_type::{DataType, NOT_A_TIME, as_number};
use super::json::{self, Object};
use crate::DType;
use crate::decode::Number;
use crate::layout::{Attribute, Route, Variable};

pub(super) const DIMENSION_NAMES: &str = "_ARRAY_DIMENSIONS";
pub(super) const FILL_VALUE: &str = "_FillValue";

pub(super) fn convert_all(attributes: &Object) -> Vec<(String, Attribute)> {
    let is_kept = |(name, value): &(&String, &Value)| *name != DIMENSION_NAMES && !value.is_null();
    attributes.iter().filter(is_kept).map(|(name, value)| (name.clone(), convert(value))).collect()
}

/// Numbers get 64 bits. Strings in a list are joined by spaces, and anything else becomes its JSON.
fn convert(value: &Value) -> Attribute {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if let Some(numbers) = items.iter().map(as_number).collect::<Option<Vec<_>>>() {
        let holds_all = |dtype: &DType| {
            let is_held =
                |&number| matches!(number, Number::Int(_)) && dtype.bits_of(number).is_some();
            numbers.iter().all(is_held)
        };
        return match [DType::I64, DType::U64].into_iter().find(holds_all) {
            Some(dtype) => Attribute::Numbers(dtype, numbers),
            None => {
                let floats = numbers.iter().map(|number| Number::Float(number.as_f64()));
                Attribute::Numbers(DType::F64, floats.collect())
            }
        };
    }
    match items.iter().map(Value::as_str).collect::<Option<Vec<_>>>() {
        Some(texts) => Attribute::Text(texts.join(" ")),
        None => Attribute::Text(value.to_string()),
    }
}

/// The name of each of `ndim` dimensions, where the array or xarray gives one.
pub(super) fn dimension_names(
    document: &Object,
    attributes: &Object,
    ndim: usize,
) -> Vec<Option<String>> {
    let lists =
        [json::field(document, "dimension_names"), json::field(attributes, DIMENSION_NAMES)];
    match lists.into_iter().filter_map(Value::as_array).find(|names| names.len() == ndim) {
        Some(names) => names.iter().map(|name| name.as_str().map(String::from)).collect(),
        None => vec![None; ndim],
    }
}

/// Says in CF's attributes what the type alone says in Zarr.
pub(super) fn describe_type(variable: &mut Variable, data_type: DataType) {
    let (unit, origin) = match data_type {
        DataType::Bool => return variable.mark_as_enum(),
        DataType::Number(_) | DataType::Char => return,
        DataType::Timedelta(unit) => (unit, ""),
        DataType::Datetime(unit) => {
            variable.set_attribute("calendar", Attribute::Text("proleptic_gregorian".into()));
            (unit, " since 1970-01-01")
        }
    };
    variable.set_attribute("units", Attribute::Text(format!("{}{origin}", unit.name)));
    variable.set_attribute(FILL_VALUE, Attribute::Numbers(DType::I64, vec![NOT_A_TIME]));
    if unit.multiple > 1 {
        let multiple = vec![Number::Int(unit.multiple.into())];
        variable.set_attribute("scale_factor", Attribute::Numbers(DType::I64, multiple));
    }
}

/// In version 2, xarray keeps `_FillValue` as the array's fill value.
pub(super) fn mask_fill_value(variable: &mut Variable) {
    let (Route::Zarr(array), Some(dtype)) = (&variable.route, variable.dtype) else { return };
    let fill = dtype.value_of(array.fill_bits);
    // Zero is what zarr-python writes if it is given no fill value, and a time or a latitude like any other.
    let is_time = variable.text("units").is_some_and(|units| units.contains(" since "));
    if !((variable.is_coordinate() || is_time) && fill.as_int() == Some(0)) {
        variable.set_attribute(FILL_VALUE, Attribute::Numbers(dtype, vec![fill]));
    }
}

/// In version 3, xarray writes a floating `_FillValue` as the base64 of a little-endian double.
pub(super) fn decode_fill_attribute(variable: &mut Variable) {
    let decode = |text: &str| STANDARD.decode(text).ok()?.try_into().ok().map(f64::from_le_bytes);
    let Some(dtype) = variable.dtype else { return };
    let fill = match variable.attribute(FILL_VALUE) {
        Some(Attribute::Text(text)) => decode(text).map(Number::Float),
        Some(Attribute::Numbers(_, values)) if values.len() == 1 => Some(values[0]),
        _ => None,
    };
    if let Some(bits) = fill.and_then(|fill| dtype.bits_of(fill)) {
        variable.set_attribute(FILL_VALUE, Attribute::Numbers(dtype, vec![dtype.value_of(bits)]));
    }
}
