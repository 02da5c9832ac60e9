//! [`Frame`] and [`Window`]: what the iterator gives to the caller.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::buffer::SlotFrame;
use crate::{DataHandle, Field, Result, Time};

/// One step of every channel. A frame keeps its blocks resident, and may outlive the
/// [`Frames`](crate::Frames) that gave it.
///
/// Drop a frame as soon as its kernels are queued: the memory is reused only after they have run.
#[derive(Clone)]
pub struct Frame {
    step: usize,
    time: Option<Time>,
    /// One for each prefetch ring.
    locations: Vec<FrameLocation>,
    /// For each channel, its index into `locations`.
    ring_of_channel: Arc<[usize]>,
}

/// Where the channels of one prefetch ring have a frame's step.
#[derive(Clone)]
pub(super) struct FrameLocation {
    pub block: Arc<DataHandle>,
    pub index_in_block: usize,
}

impl Frame {
    pub(super) fn new(
        step: usize,
        time: Option<Time>,
        locations: Vec<FrameLocation>,
        ring_of_channel: Arc<[usize]>,
    ) -> Self {
        Self { step, time, locations, ring_of_channel }
    }

    /// The number of the step, counted through the whole series.
    pub fn step(&self) -> usize {
        self.step
    }

    /// The time of the step, if the series has times.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// One channel, with its shape and coordinates.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.find(name).map(|channel| self.field_at(channel))
    }

    /// All channels, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.channel_count()).map(|channel| self.field_at(channel))
    }

    /// The index of the channel with this name.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.locations[0].block.find(name)
    }

    pub(crate) fn field_at(&self, channel: usize) -> Field<'_> {
        self.frames_at(channel, None)
    }

    /// A channel of this frame and of those after it in its block, `count` in all.
    pub(super) fn run_field_at(&self, channel: usize, count: usize) -> Field<'_> {
        self.frames_at(channel, Some(count))
    }

    pub(super) fn channel_count(&self) -> usize {
        self.ring_of_channel.len()
    }

    /// The frame that lies `distance` frames further on in each of this frame's blocks.
    pub(super) fn later_in_blocks(&self, distance: usize, step: usize) -> Self {
        let mut later = Self { step, time: self.time_of(step), ..self.clone() };
        for location in &mut later.locations {
            location.index_in_block += distance;
        }
        later
    }

    /// The time of any step of the series.
    pub(super) fn time_of(&self, step: usize) -> Option<Time> {
        self.locations[0].block.time_of(step)
    }

    fn frames_at(&self, channel: usize, count: Option<usize>) -> Field<'_> {
        let location = &self.locations[self.ring_of_channel[channel]];
        let first = SlotFrame { index: location.index_in_block, step: self.step };
        location.block.frames_at(channel, first, count)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time.map(|time| format!(" at {time}")).unwrap_or_default();
        write!(f, "Frame(step {}{time})", self.step)
    }
}

/// The frames that are given together: one by default. A window derefs to a slice of frames, which
/// are in the order of the chosen steps whichever way the windows are played.
#[derive(Debug, Clone)]
pub struct Window {
    frames: Vec<Frame>,
    epoch: u64,
}

impl Window {
    pub(super) fn new(frames: Vec<Frame>, epoch: u64) -> Self {
        Self { frames, epoch }
    }

    /// The epoch that the window belongs to. Each pass of a loop is one epoch.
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
