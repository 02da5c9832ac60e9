//! Tells whether a call of libnetcdf or libhdf5 has failed, and how.
//!
//! The call's result does not tell: libnetcdf takes some failed reads for something that the file lacks. So libhdf5's
//! own errors are watched as they arise.

use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::io;
use std::path::Path;
use std::ptr::null_mut;

use hdf5_metno_sys::h5::herr_t;
use hdf5_metno_sys::h5e;
use hdf5_metno_sys::h5i::hid_t;

use crate::Error;
use crate::error::catch_panic;

/// libnetcdf's code for any failure inside HDF5.
const NC_EHDFERR: i32 = -101;

thread_local! {
    /// The `errno` of a read that has failed during this thread's call.
    static ERRNO: Cell<Option<i32>> = const { Cell::new(None) };
}

pub(super) enum Failure {
    /// The system failed a read of libhdf5's.
    Read(io::Error),
    /// The `netcdf` crate panics on some failures.
    Panic(Error),
    Returned(netcdf::Error),
}

/// Runs `work` and watches for its failures. Call this under libhdf5's lock.
pub(super) fn attempt<T>(work: impl FnOnce() -> netcdf::Result<T>) -> Result<T, Failure> {
    // SAFETY: under the lock; the handler takes no data. libnetcdf's start would remove it.
    unsafe {
        netcdf_sys::nc_initialize();
        h5e::H5Eset_auto2(h5e::H5E_DEFAULT, Some(walk_error_stack), null_mut());
    }
    let outcome = catch_panic("the netcdf crate", || Ok(work()));
    // SAFETY: under the lock.
    unsafe { h5e::H5Eset_auto2(h5e::H5E_DEFAULT, None, null_mut()) };
    match ERRNO.take() {
        Some(errno) => Err(Failure::Read(io::Error::from_raw_os_error(errno))),
        None => outcome.map_err(Failure::Panic)?.map_err(Failure::Returned),
    }
}

impl Failure {
    /// Whether the libraries may have been left with something half made.
    pub fn may_leave_partial_state(&self) -> bool {
        !matches!(self, Self::Returned(_))
    }

    pub fn into_error(self, path: &Path, what: &str) -> Error {
        let cannot = format!("libnetcdf cannot read {what}");
        match self {
            Self::Read(cause) => Error::io(path, cause),
            Self::Panic(panic) => Error::damaged(path, format!("{cannot}: {panic}")),
            Self::Returned(netcdf::Error::Netcdf(NC_EHDFERR)) => {
                let fault = format!(
                    "{cannot} (HDF error); fetch the file again, or, if it is sound, try \
                     HDF5_USE_FILE_LOCKING=FALSE, which some file systems need"
                );
                Error::damaged(path, fault)
            }
            Self::Returned(netcdf::Error::Netcdf(errno @ 1..)) => {
                Error::io(path, io::Error::from_raw_os_error(errno))
            }
            Self::Returned(cause) => Error::unsupported(path, format!("{cannot}: {cause}")),
        }
    }
}

/// libhdf5 calls this whenever one of its functions fails.
unsafe extern "C" fn walk_error_stack(stack: hid_t, _: *mut c_void) -> herr_t {
    // SAFETY: it is the stack of that failure, and `note_failed_read` takes no data.
    unsafe {
        h5e::H5Ewalk2(
            stack,
            h5e::H5E_direction_t::H5E_WALK_UPWARD,
            Some(note_failed_read),
            null_mut(),
        )
    }
}

/// Only the text tells the system's failure from a read that a damaged file has led astray.
unsafe extern "C" fn note_failed_read(
    _: c_uint,
    entry: *const h5e::H5E_error2_t,
    _: *mut c_void,
) -> herr_t {
    // SAFETY: libhdf5 gives an entry, whose text is terminated if it has one.
    let text =
        unsafe { Some((*entry).desc).filter(|at| !at.is_null()).map(|at| CStr::from_ptr(at)) };
    let text = text.unwrap_or_default().to_string_lossy();
    let errno = || text.rsplit_once("errno = ")?.1.split(',').next()?.parse().ok();
    if text.starts_with("file read failed") {
        ERRNO.set(errno().or(Some(libc::EIO)));
    } else if let Some(libc::ESTALE | libc::EMFILE | libc::ENFILE) = errno() {
        // These say nothing about the file, also where they fail its opening.
        ERRNO.set(errno());
    }
    0
}
