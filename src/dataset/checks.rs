//! Holds a variable's files against each other, so that its steps make one series.

use super::home::FileVariable;
use super::member::{Times, describe_time};
use super::series::Found;
use super::{Allow, SeriesBuilder, Steps, grid};
use crate::Result;
use crate::util::escape::format_escaped;

/// Everything that is an error.
pub(super) fn check(found: &Found<'_>) -> Result<()> {
    let (homes, options) = (&*found.homes, &found.branch.options);
    for home in homes {
        home.member.file.numeric_type(home.variable())?;
        home.member.file.check_route(home.variable())?;
    }
    grid::check(homes, options)?;
    check_units(homes, options)?;
    check_calendars(homes.iter(), options)?;
    check_overlap(homes, options)
}

/// Everything that is worth a warning, once each.
pub(super) fn warn(steps: &Steps) {
    let (homes, name) = (&*steps.homes, &steps.homes[0].variable().name);
    let undated = homes.iter().filter(|home| home.len() > 0).find_map(|home| {
        let cause = match home.member.times_of(home.index) {
            Err(cause) => cause.into(),
            Ok(Some(times)) if times.values.contains(&None) => {
                let time = describe_time(home.member.time_variable_of(home.index)?);
                format!("{time} holds values that are no times")
            }
            Ok(None) if home.member.times().is_none() && homes[0].times().is_some() => {
                "the file has none, and so comes last".into()
            }
            Ok(_) => return None,
        };
        Some((home.path().display(), cause))
    });
    if let Some((path, cause)) = undated {
        log::warn!("{}", format_escaped!("{path}: steps of {name} have no time, because {cause}"));
    }

    let repeats: Vec<_> =
        meetings(homes).filter(|(a, b)| b.1.earliest == a.1.latest && !steps.has_holes()).collect();
    if let [((earlier, _), (later, times)), more @ ..] = &repeats[..] {
        let (earlier, later, time) =
            (earlier.path().display(), later.path().display(), times.earliest);
        let others = match more.len() {
            0 => String::new(),
            count => format!(", as at {count} more places where files meet"),
        };
        let repeat = format_escaped!("{later}: {name} repeats {time}, which {earlier} has too");
        log::warn!("{repeat}; both steps are kept{others}");
    }
}

/// How to get past an error, for a program and for the command.
pub(super) fn mend(difference: Allow) -> String {
    format!("if that is meant, allow \"{difference}\" when opening (--allow {difference})")
}

fn check_units(homes: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    // ECMWF writes `m s**-1` for what others write as `m s-1`.
    let plain = |units: &str| {
        units.replace(['*', '^'], "").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let mut stated = homes.iter().filter_map(|home| Some((home, home.variable().text("units")?)));
    let Some((first, expected)) = stated.next().filter(|_| !options.allows(Allow::Units)) else {
        return Ok(());
    };
    match stated.find(|(_, units)| *units != expected && plain(units) != plain(expected)) {
        None => Ok(()),
        Some((home, units)) => Err(home.mismatch(format!(
            "{} has units {units:?}, but {expected:?} in {}; {}",
            home.variable().name,
            first.path().display(),
            mend(Allow::Units)
        ))),
    }
}

pub(super) fn check_calendars<'a>(
    homes: impl Iterator<Item = &'a FileVariable>,
    options: &SeriesBuilder,
) -> Result<()> {
    let dated = dated(homes);
    let earliest = dated.iter().map(|(_, times)| times.earliest).min();
    let Some(earliest) = earliest.filter(|_| !options.allows(Allow::Calendars)) else {
        return Ok(());
    };
    let (first, expected) = (dated[0].0, dated[0].1.calendar);
    match dated
        .iter()
        .find(|(_, times)| times.calendar.in_effect(earliest) != expected.in_effect(earliest))
    {
        None => Ok(()),
        Some((home, times)) => Err(home.mismatch(format!(
            "its calendar is {}, but that of {} is {}; {}",
            times.calendar.name(),
            first.path().display(),
            expected.name(),
            mend(Allow::Calendars)
        ))),
    }
}

fn check_overlap(homes: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    let overlap = meetings(homes).find(|(earlier, later)| later.1.earliest < earlier.1.latest);
    match overlap.filter(|_| !options.allows(Allow::Overlap)) {
        None => Ok(()),
        Some(((earlier, before), (later, times))) => Err(later.mismatch(format!(
            "the times of {} overlap those in {}, from {} to {}; leave one file out, or, {}",
            later.variable().name,
            earlier.path().display(),
            times.earliest,
            times.latest.min(before.latest),
            mend(Allow::Overlap)
        ))),
    }
}

type Dated<'a> = (&'a FileVariable, &'a Times);

fn dated<'a>(homes: impl Iterator<Item = &'a FileVariable>) -> Vec<Dated<'a>> {
    homes.filter_map(|home| Some((home, home.times()?))).collect()
}

/// The files that have times, each after the one that precedes it in time.
fn meetings(homes: &[FileVariable]) -> impl Iterator<Item = (Dated<'_>, Dated<'_>)> {
    let mut dated = dated(homes.iter());
    dated.sort_by_key(|(_, times)| times.earliest);
    (1..dated.len()).map(move |at| (dated[at - 1], dated[at]))
}
