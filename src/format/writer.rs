//! Refuses a file that a program is still writing.

use std::path::Path;

use crate::store::FileHandle;
use crate::{Error, Result};

const WAIT: &str = "wait until the program that writes it has closed it, or leave it out";
const WAIT_OR_CLEAR: &str = "wait until the program that writes it has closed it; if that program \
                             has died, `h5clear -s` removes its mark";

/// Asks the store, unless HDF5's switch says to leave locks alone.
pub(super) fn check(path: &Path, handle: &dyn FileHandle) -> Result<()> {
    let locks_are_off =
        std::env::var("HDF5_USE_FILE_LOCKING").is_ok_and(|value| matches!(&*value, "FALSE" | "0"));
    refuse_if(!locks_are_off && handle.has_writer(), path, WAIT)
}

/// libhdf5 sets flags in the superblock for as long as it writes.
pub(super) fn check_hdf5(path: &Path, handle: &dyn FileHandle, superblock: &[u8]) -> Result<()> {
    const WRITING_FLAGS: u8 = 0b101;
    // A superblock that is cut short is reported by the parser.
    let byte_at = |position: usize| superblock.get(position).copied().unwrap_or_default();
    let version = byte_at(8);
    let flags = byte_at(if version < 2 { 20 } else { 11 });
    match flags & WRITING_FLAGS {
        0 => check(path, handle),
        // Old libraries left the flags set on finished files, so they count only from version 3 on.
        _ if version < 3 => refuse_if(handle.has_writer(), path, WAIT),
        _ => refuse_if(true, path, WAIT_OR_CLEAR),
    }
}

pub(super) fn being_written(path: &Path) -> Error {
    Error::BeingWritten { path: path.into(), mend: WAIT }
}

fn refuse_if(is_being_written: bool, path: &Path, hint: &'static str) -> Result<()> {
    match is_being_written {
        true => Err(Error::BeingWritten { path: path.into(), mend: hint }),
        false => Ok(()),
    }
}
