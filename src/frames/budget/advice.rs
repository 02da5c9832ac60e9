//! Logs what the caller cannot tell from the options, with what would mend it.

use log::Level;

use crate::frames::budget::amplification::ReadAmplification;
use crate::frames::budget::fit::PlanRequest;
use crate::frames::budget::plan::Plan;
use crate::frames::order::epoch::{Order, Shuffle};
use crate::util::escape::escape_controls;

/// Up to this factor, decoding chunks again is only worth a line in the log, and no warning.
const TOLERABLE: f64 = 1.5;
/// No budget above this is advised, since no GPU has it.
const MAX_ADVISED_MIB: usize = 256 << 10;

pub(crate) fn give(
    request: &PlanRequest<'_>,
    plan: &Plan,
    order: &Order,
    repeats: &ReadAmplification,
) {
    tell_of_repeats(request, plan, repeats);
    tell_of_mixing(request, order);
    tell_of_shards(order);
    tell_of_the_cache(request, plan);
}

fn tell_of_the_cache(request: &PlanRequest<'_>, plan: &Plan) {
    let stays_in_the_ring = plan.lanes.iter().all(|lane| lane.ring.slots >= lane.enough);
    let goes_round = request.looping && request.is_in_order() && !stays_in_the_ring;
    if let Some(cache) =
        request.prepared.cache.as_ref().filter(|_| goes_round && !request.fits_the_cache())
    {
        log::warn!(
            "the loop has {} bytes, and the cache {}, so each block is evicted before it comes round; \
             make the cache larger, or select less",
            request.epoch_bytes(),
            cache.capacity()
        );
    }
}

fn tell_of_repeats(request: &PlanRequest<'_>, plan: &Plan, repeats: &ReadAmplification) {
    let factor = repeats.factor;
    let level = if factor > TOLERABLE { Level::Warn } else { Level::Info };
    if factor <= 1.0 || !log::log_enabled!(level) {
        return;
    }
    let (group, lane) = (&request.groups[repeats.worst_lane], &plan.lanes[repeats.worst_lane]);
    let names: Vec<&str> =
        group.channels.iter().map(|&at| &*request.prepared.channels[at].name).collect();
    let (depth, steps) = (group.grain.layers.longest(), lane.ring.slot_steps);
    let span = (request.windows.sliding.len - 1) * request.windows.sliding.spacing + 1;
    let (cause, mend): (String, _) = match request.shuffle {
        Some((Shuffle::Exact, _)) => {
            ("an exact shuffle comes back to them".into(), "shuffle block-wise")
        }
        None if !request.windows.ascend => {
            ("the list of steps comes back to them".into(), "sort the list")
        }
        _ if steps < depth => (
            format!("they are {depth} steps deep, and the budget allows blocks of {steps}"),
            "select less",
        ),
        Some(_) => ("windows reach out of the blocks that are mixed".into(), "use shorter windows"),
        None => {
            (format!("the ring cannot hold the {span} steps that a window spans"), "select less")
        }
    };
    // Windows reach out of a shuffle's blocks under any budget that does not hold the whole series.
    let reaches_out = request.is_block_wise() && span > 1;
    let goal = if reaches_out && factor > TOLERABLE { TOLERABLE } else { 1.0 };
    let raise = raise_budget(request, |order, repeats| repeats.factor <= goal && mixes_runs(order));
    log::log!(
        level,
        "the chunks of {} are decoded about {factor:.1} times in each pass, because {cause}; {raise}{mend}",
        escape_controls(&names.join(", "))
    );
}

fn tell_of_mixing(request: &PlanRequest<'_>, order: &Order) {
    let Some(mixing) = &order.mixing else { return };
    let (mixed, len) = (order.mixed(), order.len());
    let mixes = format!("the block-wise shuffle mixes about {mixed} of {len} steps at a time");
    if mixes_runs(order) {
        log::info!("{mixes}, in {} runs of {}", mixing.per_group, order.per_run(mixing));
    } else {
        let raise = raise_budget(request, |order, repeats| {
            mixes_runs(order) && repeats.factor <= TOLERABLE
        });
        log::warn!("{mixes}, which are all neighbours; {raise}select less");
    }
}

/// False for a block-wise shuffle that has room for one run only.
fn mixes_runs(order: &Order) -> bool {
    order.mixing.as_ref().is_none_or(|mixing| mixing.per_group > 1 || mixing.runs.len() <= 1)
}

fn tell_of_shards(order: &Order) {
    let (windows, world_size) = (order.windows, order.shard.world_size);
    if order.shard.is_equal && windows % world_size > 0 {
        // A shuffle leaves out other windows in each epoch.
        let is_lost = order.seed.is_none() || order.len() == 0;
        log::log!(
            if is_lost { Level::Warn } else { Level::Info },
            "{world_size} shards of equal length leave out {} of {windows} windows",
            windows % world_size
        );
    }
}

/// The start of a mend, with a budget whose own plan `is_good`; or nothing, if there is none.
fn raise_budget(
    request: &PlanRequest<'_>,
    is_good: impl Fn(&Order, &ReadAmplification) -> bool,
) -> String {
    let serves = |mib: usize| {
        let fitted =
            PlanRequest { prepared: &request.prepared.with_budget(mib << 20), ..*request }.fit();
        fitted.is_ok_and(|(_, order, repeats)| is_good(&order, &repeats))
    };
    let (mut low, mut high) = (request.prepared.budget >> 20, MAX_ADVISED_MIB);
    if low >= high || !serves(high) {
        return String::new();
    }
    while high - low > (high / 16).max(1) {
        let middle = (low * high).isqrt().max(low + 1);
        *(if serves(middle) { &mut high } else { &mut low }) = middle;
    }
    format!("raise the memory budget to {high} MiB, or ")
}
