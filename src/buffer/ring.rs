//! The fixed facts of a buffer: what a slot holds, and where.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::{Device, Error, Result, Steps};

/// Each field starts as well aligned as the allocation itself.
const FIELD_ALIGNMENT: usize = 256;

pub(super) struct Layout {
    pub device: Device,
    /// At least one is stepped, and those that are have the same steps.
    pub channels: Vec<Arc<ResolvedChannel>>,
    /// Slots are numbered through them all. A caller's own buffer has one.
    pub rings: Vec<Ring>,
    /// The one frame of each static channel, which is written only while the buffer is built.
    pub statics: Vec<Option<Arc<Memory>>>,
}

/// Slots of one size, which hold the same channels.
pub(crate) struct Ring {
    pub slots: usize,
    pub slot_steps: usize,
    /// The byte of a slot at which each channel's frames start, if the ring holds it.
    pub offsets: Arc<[Option<usize>]>,
    pub slot_bytes: usize,
    /// Bytes of frames in one step.
    pub step_bytes: usize,
}

impl Ring {
    /// A ring for those stepped channels whose positions `holds` admits.
    pub fn new(
        channels: &[Arc<ResolvedChannel>],
        holds: impl Fn(usize) -> bool,
        slots: usize,
        slot_steps: usize,
    ) -> Self {
        let (mut slot_bytes, mut step_bytes) = (0usize, 0usize);
        let mut place = |channel: &ResolvedChannel| {
            let offset = slot_bytes.checked_next_multiple_of(FIELD_ALIGNMENT).unwrap_or(usize::MAX);
            slot_bytes = offset.saturating_add(channel.frame_bytes().saturating_mul(slot_steps));
            step_bytes = step_bytes.saturating_add(channel.frame_bytes());
            offset
        };
        let channels = channels.iter().enumerate();
        let offsets =
            channels.map(|(at, channel)| (!channel.is_static && holds(at)).then(|| place(channel)));
        Self { slots, slot_steps, offsets: offsets.collect(), slot_bytes, step_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.slot_bytes.saturating_mul(self.slots)
    }
}

impl Layout {
    pub fn new(
        device: Device,
        channels: Vec<Arc<ResolvedChannel>>,
        rings: Vec<Ring>,
    ) -> Result<Self> {
        let allocate =
            |channel: &ResolvedChannel| Memory::new(&device, channel.frame_bytes()).map(Arc::new);
        let statics =
            channels.iter().map(|channel| channel.is_static.then(|| allocate(channel)).transpose());
        let statics = statics.collect::<Result<_>>()?;
        Ok(Self { device, channels, rings, statics })
    }

    /// The ring of each slot in turn.
    pub fn slots(&self) -> impl Iterator<Item = &Ring> {
        self.rings.iter().flat_map(|ring| std::iter::repeat_n(ring, ring.slots))
    }

    pub fn ring_of(&self, slot: usize) -> &Ring {
        self.slots().nth(slot).expect("slot numbers are checked where they come in")
    }

    /// The most that alignment adds to a slot.
    pub fn padding(channels: &[Arc<ResolvedChannel>]) -> usize {
        (channels.len() - 1) * FIELD_ALIGNMENT
    }

    pub fn steps(&self) -> &Steps {
        &lead(&self.channels).steps
    }

    pub fn steps_of(&self, file: usize) -> Result<Range<usize>> {
        self.steps().of_file(file).ok_or_else(|| {
            let (name, count) = (&lead(&self.channels).name, self.steps().paths().len());
            Error::InvalidArgument(format!(
                "there is no file {file}: the series of {name} has {count}, numbered from 0"
            ))
        })
    }

    /// Bytes of frames in so many steps.
    pub fn bytes_of(&self, steps: usize) -> usize {
        step_bytes(&self.channels).saturating_mul(steps)
    }

    /// The position of a variable among the channels.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.channels.iter().position(|channel| channel.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.channels.iter().map(|channel| &*channel.name).collect();
            Error::InvalidArgument(format!(
                "the buffer does not load {name:?}; it loads: {}",
                known.join(", ")
            ))
        })
    }
}

/// The channel whose files and times are the buffer's: the first that is stepped.
pub(crate) fn lead(channels: &[Arc<ResolvedChannel>]) -> &ResolvedChannel {
    channels.iter().find(|channel| !channel.is_static).unwrap_or(&channels[0])
}

/// Bytes in one frame of every stepped channel.
pub(crate) fn step_bytes(channels: &[Arc<ResolvedChannel>]) -> usize {
    frame_bytes(channels.iter().filter(|channel| !channel.is_static))
}

pub(super) fn static_bytes(channels: &[Arc<ResolvedChannel>]) -> usize {
    frame_bytes(channels.iter().filter(|channel| channel.is_static))
}

fn frame_bytes<'a>(channels: impl Iterator<Item = &'a Arc<ResolvedChannel>>) -> usize {
    channels.fold(0, |bytes, channel| bytes.saturating_add(channel.frame_bytes()))
}
