//! The steps of a variable: where each lies, and when it is.

use std::collections::HashSet;
use std::fmt;
use std::ops::{Range, RangeBounds};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::home::FileVariable;
use super::time::Calendar;
use super::{Attributes, Time};
use crate::layout::Slice;

/// The steps of one variable, numbered from 0 through its files.
///
/// Files are numbered as in [`Self::paths`]. Those are the series' own, unless the variable has a
/// set of files to itself or the series was joined.
#[derive(Clone)]
pub struct Steps {
    pub(super) homes: Arc<[FileVariable]>,
    /// The first step of each file, and then the number of steps.
    starts: Vec<usize>,
    /// Each step's index in its file, where a join has left some out.
    indices: Option<Vec<usize>>,
    /// The steps that have a time, sorted.
    by_time: OnceLock<Vec<(Time, usize)>>,
}

impl Steps {
    /// With `only`, a variable that has times keeps the first step at each of those.
    pub(super) fn new(homes: Arc<[FileVariable]>, only: Option<&HashSet<Time>>) -> Self {
        let (mut starts, mut indices) = (vec![0usize], None);
        match only.filter(|_| homes.iter().any(|home| home.times().is_some())) {
            None => homes
                .iter()
                .for_each(|home| starts.push(starts[starts.len() - 1].saturating_add(home.len()))),
            Some(only) => {
                let (mut wanted, kept) = (only.clone(), indices.insert(Vec::new()));
                for home in homes.iter() {
                    let times =
                        home.times().into_iter().flat_map(|times| &times.values).enumerate();
                    let times =
                        times.filter(|(_, time)| time.is_some_and(|time| wanted.remove(&time)));
                    kept.extend(times.map(|(index, _)| index));
                    starts.push(kept.len());
                }
            }
        }
        Self { homes, starts, indices, by_time: OnceLock::new() }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.starts[self.homes.len()]
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The files that have the variable, in order.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.homes.iter().map(FileVariable::path)
    }

    /// One of [`Self::paths`].
    pub fn path(&self, file: usize) -> Option<&Path> {
        self.homes.get(file).map(FileVariable::path)
    }

    /// The steps that a file holds, if there is such a file.
    pub fn of_file(&self, file: usize) -> Option<Range<usize>> {
        Some(*self.starts.get(file)?..*self.starts.get(file + 1)?)
    }

    /// The steps of each file in turn.
    pub fn by_file(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The file that holds a step, and the step's index there.
    pub fn locate(&self, step: usize) -> Option<(usize, usize)> {
        let file = self.starts.partition_point(|&start| start <= step) - 1;
        let index =
            || self.indices.as_ref().map_or(step - self.starts[file], |indices| indices[step]);
        (step < self.len()).then(|| (file, index()))
    }

    /// The step that lies at an index of a file: the reverse of [`Self::locate`].
    pub fn step(&self, file: usize, index: usize) -> Option<usize> {
        let steps = self.of_file(file)?;
        let position = match &self.indices {
            Some(indices) => indices[steps.clone()].binary_search(&index).ok()?,
            None => index,
        };
        (position < steps.len()).then(|| steps.start + position)
    }

    /// Those of the file that holds a step; or of the first, if there is no such step.
    pub(crate) fn attributes(&self, step: usize) -> Attributes {
        Attributes(Arc::clone(self.homes[self.locate(step).map_or(0, |(file, _)| file)].variable()))
    }

    /// Where `steps` lie: runs of evenly spaced indices, each with its file.
    pub(super) fn in_files(&self, steps: Slice) -> Vec<(usize, Slice)> {
        let place =
            |position| (position < steps.count).then(|| self.locate(steps.index(position)))?;
        let (mut runs, mut before) = (Vec::new(), 0);
        while let Some((file, start)) = place(before) {
            let in_file = steps.within(steps.index(before)..self.starts[file + 1]).1;
            let indices = match self.has_holes() {
                false => Slice { start, ..in_file },
                true => {
                    let index = |more| place(before + more).map_or(0, |(_, index)| index);
                    let stride = if in_file.count > 1 { index(1) - start } else { 1 };
                    let even =
                        (0..in_file.count).take_while(|&more| index(more) == start + more * stride);
                    Slice::new(start, even.count(), stride)
                }
            };
            runs.push((file, indices));
            before += indices.count;
        }
        runs
    }

    /// Whether a step's neighbour in its file may be left out.
    pub(super) fn has_holes(&self) -> bool {
        self.indices.is_some()
    }

    /// When a step is, if its file says so in a way that can be decoded.
    pub fn time(&self, step: usize) -> Option<Time> {
        let (file, index) = self.locate(step)?;
        *self.homes[file].times()?.values.get(index)?
    }

    /// The calendar of the times, as CF spells it.
    pub fn calendar(&self) -> Option<&'static str> {
        self.own_calendar().map(Calendar::name)
    }

