//! Joins series, so that variables from different kinds of file share their steps.

use std::collections::HashSet;
use std::sync::Arc;

use super::align::check_same_steps;
use super::checks::check_calendars;
use super::series::Branch;
use super::{Series, Steps, Time, sets};
use crate::util::names::named;
use crate::{Error, Result};

/// Which steps a joined [`Series`] has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// All of them. It is an error if the parts differ in their times.
    Identical,
    /// One for each time that every part has. Steps without a time are left out.
    Common,
}

named!(Align, "alignment": Identical = "identical", Common = "common");

impl Series {
    /// Joins series under names, so that `z` of the one named `sfc` is `sfc/z`. A variable that is
    /// in only one of them also keeps its short name.
    ///
    /// Files that hold a single step in all, such as ERA5's invariants, do not count against longer
    /// ones: load their variables with [`Channel::treat_as_static`](crate::Channel::treat_as_static).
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
        parts: impl IntoIterator<Item = (impl AsRef<str>, &'a Series)>,
        align: Align,
    ) -> Result<Self> {
        let (mut branches, mut names) = (Vec::new(), HashSet::new());
        for (name, series) in parts {
            let name = name.as_ref();
            if name.is_empty() || name.contains('/') || !names.insert(name.to_owned()) {
                let fault = format!(
                    "{name:?} cannot name a joined series: each needs its own name, without a slash"
                );
                return Err(Error::InvalidArgument(fault));
            }
            let named = |branch: &Branch| Branch {
                prefix: format!("{name}/{}", branch.prefix),
                ..branch.clone()
            };
            branches.extend(series.branches.iter().map(named));
        }
        let Some(first) = branches.first() else {
            return Err(Error::InvalidArgument("a join needs at least one series".into()));
        };

        let mut timelines: Vec<Timeline> = branches.iter().flat_map(timelines).collect();
        if timelines.iter().any(|(_, steps)| steps.len() > 1) {
            timelines
                .retain(|(_, steps)| steps.homes.iter().map(|home| home.len()).sum::<usize>() > 1);
        }
        check_calendars(
            timelines.iter().flat_map(|(_, steps)| steps.homes.iter()),
            &first.options,
        )?;
        match align {
            Align::Identical => {
                for (name, steps) in timelines.iter().skip(1) {
                    check_same_steps((name, steps), (&timelines[0].0, &timelines[0].1))?;
                }
            }
            Align::Common => {
                let only = common_times(&timelines)?.map(Arc::new);
                branches.iter_mut().for_each(|branch| branch.only = only.clone());
            }
        }
        Ok(Self { branches: branches.into() })
    }
}

/// The steps of a set of files, with the name of its main variable.
type Timeline = (String, Steps);

fn timelines(branch: &Branch) -> impl Iterator<Item = Timeline> {
    let mut seen = HashSet::new();
    let sets = sets::by_main_variable(branch.members.iter()).into_iter();
    sets.filter(|set| !set[0].looks_static()).filter_map(move |set| {
        // Files that differ in their main variable may still hold each other's.
        let name = &set[0].variable().name;
        let homes = branch.find(name).filter(|_| seen.insert(name.clone()))?.homes;
        Some(([&*branch.prefix, name].concat(), Steps::new(homes, branch.only.as_deref())))
    })
}

fn common_times(timelines: &[Timeline]) -> Result<Option<HashSet<Time>>> {
    let mut common: Option<HashSet<Time>> = None;
    for (at, (name, steps)) in timelines.iter().enumerate() {
        let times = steps.dated().map(|(time, _)| time);
        let kept: HashSet<Time> =
            times.filter(|time| common.as_ref().is_none_or(|all| all.contains(time))).collect();
        if kept.is_empty() {
            let earlier: Vec<&str> = timelines[..at].iter().map(|(name, _)| &**name).collect();
            return Err(steps.homes[0].mismatch(match steps.dated().next() {
                None => format!("{name} has no times to be joined on"),
                Some(_) => format!("{name} has no time in common with {}", earlier.join(" and ")),
            }));
        }
        common = Some(kept);
    }
    Ok(common)
}
