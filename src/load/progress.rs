//! A load while it runs: what it has written, whether it has failed, and when it has ended.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;

use crate::dataset::{Part, Track};
use crate::decode::Block;
use crate::device::Memory;
use crate::format::Indices;
use crate::plain::plainly;
use crate::{Device, Error, Result};

/// Which steps go where.
pub(crate) struct Request {
    /// Readers serve the lowest first.
    pub number: u64,
    /// In ascending order.
    pub steps: Indices,
    /// Nothing else may read or write it until the load has reported.
    pub target: Arc<Memory>,
    /// For each track, the byte of the target at which its frames start, if it is to be loaded.
    pub offsets: Arc<[Option<usize>]>,
    /// If given, a fault of a file is noted here, and the load goes on.
    pub faults: Option<Arc<Mutex<Faults>>>,
}

/// The frames of a load that hold no valid data, by their position in it, each with the cause.
pub(crate) type Faults = BTreeMap<usize, Error>;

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
    pub number: u64,
    pub target: Arc<Memory>,
    pub cancel: Cancel,
    /// Elements that are neither written by a finished kernel nor spoiled. A task that is lost
    /// leaves some.
    unwritten: AtomicU64,
    failure: OnceLock<Error>,
    faults: Option<Arc<Mutex<Faults>>>,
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
            number: request.number,
            target: request.target,
            cancel: cancel.clone(),
            unwritten: elements.into(),
            failure: OnceLock::new(),
            faults: request.faults,
            report: Some(Box::new(report)),
        };
        (Arc::new(load), cancel)
    }

    pub fn wrote(&self, elements: u64) {
        self.unwritten.fetch_sub(elements, Ordering::Relaxed);
    }

    /// Gives up `frames`, of which `elements` will never be written. Returns the error if it has to
    /// fail the whole load.
    pub fn spoil(&self, frames: Range<usize>, elements: u64, error: Error) -> Result<()> {
        let Some(faults) = self.faults.as_ref().filter(|_| error.bad_file().is_some()) else {
            return Err(error);
        };
        faults.lock().extend(frames.map(|frame| (frame, error.clone())));
        self.wrote(elements);
        Ok(())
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
    /// As [`Load::spoil`], for blocks that could not be read.
    pub fn spoil(&self, blocks: &[Block], error: Error) -> Result<()> {
        let frame_len = self.loaded.track.frame_len() as u64;
        blocks.iter().try_for_each(|block| {
            let [first, last] = block.target_ends().map(|element| (element / frame_len) as usize);
            self.load.spoil(first..last + 1, block.elements(), error.clone())
        })
    }

    pub fn warn_of_overflow(&self) {
        self.loaded.overflow.call_once(|| {
            let (what, output) = (self.describe(), self.part.recipe.output);
            log::warn!("{what} has values too large for {output}; they became infinite");
        });
    }

    /// `file: variable`, to start a message with.
    pub fn describe(&self) -> String {
        plainly!("{}: {}", self.part.file().path.display(), self.part.variable().name)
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
