//! Numbers a variable's steps through its files, and maps between steps, files and times.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::file_variable::FileVariable;
use crate::dataset::cf::{Attributes, Calendar, Time, TimePhase};
use crate::layout::Slice;

/// The steps of one variable, numbered from 0 through its files.
///
/// Files are numbered as in [`Self::paths`]. That is the series' numbering, unless the variable is in
/// a separate set of files or the series was joined.
#[derive(Clone)]
pub struct Steps {
    pub(in crate::dataset) files: Arc<[FileVariable]>,
    /// The first step of each file, followed by the number of steps.
    file_starts: Vec<usize>,
    /// By file, the indices that are steps. Of a file that is not listed, all are.
    kept_indices: BTreeMap<usize, Vec<usize>>,
    /// The steps that have a time, sorted on first use.
    sorted_by_time: OnceLock<Vec<TimedStep>>,
}

/// Ordered by time, and then by step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimedStep {
    pub time: Time,
    pub step: usize,
}

/// Evenly spaced indices along the step dimension of one file.
pub(crate) struct FileRun {
    pub file: usize,
    pub indices: Slice,
}

/// Two steps that are neighbours in time, at different times.
struct TimeDelta {
    earlier_step: usize,
    later_step: usize,
    micros: u128,
}

impl Steps {
    pub(in crate::dataset) fn all(files: Arc<[FileVariable]>) -> Self {
        Self::new(files, BTreeMap::new())
    }

    /// Only the first step at each of `kept_times`, unless the variable is static or has no times.
    pub(in crate::dataset) fn at_times(
        files: Arc<[FileVariable]>,
        kept_times: &HashSet<Time>,
    ) -> Self {
        if files.iter().all(|file| file.times().is_none() || file.looks_static()) {
            return Self::all(files);
        }
        let mut unseen_times = kept_times.clone();
        let mut is_kept = |time: Option<Time>| time.is_some_and(|time| unseen_times.remove(&time));
        let kept_indices = files.iter().map(|file| indices_where(file, &mut is_kept));
        let kept_indices = kept_indices.enumerate().collect();
        Self::new(files, kept_indices)
    }

    /// The first step at each time, and every step without a time.
    pub(in crate::dataset) fn without_repeats(files: Arc<[FileVariable]>) -> Self {
        let mut seen_times = HashSet::new();
        let mut kept_indices = BTreeMap::new();
        for (file_number, file) in files.iter().enumerate() {
            let indices =
                indices_where(file, |time| time.is_none_or(|time| seen_times.insert(time)));
            if file.times().is_some_and(|times| indices.len() < times.values.len()) {
                kept_indices.insert(file_number, indices);
            }
        }
        Self::new(files, kept_indices)
    }

