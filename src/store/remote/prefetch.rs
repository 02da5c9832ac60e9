//! Fetches a list of ranges of one object at the same time, and hands each to the thread that reads it.
//!
//! The bytes wait in ordinary memory, as they would in the page cache, so a request in transit holds
//! no thread and no staging. A request's bytes are freed once all that were wanted have been read.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::body::{Body, len_of};
use super::fault::Fault;
use super::link::MIN_GAP_BYTES;
use super::network::{Network, POLL_INTERVAL, Task, check_not_cancelled, task_was_lost};
use super::object::Object;
use super::ranges::{Wanted, intersection, into_requests, merged, overlap};
use crate::store::fetch_window::{FetchWindow, MemoryPermit, Permits, Turn, WindowShare};
use crate::store::handle::{CancelFlag, FileVersion};

/// Dropping it stops its requests.
pub(super) struct Prefetch {
    /// In ascending order, and apart.
    wanted: Vec<Range<u64>>,
    /// In ascending order.
    requests: Vec<Request>,
    window: Arc<FetchWindow>,
}

struct Request {
    range: Range<u64>,
    turn: Turn,
    progress: Arc<Progress>,
    _task: Task,
}

struct Progress {
    state: Mutex<State>,
    ended: Condvar,
}

enum State {
    Pending,
    Arrived {
        body: Arc<Body>,
        unread_bytes: u64,
        _memory: MemoryPermit,
    },
    Read,
    /// The fault stays, so that reading the pieces one by one does not repeat the retries.
    Failed(Fault),
}

/// A task's end of a [`Progress`]. No reader is left waiting, however the task ends.
struct Reporter(Arc<Progress>);

impl Drop for Reporter {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if matches!(*state, State::Pending) {
            *state = State::Failed(task_was_lost());
        }
        self.0.ended.notify_all();
    }
}

impl Prefetch {
    /// `wanted` are [`merged`] ranges.
    pub fn start(
        network: &Network,
        object: &Arc<Object>,
        version: FileVersion,
        wanted: Vec<Range<u64>>,
        share: WindowShare<'_>,
    ) -> Self {
        // A read may span the short gaps between its pieces, so those gaps are fetched too.
        let readable = merged(wanted.iter().cloned(), MIN_GAP_BYTES);
        let start_request = |ranges: Wanted| {
            let range = ranges.bounds();
            let unread_bytes = overlap(&wanted, &range);
            let (turn, permits) = share.window.enqueue(share.load_number, len_of(&range));
            let progress =
                Arc::new(Progress { state: State::Pending.into(), ended: Condvar::new() });
            let reporter = Reporter(Arc::clone(&progress));
            let object = Arc::clone(object);
            let task = network.spawn(async move {
                let Ok(Permits { transit, memory }) = permits.await else { return };
                let start = Instant::now();
                // Boxed, so that a request takes little memory while it waits for its turn.
                let outcome = Box::pin(object.fetch(version, ranges)).await;
                transit.arrive_after(start.elapsed());
                let reporter = reporter;
                *reporter.0.state.lock() = match outcome {
                    Ok(body) => State::Arrived { body: body.into(), unread_bytes, _memory: memory },
                    Err(fault) => State::Failed(fault),
                };
            });
            Request { range, turn, progress, _task: task }
        };
        let requests = into_requests(&readable, object.service.link.limits());
        let requests = requests.into_iter().map(start_request).collect();
        Self { wanted, requests, window: Arc::clone(share.window) }
    }

    /// Fills `out` from `offset` on, once those bytes have arrived. Returns false if some were not
    /// asked for, or have been read already.
    pub fn read(&self, offset: u64, out: &mut [u8], cancel: &[&CancelFlag]) -> Result<bool, Fault> {
        let range = offset..offset + out.len() as u64;
        let first = self.requests.partition_point(|request| request.range.end <= range.start);
        let count =
            self.requests[first..].partition_point(|request| request.range.start < range.end);
        let requests = &self.requests[first..][..count];
        let parts = || requests.iter().map(|request| intersection(&request.range, &range));
        if parts().map(|part| len_of(&part)).sum::<u64>() < len_of(&range) {
            return Ok(false);
        }
        for (request, part) in requests.iter().zip(parts()) {
            let Some(body) = self.take(request, &part, cancel)? else { return Ok(false) };
            let out = &mut out[(part.start - offset) as usize..(part.end - offset) as usize];
            if !body.copy_to(part.start, out) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits for a request's bytes, and counts `part` of them as read.
    fn take(
        &self,
        request: &Request,
        part: &Range<u64>,
        cancel: &[&CancelFlag],
    ) -> Result<Option<Arc<Body>>, Fault> {
        self.window.hurry(request.turn);
        let mut state = request.progress.state.lock();
        loop {
            match &mut *state {
                State::Pending => {
                    check_not_cancelled(cancel)?;
                    request.progress.ended.wait_for(&mut state, POLL_INTERVAL);
                }
                State::Arrived { body, unread_bytes, .. } => {
                    let body = Arc::clone(body);
                    *unread_bytes = unread_bytes.saturating_sub(overlap(&self.wanted, part));
                    if *unread_bytes == 0 {
                        *state = State::Read;
                    }
                    return Ok(Some(body));
                }
                State::Read => return Ok(None),
                State::Failed(fault) => return Err(fault.clone()),
            }
        }
    }
}
