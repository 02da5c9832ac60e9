//! The jobs of the fetch threads.

use std::sync::Arc;

use super::parted_chunk::PartJob;
use crate::layout::JoinedRead;
use crate::load::admission::{AdmissionQueue, Cost};
use crate::load::file_read::{FileRead, FileRequest};
use crate::load::gpu::ExpectedUpload;
use crate::load::tables::ALIGNMENT;
use crate::util::cores::noting_sleep;

pub(in crate::load) type FetchQueue = AdmissionQueue<FetchJob>;

pub(in crate::load) enum FetchJob {
    /// Locating runs on the fetch threads, because it may have to read metadata.
    Locate(LocateJob),
    Read(ReadJob),
    Part(PartJob),
}

#[derive(Clone)]
pub(in crate::load) struct LocateJob {
    pub request: Arc<FileRequest>,
    /// Which attempt at the request this starts, from 1.
    pub attempt: usize,
}

/// Reads that go into one buffer: a staging buffer, or ordinary memory if the next stage is the
/// CPU.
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
    /// The pieces are compressed chunks, which an inflate worker takes as one upload.
    Gpu(ExpectedUpload),
}

impl ReadJob {
    /// The length of the buffer, in which each read starts aligned.
    pub fn buffer_len(&self) -> usize {
        self.reads.iter().map(|read| read.len().next_multiple_of(ALIGNMENT)).sum()
    }

    pub fn into_queue_entry(self) -> (FetchJob, Cost) {
        let cost = Cost::Bytes(self.buffer_len());
        (FetchJob::Read(self), cost)
    }
}

impl FetchQueue {
    pub(in crate::load) fn push_locate(&self, job: LocateJob) {
        let load_number = job.request.load.number;
        let cost = job.request.cost();
        self.push(load_number, [(FetchJob::Locate(job), cost)]);
    }

    /// Runs a read, and adjusts the number of working threads by whether the read had to wait for
    /// storage.
    pub(super) fn read_and_adapt_threads<T>(&self, read: impl FnOnce() -> T) -> T {
        if !self.has_spare_threads() {
            return read();
        }
        let (outcome, has_slept) = noting_sleep(read);
        if has_slept {
            self.add_working_threads()
        } else {
            self.remove_working_thread()
        }
        outcome
    }
}
