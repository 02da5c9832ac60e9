//! A load while it runs: what it has written, whether it has failed, and when it has ended.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};

use crate::dataset::{Part, Track};
use crate::device::Memory;
use crate::format::Indices;
use crate::{Device, Error, Result};

/// Which steps go where.
pub(crate) struct Request {
    /// In ascending order.
    pub steps: Indices,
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
    /// Loads are numbered as they start.
    pub number: u64,
    pub target: Arc<Memory>,
    pub cancel: Cancel,
    /// Elements that no finished kernel has written. A task that is lost leaves some.
    unwritten: AtomicU64,
    failure: OnceLock<Error>,
    report: Option<Report>,
}

impl Load {
    pub fn new(
        number: u64,
        request: Request,
        elements: u64,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> (Arc<Self>, Cancel) {
        let cancel = Cancel::default();
        let load = Self {
            number,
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
    pub loaded: Arc<LoadedTrack>,
}

impl Share {
    /// `file: variable`, to start a message with.
    pub fn describe(&self) -> String {
        format!("{}: {}", self.part.file().path.display(), self.part.variable().name)
    }
}

/// A track, with what its loads share.
pub(super) struct LoadedTrack {
    pub track: Arc<Track>,
    /// The levels of its normalisation.
    pub levels: Option<Memory>,
    // Warnings that are given once.
    pub library_path: Once,
    pub overflow: Once,
}

impl LoadedTrack {
    pub fn new(device: &Device, track: &Arc<Track>) -> Result<Arc<Self>> {
        let levels = track.normalisation().map(|by| bytemuck::cast_slice(&by.levels));
        Ok(Arc::new(Self {
            track: Arc::clone(track),
            levels: levels.map(|bytes| Memory::with_contents(device, bytes)).transpose()?,
            library_path: Once::new(),
            overflow: Once::new(),
        }))
    }
}
