//! Calls into the engine with the GIL released. A call that may wait long responds to Ctrl-C.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::{ActivityGuard, ProcessLocal};
use crate::{lease, logs};

/// The longest that a wait blocks before it checks for signals.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The queue of this thread's idle helper. The helper ends when the queue is dropped.
    static KEPT_HELPER: Cell<Option<ProcessLocal<Sender<Task>>>> = const { Cell::new(None) };
}

/// Runs short `work` with the GIL released, and then forwards the log.
pub fn without_gil<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let activity = ActivityGuard::new()?;
    let result = py.detach(|| {
        let _activity = activity;
        lease::drop_deferred_leases();
        work()
    });
    logs::forward_to_python(py)?;
    result
}

/// Repeats `attempt` until it returns a value, and checks for signals between attempts. Returns
/// `None` if `timeout` passes first.
///
/// `attempt` gets the time for which it may block, and whether this is the last attempt.
pub fn poll<T: Send>(
    py: Python<'_>,
    timeout: Option<Duration>,
    mut attempt: impl FnMut(Duration, bool) -> Result<Option<T>> + Send,
) -> Result<Option<T>> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    loop {
        let remaining = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let last_interval = remaining.filter(|remaining| *remaining <= SIGNAL_CHECK_INTERVAL);
        let result = without_gil(py, || {
            attempt(last_interval.unwrap_or(SIGNAL_CHECK_INTERVAL), last_interval.is_some())
        })?;
        if result.is_some() || last_interval.is_some() {
            return Ok(result);
        }
        py.check_signals()?;
    }
}

/// Like [`poll`], without a timeout.
pub fn poll_until_ready<T: Send>(
    py: Python<'_>,
    mut attempt: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> Result<T> {
    let result = poll(py, None, |interval, _| attempt(interval))?;
    Ok(result.expect("only a timeout ends a wait early"))
}

/// Runs `work` that cannot be interrupted on a new thread, while this thread checks for signals.
/// `work` gets a flag that is set if the caller stops waiting.
pub fn on_helper_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let activity = ActivityGuard::new()?;
    let is_abandoned = Arc::new(AtomicBool::new(false));
    logs::sync_level(py)?;
    let (sender, receiver) = channel();
    let flag = Arc::clone(&is_abandoned);
    let helper = thread::Builder::new().name("ncfeed-call".into()).spawn(move || {
        let _activity = activity;
        drop(sender.send(work(flag)));
    });
    let mut helper = Some(helper.map_err(PyErr::from)?);
    let result = poll_until_ready(py, move |interval| match receiver.recv_timeout(interval) {
        Err(RecvTimeoutError::Timeout) => Ok(None),
        received => {
            // Join, so that a fork right after this call finds the engine inactive.
            drop(helper.take().map(thread::JoinHandle::join));
            received.map_err(|_| PyRuntimeError::new_err("ncfeed panicked; see stderr"))?.map(Some)
        }
    });
    result.inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))
}

/// As [`on_helper_thread`], for calls that may be too short to repay the start of a thread. Each Python
/// thread keeps one helper for them, which ends with it.
pub fn on_kept_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let activity = ActivityGuard::new()?;
    logs::sync_level(py)?;
    // The helper is put back only once it is free. So an abandoned call never delays a later one.
    let kept = KEPT_HELPER.take().filter(|helper| helper.try_get().is_some());
    let helper = kept.map_or_else(start_kept_helper, Ok)?;
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_abandoned);
    let (sender, receiver) = channel();
    let task = move || {
        let outcome = work(flag);
        // A fork right after this call must find the engine inactive.
        drop(activity);
        drop(sender.send(outcome));
    };
    drop(helper.get()?.send(Box::new(task)));
    let waited = poll_until_ready(py, move |interval| match receiver.recv_timeout(interval) {
        Ok(outcome) => Ok(Some(outcome)),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(_) => Err(PyRuntimeError::new_err("ncfeed panicked; see stderr").into()),
    });
    let outcome = waited.inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?;
    KEPT_HELPER.set(Some(helper));
    outcome
}

fn start_kept_helper() -> PyResult<ProcessLocal<Sender<Task>>> {
    let (sender, tasks) = channel::<Task>();
    let serve = move || tasks.into_iter().for_each(|task| task());
    thread::Builder::new().name("ncfeed-call".into()).spawn(serve)?;
    Ok(ProcessLocal::new(sender))
}

/// Converts a timeout. One that is too long for a `Duration` never expires.
pub fn duration(seconds: f64) -> PyResult<Duration> {
    match seconds >= 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(PyValueError::new_err(format!("a timeout cannot be {seconds}"))),
    }
}
