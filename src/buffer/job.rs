//! The IO worker's queue: what can be put on it, and the callers' end of it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use oneshot::RecvTimeoutError;
use parking_lot::Mutex;

use super::axis::AxisData;
use super::slot::{Event, LoadId, Patience, Waiter};
use super::{DataHandle, Size};
use crate::layout::Indices;
use crate::load::{BadFrames, Counter, Counters};
use crate::{DType, Error, Result};

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;
pub(super) type HandleReply = Reply<Option<DataHandle>>;

/// One queue carries everything, so a caller's jobs and dropped leases take effect in order.
pub(super) enum Job {
    Load {
        slot: usize,
        load: LoadId,
        steps: Indices,
        faults: Option<Arc<Mutex<BadFrames>>>,
    },
    /// Anything else that happens to a slot: from a caller, a lease or a background thread.
    Slot(usize, Event<HandleReply>),
    Size {
        file: usize,
        reply: Reply<Size>,
    },
    Axis {
        file: usize,
        name: String,
        dtype: DType,
        reply: Reply<AxisData>,
    },
    Stop,
    #[cfg(feature = "testing")]
    Crash,
}

impl Job {
    pub fn wait(Wanted { slot, load }: Wanted, patience: Patience, reply: HandleReply) -> Self {
        Self::Slot(slot, Event::Wait(Waiter { load, patience, reply }))
    }
}

/// A slot, and which load of it; `None` is whichever is newest.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wanted {
    pub slot: usize,
    pub load: Option<LoadId>,
}

#[derive(Clone)]
pub(super) struct Client {
    pub jobs: Sender<Job>,
    /// Why the worker stopped. It sets this on every way out.
    pub fate: Arc<OnceLock<Error>>,
    pub counters: Arc<Counters>,
}

impl Client {
    pub fn send(&self, job: Job) -> Result<()> {
        self.fate.get().map_or(Ok(()), |fate| Err(fate.clone()))?;
        self.jobs.send(job).map_err(|_| self.fate())
    }

    /// Sends a job, and waits for its answer.
    pub fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(job(reply))?;
        answer.recv().map_err(|_| self.fate())?
    }

    pub fn poll(&self, wanted: Wanted) -> Result<Option<DataHandle>> {
        self.ask(|reply| Job::wait(wanted, Patience::None, reply))
    }

    pub fn wait(&self, wanted: Wanted) -> Result<DataHandle> {
        let job = |reply| Job::wait(wanted, Patience::ForLoad, reply);
        let handle = self.blocked(wanted, || self.ask(job))?;
        Ok(handle.expect("the worker answers a patient waiter with a handle or an error"))
    }

    pub fn wait_timeout(&self, wanted: Wanted, timeout: Duration) -> Result<DataHandle> {
        let handle = self.poll_for(wanted, Patience::ForLeases, timeout)?;
        handle.ok_or(Error::Timeout { slot: wanted.slot, waited: timeout })
    }

    pub fn poll_for(
        &self,
        wanted: Wanted,
        patience: Patience,
        timeout: Duration,
    ) -> Result<Option<DataHandle>> {
        let (reply, answer) = oneshot::channel();
        self.send(Job::wait(wanted, patience, reply))?;
        match self.blocked(wanted, move || answer.recv_timeout(timeout)) {
            Ok(handle) => handle,
            // A slot that is valid is never reported late, however short the timeout. Asking
            // again also waits out a lease granted just too late, which would else linger.
            Err(RecvTimeoutError::Timeout) => self.poll(wanted),
            Err(RecvTimeoutError::Disconnected) => Err(self.fate()),
        }
    }

    fn blocked<T>(&self, wanted: Wanted, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = wait();
        let waited = start.elapsed();
        self.counters.add_time(Counter::Blocked, waited);
        log::debug!("slot {}: a caller was blocked for {waited:.1?}", wanted.slot);
        outcome
    }

    /// For when the worker has let go of a channel, which it does only on its way out.
    pub fn fate(&self) -> Error {
        self.fate.wait().clone()
    }
}
