//! Work on a file that is worth doing again from the file's opening.

use std::io::ErrorKind;

use super::descriptors;
use crate::{Error, Result};

/// How often work is tried on a file that keeps going stale.
pub(crate) const MAX_ATTEMPTS: usize = 4;

/// Whether the open file may no longer be the one that its name leads to. NFS says so with ESTALE, and
/// the library path with [`Error::Changed`]. The file that is opened next may still be as it was scanned.
pub(crate) fn may_be_stale(error: &Error) -> bool {
    match error {
        Error::Io { cause, .. } => cause.kind() == ErrorKind::StaleNetworkFileHandle,
        Error::Changed { .. } => true,
        _ => false,
    }
}

/// Runs `open_and_read` until its file does not go stale, up to [`MAX_ATTEMPTS`] times.
pub(crate) fn while_stale<T>(mut open_and_read: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..MAX_ATTEMPTS {
        match open_and_read() {
            Err(error) if may_be_stale(&error) => log::debug!("trying again: {error}"),
            outcome => return outcome,
        }
    }
    open_and_read()
}

/// As [`while_stale`], and waits for descriptors as [`descriptors::when_available`] does.
/// `open_and_read` must close its file.
pub(crate) fn with_reopening<T>(mut open_and_read: impl FnMut() -> Result<T>) -> Result<T> {
    descriptors::when_available(|| while_stale(&mut open_and_read)).map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of calls it takes to get past `failures` failures, from within another retry or not.
    fn calls_to_pass(errno: i32, failures: usize, is_nested: bool) -> Option<usize> {
        let mut calls = 0;
        let mut open = || {
            calls += 1;
            let error = Error::io("a.nc".as_ref(), std::io::Error::from_raw_os_error(errno));
            if calls > failures { Ok(calls) } else { Err(error) }
        };
        with_reopening(|| if is_nested { with_reopening(&mut open) } else { open() }).ok()
    }

    #[test]
    fn only_a_stale_file_is_reopened_and_not_for_ever() {
        assert_eq!(
            [3, 4].map(|failures| calls_to_pass(libc::ESTALE, failures, false)),
            [Some(4), None]
        );
        assert_eq!(calls_to_pass(libc::EIO, 1, false), None);
    }

    #[test]
    fn a_nested_call_does_not_wait_for_the_outer_one() {
        assert_eq!(calls_to_pass(libc::EMFILE, 2, true), Some(3));
    }
}
