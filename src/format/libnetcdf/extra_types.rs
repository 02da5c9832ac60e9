//! Reads enums and float16 through libhdf5 itself.
//!
//! libnetcdf passes over an enum that has no name, such as h5py's boolean, and widens float16 or takes
//! it for text, depending on its version. The `netcdf` crate reads no attribute of either type.
//! Everything here is called under libhdf5's lock.

use std::ffi::CString;
use std::ops::Range;
use std::ptr::null;

use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::h5t::{H5T_class_t, H5T_order_t, H5T_sign_t};
use hdf5_metno_sys::{h5a, h5d, h5s, h5t};

use super::attributes::{element_count, open_attribute};
use super::id::Id;
use crate::DType;
use crate::layout::Attribute;

/// The most numbers that are read of one attribute.
const MAX_ATTRIBUTE_VALUES: usize = 1 << 20;

/// An enum or float16, as a file stores it. It is read as it is stored, because libhdf5's conversion
/// of an enum replaces the values that have no name.
pub(super) struct ExtraType {
    pub id: Id,
    pub dtype: DType,
    pub is_big_endian: bool,
}

impl ExtraType {
    pub fn of_dataset(dataset: &Id) -> Option<Self> {
        // SAFETY: under the lock, with an open dataset.
        Self::new(Id::new(unsafe { h5d::H5Dget_type(dataset.0) }, h5t::H5Tclose)?)
    }

    fn new(id: Id) -> Option<Self> {
        // SAFETY: under the lock, with an open type.
        let (class, size, order) =
            unsafe { (h5t::H5Tget_class(id.0), h5t::H5Tget_size(id.0), h5t::H5Tget_order(id.0)) };
        let dtype = match class {
            H5T_class_t::H5T_ENUM => base_of_enum(&id, size)?,
            H5T_class_t::H5T_FLOAT if size == 2 && is_ieee_half(&id) => DType::F16,
            _ => return None,
        };
        Some(Self { id, dtype, is_big_endian: matches!(order, H5T_order_t::H5T_ORDER_BE) })
    }

    /// Reads a box of `dataset` in native byte order. libhdf5 leaves what was never filled as it is in `out`.
    pub fn read(&self, dataset: &Id, ranges: &[Range<usize>], out: &mut [u8]) -> Option<()> {
        let start: Vec<u64> = ranges.iter().map(|range| range.start as u64).collect();
        let count: Vec<u64> = ranges.iter().map(|range| range.len() as u64).collect();
        assert_eq!(out.len() as u64, count.iter().product::<u64>() * self.dtype.size() as u64);
        let ndim = ranges.len() as i32;
        self.swap_unless_native(out);
        // SAFETY: under the lock, with open objects. `start` and `count` have an entry for each
        // dimension, and `out` holds the selected elements.
        let is_read = unsafe {
            let in_file = Id::new(h5d::H5Dget_space(dataset.0), h5s::H5Sclose)?;
            let in_memory = h5s::H5Screate_simple(ndim, count.as_ptr(), null());
            let in_memory = Id::new(in_memory, h5s::H5Sclose)?;
            let select = || {
                let set = h5s::H5S_seloper_t::H5S_SELECT_SET;
                h5s::H5Sselect_hyperslab(
                    in_file.0,
                    set,
                    start.as_ptr(),
                    null(),
                    count.as_ptr(),
                    null(),
                )
            };
            let buffer = out.as_mut_ptr().cast();
            h5s::H5Sget_simple_extent_ndims(in_file.0) == ndim
                && (ndim == 0 || select() >= 0)
                && h5d::H5Dread(dataset.0, self.id.0, in_memory.0, in_file.0, H5P_DEFAULT, buffer)
                    >= 0
        };
        self.swap_unless_native(out);
        is_read.then_some(())
    }

    fn swap_unless_native(&self, bytes: &mut [u8]) {
        if self.is_big_endian != cfg!(target_endian = "big") {
            bytes.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
    }
}

fn base_of_enum(id: &Id, size: usize) -> Option<DType> {
    let integers = [DType::I8, DType::I16, DType::I32, DType::I64];
    let signed = integers.into_iter().find(|dtype| dtype.size() == size)?;
    // SAFETY: under the lock, with an open type.
    let (sign, precision) = unsafe { (h5t::H5Tget_sign(id.0), h5t::H5Tget_precision(id.0)) };
    let is_signed = matches!(sign, H5T_sign_t::H5T_SGN_2);
    (precision == 8 * size).then(|| if is_signed { signed } else { signed.unsigned() })
}

fn is_ieee_half(id: &Id) -> bool {
    // The sign's position, the exponent's position and size, and the mantissa's position and size.
    let mut fields = [0; 5];
    let [sign, exponent, exponent_bits, mantissa, mantissa_bits] = &mut fields;
    // SAFETY: under the lock, with an open floating type and a place for each field.
    let bias = unsafe {
        h5t::H5Tget_fields(id.0, sign, exponent, exponent_bits, mantissa, mantissa_bits);
        h5t::H5Tget_ebias(id.0)
    };
    fields == [15, 10, 5, 0, 10] && bias == 15
}

/// The attribute `name` of `dataset`, if it is there and is an enum or float16. `Err` if libhdf5 fails.
pub(super) fn extra_attribute(dataset: &Id, name: &str) -> Result<Option<Attribute>, ()> {
    let name = CString::new(name).map_err(drop)?;
    let Some(attribute) = open_attribute(dataset, &name)? else { return Ok(None) };
    // SAFETY: under the lock, with open objects. `bytes` holds every element.
    unsafe {
        let id = Id::new(h5a::H5Aget_type(attribute.0), h5t::H5Tclose).ok_or(())?;
        let Some(ExtraType { id, dtype, is_big_endian }) = ExtraType::new(id) else {
            return Ok(None);
        };
        let count = element_count(&attribute);
        let count = count.filter(|&count| count <= MAX_ATTRIBUTE_VALUES).ok_or(())?;
        let mut bytes = vec![0u8; count * dtype.size()];
        if h5a::H5Aread(attribute.0, id.0, bytes.as_mut_ptr().cast()) < 0 {
            return Err(());
        }
        Ok(Some(Attribute::from_number_bytes(dtype, &bytes, is_big_endian)))
    }
}
