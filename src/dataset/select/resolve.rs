//! Resolves the channels that are loaded together, and checks that they share their steps.

use std::sync::Arc;

use super::channel::Channel;
use super::resolved_channel::{OutputOptions, ResolvedChannel};
use crate::dataset::catalog::{FileVariable, Series, SeriesBuilder, VariableFiles};
use crate::dataset::validate::{check_same_steps, consistency, grid};
use crate::util::escape::format_escaped;
use crate::{Error, Result};

/// Resolves each channel. At least one of the results is stepped, and all that are have the same steps.
pub(crate) fn resolve_channels(
    series: &Series,
    channels: &[Channel],
    output: OutputOptions,
) -> Result<Vec<Arc<ResolvedChannel>>> {
    let variables: Vec<VariableFiles<'_>> = channels
        .iter()
        .map(|channel| series.find_aligned(channel.variable()))
        .collect::<Result<_>>()?;
    let looks_static = |channel: &Channel, variable: &VariableFiles<'_>| {
        channel.is_static.unwrap_or_else(|| variable.files.iter().all(FileVariable::looks_static))
    };
    // If every channel looks static, each file is one step of the channels that leave it open.
    let any_is_stepped =
        channels.iter().zip(&variables).any(|(channel, variable)| !looks_static(channel, variable));

    let mut resolved: Vec<Arc<ResolvedChannel>> = Vec::new();
    for (channel, variable) in channels.iter().zip(&variables) {
        let is_static =
            channel.is_static.unwrap_or(any_is_stepped && looks_static(channel, variable));
        let channel = ResolvedChannel::new(variable, channel, is_static, output)?;
        check_fits_with(&channel, &resolved, &variable.scan.options)?;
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

fn check_fits_with(
    channel: &ResolvedChannel,
    earlier: &[Arc<ResolvedChannel>],
    options: &SeriesBuilder,
) -> Result<()> {
    for other in earlier {
        if other.name == channel.name {
            return Err(Error::InvalidArgument(format!(
                "{} is named twice; give one of the two channels a name of its own",
                channel.name
            )));
        }
        grid::check_between_variables(channel.grid(), other.grid(), options)?;
    }
    if !channel.is_static
        && let Some(reference) = earlier.iter().find(|other| !other.is_static)
    {
        let files = reference.steps.files.iter().chain(channel.steps.files.iter());
        consistency::check_calendars(files, options)?;
        check_same_steps(&channel.name, &channel.steps, &reference.name, &reference.steps)?;
    }
    Ok(())
}
