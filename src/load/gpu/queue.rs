//! The queue in which compressed uploads wait for an inflate worker.

use std::sync::{self, Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::arena::Reservation;
use super::upload::CompressedUpload;
use crate::layout::Piece;
use crate::load::by_load::ByLoad;
use crate::load::file_read::FileRead;
use crate::util::idle::IdleCondvar;

#[derive(Default)]
pub(in crate::load) struct InflateQueue {
    state: Mutex<State>,
    /// Held by the one worker that is gathering uploads. Idle workers wait for it, so it is the standard
    /// library's, for the same reason as [`IdleCondvar`].
    gathering_turn: sync::Mutex<()>,
    /// Wakes that worker when an upload arrives, or when none is expected any more.
    changed: IdleCondvar,
}

#[derive(Default)]
struct State {
    uploads: ByLoad<QueuedUpload>,
    /// How many [`ExpectedUpload`]s there are.
    expected: usize,
    is_closed: bool,
}

struct QueuedUpload {
    upload: CompressedUpload,
    since: Instant,
}

/// A token that says that an upload is on its way. While one exists, a worker may delay its launch.
pub(in crate::load) struct ExpectedUpload(Arc<InflateQueue>);

impl ExpectedUpload {
    /// Queues a chunk whose stored bytes have all arrived in `reservation`.
    pub fn push_from_arena(
        &self,
        file_read: &Arc<FileRead>,
        piece: Piece,
        reservation: Arc<Reservation>,
    ) {
        self.0.push(CompressedUpload::in_arena(Arc::clone(file_read), piece, reservation));
    }
}

impl Clone for ExpectedUpload {
    fn clone(&self) -> Self {
        self.0.expect_upload()
    }
}

impl Drop for ExpectedUpload {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.expected -= 1;
        if state.expected == 0 {
            self.0.changed.notify_one();
        }
    }
}

/// What a worker finds at the front of the queue.
#[allow(clippy::large_enum_variant, reason = "it is only returned, and never stored")]
pub(super) enum PopOutcome {
    Taken(CompressedUpload),
    /// The first upload does not fit the worker's launch, and stays in the queue.
    TooLarge,
    Empty,
}

impl InflateQueue {
    pub fn expect_upload(self: &Arc<Self>) -> ExpectedUpload {
        self.state.lock().expected += 1;
        ExpectedUpload(Arc::clone(self))
    }

    /// Whether at least `min_uploads` are queued, and one of them for longer than `max_wait`.
    pub fn is_behind(&self, min_uploads: usize, max_wait: Duration) -> bool {
        let state = self.state.lock();
        let is_late = |queued: &QueuedUpload| queued.since.elapsed() > max_wait;
        state.uploads.len() >= min_uploads && state.uploads.iter().any(is_late)
    }

    pub fn push(&self, upload: CompressedUpload) {
        let load_number = upload.file_read.load().number;
        self.state.lock().uploads.push(load_number, QueuedUpload { upload, since: Instant::now() });
        self.changed.notify_one();
    }

    /// Waits until no other worker is gathering and an upload is queued. The worker keeps the guard
    /// while it gathers. `None` once the queue is closed and empty.
    pub(super) fn wait_for_turn(&self) -> Option<MutexGuard<'_, ()>> {
        let turn = self.gathering_turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = self.state.lock();
        while state.uploads.is_empty() && !state.is_closed {
            self.changed.wait(&mut state);
        }
        (!state.uploads.is_empty()).then_some(turn)
    }

    /// Waits for an upload that is expected, until `deadline`. Returns whether one is queued.
    pub(super) fn wait_for_expected(&self, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        while state.uploads.is_empty() && state.expected > 0 && Instant::now() < deadline {
            self.changed.wait_until(&mut state, deadline);
        }
        !state.uploads.is_empty()
    }

    pub(super) fn pop_if(&self, fits: impl FnOnce(&CompressedUpload) -> bool) -> PopOutcome {
        let mut state = self.state.lock();
        if state.uploads.first().is_some_and(|first| !fits(&first.upload)) {
            return PopOutcome::TooLarge;
        }
        state.uploads.pop().map_or(PopOutcome::Empty, |first| PopOutcome::Taken(first.upload))
    }

    /// No more uploads will come. Those that are queued are still served.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}
