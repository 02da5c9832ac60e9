//! Tells whether a program has a file open for writing. No lock outlasts the question.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

pub(super) fn has_writer(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    if let Some(is_refused) = lease::is_refused(file) {
        return is_refused;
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
            let mut file_system: libc::statfs = std::mem::zeroed();
            libc::fstatfs(file.as_raw_fd(), &mut file_system) == 0
                && LOCAL.contains(&(file_system.f_type as u32))
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_lease_never_mistakes_a_writer_that_holds_no_lock() {
        // A temporary folder may be on a file system without leases; shared memory is always tmpfs.
        let (writer, path) = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_parts();
        let reader = File::open(&path).unwrap();
        assert_eq!(lease::is_refused(&reader), Some(true));
        assert!(has_writer(&reader));
        drop(writer);
        assert_eq!(lease::is_refused(&reader), Some(false));
        assert!(!has_writer(&reader));
        // No lease is left behind to hold up the next writer.
        // SAFETY: the descriptor is open, and the command takes no pointers.
        assert_eq!(unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_GETLEASE) }, libc::F_UNLCK);
    }
}
