//! Hands the engine's log to `logging`.
//!
//! Records wait here until a call returns or looks up from a wait, because the threads that write
//! them must not take the GIL.

use std::collections::VecDeque;

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::prelude::*;

/// Beyond so many, the least severe of the oldest is dropped.
const MOST_WAITING: usize = 4096;

static WAITING: Mutex<VecDeque<(Level, String)>> = Mutex::new(VecDeque::new());

struct Collector;

impl Log for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ncfeed")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let (message, mut waiting) = (record.args().to_string(), WAITING.lock());
            if waiting.len() == MOST_WAITING {
                let chatter = waiting.iter().position(|(level, _)| *level > Level::Warn);
                waiting.remove(chatter.unwrap_or(0));
            }
            waiting.push_back((record.level(), message));
        }
    }

    fn flush(&self) {}
}

pub fn collect() {
    // It is set already only where this module is initialised twice.
    if log::set_logger(&Collector).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

fn logger(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.import("logging")?.call_method1("getLogger", ("ncfeed",))
}

fn number(level: Level) -> u8 {
    match level {
        Level::Error => 40,
        Level::Warn => 30,
        Level::Info => 20,
        Level::Debug | Level::Trace => 10,
    }
}

/// Debugging records come for every load, so they are made only if they are wanted.
pub fn follow_level(py: Python<'_>) -> PyResult<()> {
    let wanted = logger(py)?.call_method1("isEnabledFor", (number(Level::Debug),))?.is_truthy()?;
    log::set_max_level(if wanted { LevelFilter::Debug } else { LevelFilter::Info });
    Ok(())
}

pub fn hand_over(py: Python<'_>) -> PyResult<()> {
    let next = || WAITING.lock().pop_front();
    while let Some((level, message)) = next() {
        logger(py)?.call_method1("log", (number(level), "%s", message))?;
    }
    Ok(())
}
