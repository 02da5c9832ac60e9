//! Checks the builder's options against the series, and works out the channels, windows and shard.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::budget::interleaving::groups_for_reading;
use super::builder::{FramesBuilder, ShardOption, StepSelection};
use super::errors::{no_such_step, steps_have_no_times};
use super::gap_warning::warn_of_uneven_windows;
use super::order::blocks::{ChannelGroup, group_channels};
use super::order::epoch::Shuffle;
use super::order::shard::Shard;
use super::order::shuffle_budget::MAX_STAGING_ALLOWANCE;
use super::order::windows::{MAX_STEPS, WindowShape, Windows};
use crate::buffer::{BufferPlan, lead_channel};
use crate::dataset::ResolvedChannel;
use crate::error::check_count;
use crate::{Cache, Channel, Error, Result, VariableInfo};

/// What follows from the options and the series, before any memory is divided or allocated.
pub(super) struct ResolvedOptions {
    pub buffer_plan: BufferPlan,
    pub windows: Windows,
    pub groups: Vec<ChannelGroup>,
    /// The same groups, with only compressed chunks as time chunks.
    pub groups_by_codecs: Vec<ChannelGroup>,
    pub shard: Shard,
}

impl FramesBuilder {
    pub(super) fn resolve(&self) -> Result<ResolvedOptions> {
        let WindowShape { len, spacing, hop, .. } = self.window_shape;
        check_count("frames in a window", len, MAX_STEPS)?;
        check_count("steps in a spacing", spacing, MAX_STEPS)?;
        check_count("steps in a hop", hop, usize::MAX)?;
        let shard = self.resolve_shard()?;
        let buffer_plan = self.plan_buffer()?;
        let channels = &buffer_plan.channels;
        let chosen_steps = self.chosen_steps(channels)?;
        let steps = &lead_channel(channels).steps;
        let windows = Windows::new(steps, &chosen_steps, self.window_shape)?;
        warn_of_uneven_windows(steps, &chosen_steps, &windows);
        let groups_by_codecs = group_channels(channels, &windows);
        let groups = groups_for_reading(&groups_by_codecs, channels, &windows.used_steps);
        Ok(ResolvedOptions { buffer_plan, windows, groups, groups_by_codecs, shard })
    }

    /// The members of a [`Group`](crate::Group) divide their rank's shard between them.
    fn resolve_shard(&self) -> Result<Shard> {
        let ShardOption { rank, world_size } =
            self.shard.unwrap_or(ShardOption { rank: 0, world_size: 1 });
        let member = self.buffer.share;
        check_count("shards", world_size, usize::MAX / member.count)?;
        if rank >= world_size {
            let fault = format!(
                "there is no rank {rank}: the world size is {world_size}, and ranks count from 0"
            );
            return Err(Error::InvalidArgument(fault));
        }
        Ok(Shard {
            rank: rank * member.count + member.rank,
            world_size: world_size * member.count,
            is_equal: self.equal_shards.unwrap_or(self.shard.is_some()),
        })
    }

    fn plan_buffer(&self) -> Result<BufferPlan> {
        let mut buffer = self.buffer.clone().variables(self.channels_with_region()?);
        if let Some(cache_device) = self.cache.as_ref().map(Cache::device) {
            if let Some(device) = buffer.device.as_ref().filter(|&device| device != cache_device) {
                let fault =
                    format!("the frames are to be on {device}, but the cache is on {cache_device}");
                return Err(Error::InvalidArgument(fault));
            }
            buffer = buffer.device(cache_device.clone());
        }
        let mut buffer_plan = buffer.plan()?;
        buffer_plan.cache = self.cache.clone();
        if self.shuffle == Some(Shuffle::Blocks) {
            buffer_plan = buffer_plan.with_loader_within(MAX_STAGING_ALLOWANCE);
        }
        Ok(buffer_plan)
    }

    /// The requested channels, each with the part of the common region that applies to it.
    fn channels_with_region(&self) -> Result<Vec<Channel>> {
        let channels = self.buffer.requested_channels()?;
        let variables = channels.iter().map(|channel| self.series.variable(channel.variable()));
        let variables: Vec<_> = variables.collect::<Result<_>>()?;
        let is_known =
            |name: &str| variables.iter().any(|variable| variable.dimensions().contains(&name));
        // An unknown dimension is applied to every channel, so that the first channel refuses it.
        let with_region = |(channel, variable): (Channel, &VariableInfo)| {
            channel.within(&self.region, |name| {
                variable.dimensions().contains(&name) || !is_known(name)
            })
        };
        Ok(channels.into_iter().zip(&variables).map(with_region).collect())
    }

    /// The selected steps that lie in the range of times, in the order of the selection.
    pub(super) fn chosen_steps(&self, channels: &[Arc<ResolvedChannel>]) -> Result<Vec<usize>> {
        let steps = &lead_channel(channels).steps;
        let selected_count;
        let selected: Box<dyn Iterator<Item = usize>> = match &self.step_selection {
            StepSelection::List(list) => {
                selected_count = list.len();
                Box::new(list.iter().copied())
            }
            StepSelection::Span(span) => {
                let slice = span.resolve(steps.len(), "steps")?;
                selected_count = slice.count;
                Box::new(slice.bounds().step_by(slice.stride))
            }
        };
        let check_files_can_hold = |count: usize| {
            // A list may repeat steps, and so be longer than the series.
            let distinct_count = count.min(steps.len());
            let mut stepped = channels.iter().filter(|channel| !channel.is_static);
            stepped.try_for_each(|channel| channel.check_plausible_size(distinct_count))
        };

        let time_range = self.times.filter(|_| !steps.is_empty());
        if time_range.is_none() {
            // Refuse an implausible number of steps before listing them takes memory.
            check_files_can_hold(selected_count)?;
        } else if steps.calendar().is_none() {
            return Err(steps_have_no_times(steps));
        }
        if selected_count > MAX_STEPS {
            let fault = format!("more than {MAX_STEPS} steps are chosen; take them in parts");
            return Err(Error::unsupported(steps.path(0).unwrap_or("".as_ref()), fault));
        }

        let is_in_time_range = |step| {
            time_range
                .is_none_or(|range| steps.time(step).is_some_and(|time| range.contains(&time)))
        };
        let mut chosen = Vec::new();
        for step in selected {
            if step >= steps.len() {
                return Err(no_such_step(step, steps));
            }
            if is_in_time_range(step) {
                chosen.push(step);
            }
        }
        if chosen.is_empty() && selected_count > 0 {
            log::warn!("none of the {selected_count} chosen steps lies in the range of times");
        }
        check_files_can_hold(chosen.len())?;
        Ok(chosen)
    }
}
