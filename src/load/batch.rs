//! A batch: one staging buffer of pieces, one copy, one kernel launch.
//!
//! The tables go up with the bytes:
//!
//! ```text
//! | piece | piece | ... | overflow flag | missing values | tiles |
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use bytemuck::cast_slice;
use crossbeam_channel::Sender;

use super::kernel::{DecodeKernel, Tables, number_groups};
use super::queue::Opened;
use super::{Counter, Counters, Pipeline};
use crate::decode::{StridedCopy, Tile};
use crate::device::{Event, Staging, Timer};
use crate::error::catch_panic;
use crate::layout::{MAX_GAP, Piece};
use crate::{Error, Result, Stream};

/// Pieces and tables start on multiples of this, so that elements can be loaded whole.
pub(super) const ALIGNMENT: usize = 16;
const FLAG_BYTES: usize = 8;
/// Timing every batch on a GPU would cost a seventh of the rate, so one in so many stands for all.
const TIMED_ONE_IN: usize = 17;

/// Fills staging buffers for one share, and sends each off when it is full.
pub(super) struct Batcher<'a> {
    pipeline: &'a Pipeline,
    opened: &'a Arc<Opened>,
    launched: &'a Sender<Launched>,
    staging: Option<Staging>,
    /// Bytes of pieces in `staging`.
    used: usize,
    tiles: Vec<Tile>,
}

