//! Checks the builder's options against the series, and works out the channels, windows and shard.

use std::sync::Arc;

use super::budget::interleaving::groups_for_reading;
use super::builder::{FramesBuilder, ShardOption};
use super::gap_warning::warn_of_uneven_windows;
use super::order::blocks::{ChannelGroup, group_channels};
use super::order::shard::Shard;
use super::order::sources::Sources;
use super::order::windows::{MAX_STEPS, WindowShape, Windows};
use super::periods::ChosenSteps;
use super::sample::plan::SamplePlan;
use super::sample::resolve::ResolvedStacks;
use super::stack::Stack;
use crate::buffer::{BufferPlan, lead_channel};
use crate::dataset::ResolvedChannel;
use crate::error::check_count;
use crate::{Cache, Channel, Error, GpuBufferBuilder, Result};

/// What follows from the options and the series, before any memory is divided or allocated.
pub(super) struct ResolvedOptions {
    pub buffer_plan: BufferPlan,
    pub sources: Sources,
    pub groups: Vec<ChannelGroup>,
    /// The same groups, with only compressed chunks as time chunks.
    pub groups_by_codecs: Vec<ChannelGroup>,
    pub shard: Shard,
}

impl FramesBuilder {
    /// As [`Self::resolve`], for frames that are not batched.
    pub(super) fn resolve_frames(&self) -> Result<ResolvedOptions> {
        if self.has_sample_options() {
            let fault = "only batches have crops, drawn dimensions and an ensemble";
            return Err(Error::InvalidArgument(fault.into()));
        }
        self.resolve()
    }

    /// For channels that all have the same steps, and windows that slide over those.
    pub(super) fn resolve(&self) -> Result<ResolvedOptions> {
        self.check_window_shape()?;
        let shard = self.resolve_shard()?;
        let buffer_plan =
            self.buffer_on_cache_device()?.variables(self.channels_with_region()?).plan()?;
        let channels = &buffer_plan.channels;
        let chosen = self.chosen_steps(channels)?;
        let steps = &lead_channel(channels).steps;
        let windows = Windows::new(steps, &chosen.steps, &chosen.cuts, self.window_shape)?;
        warn_of_uneven_windows(steps, &chosen.steps, &windows);
        let sources = Sources::single(channels, windows);
        Ok(self.with_groups(buffer_plan, sources, shard))
    }

    pub(super) fn resolve_stacks(
        &self,
        stacks: &[(String, Stack)],
    ) -> Result<(ResolvedOptions, SamplePlan)> {
        self.check_window_shape()?;
        check_count("crops of a frame", self.crops_per_frame, MAX_STEPS)?;
        if self.crops_per_frame > 1 && self.crop.is_empty() {
            return Err(Error::InvalidArgument(
                "there are several crops of each frame, but no crop is given".into(),
            ));
        }
        let shard = self.resolve_shard()?;
        let ResolvedStacks { channels, sources, plan } = ResolvedStacks::new(self, stacks)?;
        let buffer_plan = self.buffer_on_cache_device()?.plan_for(channels)?;
        Ok((self.with_groups(buffer_plan, sources, shard), plan))
    }

    pub(super) fn chosen_steps(&self, channels: &[Arc<ResolvedChannel>]) -> Result<ChosenSteps> {
        let stepped: Vec<_> =
            channels.iter().filter(|channel| !channel.is_static).map(Arc::as_ref).collect();
        ChosenSteps::new(&self.step_selection, &self.periods, &stepped)
    }

    pub(super) fn with_groups(
        &self,
        mut buffer_plan: BufferPlan,
        sources: Sources,
        shard: Shard,
    ) -> ResolvedOptions {
        buffer_plan.cache = self.cache.clone();
        let groups_by_codecs = group_channels(&buffer_plan.channels, &sources);
        let groups = groups_for_reading(&groups_by_codecs, &buffer_plan.channels);
        ResolvedOptions { buffer_plan, sources, groups, groups_by_codecs, shard }
    }

    pub(super) fn check_window_shape(&self) -> Result<()> {
        let WindowShape { len, spacing, hop, .. } = self.window_shape;
        check_count("frames in a window", len, MAX_STEPS)?;
        check_count("steps in a spacing", spacing, MAX_STEPS)?;
        check_count("steps in a hop", hop, usize::MAX)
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

    fn buffer_on_cache_device(&self) -> Result<GpuBufferBuilder> {
        let buffer = self.buffer.clone();
        let Some(cache_device) = self.cache.as_ref().map(Cache::device) else { return Ok(buffer) };
        if let Some(device) = buffer.device.as_ref().filter(|&device| device != cache_device) {
            let fault =
                format!("the frames are to be on {device}, but the cache is on {cache_device}");
            return Err(Error::InvalidArgument(fault));
        }
        Ok(buffer.device(cache_device.clone()))
    }

    /// The requested channels, each with the part of the common region that applies to it.
    fn channels_with_region(&self) -> Result<Vec<Channel>> {
        let channels = self.buffer.requested_channels()?;
        let variables = channels.iter().map(|channel| self.series.variable(channel.variable()));
        let variables: Vec<_> = variables.collect::<Result<_>>()?;
        // An unknown dimension is applied to every channel, so that the first channel refuses it.
        let is_unknown =
            |name: &str| variables.iter().all(|variable| !variable.dimensions().contains(&name));
        channels.into_iter().map(|channel| self.with_region(channel, is_unknown)).collect()
    }
}
