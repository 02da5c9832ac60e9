//! Turns resolved options into running [`Frames`]: fits the budget, allocates, and starts prefetching.

use std::sync::Arc;

use super::batch::plan::BatchPlan;
use super::batch::samples::Samples;
use super::budget::advice::log_advice;
use super::budget::fit::{FittedPlan, fit};
use super::budget::plan::RingPlan;
use super::budget::request::PlanRequest;
use super::builder::FramesBuilder;
use super::crop::patches::{ChannelUse, PatchPlanner};
use super::iterator::Frames;
use super::order::blocks::ChannelGroup;
use super::order::choice::ChosenShuffle;
use super::order::resume::OrderOptions;
use super::order::shuffle_budget::MAX_STAGING_ALLOWANCE;
use super::prefetch::prefetcher::Prefetcher;
use super::prefetch::ring::PrefetchRing;
use super::prefetch::schedule::Schedule;
use super::resolve::ResolvedOptions;
use super::sample::plan::{PartContent, SamplePlan};
use crate::buffer::{BufferPlan, Ring};
use crate::{Error, Result};

/// All that is decided before the budget is divided.
pub(super) struct StartPlan {
    pub resolved: ResolvedOptions,
    pub order: OrderOptions,
    shuffle: Option<ChosenShuffle>,
    looping: bool,
    batch_buffer_bytes: usize,
    patch_planner: Option<PatchPlanner>,
}

impl StartPlan {
    pub fn request(&self) -> PlanRequest<'_> {
        PlanRequest {
            buffer_plan: &self.resolved.buffer_plan,
            order: &self.order,
            groups: &self.resolved.groups,
            groups_by_codecs: &self.resolved.groups_by_codecs,
            shuffle: self.shuffle,
            looping: self.looping,
            batch_buffer_bytes: self.batch_buffer_bytes,
        }
    }
}

/// All that is decided before anything is allocated.
pub(super) struct FramesPlan {
    pub buffer_plan: BufferPlan,
    pub buffer_rings: Vec<Ring>,
    pub prefetch_rings: Vec<PrefetchRing>,
    pub ring_of_channel: Arc<[usize]>,
    pub schedule: Schedule,
    patch_planner: Option<PatchPlanner>,
    pub order: OrderOptions,
    pub decodes_per_chunk: f64,
}

impl FramesBuilder {
    pub(super) fn plan_batches(
        &self,
        resolved: &ResolvedOptions,
        samples: SamplePlan,
        size: usize,
    ) -> Result<BatchPlan> {
        let epoch_len = resolved.shard.range(resolved.sources.lead().len()).len();
        BatchPlan::new(samples, size, epoch_len, self.drop_last, self.reserves_batches)
    }

    pub(super) fn plan_start(
        &self,
        mut resolved: ResolvedOptions,
        batch_plan: Option<&BatchPlan>,
    ) -> StartPlan {
        let patch_planner = batch_plan.and_then(|plan| patch_planner(&plan.samples, &resolved));
        let order = OrderOptions {
            channels: resolved.buffer_plan.channels.clone(),
            sources: resolved.sources.clone(),
            shuffle: self.shuffle,
            seed: self.seed,
            repeats: self.crops_per_frame,
            shard: resolved.shard,
            stated_budget: resolved.buffer_plan.stated_budget,
            batch_size: batch_plan.map_or(0, |plan| plan.size),
            sample_bytes: batch_plan.map_or(0, |plan| plan.samples.sample_bytes()),
            // A block of patches has only the crops of one epoch.
            reuses_between_epochs: self.reuses_between_epochs && patch_planner.is_none(),
        };
        let shuffle_inputs = order.shuffle_inputs(&resolved.groups_by_codecs);
        let shuffle = self.shuffle.map(|shuffle| ChosenShuffle::new(shuffle, &shuffle_inputs));
        if let Some(ChosenShuffle::Blocks { .. }) = shuffle {
            resolved.buffer_plan = resolved.buffer_plan.with_loader_within(MAX_STAGING_ALLOWANCE);
        }
        let batch_buffer_bytes = batch_plan.map_or(0, BatchPlan::device_bytes);
        StartPlan {
            resolved,
            order,
            shuffle,
            looping: self.looping,
            batch_buffer_bytes,
            patch_planner,
        }
    }

