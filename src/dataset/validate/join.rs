//! Joins series, after checking that their calendars and steps fit together.

use std::sync::Arc;

use super::consistency::check_calendars;
use super::same_steps::check_same_steps;
use crate::dataset::catalog::join::{Timeline, common_times, prefixed_scans, timelines};
use crate::dataset::catalog::{Align, Series};
use crate::util::escape::format_escaped;
use crate::{Error, Result};

/// The number of variables whose dropped steps a warning counts.
const MAX_LISTED_LOSSES: usize = 4;

impl Series {
    /// Joins series under names, so that `z` of the series named `sfc` is `sfc/z`. A variable that is
    /// in only one series also keeps its short name.
    ///
    /// A set of files that holds a single step, such as ERA5's invariants, need not align with longer
    /// ones: load its variables with [`Channel::treat_as_static`](crate::Channel::treat_as_static).
    ///
    /// ```
    /// use ncfeed::{Align, Series};
    ///
    /// let whole = Series::open("data/storm")?;
    /// let second_day = Series::open("data/storm/*0802.nc4")?;
    /// let joined = Series::join([("a", &whole), ("b", &second_day)], Align::Common)?;
    /// assert_eq!(joined.steps("a/T")?.len(), 8);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn join<'a>(
        named_series: impl IntoIterator<Item = (impl AsRef<str>, &'a Series)>,
        align: Align,
    ) -> Result<Self> {
        let mut scans = prefixed_scans(named_series)?;
        let Some(first_scan) = scans.first() else {
            return Err(Error::InvalidArgument("a join needs at least one series".into()));
        };
        let timelines = timelines(&scans);
        let files = timelines.iter().flat_map(|timeline| timeline.steps.files.iter());
        check_calendars(files, &first_scan.options)?;
        match align {
            Align::Identical => {
                for timeline in timelines.iter().skip(1) {
                    let first = &timelines[0];
                    check_same_steps(&timeline.name, &timeline.steps, &first.name, &first.steps)?;
                }
            }
            Align::Separate => {}
            Align::Common => {
                let kept_times = common_times(&timelines)?.map(Arc::new);
                if let Some(kept_times) = &kept_times {
                    warn_of_dropped_steps(&timelines, kept_times.len());
                }
                scans.iter_mut().for_each(|scan| scan.kept_times = kept_times.clone());
            }
        }
        Ok(Self::of_scans(scans))
    }
}

fn warn_of_dropped_steps(timelines: &[Timeline], kept: usize) {
    let mut losses =
        timelines.iter().filter(|timeline| timeline.steps.len() > kept).map(|timeline| {
            let total = timeline.steps.len();
            format_escaped!("{} of the {total} steps of {}", total - kept, timeline.name)
        });
    let listed: Vec<String> = losses.by_ref().take(MAX_LISTED_LOSSES).collect();
    let others = match losses.count() {
        0 => String::new(),
        count => format!(", and steps of {count} more variables"),
    };
    if !listed.is_empty() {
        log::warn!("the join keeps {kept} common times, and drops {}{others}", listed.join(", "));
    }
}
