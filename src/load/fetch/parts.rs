//! Fetches a deflated chunk that is too large for a staging buffer. Any fetch threads read its parts,
//! and copy them into a reservation of the arena. When the last has arrived, the chunk is queued for an
//! inflate worker.

use std::sync::Arc;

use parking_lot::Mutex;

use super::fetcher::Fetcher;
use super::job::FetchJob;
use super::parted_chunk::{PartJob, PartedChunk};
use crate::Result;
use crate::layout::Piece;
use crate::load::admission::Cost;
use crate::load::file_read::FileRead;
use crate::load::gpu::Arena;
use crate::store::Purpose;

impl Fetcher {
    /// Queues the reads of a chunk's parts, once the arena has room for the chunk.
    pub(super) fn submit_in_parts(
        &self,
        arena: &Arc<Arena>,
        file_read: &Arc<FileRead>,
        piece: Piece,
    ) {
        let stored = piece.file_range().expect("a deflated chunk lies in its file");
        let stored_len = (stored.end - stored.start) as usize;
        let part_bytes = self.sizing.max_job_bytes();
        let load = Arc::clone(file_read.load());
        let file_read = Arc::clone(file_read);
        let fetch_queue = Arc::clone(&self.queue);
        let inflate_queue = Arc::clone(&self.inflate_queue);
        arena.reserve(stored_len, load.number, &load.cancel, move |reservation| {
            let load_number = file_read.load().number;
            let chunk = Arc::new(PartedChunk {
                reservation: Arc::new(reservation),
                file_offset: stored.start,
                piece: Mutex::new(Some(piece)),
                parts_left: stored_len.div_ceil(part_bytes).into(),
                expected: inflate_queue.expect_upload(),
                file_read,
            });
            let jobs = (0..stored_len).step_by(part_bytes).map(|start| {
                let bytes = start..stored_len.min(start + part_bytes);
                let cost = Cost::Bytes(bytes.len());
                (FetchJob::Part(PartJob { chunk: Arc::clone(&chunk), bytes }), cost)
            });
            fetch_queue.push(load_number, jobs);
        });
    }

    /// If the part cannot be read, the whole chunk goes to the CPU's path, which knows what each
    /// kind of failure calls for.
    pub fn fetch_part(&self, job: PartJob) -> Result<()> {
        let PartJob { chunk, bytes } = job;
        let file_read = Arc::clone(&chunk.file_read);
        if file_read.should_stop() || chunk.piece.lock().is_none() {
            return Ok(());
        }
        let mut staging = self.uploader.take_staging();
        let out = &mut staging.bytes()[..bytes.len()];
        let offset = chunk.file_offset + bytes.start as u64;
        let purpose = Purpose::Load(&file_read.load().cancel);
        let read = || self.count_read(out, |out| file_read.variable.read_at(offset, out, purpose));
        let outcome = self.queue.read_and_adapt_threads(read);
        if let Err(error) = outcome.and_then(|()| self.check_unchanged(&file_read)) {
            log::debug!("a chunk goes to the CPU: {error}");
            let piece = chunk.piece.lock().take();
            self.submit_again_for_cpu(&file_read, piece.into_iter().collect());
            return Ok(());
        }
        let address = chunk.reservation.address() + bytes.start;
        let when_copied = move || chunk.count_arrived_part();
        // SAFETY: `when_copied` holds the reservation, and these bytes of it are this part's alone.
        unsafe { self.uploader.copy(&file_read, staging, bytes.len(), address, when_copied) }
    }
}
