//! A reader thread: reads pieces into batches, or deflated chunks into parcels.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use super::batch::{Batcher, Launched, take_staging};
use super::inflate::Parcel;
use super::queue::{Opened, Task};
use super::{Counter, Inflate, Pipeline, tasks};
use crate::Result;
use crate::codec::Decompressor;
use crate::device::copy_past_cache;
use crate::error::catch_panic;
use crate::format::Cost;
use crate::layout::Piece;
use crate::util::bytes::grow;

/// A chunk that stays in the core's own cache inflates so much faster there than into staging
/// that the copy afterwards is more than paid for.
const CACHED_CHUNK_BYTES: usize = 512 << 10;
/// About what a core takes to inflate a megabyte.
const CORE_TIME_PER_MB: Duration = Duration::from_micros(1500);

struct Reader<'a> {
    pipeline: &'a Pipeline,
    launched: &'a Sender<Launched>,
    workspace: Decompressor,
    /// For a chunk that is not inflated straight into staging.
    aside: Vec<u8>,
    /// Whether the task's first read is still to come. That one stands for all.
    is_watched: bool,
}

/// `rank` is the reader's number, from 0.
pub(super) fn serve(pipeline: &Pipeline, rank: usize, launched: &Sender<Launched>) {
    let (workspace, aside, mut held): (_, _, Held) = Default::default();
    let mut reader = Reader { pipeline, launched, workspace, aside, is_watched: false };
    while let Some((task, open)) = pipeline.queue.pop(rank) {
        let load = Arc::clone(task.load());
        if load.cancel.is_cancelled() {
            continue;
        }
        (reader.is_watched, held.range) = (true, 0..0);
        let outcome = catch_panic("a reader", || match task {
            Task::Open(share) => tasks::open(pipeline, share, open),
            Task::Read(opened, pieces, mut handed) => {
                let held = if handed.range.is_empty() { &mut held } else { &mut handed };
                reader.read_batch(&opened, pieces, held)
            }
            Task::Pack(opened, pieces, _promise) => reader.pack(&opened, pieces, &mut held),
        });
        outcome.unwrap_or_else(|error| load.fail(error));
    }
}

