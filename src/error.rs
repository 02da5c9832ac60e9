//! The one error type, and the bridge from panics to it.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::plain::{plain, plainly};
use crate::{DType, Element};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. It is `Clone` because one failed load answers many waiters.
///
/// A message is one line, in which control characters are spelled out, so it is safe on a terminal.
/// The fields hold names and paths as they are.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what each field holds")]
pub enum Error {
    /// The operating system refused to open or read a file.
    #[error("{}", at(path, cause))]
    #[non_exhaustive]
    Io { path: PathBuf, cause: Arc<io::Error> },

    /// A folder or a glob holds no NetCDF file.
    #[error("{}", at(path, "no NetCDF files found"))]
    #[non_exhaustive]
    NoFiles { path: PathBuf },

    /// The file is something other than NetCDF.
    #[error("{}: {found}", at(path, "not a NetCDF file"))]
    #[non_exhaustive]
    NotNetcdf { path: PathBuf, found: &'static str },

    /// The file is shorter than its own header says.
    #[error(
        "{}: it has {actual} bytes, but needs at least {expected}; fetch it again",
        at(path, "truncated")
    )]
    #[non_exhaustive]
    Truncated { path: PathBuf, expected: u64, actual: u64 },

    /// The file contradicts itself, or a checksum fails.
    #[error("{}: {}", at(path, "damaged"), plain(detail))]
    #[non_exhaustive]
    Damaged { path: PathBuf, detail: String },

    /// The file is no longer the one that the series scanned.
    #[error("{}", at(path, "replaced or rewritten since the series was opened; open it again"))]
    #[non_exhaustive]
    Changed { path: PathBuf },

    /// A program has the file open for writing, so what it holds may be half written.
    #[error("{}: {mend}", at(path, "open for writing"))]
    #[non_exhaustive]
    BeingWritten { path: PathBuf, mend: &'static str },

    /// Neither read path has a filter that the variable was written with.
    #[error(
        "{} uses the {filter} filter, which this libnetcdf lacks; point HDF5_PLUGIN_PATH \
         at a plugin for it, or rewrite the file with deflate",
        at(path, name)
    )]
    #[non_exhaustive]
    MissingFilter { path: PathBuf, name: String, filter: String },

    /// The variable holds text or a user-defined type.
    #[error("{} is text or of a user-defined type, not numeric", at(path, name))]
    #[non_exhaustive]
    NotNumeric { path: PathBuf, name: String },

    /// The file is sound, but the chosen reader cannot read this part of it.
    #[error("{}", at(path, detail))]
    #[non_exhaustive]
    Unsupported { path: PathBuf, detail: String },

    /// No variable has this name.
    #[error("{}", at(path, format!("no variable {name:?}; it has: {}", known.join(", "))))]
    #[non_exhaustive]
    UnknownVariable { path: PathBuf, name: String, known: Vec<String> },

    /// Files or variables that are read together do not fit together.
    #[error("{}", at(path, detail))]
    #[non_exhaustive]
    Mismatch { path: PathBuf, detail: String },

    /// The call itself is wrong, whatever the files hold.
    #[error("{}", plain(.0))]
    InvalidArgument(String),

    /// A field was asked for as another type than it holds.
    #[error("{} holds {actual}, not {requested}", plain(name))]
    #[non_exhaustive]
    WrongType { name: String, actual: DType, requested: DType },

    /// Something does not fit the memory that it is allowed.
    #[error("{} needs {needed} bytes, but the limit is {limit}; {mend}", plain(what))]
    #[non_exhaustive]
    OverBudget { what: String, needed: u64, limit: u64, mend: &'static str },

    /// An allocation failed.
    #[error(
        "out of memory on {device}: {wanted} bytes wanted{}",
        free.map(|free| format!(", {free} free")).unwrap_or_default()
    )]
    #[non_exhaustive]
    OutOfMemory { device: String, wanted: usize, free: Option<usize> },

    /// The device that was asked for cannot be used.
    #[error("{device} is not available: {cause}")]
    #[non_exhaustive]
    NoDevice { device: String, cause: String },

    /// The device cannot move data in the way that was asked for.
    #[error("{device} lacks the {transfer} transfer: {cause}; use pinned or pageable")]
    #[non_exhaustive]
    NoTransfer { device: String, transfer: &'static str, cause: &'static str },

    /// A call to the device, or to the system on its behalf, failed.
    #[error("{operation} failed: {cause}")]
    #[non_exhaustive]
    Device { operation: &'static str, cause: String },

    /// Nothing was ever loaded into the slot.
    #[error("slot {slot} is empty: nothing was loaded into it")]
    #[non_exhaustive]
    SlotEmpty { slot: usize },

    /// The slot's load cannot start while a handle to its earlier data lives.
    #[error(
        "slot {slot} cannot load while a handle to its earlier data is alive; \
         drop that handle, or wait with a timeout"
    )]
    #[non_exhaustive]
    SlotLeased { slot: usize },

    /// The caller keeps so many frames or batches that there is no room for the next.
    #[error("the {what} that the caller still holds fill all {slots} buffers; {mend}")]
    #[non_exhaustive]
    AllHeld { what: &'static str, slots: usize, mend: &'static str },

    /// A saved position does not belong to these frames.
    #[error("the saved position cannot be resumed: {}", plain(cause))]
    #[non_exhaustive]
    WrongPosition { cause: String },

    /// A newer load of the slot replaced this one.
    #[error("the load of slot {slot} was superseded by a newer one")]
    #[non_exhaustive]
    Superseded { slot: usize },

    /// The load was cancelled.
    #[error("the load was cancelled")]
    Cancelled,

    /// The slot was not valid in time. Its load goes on.
    #[error("slot {slot} was not ready after {waited:?}")]
    #[non_exhaustive]
    Timeout { slot: usize, waited: Duration },

    /// The buffer was dropped.
    #[error("the IO worker has stopped: its buffer was dropped")]
    WorkerGone,

    /// A background thread panicked.
    #[error("{thread} panicked: {}", plain(message))]
    #[non_exhaustive]
    Panicked { thread: &'static str, message: String },
}

