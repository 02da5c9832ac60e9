//! A load while it runs: what it has written, whether it has failed, and when it has ended.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::range_warning::MarkTally;
use crate::dataset::Patch;
use crate::device::Memory;
use crate::error::catch_panic;
use crate::layout::Indices;
use crate::store::CancelFlag;
use crate::{Error, Result};

/// Which steps to load, and where they go.
pub(crate) struct LoadRequest {
    /// The queues of the stages serve the load with the lowest number first.
    pub number: u64,
    /// In ascending order.
    pub steps: Indices,
    /// The memory to fill, usually a slot. Nothing else may read or write it until the load has
    /// reported.
    pub target: Arc<Memory>,
    /// For each channel, the byte of the target at which its frames start, or `None` to leave it out.
    pub offsets: Arc<[Option<usize>]>,
    pub patches: Patches,
    /// If given, frames that cannot be read from a bad file are listed here, and the load goes on.
    pub bad_frames: Option<Arc<Mutex<BadFrames>>>,
}

/// By channel, the only parts of its frames that a load fills. They do not overlap, and are in the order of
/// their frames. A channel that is not listed is filled whole.
pub(crate) type Patches = BTreeMap<usize, Vec<Patch>>;

/// The frames that hold no valid data, by their position in the load, each with the cause.
pub(crate) type BadFrames = BTreeMap<usize, Error>;

type Report = Box<dyn FnOnce(Result<()>) + Send + Sync>;

/// A running load. It reports its outcome when it is dropped, which is when its last job or upload
/// has ended.
pub(super) struct Load {
    pub number: u64,
    pub target: Arc<Memory>,
    pub cancel: CancelFlag,
    pub marks: Mutex<MarkTally>,
    /// Elements that no finished kernel has written, and that are in no bad frame. The load is valid
    /// only if this reaches zero, so a job that is lost cannot go unnoticed.
    unwritten: AtomicU64,
    failure: OnceLock<Error>,
    bad_frames: Option<Arc<Mutex<BadFrames>>>,
    report: Option<Report>,
}

impl Load {
    pub fn new(
        request: &LoadRequest,
        elements: u64,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            number: request.number,
            target: Arc::clone(&request.target),
            cancel: CancelFlag::default(),
            marks: Mutex::default(),
            unwritten: elements.into(),
            failure: OnceLock::new(),
            bad_frames: request.bad_frames.clone(),
            report: Some(Box::new(report)),
        })
    }

    pub fn count_written(&self, elements: u64) {
        self.unwritten.fetch_sub(elements, Ordering::Relaxed);
    }

    /// Lists `frames` as bad, unless the load cannot [tolerate](Self::tolerate) the error. The caller
    /// must then count the elements that no kernel will write.
    pub fn mark_bad(&self, frames: Range<usize>, error: Error) -> Result<()> {
        let error = self.tolerate(error)?;
        self.add_bad_frames(frames.map(|frame| (frame, error.clone())).collect());
        Ok(())
    }

    /// Gives the error back as `Err` if it must fail the whole load: if the error is not the fault of
    /// a file, or if the request keeps no list of bad frames.
    pub fn tolerate(&self, error: Error) -> Result<Error> {
        if self.bad_frames.is_some() && error.bad_file().is_some() { Ok(error) } else { Err(error) }
    }

    /// Lists frames whose errors the load has tolerated.
    pub fn add_bad_frames(&self, frames: BadFrames) {
        if let Some(bad_frames) = self.bad_frames.as_ref().filter(|_| !frames.is_empty()) {
            bad_frames.lock().extend(frames);
        }
    }

    /// Keeps the first failure, and stops the rest of the load.
    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.cancel.cancel();
    }

    /// Runs one job of this load, unless the load is cancelled. An error or a panic fails the load.
    /// `thread` names the calling thread in the error for a panic.
    pub fn run_job(&self, thread: &'static str, job: impl FnOnce() -> Result<()>) {
        if !self.cancel.is_cancelled()
            && let Err(error) = catch_panic(thread, job)
        {
            self.fail(error);
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let outcome = match (self.failure.take(), *self.unwritten.get_mut()) {
            (Some(error), _) => Err(error),
            (None, 0) => Ok(()),
            (None, _) => Err(Error::Cancelled),
        };
        if outcome.is_ok() {
            let bad_frames = self.bad_frames.as_deref();
            let is_whole = |frame| bad_frames.is_none_or(|bad| !bad.lock().contains_key(&frame));
            self.marks.get_mut().warn(is_whole);
        }
        if let Some(report) = self.report.take() {
            report(outcome);
        }
    }
}
