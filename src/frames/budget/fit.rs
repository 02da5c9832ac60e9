//! Chooses the size of blocks and the number of slots that fit the memory budget.
//!
//! The constants here affect speed and memory only, and may be retuned. A block-wise shuffle, whose
//! order depends on its blocks, takes its blocks from `order/shuffle_plan.rs`.

use super::amplification::ReadAmplification;
use super::plan::{MAX_SLOTS, Plan, RingPlan};
use super::request::PlanRequest;
use crate::buffer::lead_channel;
use crate::frames::order::blocks::BlockSize;
use crate::frames::order::choice::ChosenShuffle;
use crate::frames::order::epoch::{BlockShuffle, EpochOrder};
use crate::frames::order::partition::WindowFootprint;
use crate::frames::order::shuffle_budget::DEFAULT_BUDGET;
use crate::frames::order::shuffle_plan::{BudgetShortfall, ShuffleInputs, ShufflePlan};
use crate::{Error, Result};

/// 4 MiB for each decompress thread fills its staging buffers. A larger block makes a seek slower.
const BLOCK_BYTES_PER_THREAD: usize = 4 << 20;
const MIN_BLOCK_BYTES: usize = 16 << 20;
const MAX_BLOCK_BYTES: usize = 64 << 20;
const MAX_BLOCK_STEPS: usize = 4096;
/// Where the chunks allow, blocks are made small enough for 16 to fit the budget.
const MIN_BLOCKS_IN_BUDGET: usize = 16;
/// With no budget stated, a single pass in order prefetches 16 blocks.
const SINGLE_PASS_BLOCKS: usize = 16;
/// A remote block takes some tenths of a second to arrive, so this many times as much is prefetched.
const REMOTE_PREFETCH_FACTOR: usize = 6;

pub(crate) struct FittedPlan {
    pub plan: Plan,
    pub order: EpochOrder,
    pub amplification: ReadAmplification,
    /// Whether too little memory is free for the blocks that a block-wise shuffle mixes.
    pub lacks_room_for_pool: bool,
}

/// Plans the rings and the order, or fails with [`Error::OverBudget`]. It allocates no device memory.
pub(crate) fn fit(request: &PlanRequest<'_>) -> Result<FittedPlan> {
    let is_interleaved = (0..request.groups.len()).any(|group| request.is_interleaved(group));
    let fitted = match is_interleaved && !request.is_in_order() {
        true => fit_interleaved_out_of_order(request),
        false => fit_time_chunks(request),
    };
    fitted.map_err(|shortfall| over_budget(request, shortfall))
}

fn fit_time_chunks(request: &PlanRequest<'_>) -> Result<FittedPlan, BudgetShortfall> {
    match request.shuffle {
        Some(ChosenShuffle::Blocks { default_budget }) => {
            fit_block_shuffle(request, default_budget)
        }
        _ => fit_up_to_ceiling(request, None),
    }
}

/// Keeps interleaved steps together only if all of them stay resident. Otherwise each miss would decode a
/// large block for one frame, and a few held frames would fill the ring.
fn fit_interleaved_out_of_order(request: &PlanRequest<'_>) -> Result<FittedPlan, BudgetShortfall> {
    // The frozen order of a block-wise shuffle comes from these groups too.
    let mut parted =
        fit_time_chunks(&PlanRequest { groups: request.groups_by_codecs, ..*request })?;
    parted.amplification = ReadAmplification::estimate(request, &parted.plan, &parted.order);
    Ok(match fit_any_order(request, parted.order.block_shuffle.as_ref()) {
        Ok(together) if together.plan.holds_every_block() => cheaper(parted, together),
        _ => parted,
    })
}

