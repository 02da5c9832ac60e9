//! What the command writes to stderr: the log, wrong calls and panics.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

use clap::Parser;
use parking_lot::Mutex;

use crate::escape::{escape_controls, is_unsafe_to_print};
use crate::failure::Failure;

pub fn start_log() {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn"))
        .format(|out, record| {
            let level = match record.level() {
                log::Level::Warn => "warning".into(),
                level => level.as_str().to_lowercase(),
            };
            writeln!(out, "{level}: {}", plain_lines(&record.args().to_string()))
        })
        .init();
}

/// A wrong call is quoted, and a shell's glob may have put any file's name in it.
pub fn parse_or_exit<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        let is_plain =
            std::env::args_os().all(|word| !word.to_string_lossy().contains(is_unsafe_to_print));
        if is_plain || !error.use_stderr() {
            error.exit();
        }
        drop(writeln!(io::stderr(), "{}", plain_lines(&error.to_string())));
        std::process::exit(error.exit_code())
    })
}

/// Some parsers panic on a damaged file, which the library turns into an error that names it. So a
/// panic is only logged, unless it gets as far as this.
pub fn without_panics(work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    static LAST: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| {
        log::debug!("{panic}");
        *LAST.lock() = panic.to_string().replacen('\n', " ", 1);
    }));
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Failure::Bug(LAST.lock().clone())))
}

fn plain_lines(text: &str) -> String {
    text.lines().map(escape_controls).collect::<Vec<_>>().join("\n")
}
