//! Removes the unfinished output when a signal ends the command.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The signals with which a terminal, `kill` or a job scheduler ends a program.
const TERMINATING_SIGNALS: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXCPU];

/// Null, or a path that is never freed.
static TEMPORARY_PATH: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());
/// The thread that creates the file.
static CREATOR_THREAD: OnceLock<usize> = OnceLock::new();

/// Arranges for `path` to be removed if a signal ends the command. Call it before creating the
/// file, on the thread that creates it.
pub fn remove_on_signal(path: &Path) -> io::Result<()> {
    TEMPORARY_PATH.store(CString::new(path.as_os_str().as_bytes())?.into_raw(), Ordering::SeqCst);
    // SAFETY: `pthread_self` has no preconditions, and cannot fail.
    CREATOR_THREAD.get_or_init(|| unsafe { libc::pthread_self() } as usize);
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only async-signal-safe calls.
    unsafe {
        for signal in TERMINATING_SIGNALS {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // A signal that is ignored, as under `nohup`, stays ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                libc::signal(signal, remove_and_exit as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
        // Exceeding the file size limit then fails the write, as a full disk does.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    Ok(())
}

/// The signal handler. It raises the signal again, so that a shell loop around the command stops
/// too.
extern "C" fn remove_and_exit(signal: c_int) {
    let Some(&creator) = CREATOR_THREAD.get() else { return };
    // SAFETY: these calls are async-signal-safe, the path is terminated and lives for ever, and the
    // creator is the main thread.
    unsafe {
        // On another thread, the file could be created just after it was removed.
        if libc::pthread_self() as usize != creator {
            libc::pthread_kill(creator as libc::pthread_t, signal);
            return;
        }
        libc::unlink(TEMPORARY_PATH.load(Ordering::SeqCst));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        // PID 1 in a container is not killed by the signal, so exit explicitly.
        let mut signal_set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut signal_set);
        libc::sigaddset(&mut signal_set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set, std::ptr::null_mut());
        libc::_exit(128 + signal);
    }
}
