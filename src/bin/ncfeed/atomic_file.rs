//! An output file that is written to a temporary file, and renamed into place once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ncfeed::Series;
use tempfile::NamedTempFile;

use crate::error::CommandError;
use crate::signals::remove_on_signal;

pub struct AtomicFile {
    /// The path as the user gave it, for messages.
    pub path: PathBuf,
    destination: PathBuf,
    /// The temporary file, in the destination's folder. It is removed unless [`Self::finish`]
    /// succeeds, even if a signal ends the command.
    pub file: BufWriter<NamedTempFile>,
}

impl AtomicFile {
    pub fn create(path: &Path, inputs: &Series) -> Result<Self, CommandError> {
        let destination = destination(path, inputs)?;
        let create = |path: &Path| remove_on_signal(path).and_then(|()| File::create_new(path));
        let folder = destination.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".ncfeed-").make_in(folder, create);
        let file = file.map_err(CommandError::writing(path))?;
        // Keep the permissions of the file that is replaced. Errors are ignored, since some file
        // systems have no permissions.
        drop(
            fs::metadata(&destination)
                .and_then(|old| file.as_file().set_permissions(old.permissions())),
        );
        Ok(Self { path: path.into(), destination, file: BufWriter::new(file) })
    }

    /// Finishes the file once `write` has written it, given the path of the temporary file.
    pub fn write_by_path(
        self,
        write: impl FnOnce(&Path) -> Result<(), CommandError>,
    ) -> Result<(), CommandError> {
        let temporary = self.file.get_ref().path();
        match write(temporary) {
            Err(CommandError::Library(ncfeed::Error::Io { path, cause, .. }))
                if path == temporary =>
            {
                skip_exit_handlers();
                Err(CommandError::Output { path: self.path, cause: io::Error::other(cause) })
            }
            outcome => outcome.and_then(|()| self.finish()),
        }
    }

    pub fn finish(self) -> Result<(), CommandError> {
        let persist = || -> io::Result<()> {
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.destination).map(drop)?)
        };
        persist().map_err(CommandError::writing(&self.path))
    }
}

/// Makes the command end with status 1 before libhdf5's exit handler runs. That handler crashes on a file
/// that could not be flushed.
fn skip_exit_handlers() {
    extern "C" fn exit_now() {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(1) }
    }
    // SAFETY: the handler lives for ever. Handlers run in reverse order, so this one runs first.
    unsafe { libc::atexit(exit_now) };
}

/// The one of `extensions` that `out` ends in. This guards against a mistyped `--out` that would overwrite
/// some other file.
pub fn checked_extension(
    out: &Path,
    extensions: &[&'static str],
) -> Result<&'static str, CommandError> {
    refuse_url(out)?;
    let name = out.as_os_str().as_encoded_bytes().to_ascii_lowercase();
    extensions.iter().copied().find(|extension| name.ends_with(extension.as_bytes())).ok_or_else(
        || {
            CommandError::Usage(format!(
                "{} must end in {}",
                out.display(),
                extensions.join(" or ")
            ))
        },
    )
}

/// Call this before any message shows `out`, since a URL may hold a secret.
pub fn refuse_url(out: &Path) -> Result<(), CommandError> {
    match out.to_string_lossy().split_once("://") {
        Some((scheme, _)) if !scheme.contains('/') => {
            Err(CommandError::Usage("--out takes the path of a local file, and no URL".into()))
        }
        _ => Ok(()),
    }
}

/// Resolves the path that the finished file is renamed to. Follows links, and refuses an input file
/// or anything but a regular file.
fn destination(out: &Path, series: &Series) -> Result<PathBuf, CommandError> {
    let write_error = CommandError::writing(out);
    let Ok(existing) = fs::metadata(out) else {
        return std::path::absolute(out).map_err(write_error);
    };
    let is_same_file = |input| {
        fs::metadata(input).is_ok_and(|metadata| {
            (metadata.dev(), metadata.ino()) == (existing.dev(), existing.ino())
        })
    };
    let reason = match existing.is_file() {
        _ if series.paths().any(is_same_file) => "is one of the inputs",
        false => "is not a regular file",
        true => return out.canonicalize().map_err(write_error),
    };
    Err(CommandError::Usage(format!("{} {reason}; choose another --out", out.display())))
}
