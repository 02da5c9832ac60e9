//! Turns resolved options into running [`Frames`]: fits the budget, allocates, and starts prefetching.

use std::sync::Arc;

use super::batch::batches::BatchPlan;
use super::batch::layout::BatchLayout;
use super::budget::advice::log_advice;
use super::budget::fit::{FittedPlan, fit};
use super::budget::plan::RingPlan;
use super::budget::request::PlanRequest;
use super::builder::FramesBuilder;
use super::iterator::Frames;
use super::order::blocks::ChannelGroup;
use super::prefetch::prefetcher::Prefetcher;
use super::prefetch::ring::PrefetchRing;
use super::prefetch::schedule::Schedule;
use super::resolve::ResolvedOptions;
use crate::Result;

impl FramesBuilder {
    pub(super) fn plan_batches(
        &self,
        resolved: &ResolvedOptions,
        size: usize,
    ) -> Result<BatchPlan> {
        let layout = BatchLayout::new(&resolved.buffer_plan.channels)?;
        let epoch_len = resolved.shard.range(resolved.windows.len()).len();
        if self.drop_last && epoch_len < size {
            log::warn!("an epoch has {epoch_len} windows, which fill no batch of {size}");
        }
        let max_frames = size.min(epoch_len) * self.window_shape.len;
        let buffer_bytes = layout.frame_bytes.saturating_mul(max_frames);
        Ok(BatchPlan { layout, size, drop_last: self.drop_last, buffer_bytes })
    }

    pub(super) fn plan_request<'a>(
        &self,
        resolved: &'a ResolvedOptions,
        batch_plan: Option<&BatchPlan>,
    ) -> PlanRequest<'a> {
        PlanRequest {
            buffer_plan: &resolved.buffer_plan,
            windows: &resolved.windows,
            groups: &resolved.groups,
            groups_by_codecs: &resolved.groups_by_codecs,
            shuffle: self.shuffle,
            seed: self.seed,
            shard: resolved.shard,
            looping: self.looping,
            reuses_between_epochs: self.reuses_between_epochs,
            batch_size: batch_plan.map_or(0, |plan| plan.size),
            batch_buffer_bytes: batch_plan.map_or(0, BatchPlan::device_bytes),
        }
    }

    pub(super) fn start(
        &self,
        mut resolved: ResolvedOptions,
        batch_plan: Option<&BatchPlan>,
    ) -> Result<Frames> {
        let fitted = fit(&self.plan_request(&resolved, batch_plan)).or_else(|_| {
            // Give up the staging that only adds speed, to leave more of the budget for slots.
            resolved.buffer_plan = resolved.buffer_plan.minimal();
            fit(&self.plan_request(&resolved, batch_plan))
        })?;
        let request = self.plan_request(&resolved, batch_plan);
        log_advice(&request, &fitted);

        let FittedPlan { plan, order, amplification, .. } = fitted;
        let rings = prefetch_rings(&request, &plan.rings);
        let ring_of_channel =
            ring_of_channel(resolved.buffer_plan.channels.len(), &resolved.groups);
        let buffer_rings = plan.rings.into_iter().map(|ring_plan| ring_plan.ring).collect();
        let buffer = resolved.buffer_plan.start(buffer_rings)?;
        let schedule = Schedule::new(Arc::new(resolved.windows), order, self.looping, self.reverse);
        let mut prefetcher =
            Prefetcher::new(buffer, rings, ring_of_channel, schedule, self.on_bad_file);
        prefetcher.reschedule()?;
        Ok(Frames::new(prefetcher, amplification.factor))
    }
}

fn prefetch_rings(request: &PlanRequest<'_>, plans: &[RingPlan]) -> Vec<PrefetchRing> {
    let is_in_order = request.is_in_order();
    let mut rings = Vec::new();
    let mut first_slot = 0;
    for plan in plans {
        let ring = PrefetchRing::new(plan, first_slot, is_in_order, request.reuses_between_epochs);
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