fn fit_block_shuffle(
    request: &PlanRequest<'_>,
    default_budget: usize,
) -> Result<FittedPlan, BudgetShortfall> {
    // Advice tries other budgets than the caller's.
    let stated_budget = request.buffer_plan.stated_budget;
    let inputs = ShuffleInputs { stated_budget, ..request.order.shuffle_inputs(request.groups) };
    let ShufflePlan { shuffle, rings } = ShufflePlan::new(&inputs, default_budget)?;
    let rings = request.groups.iter().zip(rings).map(|(group, ring)| {
        let mut ring_plan = RingPlan::new(request, group, ring.blocks, ring.footprint);
        ring_plan.ring.slots = ring.min_slots;
        ring_plan
    });
    let plan = Plan { rings: rings.collect() };
    let bytes = plan.bytes().saturating_add(overhead_bytes(request));
    // A GPU refuses an allocation that it has no memory for, where the host would kill the process later.
    let is_left_to_the_gpu = !request.buffer_plan.device.is_host() && bytes <= DEFAULT_BUDGET;
    if !is_left_to_the_gpu && request.buffer_plan.ceiling.is_some_and(|ceiling| bytes > ceiling) {
        // The order stays, because other ranks and saved positions rely on it. Any ring can play it.
        let fitted = fit_up_to_ceiling(request, Some(&shuffle))?;
        return Ok(FittedPlan { lacks_room_for_pool: true, ..fitted });
    }
    Ok(complete(request, plan, Some(shuffle)))
}

/// The plan that decompresses less, or the first if they are equal.
fn cheaper(first: FittedPlan, second: FittedPlan) -> FittedPlan {
    std::cmp::min_by_key(first, second, |fitted| fitted.amplification.decompressed_bytes)
}

/// Where the default budget cannot hold the smallest ring, that ring is added to the budget.
fn fit_up_to_ceiling(
    request: &PlanRequest<'_>,
    shuffle: Option<&BlockShuffle>,
) -> Result<FittedPlan, BudgetShortfall> {
    fit_any_order(request, shuffle).or_else(|shortfall| {
        let Some(ceiling) = request.buffer_plan.ceiling else { return Err(shortfall) };
        let budget = ceiling.min(shortfall.budget_bytes.saturating_add(shortfall.needed_bytes));
        let buffer_plan = &request.buffer_plan.raised_to(budget);
        fit_any_order(&PlanRequest { buffer_plan, ..*request }, shuffle)
    })
}

/// Chooses blocks by the budget alone. They have no effect on the order.
fn fit_any_order(
    request: &PlanRequest<'_>,
    shuffle: Option<&BlockShuffle>,
) -> Result<FittedPlan, BudgetShortfall> {
    let fits = |plan: &Plan| plan.bytes() <= bytes_for_slots(request);
    let target_steps = (target_block_bytes(request) / request.step_bytes().max(1))
        .clamp(1, MAX_BLOCK_STEPS)
        .max(max_joined_steps(request));
    let sizes = BlockSize::candidates(target_steps, request.groups);
    let Some(plan) = sizes.map(|size| minimal_plan(request, size)).find(fits) else {
        let smallest = minimal_plan(request, BlockSize::SINGLE_STEP);
        let needed_bytes = smallest.bytes().saturating_add(overhead_bytes(request));
        return Err(BudgetShortfall { needed_bytes, budget_bytes: request.buffer_plan.budget });
    };
    let large_blocks = complete(request, plan, shuffle.cloned());
    if request.is_in_order() {
        return Ok(large_blocks);
    }

    // An order that jumps about may decompress less if it loads no step that it does not want.
    let plan = minimal_plan(request, BlockSize::SINGLE_STEP);
    if !fits(&plan) {
        return Ok(large_blocks);
    }
    Ok(cheaper(large_blocks, complete(request, plan, shuffle.cloned())))
}

/// The fewest slots that work with blocks of this size.
fn minimal_plan(request: &PlanRequest<'_>, size: BlockSize) -> Plan {
    let rings = request.groups.iter().map(|group| {
        let blocks = group.blocks(size, max_joined_steps(request));
        let footprint = WindowFootprint::new(&blocks, &group.windows);
        RingPlan::new(request, group, blocks, footprint)
    });
    Plan { rings: rings.collect() }
}

/// Spends the rest of the budget on more slots, and works out the order and its cost.
fn complete(
    request: &PlanRequest<'_>,
    mut plan: Plan,
    block_shuffle: Option<BlockShuffle>,
) -> FittedPlan {
    let mut max_bytes = bytes_for_slots(request);
    if !uses_whole_budget(request) {
        max_bytes = max_bytes.min(single_pass_bytes(request, &plan));
    }
    plan.grow(max_bytes);
    let order = request.order.order(block_shuffle);
    let amplification = ReadAmplification::estimate(request, &plan, &order);
    FittedPlan { plan, order, amplification, lacks_room_for_pool: false }
}

