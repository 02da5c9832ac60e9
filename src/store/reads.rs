//! Ways to read through a [`FileHandle`].

use std::io;

use super::handle::{FileHandle, Purpose};

/// Reads metadata from an offset onwards.
pub(crate) struct SequentialReader<'a> {
    pub handle: &'a dyn FileHandle,
    pub offset: u64,
}

impl io::Read for SequentialReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let left = self.handle.version().len.saturating_sub(self.offset);
        let len = out.len().min(left as usize);
        self.handle.read_at(self.offset, &mut out[..len], Purpose::Metadata)?;
        self.offset += len as u64;
        Ok(len)
    }
}
