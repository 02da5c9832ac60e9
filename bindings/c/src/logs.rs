//! The log: to the caller's callback, or to stderr.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::sync::Once;

use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::args::c_string;
use crate::status::{Status, guard, invalid};

type Callback = unsafe extern "C" fn(*mut c_void, c_int, *const c_char);

/// With the caller's pointer. It stays locked during a call, so none outlasts its replacement.
static CALLBACK: Mutex<Option<(Callback, usize)>> = Mutex::new(None);

struct Forwarder;

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("ncfeed")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (level, message) = (record.level(), record.args().to_string());
        match *CALLBACK.lock() {
            // SAFETY: the caller vouched for the callback and its pointer, on any thread.
            Some((callback, user)) => unsafe {
                callback(user as *mut c_void, level as c_int, c_string(message).as_ptr());
            },
            None => drop(writeln!(std::io::stderr(), "ncfeed: {level}: {message}")),
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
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
        let mut known = LevelFilter::iter().filter(|own| *own <= LevelFilter::Debug);
        let filter = known.find(|own| *own as c_int == level);
        log::set_max_level(
            filter.ok_or_else(|| invalid(format!("there is no log level {level}")))?,
        );
        *CALLBACK.lock() = callback.map(|callback| (callback, user as usize));
        Ok(())
    })
}
