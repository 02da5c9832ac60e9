//! Wraps engine objects that own background threads. The threads stop when the object is closed or
//! dropped, or when the interpreter exits.

use std::sync::mpsc::channel;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::{self, ActivityGuard, ProcessLocal};
use crate::{logs, wait};

/// How long a drop and the interpreter's exit wait for threads to stop. A read that hangs must not
/// block either for ever, and a drop cannot be interrupted by Ctrl-C.
const DROP_TIMEOUT: Duration = Duration::from_secs(1);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Every object that may still be open, for [`shut_down`] to close.
static OPEN_OBJECTS: Mutex<Vec<Weak<dyn Close>>> = Mutex::new(Vec::new());

/// `None` once the object is closed. Each call in progress holds a clone of the inner `Arc`, so an
/// object that is closed during a call is dropped when the last call returns.
type SharedCell<T> = ProcessLocal<Mutex<Option<Arc<OpenObject<T>>>>>;

struct OpenObject<T> {
    value: T,
    /// Last, so that the engine counts as active until `value` has stopped its threads.
    _activity: ActivityGuard,
}

trait Close: Send + Sync {
    /// Marks the object as closed, and returns it for the caller to drop.
    fn take(&self) -> Option<Arc<dyn Send + Sync>>;
}

impl<T: Send + Sync + 'static> Close for SharedCell<T> {
    fn take(&self) -> Option<Arc<dyn Send + Sync>> {
        Some(self.try_get()?.lock().take()?)
    }
}

/// An engine object that any thread may close at any time.
pub struct Closable<T: Send + Sync + 'static>(Arc<SharedCell<T>>);

impl<T: Send + Sync + 'static> Closable<T> {
    pub fn new(value: T) -> Result<Self> {
        let object = OpenObject { value, _activity: ActivityGuard::new()? };
        let cell = Arc::new(ProcessLocal::new(Mutex::new(Some(Arc::new(object)))));
        let mut open = OPEN_OBJECTS.lock();
        open.retain(|object| object.strong_count() > 0);
        open.push(Arc::downgrade(&cell) as _);
        Ok(Self(cell))
    }

    /// A reference to the object, for use without the GIL.
    pub fn shared_ref(&self) -> Result<SharedRef<T>> {
        self.0.get()?;
        Ok(SharedRef(Arc::clone(&self.0)))
    }

    /// Runs `work` on the object, through [`wait::without_gil`].
    pub fn call<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&T) -> ncfeed::Result<R> + Send,
    ) -> Result<R> {
        let shared_ref = self.shared_ref()?;
        wait::without_gil(py, || shared_ref.with(work))
    }

    pub fn is_closed(&self) -> bool {
        self.0.try_get().is_none_or(|cell| cell.lock().is_none())
    }

    pub fn close(&self, py: Python<'_>) -> Result<()> {
        let drop_value = |value| {
            wait::on_helper_thread(py, |_| {
                drop(value);
                Ok(())
            })
        };
        self.0.take().map_or(Ok(()), drop_value)
    }
}

impl<T: Send + Sync + 'static> Drop for Closable<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            Python::try_attach(|py| py.detach(|| drop_in_background(DROP_TIMEOUT, value)));
        }
    }
}

/// Drops `value` on a new thread, and waits for that for up to `timeout`. If no thread can be
/// started, drops it on this one.
fn drop_in_background(timeout: Duration, value: impl Send + 'static) {
    let (sender, receiver) = channel::<()>();
    // Dropping the sender after the value wakes the receiver.
    drop(thread::Builder::new().name("ncfeed-end".into()).spawn(|| drop((value, sender))));
    receiver.recv_timeout(timeout).unwrap_or(());
}

/// A reference to a [`Closable`] that does not keep it open.
pub struct SharedRef<T>(Arc<SharedCell<T>>);

impl<T> SharedRef<T> {
    pub fn with<R>(&self, work: impl FnOnce(&T) -> ncfeed::Result<R>) -> Result<R> {
        let object = self.0.get()?.lock().clone();
        process::check_not_exiting()?;
        let object = object.ok_or_else(|| PyValueError::new_err("the object has been closed"))?;
        Ok(work(&object.value)?)
    }
}

/// The `atexit` handler. Stops all threads before libnetcdf and CUDA shut down. Remaining tensors
/// stay valid, and their memory is freed with the process.
#[pyfunction]
pub fn shut_down(py: Python<'_>) -> PyResult<()> {
    process::begin_exit();
    if process::was_active_at_fork() {
        return Ok(());
    }
    let open: Vec<_> =
        OPEN_OBJECTS.lock().iter().filter_map(|object| object.upgrade()?.take()).collect();
    drop_in_background(Duration::ZERO, open);
    let start = Instant::now();
    while process::is_active() && start.elapsed() < EXIT_TIMEOUT {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    logs::forward_to_python(py)
}
