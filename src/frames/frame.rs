//! What the caller is given: windows of frames.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{DataHandle, Field, Result, Time};

/// One step of every channel. It keeps its blocks resident, and may outlive its [`Frames`](crate::Frames).
///
/// Drop it as soon as its kernels are queued: the memory is reused only after they have run.
#[derive(Clone)]
pub struct Frame {
    step: usize,
    time: Option<Time>,
    /// For each lane, the block and the step's position in it.
    blocks: Vec<(Arc<DataHandle>, usize)>,
    /// The lane of each channel.
    lane_of: Arc<[usize]>,
}

impl Frame {
    pub(super) fn new(
        step: usize,
        time: Option<Time>,
        blocks: Vec<(Arc<DataHandle>, usize)>,
        lane_of: Arc<[usize]>,
    ) -> Self {
        Self { step, time, blocks, lane_of }
    }

    /// Its number, counted through the whole series.
    pub fn step(&self) -> usize {
        self.step
    }

    /// When it is, where that is known.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// One channel, with its shape and coordinates.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.find(name).map(|at| self.field_at(at))
    }

    /// All of them, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.lane_of.len()).map(|at| self.field_at(at))
    }

    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.blocks[0].0.find(name)
    }

    pub(crate) fn field_at(&self, at: usize) -> Field<'_> {
        let (block, index) = &self.blocks[self.lane_of[at]];
        block.field_at(at, Some((*index, self.step)))
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time.map(|time| format!(" at {time}")).unwrap_or_default();
        write!(f, "Frame(step {}{time})", self.step)
    }
}

/// The frames that are given together: one by default. It derefs to a slice of them, which are in
/// the order of the chosen steps whichever way the windows are played.
#[derive(Debug, Clone)]
pub struct Window {
    frames: Vec<Frame>,
    epoch: u64,
}

impl Window {
    pub(super) fn new(frames: Vec<Frame>, epoch: u64) -> Self {
        Self { frames, epoch }
    }

    /// The epoch that it belongs to. Each time round a loop is one.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }
}

impl Deref for Window {
    type Target = [Frame];

    fn deref(&self) -> &[Frame] {
        &self.frames
    }
}
