//! The one error type.

mod make;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::DType;
use crate::util::escape::{escape_controls, format_escaped};
pub(crate) use make::{catch_panic, check_count};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. It is `Clone` because one failed load answers many waiters.
///
/// A message is one line, in which control characters are spelled out, so it is safe on a terminal.
/// The fields hold names and paths as they are. Its wording may change in any release, and so may
/// the hidden fields that hold parts of it.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to open or read a file.
    #[error("{}", at(path, cause))]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },

    /// A folder or a glob holds no NetCDF file.
    #[error("{}", at(path, "no NetCDF files found"))]
    #[non_exhaustive]
    NoFiles {
        /// The folder or the glob.
        path: PathBuf,
    },

    /// The file is something other than NetCDF.
    #[error("{}: {found}", at(path, "not a NetCDF file"))]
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
        at(path, "truncated")
    )]
    #[non_exhaustive]
    Truncated {
        /// The file.
        path: PathBuf,
        /// The bytes that it needs.
        expected: u64,
        /// The bytes that it has.
        actual: u64,
    },

    /// The file contradicts itself, or a checksum fails.
    #[error("{}: {}", at(path, "damaged"), escape_controls(detail))]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        detail: String,
    },

    /// The file is no longer the one that the series scanned.
    #[error("{}", at(path, "replaced or rewritten since the series was opened; open it again"))]
    #[non_exhaustive]
    Changed {
        /// The file.
        path: PathBuf,
    },

    /// A program has the file open for writing, so what it holds may be half written.
    #[error("{}: {mend}", at(path, "open for writing"))]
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
        at(path, name)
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
    #[error("{} is text or of a user-defined type, not numeric", at(path, name))]
    #[non_exhaustive]
    NotNumeric {
        /// The file.
        path: PathBuf,
        /// The variable.
        name: String,
    },

    /// The file is sound, but the chosen reader cannot read this part of it.
    #[error("{}", at(path, detail))]
    #[non_exhaustive]
    Unsupported {
        /// The file.
        path: PathBuf,
        #[doc(hidden)]
        detail: String,
    },

    /// No variable has this name.
    #[error("{}", at(path, format!("no variable {name:?}; it has: {}", known.join(", "))))]
    #[non_exhaustive]
    UnknownVariable {
        /// A file of the series.
        path: PathBuf,
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },

    /// Files or variables that are read together do not fit together.
    #[error("{}", at(path, detail))]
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

    /// A field was asked for as another type than it holds.
    #[error("{} holds {actual}, not {requested}", escape_controls(name))]
    #[non_exhaustive]
    WrongType {
        /// The field.
        name: String,
        /// The type that it holds.
        actual: DType,
        /// The type that was asked for.
        requested: DType,
    },

    /// Something does not fit the memory that it is allowed.
    #[error("{} needs {needed} bytes, but the limit is {limit}; {mend}", escape_controls(what))]
    #[non_exhaustive]
    OverBudget {
        #[doc(hidden)]
        what: String,
        /// The bytes that it takes.
        needed: u64,
        /// The bytes that it may take.
        limit: u64,
        #[doc(hidden)]
        mend: &'static str,
    },

    /// An allocation failed.
    #[error(
        "{}out of memory on {device}: {wanted} bytes wanted{}",
        path.as_ref().map(|path| at(path, "")).unwrap_or_default(),
        free.map(|free| format!(", {free} free")).unwrap_or_default()
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The device, such as `host` or `cuda:0`.
        device: String,
        /// The bytes that were asked for.
        wanted: usize,
        /// The bytes that were free, if the device tells.
        free: Option<usize>,
        /// The file, if the memory was for a chunk or an axis of one.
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

    /// The caller keeps so many frames or batches that there is no room for the next.
    #[error("the {what} that the caller still holds fill all {slots} buffers; {mend}")]
    #[non_exhaustive]
    AllHeld {
        #[doc(hidden)]
        what: &'static str,
        /// How many buffers there are.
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

    /// The slot was not valid in time. Its load goes on.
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

/// The start of a message about a file.
fn at(path: &Path, what: impl Display) -> String {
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
            | Self::UnknownVariable { path, .. }
            | Self::Mismatch { path, .. } => Some(path),
            Self::OutOfMemory { path, .. } => path.as_deref(),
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
}
