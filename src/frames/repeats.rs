//! Estimates how often an epoch decodes each chunk, and says what would help.

use super::fit::Demand;
use super::order::{Order, Shuffle};
use super::plan::{Family, LanePlan, Plan};

/// Up to this factor it is only worth a line in the log, and no warning.
const TOLERABLE: f64 = 1.5;

pub(super) struct Repeats {
    /// Of the lane that fares worst.
    pub factor: f64,
    worst: usize,
    /// Of frames decoded in an epoch, counting a layer as whole each time.
    pub bytes: u128,
}

impl Repeats {
    pub fn estimate(demand: &Demand<'_>, plan: &Plan, order: &Order) -> Self {
        let (mut repeats, epoch) = (Self { factor: 1.0, worst: 0, bytes: 0 }, order.epoch(0));
        for (at, (family, lane)) in demand.families.iter().zip(&plan.lanes).enumerate() {
            let (decoded, distinct) = decoded_steps(family, lane, &loads(demand, lane, &epoch));
            repeats.bytes += decoded as u128 * lane.ring.step_bytes as u128;
            let factor = decoded as f64 / distinct.max(1) as f64;
            if factor > repeats.factor {
                (repeats.factor, repeats.worst) = (factor, at);
            }
        }
        repeats
    }

    /// Logs the factor and the mend, if any chunk is decoded again.
    pub fn tell(&self, demand: &Demand<'_>, plan: &Plan) {
        if self.factor <= 1.0 {
            return;
        }
        let (family, lane) = (&demand.families[self.worst], &plan.lanes[self.worst]);
        let names: Vec<&str> =
            family.tracks.iter().map(|&at| &*demand.prepared.tracks[at].name).collect();
        let depth = family.grain.layers.longest();
        // Staging may take a quarter of the budget.
        let budget_for = |steps: usize| {
            let step_bytes: usize = plan.lanes.iter().map(|lane| lane.ring.step_bytes).sum();
            let bytes = step_bytes.saturating_mul(steps).saturating_add(demand.reserved);
            format!(
                "raise the memory budget to {} MiB, or select less",
                (bytes / 3).saturating_mul(4).div_ceil(1 << 20) + 1
            )
        };
        let reach = (demand.windows.sliding.len - 1) * demand.windows.sliding.spacing;
        let (cause, mend) = match demand.shuffle {
            Some((Shuffle::Exact, _)) => {
                ("an exact shuffle comes back to them".into(), "shuffle block-wise".into())
            }
            None if !demand.windows.ascend => (
                "the list of steps comes back to them".into(),
                "sort it, or raise the memory budget".into(),
            ),
            _ if lane.ring.slot_steps < depth => (
                format!(
                    "they are {depth} steps deep, and the budget allows blocks of {}",
                    lane.ring.slot_steps
                ),
                budget_for(depth * if reach == 0 { 2 } else { 2 * (reach.div_ceil(depth) + 1) }),
            ),
            Some(_) => (
                "windows reach out of the blocks that are mixed".into(),
                "raise the memory budget, or use shorter windows".into(),
            ),
            None => (
                format!("the ring cannot hold the {} steps that a window spans", reach + 1),
                budget_for(reach + 1 + 3 * lane.ring.slot_steps),
            ),
        };
        let level = if self.factor > TOLERABLE { log::Level::Warn } else { log::Level::Info };
        let (names, factor) = (names.join(", "), self.factor);
        let (cause, mend): (String, String) = (cause, mend);
        log::log!(
            level,
            "the chunks of {names} are decoded about {factor:.1} times in each pass, because {cause}; {mend}"
        );
    }
}

/// How often each block is loaded. One is taken to stay until as many others as there are slots
/// have come in since it was last used.
fn loads(demand: &Demand<'_>, lane: &LanePlan, epoch: &[u32]) -> Vec<usize> {
    let stays =
        lane.ring.slots >= lane.blocks.len() || (demand.is_in_order() && lane.holds_a_span());
    let (mut loads, mut last_used, mut clock) =
        (vec![0; lane.blocks.len()], vec![0; lane.blocks.len()], 0);
    for rank in epoch.iter().flat_map(|&window| demand.windows.ranks(window as usize)) {
        let block = lane.blocks.of(rank);
        if loads[block] == 0 || (!stays && clock - last_used[block] >= lane.ring.slots) {
            loads[block] += 1;
            clock += 1;
        }
        last_used[block] = clock;
    }
    loads
}

/// The steps in the layers that those loads decode: each time, and once.
fn decoded_steps(family: &Family, lane: &LanePlan, loads: &[usize]) -> (usize, usize) {
    let layers = &family.grain.layers;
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
