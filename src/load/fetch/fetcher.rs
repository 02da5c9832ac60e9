//! Carries out a read job, and hands its bytes to the next stage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::{FetchQueue, NextStage, ReadJob};
use crate::format::OpenFile;
use crate::layout::{JoinedRead, Piece, PieceSource};
use crate::load::admission::Permit;
use crate::load::cpu::CpuStage;
use crate::load::file_read::{FetchedPiece, FileRead};
use crate::load::gpu::{Arena, CompressedUpload, InflateQueue};
use crate::load::index_cache::IndexCache;
use crate::load::metrics::{Counter, Counters};
use crate::load::options::Backlog;
use crate::load::sizing::Sizing;
use crate::load::tables::ALIGNMENT;
use crate::load::upload::Uploader;
use crate::store::Purpose;
use crate::{Error, Result};

/// About the time that a core takes to inflate a megabyte.
const CORE_TIME_PER_MB: Duration = Duration::from_micros(1500);
/// An upload may wait this long for a GPU that keeps up: for a few launches, or for a worker to get a core.
const USUAL_MAX_WAIT: Duration = Duration::from_millis(20);

pub(in crate::load) struct Fetcher {
    pub queue: Arc<FetchQueue>,
    pub indexes: Arc<IndexCache>,
    pub uploader: Arc<Uploader>,
    pub cpu: Arc<CpuStage>,
    pub inflate_queue: Arc<InflateQueue>,
    /// `None` unless the GPU inflates chunks that are too large for staging.
    pub arena: Option<Arc<Arena>>,
    pub sizing: Sizing,
    pub counters: Arc<Counters>,
    /// Each thread holds a clone while it reads.
    pub reading: Arc<()>,
}

/// What a job has read into its buffer.
#[derive(Default)]
struct Fetched {
    pieces: Vec<FetchedPiece>,
    /// The bytes of the buffer that are in use.
    len: usize,
}

impl Fetcher {
    /// Reads the job's pieces, and passes them on. `in_flight` counts the job's bytes against the
    /// limit until the bytes are in staging, decompressed if the CPU decompresses them.
    pub fn fetch(&self, job: ReadJob, in_flight: Permit) -> Result<()> {
        let file_read = Arc::clone(&job.file_read);
        match job.next_stage.clone() {
            NextStage::Upload => {
                let mut staging = self.uploader.take_staging();
                let Fetched { pieces, len } = self.read_into(job, staging.bytes())?;
                let tiles =
                    pieces.iter().flat_map(|fetched| fetched.piece.tiles(fetched.position.start));
                self.uploader.send(&file_read, staging, len, tiles.collect())
            }
            // `_expected` tells the inflate workers to wait for this upload.
            NextStage::Gpu(_expected) if self.still_suits_gpu(&job) => {
                let mut staging = self.uploader.take_staging();
                let Fetched { pieces, len } = self.read_into(job, staging.bytes())?;
                if !pieces.is_empty() {
                    self.inflate_queue
                        .push(CompressedUpload::staged(file_read, staging, len, pieces));
                }
                Ok(())
            }
            NextStage::Gpu(_) | NextStage::Cpu => {
                let allocated = self.cpu.take_buffer(job.buffer_len());
                let mut buffer =
                    allocated.map_err(|error| error.for_file(file_read.variable.path()))?;
                let fetched = self.read_into(job, buffer.bytes_mut())?;
                self.cpu.push(file_read, buffer, fetched.pieces, in_flight);
                Ok(())
            }
        }
    }

    /// Whether a job that was made for the GPU should still go there. The GPU is behind if half of staging
    /// is waiting for it, and has been for longer than a core would take for the job's chunks.
    fn still_suits_gpu(&self, job: &ReadJob) -> bool {
        let backlog = || {
            let pieces = job.reads.iter().flat_map(|read| &read.pieces);
            let megabytes = pieces.map(|piece| piece.len).sum::<usize>() as f64 / 1e6;
            let max_wait = CORE_TIME_PER_MB.mul_f64(megabytes).max(USUAL_MAX_WAIT);
            let gpu_is_behind =
                self.inflate_queue.is_behind(self.uploader.staging_buffers() / 2, max_wait);
            // A read from the page cache keeps a core busy, and moves ten times the bytes that inflating would.
            let reading_threads = Arc::strong_count(&self.reading) - 1;
            let idle_cores = self.cpu.idle_threads().saturating_sub(reading_threads);
            Backlog { gpu_is_behind, idle_cores }
        };
        // When the job was made, its chunks suited the GPU, and there were enough of them.
        !self.sizing.options.cores_should_help(backlog)
    }

