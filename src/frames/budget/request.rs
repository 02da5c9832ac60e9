//! The inputs from which blocks and rings are sized.

use crate::buffer::{BufferPlan, step_bytes};
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::choice::ChosenShuffle;
use crate::frames::order::resume::OrderOptions;
use crate::frames::order::windows::Windows;

#[derive(Clone, Copy)]
pub(crate) struct PlanRequest<'a> {
    pub buffer_plan: &'a BufferPlan,
    pub order: &'a OrderOptions,
    pub groups: &'a [ChannelGroup],
    /// The same groups, with only compressed chunks as time chunks.
    pub groups_by_codecs: &'a [ChannelGroup],
    pub shuffle: Option<ChosenShuffle>,
    pub looping: bool,
    /// What the buffers of batches take of the budget.
    pub batch_buffer_bytes: usize,
}

impl PlanRequest<'_> {
    /// The windows of the first source.
    pub fn windows(&self) -> &Windows {
        self.order.sources.lead()
    }

    /// Whether the windows follow the order of the series, forwards or backwards.
    pub fn is_in_order(&self) -> bool {
        self.shuffle.is_none() && self.order.sources.are_ascending()
    }

    pub fn is_block_shuffle(&self) -> bool {
        matches!(self.shuffle, Some(ChosenShuffle::Blocks { .. }))
    }

    /// Whether a group's time chunks are stretches of interleaved steps, rather than compressed chunks.
    pub fn is_interleaved(&self, group: usize) -> bool {
        self.groups[group].boundaries != self.groups_by_codecs[group].boundaries
    }

    /// The bytes of one frame of every stepped channel.
    pub fn step_bytes(&self) -> usize {
        step_bytes(&self.buffer_plan.channels)
    }

    /// About the bytes of all frames that this shard uses in an epoch.
    pub fn epoch_bytes(&self) -> usize {
        let steps = self.windows().used_steps.len().div_ceil(self.order.shard.world_size);
        steps.saturating_mul(self.step_bytes())
    }

    /// Whether there is a cache, and it can hold a whole epoch.
    pub fn epoch_fits_cache(&self) -> bool {
        self.buffer_plan.cache.as_ref().is_some_and(|cache| self.epoch_bytes() <= cache.capacity())
    }

    /// How many copies of a block may be resident at once. Without reuse, the epoch that is ending
    /// and the one that is being prefetched each have a copy.
    pub fn copies_per_block(&self) -> usize {
        if self.order.reuses_between_epochs { 1 } else { 2 }
    }
}
