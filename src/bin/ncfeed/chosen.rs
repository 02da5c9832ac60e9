//! The steps that the options select, and the loads that cover them.

use std::ops::Range;

use ncfeed::{GpuBuffer, Span};

use crate::syntax::Indices;

pub struct Chosen {
    /// In order. There are several only where time goes back.
    ranges: Vec<Range<usize>>,
    /// Of the steps in the ranges, every `stride`th is taken, counted from `origin`.
    origin: usize,
    stride: usize,
}

impl Chosen {
    /// Out of `len` steps.
    pub fn new(indices: Indices, len: usize) -> Self {
        let range = indices.bounds(len);
        Self { origin: range.start, ranges: vec![range], stride: indices.stride }
    }

    /// Keeps those that are among `steps`, which ascend.
    pub fn among(self, steps: &[usize]) -> Self {
        let runs = steps.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
        Self { ranges: runs.flat_map(|run| self.within(run)).collect(), ..self }
    }

    pub fn count(&self) -> usize {
        self.within(0..usize::MAX).map(|range| range.step_by(self.stride).len()).sum()
    }

    /// Loads that fit a slot, and start where a file or a chunk does.
    pub fn blocks<'a>(&'a self, buffer: &'a GpuBuffer) -> impl Iterator<Item = Span> {
        let slot_steps = buffer.slot_steps();
        let runs = buffer.steps().by_file().flat_map(move |file| {
            file.clone()
                .step_by(slot_steps)
                .map(move |start| start..file.end.min(start + slot_steps))
        });
        runs.flat_map(|run| self.within(run)).map(|block| Span::from(block).step_by(self.stride))
    }

    /// The parts of the ranges that lie in `run`, each from a step that is taken.
    fn within(&self, run: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.ranges.iter().filter_map(move |range| {
            let skipped =
                (run.start.max(range.start) - self.origin).checked_next_multiple_of(self.stride)?;
            Some(self.origin.checked_add(skipped)?..run.end.min(range.end))
                .filter(|part| !part.is_empty())
        })
    }
}
