//! A load while it runs: what it has written, whether it has failed, and when it has ended.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};

use crate::dataset::Part;
use crate::device::Memory;
use crate::format::Slice;
use crate::{Error, Result};

/// Which steps go where.
pub(crate) struct Request {
    pub steps: Slice,
    /// Nothing else may read or write it until the load has reported.
    pub target: Arc<Memory>,
    /// For each track, the byte of the target at which its frames start, if it is to be loaded.
    pub offsets: Arc<[Option<usize>]>,
}

/// Stops a load. Reads that have begun run to their end.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

type Report = Box<dyn FnOnce(Result<()>) + Send + Sync>;

/// Reports when dropped, which is when its last task or batch has let go.
pub(super) struct Load {
    pub target: Arc<Memory>,
    pub cancel: Cancel,
    /// Elements that no finished kernel has written. A task that is lost leaves some.
    unwritten: AtomicU64,
    failure: OnceLock<Error>,
    report: Option<Report>,
}

impl Load {
    pub fn new(
        request: Request,
        elements: u64,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> (Arc<Self>, Cancel) {
        let cancel = Cancel::default();
        let load = Self {
            target: request.target,
            cancel: cancel.clone(),
            unwritten: elements.into(),
            failure: OnceLock::new(),
            report: Some(Box::new(report)),
        };
        (Arc::new(load), cancel)
    }

    pub fn wrote(&self, elements: u64) {
        self.unwritten.fetch_sub(elements, Ordering::Relaxed);
    }

    /// Keeps the first failure, and stops the rest of the load.
    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.cancel.cancel();
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let outcome = match (self.failure.take(), *self.unwritten.get_mut()) {
            (Some(error), _) => Err(error),
            (None, 0) => Ok(()),
            (None, _) => Err(Error::Cancelled),
        };
        if let Some(report) = self.report.take() {
            report(outcome);
        }
    }
}

/// One file's share of one track of a load.
pub(super) struct Share {
    pub load: Arc<Load>,
    pub part: Part,
    /// The byte of the target at which the track's frames start.
    pub offset: usize,
    pub warnings: Arc<Warnings>,
}

impl Share {
    /// `file: variable`, to start a message with.
    pub fn describe(&self) -> String {
        format!("{}: {}", self.part.file().path.display(), self.part.variable().name)
    }
}

/// What is said once for each track.
pub(super) struct Warnings {
    pub library_path: Once,
    pub overflow: Once,
}

impl Default for Warnings {
    fn default() -> Self {
        Self { library_path: Once::new(), overflow: Once::new() }
    }
}
