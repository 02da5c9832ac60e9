//! Reads the attributes of the root group, and datasets of short strings.

use std::sync::Arc;

use hdf5_reader::messages::datatype::VarLenKind;
use hdf5_reader::{Datatype, StringSize};

use super::attributes::Attributes;
use super::failure::{Failure, unrecognised};
use super::objects::root_attribute_messages;
use super::parser::Parser;
use crate::format::refusal::Refusal;
use crate::layout::{Attribute, Variable};

/// The `hdf5-reader` crate reads a dataset of strings whole, and each of its chunks.
const MAX_STRINGS: usize = 1 << 20;

pub(in crate::format) fn read_root_attributes(
    parser: &Parser,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<(String, Attribute)>, Refusal> {
    parser.parse(|file| {
        let mut messages = root_attribute_messages(file, &parser.meter)?;
        messages.retain(|message| is_wanted(&message.name));
        let attributes = Arc::new(Attributes::new(messages, &parser.meter)?);
        Ok(attributes.with_strings(&file.root_group()?, &parser.meter)?.shown.to_vec())
    })
}

/// One row of `row_len` bytes for each element. That of a longer or unwritten string is all NULs.
pub(in crate::format) fn read_string_rows(
    parser: &Parser,
    variable: &Variable,
    row_len: usize,
) -> Result<Vec<u8>, Refusal> {
    let name = parser.dataset_of(variable).unwrap_or_default();
    parser.look_up(|file| {
        let dataset = file.dataset(&name)?;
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
            return unrecognised("they are too many or too long to be times");
        }
        let mut rows = vec![0; variable.elements() * row_len];
        let elements = dataset.read_raw_bytes()?;
        for (row, element) in rows.chunks_mut(row_len).zip(elements.chunks_exact(element_bytes)) {
            if is_fixed_length {
                row[..element_bytes].copy_from_slice(element);
            } else if (1..=row_len).contains(&stated_len(element)) {
                let text = file.root_group()?.resolve_vlen_reference_bytes(element, 1)?;
                row.iter_mut().zip(text).for_each(|(byte, stored)| *byte = stored);
            }
        }
        Ok::<_, Failure>(rows)
    })
}

/// A reference to a string of variable length starts with that length.
fn stated_len(reference: &[u8]) -> usize {
    reference.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
}
