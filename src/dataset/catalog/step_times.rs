//! Finds steps by their distance in time from other steps.

use std::cell::OnceCell;

use super::steps::{Steps, is_gap};
use crate::dataset::cf::Calendar;

/// An index of the times of some steps.
///
/// Times repeat in a series of forecasts, members or restarts. Such a series consists of *trajectories*:
/// runs of steps whose times ascend. A search from one step never leaves that step's trajectory. Each
/// forecast is a trajectory. A series with neither forecasts nor repeated times is a single trajectory.
pub(crate) struct StepTimes<'a> {
    steps: &'a Steps,
    calendar: Calendar,
    /// The first step of each trajectory but the first.
    trajectory_starts: Vec<usize>,
    /// The chosen steps that have a time, in ascending order.
    ordered: Vec<TrajectoryStep>,
    /// The median distance between the series' times, in microseconds.
    interval: OnceCell<u128>,
}

/// A step, which sorts by its trajectory and then by its time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TrajectoryStep {
    trajectory: usize,
    micros: i128,
    pub step: usize,
}

impl TrajectoryStep {
    /// The trajectory, and the time that is `micros` later than this step's.
    pub fn time_after(&self, micros: i64) -> (usize, i128) {
        (self.trajectory, self.micros + i128::from(micros))
    }
}

impl<'a> StepTimes<'a> {
    /// Searches find only the `chosen` steps. `None` if no step has a time.
    pub fn new(steps: &'a Steps, chosen: &[usize]) -> Option<Self> {
        let mut times = Self {
            steps,
            calendar: steps.first_calendar()?,
            trajectory_starts: trajectory_starts(steps),
            ordered: Vec::new(),
            interval: OnceCell::new(),
        };
        times.ordered = chosen.iter().filter_map(|&step| times.locate(step)).collect();
        times.ordered.sort_unstable();
        Some(times)
    }

    /// The chosen steps that have a time, trajectory by trajectory, in the order of their times.
    pub fn ordered(&self) -> &[TrajectoryStep] {
        &self.ordered
    }

    /// A step's time, in microseconds since day 0 of the calendar.
    pub fn micros(&self, step: usize) -> Option<i128> {
        self.steps.time(step).map(|time| self.calendar.micros(time))
    }

    /// The chosen step that is exactly `micros` later than `step`.
    pub fn step_after(&self, step: usize, micros: i64) -> Option<usize> {
        let time = self.locate(step)?.time_after(micros);
        let position = self.ordered.binary_search_by_key(&time, |other| other.time_after(0));
        Some(self.ordered[position.ok()?].step)
    }

    fn locate(&self, step: usize) -> Option<TrajectoryStep> {
        Some(TrajectoryStep {
            trajectory: self.trajectory_of(step),
            micros: self.micros(step)?,
            step,
        })
    }

    /// Whether a time alone identifies a chosen step, since each trajectory follows the one before.
    pub fn are_unique(&self) -> bool {
        self.ordered.is_sorted_by(|earlier, later| earlier.micros < later.micros)
    }

    /// The chosen step that has this time. The times must be [unique](Self::are_unique).
    pub fn step_at(&self, time: i128) -> Option<usize> {
        let position = self.ordered.binary_search_by_key(&time, |other| other.micros);
        Some(self.ordered[position.ok()?].step)
    }

    /// The chosen step whose value still holds at `time`: the last step that is not later. Before a gap and
    /// at the end of the series, a value holds for one interval. The times must be [unique](Self::are_unique).
    pub fn step_holding_at(&self, time: i128) -> Option<usize> {
        let (earlier, later) =
            self.ordered.split_at(self.ordered.partition_point(|other| other.micros <= time));
        let last = earlier.last()?;
        let interval =
            *self.interval.get_or_init(|| self.steps.interval().unwrap_or_default().as_micros());
        let to_next = later.first().map(|next| next.micros.abs_diff(last.micros));
        let lifetime = to_next.filter(|&micros| !is_gap(micros, interval)).unwrap_or(interval);
        (time.abs_diff(last.micros) < lifetime.max(1)).then_some(last.step)
    }

    fn trajectory_of(&self, step: usize) -> usize {
        self.trajectory_starts.partition_point(|&start| start <= step)
    }
}

fn trajectory_starts(steps: &Steps) -> Vec<usize> {
    let mut starts = steps.forecast_starts();
    if !steps.repeats().is_empty() {
        let pairs = steps.timed_steps().zip(steps.timed_steps().skip(1));
        starts.extend(
            pairs.filter(|(before, timed)| timed.time <= before.time).map(|(_, timed)| timed.step),
        );
        starts.sort_unstable();
    }
    starts
}