    pub(super) fn start_samples(
        &self,
        resolved: ResolvedOptions,
        samples: SamplePlan,
        size: usize,
    ) -> Result<Samples> {
        let batch_plan = self.plan_batches(&resolved, samples, size)?;
        Samples::new(self.start(resolved, Some(&batch_plan))?, batch_plan)
    }

    pub(super) fn start(
        &self,
        resolved: ResolvedOptions,
        batch_plan: Option<&BatchPlan>,
    ) -> Result<Frames> {
        if self.follows {
            let fault =
                "only frames can follow a series; batches and statistics need all its steps";
            return Err(Error::InvalidArgument(fault.into()));
        }
        let mut frames = self.allocate(self.plan_frames(resolved, batch_plan)?)?;
        frames.reschedule()?;
        Ok(frames)
    }

    pub(super) fn plan_frames(
        &self,
        resolved: ResolvedOptions,
        batch_plan: Option<&BatchPlan>,
    ) -> Result<FramesPlan> {
        let mut start = self.plan_start(resolved, batch_plan);
        let fitted = fit(&start.request()).or_else(|_| {
            // Give up the staging that only adds speed, to leave more of the budget for slots.
            start.resolved.buffer_plan = start.resolved.buffer_plan.minimal();
            fit(&start.request())
        })?;
        log_advice(&start.request(), &fitted);

        let FittedPlan { plan, order, amplification, .. } = fitted;
        let rings = prefetch_rings(&start.request(), &plan.rings);
        let ResolvedOptions { buffer_plan, sources, groups, .. } = start.resolved;
        Ok(FramesPlan {
            ring_of_channel: ring_of_channel(buffer_plan.channels.len(), &groups),
            buffer_plan,
            buffer_rings: plan.rings.into_iter().map(|ring_plan| ring_plan.ring).collect(),
            prefetch_rings: rings,
            schedule: Schedule::new(sources, order, self.looping, self.reverse),
            patch_planner: start.patch_planner,
            order: start.order,
            decodes_per_chunk: amplification.factor,
        })
    }

    /// Frames with their own threads and memory. They load nothing until they are rescheduled.
    pub(super) fn allocate(&self, plan: FramesPlan) -> Result<Frames> {
        let prefetcher = Prefetcher::new(
            plan.buffer_plan.start(plan.buffer_rings)?,
            plan.prefetch_rings,
            plan.ring_of_channel,
            plan.schedule,
            plan.patch_planner,
            self.on_bad_file,
        );
        Ok(Frames::new(prefetcher, self.clone(), plan.order, plan.decodes_per_chunk))
    }
}

fn patch_planner(samples: &SamplePlan, resolved: &ResolvedOptions) -> Option<PatchPlanner> {
    // A cache serves later epochs only with whole frames.
    if resolved.buffer_plan.cache.is_some() || !samples.stacks.iter().any(|stack| stack.is_cropped)
    {
        return None;
    }
    let channels = &resolved.buffer_plan.channels;
    let mut uses: Vec<Vec<ChannelUse>> = channels.iter().map(|_| Vec::new()).collect();
    for (stack, stack_plan) in samples.stacks.iter().enumerate() {
        for part in &stack_plan.parts {
            if let PartContent::Variable(variable) = &part.content {
                let grid_axes =
                    variable.grid_axes.iter().copied().collect::<Option<_>>().unwrap_or_default();
                uses[variable.channel].push(ChannelUse {
                    stack,
                    frames: variable.frames.clone(),
                    grid_axes,
                });
            }
        }
    }
    PatchPlanner::new(&samples.crops, channels, uses, &resolved.sources)
}

fn prefetch_rings(request: &PlanRequest<'_>, plans: &[RingPlan]) -> Vec<PrefetchRing> {
    let is_in_order = request.is_in_order();
    let mut rings = Vec::new();
    let mut first_slot = 0;
    for (group, plan) in request.groups.iter().zip(plans) {
        let ring = PrefetchRing::new(
            group,
            plan,
            first_slot,
            is_in_order,
            request.order.reuses_between_epochs,
        );
        first_slot += ring.slot_count();
        rings.push(ring);
    }
    rings
}

/// Each group has one ring. A static channel is in no group, and gets the first ring.
fn ring_of_channel(channel_count: usize, groups: &[ChannelGroup]) -> Arc<[usize]> {
    let group_of = |channel| groups.iter().position(|group| group.channels.contains(&channel));
    (0..channel_count).map(|channel| group_of(channel).unwrap_or(0)).collect()
}
