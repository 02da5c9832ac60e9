//! The memory layout of a buffer: which channels each slot holds, and at which offsets.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::{Device, Error, Result, Steps};

/// Each field in a slot has the same alignment as the allocation itself.
const FIELD_ALIGNMENT: usize = 256;

/// A buffer's channels and slots. A switch replaces it as a whole.
pub(super) struct BufferLayout {
    pub device: Device,
    /// At least one channel is not static. The channels of a ring have the same steps.
    pub channels: Vec<Arc<ResolvedChannel>>,
    /// Slots are numbered consecutively across the rings. Only `Frames` uses more than one ring.
    pub rings: Vec<Ring>,
    /// The single frame of each static channel, by channel index. Written only while the buffer is
    /// built.
    pub statics: Vec<Option<Arc<Memory>>>,
}

/// A set of equally sized slots that hold the same channels.
pub(crate) struct Ring {
    pub slots: usize,
    /// The capacity of a slot, in steps.
    pub slot_steps: usize,
    /// The byte offset in a slot of each channel's frames, or `None` for a channel that the ring
    /// does not hold.
    pub offsets: Arc<[Option<usize>]>,
    pub slot_bytes: usize,
    /// The bytes of one step, summed over the ring's channels.
    pub step_bytes: usize,
}

impl Ring {
    /// Lays out a ring for the non-static channels whose index satisfies `includes_channel`.
    pub fn new(
        channels: &[Arc<ResolvedChannel>],
        includes_channel: impl Fn(usize) -> bool,
        slots: usize,
        slot_steps: usize,
    ) -> Self {
        let mut slot_bytes = 0usize;
        let mut step_bytes = 0usize;
        let mut append = |channel: &ResolvedChannel| {
            let offset = slot_bytes.checked_next_multiple_of(FIELD_ALIGNMENT).unwrap_or(usize::MAX);
            slot_bytes = offset.saturating_add(channel.frame_bytes().saturating_mul(slot_steps));
            step_bytes = step_bytes.saturating_add(channel.frame_bytes());
            offset
        };
        let channels = channels.iter().enumerate();
        let offsets = channels.map(|(index, channel)| {
            (!channel.is_static && includes_channel(index)).then(|| append(channel))
        });
        Self { slots, slot_steps, offsets: offsets.collect(), slot_bytes, step_bytes }
    }

    /// The total size of all slots.
    pub fn bytes(&self) -> usize {
        self.slot_bytes.saturating_mul(self.slots)
    }
}

impl BufferLayout {
    pub fn new(
        device: Device,
        channels: Vec<Arc<ResolvedChannel>>,
        rings: Vec<Ring>,
        loaded_statics: &[Option<Arc<Memory>>],
    ) -> Result<Self> {
        let allocate =
            |channel: &ResolvedChannel| Memory::new(&device, channel.frame_bytes()).map(Arc::new);
        let statics =
            channels.iter().enumerate().map(|(index, channel)| match loaded_statics.get(index) {
                Some(Some(memory)) => Ok(Some(Arc::clone(memory))),
                _ => channel.is_static.then(|| allocate(channel)).transpose(),
            });
        let statics = statics.collect::<Result<_>>()?;
        Ok(Self { device, channels, rings, statics })
    }

    /// The ring of each slot, in slot order.
    pub fn slots(&self) -> impl Iterator<Item = &Ring> {
        self.rings.iter().flat_map(|ring| std::iter::repeat_n(ring, ring.slots))
    }

    pub fn ring_of(&self, slot: usize) -> &Ring {
        self.slots().nth(slot).expect("slot numbers are checked where they come in")
    }

    /// An upper bound on the bytes of alignment padding in a slot.
    pub fn padding(channels: &[Arc<ResolvedChannel>]) -> usize {
        (channels.len() - 1) * FIELD_ALIGNMENT
    }

    pub fn steps(&self) -> &Steps {
        &lead_channel(&self.channels).steps
    }

    /// The steps in one file of the lead channel.
    pub fn steps_of_file(&self, file: usize) -> Result<Range<usize>> {
        self.steps().of_file(file).ok_or_else(|| {
            let name = &lead_channel(&self.channels).name;
            let count = self.steps().paths().len();
            Error::InvalidArgument(format!(
                "there is no file {file}: the series of {name} has {count}, numbered from 0"
            ))
        })
    }

    /// The bytes of `steps` steps, summed over the non-static channels.
    pub fn bytes_for_steps(&self, steps: usize) -> usize {
        step_bytes(&self.channels).saturating_mul(steps)
    }

    /// The index of the channel called `name`.
    pub fn channel_index(&self, name: &str) -> Result<usize> {
        self.channels.iter().position(|channel| channel.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.channels.iter().map(|channel| &*channel.name).collect();
            Error::InvalidArgument(format!(
                "the buffer does not load {name:?}; it loads: {}",
                names.join(", ")
            ))
        })
    }
}

/// The lead channel, which defines the buffer's files and times: the first channel that is not
/// static.
pub(crate) fn lead_channel(channels: &[Arc<ResolvedChannel>]) -> &Arc<ResolvedChannel> {
    channels.iter().find(|channel| !channel.is_static).unwrap_or(&channels[0])
}

/// The bytes of one step, summed over the non-static channels.
pub(crate) fn step_bytes(channels: &[Arc<ResolvedChannel>]) -> usize {
    frame_bytes(channels.iter().filter(|channel| !channel.is_static))
}

/// The bytes of all static channels.
pub(super) fn static_bytes(channels: &[Arc<ResolvedChannel>]) -> usize {
    frame_bytes(channels.iter().filter(|channel| channel.is_static))
}

fn frame_bytes<'a>(channels: impl Iterator<Item = &'a Arc<ResolvedChannel>>) -> usize {
    channels.fold(0, |bytes, channel| bytes.saturating_add(channel.frame_bytes()))
}
