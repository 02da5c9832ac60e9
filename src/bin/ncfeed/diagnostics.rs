//! What the command writes to stderr: the log, usage errors and panics.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

use clap::Parser;
use parking_lot::Mutex;

use crate::error::CommandError;
use crate::escape::{escape_controls, is_unsafe_to_print};

pub fn init_log() {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn"))
        .format(|out, record| {
            let level = match record.level() {
                log::Level::Warn => "warning".into(),
                level => level.as_str().to_lowercase(),
            };
            writeln!(out, "{level}: {}", escape_each_line(&record.args().to_string()))
        })
        .init();
}

/// Parses the arguments. A usage error quotes them, and a shell glob may have put any file name
/// among them, so control characters are escaped.
pub fn parse_or_exit<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        let is_safe_to_print = std::env::args_os()
            .all(|argument| !argument.to_string_lossy().contains(is_unsafe_to_print));
        if is_safe_to_print || !error.use_stderr() {
            error.exit();
        }
        drop(writeln!(io::stderr(), "{}", escape_each_line(&error.to_string())));
        std::process::exit(error.exit_code())
    })
}

/// Runs `work`, and turns a panic into an error.
///
/// Some parsers panic on a damaged file, and the library catches that and returns an error that
/// names the file. So the hook only logs a panic, which is reported only if it unwinds to here.
pub fn catch_panics(work: impl FnOnce() -> Result<(), CommandError>) -> Result<(), CommandError> {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| {
        log::debug!("{panic}");
        *LAST_PANIC.lock() = panic.to_string().replacen('\n', " ", 1);
    }));
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(CommandError::Bug(LAST_PANIC.lock().clone())))
}

fn escape_each_line(text: &str) -> String {
    text.lines().map(escape_controls).collect::<Vec<_>>().join("\n")
}
