//! Spreads reads of metadata, such as the nodes of a chunk index, over the fetch threads.

use std::io;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use super::fetcher::Fetcher;
use super::job::{FetchJob, MetadataReads};
use crate::error::catch_panic;
use crate::load::admission::Cost;
use crate::store::{FileHandle, RangeReader, read_metadata};

/// Reads for the load of this number, on the calling fetch thread. Other fetch threads help where
/// storage is slow. The caller takes whatever they leave, so it never waits for a free thread.
pub(in crate::load) struct ParallelReader<'a> {
    fetcher: &'a Fetcher,
    load_number: u64,
}

impl Fetcher {
    pub fn range_reader(&self, load_number: u64) -> ParallelReader<'_> {
        ParallelReader { fetcher: self, load_number }
    }

    /// Reads ranges until none is left.
    pub fn help_with(&self, reads: &MetadataReads) {
        while self.read_next(reads) {}
    }

    /// Returns whether a range was left to read.
    fn read_next(&self, reads: &MetadataReads) -> bool {
        let Ok((number, range)) = reads.unread.try_recv() else { return false };
        let read = || Ok(self.queue.adapting_to(|| read_metadata(&*reads.handle, &range)));
        drop(reads.done.send((number, catch_panic("a fetch thread", read))));
        true
    }
}

impl RangeReader for ParallelReader<'_> {
    fn read_ranges(
        &self,
        handle: &Arc<dyn FileHandle>,
        ranges: &[Range<u64>],
    ) -> io::Result<Vec<Vec<u8>>> {
        let (to_read, unread) = crossbeam_channel::unbounded();
        let (done, outcomes) = crossbeam_channel::unbounded();
        for numbered in ranges.iter().cloned().enumerate() {
            to_read.send(numbered).expect("the receiver is right here");
        }
        let reads = MetadataReads { handle: Arc::clone(handle), unread, done };

        let Self { fetcher, load_number } = *self;
        while !fetcher.queue.spares_are_working() && fetcher.read_next(&reads) {}
        let helpers = reads.unread.len().min(fetcher.sizing.options.reads).saturating_sub(1);
        let jobs = repeat_n(&reads, helpers).map(|reads| FetchJob::Metadata(reads.clone()));
        // They cost no bytes, because the index cache accounts for what they read.
        fetcher.queue.push(load_number, jobs.map(|job| (job, Cost::Bytes(0))));
        fetcher.help_with(&reads);

        let mut bytes = vec![Vec::new(); ranges.len()];
        for (number, outcome) in outcomes.iter().take(ranges.len()) {
            bytes[number] = outcome.map_err(io::Error::other)??;
        }
        Ok(bytes)
    }
}
