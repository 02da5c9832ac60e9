//! Reads the attributes of the root group, and datasets of short strings.

use std::sync::Arc;

use hdf5_reader::messages::datatype::VarLenKind;
use hdf5_reader::{Datatype, Hdf5File, StringSize};

use super::attributes::Attributes;
use super::bytes::MetadataBytes;
use super::failure::{Failure, unrecognised};
use super::global_heap::GlobalHeap;
use super::messages;
use super::object::Object;
use super::parser::Parser;
use crate::format::refusal::Refusal;
use crate::layout::{Attribute, Variable};

/// The `hdf5-reader` crate reads a dataset of strings whole, and each of its chunks.
const MAX_STRINGS: usize = 1 << 20;
/// Strings of a fixed length may have this many bytes each, and this many in all.
const MAX_FIXED_LEN: usize = 4096;
const MAX_STORED_STRING_BYTES: usize = 128 << 20;

pub(in crate::format) fn read_root_attributes(
    parser: &Parser,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<(String, Attribute)>, Refusal> {
    let source = parser.source();
    let meter = &parser.meter;
    meter.guard(|| {
        let Object { attributes: mut found, dense_attributes, .. } =
            Object::read(source, parser.root)?;
        if let Some(dense) = dense_attributes {
            found.extend(dense.messages(source, |bytes| {
                meter.add(bytes.len())?;
                messages::attribute(source, bytes)
            })?);
        }
        found.retain(|message| is_wanted(&message.name));
        let attributes = Arc::new(Attributes::new(found, meter)?);
        Ok(attributes.with_strings(&mut GlobalHeap::new(source, meter), meter)?.shown.to_vec())
    })
}

/// One row of `row_len` bytes for each element. That of a longer or unwritten string is all NULs.
pub(in crate::format) fn read_string_rows(
    parser: &Parser,
    variable: &Variable,
    row_len: usize,
) -> Result<Vec<u8>, Refusal> {
    let strings = stored_strings(parser, variable, row_len)?;
    parser.meter.guard(|| {
        let mut heap = GlobalHeap::new(parser.source(), &parser.meter);
        let mut rows = vec![0; variable.elements() * row_len];
        let elements = strings.elements.chunks_exact(strings.element_bytes);
        for (row, element) in rows.chunks_mut(row_len).zip(elements) {
            if strings.is_fixed_length {
                row[..element.len()].copy_from_slice(element);
            } else if (1..=row_len).contains(&stated_len(element)) {
                let text = heap.values(element, 1)?.concat();
                row.iter_mut().zip(text).for_each(|(byte, stored)| *byte = stored);
            }
        }
        Ok(rows)
    })
}

/// Each element up to its first NUL, however long it is.
pub(in crate::format) fn read_strings(
    parser: &Parser,
    variable: &Variable,
) -> Result<Vec<Vec<u8>>, Refusal> {
    let max_element_bytes = MAX_STORED_STRING_BYTES / variable.elements().max(1);
    let strings = stored_strings(parser, variable, max_element_bytes.min(MAX_FIXED_LEN))?;
    parser.meter.guard(|| {
        let mut heap = GlobalHeap::new(parser.source(), &parser.meter);
        let mut texts = Vec::new();
        for element in strings.elements.chunks_exact(strings.element_bytes) {
            let mut text = match strings.is_fixed_length {
                true => element.to_vec(),
                false => heap.values(element, 1)?.concat(),
            };
            text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
            texts.push(text);
        }
        // A variable may stop short of an unlimited dimension.
        match variable.extent.get(1..) == variable.shape().get(1..) {
            true => texts.resize(variable.elements(), Vec::new()),
            false => return unrecognised("it is shorter than one of its inner dimensions"),
        }
        Ok(texts)
    })
}

fn stored_strings(
    parser: &Parser,
    variable: &Variable,
    max_element_bytes: usize,
) -> Result<StoredStrings, Refusal> {
    let name = parser.dataset_of(variable).unwrap_or_default();
    let bytes = Arc::new(parser.meter.bytes.duplicate());
    bytes.guard(|| {
        match read_stored(&bytes, &name, variable, max_element_bytes) {
            // The crate has gaps on its way to a dataset, so its failure proves no damage.
            Err(Failure::Parser(error)) => unrecognised(error.to_string()),
            outcome => outcome,
        }
    })
}

/// The elements of a dataset: strings, or references to strings.
struct StoredStrings {
    elements: Vec<u8>,
    element_bytes: usize,
    is_fixed_length: bool,
}

fn read_stored(
    bytes: &Arc<MetadataBytes>,
    name: &str,
    variable: &Variable,
    row_len: usize,
) -> Result<StoredStrings, Failure> {
    let dataset = Hdf5File::from_storage(bytes.clone())?.dataset(name)?;
    let is_fixed_length = match dataset.dtype() {
        Datatype::String { size: StringSize::Fixed(_), .. } => true,
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => false,
        _ => return unrecognised("it has another type"),
    };
    let element_bytes = dataset.raw_element_size()?;
    let chunk_len = dataset.chunks().unwrap_or_default().into_iter().map(u64::from);
    let counts = [
        variable.elements() as u64,
        dataset.num_elements()?,
        chunk_len.fold(1, u64::saturating_mul),
    ];
    if counts.iter().any(|&count| count > MAX_STRINGS as u64)
        || !(1..=row_len).contains(&element_bytes)
    {
        return unrecognised("they are too many or too long to be times or labels");
    }
    Ok(StoredStrings { elements: dataset.read_raw_bytes()?, element_bytes, is_fixed_length })
}

/// A reference to a string of variable length starts with that length.
fn stated_len(reference: &[u8]) -> usize {
    reference.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
}
