//! The callers' end of the IO worker's queue.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use oneshot::RecvTimeoutError;

use super::DataHandle;
use super::job::{Job, LoadSelector, Reply};
use super::slot::WaitMode;
use crate::load::{Counter, Counters};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Client {
    pub jobs: Sender<Job>,
    /// Why the worker stopped. The worker sets this however it exits.
    pub exit_reason: Arc<OnceLock<Error>>,
    pub counters: Arc<Counters>,
}

impl Client {
    pub fn send(&self, job: Job) -> Result<()> {
        if let Some(reason) = self.exit_reason.get() {
            return Err(reason.clone());
        }
        self.jobs.send(job).map_err(|_| self.exit_reason())
    }

    /// Sends a job, and waits for its answer.
    pub fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(job(reply))?;
        answer.recv().map_err(|_| self.exit_reason())?
    }

    pub fn poll(&self, selector: LoadSelector) -> Result<Option<DataHandle>> {
        self.ask(|reply| Job::wait(selector, WaitMode::NoWait, reply))
    }

    pub fn wait(&self, selector: LoadSelector) -> Result<DataHandle> {
        let job = |reply| Job::wait(selector, WaitMode::ForLoad, reply);
        let handle = self.count_as_blocked(selector, || self.ask(job))?;
        Ok(handle.expect("the worker answers a caller who waits with a handle or an error"))
    }

    pub fn wait_timeout(&self, selector: LoadSelector, timeout: Duration) -> Result<DataHandle> {
        let handle = self.poll_for(selector, WaitMode::ForLoadAndLeases, timeout)?;
        handle.ok_or(Error::Timeout { slot: selector.slot, waited: timeout })
    }

    pub fn poll_for(
        &self,
        selector: LoadSelector,
        wait_mode: WaitMode,
        timeout: Duration,
    ) -> Result<Option<DataHandle>> {
        let (reply, answer) = oneshot::channel();
        self.send(Job::wait(selector, wait_mode, reply))?;
        match self.count_as_blocked(selector, move || answer.recv_timeout(timeout)) {
            Ok(handle) => handle,
            // Asking again finds a slot that is valid, however short the timeout was. It also
            // lets the worker end a lease that was granted just after the timeout.
            Err(RecvTimeoutError::Timeout) => self.poll(selector),
            Err(RecvTimeoutError::Disconnected) => Err(self.exit_reason()),
        }
    }

    /// Runs `wait`, and counts its time as blocked.
    fn count_as_blocked<T>(&self, selector: LoadSelector, wait: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = wait();
        let waited = start.elapsed();
        self.counters.add_time(Counter::Blocked, waited);
        log::debug!("slot {}: a caller was blocked for {waited:.1?}", selector.slot);
        outcome
    }

    /// Waits until the worker has said why it stopped. Call this only after a send or a receive has
    /// failed, which happens only when the worker exits.
    pub fn exit_reason(&self) -> Error {
        self.exit_reason.wait().clone()
    }
}
