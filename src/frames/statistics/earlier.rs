//! Finds the frames that a tendency subtracts, once the runs that held them have been dropped.

use std::ops::Range;
use std::sync::Arc;

use super::sequence::Sequence;
use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::frames::run_source::{FrameAddress, PlacedRun, RunSource};
use crate::ops::FrameCopy;
use crate::{Device, Result};

/// Frames at consecutive positions.
pub(super) struct FoundFrames<'a> {
    /// By channel. Those of static channels mean nothing.
    pub first: Vec<FrameAddress<'a>>,
    /// At least 1.
    pub count: usize,
}

/// Copies of the latest frames, in a ring for each channel.
pub(super) struct History {
    memory: Memory,
    /// By channel. It is 0 for a static one.
    frame_bytes: Vec<usize>,
    /// The position that each slot of the rings holds. Position `p` goes into slot `p % len`.
    positions: Vec<Option<usize>>,
}

impl History {
    /// Room for `len` frames.
    pub fn new(device: &Device, channels: &[Arc<ResolvedChannel>], len: usize) -> Result<Self> {
        let frame_bytes: Vec<usize> = channels
            .iter()
            .map(|channel| if channel.is_static { 0 } else { channel.frame_bytes() })
            .collect();
        let memory = Memory::new(device, frame_bytes.iter().sum::<usize>() * len)?;
        Ok(Self { memory, frame_bytes, positions: vec![None; len] })
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// As many of the frames at `wanted` as lie one after another. `None` if the first was skipped.
    pub fn find(&self, wanted: Range<usize>) -> Option<FoundFrames<'_>> {
        let slot = wanted.start % self.positions.len();
        let held = self.positions[slot..].iter().zip(wanted);
        let count = held.take_while(|&(&held, wanted)| held == Some(wanted)).count();
        let address = |address| FrameAddress { memory: &self.memory, address };
        (count > 0)
            .then(|| FoundFrames { first: self.addresses(slot).map(address).collect(), count })
    }

    /// Takes in the last frames of a run, and returns the copies that the caller must queue.
    pub fn keep(&mut self, run: &PlacedRun) -> Vec<FrameCopy> {
        let len = self.positions.len();
        let end = run.positions.end;
        let mut position = run.positions.start.max(end.saturating_sub(len));
        let mut copies = Vec::new();
        while position < end {
            let slot = position % len;
            let frames = (len - slot).min(end - position);
            let ends = run.frames_at(position).into_iter().zip(self.addresses(slot));
            for (channel, (from, to)) in ends.enumerate() {
                if self.frame_bytes[channel] > 0 {
                    copies.push(FrameCopy { channel, frames, from: from.address, to });
                }
            }
            for held in &mut self.positions[slot..][..frames] {
                *held = Some(position);
                position += 1;
            }
        }
        copies
    }

    /// The address of a slot in each channel's ring.
    fn addresses(&self, slot: usize) -> impl Iterator<Item = usize> {
        let mut ring_start = self.memory.address();
        self.frame_bytes.iter().map(move |frame_bytes| {
            let address = ring_start + slot * frame_bytes;
            ring_start += self.positions.len() * frame_bytes;
            address
        })
    }
}

/// A second reading of the pairs' first steps, for a tendency whose history would not fit the budget.
pub(super) struct SecondReading {
    /// The run that was read last. Declared first, so that it is dropped before its source.
    run: Option<PlacedRun>,
    source: RunSource,
    /// For each step that the source plays, its position in the sequence. They ascend.
    positions: Vec<usize>,
}

impl SecondReading {
    /// `start` starts loading a list of steps.
    pub fn new(
        sequence: &Sequence,
        start: impl FnOnce(Vec<usize>) -> Result<RunSource>,
    ) -> Result<Self> {
        let pairs = sequence.pairs(0..sequence.steps.len());
        let mut positions: Vec<usize> = pairs.map(|pair| pair.start).collect();
        positions.dedup();
        let source = start(positions.iter().map(|&position| sequence.steps[position]).collect())?;
        Ok(Self { run: None, source, positions })
    }

    /// As [`History::find`]. All of `wanted` must be first steps of pairs, and no call may go back.
    pub fn find(&mut self, wanted: Range<usize>) -> Result<Option<FoundFrames<'_>>> {
        let index = self.positions.partition_point(|&position| position < wanted.start);
        while self.run.as_ref().is_none_or(|run| run.positions.end <= index) {
            // The slot that this frees may be needed for the next run.
            self.run = None;
            let Some(run) = self.source.next()? else { return Ok(None) };
            self.run = Some(run);
        }
        let run = self.run.as_ref().filter(|run| run.positions.contains(&index));
        Ok(run.map(|run| FoundFrames {
            first: run.frames_at(index),
            count: wanted.len().min(run.positions.end - index),
        }))
    }
}