/// What staging, scratch, static channels and batches take of the budget.
fn overhead_bytes(request: &PlanRequest<'_>) -> usize {
    request.buffer_plan.overhead_bytes().saturating_add(request.batch_buffer_bytes)
}

fn bytes_for_slots(request: &PlanRequest<'_>) -> usize {
    request.buffer_plan.budget.saturating_sub(overhead_bytes(request))
}

/// The size of block that gives every decompress thread a full share.
fn block_bytes_for_threads(request: &PlanRequest<'_>) -> usize {
    request.buffer_plan.sizing.options.threads * BLOCK_BYTES_PER_THREAD
}

fn target_block_bytes(request: &PlanRequest<'_>) -> usize {
    block_bytes_for_threads(request)
        .clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES)
        .min(bytes_for_slots(request) / MIN_BLOCKS_IN_BUDGET)
}

/// Whether the caller stated the budget, or blocks may be played again and so are worth keeping.
fn uses_whole_budget(request: &PlanRequest<'_>) -> bool {
    let replays_from_ring =
        request.looping && request.order.reuses_between_epochs && !request.epoch_fits_cache();
    request.buffer_plan.stated_budget.is_some() || !request.is_in_order() || replays_from_ring
}

/// The bytes of slots that keep the stages of a load busy during a single pass in order.
fn single_pass_bytes(request: &PlanRequest<'_>, minimal_plan: &Plan) -> usize {
    let block_bytes = target_block_bytes(request).max(block_bytes_for_threads(request));
    // The inflate workers stay busy only if more chunks are requested than their scratch holds. The
    // inflated chunks fill about a third of it.
    let bytes_for_inflate = request.buffer_plan.sizing.scratch_bytes();
    let local_bytes =
        (SINGLE_PASS_BLOCKS * block_bytes).max(2 * minimal_plan.bytes()).max(bytes_for_inflate);
    let prefetch_bytes = match request.buffer_plan.sizing.options.remote_requests {
        Some(_) => local_bytes.saturating_mul(REMOTE_PREFETCH_FACTOR),
        None => local_bytes,
    };
    minimal_plan
        .rings
        .iter()
        .map(RingPlan::spanned_bytes)
        .fold(prefetch_bytes, usize::saturating_add)
}

/// The most steps in a block that is joined from several short files.
///
/// Files are joined if the slots would otherwise run out before the budget does. Play in order gains
/// from that only if the whole series stays resident.
fn max_joined_steps(request: &PlanRequest<'_>) -> usize {
    let steps_in_budget = bytes_for_slots(request) / request.step_bytes().max(1);
    let useful_steps = request.windows().used_steps.len() * request.copies_per_block();
    let resident_steps = steps_in_budget.min(useful_steps);
    let series_stays_resident = uses_whole_budget(request)
        && request.order.reuses_between_epochs
        && useful_steps <= steps_in_budget;
    if resident_steps > MAX_SLOTS && (series_stays_resident || !request.is_in_order()) {
        resident_steps.div_ceil(MAX_SLOTS / 2)
    } else {
        1
    }
}

fn over_budget(request: &PlanRequest<'_>, shortfall: BudgetShortfall) -> Error {
    let channel = lead_channel(&request.buffer_plan.channels);
    let name = &channel.name;
    let path = channel.steps.path(0).unwrap_or("".as_ref()).display();
    let frame_bytes = request.step_bytes();
    let windows = match request.windows().shape.len {
        1 => "frames".into(),
        len => format!("windows of {len} frames"),
    };
    let batches = if request.batch_buffer_bytes > 0 { ", two batches" } else { "" };
    Error::OverBudget {
        what: format!(
            "for {name} in {path}, a frame has {frame_bytes} bytes, so a ring of two {windows} with its staging{batches} and static variables"
        ),
        needed: shortfall.needed_bytes as u64,
        limit: shortfall.budget_bytes as u64,
        mend: "raise the memory budget, or select less",
    }
}
