//! Finds steps by their distance in time from other steps.

use std::collections::HashMap;

use super::steps::Steps;
use crate::dataset::cf::Calendar;

/// An index of the times of some steps.
///
/// Times repeat in a series of forecasts, members or restarts. Such a series consists of *trajectories*:
/// runs of steps whose times ascend. A search from one step never leaves that step's trajectory. A series
/// without repeats is one trajectory.
pub(crate) struct StepTimes<'a> {
    steps: &'a Steps,
    calendar: Calendar,
    /// The first step of each trajectory but the first.
    trajectory_starts: Vec<usize>,
    /// By trajectory and time in microseconds.
    step_at: HashMap<(usize, i128), usize>,
}

impl<'a> StepTimes<'a> {
    /// Searches find only the `chosen` steps. `None` if no step has a time.
    pub fn new(steps: &'a Steps, chosen: &[usize]) -> Option<Self> {
        let mut times = Self {
            steps,
            calendar: steps.first_calendar()?,
            trajectory_starts: trajectory_starts(steps),
            step_at: HashMap::new(),
        };
        let entry = |&step: &usize| Some(((times.trajectory_of(step), times.micros(step)?), step));
        times.step_at = chosen.iter().filter_map(entry).collect();
        Some(times)
    }

    /// A step's time, in microseconds since day 0 of the calendar.
    pub fn micros(&self, step: usize) -> Option<i128> {
        self.steps.time(step).map(|time| self.calendar.micros(time))
    }

    /// The chosen step that is exactly `micros` later than `step`.
    pub fn step_after(&self, step: usize, micros: i64) -> Option<usize> {
        let time = self.micros(step)? + i128::from(micros);
        self.step_at.get(&(self.trajectory_of(step), time)).copied()
    }

    fn trajectory_of(&self, step: usize) -> usize {
        self.trajectory_starts.partition_point(|&start| start <= step)
    }
}

fn trajectory_starts(steps: &Steps) -> Vec<usize> {
    if steps.repeats().is_empty() {
        return Vec::new();
    }
    let pairs = steps.timed_steps().zip(steps.timed_steps().skip(1));
    pairs.filter(|(before, timed)| timed.time <= before.time).map(|(_, timed)| timed.step).collect()
}
