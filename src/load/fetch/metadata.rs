//! Reads many ranges of metadata side by side, such as the nodes of one level of a chunk index.
//!
//! These reads are a few kilobytes each, so slow storage needs far more of them in flight than
//! there are fetch threads. Helper threads make them. The helpers start when storage proves slow,
//! and end when idle.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::Result;
use crate::error::catch_panic;
use crate::store::{FileHandle, RangeReader, read_metadata, read_prefetched};
use crate::util::cores::noting_sleep;

/// With 20 reads for a file and 5 ms for each, 64 helpers index 600 files a second.
const MAX_HELPERS: usize = 64;
const MAX_IDLE_TIME: Duration = Duration::from_secs(1);

/// The calling thread reads whatever the helpers leave, so it never waits for a helper to become
/// free.
pub(in crate::load) struct MetadataReader {
    /// Whether the last read had to wait for storage.
    is_storage_slow: AtomicBool,
    /// `None` tells a helper to end.
    helper_sender: Sender<Option<SharedReads>>,
    helper_receiver: Receiver<Option<SharedReads>>,
    helpers: Mutex<Vec<JoinHandle<()>>>,
}

/// Ranges of one file, which several threads take one by one. Each range comes with its position
/// in the caller's list.
#[derive(Clone)]
struct SharedReads {
    handle: Arc<dyn FileHandle>,
    unread: Receiver<(usize, Range<u64>)>,
    /// The outer error is a panic.
    done: Sender<(usize, Result<io::Result<Vec<u8>>>)>,
}

impl SharedReads {
    /// Reads one range, and says whether the read had to wait for storage. `None` if no range is
    /// left.
    fn read_next(&self) -> Option<bool> {
        let (number, range) = self.unread.try_recv().ok()?;
        let read = || Ok(read_metadata(&*self.handle, &range));
        let (outcome, has_slept) = noting_sleep(|| catch_panic("a read of metadata", read));
        drop(self.done.send((number, outcome)));
        Some(has_slept)
    }
}

impl MetadataReader {
    pub fn new() -> Self {
        let (helper_sender, helper_receiver) = crossbeam_channel::unbounded();
        Self {
            is_storage_slow: false.into(),
            helper_sender,
            helper_receiver,
            helpers: Mutex::default(),
        }
    }

    /// Asks for a helper for each unread range but one. A new helper runs on the caller's CPUs.
    fn ask_for_help(&self, reads: &SharedReads) {
        let wanted = reads.unread.len().saturating_sub(1).min(MAX_HELPERS);
        let mut helpers = self.helpers.lock();
        helpers.retain(|helper| !helper.is_finished());
        for _ in 0..wanted {
            if helpers.len() < MAX_HELPERS {
                let helper_receiver = self.helper_receiver.clone();
                let thread = thread::Builder::new().name("ncfeed-metadata".into());
                helpers.extend(thread.spawn(move || help(&helper_receiver)).ok());
            }
            if !helpers.is_empty() {
                self.helper_sender.send(Some(reads.clone())).expect("this holds the receiver");
            }
        }
    }
}

/// A helper thread.
fn help(requests: &Receiver<Option<SharedReads>>) {
    while let Ok(Some(reads)) = requests.recv_timeout(MAX_IDLE_TIME) {
        while reads.read_next().is_some() {}
    }
}

impl RangeReader for MetadataReader {
    fn read_ranges(
        &self,
        handle: &Arc<dyn FileHandle>,
        ranges: &[Range<u64>],
    ) -> io::Result<Vec<Vec<u8>>> {
        if let Some(outcome) = read_prefetched(&**handle, ranges) {
            return outcome;
        }
        let (to_read, unread) = crossbeam_channel::unbounded();
        let (done, outcomes) = crossbeam_channel::unbounded();
        for numbered in ranges.iter().cloned().enumerate() {
            to_read.send(numbered).expect("the receiver is right here");
        }
        let reads = SharedReads { handle: Arc::clone(handle), unread, done };
        let mut has_asked_for_help = false;
        loop {
            if !has_asked_for_help && self.is_storage_slow.load(Relaxed) {
                self.ask_for_help(&reads);
                has_asked_for_help = true;
            }
            let Some(has_slept) = reads.read_next() else { break };
            self.is_storage_slow.store(has_slept, Relaxed);
        }

        let mut bytes = vec![Vec::new(); ranges.len()];
        for (number, outcome) in outcomes.iter().take(ranges.len()) {
            bytes[number] = outcome.map_err(io::Error::other)??;
        }
        Ok(bytes)
    }
}

impl Drop for MetadataReader {
    fn drop(&mut self) {
        let helpers = self.helpers.get_mut();
        for _ in 0..helpers.len() {
            self.helper_sender.send(None).expect("this holds the receiver");
        }
        helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}
