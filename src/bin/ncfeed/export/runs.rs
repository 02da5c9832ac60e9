//! Plays frames in runs of a size that suits a copy to the host, with a progress bar.

use ncfeed::{Dimension, Frames, Run};

use crate::error::CommandError;
use crate::progress;

/// Small frames are copied from the device in runs of up to this many values.
const MAX_RUN_LEN: usize = 4 << 20;

pub fn for_each_run(
    frames: &mut Frames,
    channels: &[&str],
    mut take: impl FnMut(&Run) -> Result<(), CommandError>,
) -> Result<(), CommandError> {
    let mut frame_len = 1;
    for name in channels {
        frame_len = frame_len.max(frames.dimensions(name)?.iter().map(Dimension::len).product());
    }
    let progress = progress::bar(frames.epoch_len());
    for run in frames.runs((MAX_RUN_LEN / frame_len).max(1)) {
        let run = run?;
        take(&run)?;
        progress.inc(run.steps().len() as u64);
    }
    Ok(())
}
