//! For one size of block: the least ring that each group of channels needs.

use std::collections::HashSet;
use std::sync::Arc;

use crate::buffer::Ring;
use crate::dataset::ResolvedChannel;
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::epoch::BlockShuffle;
use crate::frames::order::partition::Partition;
use crate::frames::order::windows::Windows;

/// In one ring_plan, unless a window or a shuffle needs more. Each is an allocation, and is looked at for
/// each frame.
pub(crate) const MAX_SLOTS: usize = 512;
/// A run that is this many times as long as its windows' reach wastes little on the blocks that
/// they reach into.
const RUN_TO_REACH: usize = 4;

/// A group's blocks and slots.
pub(crate) struct RingPlan {
    pub blocks: Partition,
    pub ring: Ring,
    /// The most blocks that one window lies in.
    pub per_window: usize,
    /// The most from a window's first to its last, where the steps ascend.
    pub span: Option<usize>,
    /// With this many slots, no block ever has to leave.
    pub max_useful_slots: usize,
}

impl RingPlan {
    /// Room for two windows, so that one which the caller holds never keeps another out.
    pub fn new(
        channels: &[Arc<ResolvedChannel>],
        group: &ChannelGroup,
        windows: &Windows,
        blocks: Partition,
        copies: usize,
    ) -> Self {
        let len = windows.shape.len;
        let spans = (0..windows.len()).map(|window| blocks.spanned_by(windows, window).len());
        let span =
            if len == 1 { Some(1) } else { windows.is_ascending.then(|| spans.max().unwrap_or(1)) };
        let (per_window, max_useful_slots) = (span.unwrap_or(len).min(len), copies * blocks.len());
        let slots = max_useful_slots.min(per_window.saturating_mul(2));
        let ring = Ring::new(channels, |at| group.channels.contains(&at), slots, blocks.longest());
        Self { blocks, ring, per_window, span, max_useful_slots }
    }

    /// Whether a pass in order can keep the blocks between a window's steps for later windows.
    pub fn holds_spanned_blocks(&self) -> bool {
        self.span.is_some_and(|span| span < self.ring.slots || span == self.per_window)
    }
}

pub(crate) struct Plan {
    /// One for each group.
    pub rings: Vec<RingPlan>,
    pub block_shuffle: Option<BlockShuffle>,
}

impl Plan {
    pub fn bytes(&self) -> usize {
        self.rings.iter().fold(0, |bytes, ring_plan| bytes.saturating_add(ring_plan.ring.bytes()))
    }

    /// Makes runs for a block-wise shuffle, and slots for as many as `pool` bytes hold.
    pub fn mix(&mut self, windows: &Windows, pool: usize) {
        let lead = self
            .rings
            .iter()
            .max_by_key(|ring_plan| ring_plan.ring.slot_steps)
            .expect("one channel is stepped");
        let cut = |run_blocks: usize| {
            let mut runs = vec![Vec::new(); lead.blocks.len().div_ceil(run_blocks)];
            for window in 0..windows.len() {
                runs[lead.blocks.part_of(windows.used_index(window, 0)) / run_blocks]
                    .push(window as u32);
            }
            runs.retain(|run| !run.is_empty());
            let touched: Vec<usize> = self
                .rings
                .iter()
                .map(|ring_plan| most_touched(&ring_plan.blocks, windows, &runs))
                .collect();
            let rings = self.rings.iter().zip(&touched);
            let bytes = rings.fold(0usize, |sum, (ring_plan, &count)| {
                sum.saturating_add(ring_plan.ring.slot_bytes.saturating_mul(count))
            });
            (runs, touched, pool / bytes.max(1))
        };
        // The longest runs of which the pool holds two; else one; else the shortest.
        let longest = (RUN_TO_REACH * lead.span.map_or(0, |span| span - 1)).max(1);
        let mut best = cut(longest);
        for run_blocks in (1..=longest.ilog2()).map(|halved| longest >> halved) {
            if best.2 > 1 {
                break;
            }
            let shorter = cut(run_blocks);
            if best.2 == 0 || shorter.2 > 1 {
                best = shorter;
            }
        }
        let (runs, touched, runs_per_pool) = best;
        let runs_per_pool = runs_per_pool.clamp(1, runs.len().max(1));
        for (ring_plan, touched) in self.rings.iter_mut().zip(touched) {
            ring_plan.ring.slots =
                ring_plan.max_useful_slots.min(runs_per_pool * touched + ring_plan.per_window);
        }
        self.block_shuffle = Some(BlockShuffle { runs_per_pool, runs: runs.into() });
    }

    /// Adds slots for the same number of steps to each ring_plan, as far as `room` bytes go.
    pub fn deepen(&mut self, room: usize) {
        let slots = |ring_plan: &RingPlan, steps: usize| {
            let most = ring_plan
                .max_useful_slots
                .min(MAX_SLOTS.max(ring_plan.span.unwrap_or(0) + 2 * ring_plan.per_window));
            (ring_plan.ring.slots + steps / ring_plan.ring.slot_steps.max(1))
                .min(most)
                .max(ring_plan.ring.slots)
        };
        let fits = |steps| {
            let bytes = self.rings.iter().map(|ring_plan| {
                ring_plan.ring.slot_bytes as u128 * slots(ring_plan, steps) as u128
            });
            bytes.sum::<u128>() <= room as u128
        };
        let steps = (0..40)
            .rev()
            .fold(0, |steps, bit| if fits(steps | 1 << bit) { steps | 1 << bit } else { steps });
        self.rings.iter_mut().for_each(|ring_plan| ring_plan.ring.slots = slots(ring_plan, steps));
    }
}

/// The most blocks that the windows of one run lie in.
fn most_touched(blocks: &Partition, windows: &Windows, runs: &[Vec<u32>]) -> usize {
    let touched = |run: &Vec<u32>| {
        let own = run.iter().flat_map(|&window| blocks.touched_by(windows, window as usize));
        own.collect::<HashSet<_>>().len()
    };
    runs.iter().map(touched).max().unwrap_or(0)
}
