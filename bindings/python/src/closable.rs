//! Objects with threads behind them, which end when they are closed or dropped, or at exit.

use std::sync::mpsc::channel;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::{self, Busy, Local};
use crate::{logs, wait};

/// A read that hangs must hold up neither a drop, which can raise no signal, nor the exit.
const PATIENCE_IN_A_DROP: Duration = Duration::from_secs(1);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);

static OPEN: Mutex<Vec<Weak<dyn Close>>> = Mutex::new(Vec::new());

/// Each call has a clone of the inner `Arc`, so the last to return ends what was closed meanwhile.
type Cell<T> = Local<Mutex<Option<Arc<(T, Busy)>>>>;

trait Close: Send + Sync {
    fn take(&self) -> Option<Arc<dyn Send + Sync>>;
}

impl<T: Send + Sync + 'static> Close for Cell<T> {
    fn take(&self) -> Option<Arc<dyn Send + Sync>> {
        Some(self.own()?.lock().take()?)
    }
}

pub struct Closable<T: Send + Sync + 'static>(Arc<Cell<T>>);

impl<T: Send + Sync + 'static> Closable<T> {
    pub fn new(value: T) -> Result<Self> {
        let cell = Arc::new(Local::new(Mutex::new(Some(Arc::new((value, Busy::new()?))))));
        let mut open = OPEN.lock();
        open.retain(|known| known.strong_count() > 0);
        open.push(Arc::downgrade(&cell) as _);
        Ok(Self(cell))
    }

    /// What reaches the value, for use without the GIL.
    pub fn opener(&self) -> Result<Opener<T>> {
        self.0.get()?;
        Ok(Opener(Arc::clone(&self.0)))
    }

    /// As [`wait::call`].
    pub fn call<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&T) -> ncfeed::Result<R> + Send,
    ) -> Result<R> {
        let opener = self.opener()?;
        wait::call(py, || opener.with(work))
    }

    pub fn is_closed(&self) -> bool {
        self.0.own().is_none_or(|cell| cell.lock().is_none())
    }

    pub fn close(&self, py: Python<'_>) -> Result<()> {
        let end = |value| {
            wait::aside(py, |_| {
                drop(value);
                Ok(())
            })
        };
        self.0.take().map_or(Ok(()), end)
    }
}

impl<T: Send + Sync + 'static> Drop for Closable<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            Python::try_attach(|py| py.detach(|| end_within(PATIENCE_IN_A_DROP, value)));
        }
    }
}

/// Drops `value` on a thread of its own, or on this one where there is none to be had.
fn end_within(patience: Duration, value: impl Send + 'static) {
    let (running, ended) = channel::<()>();
    drop(thread::Builder::new().name("ncfeed-end".into()).spawn(|| drop((value, running))));
    ended.recv_timeout(patience).unwrap_or(());
}

pub struct Opener<T>(Arc<Cell<T>>);

impl<T> Opener<T> {
    pub fn with<R>(&self, work: impl FnOnce(&T) -> ncfeed::Result<R>) -> Result<R> {
        let value = self.0.get()?.lock().clone();
        process::check_not_exiting()?;
        Ok(work(&value.ok_or_else(|| PyValueError::new_err("it has been closed"))?.0)?)
    }
}

/// Stops all threads before libnetcdf and CUDA tear themselves down. Tensors that are left stay
/// valid, and their memory goes with the process.
#[pyfunction]
pub fn shut_down(py: Python<'_>) -> PyResult<()> {
    process::begin_exit();
    if process::was_busy_at_fork() {
        return Ok(());
    }
    let open: Vec<_> = OPEN.lock().iter().filter_map(|known| known.upgrade()?.take()).collect();
    end_within(Duration::ZERO, open);
    let start = Instant::now();
    while process::is_busy() && start.elapsed() < PATIENCE_AT_EXIT {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    logs::hand_over(py)
}
