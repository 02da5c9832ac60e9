//! One array's metadata, in either version of the specification.

use serde_json::Value;

use super::codecs::Encoding;
use super::data_type::DataType;
use super::json::{self, Object};
use crate::codec::CodecChain;
use crate::layout::ZarrArray;

const VERSION_3_FIELDS: [&str; 10] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "storage_transformers",
    "dimension_names",
];

pub(super) struct ArrayMetadata {
    pub shape: Vec<usize>,
    /// `None` if ncfeed lacks the type.
    pub data_type: Option<DataType>,
    /// The error is the reason why the array cannot be read.
    pub storage: Result<ArrayStorage, String>,
}

pub(super) struct ArrayStorage {
    pub chunk_shape: Vec<usize>,
    pub codecs: CodecChain,
    pub array: ZarrArray,
}

/// How the numbers of a chunk become its key.
struct KeyEncoding {
    has_prefix: bool,
    is_nested: bool,
}

impl ArrayMetadata {
    /// `None` if the document gives no shape. Any other fault concerns this array alone.
    pub fn parse(version: u8, folder: &str, document: &Object) -> Option<Self> {
        let shape = json::as_indices(json::field(document, "shape"))?;
        let stated_type = json::field(document, if version == 2 { "dtype" } else { "data_type" });
        let data_type = match version {
            2 => DataType::of_version_2(stated_type),
            _ => DataType::of_version_3(stated_type).map(|data_type| (data_type, false)),
        };
        let read_storage = || {
            let (data_type, is_big_endian) = data_type.ok_or_else(|| {
                format!("it has the type {stated_type}, which ncfeed does not read")
            })?;
            let (encoding, keys) = match version {
                2 => version_2_encoding(document, &shape, is_big_endian)?,
                _ => version_3_encoding(document, &shape, data_type)?,
            };
            let fill = json::field(document, "fill_value");
            let fill_bits = data_type.fill_bits(fill);
            let Encoding { chunk_shape, axis_order, is_big_endian, codecs, sharding } = encoding;
            let array = ZarrArray {
                folder: folder.into(),
                has_key_prefix: keys.has_prefix,
                has_nested_keys: keys.is_nested,
                is_big_endian,
                fill_bits: fill_bits.ok_or_else(|| format!("its type has no fill value {fill}"))?,
                axis_order,
                sharding,
            };
            Ok(ArrayStorage { chunk_shape, codecs: codecs.into_iter().collect(), array })
        };
        let storage = read_storage();
        Some(Self { shape, data_type: data_type.map(|(data_type, _)| data_type), storage })
    }
}

fn version_2_encoding(
    document: &Object,
    shape: &[usize],
    is_big_endian: bool,
) -> Result<(Encoding, KeyEncoding), String> {
    let chunk_shape = chunk_shape(json::field(document, "chunks"), shape)?;
    let is_nested = is_nested(json::field(document, "dimension_separator"), false)?;
    let encoding = Encoding::of_version_2(document, chunk_shape, is_big_endian)?;
    Ok((encoding, KeyEncoding { has_prefix: false, is_nested }))
}

fn version_3_encoding(
    document: &Object,
    shape: &[usize],
    data_type: DataType,
) -> Result<(Encoding, KeyEncoding), String> {
    let lacking = |kind: &str, name: &str| format!("it has the {kind} {name}, which ncfeed lacks");
    if let Some(name) = json::unknown_field(document, &VERSION_3_FIELDS) {
        return Err(lacking("extension", name));
    }
    if let Some(transformer) = json::field(document, "storage_transformers").get(0) {
        return Err(lacking("storage transformer", json::extension(transformer).0));
    }
    let chunk_shape = match json::extension(json::field(document, "chunk_grid")) {
        ("regular", configuration) => chunk_shape(&configuration["chunk_shape"], shape)?,
        (name, _) => return Err(lacking("chunk grid", name)),
    };
    let keys = match json::extension(json::field(document, "chunk_key_encoding")) {
        (name @ ("default" | "v2"), configuration) => {
            let is_default = name == "default";
            let is_nested = is_nested(&configuration["separator"], is_default)?;
            KeyEncoding { has_prefix: is_default, is_nested }
        }
        (name, _) => return Err(lacking("chunk key encoding", name)),
    };
    let codecs = json::field(document, "codecs");
    Ok((Encoding::of_version_3(codecs, chunk_shape, data_type.stored().size())?, keys))
}

/// An empty axis may have chunks of length 0.
fn chunk_shape(stated: &Value, shape: &[usize]) -> Result<Vec<usize>, String> {
    let fits = |chunk_shape: &Vec<usize>| {
        chunk_shape.len() == shape.len()
            && chunk_shape.iter().zip(shape).all(|(&chunk_len, &len)| chunk_len > 0 || len == 0)
    };
    let chunk_shape =
        json::as_indices(stated).filter(fits).ok_or("its chunk shape is impossible")?;
    Ok(chunk_shape.into_iter().map(|len| len.max(1)).collect())
}

fn is_nested(separator: &Value, default: bool) -> Result<bool, String> {
    match separator {
        Value::Null => Ok(default),
        _ if separator == "/" || separator == "." => Ok(separator == "/"),
        _ => Err(format!("its keys have the separator {separator}")),
    }
}
