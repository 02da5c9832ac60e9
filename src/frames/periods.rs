//! Chooses the steps that are played: by their numbers, and by the periods that their times lie in.

use std::ops::{Bound, RangeBounds};

use super::errors::{no_such_step, steps_have_no_times};
use super::order::windows::MAX_STEPS;
use crate::dataset::ResolvedChannel;
use crate::{Error, Result, Span, Time};

#[derive(Debug, Clone)]
pub(crate) enum StepSelection {
    Span(Span),
    List(Vec<usize>),
}

/// The ranges of times to keep. `None` keeps every step.
#[derive(Debug, Clone, Default)]
pub(crate) struct Periods(pub Option<Vec<(Bound<Time>, Bound<Time>)>>);

pub(super) struct ChosenSteps {
    /// In the order of the selection.
    pub steps: Vec<usize>,
    /// The positions in `steps` at which another period begins, after some steps that are in none.
    pub cuts: Vec<usize>,
}

impl Periods {
    pub fn new(periods: impl IntoIterator<Item = impl RangeBounds<Time>>) -> Self {
        let bounds = periods
            .into_iter()
            .map(|period| (period.start_bound().cloned(), period.end_bound().cloned()));
        Self(Some(bounds.collect()))
    }

    pub fn contain(&self, time: Option<Time>) -> bool {
        self.period_of(time).is_some()
    }

    /// Whether no later time lies in any period.
    pub fn end_by(&self, time: Time) -> bool {
        let has_ended = |(_, end): &(_, Bound<Time>)| match end {
            Bound::Included(end) | Bound::Excluded(end) => *end <= time,
            Bound::Unbounded => false,
        };
        self.0.as_ref().is_some_and(|periods| periods.iter().all(has_ended))
    }

    /// The number of the first period that has this time.
    fn period_of(&self, time: Option<Time>) -> Option<usize> {
        let Some(periods) = &self.0 else { return Some(0) };
        periods.iter().position(|period| time.is_some_and(|time| period.contains(&time)))
    }
}

impl ChosenSteps {
    /// The selected steps that lie in the periods. All `channels` have the same steps, and there is at least one.
    pub fn new(
        selection: &StepSelection,
        periods: &Periods,
        channels: &[&ResolvedChannel],
    ) -> Result<Self> {
        let steps = &channels[0].steps;
        let selected_count;
        let selected: Box<dyn Iterator<Item = usize>> = match selection {
            StepSelection::List(list) => {
                selected_count = list.len();
                Box::new(list.iter().copied())
            }
            StepSelection::Span(span) => {
                let slice = span.resolve(steps.len(), "steps")?;
                selected_count = slice.count;
                Box::new(slice.bounds().step_by(slice.stride))
            }
        };
        let check_files_can_hold = |count: usize| {
            // A list may repeat steps, and so be longer than the series.
            let distinct_count = count.min(steps.len());
            channels.iter().try_for_each(|channel| channel.check_plausible_size(distinct_count))
        };

        let has_periods = periods.0.is_some() && !steps.is_empty();
        if !has_periods {
            // Refuse an implausible number of steps before listing them takes memory.
            check_files_can_hold(selected_count)?;
        } else if steps.calendar().is_none() {
            return Err(steps_have_no_times(steps));
        }
        if selected_count > MAX_STEPS {
            let fault = format!("more than {MAX_STEPS} steps are chosen; take them in parts");
            return Err(Error::unsupported(steps.path(0).unwrap_or("".as_ref()), fault));
        }

        let mut chosen = Self { steps: Vec::new(), cuts: Vec::new() };
        let mut last_period = None;
        let mut has_left_steps_out = false;
        for step in selected {
            if step >= steps.len() {
                return Err(no_such_step(step, steps));
            }
            let period = if has_periods { periods.period_of(steps.time(step)) } else { Some(0) };
            if period.is_some() {
                if has_left_steps_out && last_period.is_some() && last_period != period {
                    chosen.cuts.push(chosen.steps.len());
                }
                chosen.steps.push(step);
                last_period = period;
            }
            has_left_steps_out = period.is_none();
        }
        // In a series that is followed, the periods may have yet to begin.
        if chosen.steps.is_empty() && selected_count > 0 && !channels[0].is_followed() {
            let extent = steps.describe_extent();
            log::warn!(
                "none of the {selected_count} chosen steps lies in the range of times{extent}"
            );
        }
        check_files_can_hold(chosen.steps.len())?;
        Ok(chosen)
    }
}
