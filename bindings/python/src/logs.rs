//! Forwards the engine's log records to Python's `logging`.
//!
//! The threads that log must not take the GIL, so records are queued until a call from Python
//! returns or checks for signals.

use std::collections::VecDeque;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::prelude::*;

/// When the queue is full, the oldest record below warning level is dropped, or else the oldest of
/// all.
const MAX_QUEUED_RECORDS: usize = 4096;

static QUEUE: Mutex<VecDeque<(Level, String)>> = Mutex::new(VecDeque::new());

struct QueueingLogger;

impl Log for QueueingLogger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ncfeed")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let message = record.args().to_string();
            let mut queue = QUEUE.lock();
            if queue.len() == MAX_QUEUED_RECORDS {
                let oldest_minor = queue.iter().position(|(level, _)| *level > Level::Warn);
                queue.remove(oldest_minor.unwrap_or(0));
            }
            queue.push_back((record.level(), message));
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    // A logger is already set only if this module is initialised twice.
    if log::set_logger(&QueueingLogger).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

fn logger(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.import("logging")?.call_method1("getLogger", ("ncfeed",))
}

fn python_level(level: Level) -> u8 {
    match level {
        Level::Error => 40,
        Level::Warn => 30,
        Level::Info => 20,
        Level::Debug | Level::Trace => 10,
    }
}

/// Copies the Python logger's level. Every load logs debug records, so they are formatted only if
/// that level is enabled.
pub fn sync_level(py: Python<'_>) -> PyResult<()> {
    let wants_debug =
        logger(py)?.call_method1("isEnabledFor", (python_level(Level::Debug),))?.is_truthy()?;
    log::set_max_level(if wants_debug { LevelFilter::Debug } else { LevelFilter::Info });
    Ok(())
}

/// Empties the queue into the `ncfeed` logger. The queue is unlocked while a handler runs.
pub fn forward_to_python(py: Python<'_>) -> PyResult<()> {
    let next = || QUEUE.lock().pop_front();
    while let Some((level, message)) = next() {
        logger(py)?.call_method1("log", (python_level(level), "%s", message))?;
    }
    Ok(())
}
