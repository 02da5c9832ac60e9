//! Asks libhdf5 which axes of a dataset have dimension scales. Call this under its lock.

use std::ptr::null_mut;

use hdf5_metno_sys::{h5a, h5s, h5t};

use super::attributes::{element_count, open_attribute};
use super::id::Id;

/// Whether the dataset has a scale on its first axis and none on another.
///
/// A dataset that lists the ids of its dimensions does not count, because libnetcdf uses that list.
pub(super) fn is_partly_scaled(dataset: &Id) -> bool {
    // SAFETY: under the lock, with an open object and a terminated name.
    let lists_dimension_ids =
        unsafe { h5a::H5Aexists(dataset.0, c"_Netcdf4Coordinates".as_ptr()) > 0 };
    !lists_dimension_ids
        && matches!(scale_counts(dataset).as_deref(), Some([(1..), later @ ..]) if later.contains(&0))
}

/// The number of scales on each axis, if the dataset has a list of them that can be read.
fn scale_counts(dataset: &Id) -> Option<Vec<usize>> {
    let attribute = open_attribute(dataset, c"DIMENSION_LIST").ok()??;
    let ndim = element_count(&attribute).filter(|&ndim| ndim <= h5s::H5S_MAX_RANK as usize)?;
    // SAFETY: under the lock, with open objects. `lists` has an entry for each axis, and libhdf5
    // allocates their contents with `malloc`.
    unsafe {
        let list_type = Id::new(h5t::H5Tvlen_create(*h5t::H5T_STD_REF_OBJ), h5t::H5Tclose)?;
        let mut lists = vec![h5t::hvl_t { len: 0, p: null_mut() }; ndim];
        if h5a::H5Aread(attribute.0, list_type.0, lists.as_mut_ptr().cast()) < 0 {
            return None;
        }
        lists.iter().for_each(|list| libc::free(list.p));
        Some(lists.iter().map(|list| list.len).collect())
    }
}
