//! Status codes, error messages, and the guard that keeps panics from unwinding into C.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ncfeed::Error;

use crate::args::c_string;

pub type Status = c_int;
pub type Result<T = ()> = std::result::Result<T, EarlyReturn>;

const OK: Status = 0;
const END: Status = 1;
const NOT_READY: Status = 2;
const INVALID_ARGUMENT: Status = -1;
const IO: Status = -2;
const BAD_FILE: Status = -3;
const UNSUPPORTED: Status = -4;
const UNKNOWN_VARIABLE: Status = -5;
const MISMATCH: Status = -6;
const OUT_OF_MEMORY: Status = -7;
const DEVICE: Status = -8;
const LEASED: Status = -9;
const CANCELLED: Status = -10;
const INTERNAL: Status = -11;

thread_local! {
    static LAST_ERROR_MESSAGE: RefCell<CString> = RefCell::default();
}

/// Any outcome of a call other than `NCFEED_OK`.
pub enum EarlyReturn {
    End,
    NotReady,
    Failed(Status, String),
}

pub fn invalid_argument(message: impl Into<String>) -> EarlyReturn {
    EarlyReturn::Failed(INVALID_ARGUMENT, message.into())
}

impl From<Error> for EarlyReturn {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Timeout { .. } => return Self::NotReady,
            Error::InvalidArgument(_) | Error::WrongType { .. } | Error::SlotEmpty { .. } => {
                INVALID_ARGUMENT
            }
            Error::Io { .. } | Error::NoFiles { .. } => IO,
            Error::NotNetcdf { .. }
            | Error::Truncated { .. }
            | Error::Damaged { .. }
            | Error::Changed { .. }
            | Error::Absent { .. }
            | Error::BeingWritten { .. } => BAD_FILE,
            Error::MissingFilter { .. } | Error::NotNumeric { .. } | Error::Unsupported { .. } => {
                UNSUPPORTED
            }
            Error::UnknownVariable { .. } => UNKNOWN_VARIABLE,
            Error::Mismatch { .. } | Error::WrongPosition { .. } => MISMATCH,
            Error::OverBudget { .. } | Error::OutOfMemory { .. } => OUT_OF_MEMORY,
            Error::NoDevice { .. } | Error::NoTransfer { .. } | Error::Device { .. } => DEVICE,
            Error::SlotLeased { .. } | Error::AllHeld { .. } => LEASED,
            Error::Superseded { .. } | Error::Cancelled | Error::WorkerGone => CANCELLED,
            _ => INTERNAL,
        };
        Self::Failed(status, error.to_string())
    }
}

/// Runs the body of an exported function, and turns its result or panic into a status.
pub fn guard(work: impl FnOnce() -> Result) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        crate::logs::install();
        work()
    }));
    let (status, message) = match outcome {
        Ok(Ok(())) => return OK,
        Ok(Err(EarlyReturn::End)) => return END,
        Ok(Err(EarlyReturn::NotReady)) => return NOT_READY,
        Ok(Err(EarlyReturn::Failed(status, message))) => (status, message),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            (INTERNAL, format!("ncfeed panicked: {text}"))
        }
    };
    // If the thread is exiting, its thread-local is already destroyed and the message is dropped.
    LAST_ERROR_MESSAGE
        .try_with(|last_message| drop(last_message.replace(c_string(message))))
        .unwrap_or(());
    status
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_error_message() -> *const c_char {
    LAST_ERROR_MESSAGE
        .try_with(|last_message| last_message.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guard(|| panic!("the test asked for {}", "it\0")), INTERNAL);
        let message = LAST_ERROR_MESSAGE
            .with_borrow(|last_message| last_message.to_str().unwrap().to_owned());
        assert_eq!(message, "ncfeed panicked: the test asked for it");
    }
}
