//! Finds the step of every frame of every sample, from the stacks' offsets.
//!
//! Each chosen step of the lead channel may be the *anchor* of a sample. A *column* has, for each anchor, the
//! step that one offset leads to. Anchors at which any column has no step are dropped.

use std::rc::Rc;
use std::sync::Arc;

use crate::dataset::{ResolvedChannel, StepTimes};
use crate::frames::errors::steps_have_no_times;
use crate::frames::gap_warning::warn_of_uneven_windows;
use crate::frames::order::windows::{WindowShape, Windows};
use crate::frames::periods::{ChosenSteps, Periods};
use crate::{Error, Offset, Result};

/// What one column looks up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lookup {
    /// An index into the timelines. The lead channel's is 0.
    pub timeline: usize,
    pub offset: Offset,
    pub holds_last_value: bool,
}

pub(super) struct StepTable<'a> {
    /// One channel for each distinct list of steps.
    timelines: &'a [Arc<ResolvedChannel>],
    chosen: &'a ChosenSteps,
    periods: &'a Periods,
    /// The anchors' positions among the chosen steps.
    anchors: Vec<usize>,
    columns: Vec<(Lookup, Vec<Option<usize>>)>,
}

/// The steps of one frame of a window, anchor after anchor. All channels that take the frame share the column.
pub(super) type Column = Rc<[usize]>;

/// A [`StepTable`] with only the anchors that have a step in every column.
pub(super) struct CompleteTable {
    pub anchor_count: usize,
    columns: Vec<(Lookup, Column)>,
}

impl CompleteTable {
    /// `lookup` must have been [added](StepTable::add).
    pub fn column(&self, lookup: Lookup) -> &Column {
        let found = self.columns.iter().find(|(known, _)| *known == lookup);
        &found.expect("a column is added before it is read").1
    }
}

impl<'a> StepTable<'a> {
    /// Starts from the anchors around which the lead channel has all `offsets` that count steps.
    pub fn new(
        timelines: &'a [Arc<ResolvedChannel>],
        chosen: &'a ChosenSteps,
        periods: &'a Periods,
        offsets: impl Iterator<Item = Offset>,
        shape: WindowShape,
    ) -> Result<Self> {
        let mut steps_before = 0;
        let mut steps_after = 0;
        for offset in offsets {
            match offset {
                Offset::Steps(steps) if steps < 0 => {
                    steps_before = steps_before.max(steps.unsigned_abs() as usize)
                }
                Offset::Steps(steps) => steps_after = steps_after.max(steps as usize),
                Offset::Micros(_) => {}
            }
        }
        // A window of the first and the last frame stands for the whole sample.
        let reach = steps_before.saturating_add(steps_after);
        let shape =
            WindowShape { len: if reach > 0 { 2 } else { 1 }, spacing: reach.max(1), ..shape };
        let steps = &timelines[0].steps;
        let ends = Windows::new(steps, &chosen.steps, &chosen.cuts, shape)?;
        warn_of_uneven_windows(steps, &chosen.steps, &ends);
        let anchors = (0..ends.len()).map(|window| ends.start(window) + steps_before).collect();
        Ok(Self { timelines, chosen, periods, anchors, columns: Vec::new() })
    }

    /// Adds a column unless it is there. Fails if no anchor has a step for it.
    pub fn add(&mut self, lookup: Lookup) -> Result<()> {
        if self.columns.iter().any(|(known, _)| *known == lookup) {
            return Ok(());
        }
        let column = match lookup.timeline {
            0 => self.lead_column(lookup.offset)?,
            _ => self.other_column(lookup)?,
        };
        if !column.is_empty() && column.iter().all(Option::is_none) {
            return Err(self.no_step_at(lookup));
        }
        self.columns.push((lookup, column));
        Ok(())
    }

    /// Drops the anchors that lack a step.
    pub fn keep_complete_anchors(self) -> CompleteTable {
        let has_all_steps =
            |anchor: usize| self.columns.iter().all(|(_, column)| column[anchor].is_some());
        let complete: Vec<usize> =
            (0..self.anchors.len()).filter(|&anchor| has_all_steps(anchor)).collect();
        if complete.is_empty() && !self.anchors.is_empty() {
            log::warn!("none of the {} steps has all the times of a sample", self.anchors.len());
        } else if self.loses_most_anchors_to_uneven_steps() {
            log::warn!(
                "only {} of {} steps have all the times of a sample; where steps are unevenly \
                 spaced, as months are, give the offsets as numbers of steps",
                complete.len(),
                self.anchors.len()
            );
        } else {
            log::info!(
                "{} of {} steps have all the times of a sample",
                complete.len(),
                self.anchors.len()
            );
        }
        let columns = self.columns.into_iter().map(|(lookup, column)| {
            (lookup, complete.iter().filter_map(|&anchor| column[anchor]).collect())
        });
        CompleteTable { anchor_count: complete.len(), columns: columns.collect() }
    }

