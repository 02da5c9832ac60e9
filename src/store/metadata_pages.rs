//! Keeps the metadata that has been read from one version of a file, so that no byte is read twice.
//!
//! Parsers make many small reads close together, so the file is read in pages. Threads that want the
//! same page wait for one read of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::{FileHandle, Purpose};
use super::reads::{RangeReader, SerialReader};

/// Page 0 is this long, because most of a header lies at the start of its file.
const FIRST_PAGE_BYTES: u64 = 64 << 10;
const PAGE_BYTES: u64 = 8 << 10;
/// 32 MiB, which hold the index of about 200,000 chunks. Past this, all pages are dropped.
const MAX_PAGES: usize = 4096;

/// Empty until it is read, and locked during that read.
type Page = Mutex<Option<Arc<[u8]>>>;

#[derive(Default)]
pub(crate) struct MetadataPages {
    by_number: Mutex<BTreeMap<u64, Arc<Page>>>,
}

/// A part of a buffer that others may share.
pub(crate) struct SharedBytes {
    pub buffer: Arc<[u8]>,
    pub range: Range<usize>,
}

impl MetadataPages {
    /// An upper bound on the memory that the pages take.
    pub fn bytes(&self) -> usize {
        let pages = self.by_number.lock();
        let first_page = if pages.contains_key(&0) { FIRST_PAGE_BYTES } else { 0 };
        first_page as usize + pages.len() * PAGE_BYTES as usize
    }

    /// The bytes of `range`, which lies within the file.
    pub fn read(&self, handle: &Arc<dyn FileHandle>, range: Range<u64>) -> io::Result<SharedBytes> {
        let numbers = pages_of(&range);
        let start = if range.is_empty() { 0 } else { range.start - page_start(numbers.start) };
        let buffer = if numbers.end == numbers.start + 1 {
            self.load_one(&**handle, numbers.start)?
        } else {
            self.load(handle, &Vec::from_iter(numbers), &SerialReader)?.concat().into()
        };
        let end = start + (range.end - range.start);
        Ok(SharedBytes { buffer, range: start as usize..end as usize })
    }

    /// Fills `out` from `offset` on, if those bytes lie in one page that has been read. Returns whether
    /// they do.
    pub fn copy_if_loaded(&self, offset: u64, out: &mut [u8]) -> bool {
        let number = pages_of(&(offset..offset.saturating_add(1))).start;
        let Some(page) = self.loaded(number) else { return false };
        let from_offset = page.get((offset - page_start(number)) as usize..).unwrap_or_default();
        from_offset.get(..out.len()).map(|bytes| out.copy_from_slice(bytes)).is_some()
    }

    /// Nearly every read of a parser lies in one page. That page is read in place, with no copy.
    fn load_one(&self, handle: &dyn FileHandle, number: u64) -> io::Result<Arc<[u8]>> {
        if let Some(bytes) = self.loaded(number) {
            return Ok(bytes);
        }
        let page = self.find_or_add(&[number]).remove(0);
        let mut page = page.lock();
        if let Some(bytes) = &*page {
            return Ok(Arc::clone(bytes));
        }
        let start = page_start(number);
        let len = page_start(number + 1).min(handle.version().len) - start;
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, len as usize).collect();
        handle.read_at(start, Arc::make_mut(&mut bytes), Purpose::Metadata)?;
        Ok(Arc::clone(page.insert(bytes)))
    }

    /// A page that has been read, and that no other thread has locked.
    fn loaded(&self, number: u64) -> Option<Arc<[u8]>> {
        self.by_number.lock().get(&number)?.try_lock()?.clone()
    }

    /// Has `reader` read the missing pages of all `ranges` at once. What lies beyond the file is ignored.
    pub fn prefetch(
        &self,
        handle: &Arc<dyn FileHandle>,
        ranges: impl Iterator<Item = Range<u64>>,
        reader: &dyn RangeReader,
    ) -> io::Result<()> {
        let file_len = handle.version().len;
        let numbers: BTreeSet<u64> =
            ranges.flat_map(|range| pages_of(&(range.start..range.end.min(file_len)))).collect();
        self.load(handle, &Vec::from_iter(numbers), reader).map(drop)
    }

    /// The pages with these `numbers`, which ascend. Neighbours that are missing share a read.
    fn load(
        &self,
        handle: &Arc<dyn FileHandle>,
        numbers: &[u64],
        reader: &dyn RangeReader,
    ) -> io::Result<Vec<Arc<[u8]>>> {
        let pages = self.find_or_add(numbers);
        // Every thread locks in ascending order, so none can deadlock.
        let mut locked: Vec<_> = pages.iter().map(|page| page.lock()).collect();
        let missing: Vec<usize> = (0..numbers.len()).filter(|&at| locked[at].is_none()).collect();
        let runs: Vec<&[usize]> = missing.chunk_by(|&a, &b| numbers[a] + 1 == numbers[b]).collect();

        let page_end = |at: usize| page_start(numbers[at] + 1).min(handle.version().len);
        let range_of = |run: &&[usize]| page_start(numbers[run[0]])..page_end(run[run.len() - 1]);
        let ranges: Vec<Range<u64>> = runs.iter().map(range_of).collect();
        for (run, bytes) in runs.iter().zip(reader.read_ranges(handle, &ranges)?) {
            let mut rest = &bytes[..];
            for &at in *run {
                let (page, later) =
                    rest.split_at((page_end(at) - page_start(numbers[at])) as usize);
                *locked[at] = Some(page.into());
                rest = later;
            }
        }
        Ok(locked.iter().map(|page| Option::clone(page).expect("every page is read")).collect())
    }

    fn find_or_add(&self, numbers: &[u64]) -> Vec<Arc<Page>> {
        let mut pages = self.by_number.lock();
        if pages.len() > MAX_PAGES {
            pages.clear();
        }
        numbers.iter().map(|&number| Arc::clone(pages.entry(number).or_default())).collect()
    }
}