impl Reader<'_> {
    /// Every read of a variable's bytes goes through this.
    fn read(&mut self, opened: &Opened, read: impl FnOnce() -> Result<Cost>) -> Result<()> {
        let read = || {
            #[cfg(feature = "testing")]
            if let Some(seam) = &self.pipeline.seam {
                seam.before_read(&opened.share.part, &opened.share.load.cancel)?;
            }
            read()
        };
        let is_watched =
            std::mem::take(&mut self.is_watched) && opened.source.library_reason().is_none();
        let cost = if is_watched { self.pipeline.queue.watch(read) } else { read() };
        cost.map(|cost| self.pipeline.counters.add_cost(&cost))
    }

    /// Sends the pieces to the device as they are, unless this core would be done with them sooner.
    fn pack(&mut self, opened: &Arc<Opened>, pieces: Vec<Piece>, held: &mut Held) -> Result<()> {
        let pipeline = self.pipeline;
        if pipeline.sizing.inflate() == Inflate::Auto {
            let (start, bytes) =
                (Instant::now(), pieces.iter().map(|own| own.bytes).sum::<usize>());
            // The other half of staging is for the reads in flight, and for cores that help.
            let length = pipeline.staging.count() / 2;
            let has_room =
                pipeline.line.has_room(length, CORE_TIME_PER_MB.mul_f64(bytes as f64 / 1e6));
            pipeline.counters.add_time(Counter::AwaitingStaging, start.elapsed());
            if opened.share.load.cancel.is_cancelled() {
                return Ok(());
            }
            // Some readers must stay free to fill the line, or the next wave leaves half empty.
            if !has_room && pipeline.cores.free() > pipeline.sizing.options.threads / 4 {
                return self.read_batch(opened, pieces, held);
            }
        }
        let read = |out: &mut [u8], offset| self.read(opened, || opened.source.read(out, offset));
        match Parcel::fill(opened, pieces, take_staging(pipeline), read) {
            Ok(parcel) => check_undisturbed(opened).map(|()| pipeline.line.push(parcel)),
            // The other way finds out which of them can be read, and has the error for the rest.
            Err(pieces) => self.read_batch(opened, pieces, held),
        }
    }

    /// Between two pieces it gives way to an earlier load, so that a seek does not wait for read-ahead
    /// whose files happened to open sooner.
    fn read_batch(
        &mut self,
        opened: &Arc<Opened>,
        mut pieces: Vec<Piece>,
        held: &mut Held,
    ) -> Result<()> {
        let (pipeline, share) = (self.pipeline, &opened.share);
        let mut batcher = Batcher::new(pipeline, opened, self.launched);
        let (mut outcome, mut joins) = (Ok(()), true);
        for at in 0..pieces.len() {
            outcome = self
                .hold(opened, &pieces[at..], &mut joins, held)
                .and_then(|chunk| self.add(opened, &pieces[at], chunk, &mut batcher))
                .map_err(|error| error.for_file(opened.source.path()))
                .or_else(|error| share.spoil(&pieces[at].blocks, error));
            if outcome.is_err() || share.load.cancel.is_cancelled() {
                break;
            } else if at + 1 < pieces.len() && pipeline.queue.has_earlier_than(&share.load) {
                let rest = pieces.split_off(at + 1);
                let handed = held.rest_from(rest[0].chunk());
                pipeline.queue.push([Task::Read(Arc::clone(opened), rest, handed)]);
                break;
            }
        }
        check_undisturbed(opened).and(outcome).and_then(|()| batcher.flush())
    }

    /// The stored bytes of the first piece, if that is a chunk. While `joins` holds, its neighbours are
    /// read with it.
    fn hold<'h>(
        &mut self,
        opened: &Opened,
        pieces: &[Piece],
        joins: &mut bool,
        held: &'h mut Held,
    ) -> Result<Option<&'h [u8]>> {
        let Some(chunk) = pieces[0].chunk() else { return Ok(None) };
        while chunk.start < held.range.start || chunk.end > held.range.end {
            let max_bytes = if *joins { self.pipeline.sizing.capacity } else { 0 };
            let (run, range) = Piece::first_run(pieces, max_bytes);
            let range = range.expect("the first is a chunk");
            held.range = 0..0;
            let out = grow(&mut held.bytes, (range.end - range.start) as usize)?;
            match self.read(opened, || opened.source.read(out, range.start)) {
                Ok(()) => held.range = range,
                // One at a time, only the chunks that cannot be read are lost.
                Err(_) if run.len() > 1 => *joins = false,
                Err(error) => return Err(error),
            }
        }
        let [start, end] = [chunk.start, chunk.end].map(|at| at.saturating_sub(held.range.start));
        Ok(Some(&held.bytes[start as usize..end as usize]))
    }

    fn fetch(
        &mut self,
        opened: &Opened,
        piece: &Piece,
        chunk: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<()> {
        let Some(stored) = chunk else {
            return self.read(opened, || opened.source.fetch(piece, out));
        };
        let _core = self.pipeline.cores.take();
        let cost = opened.source.undo(piece, stored, out, &mut self.workspace)?;
        self.pipeline.counters.add_cost(&cost);
        Ok(())
    }

    fn add(
        &mut self,
        opened: &Opened,
        piece: &Piece,
        chunk: Option<&[u8]>,
        batcher: &mut Batcher<'_>,
    ) -> Result<()> {
        let fits = batcher.can_hold(piece.bytes, &piece.blocks);
        let in_cache =
            self.pipeline.has_bus && chunk.is_some() && piece.bytes <= CACHED_CHUNK_BYTES;
        if fits && !in_cache {
            let fill = |out: &mut [u8]| self.fetch(opened, piece, chunk, out);
            return batcher.add(piece.bytes, &piece.blocks, piece.plane, fill);
        }
        let mut aside = std::mem::take(&mut self.aside);
        let outcome = grow(&mut aside, piece.bytes).map_err(Into::into).and_then(|whole| {
            self.fetch(opened, piece, chunk, whole)?;
            if !fits {
                return batcher.add_in_parts(piece, whole);
            }
            batcher.add(piece.bytes, &piece.blocks, piece.plane, |out| {
                copy_past_cache(out, whole);
                Ok(())
            })
        });
        self.aside = aside;
        outcome
    }
}

/// The part of a file that a reader has in hand.
#[derive(Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    range: Range<u64>,
}

impl Held {
    /// A copy from the start of `chunk` on, if that is in hand.
    fn rest_from(&self, chunk: Option<Range<u64>>) -> Self {
        let Range { start, end } = self.range;
        let rest = |chunk: Range<u64>| Self {
            bytes: self.bytes[(chunk.start - start) as usize..(end - start) as usize].to_vec(),
            range: chunk.start..end,
        };
        chunk.filter(|chunk| self.range.contains(&chunk.start)).map(rest).unwrap_or_default()
    }
}

/// What was read while the file changed counts only if that was an append.
fn check_undisturbed(opened: &Opened) -> Result<()> {
    let share = &opened.share;
    match opened.source.was_disturbed().then(|| share.open()) {
        Some(Err(error)) => share.load.spoil(share.part.frames.clone(), 0, error),
        _ => Ok(()),
    }
}
