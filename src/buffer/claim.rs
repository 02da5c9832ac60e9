//! A load whose handle is asked for in advance, so that taking it costs no trip to the worker.

use std::sync::Arc;
use std::time::Instant;

use oneshot::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;

use super::job::Job;
use super::keeper::BlockCache;
use super::slot::Patience;
use super::{DataHandle, Ticket};
use crate::Result;
use crate::load::BadFrames;

/// A fault of a file spoils only the frames that it bears on, and these must not be handed out.
pub(crate) enum Claim {
    /// `None` once it has been given.
    Cached(Option<DataHandle>),
    Loading(Loading),
}

/// Leases its slot from the moment that the load is valid. Dropping it cancels a load that is not.
pub(crate) struct Loading {
    ticket: Ticket,
    answer: Receiver<Result<Option<DataHandle>>>,
    is_answered: bool,
    faults: Arc<Mutex<BadFrames>>,
    keeper: Option<Arc<BlockCache>>,
}

impl Claim {
    pub(super) fn new(
        ticket: Ticket,
        faults: Arc<Mutex<BadFrames>>,
        keeper: Option<Arc<BlockCache>>,
    ) -> Result<Self> {
        let (reply, answer) = oneshot::channel();
        ticket.client.send(Job::wait(ticket.wanted(), Patience::ForLeases, reply))?;
        Ok(Self::Loading(Loading { ticket, answer, is_answered: false, faults, keeper }))
    }

    /// The number of its load, if that has not ended. Readers serve the lowest first.
    pub fn unfinished(&self) -> Option<u64> {
        match self {
            Self::Loading(load) if !load.answer.has_message() => Some(load.ticket.load.0),
            _ => None,
        }
    }

    pub fn has_faults(&self) -> bool {
        matches!(self, Self::Loading(load) if !load.faults.lock().is_empty())
    }

    /// The outcome, which is given once; or `None` if the deadline comes first.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Option<Result<(DataHandle, BadFrames)>> {
        match self {
            Self::Cached(handle) => handle.take().map(|handle| Ok((handle, BadFrames::new()))),
            Self::Loading(load) => load.wait(deadline),
        }
    }
}

impl Loading {
    fn wait(&mut self, deadline: Option<Instant>) -> Option<Result<(DataHandle, BadFrames)>> {
        let answer = match deadline {
            Some(deadline) => self.answer.recv_deadline(deadline),
            None => self.answer.recv_ref().map_err(|_| RecvTimeoutError::Disconnected),
        };
        self.is_answered = answer.is_ok();
        match answer {
            Ok(outcome) => {
                let faults = std::mem::take(&mut *self.faults.lock());
                if let (Ok(Some(handle)), Some(keeper), true) =
                    (&outcome, &self.keeper, faults.is_empty())
                {
                    keeper.keep(handle);
                }
                Some(outcome.transpose()?.map(|handle| (handle, faults)))
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(self.ticket.client.fate())),
        }
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        if !self.is_answered {
            self.ticket.cancel();
        }
    }
}
