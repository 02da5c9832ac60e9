//! The fixed facts of a ring: what a slot holds, and where.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::Track;
use crate::{Device, Error, Result, Series, Steps};

/// Each field starts as well aligned as the allocation itself.
const FIELD_ALIGNMENT: usize = 256;

pub(super) struct Layout {
    pub series: Series,
    pub device: Device,
    /// Never empty, and alike in their steps.
    pub tracks: Vec<Arc<Track>>,
    pub slots: usize,
    pub slot_steps: usize,
    /// The byte of a slot at which each track's frames start.
    pub offsets: Arc<[usize]>,
    pub slot_bytes: usize,
}

impl Layout {
    pub fn new(
        series: Series,
        device: Device,
        tracks: Vec<Arc<Track>>,
        slots: usize,
        slot_steps: usize,
    ) -> Self {
        let mut slot_bytes = 0usize;
        let place = |track: &Arc<Track>| {
            let offset = slot_bytes.checked_next_multiple_of(FIELD_ALIGNMENT).unwrap_or(usize::MAX);
            slot_bytes = offset.saturating_add(track.frame_bytes().saturating_mul(slot_steps));
            offset
        };
        let offsets = tracks.iter().map(place).collect();
        Self { series, device, tracks, slots, slot_steps, offsets, slot_bytes }
    }

    /// The most that alignment adds to a slot.
    pub fn padding(tracks: &[Arc<Track>]) -> usize {
        (tracks.len() - 1) * FIELD_ALIGNMENT
    }

    pub fn steps(&self) -> &Steps {
        &self.tracks[0].steps
    }

    pub fn steps_of(&self, file: usize) -> Result<Range<usize>> {
        self.series.file(file).map(|_| self.steps().of_file(file).unwrap_or_default())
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

/// Bytes in one frame of every track.
pub(super) fn step_bytes(tracks: &[Arc<Track>]) -> usize {
    tracks.iter().fold(0, |bytes, track| bytes.saturating_add(track.frame_bytes()))
}
