//! Checks that the files of one variable agree in their grid, units and calendar, and do not overlap.

use std::ops::Range;

use super::{grid, hints};
use crate::Result;
use crate::dataset::catalog::{Allow, FileVariable, SeriesBuilder, Steps, describe_time_variable};
use crate::dataset::cf::{Calendar, Time, has_time_units, packing, units};
use crate::layout::Route;
use crate::util::escape::format_escaped;

const BY_NAME: &str = "time_from_name (--time-from-name) dates each file by its name";

/// Runs every check whose failure is an error.
pub(crate) fn check(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    for file in files {
        file.scanned.metadata.numeric_type(file.variable())?;
        file.scanned.metadata.check_route(file.variable())?;
    }
    grid::check(files, options)?;
    check_units(files, options)?;
    check_slice_names(files)?;
    check_calendars(files.iter(), options)?;
    check_overlap(files, options)
}

/// Logs each kind of warning at most once.
pub(crate) fn warn(steps: &Steps, options: &SeriesBuilder) {
    warn_of_missing_times(&steps.files);
    warn_of_unordered_store(&steps.files);
    warn_of_unmasked_fill(&steps.files);
    // A join on common times, or `drop_repeats`, has already dropped the repeats.
    if !steps.may_omit_steps() {
        warn_of_repeated_times(&steps.files);
    }
    grid::warn_of_reversed_axes(&steps.files, options);
    grid::warn_of_differing_scalars(&steps.files, options);
}

fn warn_of_missing_times(files: &[FileVariable]) {
    let name = files[0].variable_name();
    let last_dated = files.iter().rposition(|file| file.times().is_some());
    for (position, file) in files.iter().enumerate().filter(|(_, file)| file.step_count() > 0) {
        if let Some(cause) = why_times_are_missing(file, position, last_dated) {
            let path = file.path().display();
            let message = format_escaped!("{path}: steps of {name} have no time, because {cause}");
            return log::warn!("{message}");
        }
    }
}

