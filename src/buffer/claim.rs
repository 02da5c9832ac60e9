//! A load whose handle is asked for in advance, so that taking it costs no trip to the worker.

use std::sync::Arc;
use std::time::Instant;

use oneshot::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;

use super::job::{Job, Patience, Waiter};
use super::{DataHandle, Ticket};
use crate::Result;
use crate::load::Faults;

/// Leases its slot from the moment that the load is valid. Dropping it cancels a load that is not.
///
/// A fault of a file spoils only the frames that it bears on, and these must not be handed out.
pub(crate) struct Claim {
    ticket: Ticket,
    answer: Receiver<Result<Option<DataHandle>>>,
    is_answered: bool,
    faults: Arc<Mutex<Faults>>,
}

impl Claim {
    pub(super) fn new(ticket: Ticket, faults: Arc<Mutex<Faults>>) -> Result<Self> {
        let (reply, answer) = oneshot::channel();
        let waiter = Waiter { wanted: ticket.wanted(), patience: Patience::ForLeases, reply };
        ticket.client.send(Job::Handle(waiter))?;
        Ok(Self { ticket, answer, is_answered: false, faults })
    }

    /// Readers serve the load with the lowest number first.
    pub fn number(&self) -> u64 {
        self.ticket.load.0
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.lock().is_empty()
    }

    pub fn has_ended(&self) -> bool {
        self.answer.has_message()
    }

    /// The outcome, which is given once; or `None` if the deadline comes first.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Option<Result<(DataHandle, Faults)>> {
        let answer = match deadline {
            Some(deadline) => self.answer.recv_deadline(deadline),
            None => self.answer.recv_ref().map_err(|_| RecvTimeoutError::Disconnected),
        };
        self.is_answered = answer.is_ok();
        match answer {
            Ok(outcome) => {
                let faults = std::mem::take(&mut *self.faults.lock());
                Some(outcome.transpose()?.map(|handle| (handle, faults)))
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(self.ticket.client.fate())),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_answered {
            self.ticket.cancel();
        }
    }
}
