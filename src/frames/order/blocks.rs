//! Cuts the used steps into blocks: the runs that are loaded as one.

use std::ops::Range;

use crate::dataset::ResolvedChannel;
use crate::frames::order::windows::Windows;

/// A partition of the ranks into runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Partition {
    /// Where each starts, and then where the last ends.
    bounds: Vec<usize>,
}

impl Partition {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The run that holds a rank.
    pub fn of(&self, rank: usize) -> usize {
        self.bounds.partition_point(|&start| start <= rank) - 1
    }

    pub fn range(&self, run: usize) -> Range<usize> {
        self.bounds[run]..self.bounds[run + 1]
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub fn longest(&self) -> usize {
        self.ranges().map(|range| range.len()).max().unwrap_or(0)
    }

    /// The runs that `ranks` lie in, which is not empty.
    pub fn covering(&self, ranks: Range<usize>) -> Range<usize> {
        self.of(ranks.start)..self.of(ranks.end - 1) + 1
    }

    /// The runs from a window's first step to its last, where the steps ascend.
    pub fn spanned_by(&self, windows: &Windows, window: usize) -> Range<usize> {
        let [first, last] = windows.ends(window);
        self.covering(first..last + 1)
    }

    /// The runs that a window's steps lie in. Where they ascend each comes once, and a long window
    /// costs no more than its runs.
    pub fn touched_by(&self, windows: &Windows, window: usize) -> impl Iterator<Item = usize> {
        let mut member = 0;
        std::iter::from_fn(move || {
            let run =
                self.of(windows.rank(window, Some(member).filter(|&at| at < windows.sliding.len)?));
            member = match windows.ascend {
                true => windows.first_member_from(window, member + 1, self.bounds[run + 1]),
                false => member + 1,
            };
            Some(run)
        })
    }

    /// Joins neighbours for as long as they have at most `most` ranks together.
    pub fn joined(self, most: usize) -> Self {
        let mut bounds: Vec<usize> = Vec::new();
        for run in self.ranges() {
            if bounds.last().is_none_or(|start| run.end - start > most) {
                bounds.push(run.start);
            }
        }
        bounds.extend(self.bounds.last());
        Self { bounds }
    }
}

/// How a channel's files and chunks divide the used steps.
#[derive(PartialEq, Eq)]
pub(crate) struct StorageBoundaries {
    files: Partition,
    /// The steps of a layer lie in the same chunks.
    pub layers: Partition,
}

impl StorageBoundaries {
    pub fn new(channel: &ResolvedChannel, used: &[usize]) -> Self {
        let (mut files, mut layers, mut last) = (Vec::new(), Vec::new(), None);
        for (rank, &step) in used.iter().enumerate() {
            let own = channel.layer(step);
            files.extend(last.is_none_or(|(file, _)| file != own.0).then_some(rank));
            layers.extend((last.replace(own) != Some(own)).then_some(rank));
        }
        let [files, layers] = [files, layers].map(|mut bounds| {
            bounds.push(used.len());
            Partition { bounds }
        });
        Self { files, layers }
    }

    /// Blocks of whole layers and about `target` steps, each in one file. A layer of more than
    /// `most` steps is divided, and so decoded more than once.
    pub fn cut(&self, target: usize, most: usize) -> Partition {
        let even = |len: usize, limit: usize| len.div_ceil(len.div_ceil(limit));
        let mut bounds: Vec<usize> = Vec::new();
        for file in self.files.ranges() {
            let (goal, mut open) = (even(file.len(), target.min(most)), None);
            for layer in self.layers.covering(file).map(|layer| self.layers.range(layer)) {
                if open.is_none_or(|start| layer.end - start > goal) {
                    open = Some(layer.start);
                    bounds.extend(layer.clone().step_by(even(layer.len(), most)));
                }
            }
        }
        bounds.extend(self.files.bounds.last());
        Partition { bounds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_end_with_files_and_chunks_unless_a_chunk_is_too_deep() {
        let runs = |bounds: &[usize]| Partition { bounds: bounds.into() };
        let grain =
            StorageBoundaries { files: runs(&[0, 12, 14]), layers: runs(&[0, 3, 6, 9, 12, 14]) };
        assert_eq!(grain.cut(100, 100), runs(&[0, 12, 14]));
        assert_eq!(grain.cut(10, 100), runs(&[0, 6, 12, 14]));
        assert_eq!(grain.cut(1, 100), grain.layers);
        assert_eq!(grain.cut(1, 100).joined(8), runs(&[0, 6, 14]));
        assert_eq!(grain.cut(1, 2), runs(&[0, 2, 3, 5, 6, 8, 9, 11, 12, 14]));
    }
}
