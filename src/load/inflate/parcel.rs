//! A parcel: one staging buffer of deflated chunks as they lie in the file, with their tables.
//!
//! ```text
//! in staging, and then in scratch                       in scratch only
//! | read | read | ... | missing values | tiles |        | chunk | chunk | ... |
//! ```

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use super::kernel::Job;
use super::wave::Waves;
use crate::Result;
use crate::decode::Tile;
use crate::device::Staging;
use crate::layout::{Piece, join};
use crate::load::batch::{ALIGNMENT, count_tiles};
use crate::load::kernel::{Tables, number_groups};
use crate::load::queue::Opened;

/// What a parcel of several chunks inflates to at most, so that small ones fill a wave evenly.
const MAX_INFLATED_BYTES: usize = 16 << 20;

/// Decides which pieces of a share go into one parcel.
#[derive(Clone)]
pub(in crate::load) struct Packer {
    width: usize,
    /// Of a staging buffer.
    capacity: usize,
    waves: Waves,
    /// The last read.
    run: Option<Range<u64>>,
    chunks: usize,
    read: usize,
    tables: usize,
    inflated: usize,
}

impl Packer {
    pub fn new(opened: &Opened, capacity: usize, waves: Waves) -> Self {
        let decoding = &opened.share.part.decoding;
        let tables = size_of_val(decoding.missing()) + 2 * ALIGNMENT;
        let width = decoding.stored.size();
        Self { width, capacity, waves, run: None, chunks: 0, read: 0, tables, inflated: 0 }
    }

    /// The parcel with this piece too, if the device can inflate that and there is room.
    pub fn with(&self, piece: &Piece) -> Option<Self> {
        let (chunk, bytes) = (piece.chunk()?, piece.deflated(self.width)?.inflated_len);
        let longer =
            self.run.as_ref().and_then(|run| Some((join(run, &chunk, usize::MAX)?, run.end)));
        let (run, known) = longer.unwrap_or((chunk.clone(), chunk.start));
        let packer = Self {
            chunks: self.chunks + 1,
            read: self.read.checked_add((run.end - known) as usize)?,
            tables: self.tables + count_tiles(&piece.blocks) * size_of::<Tile>(),
            inflated: self.inflated + bytes.next_multiple_of(ALIGNMENT),
            run: Some(run),
            ..*self
        };
        let staged = packer.read.checked_add(packer.tables)?;
        let fits = staged <= self.capacity
            && staged + packer.inflated <= self.waves.bytes
            && packer.chunks <= self.waves.jobs()
            && staged.max(bytes) < Job::TOO_LONG;
        fits.then_some(packer)
    }

    /// Whether it is within the size at which a share is spread over the readers.
    pub fn is_within(&self, read_bytes: usize) -> bool {
        self.read <= read_bytes && self.inflated <= MAX_INFLATED_BYTES
    }
}

/// Offsets are from the start of its place in scratch.
pub(in crate::load) struct Parcel {
    /// `None` once a wave has taken it, to give back as soon as the bytes are up.
    pub(super) staging: Option<Staging>,
    pub(super) staged_bytes: usize,
    pub(super) scratch_bytes: usize,
    pub(super) jobs: Vec<Job>,
    pub(super) tables: Tables,
    pub(super) elements: u64,
    pub(super) largest_chunk: usize,
    /// For the CPU, should the device refuse one.
    pub(super) pieces: Vec<Piece>,
    pub(super) opened: Arc<Opened>,
}

impl Parcel {
    /// `pieces` are those of one [`Packer`]. `read` fills a slice from an offset of the file. If that
    /// fails, the pieces come back.
    pub fn fill(
        opened: &Arc<Opened>,
        pieces: Vec<Piece>,
        mut staging: Staging,
        mut read: impl FnMut(&mut [u8], u64) -> Result<()>,
    ) -> Result<Self, Vec<Piece>> {
        let decoding = &opened.share.part.decoding;
        let (mut jobs, mut tiles) = (Vec::with_capacity(pieces.len()), Vec::new());
        let (mut rest, mut used, mut inflated) = (&pieces[..], 0, 0);
        while !rest.is_empty() {
            let (run, range) = Piece::first_run(rest, usize::MAX);
            let range = range.expect("a packer takes only chunks");
            let len = (range.end - range.start) as usize;
            if read(&mut staging.bytes()[used..][..len], range.start).is_err() {
                return Err(pieces);
            }
            for piece in run {
                let known = piece.chunk().zip(piece.deflated(decoding.stored.size()));
                let (stored, chunk) = known.expect("a packer takes only deflated chunks");
                let input = used + (stored.start - range.start) as usize;
                jobs.push((input, (stored.end - stored.start) as usize, inflated, chunk));
                let tiled = piece.blocks.iter().flat_map(|block| block.tiles(0, piece.plane));
                tiles.extend(tiled.map(|tile| {
                    let tile = tile.shuffled(chunk.shuffle_width, chunk.inflated_len);
                    Tile { source: tile.source + inflated as u64, ..tile }
                }));
                inflated += chunk.inflated_len.next_multiple_of(ALIGNMENT);
            }
            (rest, used) = (&rest[run.len()..], used + len);
        }

        let groups = number_groups(&mut tiles);
        let mut end = used.next_multiple_of(ALIGNMENT);
        let [missing, tiles_at] = [cast_slice(decoding.missing()), cast_slice(&tiles)]
            .map(|table| staging.append(&mut end, table));
        let source = end.next_multiple_of(ALIGNMENT);
        Ok(Self {
            staging: Some(staging),
            staged_bytes: end,
            scratch_bytes: source + inflated,
            largest_chunk: jobs.iter().map(|(.., chunk)| chunk.inflated_len).max().unwrap_or(0),
            jobs: jobs
                .into_iter()
                .map(|(input, len, output, chunk)| Job::new(input, len, source + output, chunk))
                .collect(),
            tables: Tables {
                source: source..source + inflated,
                missing,
                tiles: tiles_at,
                tile_count: tiles.len(),
                groups,
            },
            elements: tiles.iter().map(Tile::elements).sum(),
            pieces,
            opened: Arc::clone(opened),
        })
    }

    /// The number of its load.
    pub(super) fn number(&self) -> u64 {
        self.opened.share.load.number
    }
}