/// The start of a message about a file.
fn at(path: &Path, what: impl Display) -> String {
    plainly!("{}: {what}", path.display())
}

impl Error {
    pub(crate) fn io(path: &Path, cause: impl Into<Arc<io::Error>>) -> Self {
        match cause.into() {
            // Reads stay within the length that the file had when it was opened.
            cause if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Changed { path: path.into() }
            }
            cause => Self::Io { path: path.into(), cause },
        }
    }

    pub(crate) fn damaged(path: &Path, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), detail: detail.into() }
    }

    pub(crate) fn unsupported(path: &Path, detail: impl Into<String>) -> Self {
        Self::Unsupported { path: path.into(), detail: detail.into() }
    }

    pub(crate) fn mismatch(path: &Path, detail: impl Into<String>) -> Self {
        Self::Mismatch { path: path.into(), detail: detail.into() }
    }

    /// Refuses to take `name`, which holds `actual`, for another type.
    pub(crate) fn check_type<T: Element>(name: &str, actual: DType) -> Result<()> {
        match T::DTYPE == actual {
            true => Ok(()),
            false => Err(Self::WrongType { name: name.into(), actual, requested: T::DTYPE }),
        }
    }

    /// The file, folder or glob that the message starts with, if there is one.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Io { path, .. }
            | Self::NoFiles { path }
            | Self::NotNetcdf { path, .. }
            | Self::Truncated { path, .. }
            | Self::Damaged { path, .. }
            | Self::Changed { path }
            | Self::BeingWritten { path, .. }
            | Self::MissingFilter { path, .. }
            | Self::NotNumeric { path, .. }
            | Self::Unsupported { path, .. }
            | Self::UnknownVariable { path, .. }
            | Self::Mismatch { path, .. } => Some(path),
            _ => None,
        }
    }

    /// The file, if this is a fault of one rather than of the call, the device or the process.
    pub(crate) fn bad_file(&self) -> Option<&Path> {
        let is_of_the_process = |cause: &io::Error| {
            matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
        };
        match self {
            Self::Io { cause, .. } if is_of_the_process(cause) => None,
            Self::Io { path, .. }
            | Self::NotNetcdf { path, .. }
            | Self::Truncated { path, .. }
            | Self::Damaged { path, .. }
            | Self::Changed { path }
            | Self::BeingWritten { path, .. } => Some(path),
            _ => None,
        }
    }

    pub(crate) fn out_of_host_memory(wanted: usize) -> Self {
        Self::OutOfMemory { device: "host".into(), wanted, free: None }
    }

    pub(crate) fn no_thread(cause: io::Error) -> Self {
        Self::Device { operation: "starting a thread", cause: cause.to_string() }
    }
}

/// Refuses a number of `what` that is zero, or more than `most`.
pub(crate) fn check_count(what: &str, count: usize, most: usize) -> Result<()> {
    match count {
        0 => Err(Error::InvalidArgument(format!("the number of {what} cannot be zero"))),
        _ if count > most => {
            Err(Error::InvalidArgument(format!("{count} {what} are more than the limit of {most}")))
        }
        _ => Ok(()),
    }
}

/// Runs `work`, and turns a panic into an error that names `thread`.
pub(crate) fn catch_panic<T>(thread: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = match payload.downcast::<String>() {
            Ok(text) => *text,
            Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        Err(Error::Panicked { thread, message })
    })
}
