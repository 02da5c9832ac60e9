//! Fills staging buffers with decompressed pieces, and sends each buffer off when it is full.
//!
//! On the host back end, a stream would find a full buffer gone from the CPU cache. So there a thread
//! with a large job decodes a few pieces at a time itself, and keeps filling the same few cache lines.

use std::sync::Arc;

use crate::decode::Tile;
use crate::device::Staging;
use crate::layout::Piece;
use crate::load::file_read::FileRead;
use crate::load::metrics::Counters;
use crate::load::tables::ALIGNMENT;
use crate::load::upload::{Uploader, decode_on_this_thread};
use crate::{Error, Result};

/// The longest run of unwanted bytes that is copied along when a large piece is cut into parts.
const MAX_COPIED_GAP: u64 = 4096;
/// On the host, this many bytes of pieces are decoded before more are added. They fit any core's L2 cache.
const HOST_DECODE_BYTES: usize = 256 << 10;

pub(super) struct UploadBuilder<'a> {
    uploader: &'a Uploader,
    file_read: &'a Arc<FileRead>,
    counters: &'a Counters,
    /// The size of the parts of a piece that is too large for staging.
    part_bytes: usize,
    staging: Option<Staging>,
    /// The bytes of pieces in `staging`.
    len: usize,
    tiles: Vec<Tile>,
    /// Whether this thread decodes, rather than a stream. Only ever set on the host back end.
    decodes_here: bool,
}

impl<'a> UploadBuilder<'a> {
    pub fn new(
        uploader: &'a Uploader,
        file_read: &'a Arc<FileRead>,
        counters: &'a Counters,
        part_bytes: usize,
    ) -> Self {
        Self {
            uploader,
            file_read,
            counters,
            part_bytes,
            staging: None,
            len: 0,
            tiles: Vec::new(),
            decodes_here: false,
        }
    }

    /// Whether the piece fits an empty staging buffer.
    pub fn can_hold(&self, piece: &Piece) -> bool {
        self.fits(piece.len, piece.tile_count())
    }

    /// Adds a piece, whose bytes `fill` writes.
    pub fn add(&mut self, piece: &Piece, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        if !self.uploader.is_gpu && self.len + piece.len > HOST_DECODE_BYTES {
            self.decodes_here = true;
            self.send()?;
        }
        let offset = self.append(piece.len, piece.tile_count(), fill)?;
        self.tiles.extend(piece.tiles(offset));
        Ok(())
    }

    /// Adds a piece of any size from its `bytes`, cut into parts that fit staging.
    ///
    /// A shuffled piece has one byte plane for each byte of an element, and a part takes the same
    /// range out of every plane. An unshuffled piece counts as a single plane.
    pub fn add_in_parts(&mut self, piece: &Piece, bytes: &[u8]) -> Result<()> {
        let element_bytes = self.file_read.request.element_bytes();
        let planes = if piece.plane_stride == 1 { 1 } else { element_bytes };
        let element_bytes_per_plane = (element_bytes / planes) as u64;
        let max_span = (self.part_bytes / planes) as u64;
        let spans = piece
            .copies
            .iter()
            .flat_map(|copy| copy.split(element_bytes_per_plane, max_span, MAX_COPIED_GAP));
        for span in spans {
            for mut part in span.tile_parts() {
                let start = std::mem::take(&mut part.source) as usize;
                let plane_len = part.span(element_bytes_per_plane) as usize;
                let offset = self.append(plane_len * planes, 1, |out| {
                    for (plane, out) in out.chunks_exact_mut(plane_len).enumerate() {
                        let plane_start = start + plane * piece.plane_stride as usize;
                        out.copy_from_slice(&bytes[plane_start..][..plane_len]);
                    }
                    Ok(())
                })?;
                let plane_stride = if planes == 1 { 1 } else { plane_len as u64 };
                self.tiles.extend(part.tiles(offset as u64, plane_stride));
            }
        }
        Ok(())
    }

    /// Sends off what has been added.
    pub fn send(&mut self) -> Result<()> {
        let Some(mut staging) = self.staging.take() else { return Ok(()) };
        let len = std::mem::take(&mut self.len);
        let tiles = std::mem::take(&mut self.tiles);
        // A transfer that asks for a copy gets it on the host too.
        if !self.decodes_here || tiles.is_empty() || staging.device_mirror().is_some() {
            return self.uploader.send(self.file_read, staging, len, tiles);
        }
        // SAFETY: the device is the host, and the plan gives each element of the target to one piece.
        unsafe {
            decode_on_this_thread(self.file_read, staging.bytes(), len, tiles, self.counters)
        };
        Ok(())
    }

    /// Has `fill` write `len` bytes into staging, with space left for `tiles` more tiles. Returns
    /// the offset of the bytes.
    fn append(
        &mut self,
        len: usize,
        tiles: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<usize> {
        if !self.fits(self.len + len, self.tiles.len() + tiles) {
            self.send()?;
        }
        if !self.fits(len, tiles) {
            let request = &self.file_read.request;
            return Err(Error::OverBudget {
                what: format!("{}: an upload with its missing values", request.describe()),
                needed: (len + size_of_val(request.selection.decoding.missing())) as u64,
                limit: self.uploader.buffer_bytes() as u64,
                mend: "load it raw",
            });
        }
        let offset = self.len;
        let staging = self.staging.get_or_insert_with(|| self.uploader.take_staging());
        fill(&mut staging.bytes()[offset..][..len])?;
        self.len += len.next_multiple_of(ALIGNMENT);
        Ok(offset)
    }

    fn fits(&self, len: usize, tiles: usize) -> bool {
        let tables = self.file_read.request.tables_len(tiles);
        len.next_multiple_of(ALIGNMENT) + tables <= self.uploader.buffer_bytes()
    }
}
