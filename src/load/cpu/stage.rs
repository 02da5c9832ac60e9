//! The queue of fetched chunks, and the work of a decompress thread.

use std::sync::{Arc, Once};
use std::time::Instant;
use std::vec;

use super::buffers::{BufferPool, ReadBuffer};
use super::upload_builder::UploadBuilder;
use super::workspace::{SharedWorkspaces, Workspace, WorkspaceSize};
use crate::Result;
use crate::layout::Piece;
use crate::load::admission::{AdmissionQueue, Cost, Limits, Permit};
use crate::load::file_read::{FetchedPiece, FileRead};
use crate::load::metrics::{Counter, Counters};
use crate::load::sizing::Sizing;
use crate::load::upload::Uploader;
use crate::util::bytes::grow;
use crate::util::cpu_cache::copy_non_temporal;

/// A chunk of up to this size stays in a core's cache. Decompressing it there and then copying it
/// to staging is faster than decompressing it straight into staging.
const CPU_CACHE_CHUNK_BYTES: usize = 512 << 10;

pub(in crate::load) struct CpuStage {
    queue: Arc<AdmissionQueue<DecompressJob>>,
    buffers: Arc<BufferPool>,
    shared_workspaces: SharedWorkspaces,
    idle_threads_warning: Once,
    uploader: Arc<Uploader>,
    sizing: Sizing,
    counters: Arc<Counters>,
}

struct DecompressJob {
    buffer: ReadBuffer,
    /// The pieces in the buffer that have not been added to an upload yet.
    pieces: vec::IntoIter<FetchedPiece>,
    /// `None` if the thread's own workspace will do.
    shared_workspace: Option<WorkspaceSize>,
    _in_flight: Permit,
    file_read: Arc<FileRead>,
}

impl CpuStage {
    pub fn new(uploader: &Arc<Uploader>, sizing: Sizing, counters: &Arc<Counters>) -> Self {
        // The fetch stage has admitted every job already, so only the shared workspaces count here.
        let threads = sizing.options.threads;
        let host_limits = sizing.options.host_limits;
        let limits = Limits {
            opens_early: false,
            threads,
            max_threads: threads,
            open_files: 0,
            planned_chunks: 0,
            bytes_in_flight: host_limits.workspace_bytes(),
        };
        Self {
            queue: AdmissionQueue::new(limits),
            buffers: BufferPool::new(sizing.max_bytes_in_flight(), host_limits.fetched_bytes()),
            shared_workspaces: SharedWorkspaces::new(limits.bytes_in_flight),
            idle_threads_warning: Once::new(),
            uploader: Arc::clone(uploader),
            sizing,
            counters: Arc::clone(counters),
        }
    }

    /// A buffer for the fetch stage to fill, and then to [`push`](Self::push).
    pub fn take_buffer(&self, len: usize) -> Result<ReadBuffer> {
        self.buffers.take(len)
    }

    /// The threads that no job occupies, counting the jobs that are still being fetched.
    pub fn idle_threads(&self) -> usize {
        self.sizing.options.threads.saturating_sub(self.buffers.taken())
    }

    pub fn push(
        &self,
        file_read: Arc<FileRead>,
        buffer: ReadBuffer,
        pieces: Vec<FetchedPiece>,
        in_flight: Permit,
    ) {
        // A job has several pieces only if they are small.
        let shared_workspace = match &pieces[..] {
            [only] => WorkspaceSize::if_large(&only.piece, &self.sizing),
            _ => None,
        };
        if let Some(size) = shared_workspace {
            self.warn_if_threads_idle(&file_read, size);
        }
        let pieces = pieces.into_iter();
        self.push_job(DecompressJob {
            buffer,
            pieces,
            shared_workspace,
            _in_flight: in_flight,
            file_read,
        });
    }

    /// Warns once if memory leaves more than half of the threads without a chunk of this size.
    fn warn_if_threads_idle(&self, file_read: &FileRead, size: WorkspaceSize) {
        let threads = self.sizing.options.threads;
        let at_once = (self.sizing.options.host_limits.workspace_bytes() / size.bytes()).max(1);
        if 2 * at_once < threads {
            self.idle_threads_warning.call_once(|| {
                log::warn!(
                    "{}: a chunk takes {} bytes to decompress, so memory allows only {at_once} of \
                     {threads} threads to work; raise the memory budget",
                    file_read.request.describe(),
                    size.bytes()
                );
            });
        }
    }

    fn push_job(&self, job: DecompressJob) {
        let cost = Cost::Bytes(job.shared_workspace.map_or(0, WorkspaceSize::bytes));
        self.queue.push(job.file_read.load().number, [(job, cost)]);
    }

    pub fn close(&self) {
        self.queue.close();
    }

    /// A decompress thread. It runs until the stage is closed.
    pub fn serve(&self) {
        let mut workspace = Workspace::default();
        // This queue has no spare threads, so every thread can pass as thread 0.
        while let Some((job, _permit)) = self.queue.pop(0) {
            let load = Arc::clone(job.file_read.load());
            load.run_job("a decompress thread", || match job.shared_workspace {
                Some(size) => self.shared_workspaces.with(size, |shared| self.run(job, shared)),
                None => self.run(job, &mut workspace),
            });
        }
    }

    /// Decompresses the job's pieces into uploads. If a job of an earlier load is waiting after a
    /// piece, the rest of this job goes back into the queue.
    fn run(&self, mut job: DecompressJob, workspace: &mut Workspace) -> Result<()> {
        let file_read = Arc::clone(&job.file_read);
        let load = file_read.load();
        let mut upload = UploadBuilder::new(
            &self.uploader,
            &file_read,
            &self.counters,
            self.sizing.max_job_bytes(),
        );
        while !file_read.should_stop()
            && let Some(FetchedPiece { piece, position }) = job.pieces.next()
        {
            let stored = &job.buffer.bytes()[position];
            if let Err(error) = self.add_piece(&file_read, &piece, stored, &mut upload, workspace) {
                file_read.mark_bad(&piece, error)?;
            }
            if job.pieces.len() > 0 && self.queue.has_earlier_than(load.number) {
                self.push_job(job);
                break;
            }
        }
        upload.send()
    }

    fn add_piece(
        &self,
        file_read: &FileRead,
        piece: &Piece,
        stored: &[u8],
        upload: &mut UploadBuilder<'_>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        if !piece.is_compressed() {
            return upload.add_in_parts(piece, stored);
        }
        let mut decompress = |out: &mut [u8]| {
            let start = Instant::now();
            let len =
                file_read.variable.decompress(piece, stored, out, &mut workspace.decompressor)?;
            self.counters.add(Counter::BytesInflated, len);
            self.counters.add_time(Counter::Inflating, start.elapsed());
            self.counters.add(Counter::ChunksDecoded, 1);
            Ok(())
        };
        let fits_staging = upload.can_hold(piece);
        let inflates_in_cpu_cache = self.uploader.is_gpu && piece.len <= CPU_CACHE_CHUNK_BYTES;
        if fits_staging && !inflates_in_cpu_cache {
            return upload.add(piece, decompress);
        }
        let chunk = grow(&mut workspace.chunk, piece.len)?;
        decompress(chunk)?;
        if !fits_staging {
            return upload.add_in_parts(piece, chunk);
        }
        upload.add(piece, |out| {
            copy_non_temporal(out, chunk);
            Ok(())
        })
    }
}
