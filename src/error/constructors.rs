//! Constructors and checks for the errors that many modules raise, and panics as errors.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use super::{Error, Result};
use crate::util::bytes::OutOfHostMemory;
use crate::{DType, Element};

/// The payload of an [`io::Error`] from a read that did not fail, but was stopped.
#[derive(Debug, thiserror::Error)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(crate) enum ReadStopped {
    #[error("the object was replaced")]
    Replaced,
    #[error("the read was cancelled")]
    Cancelled,
}

/// The payload of an [`io::Error`] for which a server, the network or the credentials are to blame, and
/// not the file. Skipping the file would skip all the others too.
#[derive(Debug, thiserror::Error)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
#[error("{0}")]
pub(crate) struct ServiceFault(pub String);

impl Error {
    pub(crate) fn io(path: &Path, cause: impl Into<Arc<io::Error>>) -> Self {
        let cause = cause.into();
        // A file that is made of several objects has named the one at fault.
        if let Some(named) = cause.get_ref().and_then(|payload| payload.downcast_ref::<Self>()) {
            return named.clone();
        }
        match cause.get_ref().and_then(|payload| payload.downcast_ref()) {
            Some(ReadStopped::Replaced) => Self::Changed { path: path.into() },
            Some(ReadStopped::Cancelled) => Self::Cancelled,
            // Reads stay within the length that the file had when it was opened, so it has shrunk.
            None if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Changed { path: path.into() }
            }
            None => Self::Io { path: path.into(), cause },
        }
    }

    pub(crate) fn damaged(path: &Path, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), detail: detail.into() }
    }

    pub(crate) fn unsupported(path: &Path, detail: impl Into<String>) -> Self {
        Self::Unsupported { path: path.into(), detail: detail.into(), may_be_damaged: false }
    }

    /// For a failure of libhdf5 that damage would explain, and so would a file that is too new for it.
    pub(crate) fn unsupported_or_damaged(path: &Path, detail: impl Into<String>) -> Self {
        Self::Unsupported { path: path.into(), detail: detail.into(), may_be_damaged: true }
    }

    pub(crate) fn mismatch(path: &Path, detail: impl Into<String>) -> Self {
        Self::Mismatch { path: path.into(), detail: detail.into() }
    }

    pub(crate) fn named_twice(channel: &str) -> Self {
        Self::InvalidArgument(format!(
            "{channel} is named twice; give one of the two channels a name of its own"
        ))
    }

    /// Refuses to access the field `name`, whose type is `actual`, as another type `T`.
    pub(crate) fn check_type<T: Element>(name: &str, actual: DType) -> Result<()> {
        if T::DTYPE != actual {
            return Err(Self::WrongType { name: name.into(), actual, requested: T::DTYPE });
        }
        Ok(())
    }

    pub(crate) fn out_of_host_memory(wanted: usize) -> Self {
        Self::OutOfMemory { device: "host".into(), wanted, free: None, path: None }
    }

    /// Adds the file whose contents needed the memory to an [`Error::OutOfMemory`]. Other errors
    /// are returned unchanged.
    pub(crate) fn for_file(mut self, file: &Path) -> Self {
        if let Self::OutOfMemory { path, .. } = &mut self {
            *path = Some(file.into());
        }
        self
    }

    pub(crate) fn thread_spawn_failed(cause: io::Error) -> Self {
        Self::Device { operation: "starting a thread", cause: cause.to_string() }
    }
}

/// Refuses a count of zero, or above `max`. `what` is the plural noun for the message.
pub(crate) fn check_count(what: &str, count: usize, max: usize) -> Result<()> {
    match count {
        0 => Err(Error::InvalidArgument(format!("the number of {what} cannot be zero"))),
        _ if count > max => {
            Err(Error::InvalidArgument(format!("{count} {what} are more than the limit of {max}")))
        }
        _ => Ok(()),
    }
}

/// Runs `work`, and turns a panic into an error that names `thread`.
pub(crate) fn catch_panic<T>(thread: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = match payload.downcast::<String>() {
            Ok(text) => *text,
            Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        Err(Error::Panicked { thread, message })
    })
}

impl From<OutOfHostMemory> for Error {
    fn from(OutOfHostMemory(bytes): OutOfHostMemory) -> Self {
        Self::out_of_host_memory(bytes)
    }
}
