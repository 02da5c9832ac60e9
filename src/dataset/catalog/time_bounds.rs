//! Reads the intervals that steps stand for, from the bounds of their time coordinate.

use super::file_variable::FileVariable;
use super::steps::Steps;
use super::whole_variable;
use crate::dataset::cf::{
    Calendar, MICROS_PER_DAY, Time, TimeUnits, has_time_units, references, time_units,
};
use crate::store::retry::with_reopening;
use crate::util::parallel;
use crate::{DType, Result};

/// The start and the end of what a step stands for.
pub(crate) type Interval = [Time; 2];

impl Steps {
    /// Whether these steps stand for intervals. It is an error if only some do. No file is read.
    pub(crate) fn have_time_bounds(&self, steps: &[usize]) -> Result<bool> {
        let files = self.files_of(steps).into_iter().map(|number| &self.files[number]);
        let (with, without): (Vec<_>, Vec<_>) =
            files.partition(|file| bounds_index(file).is_some());
        match with.first().zip(without.first()) {
            None => Ok(!with.is_empty()),
            Some((with, without)) => Err(without.mismatch(format!(
                "{} has no time bounds, but has them in {}",
                without.variable_name(),
                with.path().display()
            ))),
        }
    }

    /// The interval of each of these steps, which [have them](Self::have_time_bounds).
    pub(crate) fn time_bounds(&self, steps: &[usize], threads: usize) -> Result<Vec<Interval>> {
        let numbers = self.files_of(steps);
        let read = |&number: &usize, (): &mut ()| read_bounds(&self.files[number]);
        let by_file = parallel::map(&numbers, threads, read)?;
        let interval_of = |(number, index): (usize, usize)| {
            let file = &self.files[number];
            by_file[numbers.partition_point(|&other| other < number)][index].ok_or_else(|| {
                file.mismatch(format!(
                    "the time bounds of {} at index {index} are missing, or far from its time",
                    file.variable_name()
                ))
            })
        };
        steps.iter().filter_map(|&step| self.locate(step)).map(interval_of).collect()
    }

    /// The numbers of the files that hold these steps, ascending.
    fn files_of(&self, steps: &[usize]) -> Vec<usize> {
        let mut is_used = vec![false; self.files.len()];
        for (number, _) in steps.iter().filter_map(|&step| self.locate(step)) {
            is_used[number] = true;
        }
        (0..is_used.len()).filter(|&number| is_used[number]).collect()
    }
}

/// The position in the header of the bounds, unless the variable says that its values are instants.
fn bounds_index(file: &FileVariable) -> Option<usize> {
    let time = file.time_variable().filter(|time| has_time_units(time))?;
    let index = file.header().find_near(time, time.text("bounds")?)?;
    let bounds = &file.header().variables[index];
    let has_pairs = bounds.dimensions.last()?.len == 2
        && bounds.elements() == 2 * file.times()?.values.len()
        && bounds.dtype.is_some();
    let methods = references::lists(file.variable().text("cell_methods").unwrap_or_default());
    let last_method = methods.iter().rfind(|(name, _)| [time.base_name(), "time"].contains(name));
    let is_instant = last_method.is_some_and(|(_, words)| words.first() == Some(&"point"));
    (has_pairs && !is_instant).then_some(index)
}

/// The interval at each index of the file, where it has one that fits its time.
fn read_bounds(file: &FileVariable) -> Result<Vec<Option<Interval>>> {
    let (Some(index), Some(time), Some(times)) =
        (bounds_index(file), file.time_variable(), file.times())
    else {
        return Ok(vec![None; file.step_count()]);
    };
    let bounds = &file.header().variables[index];
    // xarray may give the bounds other units than the times have.
    let own_units = bounds.text("units").and_then(|units| TimeUnits::parse(units, times.calendar));
    let units = own_units.or_else(|| time_units(time));
    let epsilon = if bounds.dtype == Some(DType::F32) { f32::EPSILON.into() } else { f64::EPSILON };
    let numbers =
        with_reopening(|| whole_variable::read_numbers(&file.scanned.reopen()?, index, false))?;
    let ends: Vec<_> = numbers.map(|number| units.as_ref()?.time(number, epsilon)).collect();
    let interval = |(ends, &time): (&[Option<Time>], &Option<Time>)| {
        let (a, b) = ends[0].zip(ends[1])?;
        let interval = [a.min(b), a.max(b)];
        is_near(time?, interval, times.calendar).then_some(interval)
    };
    Ok(ends.chunks(2).zip(&times.values).map(interval).collect())
}

/// A model may stamp a step a little after its interval. Bounds that were never written lie far off.
fn is_near(time: Time, interval: Interval, calendar: Calendar) -> bool {
    let [start, end] = interval.map(|end| calendar.micros(end));
    let margin = (end - start).max(MICROS_PER_DAY.into());
    (start - margin..=end + margin).contains(&calendar.micros(time))
}