fn page_start(number: u64) -> u64 {
    number.checked_sub(1).map_or(0, |later| FIRST_PAGE_BYTES + later * PAGE_BYTES)
}

/// The numbers of the pages that `range` touches.
fn pages_of(range: &Range<u64>) -> Range<u64> {
    let page_at = |offset: u64| match offset.checked_sub(FIRST_PAGE_BYTES) {
        Some(beyond_first) => 1 + beyond_first / PAGE_BYTES,
        None => 0,
    };
    if range.is_empty() { 0..0 } else { page_at(range.start)..page_at(range.end - 1) + 1 }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;

    use super::*;
    use crate::store::{LocalStore, Store};

    const FILE_LEN: u64 = 100_001;

    fn numbered_file() -> (Vec<u8>, Arc<dyn FileHandle>) {
        let bytes: Vec<u8> = (0..FILE_LEN).map(|offset| (offset % 251) as u8).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        (bytes, LocalStore.open(file.path()).unwrap())
    }

    #[derive(Default)]
    struct Recorder(RefCell<Vec<Range<u64>>>);

    impl RangeReader for Recorder {
        fn read_ranges(
            &self,
            handle: &Arc<dyn FileHandle>,
            ranges: &[Range<u64>],
        ) -> io::Result<Vec<Vec<u8>>> {
            self.0.borrow_mut().extend_from_slice(ranges);
            SerialReader.read_ranges(handle, ranges)
        }
    }

    proptest! {
        #[test]
        fn any_reads_give_the_bytes_of_the_file(
            ends in prop::collection::vec((0..=FILE_LEN, 0..=FILE_LEN), 1..4)
        ) {
            let (bytes, handle) = numbered_file();
            let pages = MetadataPages::default();
            for (a, b) in ends {
                let read = pages.read(&handle, a.min(b)..a.max(b)).unwrap();
                prop_assert!(read.buffer[read.range] == bytes[a.min(b) as usize..a.max(b) as usize]);
                let mut copy = [0; 3000];
                if pages.copy_if_loaded(a, &mut copy) {
                    prop_assert!(copy == bytes[a as usize..][..3000]);
                }
            }
        }
    }

    #[test]
    fn only_missing_pages_are_read_and_neighbours_share_a_read() {
        let (_, handle) = numbered_file();
        let pages = MetadataPages::default();
        let recorder = Recorder::default();
        pages.read(&handle, 82_000..82_001).unwrap();
        let wanted = [99_000..200_000, 70_000..90_000, 300_000..400_000];
        for _ in 0..2 {
            pages.prefetch(&handle, wanted.iter().cloned(), &recorder).unwrap();
        }
        assert_eq!(*recorder.0.borrow(), [65_536..81_920, 98_304..FILE_LEN]);
    }
}
