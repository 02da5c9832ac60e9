//! Serves a file's metadata to the `hdf5-reader` crate, and watches the reads that the crate makes.
//!
//! The crate passes over some failed reads, so the first failure is kept here and has the last word.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use hdf5_reader::error::Error as ParseError;
use hdf5_reader::storage::{Storage, StorageBuffer};

use super::failure::Failure;
use crate::Error;
use crate::error::catch_panic;
use crate::format::refusal::Refusal;
use crate::store::{FileHandle, MetadataPages, RangeReader, SharedBytes};

pub(in crate::format) struct MetadataBytes {
    pub path: PathBuf,
    handle: Arc<dyn FileHandle>,
    pages: Arc<MetadataPages>,
    failed_read: OnceLock<Arc<io::Error>>,
}

impl MetadataBytes {
    pub fn new(path: &Path, handle: &Arc<dyn FileHandle>, pages: &Arc<MetadataPages>) -> Self {
        Self {
            path: path.into(),
            handle: Arc::clone(handle),
            pages: Arc::clone(pages),
            failed_read: OnceLock::new(),
        }
    }

    /// The same bytes, for another parse.
    pub(super) fn duplicate(&self) -> Self {
        Self::new(&self.path, &self.handle, &self.pages)
    }

    /// Runs `parse`, which reads these bytes, and turns whatever goes wrong into a refusal.
    pub(super) fn guard<T>(
        &self,
        parse: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Refusal> {
        let outcome = catch_panic("the HDF5 parser", || Ok(parse()));
        if let Some(cause) = self.failed_read.get() {
            return Err(Error::io(&self.path, Arc::clone(cause)).into());
        }
        let parsed = outcome.unwrap_or_else(|panic| Err(Failure::of_panic(&panic)));
        parsed.map_err(|failure| failure.into_refusal(&self.path))
    }

    fn note_failure(&self, cause: io::Error) -> ParseError {
        ParseError::Other(self.failed_read.get_or_init(|| Arc::new(cause)).to_string())
    }
}

impl Storage for MetadataBytes {
    fn len(&self) -> u64 {
        self.handle.version().len
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        let needed = len as u64;
        let end = offset.checked_add(needed).ok_or(ParseError::OffsetOutOfBounds(offset))?;
        if end > self.len() {
            let available = self.len().saturating_sub(offset);
            return Err(ParseError::UnexpectedEof { offset, needed, available });
        }
        let read = self.pages.read(&self.handle, offset..end);
        let SharedBytes { buffer, range } = read.map_err(|cause| self.note_failure(cause))?;
        StorageBuffer::from_shared(buffer, range.start, len)
    }
}

/// The same bytes by HDF5 address, which counts from the end of any user block.
pub(super) struct AddressSpace<'a> {
    pub bytes: &'a MetadataBytes,
    pub base_address: u64,
}

impl AddressSpace<'_> {
    pub fn file_offset(&self, address: u64) -> u64 {
        address.saturating_add(self.base_address)
    }

    /// Has `reader` read all these ranges of addresses at once, before they are parsed one by one.
    pub fn prefetch(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
        reader: &dyn RangeReader,
    ) -> Result<(), ParseError> {
        let MetadataBytes { pages, handle, .. } = self.bytes;
        let in_file =
            ranges.map(|range| self.file_offset(range.start)..self.file_offset(range.end));
        pages.prefetch(handle, in_file, reader).map_err(|cause| self.bytes.note_failure(cause))
    }
}

impl Storage for AddressSpace<'_> {
    fn len(&self) -> u64 {
        self.bytes.len().saturating_sub(self.base_address)
    }

    fn read_range(&self, address: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        self.bytes.read_range(self.file_offset(address), len)
    }
}
