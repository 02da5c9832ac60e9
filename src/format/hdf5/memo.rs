//! Saves parsing what an earlier file held byte for byte.
//!
//! The files of an archive are written by one program, so most of their metadata is the same, and
//! in the same place. A parse depends on nothing but the bytes that it reads: where those are equal,
//! so is its result, and their checksums hold too.

use foldhash::HashMap;
use hdf5_reader::error::Error as ParseError;
use hdf5_reader::storage::{Storage, StorageBuffer};
use parking_lot::Mutex;

/// Enough for several kinds of file with hundreds of variables each. A larger file raises the limit.
const USUAL_MAX_ENTRIES: usize = 2048;

pub(super) struct Memo<T> {
    /// By the addresses that the parses started from.
    parses: HashMap<[u64; 3], Parse<T>>,
    lookups_in_file: usize,
}

struct Parse<T> {
    reads: Vec<Read>,
    result: T,
}

struct Read {
    offset: u64,
    bytes: Box<[u8]>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { parses: HashMap::default(), lookups_in_file: 0 }
    }
}

impl<T: Clone> Memo<T> {
    /// Forgets everything if much of it is from files before the previous one.
    pub fn begin_file(&mut self) {
        if self.parses.len() > USUAL_MAX_ENTRIES.max(2 * self.lookups_in_file) {
            self.parses.clear();
        }
        self.lookups_in_file = 0;
    }

    /// `parse` must depend only on `key`, and on what it reads from the storage that it is given.
    pub fn get_or_parse<E>(
        &mut self,
        key: [u64; 3],
        storage: &dyn Storage,
        parse: impl FnOnce(&dyn Storage) -> Result<T, E>,
    ) -> Result<T, E> {
        self.lookups_in_file += 1;
        let is_same = |Read { offset, bytes }: &Read| {
            storage.read_range(*offset, bytes.len()).is_ok_and(|now| now.as_ref() == &**bytes)
        };
        if let Some(earlier) =
            self.parses.get(&key).filter(|earlier| earlier.reads.iter().all(is_same))
        {
            return Ok(earlier.result.clone());
        }
        let recorder = Recorder { storage, reads: Mutex::default() };
        let result = parse(&recorder)?;
        self.parses
            .insert(key, Parse { reads: recorder.reads.into_inner(), result: result.clone() });
        Ok(result)
    }
}

/// Notes the reads of one parse.
struct Recorder<'a> {
    storage: &'a dyn Storage,
    reads: Mutex<Vec<Read>>,
}

impl Storage for Recorder<'_> {
    fn len(&self) -> u64 {
        self.storage.len()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, ParseError> {
        let bytes = self.storage.read_range(offset, len)?;
        let mut reads = self.reads.lock();
        // A parser reads a structure's first bytes to learn its length, and then all of it.
        reads.pop_if(|last| last.offset == offset && last.bytes.len() < len);
        if !reads.iter().any(|earlier| earlier.offset == offset && earlier.bytes.len() >= len) {
            reads.push(Read { offset, bytes: bytes.as_ref().into() });
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use hdf5_reader::storage::BytesStorage;

    use super::*;

    #[test]
    fn only_a_change_in_what_was_read_causes_a_new_parse() {
        let (mut memo, mut parses) = (Memo::default(), 0);
        let results = [[1, 2, 3], [9, 2, 3], [9, 2, 4]].map(|bytes| {
            let last_byte = |storage: &dyn Storage| {
                parses += 1;
                storage.read_range(1, 2).map(|read| read.as_ref()[1])
            };
            memo.get_or_parse([0; 3], &BytesStorage::new(bytes.to_vec()), last_byte).unwrap()
        });
        assert_eq!((results, parses), ([3, 3, 4], 2));
    }
}
