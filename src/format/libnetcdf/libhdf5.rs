//! The little that the library path needs from libhdf5, because libnetcdf does not tell.
//!
//! What does not take libhdf5's lock itself is called under it.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{LOCK, h5, h5d, h5e, h5f, h5i, h5p, h5s, h5t, h5z};

use super::extra_types::{ExtraType, extra_attribute};
use super::id::Id;
use crate::DType;
use crate::codec::CodecChain;
use crate::decode::Number;
use crate::format::filters::codec_of_filter;
use crate::layout::{Attribute, EXTERNAL_DATA, Route, Variable};

/// Runs `work` under the lock, and keeps libhdf5 from printing.
///
/// It prints its error stack on every thread but the one that started libnetcdf, and complains at
/// exit of errors that an ended thread left behind.
pub(super) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let _lock = LOCK.lock();
    // SAFETY: under the lock; no handler means no printing.
    unsafe { h5e::H5Eset_auto2(h5e::H5E_DEFAULT, None, ptr::null_mut()) };
    let result = work();
    // SAFETY: under the lock.
    unsafe { h5e::H5Eclear2(h5e::H5E_DEFAULT) };
    result
}

pub(super) fn has_filter(id: u16) -> bool {
    // SAFETY: under the lock, and takes no pointers.
    quietly(|| unsafe { h5z::H5Zfilter_avail(id.into()) > 0 })
}

/// Fills in the extent, filters and stored fill of each variable that can be read, characters too,
/// and what libnetcdf does not tell of enums and float16.
///
/// The extent matters most: libnetcdf scrambles a variable that is read past it along an inner
/// unlimited dimension, and does not say where it ends.
pub(super) fn add_storage(path: &Path, variables: &mut [Variable]) -> Option<()> {
    let file = open(path)?;
    for variable in variables {
        let dataset = open_dataset(&file, variable);
        let extra_type = dataset.as_ref().and_then(ExtraType::of_dataset);
        variable.dtype = extra_type.as_ref().map(|extra| extra.dtype).or(variable.dtype);
        if extra_type.as_ref().is_some_and(|extra| !extra.dtype.is_float()) {
            variable.mark_as_enum();
        }
        // Some versions of libnetcdf take such a dataset for a scalar, and make its value up.
        if dataset.as_ref().is_some_and(has_null_space) {
            variable.dtype = None;
            variable.is_chars = false;
        }
        if variable.stored_type().is_none() {
            continue;
        }
        let dataset = dataset?;
        add_extra_attributes(&dataset, variable)?;
        variable.extent =
            extent(&dataset).filter(|extent| extent.len() == variable.dimensions.len())?;
        // SAFETY: under the lock, with an open dataset.
        let creation = Id::new(unsafe { h5d::H5Dget_create_plist(dataset.0) }, h5p::H5Pclose)?;
        variable.codecs = codecs(&creation)?;
        variable.stored_fill = match extra_type {
            Some(extra) => fill_as(&creation, &extra.id, extra.dtype, extra.is_big_endian),
            None => variable.dtype.and_then(|dtype| fill(&dataset, &creation, dtype)),
        };
        if has_external_data(&creation) {
            variable.route = Route::Library { reason: EXTERNAL_DATA.into() };
        }
    }
    Some(())
}

fn open_dataset(file: &Id, variable: &Variable) -> Option<Id> {
    variable.dataset_names().into_iter().find_map(|name| {
        let name = CString::new(name).ok()?;
        // SAFETY: under the lock, with an open file and a terminated name.
        Id::new(unsafe { h5d::H5Dopen2(file.0, name.as_ptr(), H5P_DEFAULT) }, h5d::H5Dclose)
    })
}

fn add_extra_attributes(dataset: &Id, variable: &mut Variable) -> Option<()> {
    for name in Attribute::MASKS_AND_PACKING {
        if let Some(value) = extra_attribute(dataset, name).ok()? {
            let attributes = Arc::make_mut(&mut variable.attributes);
            attributes.retain(|(known, _)| known != name);
            attributes.push((name.into(), value));
        }
    }
    Some(())
}

