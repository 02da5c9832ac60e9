//! The progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Draws on stderr if that is a terminal, and clears itself when dropped.
pub fn bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}
