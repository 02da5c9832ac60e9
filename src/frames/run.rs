//! [`Run`]: consecutive frames as one array for each channel.

use std::fmt;
use std::ops::Range;

use super::frame::Frame;
use crate::{Error, Field, Result, Time};

/// Frames that follow one another both in play and in device memory, so that one launch serves all.
/// [`Frames::runs`](crate::Frames::runs) gives them, with no copy.
///
/// Like a [`Frame`], a run keeps its blocks resident. Drop it as soon as its kernels are queued.
#[derive(Clone)]
pub struct Run {
    first: Frame,
    /// The step of each frame. Never empty.
    steps: Vec<usize>,
    epoch: u64,
}

impl Run {
    /// The frames of `steps` must be valid, and lie one after another in the blocks of `first`.
    pub(super) fn new(first: Frame, steps: Vec<usize>, epoch: u64) -> Self {
        Self { first, steps, epoch }
    }

    /// The step of each frame, counted through the whole series. There is at least one.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The time of each of [`Self::steps`], where it is known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = Option<Time>> {
        self.steps.iter().map(|&step| self.first.time_of(step))
    }

    /// The epoch that all the frames belong to.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// One channel, with the shape `[steps, ...frame]`. A static channel has one step.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.find(name).map(|channel| self.field_at(channel))
    }

    /// All channels, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.first.channel_count()).map(|channel| self.field_at(channel))
    }

    /// One of the frames, counted from 0.
    pub fn frame(&self, index: usize) -> Result<Frame> {
        let &step = self.steps.get(index).ok_or_else(|| {
            let count = self.steps.len();
            let fault = format!("the run has no frame {index}: it has {count}, numbered from 0");
            Error::InvalidArgument(fault)
        })?;
        Ok(self.first.later_in_blocks(index, step))
    }

    /// Some of the frames, of which there is at least one.
    pub(super) fn part(&self, frames: Range<usize>) -> Self {
        let first = self.first.later_in_blocks(frames.start, self.steps[frames.start]);
        Self::new(first, self.steps[frames].into(), self.epoch)
    }

    /// The index of the channel with this name.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.first.find(name)
    }

    pub(crate) fn field_at(&self, channel: usize) -> Field<'_> {
        self.first.run_field_at(channel, self.steps.len())
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Run({} frames from step {})", self.steps.len(), self.first.step())
    }
}
