//! Gives each step its group and its weight.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::dataset::{Interval, ResolvedChannel};
use crate::frames::errors::steps_have_no_times;
use crate::{Error, Grouping, Result, Steps, Time};

/// The weight of a step whose bounds are equal: about a microsecond. Such steps count alike among
/// themselves, and next to nothing beside intervals. As a power of two, it rounds no value.
const INSTANT_SECONDS: f64 = 1.0 / (1 << 20) as f64;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Group {
    pub key: i64,
    /// The steps that were counted.
    pub step_count: u64,
    /// Where the steps have times.
    pub times: Option<GroupTimes>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct GroupTimes {
    /// The earliest time that a step was dated by.
    pub first: Time,
    /// From the start of the earliest step to the end of the latest.
    pub span: Interval,
}

impl Group {
    pub fn merge(self, other: Self) -> Self {
        let times = [self.times, other.times].into_iter().flatten().reduce(|a, b| GroupTimes {
            first: a.first.min(b.first),
            span: [a.span[0].min(b.span[0]), a.span[1].max(b.span[1])],
        });
        Self { key: self.key, step_count: self.step_count + other.step_count, times }
    }
}

#[derive(Clone, Copy)]
pub(super) struct GroupedStep {
    pub step: usize,
    /// The position in [`StepGroups::groups`].
    pub group: usize,
    /// Seconds, or 1 without time bounds.
    pub weight: f64,
}

pub(super) struct StepGroups {
    /// In the order of their keys, with no step counted yet.
    pub groups: Vec<Group>,
    /// In the order in which they are read.
    pub steps: Vec<GroupedStep>,
}

impl StepGroups {
    pub fn new(
        steps: &Steps,
        chosen: &[usize],
        grouping: Grouping,
        has_time_bounds: bool,
        threads: usize,
    ) -> Result<Self> {
        let calendar = steps.first_calendar();
        let bounds = has_time_bounds.then(|| steps.time_bounds(chosen, threads)).transpose();
        let bounds = bounds.map_err(with_hint)?;
        let mut groups = BTreeMap::new();
        let mut keys_and_weights = Vec::with_capacity(chosen.len());
        for (position, &step) in chosen.iter().enumerate() {
            let (times, weight) = match bounds.as_ref().zip(calendar) {
                Some((bounds, calendar)) => {
                    let span @ [start, end] = bounds[position];
                    let seconds = (calendar.micros(end) - calendar.micros(start)) as f64 / 1e6;
                    let first = calendar.midpoint(start, end);
                    (Some(GroupTimes { first, span }), seconds.max(INSTANT_SECONDS))
                }
                None => {
                    (steps.time(step).map(|time| GroupTimes { first: time, span: [time; 2] }), 1.0)
                }
            };
            let key = grouping.key(step, times.map(|times| times.first).zip(calendar));
            let key = key.ok_or_else(|| lacks_time(steps, step, grouping))?;
            let group = Group { key, step_count: 0, times };
            groups
                .entry(key)
                .and_modify(|known: &mut Group| *known = known.merge(group))
                .or_insert(group);
            keys_and_weights.push((key, weight));
        }
        let groups: Vec<Group> = groups.into_values().collect();
        let place = |(&step, (key, weight)): (&usize, (i64, f64))| GroupedStep {
            step,
            group: groups.partition_point(|group| group.key < key),
            weight,
        };
        let steps = chosen.iter().zip(keys_and_weights).map(place).collect();
        Ok(Self { groups, steps })
    }

    pub fn step_numbers(&self) -> Vec<usize> {
        self.steps.iter().map(|grouped| grouped.step).collect()
    }
}

/// Whether the chosen steps of the channels have time bounds. One pass cannot date a step in two ways.
pub(super) fn uses_time_bounds(
    channels: &[Arc<ResolvedChannel>],
    chosen: &[usize],
) -> Result<bool> {
    let mut with = None;
    let mut without = None;
    for channel in channels.iter().filter(|channel| !channel.is_static) {
        match channel.steps.have_time_bounds(chosen).map_err(with_hint)? {
            true => with = Some(&channel.name),
            false => without = Some(&channel.name),
        }
    }
    match with.zip(without) {
        None => Ok(with.is_some()),
        Some((with, without)) => Err(Error::InvalidArgument(format!(
            "{with} has values for intervals of time, and {without} for instants; average them apart, \
             or turn time bounds off"
        ))),
    }
}

fn with_hint(mut error: Error) -> Error {
    if let Error::Mismatch { detail, .. } = &mut error {
        *detail += "; with time bounds turned off, each step counts alike at its own time";
    }
    error
}

fn lacks_time(steps: &Steps, step: usize, grouping: Grouping) -> Error {
    let path = steps.locate(step).and_then(|(file, _)| steps.path(file));
    match path.filter(|_| steps.calendar().is_some()) {
        Some(path) => {
            Error::mismatch(path, format!("step {step} has no time, and so no {grouping}"))
        }
        None => steps_have_no_times(steps),
    }
}
