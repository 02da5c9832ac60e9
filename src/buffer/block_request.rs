//! A load whose handle is requested up front, so that taking the handle needs no round trip to the
//! IO worker.

use std::sync::Arc;
use std::time::Instant;

use oneshot::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;

use super::block_cache::BlockCache;
use super::job::Job;
use super::slot::WaitMode;
use super::{DataHandle, Ticket};
use crate::Result;
use crate::load::BadFrames;

/// A block that has been requested: either a cache hit or a load in progress.
///
/// An unreadable file or chunk does not fail the load. The affected frames are reported as
/// [`BadFrames`], and the caller must not hand them out.
pub(crate) enum BlockRequest {
    /// `None` once [`BlockRequest::wait`] has returned the handle.
    Cached(Option<DataHandle>),
    Loading(PendingLoad),
}

/// A load in progress. Its slot is leased as soon as the load is valid. Dropping this before then
/// cancels the load.
pub(crate) struct PendingLoad {
    ticket: Ticket,
    response: Receiver<Result<Option<DataHandle>>>,
    has_response: bool,
    bad_frames: Arc<Mutex<BadFrames>>,
    block_cache: Option<Arc<BlockCache>>,
}

impl BlockRequest {
    pub(super) fn new(
        ticket: Ticket,
        bad_frames: Arc<Mutex<BadFrames>>,
        block_cache: Option<Arc<BlockCache>>,
    ) -> Result<Self> {
        let (reply, response) = oneshot::channel();
        ticket.client.send(Job::wait(ticket.selector(), WaitMode::ForLoadAndLeases, reply))?;
        Ok(Self::Loading(PendingLoad {
            ticket,
            response,
            has_response: false,
            bad_frames,
            block_cache,
        }))
    }

    /// The load's sequence number, or `None` if the load has ended. Fetch threads serve the lowest
    /// number first.
    pub fn pending_load_number(&self) -> Option<u64> {
        match self {
            Self::Loading(load) if !load.response.has_message() => Some(load.ticket.load.0),
            _ => None,
        }
    }

    /// Whether the load has found any bad frames so far.
    pub fn has_bad_frames(&self) -> bool {
        matches!(self, Self::Loading(load) if !load.bad_frames.lock().is_empty())
    }

    /// Waits for the load, and returns `None` if the deadline passes first. The result is returned
    /// only once.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Option<Result<(DataHandle, BadFrames)>> {
        match self {
            Self::Cached(handle) => handle.take().map(|handle| Ok((handle, BadFrames::new()))),
            Self::Loading(load) => load.wait(deadline),
        }
    }
}

impl PendingLoad {
    fn wait(&mut self, deadline: Option<Instant>) -> Option<Result<(DataHandle, BadFrames)>> {
        let response = match deadline {
            Some(deadline) => self.response.recv_deadline(deadline),
            None => self.response.recv_ref().map_err(|_| RecvTimeoutError::Disconnected),
        };
        self.has_response = response.is_ok();
        match response {
            Ok(result) => {
                let bad_frames = std::mem::take(&mut *self.bad_frames.lock());
                if let Ok(Some(handle)) = &result
                    && let Some(block_cache) = &self.block_cache
                    && bad_frames.is_empty()
                {
                    block_cache.insert(handle);
                }
                Some(result.transpose()?.map(|handle| (handle, bad_frames)))
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(self.ticket.client.exit_reason())),
        }
    }
}

impl Drop for PendingLoad {
    fn drop(&mut self) {
        if !self.has_response {
            self.ticket.cancel();
        }
    }
}
