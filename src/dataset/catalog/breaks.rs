//! Finds the places where a list of steps is not evenly spaced in time.

use super::steps::{Steps, is_gap, median};

impl Steps {
    /// The positions in `chosen` of the steps that do not follow on from the step before, or `None`
    /// if no step has a time.
    ///
    /// A step follows on if it is the list's median time later. Failing that, it must be about the
    /// median number of steps later, with no gap or repeat in between, as the first days of months are.
    pub(crate) fn breaks(&self, chosen: &[usize]) -> Option<Vec<usize>> {
        let calendar = self.first_calendar()?;
        let micros_between =
            |from, to| Some(calendar.micros(self.time(to)?) - calendar.micros(self.time(from)?));
        let interval = self.interval().unwrap_or_default().as_micros();

        // The gaps and repeats among all steps, whether chosen or not. Only the steps that have times
        // are visited, because a header may claim any number of others.
        let follows_previous = |&step: &usize| {
            let micros = step.checked_sub(1).and_then(|previous| micros_between(previous, step));
            micros.is_some_and(|micros| micros > 0 && !is_gap(micros.unsigned_abs(), interval))
        };
        let regular_steps: Vec<usize> =
            self.timed_steps().map(|timed| timed.step).filter(follows_previous).collect();
        let series_breaks_up_to =
            |last: usize| last - regular_steps.partition_point(|&step| step <= last);

        let stride_between = |from: usize, to: usize| to as i128 - from as i128;
        let durations = chosen.windows(2).filter_map(|pair| micros_between(pair[0], pair[1]));
        let median_micros = median(durations.filter(|&micros| micros != 0));
        let strides = chosen.windows(2).map(|pair| stride_between(pair[0], pair[1]));
        let median_stride = median(strides).unwrap_or_default();

        let has_median_duration = |from, to| match (micros_between(from, to), median_micros) {
            (Some(micros), Some(median_micros)) => 2 * micros.abs_diff(median_micros) < interval,
            _ => false,
        };
        let has_median_stride = |from, to| {
            let stride = stride_between(from, to);
            let has_same_direction = stride * median_stride > 0;
            has_same_direction
                && !is_gap(stride.unsigned_abs(), median_stride.unsigned_abs())
                && series_breaks_up_to(from) == series_breaks_up_to(to)
        };
        let is_break = |&position: &usize| {
            let from = chosen[position - 1];
            let to = chosen[position];
            !has_median_duration(from, to) && !has_median_stride(from, to)
        };
        Some((1..chosen.len()).filter(is_break).collect())
    }
}
