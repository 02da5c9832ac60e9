//! A piece: bytes that are decompressed or copied as a unit, with the wanted elements in them.

use std::ops::Range;

use crate::codec::{CodecChain, GpuChunk, ZlibChunk};
use crate::decode::{StridedCopy, Tile};

#[derive(Debug)]
pub(crate) struct Piece {
    pub source: PieceSource,
    /// Its length in bytes, after any decompression.
    pub len: usize,
    /// The wanted elements, counted from the piece's first byte, and where they go.
    pub copies: Vec<StridedCopy>,
    /// Bytes from one byte of an element to the next: 1, unless the piece is still shuffled.
    pub plane_stride: u64,
    /// The piece's zlib stream, if inflating may stop before its end. See [`Self::waive_checksums`].
    pub front: Option<ZlibChunk>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum PieceSource {
    /// Bytes in the file that need no decompression. They may be shuffled.
    Plain { offset: u64 },
    /// A chunk or a Blosc block in the file, whose `codecs` must be undone.
    Compressed { offset: u64, stored_len: usize, codecs: CodecChain },
    /// Known without a read: a fill value, or data that lie in the header.
    InMemory(Vec<u8>),
    /// A box of the variable, which libnetcdf or a coalescer reads.
    Hyperslab(Vec<Range<usize>>),
}

impl Piece {
    pub(super) fn unshuffled(source: PieceSource, len: usize, copy: StridedCopy) -> Self {
        Self { source, len, copies: vec![copy], plane_stride: 1, front: None }
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.source, PieceSource::Compressed { .. })
    }

    /// Where the piece lies in the file, if the direct path reads it from there.
    pub fn file_range(&self) -> Option<Range<u64>> {
        let (offset, len) = match self.source {
            PieceSource::Plain { offset } => (offset, self.len),
            PieceSource::Compressed { offset, stored_len, .. } => (offset, stored_len),
            PieceSource::InMemory(_) | PieceSource::Hyperslab(_) => return None,
        };
        Some(offset..offset.saturating_add(len as u64))
    }

    /// Describes the piece for a kernel, if the GPU can decompress it.
    pub fn as_gpu_chunk(&self, element_bytes: usize) -> Option<GpuChunk> {
        let PieceSource::Compressed { codecs, .. } = &self.source else { return None };
        let zlib_chunk = self.as_zlib_chunk(element_bytes).map(GpuChunk::Zlib);
        zlib_chunk.or_else(|| codecs.as_streams_chunk(self.len).map(GpuChunk::Streams))
    }

    pub(super) fn as_zlib_chunk(&self, element_bytes: usize) -> Option<ZlibChunk> {
        let PieceSource::Compressed { codecs, .. } = &self.source else { return None };
        let decoder_shuffle_width = (self.plane_stride == 1).then_some(element_bytes);
        self.front.or_else(|| codecs.as_zlib_chunk(self.len, decoder_shuffle_width))
    }

    /// Lets inflating stop after the last byte of a wanted element. A piece that is no zlib stream, or
    /// that needs over nine tenths of its stream, is still decompressed whole and verified.
    pub fn waive_checksums(&mut self, element_bytes: usize) {
        let Some(chunk) = self.as_zlib_chunk(element_bytes) else { return };
        let last_start = self.copies.iter().map(|copy| copy.source + copy.span(0)).max();
        let Some(last_start) = last_start.map(|start| start as usize) else { return };
        let plane_stride = self.plane_stride as usize;
        // An element's last byte is in the last byte plane, so a shuffle needs all other planes whole.
        let last_plane = element_bytes - 1;
        let last_byte = last_start + last_plane * plane_stride;
        let last_byte_in_stream = match chunk.shuffle_width {
            1 => last_byte,
            width => last_start / width + last_plane * (chunk.inflated_len / width),
        };
        let wanted_len = last_byte_in_stream + 1;
        let saves_a_tenth = wanted_len <= self.len - self.len.div_ceil(10);
        self.front = saves_a_tenth.then_some(ZlibChunk { wanted_len, ..chunk });
    }

    /// The piece's copies as tiles, if the piece starts at `offset` of the buffer that is decoded.
    pub fn tiles(&self, offset: usize) -> impl Iterator<Item = Tile> {
        self.copies.iter().flat_map(move |copy| copy.tiles(offset as u64, self.plane_stride))
    }

    pub fn tile_count(&self) -> usize {
        self.copies.iter().map(|copy| copy.tile_parts().len()).sum()
    }
}
