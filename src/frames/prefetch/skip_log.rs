//! Lists the files whose steps were skipped, and warns once for each outage.
//!
//! A file is warned of again if a step was given since its last warning, and that step either had
//! failed before or fails now. The intact steps of a damaged file do neither.

use crate::{Error, Skipped};

/// What last became of a step.
#[derive(Clone, Copy)]
enum StepOutcome {
    Given { warnings_before: u64 },
    Failed { file: usize },
}

struct Outage {
    /// The number of the file's last warning among all warnings, from 1.
    warning: u64,
    /// Whether a step that failed has been given since that warning.
    has_ended: bool,
}

#[derive(Default)]
pub(crate) struct SkipLog {
    files: Vec<Skipped>,
    /// The latest outage of each of `files`.
    outages: Vec<Outage>,
    /// By source and used index. A source has no entries until one of its steps fails.
    outcomes: Vec<Vec<StepOutcome>>,
    warnings: u64,
}

impl SkipLog {
    pub fn files(&self) -> &[Skipped] {
        &self.files
    }

    /// Notes that every channel of a source has a valid frame for this step.
    pub(super) fn note_given(&mut self, source: usize, used_index: usize) {
        let Some(outcome) =
            self.outcomes.get_mut(source).and_then(|outcomes| outcomes.get_mut(used_index))
        else {
            return;
        };
        if let StepOutcome::Failed { file } = *outcome {
            self.outages[file].has_ended = true;
        }
        *outcome = StepOutcome::Given { warnings_before: self.warnings };
    }

    /// Adds a step to the record of the file that `error` names, and warns if an outage begins.
    pub(super) fn note_failed(
        &mut self,
        source: usize,
        used_steps: &[usize],
        used_index: usize,
        error: &Error,
    ) {
        self.outcomes.resize(self.outcomes.len().max(source + 1), Vec::new());
        self.outcomes[source].resize(used_steps.len(), StepOutcome::Given { warnings_before: 0 });
        let step = used_steps[used_index];
        let known = self.files.iter().rposition(|file| file.error().path() == error.path());
        let file = known.unwrap_or(self.files.len());
        if known.is_none() {
            self.files.push(Skipped::from_step(step, error.clone()));
            let outage = self.begin_outage(error);
            self.outages.push(outage);
        } else {
            self.files[file].add_step(step);
            if self.is_new_outage(file, self.outcomes[source][used_index]) {
                self.outages[file] = self.begin_outage(error);
            }
        }
        self.outcomes[source][used_index] = StepOutcome::Failed { file };
    }

    fn is_new_outage(&self, file: usize, last_outcome: StepOutcome) -> bool {
        let outage = &self.outages[file];
        let was_given_since = match last_outcome {
            StepOutcome::Given { warnings_before } => warnings_before >= outage.warning,
            StepOutcome::Failed { .. } => false,
        };
        outage.has_ended || was_given_since
    }

    fn begin_outage(&mut self, error: &Error) -> Outage {
        log::warn!("skipping steps of {error}");
        self.warnings += 1;
        Outage { warning: self.warnings, has_ended: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warnings after each epoch over one file. `+` is a given step, `x` a failed one, and `.` a
    /// step of another shard.
    fn warnings<const N: usize>(epochs: [&str; N]) -> [u64; N] {
        let error = Error::mismatch("a.nc".as_ref(), "it is bad");
        let mut log = SkipLog::default();
        epochs.map(|epoch| {
            for (index, outcome) in epoch.chars().enumerate() {
                match outcome {
                    '+' => log.note_given(0, index),
                    'x' => log.note_failed(0, &[0, 1, 2], index, &error),
                    _ => {}
                }
            }
            log.warnings
        })
    }

    #[test]
    fn each_outage_is_warned_of_once() {
        assert_eq!(warnings(["xxx", "xxx", "+++", "xxx", "xxx"]), [1, 1, 1, 2, 2]);
        assert_eq!(warnings(["+++", "+xx", "xxx", "xxx"]), [0, 1, 1, 1]);
    }

    #[test]
    fn a_shard_notices_an_outage_at_steps_that_it_has_not_met() {
        assert_eq!(warnings(["x..", "+..", ".x.", "..x"]), [1, 1, 2, 2]);
    }

    #[test]
    fn a_damaged_file_is_warned_of_again_only_if_it_loses_intact_steps() {
        assert_eq!(warnings(["+x+", "+x+", "+x+", "xxx", "xxx"]), [1, 1, 1, 2, 2]);
    }
}
