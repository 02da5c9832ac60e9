//! Resolves the channels that are loaded together, and checks that they share their steps.

use std::sync::Arc;

use super::channel::Channel;
use super::output::OutputOptions;
use super::resolved_channel::ResolvedChannel;
use crate::dataset::catalog::{FileVariable, Series, VariableFiles};
use crate::dataset::validate::{check_same_steps, consistency, grid};
use crate::util::escape::format_escaped;
use crate::{Error, Result};

/// Resolves each channel. At least one of the results is stepped, and all that are have the same steps.
pub(crate) fn resolve_channels(
    series: &Series,
    channels: &[Channel],
    output: OutputOptions,
) -> Result<Vec<Arc<ResolvedChannel>>> {
    let mut apart: Vec<_> =
        resolve_apart(series, channels.iter().map(|channel| (channel, output)))?.collect();
    keep_steps_that_all_have(apart.iter_mut().flatten());
    let mut resolved: Vec<Arc<ResolvedChannel>> = Vec::new();
    for channel in apart {
        let channel = channel?;
        check_fits_with(&channel, &resolved)?;
        resolved.push(Arc::new(channel));
    }

    let Some(stepped) = resolved.iter().find(|channel| !channel.is_static) else {
        return Err(Error::InvalidArgument("at least one variable must not be static".into()));
    };
    if stepped.steps.is_empty() {
        let path = stepped.steps.files[0].path().display();
        log::warn!("{}", format_escaped!("{path}: {} has no steps", stepped.name));
    }
    Ok(resolved)
}

/// Resolves one channel after another, with no check that they fit together.
pub(crate) fn resolve_apart<'a>(
    series: &'a Series,
    channels: impl Iterator<Item = (&'a Channel, OutputOptions)>,
) -> Result<impl Iterator<Item = Result<ResolvedChannel>>> {
    let mut found = Vec::new();
    // If every channel looks static, each file is one step of the channels that leave it open.
    let mut any_is_stepped = false;
    for (channel, output) in channels {
        let variable = series.find_aligned(channel.variable())?;
        any_is_stepped |= !channel.is_static.unwrap_or_else(|| looks_static(&variable));
        found.push((channel, output, variable));
    }
    Ok(found.into_iter().map(move |(channel, output, variable)| {
        let is_static = channel.is_static.unwrap_or(any_is_stepped && looks_static(&variable));
        ResolvedChannel::new(&variable, channel, is_static, output)
    }))
}

/// In a series that is followed, variables that have files of their own arrive one after another.
fn keep_steps_that_all_have<'a>(channels: impl Iterator<Item = &'a mut ResolvedChannel>) {
    let growing: Vec<_> =
        channels.filter(|channel| channel.is_followed() && !channel.is_static).collect();
    let len = growing.iter().map(|channel| channel.steps.len()).min().unwrap_or(0);
    for channel in growing.into_iter().filter(|channel| channel.steps.len() > len) {
        channel.truncate(len);
    }
}

fn looks_static(variable: &VariableFiles<'_>) -> bool {
    variable.files.iter().all(FileVariable::looks_static)
}

fn check_fits_with(channel: &ResolvedChannel, earlier: &[Arc<ResolvedChannel>]) -> Result<()> {
    for other in earlier {
        if other.name == channel.name {
            return Err(Error::named_twice(&channel.name));
        }
        channel.check_grid_against(other)?;
    }
    if !channel.is_static
        && let Some(reference) = earlier.iter().find(|other| !other.is_static)
    {
        channel.check_calendar_against(reference)?;
        channel.check_steps_against(reference)?;
    }
    Ok(())
}

impl ResolvedChannel {
    /// Refuses two channels whose dimensions look alike, but run in opposite directions.
    pub fn check_grid_against(&self, other: &Self) -> Result<()> {
        let Some((own, others)) = self.grid().zip(other.grid()) else { return Ok(()) };
        grid::check_between_variables(own, others, &self.series_options)
    }

    pub fn check_calendar_against(&self, reference: &Self) -> Result<()> {
        let files = reference.steps.files.iter().chain(self.steps.files.iter());
        consistency::check_calendars(files, &self.series_options)
    }

    /// Fails unless both channels have the same steps.
    pub fn check_steps_against(&self, reference: &Self) -> Result<()> {
        check_same_steps(&self.name, &self.steps, &reference.name, &reference.steps)
    }
}
