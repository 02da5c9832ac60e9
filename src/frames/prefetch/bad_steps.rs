//! Remembers the unreadable steps of each epoch. A step that one epoch skips is tried in the next.

use std::collections::VecDeque;

use crate::frames::order::sources::{Source, Sources};

/// The search for a readable window can cross three epochs, and a failed batch can rewind the cursor
/// into the epoch before those.
const MAX_EPOCHS: usize = 4;

struct EpochBadSteps {
    epoch: u64,
    /// By source and used index.
    is_bad: Vec<Vec<bool>>,
}

/// Has an entry for each recent epoch that met an unreadable step, the newest first.
#[derive(Default)]
pub(super) struct BadSteps(VecDeque<EpochBadSteps>);

impl BadSteps {
    pub fn mark(&mut self, epoch: u64, source: usize, used_index: usize, sources: &Sources) {
        let index = self.0.iter().position(|entry| entry.epoch == epoch).unwrap_or_else(|| {
            self.0.truncate(MAX_EPOCHS - 1);
            let is_bad =
                sources.iter().map(|source| vec![false; source.windows.used_steps.len()]).collect();
            self.0.push_front(EpochBadSteps { epoch, is_bad });
            0
        });
        self.0[index].is_bad[source][used_index] = true;
    }

    pub fn forget(&mut self, epoch: u64) {
        self.0.retain(|entry| entry.epoch != epoch);
    }

    /// Whether the epoch has met any unreadable step.
    pub fn has_any(&self, epoch: u64) -> bool {
        self.of_epoch(epoch).is_some()
    }

    /// Whether the epoch has found none of the window's steps unreadable.
    pub fn is_readable(&self, epoch: u64, window: usize, sources: &Sources) -> bool {
        let is_readable_in = |(source, is_bad): (&Source, &Vec<bool>)| {
            source.windows.used_indices(window).all(|index| !is_bad[index])
        };
        self.of_epoch(epoch).is_none_or(|is_bad| sources.iter().zip(is_bad).all(is_readable_in))
    }

    fn of_epoch(&self, epoch: u64) -> Option<&[Vec<bool>]> {
        self.0.iter().find(|entry| entry.epoch == epoch).map(|entry| &*entry.is_bad)
    }
}
