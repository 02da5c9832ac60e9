//! An open local file, and its version.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::writer;
use crate::store::handle::{CacheTag, FileHandle, FileVersion, Purpose};

/// One page of the page cache.
pub(super) const MAX_GAP: u64 = 4096;

pub(super) fn open_for_reading(path: &Path) -> io::Result<File> {
    // Without the flag, opening a named pipe would wait for a writer.
    match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        // A program such as a file server holds a lease. The system asks for it back, and takes it
        // after `lease-break-time`, so this wait ends.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock && path.is_file() => {
            File::open(path)
        }
        outcome => outcome,
    }
}

pub(super) fn not_a_regular_file() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")
}

pub(super) struct LocalFile {
    file: File,
    tag: CacheTag,
}

impl LocalFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_for_reading(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(not_a_regular_file());
        }
        Ok(Self { file, tag: metadata.into() })
    }
}

impl FileHandle for LocalFile {
    fn cache_tag(&self) -> CacheTag {
        self.tag
    }

    fn stat(&self) -> io::Result<FileVersion> {
        self.file.metadata().map(Into::into)
    }

    fn read_at(&self, offset: u64, out: &mut [u8], _: Purpose<'_>) -> io::Result<()> {
        self.file.read_exact_at(out, offset)
    }

    fn prepare_library_read(&self, _: Purpose<'_>) -> io::Result<()> {
        Ok(())
    }

    fn max_gap(&self) -> u64 {
        MAX_GAP
    }

    fn has_writer(&self) -> bool {
        writer::has_writer(&self.file)
    }
}

impl From<Metadata> for FileVersion {
    fn from(metadata: Metadata) -> Self {
        let created_nanos =
            metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            inode: metadata.ino(),
            created_nanos: created_nanos.map(|since_epoch| since_epoch.as_nanos() as i128),
            len: metadata.len(),
            modified_seconds: metadata.mtime(),
            modified_nanos: metadata.mtime_nsec(),
        }
    }
}

impl From<Metadata> for CacheTag {
    fn from(metadata: Metadata) -> Self {
        let status_changed_nanos =
            i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Self { version: metadata.into(), status_changed_nanos }
    }
}
