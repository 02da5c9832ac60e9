//! Opens a share's file, and turns its pieces into tasks: for the CPU, or for the device to inflate.

use std::sync::Arc;
use std::time::Instant;

use super::inflate::Packer;
use super::progress::Share;
use super::queue::{FilePermit, Opened, Task};
use super::{Counter, Inflate, Pipeline};
use crate::format::Source;
use crate::layout::Piece;
use crate::util::escape::escape_controls;
use crate::{Reader, Result};

pub(super) fn open(pipeline: &Pipeline, share: Share, open: FilePermit) -> Result<()> {
    let start = Instant::now();
    let (part, sizing) = (&share.part, &pipeline.sizing);
    let width = part.decoding.stored.size();
    // Among many shares, one need not be spread over all readers, and larger batches cost less.
    let shares = pipeline.workload.size().0 + 1;
    let batch_bytes = sizing.batch_bytes((part.elements() as usize * width).saturating_mul(shares));
    let plan = || {
        share.open().and_then(|(file, index)| Source::open(&file, index, &part.boxes, batch_bytes))
    };
    // Those that wait for libnetcdf wait for its lock, and more of them would not help.
    let planned = if part.variable().is_direct() { pipeline.queue.watch(plan) } else { plan() };
    let (source, mut pieces) = match planned {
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
                "{} is read by libnetcdf, on one core, because {}",
                share.describe(),
                escape_controls(reason)
            );
        });
    }

    let deflated = pieces.iter().filter(|piece| piece.deflated(width).is_some()).count();
    let counted = pipeline.workload.count_in(&share.load.cancel, deflated);
    let (shares, in_flight) = pipeline.workload.size();
    let opened = Arc::new(Opened { source, _counted: counted, _open: open, share });
    let is_for_device = match sizing.inflate() {
        Inflate::Cpu => false,
        Inflate::Gpu => true,
        // A chunk that has a core to itself is done no later than on the device.
        Inflate::Auto => in_flight > sizing.options.threads,
    };
    let mut tasks = Vec::new();
    if is_for_device && deflated > 0 {
        pieces = for_the_device(pipeline, &opened, pieces, shares, &mut tasks);
    }
    for_the_cpu(&opened, pieces, batch_bytes, &mut tasks);
    pipeline.counters.add_time(Counter::Planning, start.elapsed());
    pipeline.queue.push(tasks);
    Ok(())
}

/// Returns the pieces that the device cannot take. So many `shares` are in flight.
fn for_the_device(
    pipeline: &Pipeline,
    opened: &Arc<Opened>,
    pieces: Vec<Piece>,
    shares: usize,
    tasks: &mut Vec<Task>,
) -> Vec<Piece> {
    let sizing = &pipeline.sizing;
    let stored = pieces.iter().filter_map(Piece::chunk).map(|chunk| chunk.end - chunk.start);
    let stored = stored.fold(0, u64::saturating_add) as usize;
    let read_bytes = sizing.batch_bytes(stored.saturating_mul(shares));
    let empty = Packer::new(opened, sizing.capacity, sizing.waves);
    let (mut packer, mut rest) = (empty.clone(), Vec::new());
    for piece in pieces {
        let fuller = packer.with(&piece).filter(|fuller| fuller.is_within(read_bytes));
        if let (Some(fuller), Some(Task::Pack(_, pieces, _))) = (fuller, tasks.last_mut()) {
            packer = fuller;
            pieces.push(piece);
        } else if let Some(alone) = empty.with(&piece) {
            packer = alone;
            tasks.push(Task::Pack(Arc::clone(opened), vec![piece], pipeline.line.promise()));
        } else {
            rest.push(piece);
        }
    }
    rest
}

fn for_the_cpu(
    opened: &Arc<Opened>,
    pieces: Vec<Piece>,
    batch_bytes: usize,
    tasks: &mut Vec<Task>,
) {
    let mut room = 0;
    for piece in pieces {
        match tasks.last_mut() {
            Some(Task::Read(_, pieces, _)) if piece.bytes <= room => {
                room -= piece.bytes;
                pieces.push(piece);
            }
            _ => {
                room = batch_bytes.saturating_sub(piece.bytes);
                tasks.push(Task::read(opened, vec![piece]));
            }
        }
    }
}
