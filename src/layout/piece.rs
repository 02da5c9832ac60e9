//! A piece: what a reader fetches in one go. Neighbours in the file share a read.

use std::ops::Range;

use crate::codec::{CodecChain, ZlibChunk};
use crate::decode::StridedCopy;

/// Unwanted bytes up to this many in a row cost less to read than to skip.
pub(crate) const MAX_GAP: u64 = 4096;
/// So many tiles fit the room that a staging buffer has for its tables.
const MAX_JOINED_BLOCKS: usize = 128;

/// Bytes that are fetched in one go, and the elements in them.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) fetch: Fetch,
    /// How many bytes the fetch gives.
    pub bytes: usize,
    /// The wanted elements, from the start of those bytes.
    pub blocks: Vec<StridedCopy>,
    /// Bytes from one byte of an element to the next: 1 unless they are still shuffled.
    pub plane: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fetch {
    Range {
        offset: u64,
    },
    /// Read `len` bytes and undo `filters`.
    Chunk {
        offset: u64,
        len: usize,
        filters: CodecChain,
    },
    Given(Vec<u8>),
    Hyperslab(Vec<Range<usize>>),
}

impl Piece {
    pub(crate) fn plain(fetch: Fetch, bytes: usize, block: StridedCopy) -> Self {
        Self { fetch, bytes, blocks: vec![block], plane: 1 }
    }

    /// Where it lies, if the direct path decompresses or verifies it.
    pub fn chunk(&self) -> Option<Range<u64>> {
        self.file_range().filter(|_| matches!(self.fetch, Fetch::Chunk { .. }))
    }

    pub fn file_range(&self) -> Option<Range<u64>> {
        match self.fetch {
            Fetch::Range { offset } => Some(offset..offset.saturating_add(self.bytes as u64)),
            Fetch::Chunk { offset, len, .. } => Some(offset..offset.saturating_add(len as u64)),
            _ => None,
        }
    }

    /// Its elements are `width` bytes wide.
    pub fn deflated(&self, width: usize) -> Option<ZlibChunk> {
        let Fetch::Chunk { filters, .. } = &self.fetch else { return None };
        filters.as_zlib_chunk(self.bytes, (self.plane == 1).then_some(width))
    }

    /// The first pieces, as many as are chunks that one read of at most `max_bytes` covers, but at
    /// least one; and that read, unless the first is no chunk.
    pub fn first_run(pieces: &[Self], max_bytes: usize) -> (&[Self], Option<Range<u64>>) {
        let Some(mut run) = pieces[0].chunk() else { return (&pieces[..1], None) };
        let mut joins = |piece: &&Self| {
            let longer = piece.chunk().and_then(|next| join(&run, &next, max_bytes));
            longer.map(|longer| run = longer).is_some()
        };
        let count = 1 + pieces[1..].iter().take_while(&mut joins).count();
        (&pieces[..count], Some(run))
    }

    /// Takes in `next`, if both are plain bytes that one read of at most `max_bytes` covers.
    fn absorb(&mut self, next: &mut Self, max_bytes: usize) -> Option<()> {
        let plain = |piece: &Self| piece.file_range().filter(|_| piece.chunk().is_none());
        let (own, other) = (plain(self)?, plain(next)?);
        if self.plane != next.plane || self.blocks.len() + next.blocks.len() > MAX_JOINED_BLOCKS {
            return None;
        }
        self.bytes = (join(&own, &other, max_bytes)?.end - own.start) as usize;
        next.blocks.iter_mut().for_each(|block| block.source += other.start - own.start);
        self.blocks.append(&mut next.blocks);
        Some(())
    }
}

/// One read for both, if `next` is near enough and the two are short enough.
pub(crate) fn join(run: &Range<u64>, next: &Range<u64>, max_bytes: usize) -> Option<Range<u64>> {
    let is_near = (run.start..=run.end.saturating_add(MAX_GAP)).contains(&next.start);
    let both = run.start..run.end.max(next.end);
    (is_near && both.end - both.start <= max_bytes as u64).then_some(both)
}

/// Puts pieces in the file's order, and makes one of neighbours that have no filters to undo.
pub(crate) fn coalesce(pieces: &mut Vec<Piece>, max_bytes: usize) {
    pieces.sort_by_key(|piece| piece.file_range().map(|range| range.start));
    pieces.dedup_by(|next, piece| piece.absorb(next, max_bytes).is_some());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(fetch: Fetch) -> Piece {
        Piece::plain(fetch, 100, StridedCopy::new(8, 0, []))
    }

    #[test]
    fn a_run_ends_at_a_wide_gap_or_at_its_limit() {
        let chunk = |offset| {
            piece(Fetch::Chunk {
                offset,
                len: 10,
                filters: [crate::codec::Codec::Deflate].into_iter().collect(),
            })
        };
        let chunks = [0, 10, 20 + MAX_GAP, 31 + 2 * MAX_GAP].map(chunk);
        let run = |max_bytes| {
            let (pieces, range) = Piece::first_run(&chunks, max_bytes);
            (pieces.len(), range.unwrap().end)
        };
        assert_eq!([1, 20, 1 << 20].map(run), [(1, 10), (2, 20), (3, 30 + MAX_GAP)]);
    }

    #[test]
    fn plain_neighbours_become_one_piece_in_any_order() {
        let mut pieces = [120, 9000, 0, 50].map(|offset| piece(Fetch::Range { offset })).into();
        coalesce(&mut pieces, 1 << 20);
        let sources = |piece: &Piece| piece.blocks.iter().map(|block| block.source).collect();
        let found: Vec<(_, Vec<_>)> =
            pieces.iter().map(|piece| (piece.file_range().unwrap(), sources(piece))).collect();
        assert_eq!(found, [(0..220, vec![8, 58, 128]), (9000..9100, vec![8])]);
    }
}
