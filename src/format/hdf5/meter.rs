//! Holds the parser's reads to the limit on a header's size.
//!
//! A small file can point at the same bytes over and over, so its length is no bound.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hdf5_reader::BlockCacheStorage;
use hdf5_reader::storage::{Storage, StorageBuffer};

use super::{Failure, ParseError};
use crate::format::limits::HeaderSize;

#[derive(Default)]
pub(super) struct Meter {
    size: HeaderSize,
    is_paused: AtomicBool,
}

impl Meter {
    /// Counts memory that is kept for the header.
    pub fn add(&self, bytes: usize) -> Result<(), Failure> {
        self.size.add(bytes as u64).map_err(Failure::Damage)
    }

    /// The parser passes over some failed reads, so this has the last word.
    pub fn check(&self) -> Result<(), String> {
        self.size.check()
    }

    /// For chunk indexes, which are no part of the header, and are read again and again.
    pub fn pause<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_paused.store(true, Ordering::Relaxed);
        let result = work();
        self.is_paused.store(false, Ordering::Relaxed);
        result
    }
}

pub(super) struct Metered(pub BlockCacheStorage, pub Arc<Meter>);

impl Storage for Metered {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        let Self(storage, meter) = self;
        // What lies beyond the file has an error of its own.
        if !meter.is_paused.load(Ordering::Relaxed) && len as u64 <= storage.len() {
            meter.size.add(len as u64).map_err(ParseError::ResourceLimit)?;
        }
        storage.read_range(offset, len)
    }
}
