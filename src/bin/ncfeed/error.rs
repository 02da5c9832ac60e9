//! The command's errors, and their exit statuses.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Library(#[from] ncfeed::Error),
    /// One file among several cannot be opened.
    #[error("{0}; --skip-bad-files leaves it out")]
    BadFile(ncfeed::Error),
    #[error("{0}")]
    Usage(String),
    #[error("{}: {name} has no times, so --from and --to cannot choose its steps; use --steps", path.display())]
    NoTimes { path: PathBuf, name: String },
    #[error("{}: {name} cannot be drawn: {reason}", path.display())]
    NotDrawable { path: PathBuf, name: String, reason: String },
    #[error("cannot write to standard output: {0}")]
    Stdout(#[from] io::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Output { path: PathBuf, cause: io::Error },
    #[error("this is a bug in ncfeed, which {0}")]
    Bug(String),
}

impl CommandError {
    /// Returns a function that wraps an IO error from writing to `path`.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Output { path: path.into(), cause }
    }

    /// 2 for a usage error, 1 for anything else.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::Library(ncfeed::Error::InvalidArgument(_)) => 2.into(),
            _ => 1.into(),
        }
    }
}
