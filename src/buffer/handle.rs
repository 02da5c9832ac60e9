//! A leased slot.

use std::fmt;
use std::sync::Arc;

use crossbeam_channel::Sender;

use super::job::Job;
use super::ring::{Layout, Ring};
use super::slot::Event;
use crate::device::Memory;
use crate::layout::Indices;
use crate::{Error, Field, Result, Time};

/// A lease on a valid slot. No load writes to the slot while a handle to it lives.
///
/// Drop it as soon as its kernels are queued: the slot is reused only after they have run.
pub struct DataHandle {
    layout: Arc<Layout>,
    pub(super) memory: Arc<Memory>,
    slot: usize,
    pub(super) steps: Indices,
    /// Where each channel's frames start in the memory.
    offsets: Arc<[Option<usize>]>,
    /// Told when the lease ends. `None` if the memory is a cache's, and not the slot's.
    worker: Option<Sender<Job>>,
}

impl DataHandle {
    pub(super) fn new(
        layout: &Arc<Layout>,
        memory: &Arc<Memory>,
        slot: usize,
        steps: Indices,
        worker: Sender<Job>,
    ) -> Self {
        let offsets = Arc::clone(&layout.ring_of(slot).offsets);
        Self {
            layout: Arc::clone(layout),
            memory: Arc::clone(memory),
            slot,
            steps,
            offsets,
            worker: Some(worker),
        }
    }

    /// Stands in for a load of `slot`, with memory that is laid out as a slot of `ring`.
    pub(super) fn cached(
        layout: &Arc<Layout>,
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
            worker: None,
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
        self.steps().map(|step| self.layout.steps().time(step))
    }

    /// One of the variables that the buffer loads.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.find(name).map(|at| self.field_at(at, None))
    }

    /// All of them, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.layout.channels.len()).map(|at| self.field_at(at, None))
    }

    /// One frame of a variable, without the step dimension. `index` counts the slot's steps.
    pub fn frame(&self, name: &str, index: usize) -> Result<Field<'_>> {
        let step = self.steps.get(index).ok_or_else(|| {
            let (slot, count) = (self.slot, self.steps.len());
            Error::InvalidArgument(format!(
                "slot {slot} has no frame {index}: it has {count}, numbered from 0"
            ))
        })?;
        self.find(name).map(|at| self.field_at(at, Some((index, step))))
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.worker.is_none()
    }

    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.layout.find(name)
    }

    /// A channel that is static or in this slot: all of it, or the frame with this index and step.
    pub(crate) fn field_at(&self, at: usize, frame: Option<(usize, usize)>) -> Field<'_> {
        let channel = &self.layout.channels[at];
        let (index, step) = frame.unwrap_or_else(|| (0, self.steps.get(0).unwrap_or(0)));
        let (memory, offset, frames) = match (&self.layout.statics[at], self.offsets[at]) {
            (Some(memory), _) => (memory, 0, 1),
            (None, Some(start)) => {
                (&self.memory, start + index * channel.frame_bytes(), self.steps.len())
            }
            (None, None) => unreachable!("a channel is taken from a slot of its own ring"),
        };
        Field::new(channel, memory, offset, step, frame.is_none().then_some(frames))
    }
}

impl Drop for DataHandle {
    fn drop(&mut self) {
        // A worker that is gone needs no telling.
        drop(self.worker.take().map(|worker| worker.send(Job::Slot(self.slot, Event::LeaseEnded))));
    }
}

impl fmt::Debug for DataHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataHandle(slot {}, steps {})", self.slot, self.steps)
    }
}
