//! A load while it runs: what it has written, whether it has failed, and when it has ended.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;

use crate::dataset::{FileSelection, ResolvedChannel};
use crate::decode::StridedCopy;
use crate::device::Memory;
use crate::format::OpenFile;
use crate::layout::Indices;
use crate::store::CancelFlag;
use crate::util::escape::format_escaped;
use crate::{Device, Error, Result};

/// Which steps go where.
pub(crate) struct LoadRequest {
    /// Readers serve the lowest first.
    pub number: u64,
    /// In ascending order.
    pub steps: Indices,
    /// Nothing else may read or write it until the load has reported.
    pub target: Arc<Memory>,
    /// For each channel, the byte of the target at which its frames start, if it is to be loaded.
    pub offsets: Arc<[Option<usize>]>,
    /// If given, a fault of a file is noted here, and the load goes on.
    pub faults: Option<Arc<Mutex<BadFrames>>>,
}

/// The frames of a load that hold no valid data, by their position in it, each with the cause.
pub(crate) type BadFrames = BTreeMap<usize, Error>;

type Report = Box<dyn FnOnce(Result<()>) + Send + Sync>;

/// Reports when dropped, which is when its last task or batch has let go.
pub(super) struct Load {
    pub number: u64,
    pub target: Arc<Memory>,
    pub cancel: CancelFlag,
    /// Elements that are neither written by a finished kernel nor spoiled. A task that is lost
    /// leaves some.
    unwritten: AtomicU64,
    failure: OnceLock<Error>,
    faults: Option<Arc<Mutex<BadFrames>>>,
    report: Option<Report>,
}

impl Load {
    pub fn new(
        request: LoadRequest,
        elements: u64,
        report: impl FnOnce(Result<()>) + Send + Sync + 'static,
    ) -> (Arc<Self>, CancelFlag) {
        let cancel = CancelFlag::default();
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

/// One file's share of one channel of a load.
pub(super) struct Share {
    pub load: Arc<Load>,
    pub part: FileSelection,
    /// The byte of the target at which the channel's frames start.
    pub offset: usize,
    pub loaded: Arc<LoadedChannel>,
}

impl Share {
    pub fn open(&self) -> Result<(OpenFile, usize)> {
        let open = self.part.file().open()?;
        self.part.check_unchanged(&open)?;
        Ok((open, self.part.variable_index()))
    }

    /// As [`Load::spoil`], for blocks that could not be read.
    pub fn spoil(&self, blocks: &[StridedCopy], error: Error) -> Result<()> {
        let frame_len = self.loaded.channel.frame_len() as u64;
        blocks.iter().try_for_each(|block| {
            let [first, last] = block.target_ends().map(|element| (element / frame_len) as usize);
            self.load.spoil(first..last + 1, block.elements(), error.clone())
        })
    }

    pub fn warn_of_overflow(&self) {
        self.loaded.overflow.call_once(|| {
            let (what, output) = (self.describe(), self.part.decoding.output);
            log::warn!("{what} has values too large for {output}; they became infinite");
        });
    }

    /// `file: variable`, to start a message with.
    pub fn describe(&self) -> String {
        format_escaped!("{}: {}", self.part.file().path.display(), self.part.variable().name)
    }
}

/// A channel, with what its loads share.
pub(super) struct LoadedChannel {
    pub channel: Arc<ResolvedChannel>,
    /// The levels of its normalisation.
    pub levels: Option<Memory>,
    // Warnings that are given once.
    pub library_path: Once,
    pub overflow: Once,
}

impl LoadedChannel {
    pub fn new(device: &Device, channel: &Arc<ResolvedChannel>) -> Result<Arc<Self>> {
        let levels = channel.normalisation().map(|by| bytemuck::cast_slice(&by.levels));
        Ok(Arc::new(Self {
            channel: Arc::clone(channel),
            levels: levels.map(|bytes| Memory::with_contents(device, bytes)).transpose()?,
            library_path: Once::new(),
            overflow: Once::new(),
        }))
    }
}
