//! Tracks forks and the interpreter's exit.
//!
//! A forked child inherits its parent's objects and locks, but not the threads behind them. So the
//! child never touches those objects, and may create new ones only if no engine lock can have been
//! held at the fork.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, ThreadId};

use pyo3::PyResult;
use pyo3::exceptions::{PyRuntimeError, PySystemExit};

/// The number of forks between the process that imported the module and this one.
static FORK_GENERATION: AtomicUsize = AtomicUsize::new(0);
static ACTIVE_GUARDS: AtomicUsize = AtomicUsize::new(0);
static WAS_ACTIVE_AT_FORK: AtomicBool = AtomicBool::new(false);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

const FORK_HINT: &str = "start processes with the \"spawn\" or \"forkserver\" method and pass \
                         them the series, which pickles; ncfeed reads on threads, so a DataLoader \
                         needs no workers";

pub fn watch_forks() {
    extern "C" fn after_fork_in_child() {
        FORK_GENERATION.fetch_add(1, SeqCst);
        WAS_ACTIVE_AT_FORK.fetch_or(is_active(), SeqCst);
    }
    // SAFETY: the handler touches only atomics, and an extension module is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
}

pub fn is_active() -> bool {
    ACTIVE_GUARDS.load(SeqCst) > 0
}

pub fn was_active_at_fork() -> bool {
    WAS_ACTIVE_AT_FORK.load(SeqCst)
}

pub fn is_exiting() -> bool {
    EXITING_THREAD.get().is_some()
}

pub fn begin_exit() {
    EXITING_THREAD.get_or_init(|| thread::current().id());
}

/// Fails once the interpreter is exiting. A daemon thread gets `SystemExit`, which ends it
/// silently.
pub fn check_not_exiting() -> PyResult<()> {
    let message = "ncfeed has shut down: the interpreter is exiting";
    match EXITING_THREAD.get() {
        None => Ok(()),
        Some(exiting) if *exiting == thread::current().id() => {
            Err(PyRuntimeError::new_err(message))
        }
        Some(_) => Err(PySystemExit::new_err(message)),
    }
}

/// Marks the engine as active. One is held for as long as any thread may be inside the engine.
pub struct ActivityGuard(());

impl ActivityGuard {
    pub fn new() -> PyResult<Self> {
        ACTIVE_GUARDS.fetch_add(1, SeqCst);
        let guard = Self(());
        if was_active_at_fork() {
            let message = "this process was forked while ncfeed was active, and cannot use it";
            let alternative = "or close all frames and buffers before forking";
            return Err(PyRuntimeError::new_err(format!("{message}: {FORK_HINT}; {alternative}")));
        }
        check_not_exiting().map(|()| guard)
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        ACTIVE_GUARDS.fetch_sub(1, SeqCst);
    }
}

/// A value that only the process that created it may use or drop. A forked child leaks it.
pub struct ProcessLocal<T> {
    value: ManuallyDrop<T>,
    generation: usize,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), generation: FORK_GENERATION.load(SeqCst) }
    }

    /// `None` in a forked child.
    pub fn try_get(&self) -> Option<&T> {
        (self.generation == FORK_GENERATION.load(SeqCst)).then_some(&self.value)
    }

    pub fn get(&self) -> PyResult<&T> {
        let message =
            "this object belongs to the parent process, and cannot be used in a forked child";
        self.try_get().ok_or_else(|| PyRuntimeError::new_err(format!("{message}: {FORK_HINT}")))
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.try_get().is_some() {
            // SAFETY: the value is dropped only here, and is not used afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
