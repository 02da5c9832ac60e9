//! The crate's error type.

mod constructors;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::DType;
use crate::util::escape::{escape_controls, format_escaped};
pub(crate) use constructors::{ReadStopped, ServiceFault, catch_panic, check_count};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. It is `Clone` because one failed load is reported to many waiters.
///
/// A message is one line, in which control characters are escaped, so it is safe on a terminal.
/// The fields hold names and paths unescaped. The wording of a message may change in any release,
/// and so may the hidden fields that hold parts of it.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system, or a server, refused to open or read a file.
    #[error("{}", about_file(path, cause))]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's error, or one of the same kind for a server's refusal.
        cause: Arc<io::Error>,
    },

    /// A folder or a glob holds no NetCDF file and no Zarr store.
    #[error("{}", about_file(path, "no NetCDF files found, and no Zarr store"))]
    #[non_exhaustive]
    NoFiles {
        /// The folder or the glob.
        path: PathBuf,
    },

    /// The file is something other than NetCDF.
    #[error("{}: {found}", about_file(path, "not a NetCDF file"))]
    #[non_exhaustive]
    NotNetcdf {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        found: &'static str,
    },

    /// The file is shorter than its own header says.
    #[error(
        "{}: it has {actual} bytes, but needs at least {expected}; fetch it again",
        about_file(path, "truncated")
    )]
    #[non_exhaustive]
    Truncated {
        /// The file.
        path: PathBuf,
        /// The least length that the header implies, in bytes.
        expected: u64,
        /// The file's length in bytes.
        actual: u64,
    },

    /// The file contradicts itself, or a checksum fails.
    #[error("{}: {}", about_file(path, "damaged"), escape_controls(detail))]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        detail: String,
    },

    /// The file is no longer as the series scanned it.
    #[error(
        "{}; open it again, and write any index of it again, or, for files that only get a new \
         time of modification, allow \"touched\" when opening (--allow touched)",
        about_file(path, "replaced, rewritten or touched since the series was opened")
    )]
    #[non_exhaustive]
    Changed {
        /// The file.
        path: PathBuf,
    },

    /// A program has the file open for writing, so what it holds may be half written.
    #[error("{}: {mend}", about_file(path, "open for writing"))]
    #[non_exhaustive]
    BeingWritten {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        mend: &'static str,
    },

    /// Neither read path has a filter that the variable was written with.
    #[error(
        "{} uses the {filter} filter, which this libnetcdf lacks; point HDF5_PLUGIN_PATH \
         at a plugin for it, or rewrite the file with deflate",
        about_file(path, name)
    )]
    #[non_exhaustive]
    MissingFilter {
        /// The file.
        path: PathBuf,
        /// The variable.
        name: String,
        /// The filter's name.
        filter: String,
    },

    /// The variable holds text or a user-defined type.
    #[error("{} is text or of a user-defined type, not numeric", about_file(path, name))]
    #[non_exhaustive]
    NotNumeric {
        /// The file.
        path: PathBuf,
        /// The variable.
        name: String,
    },

    /// The file is valid, but the chosen reader cannot read this part of it.
    #[error("{}", about_file(path, detail))]
    #[non_exhaustive]
    Unsupported {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        detail: String,
        #[doc(hidden)]
        may_be_damaged: bool,
    },

    /// A frame of a Zarr array has no stored chunk, and [such steps are left out](crate::FramesBuilder::skip_absent).
    #[error("{} has no stored chunk at these steps", about_file(path, name))]
    #[non_exhaustive]
    Absent {
        /// The store.
        path: PathBuf,
        /// The variable.
        name: String,
    },

    /// No variable has this name.
    #[error("{}", about_file(path, format!("no variable {name:?}; it has: {}", known.join(", "))))]
    #[non_exhaustive]
    UnknownVariable {
        /// A file of the series.
        path: PathBuf,
        /// The name that was asked for.
        name: String,
        /// The names of the variables that exist.
        known: Vec<String>,
    },

    /// Files or variables that are read together do not fit together.
    #[error("{}", about_file(path, detail))]
    #[non_exhaustive]
    Mismatch {
        /// The file that does not fit.
        path: PathBuf,
        #[doc(hidden)]
        detail: String,
    },

    /// The call itself is wrong, whatever the files hold.
    #[error("{}", escape_controls(.0))]
    InvalidArgument(String),

    /// A field was accessed as a type other than its own.
    #[error("{} holds {actual}, not {requested}", escape_controls(name))]
    #[non_exhaustive]
    WrongType {
        /// The field.
        name: String,
        /// The type that the field holds.
        actual: DType,
        /// The type that was asked for.
        requested: DType,
    },

    /// Something needs more memory than its budget or limit allows.
    #[error("{} needs {needed} bytes, but the limit is {limit}; {mend}", escape_controls(what))]
    #[non_exhaustive]
    OverBudget {
        #[doc(hidden)]
        what: String,
        /// The bytes needed.
        needed: u64,
        /// The bytes allowed.
        limit: u64,
        #[doc(hidden)]
        mend: &'static str,
    },

    /// An allocation failed.
    #[error(
        "{}out of memory on {device}: {wanted} bytes wanted{}",
        path.as_ref().map(|path| about_file(path, "")).unwrap_or_default(),
        free.map(|free| format!(", {free} free")).unwrap_or_default()
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The device, such as `host` or `cuda:0`.
        device: String,
        /// The bytes that were asked for.
        wanted: usize,
        /// The bytes that were free, if the device reports them.
        free: Option<usize>,
        /// The file, if the memory was for one of its chunks or axes.
        path: Option<PathBuf>,
    },

    /// The device that was asked for cannot be used.
    #[error("{device} is not available: {cause}")]
    #[non_exhaustive]
    NoDevice {
        /// The device, such as `host` or `cuda:0`.
        device: String,
        #[doc(hidden)]
        cause: String,
    },

    /// The device cannot move data in the way that was asked for.
    #[error("{device} lacks the {transfer} transfer: {cause}; use pinned or pageable")]
    #[non_exhaustive]
    NoTransfer {
        /// The device, such as `host` or `cuda:0`.
        device: String,
        #[doc(hidden)]
        transfer: &'static str,
        #[doc(hidden)]
        cause: &'static str,
    },

    /// A call to the device, or to the system on its behalf, failed.
    #[error("{operation} failed: {cause}")]
    #[non_exhaustive]
    Device {
        #[doc(hidden)]
        operation: &'static str,
        #[doc(hidden)]
        cause: String,
    },

    /// Nothing was ever loaded into the slot.
    #[error("slot {slot} is empty: nothing was loaded into it")]
    #[non_exhaustive]
    SlotEmpty {
        /// The slot's number.
        slot: usize,
    },

    /// The slot's load cannot start while a handle to its earlier data lives.
    #[error(
        "slot {slot} cannot load while a handle to its earlier data is alive; \
         drop that handle, or wait with a timeout"
    )]
    #[non_exhaustive]
    SlotLeased {
        /// The slot's number.
        slot: usize,
    },

    /// The frames or batches that the caller still holds occupy every buffer, so the next one
    /// cannot be loaded.
    #[error("the {what} that the caller still holds fill all {slots} buffers; {mend}")]
    #[non_exhaustive]
    AllHeld {
        #[doc(hidden)]
        what: &'static str,
        /// The number of buffers.
        slots: usize,
        #[doc(hidden)]
        mend: &'static str,
    },

    /// A saved position does not belong to these frames.
    #[error("the saved position cannot be resumed: {}", escape_controls(cause))]
    #[non_exhaustive]
    WrongPosition {
        #[doc(hidden)]
        cause: String,
    },

    /// A newer load of the slot replaced this one.
    #[error("the load of slot {slot} was superseded by a newer one")]
    #[non_exhaustive]
    Superseded {
        /// The slot's number.
        slot: usize,
    },

    /// The load was cancelled.
    #[error("the load was cancelled")]
    Cancelled,

    /// The slot was not ready before the timeout. The load continues.
    #[error("slot {slot} was not ready after {waited:?}")]
    #[non_exhaustive]
    Timeout {
        /// The slot's number.
        slot: usize,
        /// How long the call waited.
        waited: Duration,
    },

    /// The buffer was dropped.
    #[error("the IO worker has stopped: its buffer was dropped")]
    WorkerGone,

    /// A background thread panicked.
    #[error("{thread} panicked: {}", escape_controls(message))]
    #[non_exhaustive]
    Panicked {
        #[doc(hidden)]
        thread: &'static str,
        #[doc(hidden)]
        message: String,
    },
}

