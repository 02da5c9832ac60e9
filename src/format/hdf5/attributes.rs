//! Turns HDF5's attribute messages into NetCDF's attributes.

use std::sync::Arc;

use hdf5_reader::group::Group;
use hdf5_reader::messages::attribute::AttributeMessage;
use hdf5_reader::messages::datatype::VarLenKind;
use hdf5_reader::reference::read_object_references;
use hdf5_reader::{Datatype, StringSize};

use super::failure::Failure;
use super::parser::Meter;
use super::types::{NumericType, numeric_type};
use crate::decode::Number;
use crate::format::limits::check_name;
use crate::layout::Attribute;

/// Attributes that hold the NetCDF model together, and that libnetcdf does not show.
const BOOKKEEPING: [&str; 5] =
    ["CLASS", "NAME", "REFERENCE_LIST", "_Netcdf4Coordinates", "_Netcdf4Dimid"];

/// The attributes of one dataset.
#[derive(Default, Clone)]
pub(super) struct Attributes {
    /// Sorted by name, because their stored order would make alike variables differ.
    pub shown: Arc<Vec<(String, Attribute)>>,
    bookkeeping: Vec<(String, Attribute)>,
    /// The name of an attribute of a user-defined type that changes the values, and so cannot be left out.
    pub unreadable: Option<String>,
    /// These and the dimension list hold only references to their values, which lie in the file's global heap.
    strings: Vec<AttributeMessage>,
    dimension_list: Option<AttributeMessage>,
}

impl Attributes {
    /// Reads nothing but the messages.
    pub fn new(messages: Vec<AttributeMessage>, meter: &Meter) -> Result<Self, Failure> {
        let mut attributes = Self::default();
        for message in messages {
            let bytes = &message.raw_data;
            check_name(message.name.len() as u64).map_err(Failure::OverLimit)?;
            meter.add(message.name.len() + bytes.len())?;
            match (&message.datatype, numeric_type(&message.datatype)) {
                _ if message.name == "DIMENSION_LIST" => attributes.dimension_list = Some(message),
                (Datatype::String { size: StringSize::Fixed(len), .. }, _) => {
                    let text = Attribute::from_texts(bytes.chunks((*len).max(1) as usize));
                    attributes.add(message.name, text);
                }
                (
                    Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. },
                    _,
                ) => {
                    attributes.strings.push(message);
                }
                (_, Some(NumericType { dtype, is_big_endian })) => {
                    meter.add(bytes.len() / dtype.size() * size_of::<Number>())?;
                    let numbers = Attribute::from_number_bytes(dtype, bytes, is_big_endian);
                    attributes.add(message.name, numbers);
                }
                _ if Attribute::bears_on_values(&message.name) => {
                    attributes.unreadable = Some(message.name)
                }
                _ => {}
            }
        }
        Ok(attributes)
    }

    fn add(&mut self, name: String, value: Attribute) {
        let is_hidden = BOOKKEEPING.contains(&name.as_str());
        let list = if is_hidden { &mut self.bookkeeping } else { Arc::make_mut(&mut self.shown) };
        list.insert(list.partition_point(|(other, _)| *other < name), (name, value));
    }

    /// Adds the strings of variable length, as the file of `root` has them.
    pub fn with_strings(
        mut self: Arc<Self>,
        root: &Group,
        meter: &Meter,
    ) -> Result<Arc<Self>, Failure> {
        if !self.strings.is_empty() {
            // Attributes that the memo shares are copied here.
            meter.add(self.shown.iter().map(|(name, value)| name.len() + value.bytes()).sum())?;
            let attributes = Arc::make_mut(&mut self);
            for message in std::mem::take(&mut attributes.strings) {
                let texts = variable_length_values(root, &message, 1, meter)?;
                attributes
                    .add(message.name, Attribute::from_texts(texts.iter().map(Vec::as_slice)));
            }
        }
        Ok(self)
    }

    /// The addresses of the scales that are attached to each dimension.
    pub fn scales(&self, root: &Group, meter: &Meter) -> Result<Option<Vec<Vec<u64>>>, Failure> {
        let Some(message) = &self.dimension_list else { return Ok(None) };
        let lists = variable_length_values(root, message, root.offset_size().into(), meter)?;
        let addresses = lists.iter().map(|list| read_object_references(list, root.offset_size()));
        Ok(Some(addresses.collect::<Result<_, _>>()?))
    }

    /// An attribute whose name is in [`BOOKKEEPING`].
    pub fn hidden(&self, name: &str) -> Option<&Attribute> {
        self.bookkeeping.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}

/// The bytes of each value of variable length, whose items are `width` bytes wide.
fn variable_length_values(
    root: &Group,
    message: &AttributeMessage,
    width: usize,
    meter: &Meter,
) -> Result<Vec<Vec<u8>>, Failure> {
    let references = message.raw_data.chunks_exact(8 + usize::from(root.offset_size()));
    // Every reference may be to the same long value, which the parser reads only once.
    let resolve = |reference| {
        let bytes = root.resolve_vlen_reference_bytes(reference, width)?;
        meter.add(size_of::<Vec<u8>>() + bytes.len()).map(|()| bytes)
    };
    references.map(resolve).collect()
}
