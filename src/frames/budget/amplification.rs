//! Estimates read amplification: how often an epoch reads and decompresses each chunk.

use std::collections::BTreeSet;

use super::plan::{Plan, RingPlan};
use super::request::PlanRequest;
use crate::frames::order::epoch::EpochOrder;
use crate::frames::order::partition::Partition;
use crate::frames::order::windows::Windows;

pub(crate) struct ReadAmplification {
    /// How often each chunk is decompressed on average, in the ring where that is most often.
    pub factor: f64,
    pub worst_ring: usize,
    /// The bytes of frames that an epoch decompresses. A time chunk counts as whole each time.
    pub decompressed_bytes: u128,
}

impl ReadAmplification {
    pub fn estimate(request: &PlanRequest<'_>, plan: &Plan, order: &EpochOrder) -> Self {
        let mut estimate = Self { factor: 1.0, worst_ring: 0, decompressed_bytes: 0 };
        for (index, (group, ring_plan)) in request.groups.iter().zip(&plan.rings).enumerate() {
            let loads = loads_per_block(request, &group.windows, ring_plan, order);
            let steps =
                decompressed_steps(&group.boundaries.time_chunks, &ring_plan.blocks, &loads);
            estimate.decompressed_bytes += steps.total as u128 * ring_plan.ring.step_bytes as u128;
            let factor = steps.total as f64 / steps.distinct.max(1) as f64;
            if factor > estimate.factor {
                estimate.factor = factor;
                estimate.worst_ring = index;
            }
        }
        estimate
    }
}

/// How often the first epoch loads each block, if the least recently used block is always evicted.
fn loads_per_block(
    request: &PlanRequest<'_>,
    windows: &Windows,
    plan: &RingPlan,
    order: &EpochOrder,
) -> Vec<usize> {
    let block_count = plan.blocks.len();
    if plan.ring.slots >= block_count || (request.is_in_order() && plan.holds_spanned_blocks()) {
        return vec![1; block_count];
    }
    let mut loads = vec![0; block_count];
    let mut last_use = vec![usize::MAX; block_count];
    // A resident block is identified by the time of its last use.
    let mut resident = BTreeSet::new();
    let played = order.windows_of(0).into_iter();
    let uses = played.flat_map(|window| plan.blocks.touched_by(windows, window as usize));
    for (now, block) in uses.enumerate() {
        let was_resident = resident.remove(&last_use[block]);
        if !was_resident {
            loads[block] += 1;
        }
        last_use[block] = now;
        resident.insert(now);
        if resident.len() > plan.ring.slots {
            resident.pop_first();
        }
    }
    loads
}

/// The steps in the time chunks that an epoch decompresses.
struct DecompressedSteps {
    /// Counting each time that a time chunk is decompressed.
    total: usize,
    /// Counting each time chunk once.
    distinct: usize,
}

fn decompressed_steps(
    time_chunks: &Partition,
    blocks: &Partition,
    loads_per_block: &[usize],
) -> DecompressedSteps {
    let mut steps = DecompressedSteps { total: 0, distinct: 0 };
    let mut previous_time_chunk = None;
    for (block, &loads) in blocks.ranges().zip(loads_per_block).filter(|(_, loads)| **loads > 0) {
        for time_chunk in time_chunks.covering(block) {
            let len = time_chunks.range(time_chunk).len();
            steps.total += loads * len;
            if previous_time_chunk != Some(time_chunk) {
                steps.distinct += len;
            }
            previous_time_chunk = Some(time_chunk);
        }
    }
    steps
}
