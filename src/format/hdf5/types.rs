//! HDF5's datatypes, as NetCDF's.

use hdf5_reader::{ByteOrder, Datatype, StringSize};

use crate::DType;

#[derive(Clone, Copy)]
pub(super) struct NumericType {
    pub dtype: DType,
    pub is_big_endian: bool,
}

pub(super) fn is_char(datatype: &Datatype) -> bool {
    matches!(datatype, Datatype::String { size: StringSize::Fixed(1), .. })
}

pub(super) fn numeric_type(datatype: &Datatype) -> Option<NumericType> {
    let (dtype, byte_order) = match *datatype {
        Datatype::FloatingPoint { size: 4, byte_order } => (DType::F32, byte_order),
        Datatype::FloatingPoint { size: 8, byte_order } => (DType::F64, byte_order),
        Datatype::FixedPoint { size, signed, byte_order } => {
            let integers = [DType::I8, DType::I16, DType::I32, DType::I64];
            let dtype = integers.into_iter().find(|dtype| dtype.size() == usize::from(size))?;
            (if signed { dtype } else { dtype.unsigned() }, byte_order)
        }
        _ => return None,
    };
    Some(NumericType { dtype, is_big_endian: byte_order == ByteOrder::BigEndian })
}

/// Whether a datatype message describes an integer that uses all its bits, or an IEEE float. The
/// parser does not look at these fields.
pub(super) fn has_usual_bit_layout(dtype: DType, message: &[u8]) -> bool {
    // The exponent's position and size, the mantissa's position and size, and the exponent's bias.
    const IEEE_F32: [u8; 8] = [23, 8, 0, 23, 127, 0, 0, 0];
    const IEEE_F64: [u8; 8] = [52, 11, 0, 52, 255, 3, 0, 0];
    let [_, flags, _, _, _, _, _, _, 0, 0, precision, 0, float_fields @ ..] = message else {
        return false;
    };
    let is_vax_order = flags & 0x40 != 0;
    usize::from(*precision) == 8 * dtype.size()
        && match dtype {
            DType::F32 => !is_vax_order && float_fields.starts_with(&IEEE_F32),
            DType::F64 => !is_vax_order && float_fields.starts_with(&IEEE_F64),
            _ => true,
        }
}