/// Returns `None` if all of the file's steps have times, or if none are expected. `position` is the
/// file's among those of its variable, and `last_dated` that of the last one with times.
fn why_times_are_missing(
    file: &FileVariable,
    position: usize,
    last_dated: Option<usize>,
) -> Option<String> {
    const BY_VARIABLE: &str = "time_var (--time-var) names the variable that dates them";
    let name_hint = || if file.step_count() == 1 { format!("; {BY_NAME}") } else { String::new() };
    match file.scanned.times_of(file.index) {
        Err(reason) => Some(format!("{reason}; {BY_VARIABLE}{}", name_hint())),
        Ok(Some(times)) if times.values.contains(&None) => {
            let time_variable = describe_time_variable(file.time_variable()?);
            Some(format!("{time_variable} holds values that are no times"))
        }
        Ok(None) if file.scanned.primary_times().is_none() && last_dated.is_some() => {
            let place =
                if last_dated < Some(position) { "comes last" } else { "is not placed by time" };
            Some(format!("the file has none, and so {place}{}", name_hint()))
        }
        Ok(None) if position == 0 => {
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

/// An absent chunk of times holds the fill value, which usually counts as the origin of their units.
fn warn_of_unordered_store(files: &[FileVariable]) {
    let is_unordered = |file: &&FileVariable| {
        file.scanned.metadata.is_zarr_store()
            && matches!(file.scanned.times_of(file.index), Ok(Some(times)) if !times.are_in_order())
    };
    if let Some(file) = files.iter().find(is_unordered) {
        let (path, name) = (file.path().display(), file.variable_name());
        let message = format_escaped!("{path}: the times of {name} are out of order");
        log::warn!("{message}, as they are where a chunk of times has not been written");
    }
}

fn warn_of_unmasked_fill(files: &[FileVariable]) {
    let unmasked = files.iter().find_map(|file| {
        Some((file, packing::unmasked_fill_value(&file.scanned.metadata, file.variable())?))
    });
    if let Some((file, fill)) = unmasked {
        let (path, name) = (file.path().display(), file.variable_name());
        let message = format_escaped!("{path}: {name} has the fill value {:?}", fill.as_f64());
        log::warn!(
            "{message}, which counts as data, because no attribute such as missing_value names it"
        );
    }
}

fn warn_of_repeated_times(files: &[FileVariable]) {
    let mut repeats = neighbours_in_time(files_with_times(files.iter()))
        .filter(|[earlier, later]| later.earliest == earlier.latest);
    let Some([earlier, later]) = repeats.next() else { return };
    let repeat = format_escaped!(
        "{}: {} repeats {}, which {} has too",
        later.file.path().display(),
        files[0].variable_name(),
        later.earliest,
        earlier.file.path().display()
    );
    let others = match repeats.count() {
        0 => String::new(),
        count => format!(", as at {count} more places where files meet"),
    };
    // Files that were cut from one another share their global attributes, but not their data.
    let hint = if later.file.has_time_of_file() { BY_NAME } else { hints::DROP_REPEATS };
    log::warn!("{repeat}; both steps are kept{others}; {hint}");
}

/// An array that holds many variables, as anemoi's does, must hold them in one order in all files.
fn check_slice_names(files: &[FileVariable]) -> Result<()> {
    fn slice_names(file: &FileVariable) -> Vec<&str> {
        let is_slice =
            |route: &Route| matches!(route, Route::Slice(of) if of.variable_index == file.index);
        let slices = file.header().variables.iter().filter(|variable| is_slice(&variable.route));
        slices.map(|variable| &*variable.name).collect()
    }
    let mut stores = files.iter().filter(|file| file.scanned.metadata.is_zarr_store());
    let Some(first) = stores.next() else { return Ok(()) };
    let expected = slice_names(first);
    match stores.find(|file| slice_names(file) != expected) {
        None => Ok(()),
        Some(file) => Err(file.mismatch(format!(
            "{} holds other variables than in {}, or in another order; read them by their names",
            file.variable_name(),
            first.path().display()
        ))),
    }
}

fn check_units(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    if options.allows(Allow::Units) {
        return Ok(());
    }
    // The first file with each spelling. Equality is not transitive: `1` equals every ratio.
    let mut spellings: Vec<(&FileVariable, &str)> = Vec::new();
    for file in files {
        let Some(actual) = file.variable().text("units") else { continue };
        if spellings.iter().any(|(_, spelling)| *spelling == actual) {
            continue;
        }
        if let Some((other, expected)) =
            spellings.iter().find(|(_, expected)| !units::are_equal(actual, expected))
        {
            return Err(file.mismatch(format!(
                "{} has units {actual:?}, but {expected:?} in {}; {}",
                file.variable_name(),
                other.path().display(),
                hints::allow(Allow::Units)
            )));
        }
        spellings.push((file, actual));
    }
    Ok(())
}

pub(crate) fn check_calendars<'a>(
    files: impl Iterator<Item = &'a FileVariable>,
    options: &SeriesBuilder,
) -> Result<()> {
    if options.allows(Allow::Calendars) {
        return Ok(());
    }
    let files = files_with_times(files.filter(|file| file.scanned.states_calendar_of(file.index)));
    let Some(earliest) = files.iter().map(|timed| timed.earliest).min() else {
        return Ok(());
    };
    let first = files[0];
    let expected = first.calendar.equivalent_from(earliest);
    match files.iter().find(|timed| timed.calendar.equivalent_from(earliest) != expected) {
        None => Ok(()),
        Some(TimedFile { file, calendar, .. }) => Err(file.mismatch(format!(
            "its calendar is {}, but that of {} is {}; {}",
            calendar.name(),
            first.file.path().display(),
            first.calendar.name(),
            hints::allow(Allow::Calendars)
        ))),
    }
}

fn check_overlap(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    // The valid times of one forecast usually reach into those of the next.
    if options.allows(Allow::Overlap) || files.iter().all(FileVariable::steps_along_lead_time) {
        return Ok(());
    }
    let first_overlap =
        |files| neighbours_in_time(files).find(|[earlier, later]| later.earliest < earlier.latest);
    let Some(overlap) = first_overlap(files_with_times(files.iter())) else { return Ok(()) };
    let ([earlier, later], hint) = match first_overlap(files_without_repeats(files)) {
        None if options.drop_repeats => return Ok(()),
        None => (overlap, hints::DROP_REPEATS),
        Some(remaining) => (remaining, "leave one file out"),
    };
    Err(later.file.mismatch(format!(
        "the times of {} overlap those in {}, from {} to {}; {hint}, or, {}",
        later.file.variable_name(),
        earlier.file.path().display(),
        later.earliest,
        later.latest.min(earlier.latest),
        hints::allow(Allow::Overlap)
    )))
}

#[derive(Clone, Copy)]
struct TimedFile<'a> {
    file: &'a FileVariable,
    calendar: Calendar,
    earliest: Time,
    latest: Time,
}

impl<'a> TimedFile<'a> {
    fn new(file: &'a FileVariable) -> Option<Self> {
        let times = file.times()?;
        Some(Self {
            file,
            calendar: times.calendar,
            earliest: times.earliest,
            latest: times.latest,
        })
    }
}

fn files_with_times<'a>(files: impl Iterator<Item = &'a FileVariable>) -> Vec<TimedFile<'a>> {
    files.filter_map(TimedFile::new).collect()
}

/// The files with the times that are left to them when repeats are dropped.
fn files_without_repeats(files: &[FileVariable]) -> Vec<TimedFile<'_>> {
    let steps = Steps::without_repeats(files.into());
    let with_kept_times = |(file, file_steps): (_, Range<usize>)| {
        let timed = TimedFile::new(file)?;
        let times = file_steps.filter_map(|step| steps.time(step));
        Some(TimedFile { earliest: times.clone().min()?, latest: times.max()?, ..timed })
    };
    files.iter().zip(steps.by_file()).filter_map(with_kept_times).collect()
}

/// Each pair of files that are neighbours when sorted by their earliest times, the earlier first.
fn neighbours_in_time(mut files: Vec<TimedFile<'_>>) -> impl Iterator<Item = [TimedFile<'_>; 2]> {
    files.sort_by_key(|timed| timed.earliest);
    (1..files.len()).map(move |later| [files[later - 1], files[later]])
}