    /// The first step at exactly this time.
    pub fn at(&self, time: Time) -> Option<usize> {
        let sorted = self.by_time();
        let found = sorted.get(sorted.partition_point(|&(own, _)| own < time))?;
        (found.0 == time).then_some(found.1)
    }

    /// The step closest to a time; of two as close, the earlier. `None` if no step has a time.
    pub fn nearest(&self, time: Time) -> Option<usize> {
        let (sorted, calendar) = (self.by_time(), self.own_calendar()?);
        let after = sorted.partition_point(|&(own, _)| own < time);
        let around = sorted[after.saturating_sub(1)..].iter().take(2);
        self.at(around
            .min_by_key(|(own, _)| calendar.micros(*own).abs_diff(calendar.micros(time)))?
            .0)
    }

    /// The steps whose times lie in a range, in the order of their numbers.
    ///
    /// ```
    /// # use ncfeed::{Series, Time};
    /// let steps = Series::open("data/storm")?.steps("T")?;
    /// assert_eq!(steps.between(Time::period("2020-08-04")?), [24, 25, 26, 27, 28]);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn between(&self, times: impl RangeBounds<Time>) -> Vec<usize> {
        self.dated().filter(|(time, _)| times.contains(time)).map(|(_, step)| step).collect()
    }

    /// The usual distance from one time to the next: the median.
    pub fn interval(&self) -> Option<Duration> {
        let micros = median(self.distances().map(|(distance, _)| distance))?;
        Some(Duration::from_micros(micros.try_into().unwrap_or(u64::MAX)))
    }

    /// The steps before and after each gap, where times are over 1.5 intervals apart.
    pub fn gaps(&self) -> Vec<(usize, usize)> {
        let usual = median(self.distances().map(|(distance, _)| distance)).unwrap_or_default();
        self.distances()
            .filter(|(distance, _)| is_gap(*distance, usual))
            .map(|(_, steps)| steps)
            .collect()
    }

    /// The steps whose time an earlier step has too.
    pub fn repeats(&self) -> Vec<usize> {
        let same = self.by_time().windows(2).filter(|pair| pair[0].0 == pair[1].0);
        let mut steps: Vec<usize> = same.map(|pair| pair[1].1).collect();
        steps.sort_unstable();
        steps
    }

    /// The steps that have a time, in order.
    pub(super) fn dated(&self) -> impl Iterator<Item = (Time, usize)> {
        let files =
            self.by_file().zip(self.homes.iter()).filter(|(_, home)| home.times().is_some());
        files.flat_map(|(steps, _)| steps).filter_map(|step| Some((self.time(step)?, step)))
    }

    fn by_time(&self) -> &[(Time, usize)] {
        self.by_time.get_or_init(|| {
            let mut sorted: Vec<_> = self.dated().collect();
            sorted.sort_unstable();
            sorted
        })
    }

    /// The microseconds from each time to the next that differs, with the steps at both.
    fn distances(&self) -> impl Iterator<Item = (u128, (usize, usize))> {
        let calendar = self.own_calendar().unwrap_or(Calendar::Standard);
        self.by_time().windows(2).filter(|pair| pair[0].0 != pair[1].0).map(move |pair| {
            (
                calendar.micros(pair[1].0).abs_diff(calendar.micros(pair[0].0)),
                (pair[0].1, pair[1].1),
            )
        })
    }

    pub(super) fn own_calendar(&self) -> Option<Calendar> {
        self.homes.iter().find_map(FileVariable::times).map(|times| times.calendar)
    }
}

pub(super) fn is_gap(distance: u128, usual: u128) -> bool {
    2 * distance > 3 * usual
}

/// The lower one, where there are two.
pub(super) fn median<T: Ord + Copy>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Steps({} in {} files)", self.len(), self.homes.len())
    }
}
