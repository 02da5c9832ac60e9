//! Logs the costs of a plan that the caller cannot tell from the options, and how to avoid them.

use log::Level;

use super::fit::{FittedPlan, fit};
use super::plan::Plan;
use super::request::PlanRequest;
use crate::frames::order::choice::ChosenShuffle;
use crate::frames::order::epoch::{EpochOrder, Shuffle};
use crate::util::escape::escape_controls;

/// Read amplification up to this factor is logged at `info`, and above it as a warning.
const TOLERABLE_AMPLIFICATION: f64 = 1.5;
/// No larger budget is advised, since no GPU has that much memory.
const MAX_ADVISED_MIB: usize = 256 << 10;

pub(crate) fn log_advice(request: &PlanRequest<'_>, fitted: &FittedPlan) {
    log_read_amplification(request, fitted);
    log_shuffle_pool(request, &fitted.order);
    log_windows_left_out(&fitted.order);
    log_cache_too_small(request, &fitted.plan);
}

fn log_read_amplification(request: &PlanRequest<'_>, fitted: &FittedPlan) {
    let factor = fitted.amplification.factor;
    let group = &request.groups[fitted.amplification.worst_ring];
    // This is the price of mixing, and no more than loading each sample by itself costs.
    let is_expected = request.order.shuffle == Some(Shuffle::Auto)
        && request.shuffle == Some(ChosenShuffle::Exact)
        && group.boundaries.time_chunks.longest() == 1;
    let level =
        if factor > TOLERABLE_AMPLIFICATION && !is_expected { Level::Warn } else { Level::Info };
    if factor <= 1.0 || !log::log_enabled!(level) {
        return;
    }
    let chunk_steps = group.boundaries.time_chunks.longest();
    let block_steps = fitted.plan.rings[fitted.amplification.worst_ring].ring.slot_steps;
    let spanned_steps = group.windows.shape.reach() + 1;
    let is_interleaved = request.is_interleaved(fitted.amplification.worst_ring);
    let (cause, hint): (String, _) = match request.shuffle {
        Some(_) if is_interleaved => {
            ("the shuffle parts steps that lie interleaved in them".into(), "select less")
        }
        Some(ChosenShuffle::Exact) => {
            ("an exact shuffle comes back to them".into(), "shuffle block-wise")
        }
        _ if fitted.lacks_room_for_pool => (
            "this process's share of the free memory cannot hold the blocks that are shuffled together".into(),
            "state a memory budget, so that the shuffle is planned for it",
        ),
        None if !group.windows.is_ascending => {
            ("the list of steps comes back to them".into(), "sort the list")
        }
        _ if block_steps < chunk_steps && is_interleaved => (
            format!(
                "{chunk_steps} steps lie interleaved in them, and the budget allows blocks of {block_steps}"
            ),
            "select less",
        ),
        _ if block_steps < chunk_steps => (
            format!(
                "they are {chunk_steps} steps deep, and the budget allows blocks of {block_steps}"
            ),
            "select less",
        ),
        Some(ChosenShuffle::Blocks { .. }) => (
            "windows reach out of the blocks that are shuffled together".into(),
            "use shorter windows",
        ),
        None => (
            format!("the ring cannot hold the {spanned_steps} steps that a window spans"),
            "select less",
        ),
    };

    // Windows reach out of a shuffle's blocks under any budget that does not hold the whole series.
    let is_unavoidable = request.is_block_shuffle() && spanned_steps > 1;
    let goal = if is_unavoidable && level == Level::Warn { TOLERABLE_AMPLIFICATION } else { 1.0 };
    let is_good = |fitted: &FittedPlan| {
        fitted.amplification.factor <= goal && !shuffles_only_neighbours(&fitted.order)
    };
    let budget_hint = match fitted.lacks_room_for_pool {
        true => String::new(),
        false => larger_budget_hint(request, is_good),
    };
    let channels = &request.buffer_plan.channels;
    let names: Vec<&str> = group.channels.iter().map(|&index| &*channels[index].name).collect();
    let names = names.join(", ");
    let names = escape_controls(&names);
    let repeated_work = match is_interleaved {
        true => format!("the pages that hold {names} are read"),
        false => format!("the chunks of {names} are decoded"),
    };
    log::log!(
        level,
        "{repeated_work} about {factor:.1} times in each pass, because {cause}; {budget_hint}{hint}"
    );
}

fn log_shuffle_pool(request: &PlanRequest<'_>, order: &EpochOrder) {
    let Some(shuffle) = &order.block_shuffle else { return };
    let summary = format!(
        "the block-wise shuffle mixes about {} of {} steps at a time",
        order.pool_len(),
        order.len()
    );
    if shuffles_only_neighbours(order) {
        let budget_hint = larger_budget_hint(request, |fitted| {
            !shuffles_only_neighbours(&fitted.order)
                && fitted.amplification.factor <= TOLERABLE_AMPLIFICATION
        });
        log::warn!("{summary}, which are all neighbours; {budget_hint}select less");
    } else {
        log::info!("{summary}, in {} runs of {}", shuffle.runs_per_pool, order.run_len(shuffle));
    }
}

/// True for a block-wise shuffle whose pool holds only one of several runs.
fn shuffles_only_neighbours(order: &EpochOrder) -> bool {
    let shuffle = order.block_shuffle.as_ref();
    shuffle.is_some_and(|shuffle| shuffle.runs_per_pool <= 1 && shuffle.runs.len() > 1)
}

fn log_windows_left_out(order: &EpochOrder) {
    let world_size = order.shard.world_size;
    let left_out = order.window_count % world_size;
    if order.shard.is_equal && left_out > 0 {
        // A shuffle leaves out different windows in each epoch.
        let are_never_played = order.seed.is_none() || order.len() == 0;
        log::log!(
            if are_never_played { Level::Warn } else { Level::Info },
            "{world_size} shards of equal length leave out {left_out} of {} windows",
            order.window_count
        );
    }
}

fn log_cache_too_small(request: &PlanRequest<'_>, plan: &Plan) {
    let Some(cache) = &request.buffer_plan.cache else { return };
    let rings_hold_everything =
        plan.rings.iter().all(|ring_plan| ring_plan.ring.slots >= ring_plan.max_useful_slots);
    let loops_in_order = request.looping && request.is_in_order();
    if loops_in_order && !rings_hold_everything && !request.epoch_fits_cache() {
        log::warn!(
            "the loop has {} bytes, and the cache {}, so each block is evicted before it comes round; \
             make the cache larger, or select less",
            request.epoch_bytes(),
            cache.capacity()
        );
    }
}

/// The start of a hint that names about the smallest budget whose plan `is_good`. Empty if there is
/// no such budget.
fn larger_budget_hint(request: &PlanRequest<'_>, is_good: impl Fn(&FittedPlan) -> bool) -> String {
    let is_enough = |mib: usize| {
        let buffer_plan = &request.buffer_plan.with_budget(mib << 20);
        fit(&PlanRequest { buffer_plan, ..*request }).is_ok_and(|fitted| is_good(&fitted))
    };
    let mut too_small = request.buffer_plan.budget >> 20;
    let mut enough = MAX_ADVISED_MIB;
    if too_small >= enough || !is_enough(enough) {
        return String::new();
    }
    // Bisect on a logarithmic scale, to within a sixteenth.
    while enough - too_small > (enough / 16).max(1) {
        let middle = (too_small * enough).isqrt().max(too_small + 1);
        if is_enough(middle) {
            enough = middle;
        } else {
            too_small = middle;
        }
    }
    format!("raise the memory budget to {enough} MiB, or ")
}
