//! Ways to read metadata through a [`FileHandle`].

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::handle::{Advice, FileHandle, Purpose};
use crate::util::bytes::grow;
use crate::{Error, Result};

/// Reads many ranges of metadata at once, such as the nodes of one level of a B-tree.
pub(crate) trait RangeReader {
    /// The bytes of each range, or the first failure.
    fn read_ranges(
        &self,
        handle: &Arc<dyn FileHandle>,
        ranges: &[Range<u64>],
    ) -> io::Result<Vec<Vec<u8>>>;
}

/// Reads one range after another on the calling thread, unless the store can fetch them all at once.
pub(crate) struct SerialReader;

impl RangeReader for SerialReader {
    fn read_ranges(
        &self,
        handle: &Arc<dyn FileHandle>,
        ranges: &[Range<u64>],
    ) -> io::Result<Vec<Vec<u8>>> {
        read_prefetched(&**handle, ranges).unwrap_or_else(|| read_each(&**handle, ranges))
    }
}

/// The bytes of each range, or `None` if the store does not fetch ranges ahead of their reads.
pub(crate) fn read_prefetched(
    handle: &dyn FileHandle,
    ranges: &[Range<u64>],
) -> Option<io::Result<Vec<Vec<u8>>>> {
    let advice = Advice::WillRead { ranges: &mut ranges.iter().cloned(), share: None };
    handle.advise(advice).map(|prefetching| read_each(&*prefetching, ranges))
}

fn read_each(handle: &dyn FileHandle, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
    ranges.iter().map(|range| read_metadata(handle, range)).collect()
}

pub(crate) fn read_metadata(handle: &dyn FileHandle, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    handle.read_at(range.start, &mut bytes, Purpose::Metadata)?;
    Ok(bytes)
}

/// All bytes of a file. `path` is for messages.
pub(crate) fn read_whole(path: &Path, handle: &dyn FileHandle) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let out = grow(&mut bytes, handle.version().len as usize)?;
    handle.read_at(0, out, Purpose::Metadata).map_err(|cause| Error::io(path, cause))?;
    Ok(bytes)
}

/// An [`io::Read`] over a file's metadata, from `offset` onwards.
pub(crate) struct FileCursor<'a> {
    pub handle: &'a dyn FileHandle,
    pub offset: u64,
}

impl io::Read for FileCursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes_left = self.handle.version().len.saturating_sub(self.offset);
        let len = out.len().min(bytes_left as usize);
        self.handle.read_at(self.offset, &mut out[..len], Purpose::Metadata)?;
        self.offset += len as u64;
        Ok(len)
    }
}
