//! Joins pieces that lie close together in a file into single reads, and groups the reads.
//!
//! This is the only place where reads of values are joined. The store says how wide a gap may be, and
//! the caller says how large a group may be.

use std::ops::Range;

use super::piece::Piece;

/// One read, and the pieces that it covers.
#[derive(Debug)]
pub(crate) struct JoinedRead {
    /// `None` for a lone piece that is not read from a range of the file.
    pub file_range: Option<Range<u64>>,
    pub pieces: Vec<Piece>,
}

impl JoinedRead {
    fn of(piece: Piece) -> Self {
        Self { file_range: piece.file_range(), pieces: vec![piece] }
    }

    /// The bytes that the read gives, gaps included.
    pub fn len(&self) -> usize {
        self.file_range.as_ref().map_or_else(|| self.pieces[0].len, range_len)
    }

    /// Where one of the read's pieces lies among the bytes that the read gives.
    pub fn position_of(&self, piece: &Piece) -> Range<usize> {
        let Some((read, piece)) = self.file_range.as_ref().zip(piece.file_range()) else {
            return 0..piece.len;
        };
        (piece.start - read.start) as usize..(piece.end - read.start) as usize
    }

    /// The range that would cover `piece` too, if the piece starts near enough.
    fn range_with(&self, piece: &Piece, max_gap: u64) -> Option<Range<u64>> {
        let read = self.file_range.as_ref()?;
        let next = piece.file_range()?;
        let is_near = (read.start..=read.end.saturating_add(max_gap)).contains(&next.start);
        is_near.then(|| read.start..read.end.max(next.end))
    }
}

fn range_len(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Reads that go into one buffer.
#[derive(Debug)]
pub(crate) struct ReadGroup {
    pub reads: Vec<JoinedRead>,
    pub size: GroupSize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct GroupSize {
    pub reads: usize,
    pub pieces: usize,
    pub tiles: usize,
    /// The bytes that the reads give, gaps included.
    pub read_bytes: usize,
    /// The sum of the pieces' stored lengths. It exceeds `read_bytes` if pieces overlap in the file.
    pub stored_bytes: usize,
    /// The bytes that the pieces hold after any decompression.
    pub piece_bytes: usize,
}

impl GroupSize {
    /// The size of a group that has only this piece.
    pub fn of(piece: &Piece) -> Self {
        let stored_bytes = piece.file_range().as_ref().map_or(piece.len, range_len);
        Self {
            reads: 1,
            pieces: 1,
            tiles: piece.tile_count(),
            read_bytes: stored_bytes,
            stored_bytes,
            piece_bytes: piece.len,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            reads: self.reads + other.reads,
            pieces: self.pieces + other.pieces,
            tiles: self.tiles + other.tiles,
            read_bytes: self.read_bytes.saturating_add(other.read_bytes),
            stored_bytes: self.stored_bytes.saturating_add(other.stored_bytes),
            piece_bytes: self.piece_bytes.saturating_add(other.piece_bytes),
        }
    }
}

impl ReadGroup {
    /// Adds the piece if the group still `fits` with it, and else gives the piece back.
    fn try_add(
        &mut self,
        piece: Piece,
        max_gap: u64,
        fits: impl Fn(&GroupSize) -> bool,
    ) -> Result<(), Piece> {
        let last = self.reads.last_mut().expect("a group has a read");
        let joined_range = last.range_with(&piece, max_gap);
        let mut added = GroupSize::of(&piece);
        if let Some(range) = &joined_range {
            added = GroupSize { reads: 0, read_bytes: range_len(range) - last.len(), ..added };
        }
        let size = self.size.plus(added);
        if !fits(&size) {
            return Err(piece);
        }
        self.size = size;
        if joined_range.is_some() {
            last.file_range = joined_range;
            last.pieces.push(piece);
        } else {
            self.reads.push(JoinedRead::of(piece));
        }
        Ok(())
    }
}

/// Groups pieces that are in the file's order. Pieces at most `max_gap` bytes apart share a read.
/// Every group `fits`, unless it has a single piece.
pub(crate) fn group_reads(
    pieces: impl IntoIterator<Item = Piece>,
    max_gap: u64,
    fits: impl Fn(&GroupSize) -> bool,
) -> Vec<ReadGroup> {
    let mut groups: Vec<ReadGroup> = Vec::new();
    for piece in pieces {
        let outcome = match groups.last_mut() {
            Some(group) => group.try_add(piece, max_gap, &fits),
            None => Err(piece),
        };
        if let Err(piece) = outcome {
            let size = GroupSize::of(&piece);
            groups.push(ReadGroup { reads: vec![JoinedRead::of(piece)], size });
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Codec, CodecChain};
    use crate::decode::StridedCopy;
    use crate::layout::PieceSource;

    const MAX_GAP: u64 = 4096;

    fn piece(source: PieceSource) -> Piece {
        Piece::unshuffled(source, 100, StridedCopy::new(8, 0, []))
    }

    #[test]
    fn a_read_ends_at_a_wide_gap_or_at_the_limit_of_its_group() {
        let chunk = |offset| {
            let codecs = CodecChain::from_iter([Codec::Deflate]);
            piece(PieceSource::Compressed { offset, stored_len: 10, codecs })
        };
        let first_read = |max_bytes| {
            let chunks = [0, 10, 20 + MAX_GAP, 31 + 2 * MAX_GAP].map(chunk);
            let groups = group_reads(chunks, MAX_GAP, |size| size.read_bytes <= max_bytes);
            let read = &groups[0].reads[0];
            (read.pieces.len(), read.file_range.clone().unwrap().end)
        };
        assert_eq!([1, 20, 1 << 20].map(first_read), [(1, 10), (2, 20), (3, 30 + MAX_GAP)]);
    }

    #[test]
    fn plain_neighbours_share_a_read_even_where_they_overlap() {
        let pieces = [0, 50, 120, 9000].map(|offset| piece(PieceSource::Plain { offset }));
        let [group] = &group_reads(pieces, MAX_GAP, |_| true)[..] else { panic!("one group") };
        let describe = |read: &JoinedRead| {
            let tiles =
                read.pieces.iter().flat_map(|piece| piece.tiles(read.position_of(piece).start));
            (read.file_range.clone().unwrap(), tiles.map(|tile| tile.source).collect())
        };
        let found: Vec<(_, Vec<_>)> = group.reads.iter().map(describe).collect();
        assert_eq!(found, [(0..220, vec![8, 58, 128]), (9000..9100, vec![8])]);
        let size = GroupSize {
            reads: 2,
            pieces: 4,
            tiles: 4,
            read_bytes: 320,
            stored_bytes: 400,
            piece_bytes: 400,
        };
        assert_eq!(group.size, size);
    }
}
