//! The load-ahead loop that `stats`, `export` and `bench` share.

use std::collections::VecDeque;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ncfeed::{DataHandle, Field, GpuBuffer, Span};

use crate::failure::Failure;
use crate::syntax::Indices;

/// The selected steps, in loads that fit a slot and start where a file or a chunk does.
pub fn blocks(buffer: &GpuBuffer, steps: Indices) -> impl Iterator<Item = Span> {
    let (wanted, slot_steps) = (steps.bounds(buffer.steps().len()), buffer.slot_steps());
    let runs = buffer.steps().by_file().flat_map(move |file| {
        file.clone().step_by(slot_steps).map(move |start| start..file.end.min(start + slot_steps))
    });
    runs.filter_map(move |run| {
        let skipped =
            run.start.saturating_sub(wanted.start).checked_next_multiple_of(steps.stride)?;
        let block = wanted.start.checked_add(skipped)?..run.end.min(wanted.end);
        (!block.is_empty()).then(|| Span::from(block).step_by(steps.stride))
    })
}

/// How many steps are selected.
pub fn count(buffer: &GpuBuffer, steps: Indices) -> usize {
    steps.bounds(buffer.steps().len()).step_by(steps.stride).len()
}

/// Keeps every slot loading, and gives `consume` each block in turn, with its one field.
pub fn stream(
    buffer: &GpuBuffer,
    mut blocks: impl Iterator<Item = Span>,
    progress: &ProgressBar,
    mut consume: impl FnMut(&DataHandle, &Field<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut loading = VecDeque::new();
    for (slot, block) in (0..buffer.slots()).zip(&mut blocks) {
        loading.push_back(buffer.load_steps(block, slot)?);
    }
    while let Some(ticket) = loading.pop_front() {
        let handle = ticket.handle()?;
        handle.fields().try_for_each(|field| consume(&handle, &field))?;
        progress.inc(handle.steps().len() as u64);
        if let Some(block) = blocks.next() {
            loading.push_back(buffer.load_steps(block, handle.slot())?);
        }
    }
    Ok(())
}

/// Draws on stderr if that is a terminal, and clears itself when dropped.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}