/// Reads a box of an enum or of float16, in native byte order.
pub(super) fn read_extra_type(
    path: &Path,
    variable: &Variable,
    ranges: &[Range<usize>],
    out: &mut [u8],
) -> Option<()> {
    let file = open(path)?;
    let dataset = open_dataset(&file, variable)?;
    let extra_type = ExtraType::of_dataset(&dataset)?;
    (Some(extra_type.dtype) == variable.dtype).then(|| extra_type.read(&dataset, ranges, out))?
}

/// If libnetcdf has the file open too, HDF5 insists on the same close degree, which differs
/// between libnetcdf's versions.
pub(super) fn open(path: &Path) -> Option<Id> {
    use h5f::H5F_close_degree_t::{H5F_CLOSE_SEMI, H5F_CLOSE_WEAK};
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: under the lock, with a terminated path; the property class exists once libhdf5 has started.
    [H5F_CLOSE_WEAK, H5F_CLOSE_SEMI].into_iter().find_map(|degree| unsafe {
        h5::H5open();
        let access = Id::new(h5p::H5Pcreate(*h5p::H5P_CLS_FILE_ACCESS), h5p::H5Pclose)?;
        h5p::H5Pset_fclose_degree(access.0, degree);
        Id::new(h5f::H5Fopen(path.as_ptr(), h5f::H5F_ACC_RDONLY, access.0), h5f::H5Fclose)
    })
}

/// Whether anything in the process has the file open, or an object in it.
pub(super) fn is_open(path: &Path) -> bool {
    // A file that is open already takes no read to open again.
    open(path).is_some_and(|file| objects(file.0).len() > 1)
}

/// What libnetcdf has opened in libhdf5 for one file, in the files that it links to as well.
pub(super) struct Objects(Vec<hid_t>);

impl Objects {
    pub fn opened_by<T>(work: impl FnOnce() -> T) -> (T, Self) {
        let all = || objects(h5f::H5F_OBJ_ALL.into());
        let before = BTreeSet::from_iter(all());
        let outcome = work();
        (outcome, Self(all().into_iter().filter(|id| !before.contains(id)).collect()))
    }

    /// Closes the objects where libnetcdf has failed to.
    pub fn close(self) {
        // Files come first in the list, and may refuse to close before what is in them.
        for id in self.0.into_iter().rev() {
            // SAFETY: under the lock. Nothing will use it again, and libhdf5 gives no id twice.
            while unsafe { h5i::H5Idec_ref(id) } > 0 {}
        }
    }
}

/// Every object that is open in `file`, and the file itself.
fn objects(file: hid_t) -> Vec<hid_t> {
    // SAFETY: under the lock; `ids` is as long as the call is told.
    unsafe {
        let mut ids = vec![0; h5f::H5Fget_obj_count(file, h5f::H5F_OBJ_ALL).max(0) as usize];
        let count = h5f::H5Fget_obj_ids(file, h5f::H5F_OBJ_ALL, ids.len(), ids.as_mut_ptr());
        ids.truncate(count.max(0) as usize);
        ids
    }
}

/// Whether the dataset has a type but no shape and no value, like `h5py.Empty`.
fn has_null_space(dataset: &Id) -> bool {
    // SAFETY: under the lock, with open objects.
    unsafe {
        Id::new(h5d::H5Dget_space(dataset.0), h5s::H5Sclose).is_some_and(|space| {
            h5s::H5Sget_simple_extent_type(space.0) == h5s::H5S_class_t::H5S_NULL
        })
    }
}

fn extent(dataset: &Id) -> Option<Vec<usize>> {
    let mut extent = [0; h5s::H5S_MAX_RANK as usize];
    // SAFETY: under the lock; `extent` is long enough for any dataset.
    let ndim = unsafe {
        let space = Id::new(h5d::H5Dget_space(dataset.0), h5s::H5Sclose)?;
        h5s::H5Sget_simple_extent_dims(space.0, extent.as_mut_ptr(), ptr::null_mut())
    };
    Some(extent[..usize::try_from(ndim).ok()?].iter().map(|&len| len as usize).collect())
}

