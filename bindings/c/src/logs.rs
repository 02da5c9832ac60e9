//! Sends the log to the caller's callback, or to stderr.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::sync::Once;

use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::args::c_string;
use crate::status::{Status, guard, invalid_argument};

type Callback = unsafe extern "C" fn(*mut c_void, c_int, *const c_char);

#[derive(Clone, Copy)]
struct LogSink {
    callback: Callback,
    /// The address of the caller's `user` pointer.
    user: usize,
}

/// Locked during each callback, so that no callback is still running once it has been replaced.
static SINK: Mutex<Option<LogSink>> = Mutex::new(None);

struct Forwarder;

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ncfeed")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let level = record.level();
        let message = record.args().to_string();
        match *SINK.lock() {
            // SAFETY: the header requires the callback and its pointer to be usable on any thread.
            Some(LogSink { callback, user }) => unsafe {
                callback(user as *mut c_void, level as c_int, c_string(message).as_ptr());
            },
            None => drop(writeln!(std::io::stderr(), "ncfeed: {level}: {message}")),
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        if log::set_logger(&Forwarder).is_ok() {
            log::set_max_level(LevelFilter::Warn);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_set_log(
    level: c_int,
    callback: Option<Callback>,
    user: *mut c_void,
) -> Status {
    guard(|| {
        let mut filters = LevelFilter::iter().filter(|filter| *filter <= LevelFilter::Debug);
        let filter = filters.find(|filter| *filter as c_int == level);
        log::set_max_level(
            filter.ok_or_else(|| invalid_argument(format!("there is no log level {level}")))?,
        );
        *SINK.lock() = callback.map(|callback| LogSink { callback, user: user as usize });
        Ok(())
    })
}