    /// Whether most anchors are dropped because no step of the lead channel lies at an offset's exact time.
    /// Anchors near the end of the series, the end of a period or a gap are expected to drop, and do not count.
    fn loses_most_anchors_to_uneven_steps(&self) -> bool {
        let steps = &self.timelines[0].steps;
        let Some(interval) = steps.interval() else { return false };
        let lead_columns = || self.columns.iter().filter(|(lookup, _)| lookup.timeline == 0);
        let durations = lead_columns().filter_map(|(lookup, _)| match lookup.offset {
            Offset::Micros(micros) => Some(micros),
            Offset::Steps(_) => None,
        });
        let (earliest, latest) =
            durations.fold((0, 0), |(low, high), micros| (micros.min(low), micros.max(high)));
        let steps_reached = u128::from(latest.abs_diff(earliest)) / interval.as_micros().max(1);
        let stretches = || steps.breaks(&self.chosen.steps).map_or(0, |breaks| breaks.len()) + 1;
        let is_kept = |&anchor: &usize| lead_columns().all(|(_, column)| column[anchor].is_some());
        let kept = (0..self.anchors.len()).filter(is_kept).count();
        let lost = self.anchors.len() - kept;
        lost > kept && (lost - kept) as u128 > steps_reached * stretches() as u128
    }

    fn lead_column(&self, offset: Offset) -> Result<Vec<Option<usize>>> {
        let chosen = &self.chosen.steps;
        Ok(match offset {
            Offset::Steps(steps) => self
                .anchors
                .iter()
                .map(|anchor| Some(chosen[anchor.wrapping_add_signed(steps as isize)]))
                .collect(),
            Offset::Micros(_) if self.anchors.is_empty() => Vec::new(),
            Offset::Micros(micros) => {
                let times = self.times_of(0, chosen)?;
                self.anchors
                    .iter()
                    .map(|&anchor| times.step_after(chosen[anchor], micros))
                    .collect()
            }
        })
    }

    /// On another timeline, a number of steps stands for the time of the lead channel's step.
    fn other_column(&self, lookup: Lookup) -> Result<Vec<Option<usize>>> {
        let channel = &self.timelines[lookup.timeline];
        let steps = &channel.steps;
        let lead_times = self.times_of(0, &[])?;
        // A value that is held may be older than the periods.
        let is_chosen =
            |step: &usize| lookup.holds_last_value || self.periods.contain(steps.time(*step));
        let times = self.times_of(
            lookup.timeline,
            &steps.between(..).into_iter().filter(is_chosen).collect::<Vec<_>>(),
        )?;
        if !times.are_unique() {
            let fault = format!(
                "{} has other steps than {}, and some of its times repeat; open its series with drop_repeats",
                channel.name, self.timelines[0].name
            );
            return Err(Error::mismatch(steps.path(0).unwrap_or("".as_ref()), fault));
        }
        let (lead_offset, micros) = match lookup.offset {
            Offset::Steps(_) => (lookup.offset, 0),
            Offset::Micros(micros) => (Offset::Steps(0), micros),
        };
        let step_for = |lead_step: Option<usize>| {
            let time = lead_times.micros(lead_step?)? + i128::from(micros);
            if lookup.holds_last_value { times.step_holding_at(time) } else { times.step_at(time) }
        };
        Ok(self.lead_column(lead_offset)?.into_iter().map(step_for).collect())
    }

    fn times_of(&self, timeline: usize, chosen: &[usize]) -> Result<StepTimes<'a>> {
        let steps = &self.timelines[timeline].steps;
        StepTimes::new(steps, chosen).ok_or_else(|| steps_have_no_times(steps))
    }

    fn no_step_at(&self, lookup: Lookup) -> Error {
        let channel = &self.timelines[lookup.timeline];
        let interval =
            channel.steps.interval().and_then(|interval| interval.as_micros().try_into().ok());
        let spacing =
            interval.map(|micros| format!("; its steps are {} apart", Offset::Micros(micros)));
        let can_hold = lookup.timeline > 0 && !lookup.holds_last_value;
        Error::InvalidArgument(format!(
            "{} has no chosen step at an offset of {} from any step of {}{}{}",
            channel.name,
            lookup.offset,
            self.timelines[0].name,
            spacing.unwrap_or_default(),
            if can_hold { ", and `hold` would take its last value" } else { "" }
        ))
    }
}
