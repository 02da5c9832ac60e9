//! Works out how often an epoch decodes each chunk.

use std::collections::BTreeSet;

use crate::frames::budget::fit::PlanRequest;
use crate::frames::budget::plan::{ChannelGroup, Plan, RingPlan};
use crate::frames::order::epoch::Order;

pub(crate) struct ReadAmplification {
    /// Of the lane that fares worst.
    pub factor: f64,
    pub worst_lane: usize,
    /// Of frames decoded in an epoch, counting a layer as whole each time.
    pub bytes: u128,
}

impl ReadAmplification {
    pub fn estimate(request: &PlanRequest<'_>, plan: &Plan, order: &Order) -> Self {
        let mut repeats = Self { factor: 1.0, worst_lane: 0, bytes: 0 };
        for (at, (group, lane)) in request.groups.iter().zip(&plan.lanes).enumerate() {
            let (decoded, distinct) = decoded_steps(group, lane, &loads(request, lane, order));
            repeats.bytes += decoded as u128 * lane.ring.step_bytes as u128;
            let factor = decoded as f64 / distinct.max(1) as f64;
            if factor > repeats.factor {
                (repeats.factor, repeats.worst_lane) = (factor, at);
            }
        }
        repeats
    }
}

/// How often each block is loaded. A lane keeps a block if fewer others than it has slots come
/// before its next use, which is what evicting the least recently used one comes to.
fn loads(request: &PlanRequest<'_>, lane: &RingPlan, order: &Order) -> Vec<usize> {
    let count = lane.blocks.len();
    if lane.ring.slots >= count || (request.is_in_order() && lane.holds_a_span()) {
        return vec![1; count];
    }
    let (mut loads, mut last_use) = (vec![0; count], vec![usize::MAX; count]);
    // When each resident block was last used.
    let mut resident = BTreeSet::new();
    let epoch = order.epoch(0).into_iter();
    let uses = epoch.flat_map(|window| lane.blocks.touched_by(request.windows, window as usize));
    for (now, block) in uses.enumerate() {
        if !resident.remove(&last_use[block]) {
            loads[block] += 1;
        }
        last_use[block] = now;
        resident.insert(now);
        if resident.len() > lane.ring.slots {
            resident.pop_first();
        }
    }
    loads
}

/// The steps in the layers that those loads decode: each time, and once.
fn decoded_steps(group: &ChannelGroup, lane: &RingPlan, loads: &[usize]) -> (usize, usize) {
    let layers = &group.grain.layers;
    let (mut decoded, mut distinct, mut last) = (0, 0, None);
    for (ranks, &loads) in lane.blocks.ranges().zip(loads).filter(|(_, loads)| **loads > 0) {
        for layer in layers.covering(ranks) {
            let steps = layers.range(layer).len();
            decoded += loads * steps;
            distinct += if last.replace(layer) == Some(layer) { 0 } else { steps };
        }
    }
    (decoded, distinct)
}
