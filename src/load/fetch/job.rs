//! The jobs of the fetch threads.

use std::sync::Arc;

use crate::layout::JoinedRead;
use crate::load::admission::{AdmissionQueue, Cost};
use crate::load::file_read::{FileRead, FileRequest};
use crate::load::gpu::ExpectedUpload;
use crate::load::upload::ALIGNMENT;
use crate::util::cores::noting_sleep;

pub(in crate::load) type FetchQueue = AdmissionQueue<FetchJob>;

pub(in crate::load) enum FetchJob {
    /// Locating runs on the fetch threads, because it may have to read metadata.
    Locate(FileRequest),
    Read(ReadJob),
}

/// Reads that go into one buffer.
pub(in crate::load) struct ReadJob {
    pub file_read: Arc<FileRead>,
    pub reads: Vec<JoinedRead>,
    pub next_stage: NextStage,
}

#[derive(Clone)]
pub(in crate::load) enum NextStage {
    /// The pieces need no decompression, and fit one staging buffer.
    Upload,
    /// The pieces are compressed, or too large for a staging buffer.
    Cpu,
    Gpu(ExpectedUpload),
}

impl ReadJob {
    /// The length of the buffer, in which each read starts aligned.
    pub fn buffer_len(&self) -> usize {
        self.reads.iter().map(|read| read.len().next_multiple_of(ALIGNMENT)).sum()
    }

    pub fn with_cost(self) -> (FetchJob, Cost) {
        let cost = Cost::Bytes(self.buffer_len());
        (FetchJob::Read(self), cost)
    }
}

impl FetchQueue {
    /// Runs a read, and adjusts the number of working threads by whether it had to wait for storage.
    pub(super) fn adapting_to<T>(&self, read: impl FnOnce() -> T) -> T {
        if !self.has_spares() {
            return read();
        }
        let (outcome, has_slept) = noting_sleep(read);
        if has_slept {
            self.widen()
        } else {
            self.narrow()
        }
        outcome
    }
}
