//! Cuts the used steps into blocks, the ranges of steps that are loaded as one, along the boundaries of
//! files and chunks.

use std::iter::successors;
use std::sync::Arc;

use super::partition::Partition;
use super::sources::{Source, Sources};
use super::windows::Windows;
use crate::dataset::ResolvedChannel;

/// Channels of one source whose files and chunks divide the steps alike, and which so share their blocks.
#[derive(Clone)]
pub(crate) struct ChannelGroup {
    /// Indices into the list of all channels.
    pub channels: Vec<usize>,
    /// The number of the source.
    pub source: usize,
    /// The source's windows.
    pub windows: Arc<Windows>,
    pub boundaries: Arc<StorageBoundaries>,
}

/// Puts each stepped channel into a group. Static channels are in none.
pub(crate) fn group_channels(
    channels: &[Arc<ResolvedChannel>],
    sources: &Sources,
) -> Vec<ChannelGroup> {
    let mut groups: Vec<ChannelGroup> = Vec::new();
    for (source, Source { channels: indices, windows }) in sources.iter().enumerate() {
        for &index in indices {
            let boundaries =
                Arc::new(StorageBoundaries::new(&channels[index], &windows.used_steps));
            match groups
                .iter_mut()
                .find(|group| group.source == source && group.boundaries == boundaries)
            {
                Some(group) => group.channels.push(index),
                None => groups.push(ChannelGroup {
                    channels: vec![index],
                    source,
                    windows: Arc::clone(windows),
                    boundaries,
                }),
            }
        }
    }
    groups
}

impl ChannelGroup {
    /// Cuts the steps into blocks, and joins the blocks of short files up to `max_joined_steps`.
    pub fn blocks(&self, size: BlockSize, max_joined_steps: usize) -> Partition {
        let blocks = self.boundaries.cut(size.target_steps, size.max_steps);
        blocks.joined(max_joined_steps.min(size.target_steps))
    }

    /// The same channels and files with other time chunks, each of which lies in one file.
    pub fn with_time_chunks(&self, time_chunks: Partition) -> Self {
        let boundaries = StorageBoundaries { files: self.boundaries.files.clone(), time_chunks };
        Self { boundaries: boundaries.into(), ..self.clone() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct BlockSize {
    /// Whole time chunks are gathered into blocks of about this many steps.
    target_steps: usize,
    /// A longer time chunk is split into several blocks.
    max_steps: usize,
}

impl BlockSize {
    pub const SINGLE_STEP: Self = Self { target_steps: 1, max_steps: 1 };

    /// Ever smaller sizes to try: first of whole time chunks, from `target_steps` down, and then of
    /// parts of a time chunk.
    pub fn candidates(target_steps: usize, groups: &[ChannelGroup]) -> impl Iterator<Item = Self> {
        let longest_time_chunks = groups.iter().map(|group| group.boundaries.time_chunks.longest());
        let chunk_steps = longest_time_chunks.fold(1, usize::max);

        let targets = successors(Some(target_steps), |&steps| (steps > 1).then_some(steps / 2));
        let whole_chunks = targets
            .map(move |steps| Self { target_steps: steps, max_steps: chunk_steps.max(steps) });
        let part_counts = successors(Some(2), move |&parts| {
            (parts < chunk_steps).then_some(parts + 1 + parts / 8)
        });
        let split_chunks = part_counts
            .map(move |parts| Self { target_steps: 1, max_steps: chunk_steps.div_ceil(parts) });
        whole_chunks.chain(split_chunks)
    }
}

/// How a channel's files and chunks divide the used steps.
#[derive(PartialEq, Eq)]
pub(crate) struct StorageBoundaries {
    files: Partition,
    /// A *time chunk* is a range of steps that lie in the same compressed chunks. Without compression,
    /// each step is a time chunk, unless `budget/interleaving.rs` joins it to its neighbours.
    pub time_chunks: Partition,
}

impl StorageBoundaries {
    fn new(channel: &ResolvedChannel, used_steps: &[usize]) -> Self {
        let mut file_starts = Vec::new();
        let mut time_chunk_starts = Vec::new();
        let mut previous = None;
        for (used_index, &step) in used_steps.iter().enumerate() {
            let (file, time_chunk) = channel.time_chunk_of(step);
            if previous.is_none_or(|(previous_file, _)| previous_file != file) {
                file_starts.push(used_index);
            }
            if previous != Some((file, time_chunk)) {
                time_chunk_starts.push(used_index);
            }
            previous = Some((file, time_chunk));
        }
        Self {
            files: Partition::from_starts(file_starts, used_steps.len()),
            time_chunks: Partition::from_starts(time_chunk_starts, used_steps.len()),
        }
    }

    /// Blocks of whole time chunks and about `target_steps`, each within one file. A time chunk of
    /// more than `max_steps` is split, and so is decompressed more than once.
    fn cut(&self, target_steps: usize, max_steps: usize) -> Partition {
        let mut starts: Vec<usize> = Vec::new();
        for file in self.files.ranges() {
            let block_steps = even_part_len(file.len(), target_steps.min(max_steps));
            let mut block_start = None;
            for time_chunk in self.time_chunks.covering(file) {
                let steps = self.time_chunks.range(time_chunk);
                if block_start.is_none_or(|start| steps.end - start > block_steps) {
                    block_start = Some(steps.start);
                    let split_steps = even_part_len(steps.len(), max_steps);
                    starts.extend(steps.step_by(split_steps));
                }
            }
        }
        Partition::from_starts(starts, self.files.total_steps())
    }
}

/// The length of the parts if `len` is split evenly into the fewest parts of at most `limit`.
fn even_part_len(len: usize, limit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_end_with_files_and_chunks_unless_a_chunk_is_too_deep() {
        let parts = |starts: &[usize]| Partition::from_starts(starts.into(), 14);
        let boundaries =
            StorageBoundaries { files: parts(&[0, 12]), time_chunks: parts(&[0, 3, 6, 9, 12]) };
        assert_eq!(boundaries.cut(100, 100), parts(&[0, 12]));
        assert_eq!(boundaries.cut(10, 100), parts(&[0, 6, 12]));
        assert_eq!(boundaries.cut(1, 100), boundaries.time_chunks);
        assert_eq!(boundaries.cut(1, 100).joined(8), parts(&[0, 6]));
        assert_eq!(boundaries.cut(1, 2), parts(&[0, 2, 3, 5, 6, 8, 9, 11, 12]));
    }
}
