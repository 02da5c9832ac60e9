//! Divides the used steps into consecutive parts: files, chunks or blocks.

use std::ops::Range;

use super::windows::Windows;

/// Consecutive ranges of [used indices](Windows), which together cover all of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The start of each part, and then the end of the last.
    bounds: Vec<usize>,
}

impl Partition {
    pub fn from_starts(mut starts: Vec<usize>, end: usize) -> Self {
        starts.push(end);
        Self { bounds: starts }
    }

    /// The number of parts.
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The number of steps in all parts together.
    pub fn total_steps(&self) -> usize {
        self.bounds[self.len()]
    }

    /// The number of steps in the longest part.
    pub fn longest(&self) -> usize {
        self.ranges().map(|range| range.len()).max().unwrap_or(0)
    }

    pub fn part_of(&self, used_index: usize) -> usize {
        self.bounds.partition_point(|&start| start <= used_index) - 1
    }

    pub fn range(&self, part: usize) -> Range<usize> {
        self.bounds[part]..self.bounds[part + 1]
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The parts that overlap `used_indices`, which must not be empty.
    pub fn covering(&self, used_indices: Range<usize>) -> Range<usize> {
        self.part_of(used_indices.start)..self.part_of(used_indices.end - 1) + 1
    }

    /// All parts from a window's first step to its last. The steps must ascend.
    pub fn spanned_by(&self, windows: &Windows, window: usize) -> Range<usize> {
        let first = windows.used_index(window, 0);
        let last = windows.used_index(window, windows.shape.len - 1);
        self.covering(first..last + 1)
    }

    /// The parts that hold a window's steps. If the steps ascend, each part comes once, and the cost
    /// grows with the number of parts rather than of frames.
    pub fn touched_by(&self, windows: &Windows, window: usize) -> impl Iterator<Item = usize> {
        let mut frame = 0;
        std::iter::from_fn(move || {
            if frame >= windows.shape.len {
                return None;
            }
            let part = self.part_of(windows.used_index(window, frame));
            frame += 1;
            if windows.is_ascending {
                frame = windows.first_frame_reaching(window, frame, self.bounds[part + 1]);
            }
            Some(part)
        })
    }

    /// Joins neighbouring parts for as long as they have at most `max_steps` together.
    pub fn joined(self, max_steps: usize) -> Self {
        let mut starts: Vec<usize> = Vec::new();
        for part in self.ranges() {
            if starts.last().is_none_or(|start| part.end - start > max_steps) {
                starts.push(part.start);
            }
        }
        Self::from_starts(starts, self.total_steps())
    }
}

/// How many parts of a partition one window needs, at most.
#[derive(Clone, Copy)]
pub(crate) struct WindowFootprint {
    /// The parts that hold the window's steps.
    pub touched: usize,
    /// The parts from the window's first step to its last. `None` if a window has several steps and
    /// the steps do not ascend.
    pub spanned: Option<usize>,
}

impl WindowFootprint {
    pub fn new(parts: &Partition, windows: &Windows) -> Self {
        let window_len = windows.shape.len;
        let spanned = if window_len == 1 {
            Some(1)
        } else if windows.is_ascending {
            let spans = (0..windows.len()).map(|window| parts.spanned_by(windows, window).len());
            Some(spans.max().unwrap_or(1))
        } else {
            None
        };
        Self { touched: spanned.unwrap_or(window_len).min(window_len), spanned }
    }
}