/// Formats `path: what`, with control characters escaped.
fn about_file(path: &Path, what: impl Display) -> String {
    format_escaped!("{}: {what}", path.display())
}

impl Error {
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
            | Self::Absent { path, .. }
            | Self::UnknownVariable { path, .. }
            | Self::Mismatch { path, .. } => Some(path),
            Self::OutOfMemory { path, .. } => path.as_deref(),
            _ => None,
        }
    }

    /// Whether the process, or the system, may open no more files.
    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        matches!(self, Self::Io { cause, .. }
            if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
    }

    /// The file that caused this error. `None` if the call, the device, the process or a server caused it.
    pub(crate) fn bad_file(&self) -> Option<&Path> {
        match self {
            _ if self.is_out_of_descriptors() => None,
            Self::Io { cause, .. } if cause.raw_os_error() == Some(libc::ENOMEM) => None,
            Self::Io { cause, .. }
                if cause.get_ref().is_some_and(|inner| inner.is::<ServiceFault>()) =>
            {
                None
            }
            Self::Io { path, .. }
            | Self::NotNetcdf { path, .. }
            | Self::Truncated { path, .. }
            | Self::Damaged { path, .. }
            | Self::Changed { path }
            | Self::BeingWritten { path, .. }
            | Self::Unsupported { path, may_be_damaged: true, .. } => Some(path),
            _ => None,
        }
    }
}
