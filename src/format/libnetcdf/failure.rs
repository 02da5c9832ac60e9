//! Tells whether a call of libnetcdf or libhdf5 has failed, and how.
//!
//! The call's result does not tell: libnetcdf takes some failed reads for something that the file lacks. So libhdf5's
//! own errors are watched as they arise.
//!
//! libhdf5 also fails on sound files that are newer than it is. So a file is called damaged only where
//! libhdf5 reports a proof of that.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_uint, c_void};
use std::io;
use std::path::Path;
use std::ptr::null_mut;

use hdf5_metno_sys::h5::herr_t;
use hdf5_metno_sys::h5e;
use hdf5_metno_sys::h5i::hid_t;

use super::libhdf5;
use crate::Error;
use crate::error::catch_panic;

/// libnetcdf's code for any failure inside HDF5.
pub(super) const NC_EHDFERR: i32 = -101;

/// libhdf5 has no codes for these, so its texts are searched.
const PROOFS_OF_DAMAGE: [&str; 7] = [
    "checksum",
    "signature",
    "inflate() failed",
    "filter returned failure",
    "addr overflow",
    "truncated file",
    "chunk size must be < 4gb",
];

thread_local! {
    /// The `errno` of a read that has failed during this thread's call.
    static ERRNO: Cell<Option<i32>> = const { Cell::new(None) };
    /// The gravest cause that libhdf5 has given during this thread's call.
    static CAUSE: RefCell<Option<Cause>> = const { RefCell::new(None) };
}

pub(super) enum Failure {
    /// The system failed a read or a write of libhdf5's.
    System(io::Error),
    /// The `netcdf` crate panics on some failures.
    Panic(Error, Option<Cause>),
    Returned(netcdf::Error, Option<Cause>),
}

/// Why libhdf5 has failed, in its own words.
pub(super) enum Cause {
    Damage(String),
    /// It could not lock the file.
    Lock(String),
    Unproven(String),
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
    let cause = CAUSE.take();
    match (ERRNO.take(), outcome) {
        (Some(errno), _) => Err(Failure::System(io::Error::from_raw_os_error(errno))),
        (None, Err(panic)) => Err(Failure::Panic(panic, cause)),
        (None, Ok(returned)) => returned.map_err(|error| Failure::Returned(error, cause)),
    }
}

/// For a file that is written, nothing points to damage.
impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::System(cause) => cause,
            Failure::Returned(netcdf::Error::Netcdf(errno @ 1..), _) => {
                Self::from_raw_os_error(errno)
            }
            Failure::Returned(
                _,
                Some(Cause::Damage(why) | Cause::Lock(why) | Cause::Unproven(why)),
            ) => Self::other(why),
            Failure::Returned(error, None) => Self::other(error.to_string()),
            Failure::Panic(panic, _) => Self::other(panic.to_string()),
        }
    }
}

impl Failure {
    /// Whether the libraries may have been left with something half made.
    pub fn may_leave_partial_state(&self) -> bool {
        !matches!(self, Self::Returned(..))
    }

    pub fn into_error(self, path: &Path, what: &str) -> Error {
        let cannot = format!("libnetcdf cannot read {what}");
        let (failure, cause) = match self {
            Self::System(cause) => return Error::io(path, cause),
            Self::Returned(netcdf::Error::Netcdf(errno @ 1..), _) => {
                return Error::io(path, io::Error::from_raw_os_error(errno));
            }
            Self::Panic(panic, cause) => (panic.to_string(), cause),
            Self::Returned(netcdf::Error::Netcdf(NC_EHDFERR), cause) => ("HDF error".into(), cause),
            Self::Returned(error, _) => {
                return Error::unsupported(path, format!("{cannot}: {error}"));
            }
        };
        let unproven = |why| {
            let version = libhdf5::version();
            let fault = format!(
                "{cannot} with libhdf5 {version} ({why}); if the file is sound, a newer libhdf5 or \
                 the direct path may read it"
            );
            Error::unsupported_or_damaged(path, fault)
        };
        match cause {
            Some(Cause::Damage(why)) => {
                Error::damaged(path, format!("{cannot} ({why}); fetch the file again"))
            }
            Some(Cause::Lock(why)) => {
                let fault = format!(
                    "{cannot} ({why}); try HDF5_USE_FILE_LOCKING=FALSE, which some file systems need"
                );
                Error::io(path, io::Error::other(fault))
            }
            Some(Cause::Unproven(why)) => unproven(why),
            None => unproven(failure),
        }
    }
}

/// libhdf5 calls this whenever one of its functions fails.
unsafe extern "C" fn walk_error_stack(stack: hid_t, _: *mut c_void) -> herr_t {
    let upward = h5e::H5E_direction_t::H5E_WALK_UPWARD;
    // SAFETY: it is the stack of that failure, and the functions take no data.
    unsafe {
        h5e::H5Ewalk2(stack, upward, Some(note_cause), null_mut());
        h5e::H5Ewalk2(stack, upward, Some(note_failed_read), null_mut())
    }
}

/// The entry at depth 0 is the innermost.
unsafe extern "C" fn note_cause(
    depth: c_uint,
    entry: *const h5e::H5E_error2_t,
    _: *mut c_void,
) -> herr_t {
    // SAFETY: libhdf5 gives an entry, whose text is terminated if it has one.
    let text =
        unsafe { Some((*entry).desc).filter(|at| !at.is_null()).map(|at| CStr::from_ptr(at)) };
    let text = text.unwrap_or_default().to_string_lossy().into_owned();
    // What follows a quote is a name, which could have any word in it.
    let words = text.split('\'').next().unwrap_or_default().to_lowercase();
    CAUSE.with_borrow_mut(|cause| match cause {
        Some(Cause::Damage(_) | Cause::Lock(_)) => {}
        _ if words.starts_with("unable to lock") => *cause = Some(Cause::Lock(text)),
        _ if PROOFS_OF_DAMAGE.iter().any(|proof| words.contains(proof)) => {
            *cause = Some(Cause::Damage(text));
        }
        // libnetcdf expects some calls to fail, so only the last failure tells why it gave up.
        _ if depth == 0 => *cause = Some(Cause::Unproven(text)),
        _ => {}
    });
    0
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
    } else if let Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG) = errno() {
        // Only a write fails so.
        ERRNO.set(errno());
    }
    0
}
