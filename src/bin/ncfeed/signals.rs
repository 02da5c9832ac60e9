//! Removes the unfinished output when a signal ends the command.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// How a terminal, `kill` and a batch system end a program.
const ENDING: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXCPU];

/// Null, or a path that is never freed.
static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());
/// The thread that creates the file.
static CREATOR: OnceLock<usize> = OnceLock::new();

/// To be called before `path` is created, on the thread that creates it.
pub fn remove_on_signal(path: &Path) -> io::Result<()> {
    UNFINISHED.store(CString::new(path.as_os_str().as_bytes())?.into_raw(), Ordering::SeqCst);
    // SAFETY: it takes nothing, and cannot fail.
    CREATOR.get_or_init(|| unsafe { libc::pthread_self() } as usize);
    // SAFETY: all zeros is a valid `sigaction`, and `end` makes only calls that a handler may make.
    unsafe {
        for signal in ENDING {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // As under `nohup`.
            if action.sa_sigaction != libc::SIG_IGN {
                libc::signal(signal, end as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
        // A limit on the size of files then fails the write, as a full disk does.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
    Ok(())
}

/// The command still dies of the signal, so that a shell's loop around it stops too.
extern "C" fn end(signal: c_int) {
    let Some(&creator) = CREATOR.get() else { return };
    // SAFETY: these calls are async-signal-safe, the path is terminated and lives for ever, and the
    // creator is the main thread.
    unsafe {
        // On another thread, the file could be created just after it was removed.
        if libc::pthread_self() as usize != creator {
            libc::pthread_kill(creator as libc::pthread_t, signal);
            return;
        }
        libc::unlink(UNFINISHED.load(Ordering::SeqCst));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        // The first process of a container does not die of signals, so it has to leave by itself.
        let mut own: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut own);
        libc::sigaddset(&mut own, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &own, std::ptr::null_mut());
        libc::_exit(128 + signal);
    }
}
