//! Files on which other programs hold leases and locks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use ncfeed::{Device, Error, Output, Reader, Series};

use super::alone_on_the_host;
use crate::support::{Folder, Format, Spec, load, numbered, open, set_up};

alone_on_the_host!(
    a_leased_file_is_read_once_its_lease_is_given_back,
    a_writers_lock_is_seen_on_another_users_file_and_never_refused,
);

/// The `libc` crate lacks it.
const F_SETSIG: libc::c_int = 10;

fn fcntl(file: &File, command: libc::c_int, value: libc::c_int) -> libc::c_int {
    // SAFETY: the descriptor is open, and the commands that are used take no pointers.
    unsafe { libc::fcntl(file.as_raw_fd(), command, value) }
}

fn flock(file: &File, operation: libc::c_int) -> bool {
    // SAFETY: the descriptor is open.
    unsafe { libc::flock(file.as_raw_fd(), operation) == 0 }
}

/// Runs `work` while a lease is held on the file, and gives the lease back when it is asked for, as a
/// file server does.
fn under_a_lease<T: Send>(path: &Path, work: impl FnOnce() -> T + Send) -> T {
    let server = File::open(path).unwrap();
    assert_eq!(fcntl(&server, F_SETSIG, libc::SIGURG), 0);
    assert_eq!(fcntl(&server, libc::F_SETLEASE, libc::F_WRLCK), 0);
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        while fcntl(&server, libc::F_GETLEASE, 0) == libc::F_WRLCK && !worker.is_finished() {
            thread::yield_now();
        }
        assert_eq!(fcntl(&server, libc::F_SETLEASE, libc::F_UNLCK), 0);
        worker.join().unwrap()
    })
}

fn a_leased_file_is_read_once_its_lease_is_given_back(device: Device) {
    set_up();
    // A temporary folder may be on a file system without leases; shared memory is always tmpfs.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = Spec::at(0..2).write(&folder.path().join("a.nc"), &numbered(0..2));
    for reader in [Reader::Direct, Reader::Library] {
        let series = under_a_lease(&path, || open(&path, reader)).unwrap();
        let values = under_a_lease(&path, || load::<f32>(&series, "v", Output::F32, &device));
        assert_eq!(values.unwrap(), numbered(0..2));
    }
}

/// Makes the file another user's for the calling thread, which then gets no lease on it. Only root can.
fn become_a_stranger() -> bool {
    const NOBODY: libc::c_long = 65534;
    const UNCHANGED: libc::c_long = -1;
    // SAFETY: the call takes no pointers. Unlike libc's function, it changes only this thread.
    unsafe { libc::syscall(libc::SYS_setresuid, UNCHANGED, NOBODY, UNCHANGED) == 0 }
}

fn a_writers_lock_is_seen_on_another_users_file_and_never_refused(_: Device) {
    // SAFETY: this test has the process to itself, and has started no thread.
    unsafe { std::env::remove_var("HDF5_USE_FILE_LOCKING") };
    let folder = Folder::new();
    let path = Spec::at(0..1).format(Format::Cdf2).write_in(&folder, "a.nc");
    for path in [folder.path(), &path] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let writer = File::options().write(true).open(&path).unwrap();
    let scan = || (become_a_stranger(), Series::open(&path).map(drop));
    thread::scope(|scope| {
        assert!(flock(&writer, libc::LOCK_EX));
        let (_, outcome) = scope.spawn(scan).join().unwrap();
        assert!(matches!(outcome, Err(Error::BeingWritten { .. })));

        // A shared lock is a reader's. The file's owner learns from a lease that it is open for writing.
        assert!(flock(&writer, libc::LOCK_SH));
        let (is_stranger, outcome) = scope.spawn(scan).join().unwrap();
        assert!(outcome.is_ok() || !is_stranger, "{outcome:?}");
    });

    // libhdf5 asks for its lock once, and fails if anyone holds another.
    let is_scanning = AtomicBool::new(true);
    let mut refusals = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..2000).for_each(|_| drop(scan()));
            is_scanning.store(false, SeqCst);
        });
        while is_scanning.load(SeqCst) {
            refusals += usize::from(!flock(&writer, libc::LOCK_EX | libc::LOCK_NB));
            flock(&writer, libc::LOCK_UN);
        }
    });
    assert_eq!(refusals, 0);
}
