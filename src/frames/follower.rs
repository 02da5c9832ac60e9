//! Looks for new steps on a thread of its own, so that a poll never waits for a listing or a scan.

use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::dataset::SeriesWatch;
use crate::error::catch_panic;
use crate::store::CancelFlag;
use crate::{Error, Result, Series};

/// The files are looked at only on request, so frames that are behind or paused cost the writer nothing.
pub(super) struct Follower {
    /// The series as the caller gave it.
    pub given: Series,
    /// Whether play cannot go on before the next look.
    pub is_waiting: bool,
    is_looking: bool,
    /// Both are `None` only while dropping.
    requests: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
    looks: Receiver<Result<Series>>,
    cancel: CancelFlag,
}

impl Follower {
    pub fn start(series: &Series) -> Result<Self> {
        let cancel = CancelFlag::default();
        let mut watch = SeriesWatch::new(series, cancel.clone())?;
        let (requests, requested) = crossbeam_channel::unbounded();
        let (answers, looks) = crossbeam_channel::unbounded();
        let serve = move || {
            // No request comes during a pause, which a drop cuts short.
            while requested.recv().is_ok()
                && requested.recv_timeout(watch.pause()) == Err(RecvTimeoutError::Timeout)
            {
                drop(answers.send(catch_panic("the follower", || watch.look())));
            }
        };
        let thread = thread::Builder::new().name("ncfeed-follow".into()).spawn(serve);
        Ok(Self {
            given: series.clone(),
            is_waiting: false,
            is_looking: false,
            requests: Some(requests),
            thread: Some(thread.map_err(Error::thread_spawn_failed)?),
            looks,
            cancel,
        })
    }

    /// The series as the next look finds it. That look starts now, unless it is under way.
    pub fn look(&mut self, deadline: Option<Instant>) -> Poll<Result<Series>> {
        if !std::mem::replace(&mut self.is_looking, true) {
            // If the thread has ended, the receiver says so.
            self.requests.iter().for_each(|requests| requests.send(()).unwrap_or(()));
        }
        let answer = match deadline {
            Some(deadline) => self.looks.recv_deadline(deadline),
            None => self.looks.recv().map_err(Into::into),
        };
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            return Poll::Pending;
        }
        self.is_looking = false;
        Poll::Ready(answer.unwrap_or(Err(Error::WorkerGone)))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.requests = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}
