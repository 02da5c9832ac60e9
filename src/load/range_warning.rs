//! Warns when a variable's valid range alone has left a frame of a load without values.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Once};

use super::findings::Findings;
use crate::decode::Mark;

/// Adds up the marks of all uploads of one load.
#[derive(Default)]
pub(super) struct MarkTally {
    /// For each channel that has a range, by the byte of the target at which its frames start.
    channels: HashMap<usize, ChannelMarks>,
}

#[derive(Default)]
struct ChannelMarks {
    /// By the frame's position in the load.
    marks: Vec<Mark>,
    suspects: Vec<Suspect>,
}

/// An upload in whose part of some frame the range has left no value.
struct Suspect {
    frames: Range<usize>,
    /// `file: variable`.
    what: String,
    warning: Arc<Once>,
}

impl MarkTally {
    /// `warning` is the channel's, so that all its loads warn once.
    pub fn add(
        &mut self,
        target_offset: usize,
        findings: &Findings<'_>,
        warning: &Arc<Once>,
        describe: impl FnOnce() -> String,
    ) {
        let ChannelMarks { marks, suspects } = self.channels.entry(target_offset).or_default();
        let frames = findings.frames.clone();
        marks.resize(marks.len().max(frames.end), Mark::default());
        let marks = &mut marks[frames.clone()];
        marks.iter_mut().zip(findings.marks()).for_each(|(mark, found)| mark.add(found));
        if marks.iter().any(|mark| mark.is_emptied_by_range()) {
            suspects.push(Suspect { frames, what: describe(), warning: Arc::clone(warning) });
        }
    }

    /// Call this once the load is complete. Only a frame that `is_whole` can tell anything.
    pub fn warn(&self, is_whole: impl Fn(usize) -> bool) {
        for ChannelMarks { marks, suspects } in self.channels.values() {
            let is_emptied = |frame: usize| marks[frame].is_emptied_by_range() && is_whole(frame);
            let found = suspects.iter().find(|suspect| suspect.frames.clone().any(is_emptied));
            if let Some(Suspect { what, warning, .. }) = found {
                warning.call_once(|| {
                    log::warn!(
                        "{what} has a frame with no value inside its valid range, so the whole \
                         frame is missing; if the range is wrong, switch it off with \
                         --no-valid-range (valid_range=False)"
                    );
                });
            }
        }
    }
}
