//! Where the chunks of one variable lie in one version of its file.
//!
//! A file format fills the index region by region, as loads ask for chunks.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use crate::decode::PerAxis;

/// Where a chunk lies in its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StoredChunk {
    pub offset: u64,
    pub len: usize,
    /// Bit `i` is set if codec `i` of the variable's chain was left out for this chunk.
    pub skip_mask: u32,
}

/// The index of a chunk's first element.
pub(crate) type Corner = PerAxis<usize>;

/// Chunks, sorted by their corners.
pub(crate) type ChunkTable = Vec<(Corner, StoredChunk)>;

/// A box of whole chunks, by the corners of its first and its last.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ChunkRegion {
    pub first: Corner,
    pub last: Corner,
    /// How many chunks the box has, whether they were written or not.
    pub count: u64,
}

impl ChunkRegion {
    /// The chunks that hold the part of `bounds` within `extent`, or `None` if that part is empty.
    pub fn covering(
        bounds: &[Range<usize>],
        extent: &[usize],
        chunk_shape: &[usize],
    ) -> Option<Self> {
        let mut region = Self { first: Corner::new(), last: Corner::new(), count: 1 };
        for ((range, &extent), &chunk_len) in bounds.iter().zip(extent).zip(chunk_shape) {
            let last_element = (range.start..range.end.min(extent)).next_back()?;
            let first_chunk = range.start / chunk_len;
            let last_chunk = last_element / chunk_len;
            region.first.push(first_chunk * chunk_len);
            region.last.push(last_chunk * chunk_len);
            region.count = region.count.saturating_mul((last_chunk - first_chunk + 1) as u64);
        }
        Some(region)
    }

    pub fn contains(&self, corner: &[usize]) -> bool {
        let ranges = self.first.iter().zip(&self.last);
        corner.iter().zip(ranges).all(|(index, (first, last))| (first..=last).contains(&index))
    }
}

#[derive(Default)]
pub(crate) struct ChunkIndex {
    by_corner: BTreeMap<Corner, StoredChunk>,
    /// Regions that were searched in the file, and in which some chunks were never written.
    sparse_regions: HashSet<ChunkRegion>,
}

impl ChunkIndex {
    /// The written chunks of `region`, or `None` if the file must be searched for them.
    pub fn get(&self, region: &ChunkRegion) -> Option<ChunkTable> {
        let between = self.by_corner.range::<Corner, _>(&region.first..=&region.last);
        let inside = between.filter(|(corner, _)| region.contains(corner));
        let table: ChunkTable = inside.map(|(corner, &chunk)| (corner.clone(), chunk)).collect();
        let is_complete =
            table.len() as u64 == region.count || self.sparse_regions.contains(region);
        is_complete.then_some(table)
    }

    /// Records that `table` lists every written chunk of `region`.
    pub fn insert(&mut self, region: &ChunkRegion, table: &ChunkTable) {
        self.by_corner.extend(table.iter().cloned());
        if (table.len() as u64) < region.count {
            self.sparse_regions.insert(region.clone());
        }
    }

    /// About the memory that the index takes. The collections are about half full.
    pub fn bytes(&self) -> usize {
        let chunks = self.by_corner.len() * size_of::<(Corner, StoredChunk)>();
        let regions = self.sparse_regions.len() * size_of::<ChunkRegion>();
        2 * (chunks + regions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(rows: Range<usize>, columns: Range<usize>) -> ChunkRegion {
        ChunkRegion::covering(&[rows, columns], &[4, 20], &[1, 10]).unwrap()
    }

    fn table(corners: &[[usize; 2]]) -> ChunkTable {
        let chunk = |&[row, column]: &[usize; 2]| {
            let offset = (20 * row + column) as u64;
            (Corner::from_slice(&[row, column]), StoredChunk { offset, len: 1, skip_mask: 0 })
        };
        corners.iter().map(chunk).collect()
    }

    #[test]
    fn a_region_ends_with_the_variable() {
        let expected = ChunkRegion {
            first: Corner::from_slice(&[2, 0]),
            last: Corner::from_slice(&[3, 10]),
            count: 4,
        };
        assert_eq!(region(2..9, 9..11), expected);
        assert_eq!(ChunkRegion::covering(&[4..9, 0..1], &[4, 20], &[1, 10]), None);
    }

    #[test]
    fn a_region_is_known_once_other_regions_have_covered_it() {
        let mut index = ChunkIndex::default();
        index.insert(&region(0..1, 0..20), &table(&[[0, 0], [0, 10]]));
        assert_eq!(index.get(&region(0..2, 10..20)), None);
        index.insert(&region(1..2, 0..20), &table(&[[1, 0], [1, 10]]));
        assert_eq!(index.get(&region(0..2, 10..20)), Some(table(&[[0, 10], [1, 10]])));
    }

    #[test]
    fn a_chunk_counts_as_unwritten_only_in_a_region_that_was_searched() {
        let mut index = ChunkIndex::default();
        index.insert(&region(0..2, 0..10), &table(&[[1, 0]]));
        assert_eq!(index.get(&region(0..2, 0..10)), Some(table(&[[1, 0]])));
        assert_eq!(index.get(&region(0..3, 0..10)), None);
    }
}
