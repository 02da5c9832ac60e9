//! The errors that both choosing steps and seeking can give.

use crate::{Error, Steps};

pub(super) fn no_such_step(step: usize, steps: &Steps) -> Error {
    Error::InvalidArgument(format!(
        "there is no step {step}: the series has {}, numbered from 0",
        steps.len()
    ))
}

pub(crate) fn steps_have_no_times(steps: &Steps) -> Error {
    Error::mismatch(
        steps.path(0).unwrap_or("".as_ref()),
        "the steps have no times; give their numbers, or date them with time_var (--time-var) or \
         time_from_name (--time-from-name)",
    )
}

/// Puts the stack's name before an error in the caller's options. The one stack of plain batches has no name.
pub(super) fn in_stack(name: &str, error: Error) -> Error {
    match error {
        _ if name.is_empty() => error,
        Error::InvalidArgument(fault) => Error::InvalidArgument(format!("stack {name}: {fault}")),
        Error::Mismatch { path, detail } => {
            Error::mismatch(&path, format!("stack {name}: {detail}"))
        }
        Error::UnknownVariable { .. } => Error::InvalidArgument(format!("stack {name}: {error}")),
        _ => error,
    }
}
