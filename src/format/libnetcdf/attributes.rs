//! Opens attributes through libhdf5 itself. Call this under its lock.

use std::ffi::CStr;

use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{h5a, h5s};

use super::id::Id;

/// The attribute `name` of `dataset`, if it is there. `Err` if libhdf5 fails.
pub(super) fn open_attribute(dataset: &Id, name: &CStr) -> Result<Option<Id>, ()> {
    // SAFETY: under the lock, with an open object and a terminated name.
    unsafe {
        if h5a::H5Aexists(dataset.0, name.as_ptr()) == 0 {
            return Ok(None);
        }
        let attribute = h5a::H5Aopen(dataset.0, name.as_ptr(), H5P_DEFAULT);
        Id::new(attribute, h5a::H5Aclose).map(Some).ok_or(())
    }
}

/// The number of elements in `attribute`. `None` if libhdf5 fails.
pub(super) fn element_count(attribute: &Id) -> Option<usize> {
    // SAFETY: under the lock, with open objects.
    unsafe {
        let space = Id::new(h5a::H5Aget_space(attribute.0), h5s::H5Sclose)?;
        usize::try_from(h5s::H5Sget_simple_extent_npoints(space.0)).ok()
    }
}
