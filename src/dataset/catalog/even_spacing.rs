//! Tells quickly whether consecutive steps are evenly spaced in time, as those of most series are.

use std::ops::Range;

use super::steps::Steps;
use crate::util::parallel;

/// The steps that a thread checks at a time. Fewer are not worth starting a thread for.
const PART_LEN: usize = 8192;

impl Steps {
    /// The microseconds from each of `steps` to the next, if they are all the same and positive, and no
    /// other forecast starts among the steps.
    pub(crate) fn even_spacing(&self, steps: Range<usize>, threads: usize) -> Option<i128> {
        let calendar = self.first_calendar().filter(|_| steps.len() > 1)?;
        if self.forecast_starts().iter().any(|start| (steps.start + 1..steps.end).contains(start)) {
            return None;
        }
        let micros = |step| self.time(step).map(|time| calendar.micros(time));
        let first = micros(steps.start)?;
        let spacing = Some(micros(steps.start + 1)? - first).filter(|&spacing| spacing > 0)?;
        let is_on_time =
            |step| micros(step) == Some(first + (step - steps.start) as i128 * spacing);
        let check_part = |&start: &usize, (): &mut ()| {
            (start..steps.end).take(PART_LEN).all(is_on_time).then_some(()).ok_or(())
        };
        let part_starts: Vec<usize> = steps.clone().step_by(PART_LEN).collect();
        parallel::map(&part_starts, threads, check_part).ok().map(|_| spacing)
    }
}
