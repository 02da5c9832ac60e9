//! Checks that the files of one variable agree in their grid, units and calendar, and do not overlap.

use super::allow_hint::allow_hint;
use super::grid;
use crate::Result;
use crate::dataset::catalog::{
    Allow, DecodedTimes, FileVariable, SeriesBuilder, Steps, describe_time_variable,
};
use crate::dataset::cf::has_time_units;
use crate::util::escape::format_escaped;

/// Runs every check whose failure is an error.
pub(crate) fn check(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    for file in files {
        file.scanned.metadata.numeric_type(file.variable())?;
        file.scanned.metadata.check_route(file.variable())?;
    }
    grid::check(files, options)?;
    check_units(files, options)?;
    check_calendars(files.iter(), options)?;
    check_overlap(files, options)
}

/// Logs each kind of warning at most once.
pub(crate) fn warn(steps: &Steps, options: &SeriesBuilder) {
    warn_of_missing_times(&steps.files);
    // A join on common times has already dropped the repeats.
    if !steps.may_omit_steps() {
        warn_of_repeated_times(&steps.files);
    }
    grid::warn_of_differing_scalars(&steps.files, options);
}

fn warn_of_missing_times(files: &[FileVariable]) {
    let name = files[0].variable_name();
    for file in files.iter().filter(|file| file.step_count() > 0) {
        if let Some(cause) = why_times_are_missing(file, &files[0]) {
            let path = file.path().display();
            let message = format_escaped!("{path}: steps of {name} have no time, because {cause}");
            return log::warn!("{message}");
        }
    }
}

/// Returns `None` if all of the file's steps have times, or if none are expected.
fn why_times_are_missing(file: &FileVariable, first: &FileVariable) -> Option<String> {
    const BY_VARIABLE: &str = "time_var (--time-var) names the variable that dates them";
    const BY_NAME: &str = "time_from_name (--time-from-name) dates each file by its name";
    let name_hint = || if file.step_count() == 1 { format!("; {BY_NAME}") } else { String::new() };
    match file.scanned.times_of(file.index) {
        Err(reason) => Some(format!("{reason}; {BY_VARIABLE}{}", name_hint())),
        Ok(Some(times)) if times.values.contains(&None) => {
            let time_variable = describe_time_variable(file.time_variable()?);
            Some(format!("{time_variable} holds values that are no times"))
        }
        Ok(None) if file.scanned.primary_times().is_none() && first.times().is_some() => {
            Some(format!("the file has none, and so comes last{}", name_hint()))
        }
        Ok(None) if file == first => {
            let dimension = &file.variable().dimensions[file.stepping().step_axis?];
            let times = file.header().variables.iter().filter(|time| {
                time.dimensions == std::slice::from_ref(dimension) && has_time_units(time)
            });
            let names: Vec<&str> = times.map(|time| &*time.name).take(8).collect();
            let names = Some(names.join(", ")).filter(|names| !names.is_empty())?;
            Some(format!("its coordinates attribute names none of {names}; {BY_VARIABLE}"))
        }
        Ok(_) => None,
    }
}

fn warn_of_repeated_times(files: &[FileVariable]) {
    let mut repeats = neighbours_in_time(files)
        .filter(|[earlier, later]| later.times.earliest == earlier.times.latest);
    let Some([earlier, later]) = repeats.next() else { return };
    let repeat = format_escaped!(
        "{}: {} repeats {}, which {} has too",
        later.file.path().display(),
        files[0].variable_name(),
        later.times.earliest,
        earlier.file.path().display()
    );
    let others = match repeats.count() {
        0 => String::new(),
        count => format!(", as at {count} more places where files meet"),
    };
    log::warn!("{repeat}; both steps are kept{others}");
}

fn check_units(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    if options.allows(Allow::Units) {
        return Ok(());
    }
    let mut with_units =
        files.iter().filter_map(|file| Some((file, file.variable().text("units")?)));
    let Some((first, expected)) = with_units.next() else { return Ok(()) };
    let differs =
        |units: &str| units != expected && canonical_units(units) != canonical_units(expected);
    match with_units.find(|(_, units)| differs(units)) {
        None => Ok(()),
        Some((file, units)) => Err(file.mismatch(format!(
            "{} has units {units:?}, but {expected:?} in {}; {}",
            file.variable_name(),
            first.path().display(),
            allow_hint(Allow::Units)
        ))),
    }
}

/// ECMWF writes `m s**-1` where others write `m s-1`.
fn canonical_units(units: &str) -> String {
    units.replace(['*', '^'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(crate) fn check_calendars<'a>(
    files: impl Iterator<Item = &'a FileVariable>,
    options: &SeriesBuilder,
) -> Result<()> {
    if options.allows(Allow::Calendars) {
        return Ok(());
    }
    let files = files_with_times(files);
    let Some(earliest) = files.iter().map(|timed| timed.times.earliest).min() else {
        return Ok(());
    };
    let first = files[0];
    let expected = first.times.calendar.equivalent_from(earliest);
    match files.iter().find(|timed| timed.times.calendar.equivalent_from(earliest) != expected) {
        None => Ok(()),
        Some(TimedFile { file, times }) => Err(file.mismatch(format!(
            "its calendar is {}, but that of {} is {}; {}",
            times.calendar.name(),
            first.file.path().display(),
            first.times.calendar.name(),
            allow_hint(Allow::Calendars)
        ))),
    }
}

fn check_overlap(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    if options.allows(Allow::Overlap) {
        return Ok(());
    }
    let overlap = neighbours_in_time(files)
        .find(|[earlier, later]| later.times.earliest < earlier.times.latest);
    match overlap {
        None => Ok(()),
        Some([earlier, later]) => Err(later.file.mismatch(format!(
            "the times of {} overlap those in {}, from {} to {}; leave one file out, or, {}",
            later.file.variable_name(),
            earlier.file.path().display(),
            later.times.earliest,
            later.times.latest.min(earlier.times.latest),
            allow_hint(Allow::Overlap)
        ))),
    }
}

#[derive(Clone, Copy)]
struct TimedFile<'a> {
    file: &'a FileVariable,
    times: &'a DecodedTimes,
}

fn files_with_times<'a>(files: impl Iterator<Item = &'a FileVariable>) -> Vec<TimedFile<'a>> {
    files.filter_map(|file| Some(TimedFile { file, times: file.times()? })).collect()
}

/// Each pair of files that are neighbours when sorted by their earliest times, the earlier first.
fn neighbours_in_time(files: &[FileVariable]) -> impl Iterator<Item = [TimedFile<'_>; 2]> {
    let mut sorted = files_with_times(files.iter());
    sorted.sort_by_key(|timed| timed.times.earliest);
    (1..sorted.len()).map(move |later| [sorted[later - 1], sorted[later]])
}
