//! The fixed facts of a buffer: what a slot holds, and where.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::Track;
use crate::device::Memory;
use crate::{Device, Error, Result, Steps};

/// Each field starts as well aligned as the allocation itself.
const FIELD_ALIGNMENT: usize = 256;

pub(super) struct Layout {
    pub device: Device,
    /// At least one is stepped, and those that are have the same steps.
    pub tracks: Vec<Arc<Track>>,
    /// Slots are numbered through them all. A caller's own buffer has one.
    pub rings: Vec<Ring>,
    /// The one frame of each static track, which is written only while the buffer is built.
    pub statics: Vec<Option<Arc<Memory>>>,
}

/// Slots of one size, which hold the same tracks.
pub(crate) struct Ring {
    pub slots: usize,
    pub slot_steps: usize,
    /// The byte of a slot at which each track's frames start, if the ring holds it.
    pub offsets: Arc<[Option<usize>]>,
    pub slot_bytes: usize,
    /// Bytes of frames in one step.
    pub step_bytes: usize,
}

impl Ring {
    /// A ring for those stepped tracks whose positions `holds` admits.
    pub fn new(
        tracks: &[Arc<Track>],
        holds: impl Fn(usize) -> bool,
        slots: usize,
        slot_steps: usize,
    ) -> Self {
        let (mut slot_bytes, mut step_bytes) = (0usize, 0usize);
        let mut place = |track: &Track| {
            let offset = slot_bytes.checked_next_multiple_of(FIELD_ALIGNMENT).unwrap_or(usize::MAX);
            slot_bytes = offset.saturating_add(track.frame_bytes().saturating_mul(slot_steps));
            step_bytes = step_bytes.saturating_add(track.frame_bytes());
            offset
        };
        let tracks = tracks.iter().enumerate();
        let offsets =
            tracks.map(|(at, track)| (!track.is_static && holds(at)).then(|| place(track)));
        Self { slots, slot_steps, offsets: offsets.collect(), slot_bytes, step_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.slot_bytes.saturating_mul(self.slots)
    }
}

impl Layout {
    pub fn new(device: Device, tracks: Vec<Arc<Track>>, rings: Vec<Ring>) -> Result<Self> {
        let allocate = |track: &Track| Memory::new(&device, track.frame_bytes()).map(Arc::new);
        let statics =
            tracks.iter().map(|track| track.is_static.then(|| allocate(track)).transpose());
        let statics = statics.collect::<Result<_>>()?;
        Ok(Self { device, tracks, rings, statics })
    }

    /// The ring of each slot in turn.
    pub fn slots(&self) -> impl Iterator<Item = &Ring> {
        self.rings.iter().flat_map(|ring| std::iter::repeat_n(ring, ring.slots))
    }

    pub fn ring_of(&self, slot: usize) -> &Ring {
        self.slots().nth(slot).expect("slot numbers are checked where they come in")
    }

    /// The most that alignment adds to a slot.
    pub fn padding(tracks: &[Arc<Track>]) -> usize {
        (tracks.len() - 1) * FIELD_ALIGNMENT
    }

    pub fn steps(&self) -> &Steps {
        &lead(&self.tracks).steps
    }

    pub fn steps_of(&self, file: usize) -> Result<Range<usize>> {
        self.steps().of_file(file).ok_or_else(|| {
            let (name, count) = (&lead(&self.tracks).name, self.steps().paths().len());
            Error::InvalidArgument(format!(
                "there is no file {file}: the series of {name} has {count}, numbered from 0"
            ))
        })
    }

    /// Bytes of frames in so many steps.
    pub fn bytes_of(&self, steps: usize) -> usize {
        step_bytes(&self.tracks).saturating_mul(steps)
    }

    /// The position of a variable among the tracks.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.tracks.iter().position(|track| track.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.tracks.iter().map(|track| &*track.name).collect();
            Error::InvalidArgument(format!(
                "the buffer does not load {name:?}; it loads: {}",
                known.join(", ")
            ))
        })
    }
}

/// The track whose files and times are the buffer's: the first that is stepped.
pub(crate) fn lead(tracks: &[Arc<Track>]) -> &Track {
    tracks.iter().find(|track| !track.is_static).unwrap_or(&tracks[0])
}

/// Bytes in one frame of every stepped track.
pub(crate) fn step_bytes(tracks: &[Arc<Track>]) -> usize {
    frame_bytes(tracks.iter().filter(|track| !track.is_static))
}

pub(super) fn static_bytes(tracks: &[Arc<Track>]) -> usize {
    frame_bytes(tracks.iter().filter(|track| track.is_static))
}

fn frame_bytes<'a>(tracks: impl Iterator<Item = &'a Arc<Track>>) -> usize {
    tracks.fold(0, |bytes, track| bytes.saturating_add(track.frame_bytes()))
}
