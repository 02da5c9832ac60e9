//! Maps the engine's errors to Python exceptions.

use std::io::ErrorKind;

use ncfeed::Error;
use pyo3::exceptions::{
    PyFileNotFoundError, PyKeyError, PyMemoryError, PyNotImplementedError, PyOSError,
    PyPermissionError, PyRuntimeError, PyTimeoutError, PyTypeError, PyValueError,
};
use pyo3::{PyErr, import_exception};

import_exception!(ncfeed._errors, BadFileError);
import_exception!(ncfeed._errors, CancelledError);
import_exception!(ncfeed._errors, DeviceError);
import_exception!(ncfeed._errors, LeasedError);

pub type Result<T> = std::result::Result<T, BindingError>;

/// A Python exception that `?` can also create from an engine error. Creating one needs no GIL.
pub struct BindingError(PyErr);

impl From<PyErr> for BindingError {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<BindingError> for PyErr {
    fn from(error: BindingError) -> Self {
        error.0
    }
}

impl From<Error> for BindingError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            // Given an errno, Python picks the subclass of `OSError`.
            Error::Io { path, cause, .. } => match cause.raw_os_error() {
                Some(errno) => {
                    let cause = cause.to_string().replace(&format!(" (os error {errno})"), "");
                    PyOSError::new_err((errno, cause, path.into_os_string()))
                }
                None => match cause.kind() {
                    ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
                    ErrorKind::PermissionDenied => PyPermissionError::new_err(message),
                    ErrorKind::TimedOut => PyTimeoutError::new_err(message),
                    _ => PyOSError::new_err(message),
                },
            },
            Error::NoFiles { .. } => PyFileNotFoundError::new_err(message),
            Error::NotNetcdf { .. }
            | Error::Truncated { .. }
            | Error::Damaged { .. }
            | Error::Changed { .. }
            | Error::Absent { .. }
            | Error::BeingWritten { .. } => BadFileError::new_err(message),
            Error::MissingFilter { .. } | Error::Unsupported { .. } => {
                PyNotImplementedError::new_err(message)
            }
            Error::UnknownVariable { .. } => PyKeyError::new_err(message),
            Error::NotNumeric { .. } | Error::WrongType { .. } => PyTypeError::new_err(message),
            Error::InvalidArgument(_)
            | Error::Mismatch { .. }
            | Error::OverBudget { .. }
            | Error::WrongPosition { .. }
            | Error::SlotEmpty { .. }
            | Error::WorkerGone => PyValueError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::NoDevice { .. } if !cfg!(feature = "cuda") => DeviceError::new_err(format!(
                "{message}; install it again without NCFEED_CUDA=0 and with pip's --no-cache-dir, \
                 or ask for device=\"host\""
            )),
            Error::NoDevice { .. } | Error::NoTransfer { .. } | Error::Device { .. } => {
                DeviceError::new_err(message)
            }
            Error::SlotLeased { .. } | Error::AllHeld { .. } => LeasedError::new_err(message),
            Error::Superseded { .. } | Error::Cancelled => CancelledError::new_err(message),
            Error::Timeout { .. } => PyTimeoutError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}
