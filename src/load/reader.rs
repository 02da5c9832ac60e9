//! A reader thread: opens and plans files, and reads pieces into batches.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

use super::batch::{Batcher, Launched};
use super::progress::Share;
use super::queue::{Opened, Task};
use super::{Counter, Pipeline};
use crate::device::copy_past_cache;
use crate::error::catch_panic;
use crate::format::{MAX_GAP, Piece, Source, Workspace, grow};
use crate::{Reader, Result};

/// A chunk that stays in the core's own cache inflates so much faster there than into staging
/// that the copy afterwards is more than paid for.
const CACHED_CHUNK_BYTES: usize = 512 << 10;

/// What a reader keeps from task to task.
#[derive(Default)]
struct Scratch {
    workspace: Workspace,
    /// For a chunk that is not inflated straight into staging.
    aside: Vec<u8>,
}

pub(super) fn serve(pipeline: &Pipeline, launched: &Sender<Launched>) {
    let mut scratch = Scratch::default();
    while let Some(task) = pipeline.queue.pop() {
        let load = Arc::clone(task.load());
        if load.cancel.is_cancelled() {
            continue;
        }
        let outcome = catch_panic("a reader", || match task {
            Task::Open(share) => open(pipeline, share),
            Task::Read(opened, pieces) => {
                read_batch(pipeline, &opened, pieces, launched, &mut scratch)
            }
        });
        outcome.unwrap_or_else(|error| load.fail(error));
    }
}

fn open(pipeline: &Pipeline, share: Share) -> Result<()> {
    let start = Instant::now();
    let part = &share.part;
    let stored_bytes = part.elements() as usize * part.recipe.stored.size();
    let batch_bytes = pipeline.sizing.batch_bytes(stored_bytes);
    let planned =
        part.open().and_then(|(file, index)| Source::open(&file, index, &part.boxes, batch_bytes));
    let (source, pieces) = match planned {
        Ok(planned) => planned,
        Err(error) => return share.load.spoil(part.frames.clone(), part.elements(), error),
    };
    if let Some(reason) = source.library_reason() {
        pipeline.counters.add(Counter::LibraryOpens, 1);
        let level =
            if part.file().reader == Reader::Library { log::Level::Info } else { log::Level::Warn };
        share.loaded.library_path.call_once(|| {
            log::log!(
                level,
                "{} is read by libnetcdf, on one core, because {reason}",
                share.describe()
            );
        });
    }

    let opened = Arc::new(Opened { source, share });
    let mut tasks: Vec<Task> = Vec::new();
    let mut room = 0;
    for piece in pieces {
        match tasks.last_mut() {
            Some(Task::Read(_, pieces)) if piece.bytes <= room => {
                room -= piece.bytes;
                pieces.push(piece);
            }
            _ => {
                room = batch_bytes.saturating_sub(piece.bytes);
                tasks.push(Task::Read(Arc::clone(&opened), vec![piece]));
            }
        }
    }
    pipeline.counters.add_time(Counter::Planning, start.elapsed());
    pipeline.queue.push(tasks);
    Ok(())
}

/// Between two pieces it gives way to an earlier load, so that a seek does not wait for read-ahead
/// whose files happened to open sooner.
fn read_batch(
    pipeline: &Pipeline,
    opened: &Arc<Opened>,
    pieces: Vec<Piece>,
    launched: &Sender<Launched>,
    scratch: &mut Scratch,
) -> Result<()> {
    let (share, mut pieces) = (&opened.share, pieces.into_iter());
    let mut batcher = Batcher::new(pipeline, opened, launched);
    let mut outcome = Ok(());
    while let Some(piece) = pieces.next() {
        outcome = read(pipeline, opened, &piece, &mut batcher, scratch)
            .or_else(|error| share.spoil(&piece.blocks, error));
        if outcome.is_err() || share.load.cancel.is_cancelled() {
            break;
        } else if pieces.len() > 0 && pipeline.queue.has_earlier_than(&share.load) {
            pipeline.queue.push([Task::Read(Arc::clone(opened), pieces.collect())]);
            break;
        }
    }
    // What was read while the file changed counts only if that was an append.
    if opened.source.was_disturbed()
        && let Err(error) = share.part.open()
    {
        share.load.spoil(share.part.frames.clone(), 0, error)?;
    }
    outcome.and_then(|()| batcher.flush())
}

fn read(
    pipeline: &Pipeline,
    opened: &Opened,
    piece: &Piece,
    batcher: &mut Batcher<'_>,
    scratch: &mut Scratch,
) -> Result<()> {
    let Scratch { workspace, aside } = scratch;
    let mut fetch = |out: &mut [u8]| {
        #[cfg(feature = "testing")]
        if let Some(seam) = &pipeline.seam {
            seam.before_read(&opened.share.part, &opened.share.load.cancel)?;
        }
        let cost = opened.source.fetch(piece, out, workspace)?;
        pipeline.counters.add_cost(&cost);
        Ok(())
    };
    if batcher.can_hold(piece.bytes, &piece.blocks) {
        let in_cache = pipeline.has_bus && piece.is_filtered() && piece.bytes <= CACHED_CHUNK_BYTES;
        return batcher.add(piece.bytes, &piece.blocks, piece.plane, |out| {
            if !in_cache {
                return fetch(out);
            }
            let inflated = grow(aside, piece.bytes)?;
            fetch(inflated).map(|()| copy_past_cache(out, inflated))
        });
    }

    // Too large for staging: decompress it aside, and send it up in parts. A shuffled part is one
    // range out of each plane.
    let whole = grow(aside, piece.bytes)?;
    fetch(whole)?;
    let width = opened.share.part.recipe.stored.size();
    let planes = if piece.plane == 1 { 1 } else { width };
    let unit = (width / planes) as u64;
    let max_span = (pipeline.sizing.batch_bytes(usize::MAX) / planes) as u64;
    for part in piece.blocks.iter().flat_map(|block| block.split(unit, max_span, MAX_GAP)) {
        for mut part in part.tile_parts() {
            let (start, span) =
                (std::mem::take(&mut part.source) as usize, part.span(unit) as usize);
            let plane = if planes == 1 { 1 } else { span as u64 };
            batcher.add(span * planes, &[part], plane, |out| {
                for (k, range) in out.chunks_exact_mut(span).enumerate() {
                    range.copy_from_slice(&whole[start + k * piece.plane as usize..][..span]);
                }
                Ok(())
            })?;
        }
    }
    Ok(())
}
