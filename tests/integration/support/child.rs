//! Starts other programs.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// More than the tests have open at once.
const MAX_DESCRIPTORS: i32 = 4096;

/// A command that inherits no file of the tests that run beside it.
///
/// libnetcdf's descriptors survive `exec`. A child would keep another test's file open for writing, and
/// whatever follows that file would wait for the child.
pub fn program(name: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(name);
    // SAFETY: `fcntl` is safe between fork and exec, and only fails on a descriptor that is not open.
    unsafe {
        command.pre_exec(|| {
            for descriptor in 3..MAX_DESCRIPTORS {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        })
    };
    command
}