    /// The steps of all `parts`, one part after another.
    pub(in crate::dataset) fn concatenate<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut files = Vec::new();
        let mut kept_indices = BTreeMap::new();
        for part in parts {
            for (file_number, indices) in &part.kept_indices {
                kept_indices.insert(files.len() + file_number, indices.clone());
            }
            files.extend_from_slice(&part.files);
        }
        Self::new(files.into(), kept_indices)
    }

    fn new(files: Arc<[FileVariable]>, kept_indices: BTreeMap<usize, Vec<usize>>) -> Self {
        let mut file_starts = vec![0];
        let mut total = 0usize;
        for (file_number, file) in files.iter().enumerate() {
            let count = kept_indices.get(&file_number).map_or(file.step_count(), Vec::len);
            total = total.saturating_add(count);
            file_starts.push(total);
        }
        Self { files, file_starts, kept_indices, sorted_by_time: OnceLock::new() }
    }

    /// The first `len` steps, without the files after them. The first file always stays.
    pub(in crate::dataset) fn truncated(&self, len: usize) -> Self {
        let file_count =
            self.file_starts.partition_point(|&start| start < len).clamp(1, self.files.len());
        let mut kept_indices = self.kept_indices.clone();
        kept_indices.retain(|&file, _| file < file_count);
        Self {
            files: self.files[..file_count].into(),
            file_starts: self.file_starts[..=file_count]
                .iter()
                .map(|&start| start.min(len))
                .collect(),
            kept_indices,
            sorted_by_time: OnceLock::new(),
        }
    }

    /// The steps of only the files that hold `steps`, and the numbers of `steps` among those. Without
    /// any step, the first file is kept.
    pub(in crate::dataset) fn in_files_of(&self, steps: &[usize]) -> (Self, Vec<usize>) {
        let file_of = |step: usize| self.file_starts.partition_point(|&start| start <= step) - 1;
        let mut file_numbers: Vec<usize> = steps.iter().map(|&step| file_of(step)).collect();
        file_numbers.sort_unstable();
        file_numbers.dedup();
        if file_numbers.is_empty() {
            file_numbers.push(0);
        }
        let kept_indices = file_numbers.iter().enumerate().filter_map(|(position, number)| {
            Some((position, self.kept_indices.get(number)?.clone()))
        });
        let files = file_numbers.iter().map(|&number| self.files[number].clone());
        let subset = Self::new(files.collect(), kept_indices.collect());
        let renumber = |&step: &usize| {
            let file = file_of(step);
            let position = file_numbers.partition_point(|&number| number < file);
            subset.file_starts[position] + step - self.file_starts[file]
        };
        let renumbered = steps.iter().map(renumber).collect();
        (subset, renumbered)
    }

    /// The number of steps.
    pub fn len(&self) -> usize {
        self.file_starts[self.files.len()]
    }

    /// Whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The files that have the variable, in order.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.iter().map(FileVariable::path)
    }

    pub(crate) fn has_remote_files(&self) -> bool {
        self.files.iter().any(|file| file.scanned.metadata.is_remote())
    }

    /// The path of the file with this number in [`Self::paths`].
    pub fn path(&self, file: usize) -> Option<&Path> {
        self.files.get(file).map(FileVariable::path)
    }

    /// The steps that a file holds, if there is such a file.
    pub fn of_file(&self, file: usize) -> Option<Range<usize>> {
        Some(*self.file_starts.get(file)?..*self.file_starts.get(file + 1)?)
    }

    /// The steps of each file in turn.
    pub fn by_file(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.file_starts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The file that holds a step, and the step's index in that file.
    pub fn locate(&self, step: usize) -> Option<(usize, usize)> {
        if step >= self.len() {
            return None;
        }
        let file = self.file_starts.partition_point(|&start| start <= step) - 1;
        let position = step - self.file_starts[file];
        let index = self.kept_indices.get(&file).map_or(position, |indices| indices[position]);
        Some((file, index))
    }

    /// The step at an index of a file: the inverse of [`Self::locate`].
    pub fn step(&self, file: usize, index: usize) -> Option<usize> {
        let steps = self.of_file(file)?;
        let position = match self.kept_indices.get(&file) {
            Some(indices) => indices.binary_search(&index).ok()?,
            None => index,
        };
        (position < steps.len()).then(|| steps.start + position)
    }

    /// The file that holds a step.
    pub(in crate::dataset) fn file_at(&self, step: usize) -> Option<&FileVariable> {
        self.locate(step).map(|(file, _)| &self.files[file])
    }

    /// The attributes in the file that holds a step, or in the first file if there is no such step.
    pub(crate) fn attributes(&self, step: usize) -> Attributes {
        Attributes::of(self.file_or_first(step).variable())
    }

    /// The file that holds a step, or the first file if there is no such step.
    pub(in crate::dataset) fn file_or_first(&self, step: usize) -> &FileVariable {
        self.file_at(step).unwrap_or(&self.files[0])
    }

    /// Whether there is one frame, with neither a step dimension nor a time of its own.
    pub(crate) fn is_lone_static_frame(&self) -> bool {
        self.len() == 1 && self.files[0].looks_static()
    }

    /// Splits `steps` into runs that each lie evenly spaced in one file.
    pub(in crate::dataset) fn file_runs(&self, steps: Slice) -> Vec<FileRun> {
        let locate_nth = |nth| if nth < steps.count { self.locate(steps.index(nth)) } else { None };
        let mut runs = Vec::new();
        let mut done = 0;
        while let Some((file, start)) = locate_nth(done) {
            let (_, in_file) = steps.within(steps.index(done)..self.file_starts[file + 1]);
            let indices = if self.kept_indices.contains_key(&file) {
                let index_at = |offset| locate_nth(done + offset).map_or(0, |(_, index)| index);
                let stride = if in_file.count > 1 { index_at(1) - start } else { 1 };
                let evenly_spaced = (0..in_file.count)
                    .take_while(|&offset| index_at(offset) == start + offset * stride);
                Slice::new(start, evenly_spaced.count(), stride)
            } else {
                Slice { start, ..in_file }
            };
            runs.push(FileRun { file, indices });
            done += indices.count;
        }
        runs
    }

    /// Whether a join or `drop_repeats` may have left out some of the steps that the files store.
    pub(in crate::dataset) fn may_omit_steps(&self) -> bool {
        !self.kept_indices.is_empty()
    }

    /// The time of a step, if its file gives one that can be decoded.
    pub fn time(&self, step: usize) -> Option<Time> {
        let (file, index) = self.locate(step)?;
        *self.files[file].times()?.values.get(index)?
    }

    /// The phase of the time that is `micros` after a step's.
    pub(crate) fn phase_after(&self, step: usize, micros: i128) -> Option<TimePhase> {
        let (file, index) = self.locate(step)?;
        let times = self.files[file].times()?;
        let time = (*times.values.get(index)?)?;
        Some(times.calendar.phase(times.calendar.micros(time) + micros))
    }

    /// The calendar of the times, as CF spells it.
    pub fn calendar(&self) -> Option<&'static str> {
        self.first_calendar().map(Calendar::name)
    }

    /// The first step at exactly this time.
    pub fn at(&self, time: Time) -> Option<usize> {
        let sorted = self.sorted_by_time();
        let candidate = sorted.get(sorted.partition_point(|timed| timed.time < time))?;
        (candidate.time == time).then_some(candidate.step)
    }

    /// The step closest to a time, or the earlier of two as close. `None` if no step has a time.
    pub fn nearest(&self, time: Time) -> Option<usize> {
        let sorted = self.sorted_by_time();
        let calendar = self.first_calendar()?;
        let next = sorted.partition_point(|timed| timed.time < time);
        let neighbours = sorted[next.saturating_sub(1)..].iter().take(2);
        let closest = neighbours
            .min_by_key(|timed| calendar.micros(timed.time).abs_diff(calendar.micros(time)))?;
        self.at(closest.time)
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
        let sorted = self.sorted_by_time();
        let from_start = (times.start_bound(), Bound::Unbounded);
        let first = sorted.partition_point(|timed| !from_start.contains(&timed.time));
        let in_range = sorted[first..].iter().take_while(|timed| times.contains(&timed.time));
        let mut steps: Vec<usize> = in_range.map(|timed| timed.step).collect();
        steps.sort_unstable();
        steps
    }

    /// The earliest and the latest time, as a clause to append to a message. Empty if no step has a time.
    pub(crate) fn describe_extent(&self) -> String {
        let sorted = self.sorted_by_time();
        match (sorted.first(), sorted.last()) {
            (Some(first), Some(last)) => {
                format!("; its times run from {} to {}", first.time, last.time)
            }
            _ => String::new(),
        }
    }

    /// The median distance from one time to the next.
    pub fn interval(&self) -> Option<Duration> {
        let micros = self.median_delta_micros()?;
        Some(Duration::from_micros(micros.try_into().unwrap_or(u64::MAX)))
    }

    /// The steps before and after each gap, where times are over 1.5 intervals apart.
    pub fn gaps(&self) -> Vec<(usize, usize)> {
        let interval = self.median_delta_micros().unwrap_or_default();
        self.time_deltas()
            .filter(|delta| is_gap(delta.micros, interval))
            .map(|delta| (delta.earlier_step, delta.later_step))
            .collect()
    }

    /// The steps that have the same time as an earlier step.
    pub fn repeats(&self) -> Vec<usize> {
        let repeated = self.sorted_by_time().windows(2).filter(|pair| pair[0].time == pair[1].time);
        let mut steps: Vec<usize> = repeated.map(|pair| pair[1].step).collect();
        steps.sort_unstable();
        steps
    }

    /// Where the steps are lead times, the first step of each forecast but the first.
    pub(crate) fn forecast_starts(&self) -> Vec<usize> {
        let starts: Vec<_> = self.files.iter().map(FileVariable::forecast_start).collect();
        let later_files = (1..starts.len()).filter(|&file| starts[file] != starts[file - 1]);
        later_files.map(|file| self.file_starts[file]).collect()
    }

    /// The steps that have a time, in the order of their numbers.
    pub(in crate::dataset) fn timed_steps(&self) -> impl Iterator<Item = TimedStep> {
        self.by_file()
            .zip(self.files.iter())
            .filter(|(_, file)| file.times().is_some())
            .flat_map(|(steps, _)| steps)
            .filter_map(|step| Some(TimedStep { time: self.time(step)?, step }))
    }

    /// The calendar of the first file that has times.
    pub(crate) fn first_calendar(&self) -> Option<Calendar> {
        let stating = self.files.iter().filter(|file| file.scanned.states_calendar_of(file.index));
        stating.chain(self.files.iter()).find_map(FileVariable::times).map(|times| times.calendar)
    }

    fn sorted_by_time(&self) -> &[TimedStep] {
        self.sorted_by_time.get_or_init(|| {
            let mut sorted: Vec<_> = self.timed_steps().collect();
            sorted.sort_unstable();
            sorted
        })
    }

    fn time_deltas(&self) -> impl Iterator<Item = TimeDelta> {
        let calendar = self.first_calendar().unwrap_or(Calendar::Standard);
        let distinct = self.sorted_by_time().windows(2).filter(|pair| pair[0].time != pair[1].time);
        distinct.map(move |pair| TimeDelta {
            earlier_step: pair[0].step,
            later_step: pair[1].step,
            micros: calendar.micros(pair[1].time).abs_diff(calendar.micros(pair[0].time)),
        })
    }

    fn median_delta_micros(&self) -> Option<u128> {
        median(self.time_deltas().map(|delta| delta.micros))
    }
}

/// The indices along a file's step dimension whose times pass `is_kept`. None if it has no times.
fn indices_where(file: &FileVariable, mut is_kept: impl FnMut(Option<Time>) -> bool) -> Vec<usize> {
    let times = file.times().map_or(&[][..], |times| &times.values);
    (0..times.len()).filter(|&index| is_kept(times[index])).collect()
}

/// Whether `distance` is over 1.5 times the median distance.
pub(super) fn is_gap(distance: u128, median: u128) -> bool {
    2 * distance > 3 * median
}

/// For an even number of values, the lower of the middle two.
pub(super) fn median<T: Ord + Copy>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    let (_, median, _) = values.select_nth_unstable(middle);
    Some(*median)
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Steps({} in {} files)", self.len(), self.files.len())
    }
}
