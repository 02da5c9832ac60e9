//! Tells whether a program has a file open for writing.
//!
//! libhdf5 locks a file that it writes, and fails if it cannot have the lock at once. So locks are only
//! looked at here, and never taken. A lease is taken, but a writer's `open` waits for that to end.

use std::fs::File;
use std::os::fd::AsRawFd;

pub(super) fn has_writer(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    return linux::is_lease_refused(file)
        .unwrap_or_else(|| has_write_lock(file) || linux::has_exclusive_flock(file));
    #[cfg(not(target_os = "linux"))]
    has_write_lock(file)
}

/// Finds record locks. On NFS, SMB and macOS, an exclusive `flock` counts as one.
fn has_write_lock(file: &File) -> bool {
    // SAFETY: zeros are a valid `flock`, which covers the whole file. The descriptor is open, and the
    // call writes only `lock`.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        lock.l_type = libc::F_RDLCK as _;
        libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &mut lock) == 0
            && lock.l_type == libc::F_WRLCK as libc::c_short
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::cell::RefCell;
    use std::io::{self, ErrorKind};
    use std::os::unix::fs::MetadataExt;
    use std::time::{Duration, Instant};

    use procfs_core::{FromRead, Lock, LockKind, LockType, Locks};

    use super::{AsRawFd, File};

    /// The `libc` crate lacks it.
    const F_SETSIG: libc::c_int = 10;
    /// NFS and SMB refuse leases for reasons of their own.
    const LOCAL_FILE_SYSTEMS: [u32; 5] = [
        libc::EXT4_SUPER_MAGIC as u32,
        libc::XFS_SUPER_MAGIC as u32,
        libc::BTRFS_SUPER_MAGIC as u32,
        libc::TMPFS_MAGIC as u32,
        libc::OVERLAYFS_SUPER_MAGIC as u32,
    ];

    /// A writer that took its lock since a recent list was read has not yet written to a file that is
    /// at rest. So one list serves for many such files of an archive.
    const TIME_TO_REST: Duration = Duration::from_secs(60);
    const MAX_LIST_AGE: Duration = Duration::from_secs(1);

    thread_local! {
        /// The kernel's list of locks, and when this thread read it.
        static RECENT_LOCKS: RefCell<Option<(Instant, Vec<Lock>)>> = const { RefCell::new(None) };
    }

    /// Linux grants a read lease only on a file that nobody has open for writing, with a lock or not.
    /// `None` where leases tell nothing: on another user's file, and over a network.
    pub fn is_lease_refused(file: &File) -> Option<bool> {
        // SAFETY: the descriptor is open, and these commands take no pointers.
        let fcntl = |command, value: libc::c_int| unsafe {
            libc::fcntl(file.as_raw_fd(), command, value) == 0
        };
        // A writer that arrives meanwhile raises a signal here. Unlike SIGIO, this one is harmless.
        if !LOCAL_FILE_SYSTEMS.contains(&file_system(file)?) || !fcntl(F_SETSIG, libc::SIGURG) {
            return None;
        }
        if !fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
            return (io::Error::last_os_error().kind() == ErrorKind::WouldBlock).then_some(true);
        }
        fcntl(libc::F_SETLEASE, libc::F_UNLCK);
        Some(false)
    }

    /// Looks in the kernel's list of this machine's locks.
    pub fn has_exclusive_flock(file: &File) -> bool {
        // The list can take milliseconds to read, and NFS shows its locks as record locks.
        if file_system(file) == Some(libc::NFS_SUPER_MAGIC as u32) {
            return false;
        }
        let Ok(metadata) = file.metadata() else { return false };
        let is_exclusive_flock = |lock: &Lock| {
            lock.lock_type == LockType::FLock
                && matches!(lock.kind, LockKind::Write)
                && lock.inode == metadata.ino()
                && libc::makedev(lock.devmaj, lock.devmin) == metadata.dev()
        };
        let is_at_rest = metadata.modified().is_ok_and(|modified| {
            modified.elapsed().is_ok_and(|unmodified_for| unmodified_for > TIME_TO_REST)
        });
        RECENT_LOCKS.with_borrow_mut(|recent| {
            if let Some((read_at, locks)) = recent
                && is_at_rest
                && read_at.elapsed() < MAX_LIST_AGE
                && !locks.iter().any(is_exclusive_flock)
            {
                return false;
            }
            let locks = Locks::from_file("/proc/locks").map_or(Vec::new(), |locks| locks.0);
            recent.insert((Instant::now(), locks)).1.iter().any(is_exclusive_flock)
        })
    }

    /// The magic number of the file's file system.
    fn file_system(file: &File) -> Option<u32> {
        // SAFETY: zeros are a valid `statfs`, and the descriptor is open.
        unsafe {
            let mut status: libc::statfs = std::mem::zeroed();
            (libc::fstatfs(file.as_raw_fd(), &mut status) == 0).then_some(status.f_type as u32)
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
        assert_eq!(linux::is_lease_refused(&reader), Some(true));
        assert!(has_writer(&reader));
        drop(writer);
        assert_eq!(linux::is_lease_refused(&reader), Some(false));
        assert!(!has_writer(&reader));
        // No lease is left behind to hold up the next writer.
        // SAFETY: the descriptor is open, and the command takes no pointers.
        assert_eq!(unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_GETLEASE) }, libc::F_UNLCK);
    }

    #[test]
    fn a_recent_list_of_locks_never_outlasts_a_lock_or_hides_a_write() {
        let file = tempfile::tempfile_in("/dev/shm").unwrap();
        // SAFETY: the descriptor is open, and the call takes no pointers.
        let flock = |operation| assert_eq!(unsafe { libc::flock(file.as_raw_fd(), operation) }, 0);
        let long_ago = std::time::SystemTime::UNIX_EPOCH;
        flock(libc::LOCK_EX);
        file.set_modified(long_ago).unwrap();
        assert!(linux::has_exclusive_flock(&file));
        flock(libc::LOCK_UN);
        assert!(!linux::has_exclusive_flock(&file));
        flock(libc::LOCK_EX);
        file.set_len(1).unwrap();
        assert!(linux::has_exclusive_flock(&file));
    }

    #[test]
    fn only_exclusive_locks_on_this_very_file_are_found() {
        let [file, other] = [(); 2].map(|()| tempfile::NamedTempFile::new_in("/dev/shm").unwrap());
        let [reader, other_reader] = [&file, &other].map(|file| File::open(file.path()).unwrap());
        for (operation, kind, is_found) in
            [(libc::LOCK_SH, libc::F_RDLCK, false), (libc::LOCK_EX, libc::F_WRLCK, true)]
        {
            // SAFETY: zeros are a valid `flock`, and the descriptor is open.
            unsafe {
                let record = libc::flock { l_type: kind as _, ..std::mem::zeroed() };
                assert_eq!(libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &record), 0);
                assert_eq!(libc::flock(file.as_raw_fd(), operation), 0);
            }
            assert_eq!(
                [has_write_lock(&reader), linux::has_exclusive_flock(&reader)],
                [is_found; 2]
            );
            assert!(!has_write_lock(&other_reader) && !linux::has_exclusive_flock(&other_reader));
        }
    }
}
