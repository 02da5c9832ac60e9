//! Turns HDF5's attribute messages into NetCDF's attributes.

use std::sync::Arc;

use hdf5_reader::io::Cursor;

use super::failure::{Failure, unrecognised};
use super::global_heap::GlobalHeap;
use super::messages::AttributeMessage;
use super::meter::Meter;
use super::types::{NumericType, ValueType};
use crate::DType;
use crate::decode::Number;
use crate::format::limits::check_name;
use crate::layout::Attribute;

/// Attributes that hold the NetCDF model together, and that libnetcdf does not show.
const BOOKKEEPING: [&str; 5] =
    ["CLASS", "NAME", "REFERENCE_LIST", "_Netcdf4Coordinates", "_Netcdf4Dimid"];

/// `DIMENSION_SCALE` and a NUL.
const SCALE_CLASS_TYPE: ValueType = ValueType::FixedText(16);

/// The attributes of one dataset.
#[derive(Default, Clone)]
pub(super) struct Attributes {
    /// Sorted by name, because their stored order would make alike variables differ.
    pub shown: Arc<Vec<(String, Attribute)>>,
    bookkeeping: Vec<(String, Attribute)>,
    /// Whether `CLASS` has the type with which libhdf5 marks a scale. Its versions differ on any other.
    pub has_usual_class: bool,
    /// Whether an attribute of float16 was left out.
    pub omits_f16: bool,
    /// The name of an attribute of a user-defined type that changes the values, and so cannot be left out.
    pub unreadable: Option<String>,
    /// These and the dimension list hold only references to their values, which lie in the file's global heap.
    strings: Vec<AttributeMessage>,
    dimension_list: Option<AttributeMessage>,
}

impl Attributes {
    /// Reads nothing but the messages, whose bytes have been counted.
    pub fn new(messages: Vec<AttributeMessage>, meter: &Meter) -> Result<Self, Failure> {
        let mut attributes = Self::default();
        for message in messages {
            let bytes = &message.data;
            check_name(message.name.len() as u64).map_err(Failure::OverLimit)?;
            attributes.has_usual_class |=
                message.name == "CLASS" && message.value_type == SCALE_CLASS_TYPE;
            match message.value_type {
                _ if message.name == "DIMENSION_LIST" => attributes.dimension_list = Some(message),
                ValueType::FixedText(len) => {
                    let text = Attribute::from_texts(bytes.chunks(len.max(1) as usize));
                    attributes.add(message.name, text);
                }
                ValueType::VariableText => attributes.strings.push(message),
                // An enum or float16 is kept where it changes the values, as on the library path.
                ValueType::Number(NumericType { dtype, is_big_endian, is_enum, .. })
                    if Attribute::MASKS_AND_PACKING.contains(&&*message.name)
                        || !(is_enum || dtype == DType::F16) =>
                {
                    meter.add(bytes.len() / dtype.size() * size_of::<Number>())?;
                    let numbers = Attribute::from_number_bytes(dtype, bytes, is_big_endian);
                    attributes.add(message.name, numbers);
                }
                _ if Attribute::bears_on_values(&message.name) => {
                    attributes.unreadable = Some(message.name)
                }
                ValueType::Number(NumericType { dtype: DType::F16, .. }) => {
                    attributes.omits_f16 = true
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

    /// Adds the strings of variable length, as the file of `heap` has them.
    pub fn with_strings(
        mut self: Arc<Self>,
        heap: &mut GlobalHeap<'_>,
        meter: &Meter,
    ) -> Result<Arc<Self>, Failure> {
        if !self.strings.is_empty() {
            // Attributes that the memo shares are copied here.
            meter.add(self.shown.iter().map(|(name, value)| name.len() + value.bytes()).sum())?;
            let attributes = Arc::make_mut(&mut self);
            for message in std::mem::take(&mut attributes.strings) {
                let texts = heap.values(&message.data, 1)?;
                attributes
                    .add(message.name, Attribute::from_texts(texts.iter().map(Vec::as_slice)));
            }
        }
        Ok(self)
    }

    /// The addresses of the scales that are attached to each dimension.
    pub fn scales(&self, heap: &mut GlobalHeap<'_>) -> Result<Option<Vec<Vec<u64>>>, Failure> {
        let Some(message) = &self.dimension_list else { return Ok(None) };
        let offset_size = heap.offset_size();
        let width = match message.value_type {
            ValueType::AddressLists(width) => usize::from(width),
            ValueType::ReferenceLists => {
                return unrecognised("its dimensions are attached by the references of HDF5 1.12");
            }
            _ => offset_size.into(),
        };
        let address = |item| Cursor::new(item).read_offset(offset_size);
        let lists = heap.values(&message.data, width)?;
        let addresses = lists.iter().map(|list| list.chunks_exact(width).map(address).collect());
        Ok(Some(addresses.collect::<Result<_, _>>()?))
    }

    /// An attribute whose name is in [`BOOKKEEPING`].
    pub fn hidden(&self, name: &str) -> Option<&Attribute> {
        self.bookkeeping.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}
