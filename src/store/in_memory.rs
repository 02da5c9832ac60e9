//! A file whose bytes are in memory, and belong to no store.

use std::io;

use super::handle::{CacheTag, FileHandle, FileVersion, Purpose};

pub(crate) struct InMemoryFile(pub Vec<u8>);

impl FileHandle for InMemoryFile {
    fn cache_tag(&self) -> CacheTag {
        let version = FileVersion {
            inode: 0,
            created_nanos: None,
            len: self.0.len() as u64,
            modified_seconds: 0,
            modified_nanos: 0,
        };
        CacheTag { version, status_changed_nanos: 0 }
    }

    fn stat(&self) -> io::Result<FileVersion> {
        Ok(self.version())
    }

    fn read_at(&self, offset: u64, out: &mut [u8], _: Purpose<'_>) -> io::Result<()> {
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn prepare_library_read(&self, _: Purpose<'_>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn max_gap(&self) -> u64 {
        0
    }

    fn has_writer(&self) -> bool {
        false
    }
}
