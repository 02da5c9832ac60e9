//! The two kinds of file that the library writes to the file system.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::TempPath;

use crate::store::handle::{FileHandle, FileVersion, Purpose};

const COPY_BYTES: u64 = 16 << 20;

/// Writes a temporary file beside `path`, and renames it. If `path` is a link, its target is replaced.
pub(in crate::store) fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A pipe or a device must not be replaced.
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, bytes);
    }
    let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = destination.parent().unwrap_or(Path::new("/"));
    let create = |path: &Path| File::create_new(path);
    let mut file = tempfile::Builder::new().prefix(".ncfeed-").make_in(folder, create)?;
    if let Ok(replaced) = fs::metadata(&destination) {
        // Some file systems have no permissions.
        drop(file.as_file().set_permissions(replaced.permissions()));
    }
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(destination).map(drop)?)
}

/// A temporary copy of a remote file, for libnetcdf, which takes a file by its path. It is removed when
/// it is dropped.
pub(crate) struct LocalCopy {
    pub path: TempPath,
    pub version: FileVersion,
}

impl LocalCopy {
    pub fn of(remote: &dyn FileHandle) -> io::Result<Self> {
        let mut file = tempfile::Builder::new().prefix("ncfeed-").tempfile()?;
        let len = remote.version().len;
        let mut buffer = vec![0; len.min(COPY_BYTES) as usize];
        for offset in (0..len).step_by(COPY_BYTES as usize) {
            let bytes = &mut buffer[..(len - offset).min(COPY_BYTES) as usize];
            remote.read_at(offset, bytes, Purpose::Metadata)?;
            file.write_all(bytes)?;
        }
        let version = file.as_file().metadata()?.into();
        Ok(Self { path: file.into_temp_path(), version })
    }
}
