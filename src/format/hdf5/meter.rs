//! Holds the parsing of an HDF5 file to the limit on a header's size.
//!
//! A small file can point at the same bytes over and over, so its length does not bound the work.

use hdf5_reader::error::Error as ParseError;
use hdf5_reader::storage::{Storage, StorageBuffer};

use super::bytes::{AddressSpace, MetadataBytes};
use super::failure::Failure;
use crate::format::limits::HeaderSize;
use crate::format::refusal::Refusal;

/// Serves a file's metadata by HDF5 address, and counts what the parser reads and keeps.
pub(super) struct Meter {
    pub bytes: MetadataBytes,
    base_address: u64,
    header_size: HeaderSize,
}

impl Meter {
    pub fn new(bytes: MetadataBytes, base_address: u64) -> Self {
        Self { bytes, base_address, header_size: HeaderSize::default() }
    }

    /// Counts memory that is kept for the header.
    pub fn add(&self, bytes: usize) -> Result<(), Failure> {
        self.header_size.add(bytes as u64).map_err(Failure::Damage)
    }

    /// Runs `parse`, which has the whole limit to itself, and turns whatever goes wrong into a refusal.
    pub fn guard<T>(&self, parse: impl FnOnce() -> Result<T, Failure>) -> Result<T, Refusal> {
        self.header_size.reset();
        self.bytes.guard(|| {
            let outcome = parse();
            // The crate may have passed over the read that was refused for the limit.
            self.header_size.check().map_err(Failure::Damage).and(outcome)
        })
    }

    fn space(&self) -> AddressSpace<'_> {
        AddressSpace { bytes: &self.bytes, base_address: self.base_address }
    }
}

impl Storage for Meter {
    fn len(&self) -> u64 {
        self.space().len()
    }

    fn read_range(&self, address: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        // A read that is longer than the file has an error of its own.
        if len as u64 <= self.len() {
            self.header_size.add(len as u64).map_err(ParseError::ResourceLimit)?;
        }
        self.space().read_range(address, len)
    }
}
