//! How a block-wise shuffle accounts for memory.
//!
//! The shuffle's order follows from how many blocks fit the budget. The sizes here are therefore
//! fixed allowances, and not what the loader really allocates, which depends on the machine and may be
//! retuned. A test checks that the real allocations stay within these allowances.

use std::sync::Arc;

use super::blocks::ChannelGroup;
use crate::dataset::ResolvedChannel;

/// The budget that a shuffle is planned for if the caller states none.
pub(crate) const DEFAULT_BUDGET: usize = 4 << 30;
/// Staging and scratch are allowed a quarter of the budget, between 160 KiB and 1 GiB.
const STAGING_DIVISOR: usize = 4;
const MIN_STAGING_ALLOWANCE: usize = 160 << 10;
pub(crate) const MAX_STAGING_ALLOWANCE: usize = 1 << 30;
/// The number of batches that are allowed for.
const BATCH_BUFFERS: usize = 2;
/// Within a slot, each channel is taken to start at a multiple of this many bytes.
const CHANNEL_ALIGNMENT: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct ShuffleBudget {
    pub total_bytes: usize,
    /// The allowance for all but the slots: staging, scratch, static channels and batches.
    pub overhead_bytes: usize,
}

impl ShuffleBudget {
    /// `batch_bytes` is the size of the largest batch, or 0 without batches.
    pub fn new(total_bytes: usize, channels: &[Arc<ResolvedChannel>], batch_bytes: usize) -> Self {
        let staging_bytes =
            (total_bytes / STAGING_DIVISOR).clamp(MIN_STAGING_ALLOWANCE, MAX_STAGING_ALLOWANCE);
        let static_bytes = frame_bytes(channels.iter().filter(|channel| channel.is_static));
        let overhead_bytes = staging_bytes
            .saturating_add(static_bytes)
            .saturating_add(batch_bytes.saturating_mul(BATCH_BUFFERS));
        Self { total_bytes, overhead_bytes }
    }

    pub fn bytes_for_slots(&self) -> usize {
        self.total_bytes.saturating_sub(self.overhead_bytes)
    }
}

/// The bytes of one frame of every stepped channel.
pub(super) fn step_bytes(channels: &[Arc<ResolvedChannel>]) -> usize {
    frame_bytes(channels.iter().filter(|channel| !channel.is_static))
}

/// The allowance for a slot that holds `steps` frames of each channel of `group`.
pub(crate) fn slot_bytes(
    channels: &[Arc<ResolvedChannel>],
    group: &ChannelGroup,
    steps: usize,
) -> usize {
    group.channels.iter().fold(0, |end: usize, &channel| {
        let start = end.checked_next_multiple_of(CHANNEL_ALIGNMENT).unwrap_or(usize::MAX);
        start.saturating_add(channels[channel].frame_bytes().saturating_mul(steps))
    })
}

fn frame_bytes<'a>(channels: impl Iterator<Item = &'a Arc<ResolvedChannel>>) -> usize {
    channels.map(|channel| channel.frame_bytes()).fold(0, usize::saturating_add)
}
