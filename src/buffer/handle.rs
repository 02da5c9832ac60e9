//! [`DataHandle`]: a lease on a loaded slot.

use std::fmt;
use std::sync::Arc;

use super::layout::{BufferLayout, Ring};
use crate::device::Memory;
use crate::layout::Indices;
use crate::{Error, Field, Result, Time};

/// A lease on a valid slot. No load writes to the slot while a handle to it lives.
///
/// Drop the handle as soon as the kernels that read it are queued: the slot is reused only after
/// they have run.
pub struct DataHandle {
    layout: Arc<BufferLayout>,
    pub(super) memory: Arc<Memory>,
    slot: usize,
    pub(super) steps: Indices,
    /// The byte offset in `memory` of each channel's frames, or `None` for a channel that is not in
    /// this slot.
    offsets: Arc<[Option<usize>]>,
    /// Tells the IO worker that the lease has ended. `None` for a cache hit, which leases no slot.
    end_lease: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl DataHandle {
    pub(super) fn new(
        layout: &Arc<BufferLayout>,
        memory: &Arc<Memory>,
        slot: usize,
        steps: Indices,
        end_lease: impl FnOnce() + Send + Sync + 'static,
    ) -> Self {
        let offsets = Arc::clone(&layout.ring_of(slot).offsets);
        Self {
            layout: Arc::clone(layout),
            memory: Arc::clone(memory),
            slot,
            steps,
            offsets,
            end_lease: Some(Box::new(end_lease)),
        }
    }

    /// A handle to a cache hit, in place of a load of `slot`. `memory` is laid out like a slot of
    /// `ring`.
    pub(super) fn cached(
        layout: &Arc<BufferLayout>,
        memory: Arc<Memory>,
        slot: usize,
        steps: Indices,
        ring: Ring,
    ) -> Self {
        Self {
            layout: Arc::clone(layout),
            memory,
            slot,
            steps,
            offsets: ring.offsets,
            end_lease: None,
        }
    }

    /// The slot's number.
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// The steps that the slot holds, numbered through the whole series.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.steps.iter()
    }

    /// The time of each of [`Self::steps`], where it is known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = Option<Time>> {
        self.steps().map(|step| self.time_of(step))
    }

    /// The time of any step of the series.
    pub(crate) fn time_of(&self, step: usize) -> Option<Time> {
        self.layout.steps().time(step)
    }

    /// One of the variables that the buffer loads.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.find(name).map(|channel_index| self.field_at(channel_index))
    }

    /// All variables that the buffer loads, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.layout.channels.len()).map(|channel_index| self.field_at(channel_index))
    }

    /// One frame of a variable, without the step dimension. `index` counts the slot's steps.
    pub fn frame(&self, name: &str, index: usize) -> Result<Field<'_>> {
        let step = self.steps.get(index).ok_or_else(|| {
            let slot = self.slot;
            let count = self.steps.len();
            Error::InvalidArgument(format!(
                "slot {slot} has no frame {index}: it has {count}, numbered from 0"
            ))
        })?;
        let frame = SlotFrame { index, step };
        self.find(name).map(|channel_index| self.frames_at(channel_index, frame, None))
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.end_lease.is_none()
    }

    /// The index of the channel called `name`.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.layout.channel_index(name)
    }

    /// All frames of a channel that is static or in this slot.
    pub(crate) fn field_at(&self, channel_index: usize) -> Field<'_> {
        let first = SlotFrame { index: 0, step: self.steps.get(0).unwrap_or(0) };
        self.frames_at(channel_index, first, Some(self.steps.len()))
    }

    /// `count` frames from `first` on, of a channel that is static or in this slot. `None` gives
    /// `first` alone, without a step dimension.
    pub(crate) fn frames_at(
        &self,
        channel_index: usize,
        first: SlotFrame,
        count: Option<usize>,
    ) -> Field<'_> {
        let channel = &self.layout.channels[channel_index];
        let (memory, offset) = self.memory_of_frame(channel_index, first.index);
        let count = if channel.is_static { count.map(|_| 1) } else { count };
        Field::new(channel, memory, offset, first.step, count)
    }

    /// The allocation that holds a frame of a channel that is static or in this slot, and the frame's
    /// byte offset in it. `index` counts the slot's frames.
    pub(crate) fn memory_of_frame(&self, channel_index: usize, index: usize) -> (&Memory, usize) {
        match (&self.layout.statics[channel_index], self.offsets[channel_index]) {
            (Some(memory), _) => (memory, 0),
            (None, Some(start)) => {
                (&self.memory, start + index * self.layout.channels[channel_index].frame_bytes())
            }
            (None, None) => unreachable!("the slot's ring holds the channel"),
        }
    }
}

/// One of the frames in a slot.
#[derive(Clone, Copy)]
pub(crate) struct SlotFrame {
    /// Counts the slot's frames.
    pub index: usize,
    pub step: usize,
}

impl Drop for DataHandle {
    fn drop(&mut self) {
        if let Some(end_lease) = self.end_lease.take() {
            end_lease();
        }
    }
}

impl fmt::Debug for DataHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataHandle(slot {}, steps {})", self.slot, self.steps)
    }
}
