//! Asks libhdf5 which axes of a dataset have dimension scales. Call this under its lock.

use std::ptr::null_mut;

use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{h5a, h5s, h5t};

use super::id::Id;

/// Whether libnetcdf would find a dimension for the first axis, and none for another.
pub(super) fn is_partly_scaled(dataset: &Id) -> bool {
    // SAFETY: under the lock, with an open object and a terminated name.
    let numbers_its_dimensions =
        unsafe { h5a::H5Aexists(dataset.0, c"_Netcdf4Coordinates".as_ptr()) > 0 };
    !numbers_its_dimensions
        && matches!(scale_counts(dataset).as_deref(), Some([(1..), later @ ..]) if later.contains(&0))
}

/// The number of scales on each axis, if the dataset has a list of them that can be read.
fn scale_counts(dataset: &Id) -> Option<Vec<usize>> {
    let name = c"DIMENSION_LIST".as_ptr();
    // SAFETY: under the lock, with open objects. `lists` has an entry for each that is read, and
    // libhdf5 allocates their contents with `malloc`.
    unsafe {
        if h5a::H5Aexists(dataset.0, name) <= 0 {
            return None;
        }
        let attribute = Id::new(h5a::H5Aopen(dataset.0, name, H5P_DEFAULT), h5a::H5Aclose)?;
        let space = Id::new(h5a::H5Aget_space(attribute.0), h5s::H5Sclose)?;
        let ndim = usize::try_from(h5s::H5Sget_simple_extent_npoints(space.0)).ok()?;
        if ndim > h5s::H5S_MAX_RANK as usize {
            return None;
        }
        let list_type = Id::new(h5t::H5Tvlen_create(*h5t::H5T_STD_REF_OBJ), h5t::H5Tclose)?;
        let mut lists = vec![h5t::hvl_t { len: 0, p: null_mut() }; ndim];
        if h5a::H5Aread(attribute.0, list_type.0, lists.as_mut_ptr().cast()) < 0 {
            return None;
        }
        lists.iter().for_each(|list| libc::free(list.p));
        Some(lists.iter().map(|list| list.len).collect())
    }
}
