//! Checks the links, names and scales of a plain or unrecognised HDF5 file, before libnetcdf gets it.
//!
//! libnetcdf follows every link, also round in circles, and copies names into buffers of a fixed size.
//! It may give wrong shapes to a file in which a dataset has a scale on its first axis and none on another.
//! libhdf5 is asked here, because it follows soft and external links just as it will for libnetcdf.
//!
//! The copy of a remote file must also refer to no other file. libhdf5 would look for that one on the local
//! disk, and would give another file's values, or fill values, with no error.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use hdf5_metno_sys::h5::H5_index_t::H5_INDEX_NAME;
use hdf5_metno_sys::h5::H5_iter_order_t::H5_ITER_NATIVE;
use hdf5_metno_sys::h5::herr_t;
use hdf5_metno_sys::h5i::{H5I_type_t, H5Iget_type, hid_t};
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{h5a, h5l, h5o};

use super::handle::{Handle, LocalFile};
use super::id::Id;
use super::libhdf5;
use super::scales::is_partly_scaled;
use crate::format::limits;
use crate::{Error, Result};

/// What libhdf5 can read but not open is passed over: libnetcdf has the error for that.
pub(in crate::format) fn check_for_libnetcdf(path: &Path, file: LocalFile) -> Result<()> {
    let file_bytes = file.checked.len;
    let is_copy = file.is_copy();
    let handle = Handle::new(file);
    handle.without_libnetcdf(path, || match libhdf5::open(handle.absolute()) {
        Some(root) => Precheck { path, file_bytes, is_copy, objects: 0 }.group(&root, 0),
        None => Ok(()),
    })
}

struct Precheck<'a> {
    path: &'a Path,
    file_bytes: u64,
    is_copy: bool,
    /// An object is counted once for every path of links that leads to it.
    objects: u64,
}

impl Precheck<'_> {
    fn group(&mut self, group: &Id, depth: usize) -> Result<()> {
        let links = |collect| {
            // SAFETY: under the lock, with an open group; `collect` gets the list that it expects.
            self.names(|list| unsafe {
                h5l::H5Literate(group.0, H5_INDEX_NAME, H5_ITER_NATIVE, null_mut(), collect, list)
            })
        };
        if self.is_copy
            && let Some(name) = links(Some(collect_external_link))?.first()
        {
            return Err(self.refers_elsewhere(name));
        }
        let members = links(Some(collect_name))?;
        self.objects += members.len() as u64;
        limits::check_depth(depth)
            .and_then(|()| limits::check_object_count(self.objects, self.file_bytes))
            .map_err(|fault| Error::unsupported(self.path, fault))?;
        for name in members {
            // SAFETY: under the lock, with an open group and a terminated name.
            let opened = unsafe { h5o::H5Oopen(group.0, name.as_ptr(), H5P_DEFAULT) };
            let Some(member) = Id::new(opened, h5o::H5Oclose) else { continue };
            // SAFETY: under the lock, with an open object.
            if unsafe { H5Iget_type(opened) } == H5I_type_t::H5I_GROUP {
                self.group(&member, depth + 1)?;
            } else {
                // SAFETY: as for the members.
                self.names(|list| unsafe {
                    h5a::H5Aiterate2(
                        opened,
                        H5_INDEX_NAME,
                        H5_ITER_NATIVE,
                        null_mut(),
                        Some(collect_name),
                        list,
                    )
                })?;
                if self.is_copy && libhdf5::has_values_elsewhere(&member) {
                    return Err(self.refers_elsewhere(&name));
                }
                self.check_scales(&member, &name)?;
            }
        }
        Ok(())
    }

    fn refers_elsewhere(&self, name: &CStr) -> Error {
        let fault = format!(
            "{} refers to other files, which libnetcdf reads only from a local disk; download them all",
            name.to_string_lossy()
        );
        Error::unsupported(self.path, fault)
    }

    fn check_scales(&self, dataset: &Id, name: &CStr) -> Result<()> {
        if !is_partly_scaled(dataset) {
            return Ok(());
        }
        let fault = format!(
            "libnetcdf cannot read {}, which has a scale on its first axis and none on another; \
             attach a scale to every axis or to none, or try `--reader direct`",
            name.to_string_lossy()
        );
        Err(Error::unsupported(self.path, fault))
    }

    /// The names that `iterate` gives to [`collect_name`], if libnetcdf can take them all.
    fn names(&self, iterate: impl FnOnce(*mut c_void) -> herr_t) -> Result<Vec<CString>> {
        let mut names = Vec::<CString>::new();
        iterate((&raw mut names).cast());
        for name in &names {
            let Ok(text) = name.to_str() else {
                return Err(Error::damaged(self.path, format!("the name {name:?} is not UTF-8")));
            };
            limits::check_object_name(text)
                .map_err(|fault| Error::unsupported(self.path, fault))?;
        }
        Ok(names)
    }
}

/// Adds `name` to the `Vec<CString>` at `list`.
unsafe extern "C" fn collect_name<T>(
    _: hid_t,
    name: *const c_char,
    _: *const T,
    list: *mut c_void,
) -> herr_t {
    // SAFETY: libhdf5 gives a terminated name, and the pointer that `names` made.
    unsafe { (*list.cast::<Vec<CString>>()).push(CStr::from_ptr(name).into()) };
    0
}

/// As [`collect_name`], for a link that is neither hard nor soft.
unsafe extern "C" fn collect_external_link<LinkInfo>(
    group: hid_t,
    name: *const c_char,
    info: *const LinkInfo,
    list: *mut c_void,
) -> herr_t {
    // SAFETY: every version of a link's description starts with its type; the rest is passed on.
    unsafe {
        let is_internal =
            (0..=h5l::H5L_type_t::H5L_TYPE_SOFT as c_int).contains(&info.cast::<c_int>().read());
        if is_internal { 0 } else { collect_name(group, name, info, list) }
    }
}
