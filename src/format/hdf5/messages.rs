//! Parses the messages that the `hdf5-reader` crate lacks, or misreads in some files.

use std::borrow::Cow;

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::MSG_DATATYPE;
use hdf5_reader::messages::dataspace::{self, DataspaceMessage};
use hdf5_reader::messages::layout::{self, DataLayout};

use super::failure::{Failure, unrecognised};
use super::object_header::for_each_message;
use super::source::Source;
use super::types::ValueType;

#[derive(Clone)]
pub(super) struct AttributeMessage {
    pub name: String,
    pub value_type: ValueType,
    pub data: Vec<u8>,
}

pub(super) fn attribute(source: Source<'_>, body: &[u8]) -> Result<AttributeMessage, Failure> {
    const HAS_SHARED_TYPE: u8 = 1;
    let mut cursor = Cursor::new(body);
    let version = cursor.read_u8()?;
    let flags = cursor.read_u8().map(|flags| if version == 1 { 0 } else { flags })?;
    if !(1..=3).contains(&version) || flags & !HAS_SHARED_TYPE != 0 {
        return unrecognised(format!(
            "it has an attribute of version {version} with flags {flags}"
        ));
    }
    let name_bytes = cursor.read_u16_le()?;
    let type_bytes = cursor.read_u16_le()?;
    let space_bytes = cursor.read_u16_le()?;
    // The encoding of the name.
    cursor.skip(usize::from(version == 3))?;
    let alignment = if version == 1 { 8 } else { 1 };
    let mut field = |len: u16| cursor.read_bytes(usize::from(len).next_multiple_of(alignment));

    let name = Cursor::new(field(name_bytes)?).read_fixed_string(name_bytes.into())?;
    let (value_type, element_bytes) = datatype(source, field(type_bytes)?, flags != 0)?;
    let elements = space(source, field(space_bytes)?)?.num_elements().unwrap_or(u64::MAX);
    let data = cursor.read_bytes(elements.saturating_mul(element_bytes.into()) as usize)?;
    Ok(AttributeMessage { name, value_type, data: data.to_vec() })
}

/// A type, and the bytes of one element. A type that has a name is shared.
pub(super) fn datatype(
    source: Source<'_>,
    body: &[u8],
    is_shared: bool,
) -> Result<(ValueType, u32), Failure> {
    if !is_shared {
        return ValueType::parse(body);
    }
    let mut cursor = Cursor::new(body);
    match (cursor.read_u8()?, cursor.read_u8()?) {
        (1, _) => cursor.skip(6 + usize::from(source.length_size))?,
        (2, _) | (3, 2) => {}
        _ => return unrecognised("it has a table of shared messages"),
    }
    let mut found = None;
    for_each_message(source, cursor.read_offset(source.offset_size)?, |message| {
        if message.kind == MSG_DATATYPE && !message.is_shared {
            found = Some(ValueType::parse(message.body)?);
        }
        Ok(())
    })?;
    found.map_or_else(|| unrecognised("a shared type cannot be found"), Ok)
}

pub(super) fn space(source: Source<'_>, body: &[u8]) -> Result<DataspaceMessage, Failure> {
    let Source { offset_size, length_size, .. } = source;
    Ok(dataspace::parse(&mut Cursor::new(body), offset_size, length_size, body.len())?)
}

/// A message that the crate would misread is first rewritten as an equal one that it reads.
pub(super) fn layout(source: Source<'_>, body: &[u8]) -> Result<DataLayout, Failure> {
    const COMPACT: u8 = 0;
    const CONTIGUOUS: u8 = 1;
    const CHUNKED: u8 = 2;
    const IS_ONE_FILTERED_CHUNK: u8 = 0b10;
    let Source { offset_size, length_size, .. } = source;
    let mut body = Cow::Borrowed(body);
    match *body {
        [1 | 2, _, COMPACT, ..] => return unrecognised("it has a compact layout of HDF5 1.4"),
        [2, ..] => body.to_mut()[0] = 1,
        // From version 4 on, the crate takes every length to have 8 bytes.
        [4 | 5, CONTIGUOUS, ..] => body.to_mut()[0] = 3,
        [4 | 5, CHUNKED, flags, ndim, width, ..] if flags & IS_ONE_FILTERED_CHUNK != 0 => {
            let len_position = 6 + usize::from(ndim) * usize::from(width);
            let len_end = (len_position + usize::from(length_size)).min(body.len());
            let high_bytes = (length_size..8).map(|_| 0);
            body.to_mut().splice(len_end..len_end, high_bytes);
        }
        _ => {}
    }
    Ok(layout::parse(&mut Cursor::new(&body), offset_size, length_size, body.len())?.layout)
}
