//! Forks and the interpreter's exit.
//!
//! A forked child has its parent's objects and locks, but none of the threads behind them. It never
//! touches those objects, and it may start afresh only if no lock can have been held at the fork.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, ThreadId};

use pyo3::PyResult;
use pyo3::exceptions::{PyRuntimeError, PySystemExit};

/// How many forks lie behind this process.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
static BUSY: AtomicUsize = AtomicUsize::new(0);
static WAS_BUSY_AT_FORK: AtomicBool = AtomicBool::new(false);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

const MEND: &str = "start processes with the \"spawn\" or \"forkserver\" method and pass them the \
                    series, which pickles; ncfeed reads on threads, so a DataLoader needs no workers";

pub fn watch_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, SeqCst);
        WAS_BUSY_AT_FORK.fetch_or(is_busy(), SeqCst);
    }
    // SAFETY: the handler touches only atomics, and an extension module is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_busy() -> bool {
    BUSY.load(SeqCst) > 0
}

pub fn was_busy_at_fork() -> bool {
    WAS_BUSY_AT_FORK.load(SeqCst)
}

pub fn is_exiting() -> bool {
    EXITING_THREAD.get().is_some()
}

pub fn begin_exit() {
    EXITING_THREAD.get_or_init(|| thread::current().id());
}

/// A daemon thread gets the exception that ends it without a word.
pub fn check_not_exiting() -> PyResult<()> {
    let fault = "ncfeed has shut down: the interpreter is exiting";
    match EXITING_THREAD.get() {
        None => Ok(()),
        Some(exiting) if *exiting == thread::current().id() => Err(PyRuntimeError::new_err(fault)),
        Some(_) => Err(PySystemExit::new_err(fault)),
    }
}

/// Lives for as long as some thread may be inside the engine.
pub struct Busy(());

impl Busy {
    pub fn new() -> PyResult<Self> {
        BUSY.fetch_add(1, SeqCst);
        let busy = Self(());
        if was_busy_at_fork() {
            let fault = "this process was forked while ncfeed was at work, and cannot use it";
            let or = "or close all frames and buffers before forking";
            return Err(PyRuntimeError::new_err(format!("{fault}: {MEND}; {or}")));
        }
        check_not_exiting().map(|()| busy)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}

/// A value that only the process which made it may use or drop.
pub struct Local<T> {
    value: ManuallyDrop<T>,
    generation: usize,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), generation: GENERATION.load(SeqCst) }
    }

    pub fn own(&self) -> Option<&T> {
        (self.generation == GENERATION.load(SeqCst)).then_some(&self.value)
    }

    pub fn get(&self) -> PyResult<&T> {
        let fault = "this belongs to the process that was forked, and cannot be used in its child";
        self.own().ok_or_else(|| PyRuntimeError::new_err(format!("{fault}: {MEND}")))
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.own().is_some() {
            // SAFETY: this is the only drop of it, and nothing uses it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
