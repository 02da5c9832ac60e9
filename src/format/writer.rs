//! Tells whether a program has a file open for writing. No lock outlasts the question.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Error, Result};

const WAIT: &str = "wait until the program that writes it has closed it, or leave it out";
const WAIT_OR_CLEAR: &str = "wait until the program that writes it has closed it; if that program \
                             has died, `h5clear -s` removes its mark";

/// Asks the system, unless HDF5's switch says to leave locks alone.
pub(super) fn check(path: &Path, file: &File) -> Result<()> {
    let locks_are_off =
        std::env::var("HDF5_USE_FILE_LOCKING").is_ok_and(|value| matches!(&*value, "FALSE" | "0"));
    refuse_if(!locks_are_off && has_writer(file), path, WAIT)
}

/// libhdf5 marks the superblock, which starts at byte `superblock`, for as long as it writes.
pub(super) fn check_hdf5(path: &Path, file: &File, superblock: u64) -> Result<()> {
    const WRITING: u8 = 0b101;
    let mut start = [0; 21];
    // A file too short for this is reported by the parser.
    drop(file.read_exact_at(&mut start, superblock));
    let version = start[8];
    match start[if version < 2 { 20 } else { 11 }] & WRITING {
        0 => check(path, file),
        // Old libraries left the mark on finished files, so it is trusted only from version 3 on.
        _ if version < 3 => refuse_if(has_writer(file), path, WAIT),
        _ => refuse_if(true, path, WAIT_OR_CLEAR),
    }
}

fn refuse_if(is_written: bool, path: &Path, mend: &'static str) -> Result<()> {
    if is_written { Err(Error::BeingWritten { path: path.into(), mend }) } else { Ok(()) }
}

fn has_writer(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    if let Some(answer) = lease::is_refused(file) {
        return answer;
    }
    // libhdf5 holds this lock exclusively while it writes.
    // SAFETY: the descriptor is open, and the calls take no pointers.
    let flock = |operation| unsafe { libc::flock(file.as_raw_fd(), operation) };
    let is_locked = flock(libc::LOCK_SH | libc::LOCK_NB) != 0 && would_block();
    flock(libc::LOCK_UN);
    is_locked
}

fn would_block() -> bool {
    io::Error::last_os_error().kind() == ErrorKind::WouldBlock
}

/// Linux grants a read lease only on a file that nobody has open for writing, with a lock or not.
#[cfg(target_os = "linux")]
mod lease {
    use super::{AsRawFd, File, would_block};

    /// The `libc` crate lacks it.
    const F_SETSIG: libc::c_int = 10;

    /// `None` where leases tell nothing: on another user's file, and over a network.
    pub fn is_refused(file: &File) -> Option<bool> {
        // SAFETY: the descriptor is open, and these commands take no pointers.
        let fcntl = |command, value: libc::c_int| unsafe {
            libc::fcntl(file.as_raw_fd(), command, value) == 0
        };
        // A writer that arrives meanwhile raises a signal here. Unlike SIGIO, this one is harmless.
        if !is_local(file) || !fcntl(F_SETSIG, libc::SIGURG) {
            return None;
        }
        if !fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
            return would_block().then_some(true);
        }
        fcntl(libc::F_SETLEASE, libc::F_UNLCK);
        Some(false)
    }

    /// NFS and SMB refuse leases for reasons of their own.
    fn is_local(file: &File) -> bool {
        const LOCAL: [u32; 5] = [
            libc::EXT4_SUPER_MAGIC as u32,
            libc::XFS_SUPER_MAGIC as u32,
            libc::BTRFS_SUPER_MAGIC as u32,
            libc::TMPFS_MAGIC as u32,
            libc::OVERLAYFS_SUPER_MAGIC as u32,
        ];
        // SAFETY: zeros are a valid `statfs`, and the descriptor is open.
        unsafe {
            let mut about: libc::statfs = std::mem::zeroed();
            libc::fstatfs(file.as_raw_fd(), &mut about) == 0
                && LOCAL.contains(&(about.f_type as u32))
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_lease_never_mistakes_a_writer_that_holds_no_lock() {
        let (writer, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
        let reader = File::open(&path).unwrap();
        assert_ne!(lease::is_refused(&reader), Some(false));
        drop(writer);
        assert!(!has_writer(&reader));
        // No lease is left behind to hold up the next writer.
        // SAFETY: the descriptor is open, and the command takes no pointers.
        assert_ne!(unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_GETLEASE) }, libc::F_RDLCK);
    }
}