fn fill(dataset: &Id, creation: &Id, dtype: DType) -> Option<Number> {
    // SAFETY: under the lock, with open objects.
    let native = unsafe {
        let stored = Id::new(h5d::H5Dget_type(dataset.0), h5t::H5Tclose)?;
        h5t::H5Tget_native_type(stored.0, h5t::H5T_direction_t::H5T_DIR_DEFAULT)
    };
    fill_as(creation, &Id::new(native, h5t::H5Tclose)?, dtype, cfg!(target_endian = "big"))
}

/// The fill value, if one was set. `datatype` is libhdf5's name for `dtype` in that byte order.
fn fill_as(creation: &Id, datatype: &Id, dtype: DType, is_big_endian: bool) -> Option<Number> {
    use h5d::H5D_fill_value_t::{H5D_FILL_VALUE_UNDEFINED, H5D_FILL_VALUE_USER_DEFINED};
    let mut kind = H5D_FILL_VALUE_UNDEFINED;
    let mut bytes = vec![0u8; dtype.size()];
    // SAFETY: under the lock, with open objects; `bytes` is checked to be the size of the type.
    let found = unsafe {
        h5p::H5Pfill_value_defined(creation.0, &mut kind);
        kind == H5D_FILL_VALUE_USER_DEFINED
            && h5t::H5Tget_size(datatype.0) == bytes.len()
            && h5p::H5Pget_fill_value(creation.0, datatype.0, bytes.as_mut_ptr().cast()) >= 0
    };
    found.then(|| dtype.read(&bytes, is_big_endian))
}

/// The version of the libhdf5 in use, such as `1.10.8`.
pub(super) fn version() -> String {
    let [mut major, mut minor, mut release] = [0; 3];
    // SAFETY: under the lock, with a place for each number.
    quietly(|| unsafe { h5::H5get_libversion(&mut major, &mut minor, &mut release) });
    format!("{major}.{minor}.{release}")
}

/// Whether an object is a dataset whose values lie in raw files, or in other datasets.
pub(super) fn has_values_elsewhere(object: &Id) -> bool {
    // SAFETY: under the lock, with an open object; the call fails for one that is no dataset.
    let creation = Id::new(unsafe { h5d::H5Dget_create_plist(object.0) }, h5p::H5Pclose);
    creation.filter(has_external_data).is_some_and(|creation| {
        let mut sources = 1;
        // SAFETY: under the lock, with an open property list; the call writes only for a virtual dataset.
        unsafe { h5p::H5Pget_virtual_count(creation.0, &mut sources) };
        sources > 0
    })
}

fn has_external_data(creation: &Id) -> bool {
    // SAFETY: under the lock, with an open property list.
    unsafe {
        h5p::H5Pget_layout(creation.0) == h5d::H5D_layout_t::H5D_VIRTUAL
            || h5p::H5Pget_external_count(creation.0) > 0
    }
}

fn codecs(creation: &Id) -> Option<CodecChain> {
    // SAFETY: under the lock, with an open property list.
    let count = unsafe { h5p::H5Pget_nfilters(creation.0) };
    let filter = |index| {
        let mut flags = 0;
        let mut parameters = [0];
        let mut len = parameters.len();
        let values = parameters.as_mut_ptr();
        let no_name = ptr::null_mut();
        let no_config = ptr::null_mut();
        // SAFETY: under the lock; `parameters` holds `len` values.
        let id = unsafe {
            h5p::H5Pget_filter2(
                creation.0, index, &mut flags, &mut len, values, 0, no_name, no_config,
            )
        };
        Some(codec_of_filter(id.try_into().ok()?, &parameters))
    };
    (0..u32::try_from(count).ok()?).map(filter).collect()
}
