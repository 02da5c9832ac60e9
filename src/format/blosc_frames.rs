//! Reads the tables of Blosc frames, so that a load fetches and decompresses only the blocks that it needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::file::FileMetadata;
use crate::codec::{BloscFrame, Codec};
use crate::layout::{Corner, Selection, Storage, touched_corners};
use crate::store::{FileHandle, RangeReader};
use crate::{Error, Result};

/// A frame with smaller blocks is decompressed whole, because each block costs as much to plan as a chunk.
const MIN_BLOCK_BYTES: usize = 16 << 10;
/// The table of a smaller chunk is not worth a read of its own.
const MIN_LOCAL_CHUNK_BYTES: usize = 64 << 10;
/// Nor is it worth a request, unless it has come with the chunk's version.
const MIN_REMOTE_CHUNK_BYTES: usize = 1 << 20;

/// The first bytes of a frame, which hold its table if its blocks are large enough to be read apart.
pub(super) fn head_bytes(chunk_bytes: usize) -> usize {
    BloscFrame::head_bytes(chunk_bytes.div_ceil(MIN_BLOCK_BYTES))
}

pub(super) struct BloscFrameReader<'a> {
    pub file: &'a FileMetadata,
    pub handle: &'a Arc<dyn FileHandle>,
    pub range_reader: &'a dyn RangeReader,
    pub element_bytes: usize,
    /// Whether the chunks' first bytes came with their versions.
    pub has_heads: bool,
}

impl BloscFrameReader<'_> {
    /// Adds to `storage` the frames of the chunks that `boxes` touch. A chunk whose frame cannot be read
    /// here stays whole, and what is wrong with it is found when it is read and decompressed.
    pub fn read_into(&self, storage: &mut Storage, boxes: &[Selection]) -> Result<()> {
        let Storage::Chunked { chunk_shape, codecs, table, interior, .. } = storage else {
            return Ok(());
        };
        let chunk_bytes = chunk_shape.iter().product::<usize>() * self.element_bytes;
        let needs_requests = self.file.is_remote() && !self.has_heads;
        let min_bytes = if needs_requests { MIN_REMOTE_CHUNK_BYTES } else { MIN_LOCAL_CHUNK_BYTES };
        if codecs[..] != [Codec::Blosc] || chunk_bytes < min_bytes {
            return Ok(());
        }

        let touched = touched_corners(boxes, chunk_shape);
        let chunks: Vec<_> = table
            .iter()
            .filter(|(corner, chunk)| {
                touched.contains(corner)
                    && chunk.skip_mask == 0
                    && chunk.len > BloscFrame::head_bytes(0)
            })
            .collect();
        let heads = chunks.iter().map(|(_, chunk)| {
            chunk.offset..chunk.offset + chunk.len.min(head_bytes(chunk_bytes)) as u64
        });
        let heads = self.range_reader.read_ranges(self.handle, &heads.collect::<Vec<_>>());
        let heads = match heads.map_err(|cause| Error::io(&self.file.path, cause)) {
            Err(error) if error.bad_file().is_some() => return Ok(()),
            heads => heads?,
        };

        let mut frames: BTreeMap<Corner, BloscFrame> = BTreeMap::new();
        for ((corner, chunk), head) in chunks.into_iter().zip(heads) {
            if let Ok(frame) = BloscFrame::parse(&head, chunk.len, chunk_bytes)
                && frame.decompressed_len() == chunk_bytes
                && frame.block_bytes().is_multiple_of(self.element_bytes)
            {
                frames.insert(corner.clone(), frame);
            }
        }
        interior.blosc_frames = frames;
        Ok(())
    }
}
