//! The parser of an HDF5 file's groups and object headers, held to the limit on a header's size.
//!
//! A small file can point at the same bytes over and over, so its length does not bound the work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hdf5_reader::Hdf5File;
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::storage::{Storage, StorageBuffer};

use super::bytes::MetadataBytes;
use super::failure::Failure;
use crate::Error;
use crate::format::limits::HeaderSize;
use crate::format::refusal::Refusal;
use crate::layout::Variable;

/// The longest superblock. A shorter file that fails to parse was cut short.
const MAX_SUPERBLOCK_BYTES: u64 = 100;

/// An HDF5 file whose length has been checked, with the object headers that have been parsed so far.
pub(in crate::format) struct Parser {
    file: Hdf5File,
    pub(super) meter: Arc<Meter>,
}

/// Counts what the parser reads and keeps.
pub(super) struct Meter {
    pub bytes: MetadataBytes,
    header_size: HeaderSize,
    is_paused: AtomicBool,
}

impl Parser {
    pub fn open(bytes: MetadataBytes) -> Result<Self, Refusal> {
        let meter =
            Arc::new(Meter { bytes, header_size: HeaderSize::default(), is_paused: false.into() });
        let len = meter.len();
        let truncated = |expected| {
            Failure::from(Error::Truncated {
                path: meter.bytes.path.clone(),
                expected,
                actual: len,
            })
        };
        let file = meter.guard(|| {
            let file = match Hdf5File::from_storage(meter.clone()) {
                Err(_) if len < MAX_SUPERBLOCK_BYTES => {
                    return Err(truncated(MAX_SUPERBLOCK_BYTES));
                }
                opened => opened?,
            };
            match file.superblock().eof_address {
                end if end > len => Err(truncated(end)),
                _ => Ok(file),
            }
        })?;
        Ok(Self { file, meter })
    }

    /// The name of the dataset that holds a variable which libnetcdf has described.
    pub fn dataset_of(&self, variable: &Variable) -> Option<String> {
        let exists = |name: &String| self.look_up(|file| Ok(file.dataset(name).map(drop)?)).is_ok();
        variable.dataset_names().into_iter().find(exists)
    }

    /// Runs `parse`, whose reads count towards the header's size.
    pub(super) fn parse<T>(
        &self,
        parse: impl FnOnce(&Hdf5File) -> Result<T, Failure>,
    ) -> Result<T, Refusal> {
        self.meter.guard(|| parse(&self.file))
    }

    /// Runs `find` on parts of the header that have been counted already.
    pub(super) fn look_up<T>(
        &self,
        find: impl FnOnce(&Hdf5File) -> Result<T, Failure>,
    ) -> Result<T, Refusal> {
        self.meter.is_paused.store(true, Ordering::Relaxed);
        let outcome = self.parse(find);
        self.meter.is_paused.store(false, Ordering::Relaxed);
        outcome
    }
}

impl Meter {
    /// Counts memory that is kept for the header.
    pub fn add(&self, bytes: usize) -> Result<(), Failure> {
        self.header_size.add(bytes as u64).map_err(Failure::Damage)
    }

    fn guard<T>(&self, parse: impl FnOnce() -> Result<T, Failure>) -> Result<T, Refusal> {
        self.bytes.guard(|| {
            let outcome = parse();
            // The crate may have passed over the read that was refused for the limit.
            match self.header_size.check() {
                Ok(()) => outcome,
                Err(fault) => Err(Failure::Damage(fault)),
            }
        })
    }
}

impl Storage for Meter {
    fn len(&self) -> u64 {
        self.bytes.len()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        // A read that is longer than the file has an error of its own.
        if !self.is_paused.load(Ordering::Relaxed) && len as u64 <= self.len() {
            self.header_size.add(len as u64).map_err(ParseError::ResourceLimit)?;
        }
        self.bytes.read_range(offset, len)
    }
}
