//! Checks that two variables have the same steps, so that they can be loaded together.

use std::sync::Arc;

use crate::Result;
use crate::dataset::catalog::{FileVariable, Steps, describe_time_variable};
use crate::layout::Variable;

/// Refuses two variables whose steps differ. The error names the first step that does.
pub(crate) fn check_same_steps(
    name: &str,
    steps: &Steps,
    reference_name: &str,
    reference: &Steps,
) -> Result<()> {
    if are_stored_together(steps, reference) || are_paired_by_file(steps, reference) {
        return Ok(());
    }
    let Some(step) = first_differing_step(steps, reference) else {
        let mut pairs = steps.files.iter().zip(reference.files.iter());
        return pairs.try_for_each(|(file, other)| check_undecodable_times(file, other));
    };
    let hint = match steps.len().min(reference.len()) {
        0 | 1 => "load one that does not change as a static channel",
        _ => "a join that aligns on common times keeps those that they share",
    };
    Err(file_at_or_last(steps, step).mismatch(format!(
        "at step {step}, {}, but in {} {}; {hint}",
        describe_step(name, steps, step),
        file_at_or_last(reference, step).path().display(),
        describe_step(reference_name, reference, step),
    )))
}

/// Whether the steps are at the same indices of the same files, with no separate time variables.
fn are_stored_together(a: &Steps, b: &Steps) -> bool {
    let is_same_storage = |(a, b): (&FileVariable, &FileVariable)| {
        let have_separate_times =
            a.times().zip(b.times()).is_some_and(|(a, b)| !std::ptr::eq(a, b));
        a.is_in_same_file(b) && a.step_count() == b.step_count() && !have_separate_times
    };
    !a.may_omit_steps()
        && !b.may_omit_steps()
        && a.files.len() == b.files.len()
        && a.files.iter().zip(b.files.iter()).all(is_same_storage)
}

/// The time of a whole file is when its first measurement was made, which differs between the
/// products of one day. So such files pair up in order, unless they are half an interval apart.
fn are_paired_by_file(a: &Steps, b: &Steps) -> bool {
    let has_file_times = |steps: &Steps| steps.files.iter().any(FileVariable::has_time_of_file);
    if !(has_file_times(a) || has_file_times(b)) || !a.by_file().eq(b.by_file()) {
        return false;
    }
    let (Some(calendar), Some(interval)) = (a.first_calendar(), a.interval().or(b.interval()))
    else {
        return true;
    };
    (0..a.len())
        .filter_map(|step| a.time(step).zip(b.time(step)))
        .all(|(a, b)| 2 * calendar.micros(a).abs_diff(calendar.micros(b)) < interval.as_micros())
}

fn first_differing_step(a: &Steps, b: &Steps) -> Option<usize> {
    // The trailing `None` makes a list that ends early differ from the other.
    let padded = |steps| Steps::timed_steps(steps).map(Some).chain([None]);
    let differing_times = padded(a).zip(padded(b)).find(|(a, b)| a != b);
    let by_time =
        differing_times.and_then(|(a, b)| a.into_iter().chain(b).map(|timed| timed.step).min());

    // Without times, steps can be matched only by how they are split into files.
    let by_file = if a.timed_steps().next().is_none() {
        let differing_ranges = a.by_file().zip(b.by_file()).find(|(a, b)| a != b);
        differing_ranges.map(|(a, b)| a.end.min(b.end))
    } else {
        None
    };

    let by_len = (a.len() != b.len()).then(|| a.len().min(b.len()));
    [by_time, by_file, by_len].into_iter().flatten().min()
}

fn file_at_or_last(steps: &Steps, step: usize) -> &FileVariable {
    steps.file_at(step).unwrap_or(&steps.files[steps.files.len() - 1])
}

fn describe_step(name: &str, steps: &Steps, step: usize) -> String {
    match (steps.locate(step), steps.time(step)) {
        (None, _) => format!("{name} has ended"),
        (_, Some(time)) => format!("{name} is at {time}"),
        (Some((_, index)), None) => format!("{name} is at index {index}, with no time"),
    }
}

/// Times that cannot be decoded can still be compared, by their units and numbers.
fn check_undecodable_times(file: &FileVariable, other: &FileVariable) -> Result<()> {
    let Some((times, other_times)) = UndecodableTimes::of(file).zip(UndecodableTimes::of(other))
    else {
        return Ok(());
    };
    if times.variable.text("units") == other_times.variable.text("units")
        && times.bits().eq(other_times.bits())
    {
        return Ok(());
    }
    Err(file.mismatch(format!(
        "the steps of {} cannot be aligned: {} differs from {} in {}",
        file.variable_name(),
        describe_time_variable(times.variable),
        describe_time_variable(other_times.variable),
        other.path().display()
    )))
}

struct UndecodableTimes<'a> {
    variable: &'a Variable,
    values: Arc<[f64]>,
}

impl<'a> UndecodableTimes<'a> {
    /// Returns `None` if the file's times can be decoded, are absent, or cannot be read.
    fn of(file: &'a FileVariable) -> Option<Self> {
        if file.times().is_some() {
            return None;
        }
        let index = file.header().find(&file.time_variable()?.name)?;
        let values = file.scanned.coordinate(index).ok()?;
        Some(Self { variable: &file.header().variables[index], values })
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        self.values.iter().map(|value| value.to_bits())
    }
}
