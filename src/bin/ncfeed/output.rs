//! An output file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ncfeed::Series;
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::signals::remove_on_signal;

pub struct Output {
    /// As the caller gave it, for messages.
    path: PathBuf,
    destination: PathBuf,
    /// Beside the destination, and removed unless it is finished, also if a signal ends the command.
    pub file: BufWriter<NamedTempFile>,
}

impl Output {
    pub fn create(path: &Path, inputs: &Series) -> Result<Self, Failure> {
        let destination = destination(path, inputs)?;
        let create = |path: &Path| remove_on_signal(path).and_then(|()| File::create_new(path));
        let folder = destination.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".ncfeed-").make_in(folder, create);
        let file = file.map_err(Failure::writing(path))?;
        // What replaces a private file is private too. Some file systems have no permissions to set.
        drop(
            fs::metadata(&destination)
                .and_then(|old| file.as_file().set_permissions(old.permissions())),
        );
        Ok(Self { path: path.into(), destination, file: BufWriter::new(file) })
    }

    pub fn finish(self) -> Result<(), Failure> {
        let persist = || -> io::Result<()> {
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.destination).map(drop)?)
        };
        persist().map_err(Failure::writing(&self.path))
    }
}

/// Where the finished file is renamed to: through any link, and never onto an input or a device.
fn destination(out: &Path, series: &Series) -> Result<PathBuf, Failure> {
    let failed = Failure::writing(out);
    let Ok(existing) = fs::metadata(out) else { return std::path::absolute(out).map_err(failed) };
    let is_existing = |input| {
        fs::metadata(input).is_ok_and(|i| (i.dev(), i.ino()) == (existing.dev(), existing.ino()))
    };
    let fault = match existing.is_file() {
        _ if series.paths().any(is_existing) => "is one of the inputs",
        false => "is not a regular file",
        true => return out.canonicalize().map_err(failed),
    };
    Err(Failure::Usage(format!("{} {fault}; choose another --out", out.display())))
}
