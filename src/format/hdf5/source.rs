//! The bytes that HDF5's structures are parsed from, and the checks that prove one of them damaged.

use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::io::Cursor;
use hdf5_reader::storage::{Storage, StorageBuffer};

use super::failure::Failure;

pub(super) const CHECKSUM_BYTES: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    /// By HDF5 address.
    pub storage: &'a dyn Storage,
    /// The bytes of an address and of a length in this file.
    pub offset_size: u8,
    pub length_size: u8,
}

impl Source<'_> {
    pub fn read(&self, address: u64, len: u64) -> Result<StorageBuffer, Failure> {
        Ok(self.storage.read_range(address, len as usize)?)
    }

    /// Reads a structure that must start with `signature`.
    pub fn read_signed(
        &self,
        address: u64,
        len: u64,
        signature: &[u8],
    ) -> Result<StorageBuffer, Failure> {
        let bytes = self.read(address, len)?;
        if !bytes.starts_with(signature) {
            let name = signature[..4].escape_ascii();
            return Err(Failure::Damage(format!("address {address} lacks the signature {name}")));
        }
        Ok(bytes)
    }

    pub fn is_defined(&self, address: u64) -> bool {
        !Cursor::is_undefined_offset(address, self.offset_size)
    }
}

/// The bytes of a structure that ends with its checksum, without the checksum.
pub(super) fn verified(bytes: &[u8]) -> Result<&[u8], Failure> {
    let Some((contents, stored)) = bytes.split_last_chunk::<CHECKSUM_BYTES>() else {
        return Err(Failure::Damage("a structure is too short for its checksum".into()));
    };
    verify(contents, u32::from_le_bytes(*stored)).map(|()| contents)
}

pub(super) fn verify(contents: &[u8], expected: u32) -> Result<(), Failure> {
    match jenkins_lookup3(contents) {
        actual if actual == expected => Ok(()),
        actual => Err(ParseError::ChecksumMismatch { expected, actual }.into()),
    }
}