/// A batch that is on a stream. It holds everything that the stream touches.
pub(super) struct Launched {
    staging: Staging,
    done: Arc<dyn Event>,
    /// With the bytes that it covers.
    timer: Option<(Timer, usize)>,
    flag_at: usize,
    elements: u64,
    opened: Arc<Opened>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        opened: &'a Arc<Opened>,
        launched: &'a Sender<Launched>,
    ) -> Self {
        Self { pipeline, opened, launched, staging: None, used: 0, tiles: Vec::new() }
    }

    /// Whether an empty batch has room for `bytes` bytes that hold `blocks`.
    pub fn can_hold(&self, bytes: usize, blocks: &[StridedCopy]) -> bool {
        self.fits(bytes, count_tiles(blocks))
    }

    fn fits(&self, bytes: usize, tiles: usize) -> bool {
        let tables = FLAG_BYTES
            + size_of_val(self.opened.share.part.decoding.missing())
            + tiles * size_of::<Tile>();
        bytes.next_multiple_of(ALIGNMENT) + tables <= self.pipeline.staging.capacity()
    }

    /// Adds `bytes` bytes, which `fill` writes and in which `blocks` lie.
    pub fn add(
        &mut self,
        bytes: usize,
        blocks: &[StridedCopy],
        plane: u64,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let tiles = count_tiles(blocks);
        if !self.fits(self.used + bytes, self.tiles.len() + tiles) {
            self.flush()?;
        }
        if !self.fits(bytes, tiles) {
            let what = format!("{}: a batch with its missing values", self.opened.share.describe());
            let limit = self.pipeline.staging.capacity() as u64;
            let needed = (bytes + size_of_val(self.opened.share.part.decoding.missing())) as u64;
            return Err(Error::OverBudget { what, needed, limit, mend: "load it raw" });
        }
        let staging = self.staging.get_or_insert_with(|| take_staging(self.pipeline));
        fill(&mut staging.bytes()[self.used..][..bytes])?;
        self.tiles.extend(blocks.iter().flat_map(|block| block.tiles(self.used as u64, plane)));
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(())
    }

    /// Adds a piece that is too large for staging. A shuffled part is one range out of each plane.
    pub fn add_in_parts(&mut self, piece: &Piece, whole: &[u8]) -> Result<()> {
        let width = self.opened.share.part.decoding.stored.size();
        let planes = if piece.plane == 1 { 1 } else { width };
        let unit = (width / planes) as u64;
        let max_span = (self.pipeline.sizing.batch_bytes(usize::MAX) / planes) as u64;
        for part in piece.blocks.iter().flat_map(|block| block.split(unit, max_span, MAX_GAP)) {
            for mut part in part.tile_parts() {
                let (start, span) =
                    (std::mem::take(&mut part.source) as usize, part.span(unit) as usize);
                let plane = if planes == 1 { 1 } else { span as u64 };
                self.add(span * planes, &[part], plane, |out| {
                    for (k, range) in out.chunks_exact_mut(span).enumerate() {
                        range.copy_from_slice(&whole[start + k * piece.plane as usize..][..span]);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Sends off what has been added.
    pub fn flush(&mut self) -> Result<()> {
        let Some(mut staging) = self.staging.take().filter(|_| !self.tiles.is_empty()) else {
            return Ok(());
        };
        let (flag_at, mut tiles) =
            (std::mem::take(&mut self.used), std::mem::take(&mut self.tiles));
        let groups = number_groups(&mut tiles);
        let share = &self.opened.share;
        let mut end = flag_at;
        let [_, missing, tiles_at] =
            [&[0; FLAG_BYTES], cast_slice(share.part.decoding.missing()), cast_slice(&tiles)]
                .map(|table: &[u8]| staging.append(&mut end, table));

        let (base, tile_count) = (staging.on_device(), tiles.len());
        let tables = Tables { source: 0..flag_at, missing, tiles: tiles_at, tile_count, groups };
        let kernel = DecodeKernel::new(self.opened, &tables, base, base + flag_at);
        let number = self.pipeline.batches.fetch_add(1, Ordering::Relaxed);
        let timed = !self.pipeline.has_bus || number.is_multiple_of(TIMED_ONE_IN);
        let flag = flag_at..flag_at + if share.part.decoding.narrows() { FLAG_BYTES } else { 0 };
        let enqueue = |stream: &Stream| {
            let mut timer = timed.then(|| Timer::start(stream.device(), stream)).transpose()?;
            let mut lap = || timer.as_mut().map_or(Ok(()), |timer| timer.lap(stream));
            // SAFETY: `Launched` keeps the staging buffer and the load's target until the event
            // below has fired, and no other batch has these elements of the target.
            unsafe {
                staging.send(0..end, stream.queue())?;
                lap()?;
                stream.queue().launch(Box::new(kernel))?;
                lap()?;
                staging.recall(end, flag, stream.queue())?;
            }
            Ok((stream.queue().record(false)?, timer.map(|timer| (timer, end))))
        };
        let start = Instant::now();
        let stream = self.pipeline.streams[number % self.pipeline.streams.len()].lock();
        // What was queued before a failure still uses the staging buffer.
        let (done, timer) =
            catch_panic("a reader", || enqueue(&stream)).inspect_err(|_| stream.queue().drain())?;
        drop(stream);
        self.pipeline.counters.add_time(Counter::Launching, start.elapsed());

        self.pipeline.counters.add(Counter::BytesUploaded, end);
        let elements = tiles.iter().map(Tile::elements).sum();
        let batch =
            Launched { staging, done, timer, flag_at, elements, opened: Arc::clone(self.opened) };
        self.launched.send(batch).expect("the pipeline holds the receiving end");
        Ok(())
    }
}

/// Waits for a buffer. The caller holds no other.
pub(super) fn take_staging(pipeline: &Pipeline) -> Staging {
    let start = Instant::now();
    // The completion thread may be waiting for a core; this thread has one.
    while pipeline.staging.is_exhausted()
        && let Ok(batch) = pipeline.in_flight.try_recv()
    {
        batch.finish(&pipeline.counters);
    }
    let staging = pipeline.staging.take();
    pipeline.counters.add_time(Counter::AwaitingStaging, start.elapsed());
    staging
}

pub(super) fn count_tiles(blocks: &[StridedCopy]) -> usize {
    blocks.iter().map(|block| block.tile_parts().len()).sum()
}

/// The completion thread. Batches end in about the order they began, so it waits for each in turn.
pub(super) fn complete(pipeline: &Pipeline) {
    pipeline.in_flight.iter().for_each(|batch| batch.finish(&pipeline.counters));
}

impl Launched {
    fn finish(mut self, counters: &Counters) {
        let share = &self.opened.share;
        let outcome = catch_panic("the completion thread", || {
            self.done.wait()?;
            if let Some((timer, bytes)) = self.timer {
                let phases = timer.wait()?;
                counters.add_time(Counter::Uploading, phases[0]);
                counters.add_time(Counter::Decoding, phases[1]);
                counters.add(Counter::BytesTimed, bytes);
            }
            if self.staging.bytes()[self.flag_at..][..FLAG_BYTES] != [0; FLAG_BYTES] {
                share.warn_of_overflow();
            }
            Ok(())
        });
        match outcome {
            Ok(()) => share.load.wrote(self.elements),
            Err(error) => share.load.fail(error),
        }
    }
}
