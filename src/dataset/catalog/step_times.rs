//! Finds steps by their distance in time from other steps.

use std::collections::BTreeMap;

use super::steps::{Steps, is_gap};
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
    step_at: BTreeMap<(usize, i128), usize>,
    /// The median distance between the series' times, in microseconds.
    interval: u128,
}

impl<'a> StepTimes<'a> {
    /// Searches find only the `chosen` steps. `None` if no step has a time.
    pub fn new(steps: &'a Steps, chosen: &[usize]) -> Option<Self> {
        let mut times = Self {
            steps,
            calendar: steps.first_calendar()?,
            trajectory_starts: trajectory_starts(steps),
            step_at: BTreeMap::new(),
            interval: steps.interval().unwrap_or_default().as_micros(),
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

    /// Whether the steps are one trajectory, so that a time alone identifies a step.
    pub fn are_unique(&self) -> bool {
        self.trajectory_starts.is_empty()
    }

    /// The chosen step of the first trajectory that has this time.
    pub fn step_at(&self, time: i128) -> Option<usize> {
        self.step_at.get(&(0, time)).copied()
    }

    /// The chosen step of the first trajectory whose value still holds at `time`: the last step that is
    /// not later. Before a gap and at the end of the series, a value holds for one interval.
    pub fn step_holding_at(&self, time: i128) -> Option<usize> {
        let (&(_, start), &step) = self.step_at.range(..=(0, time)).next_back()?;
        let next_time = self.step_at.range((0, start + 1)..(1, i128::MIN)).next();
        let to_next = next_time.map(|(&(_, next), _)| next.abs_diff(start));
        let lifetime = to_next.filter(|&micros| !is_gap(micros, self.interval));
        (time.abs_diff(start) < lifetime.unwrap_or(self.interval).max(1)).then_some(step)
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
