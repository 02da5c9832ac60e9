//! The load-ahead loop that `stats`, `export` and `bench` share.

use std::collections::VecDeque;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ncfeed::{DataHandle, Field, GpuBuffer, Span};

use crate::failure::Failure;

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