    /// Makes the job's reads, one after another. Pieces that cannot be read are marked bad.
    ///
    /// If a job of an earlier load is waiting after a read, the remaining reads go back into the
    /// queue.
    fn read_into(&self, job: ReadJob, buffer: &mut [u8]) -> Result<Fetched> {
        let _reading = Arc::clone(&self.reading);
        let ReadJob { file_read, reads, next_stage } = job;
        let load = file_read.load();
        let mut fetched = Fetched::default();
        let mut outcome = Ok(());
        let mut reads = reads.into_iter();
        while outcome.is_ok()
            && !file_read.should_stop()
            && let Some(read) = reads.next()
        {
            outcome = self.append_read(&file_read, read, buffer, &mut fetched);
            if reads.len() > 0 && self.queue.has_earlier_than(load.number) {
                let rest = ReadJob {
                    file_read: Arc::clone(&file_read),
                    reads: reads.collect(),
                    next_stage,
                };
                self.queue.push(load.number, [rest.into_queue_entry()]);
                break;
            }
        }
        // A change to the file explains a failed read, or a bad chunk, better than their own errors do.
        if !file_read.attempt.is_abandoned()
            && let Err(error) = self.check_unchanged(&file_read)
        {
            self.note_failure(&file_read, &error);
            let pieces = fetched.pieces.drain(..);
            let elements =
                pieces.flat_map(|fetched| fetched.piece.copies).map(|copy| copy.elements());
            file_read.attempt.mark_bad(
                file_read.request.selection.frames.clone(),
                elements.sum(),
                error,
            )?;
        }
        if file_read.attempt.is_abandoned() {
            return Ok(Fetched::default());
        }
        outcome.map(|()| fetched)
    }

    /// Reads into `buffer`, after what has been `fetched` so far.
    fn append_read(
        &self,
        file_read: &FileRead,
        read: JoinedRead,
        buffer: &mut [u8],
        fetched: &mut Fetched,
    ) -> Result<()> {
        let variable = &file_read.variable;
        let purpose = Purpose::Load(&file_read.load().cancel);
        let start = fetched.len;
        let out = &mut buffer[start..][..read.len()];
        // The first read of a job shows how fast storage is. A read without a file range shows
        // nothing: it comes from memory or from libnetcdf, which more threads would not speed up.
        let is_sampled = start == 0 && read.file_range.is_some();
        let mut read_joined = || {
            self.read_with_metrics(&read.pieces[0], out, |out| file_read.read(&read, out, purpose))
        };
        let outcome =
            if is_sampled { self.queue.read_and_adapt_threads(read_joined) } else { read_joined() };
        if let Err(error) = &outcome {
            self.note_failure(file_read, error);
            if file_read.attempt.abandon_for(error) {
                return Ok(());
            }
        }
        fetched.len += read.len().next_multiple_of(ALIGNMENT);

        let positions: Vec<_> = read.pieces.iter().map(|piece| read.position_of(piece)).collect();
        let is_joined = read.pieces.len() > 1;
        for (piece, position) in read.pieces.into_iter().zip(positions) {
            let position = start + position.start..start + position.end;
            let outcome = match &outcome {
                // Retry each piece of a failed read alone, so that only unreadable pieces are lost.
                Err(_) if is_joined && !file_read.should_stop() => {
                    let out = &mut buffer[position.clone()];
                    self.read_with_metrics(&piece, out, |out| {
                        variable.read_piece(&piece, out, purpose)
                    })
                }
                outcome => outcome.clone(),
            };
            match outcome {
                Ok(()) => fetched.pieces.push(FetchedPiece { piece, position }),
                Err(error) => file_read.mark_bad(&piece, error)?,
            }
        }
        Ok(())
    }

    /// Makes the next attempt, or the next load, open the file afresh and with a descriptor to spare.
    fn note_failure(&self, file_read: &FileRead, error: &Error) {
        self.indexes.forget_after(error, file_read.request.selection.file());
        if error.is_out_of_descriptors() {
            self.queue.lower_open_files();
        }
    }

    /// Runs a read whose first piece is `piece`, and adds the read's time and bytes to the metrics.
    fn read_with_metrics(
        &self,
        piece: &Piece,
        out: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        match piece.source {
            PieceSource::InMemory(_) => read(out),
            _ => self.count_read(out, read),
        }
    }

    pub(super) fn count_read(
        &self,
        out: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        read(out)?;
        self.counters.add_time(Counter::Reading, start.elapsed());
        self.counters.add(Counter::BytesRead, out.len());
        Ok(())
    }

    /// What was read while the file changed is valid only if the change was an append. After any other
    /// change the chunks may have moved, even if the file still looks as it was scanned.
    pub(super) fn check_unchanged(&self, file_read: &FileRead) -> Result<()> {
        if !file_read.variable.has_changed() {
            return Ok(());
        }
        if file_read.request.needs_file_at_rest() {
            return Err(Error::Changed { path: file_read.variable.path().into() });
        }
        // Opening the new version checks it against the scan.
        let variable = &file_read.variable;
        let was_appended_to = |open: &OpenFile| Ok(open.is_resized_version_of(&variable.version()));
        let cancel = &file_read.load().cancel;
        match self.indexes.with_file(&file_read.request.selection, cancel, was_appended_to)? {
            true => Ok(()),
            false => Err(Error::Changed { path: variable.path().into() }),
        }
    }
}
