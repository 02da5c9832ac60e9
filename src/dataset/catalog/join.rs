//! The bookkeeping of a join: prefixes the scans, and finds the times that they have in common.
//!
//! [`Series::join`] itself is in `validate`, because it checks that the series fit together.

use std::collections::HashSet;

use super::file_variable::FileVariable;
use super::scan::Scan;
use super::series::Series;
use super::steps::Steps;
use crate::dataset::cf::Time;
use crate::util::names::named;
use crate::{Error, Result};

/// Which steps a joined [`Series`] has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// All steps. It is an error if the joined series differ in their times.
    Identical,
    /// One step for each time that every joined series has. Steps without a time are left out.
    Common,
    /// Each series keeps its own steps, as for daily beside 6-hourly data. Only the
    /// [stacks](crate::Stack) of a sample can combine variables whose steps differ.
    Separate,
}

named!(Align, "alignment": Identical = "identical", Common = "common", Separate = "separate");

/// The steps of one set of files.
pub(crate) struct Timeline {
    /// The full name of the set's main variable.
    pub name: String,
    pub steps: Steps,
}

/// The scans of all the series, each with the name of its series added to its prefix.
pub(crate) fn prefixed_scans<'a>(
    named_series: impl IntoIterator<Item = (impl AsRef<str>, &'a Series)>,
) -> Result<Vec<Scan>> {
    let mut scans = Vec::new();
    let mut names = HashSet::new();
    for (name, series) in named_series {
        let name = name.as_ref();
        if name.is_empty() || name.contains('/') || !names.insert(name.to_owned()) {
            return Err(Error::InvalidArgument(format!(
                "{name:?} cannot name a joined series: each needs its own name, without a slash"
            )));
        }
        for scan in series.scans.iter() {
            scans.push(Scan { prefix: format!("{name}/{}", scan.prefix), ..scan.clone() });
        }
    }
    Ok(scans)
}

/// The timelines that a join must align. Beside longer ones, those that store a single step are
/// taken for invariants, and left out.
pub(crate) fn timelines(scans: &[Scan]) -> Vec<Timeline> {
    let mut timelines: Vec<Timeline> = scans.iter().flat_map(timelines_of_scan).collect();
    if timelines.iter().any(|timeline| timeline.steps.len() > 1) {
        timelines.retain(|timeline| {
            let stored_steps: usize =
                timeline.steps.files.iter().map(FileVariable::step_count).sum();
            stored_steps > 1
        });
    }
    timelines
}

fn timelines_of_scan(scan: &Scan) -> Vec<Timeline> {
    let mut timelines = Vec::new();
    let mut seen = HashSet::new();
    for set in &scan.file_sets().sets {
        let name = set.files[0].variable_name();
        // The variable is looked up again, because files of other sets may hold it too.
        if !set.files[0].looks_static()
            && seen.insert(name.to_owned())
            && let Some(variable) = scan.find(name)
        {
            let steps = variable.unchecked_steps();
            timelines.push(Timeline { name: scan.full_name(name), steps });
        }
    }
    timelines
}

/// The times that every timeline has, or `None` without timelines. An empty result is an error.
pub(crate) fn common_times(timelines: &[Timeline]) -> Result<Option<HashSet<Time>>> {
    let mut common: Option<HashSet<Time>> = None;
    for (position, Timeline { name, steps }) in timelines.iter().enumerate() {
        let shared: HashSet<Time> = steps
            .timed_steps()
            .map(|timed| timed.time)
            .filter(|time| common.as_ref().is_none_or(|common| common.contains(time)))
            .collect();
        if shared.is_empty() {
            let earlier: Vec<&str> =
                timelines[..position].iter().map(|timeline| &*timeline.name).collect();
            let detail = match steps.timed_steps().next() {
                None => format!("{name} has no times to be joined on"),
                Some(_) => format!("{name} has no time in common with {}", earlier.join(" and ")),
            };
            return Err(steps.files[0].mismatch(detail));
        }
        common = Some(shared);
    }
    Ok(common)
}
