//! The three ways into the engine. Each releases the GIL, and the long ones answer Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::Busy;
use crate::{lease, logs};

/// How long a wait goes on before it looks for signals.
const SLICE: Duration = Duration::from_millis(50);

/// For work that is short.
pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let busy = Busy::new()?;
    let outcome = py.detach(|| {
        let _busy = busy;
        lease::end_postponed();
        work()
    });
    logs::hand_over(py)?;
    outcome
}

/// For work that can wait for a given time, and is told whether that is the last. `None` if
/// `timeout` passes first.
pub fn poll<T: Send>(
    py: Python<'_>,
    timeout: Option<Duration>,
    mut attempt: impl FnMut(Duration, bool) -> Result<Option<T>> + Send,
) -> Result<Option<T>> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    loop {
        let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let last = left.filter(|left| *left <= SLICE);
        let outcome = call(py, || attempt(last.unwrap_or(SLICE), last.is_some()))?;
        if outcome.is_some() || last.is_some() {
            return Ok(outcome);
        }
        py.check_signals()?;
    }
}

/// As [`poll`], for as long as it takes.
pub fn until<T: Send>(
    py: Python<'_>,
    mut attempt: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> Result<T> {
    let outcome = poll(py, None, |slice, _| attempt(slice))?;
    Ok(outcome.expect("only a timeout ends a wait early"))
}

/// For work that cannot look up. It gets a thread, and a flag that is set if the caller gives up.
pub fn aside<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (busy, is_abandoned) = (Busy::new()?, Arc::new(AtomicBool::new(false)));
    logs::follow_level(py)?;
    let ((reply, answer), flag) = (channel(), Arc::clone(&is_abandoned));
    let helper = thread::Builder::new().name("ncfeed-call".into()).spawn(move || {
        let _busy = busy;
        drop(reply.send(work(flag)));
    });
    let mut helper = Some(helper.map_err(PyErr::from)?);
    let outcome = until(py, move |slice| match answer.recv_timeout(slice) {
        Err(RecvTimeoutError::Timeout) => Ok(None),
        answer => {
            // So that a fork right after this finds nothing busy.
            drop(helper.take().map(thread::JoinHandle::join));
            answer.map_err(|_| PyRuntimeError::new_err("ncfeed panicked; see stderr"))?.map(Some)
        }
    });
    outcome.inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))
}

/// What is too long to count is forever.
pub fn duration(seconds: f64) -> PyResult<Duration> {
    match seconds >= 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(PyValueError::new_err(format!("a timeout cannot be {seconds}"))),
    }
}
