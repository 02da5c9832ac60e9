//! Where a list of steps does not run on evenly in time.

use super::Steps;
use super::steps::{is_gap, median};

impl Steps {
    /// The positions in `chosen` of the steps that do not follow on from the one before, or `None`
    /// if there are no times to tell by.
    ///
    /// A step follows on if it is the list's usual time away. Else it must be about the usual number
    /// of steps away, with no gap or repeat between, as the first days of months are.
    pub(crate) fn breaks(&self, chosen: &[usize]) -> Option<Vec<usize>> {
        let calendar = self.own_calendar()?;
        let distance = |a, b| Some(calendar.micros(self.time(b)?) - calendar.micros(self.time(a)?));
        let interval = self.interval().unwrap_or_default().as_micros();
        let follows = |step| {
            distance(step - 1, step)
                .is_some_and(|own| own > 0 && !is_gap(own.unsigned_abs(), interval))
        };
        let of_series: Vec<usize> = (1..self.len()).filter(|&step| !follows(step)).collect();
        let breaks_up_to = |step| of_series.partition_point(|&own| own <= step);

        let pairs = || chosen.windows(2).map(|pair| (pair[0], pair[1]));
        let usual_time =
            median(pairs().filter_map(|(a, b)| distance(a, b)).filter(|&own| own != 0));
        let usual_stride = median(pairs().map(|(a, b)| b as i128 - a as i128)).unwrap_or_default();
        let is_even = |(a, b): (usize, usize)| {
            let is_on_time = |(own, usual): (i128, i128)| 2 * own.abs_diff(usual) < interval;
            let stride = b as i128 - a as i128;
            distance(a, b).zip(usual_time).is_some_and(is_on_time)
                || (stride * usual_stride > 0
                    && !is_gap(stride.unsigned_abs(), usual_stride.unsigned_abs())
                    && breaks_up_to(a) == breaks_up_to(b))
        };
        Some((1..).zip(pairs()).filter(|(_, pair)| !is_even(*pair)).map(|(at, _)| at).collect())
    }
}
