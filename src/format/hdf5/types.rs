//! HDF5's datatypes, as NetCDF's.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::datatype::{self, VarLenKind};
use hdf5_reader::{ByteOrder, Datatype, StringSize};

use super::failure::Failure;
use crate::DType;

/// A datatype message starts with its class, its version, its flags and the size of an element. The
/// message of a base type follows these.
const PREFIX_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ValueType {
    Number(NumericType),
    /// Strings of this many bytes.
    FixedText(u32),
    VariableText,
    /// Lists of the addresses of objects. Each takes this many bytes, which may be more than it needs.
    AddressLists(u8),
    /// Lists of the references that HDF5 1.12 added.
    ReferenceLists,
    /// The reference to an object or a region.
    Reference,
    /// An integer or a float that is none of ncfeed's types, such as a long double.
    OtherNumber,
    /// A compound, an array, a list, a bit field or opaque bytes.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct NumericType {
    pub dtype: DType,
    pub is_big_endian: bool,
    /// Whether it is an integer that uses all its bits, or an IEEE float.
    pub has_usual_bit_layout: bool,
    /// An enum is read as its integer type. h5py stores booleans as an enum.
    pub is_enum: bool,
}

impl ValueType {
    /// The type that a datatype message describes, and the bytes of one element.
    pub fn parse(message: &[u8]) -> Result<(Self, u32), Failure> {
        const COMPLEX_OF_VERSION_5: u8 = 0x5b;
        if let [COMPLEX_OF_VERSION_5, _, _, _, size @ ..] = message {
            return Ok((Self::Other, Cursor::new(size).read_u32_le()?));
        }
        let parsed = datatype::parse(&mut Cursor::new(message), message.len())?;
        let base_message = &message[PREFIX_BYTES..];
        let value_type = match &parsed.datatype {
            Datatype::String { size: StringSize::Fixed(len), .. } => Self::FixedText(*len),
            Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
                Self::VariableText
            }
            Datatype::VarLen { base, .. } => match **base {
                Datatype::Reference { .. } if base_message[1] & 0x0f > 1 => Self::ReferenceLists,
                Datatype::Reference { size, .. } => Self::AddressLists(size),
                _ => Self::Other,
            },
            Datatype::Enum { base, .. } => numeric_type(base, base_message)
                .filter(|base| !base.dtype.is_float() && base.dtype.size() == parsed.size as usize)
                .map_or(Self::Other, |base| Self::Number(NumericType { is_enum: true, ..base })),
            Datatype::Reference { .. } => Self::Reference,
            number @ (Datatype::FixedPoint { .. } | Datatype::FloatingPoint { .. }) => {
                numeric_type(number, message).map_or(Self::OtherNumber, Self::Number)
            }
            _ => Self::Other,
        };
        Ok((value_type, parsed.size))
    }

    pub fn numeric(self) -> Option<NumericType> {
        match self {
            Self::Number(numeric) => Some(numeric),
            _ => None,
        }
    }

    /// Whether libnetcdf needs a definition of the type. Its older versions skip a dataset without one.
    pub fn is_user_defined(self) -> bool {
        match self {
            Self::Number(numeric) => numeric.is_enum,
            Self::AddressLists(_) | Self::ReferenceLists | Self::Other => true,
            Self::FixedText(_) | Self::VariableText | Self::Reference | Self::OtherNumber => false,
        }
    }

    /// Whether it is a number that libhdf5 may convert to another type.
    pub fn is_unusual_number(self) -> bool {
        self == Self::OtherNumber
            || self.numeric().is_some_and(|numeric| !numeric.has_usual_bit_layout)
    }

    pub fn is_char(self) -> bool {
        self == Self::FixedText(1)
    }
}

fn numeric_type(datatype: &Datatype, message: &[u8]) -> Option<NumericType> {
    let of_size = |dtypes: &[DType], size: u8| {
        dtypes.iter().copied().find(|dtype| dtype.size() == usize::from(size))
    };
    let (dtype, byte_order) = match *datatype {
        Datatype::FloatingPoint { size, byte_order } => {
            (of_size(&[DType::F16, DType::F32, DType::F64], size)?, byte_order)
        }
        Datatype::FixedPoint { size, signed, byte_order } => {
            let dtype = of_size(&[DType::I8, DType::I16, DType::I32, DType::I64], size)?;
            (if signed { dtype } else { dtype.unsigned() }, byte_order)
        }
        _ => return None,
    };
    let has_usual_bit_layout = has_usual_bit_layout(dtype, message);
    let is_big_endian = byte_order == ByteOrder::BigEndian;
    // Another float of two bytes, such as bfloat16, is not float16 in another layout.
    (has_usual_bit_layout || dtype != DType::F16).then_some(NumericType {
        dtype,
        is_big_endian,
        has_usual_bit_layout,
        is_enum: false,
    })
}

/// The crate does not look at these fields.
fn has_usual_bit_layout(dtype: DType, message: &[u8]) -> bool {
    // The exponent's position and size, the mantissa's position and size, and the exponent's bias.
    const IEEE_F16: [u8; 8] = [10, 5, 0, 10, 15, 0, 0, 0];
    const IEEE_F32: [u8; 8] = [23, 8, 0, 23, 127, 0, 0, 0];
    const IEEE_F64: [u8; 8] = [52, 11, 0, 52, 255, 3, 0, 0];
    let [_, flags, _, _, _, _, _, _, 0, 0, precision, 0, float_fields @ ..] = message else {
        return false;
    };
    let is_vax_order = flags & 0x40 != 0;
    usize::from(*precision) == 8 * dtype.size()
        && match dtype {
            DType::F16 => !is_vax_order && float_fields.starts_with(&IEEE_F16),
            DType::F32 => !is_vax_order && float_fields.starts_with(&IEEE_F32),
            DType::F64 => !is_vax_order && float_fields.starts_with(&IEEE_F64),
            _ => true,
        }
}
