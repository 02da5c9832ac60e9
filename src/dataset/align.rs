//! Makes tracks of channels that are loaded together, and checks that they share their steps.

use std::sync::Arc;

use super::checks::check_calendars;
use super::home::FileVariable;
use super::member::describe_time;
use super::series::Found;
use super::{Channel, ResolvedChannel, Series, Steps, grid};
use crate::util::escape::format_escaped;
use crate::{Error, Output, Result};

/// What the frames of every track hold.
#[derive(Clone, Copy)]
pub(crate) struct OutputOptions {
    pub output: Output,
    /// The bits for missing values, if not NaN's.
    pub sentinel: Option<u64>,
}

/// One for each channel. At least one is stepped, and those that are have the same steps.
pub(crate) fn resolve_channels(
    series: &Series,
    channels: &[Channel],
    wanted: OutputOptions,
) -> Result<Vec<Arc<ResolvedChannel>>> {
    let found: Vec<Found<'_>> =
        channels.iter().map(|channel| series.find(channel.variable())).collect::<Result<_>>()?;
    let stated = |(channel, found): (&Channel, &Found<'_>)| {
        channel.is_static.unwrap_or_else(|| found.homes.iter().all(FileVariable::looks_static))
    };
    let has_stepped = !channels.iter().zip(&found).all(stated);

    let mut tracks: Vec<Arc<ResolvedChannel>> = Vec::new();
    for (channel, own) in channels.iter().zip(&found) {
        let is_static = channel.is_static.unwrap_or(has_stepped && stated((channel, own)));
        let track = ResolvedChannel::new(own, channel, is_static, wanted)?;
        let options = &own.branch.options;
        for other in &tracks {
            if other.name == track.name {
                return Err(Error::InvalidArgument(format!(
                    "{} is named twice; give one of the two channels a name of its own",
                    track.name
                )));
            }
            grid::check_beside(&track.steps.homes[0], &other.steps.homes[0], options)?;
        }
        if let Some(lead) = tracks.iter().find(|other| !other.is_static && !is_static) {
            check_calendars(lead.steps.homes.iter().chain(track.steps.homes.iter()), options)?;
            check_same_steps((&track.name, &track.steps), (&lead.name, &lead.steps))?;
        }
        tracks.push(Arc::new(track));
    }
    match tracks.iter().find(|track| !track.is_static) {
        None => {
            return Err(Error::InvalidArgument("at least one variable must not be static".into()));
        }
        Some(lead) if lead.steps.is_empty() => {
            let path = lead.steps.homes[0].path().display();
            log::warn!("{}", format_escaped!("{path}: {} has no steps", lead.name));
        }
        Some(_) => {}
    }
    Ok(tracks)
}

/// Refuses two variables whose steps differ, and says where they first do.
pub(super) fn check_same_steps(own: (&str, &Steps), other: (&str, &Steps)) -> Result<()> {
    let [a, b] = [own.1, other.1];
    // Steps in the same places of the same files are one, unless different times say otherwise.
    let lie_together = |(a, b): (&FileVariable, &FileVariable)| {
        let are_dated_apart = a.times().zip(b.times()).is_some_and(|(a, b)| !std::ptr::eq(a, b));
        Arc::ptr_eq(&a.member, &b.member) && a.len() == b.len() && !are_dated_apart
    };
    let are_one =
        a.homes.len() == b.homes.len() && a.homes.iter().zip(b.homes.iter()).all(lie_together);
    if are_one && !a.has_holes() && !b.has_holes() {
        return Ok(());
    }
    let (a_dated, b_dated) = (a.dated().map(Some).chain([None]), b.dated().map(Some).chain([None]));
    let other_time = a_dated.zip(b_dated).find(|(a, b)| a != b);
    let other_time =
        other_time.and_then(|(a, b)| a.into_iter().chain(b).map(|(_, step)| step).min());
    // Without times, only the place of a step in its file can tell.
    let mut ranges = a.by_file().zip(b.by_file()).filter(|_| a.dated().next().is_none());
    let other_place = ranges.find(|(a, b)| a != b).map(|(a, b)| a.end.min(b.end));
    let other_len = (a.len() != b.len()).then(|| a.len().min(b.len()));
    let Some(step) = [other_time, other_place, other_len].into_iter().flatten().min() else {
        return a.homes.iter().zip(b.homes.iter()).try_for_each(check_undecoded_times);
    };

    let home = |steps: &Steps| steps.locate(step).map_or(steps.homes.len() - 1, |(file, _)| file);
    let describe = |(name, steps): (&str, &Steps)| match (steps.locate(step), steps.time(step)) {
        (None, _) => format!("{name} has ended"),
        (_, Some(time)) => format!("{name} is at {time}"),
        (Some((_, index)), None) => format!("{name} is at index {index}, with no time"),
    };
    let mend = match a.len().min(b.len()) {
        0 | 1 => "load one that does not change as a static channel",
        _ => "a join that aligns on common times keeps those that they share",
    };
    Err(a.homes[home(a)].mismatch(format!(
        "at step {step}, {}, but in {} {}; {mend}",
        describe(own),
        b.homes[home(b)].path().display(),
        describe(other),
    )))
}

/// Times that cannot be decoded can still be seen to differ.
fn check_undecoded_times((own, other): (&FileVariable, &FileVariable)) -> Result<()> {
    let undecoded = |home: &FileVariable| {
        let time = home.member.time_variable_of(home.index).filter(|_| home.times().is_none())?;
        let time = FileVariable::find(&home.member, &time.name)?;
        Some((describe_time(time.variable()), time.member.coordinate(time.index).ok()?, time))
    };
    let Some((a, b)) = undecoded(own).zip(undecoded(other)) else { return Ok(()) };
    let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
    if a.2.variable().text("units") == b.2.variable().text("units") && bits(&a.1) == bits(&b.1) {
        return Ok(());
    }
    let (name, path) = (&own.variable().name, other.path().display());
    Err(own.mismatch(format!(
        "the steps of {name} cannot be aligned: {} differs from {} in {path}",
        a.0, b.0
    )))
}
