//! Checks a saved position, and works out the rest of its epoch: also for another world size, and after
//! later files have arrived.

use std::sync::Arc;

use super::blocks::{ChannelGroup, group_channels};
use super::choice::ChosenShuffle;
use super::epoch::{BlockShuffle, EpochOrder, Shuffle};
use super::position::{Cursor, Extent, Fingerprints, Leg, Position, content_fingerprint};
use super::shard::Shard;
use super::shuffle_plan::{ShuffleInputs, ShufflePlan};
use super::sources::Sources;
use crate::dataset::ResolvedChannel;
use crate::{Error, Result};

/// More ranks than this can only come from a damaged position.
const MAX_WORLD_SIZE: usize = 1 << 24;

/// The data and the options from which the order follows.
#[derive(Clone)]
pub(crate) struct OrderOptions {
    pub channels: Vec<Arc<ResolvedChannel>>,
    pub sources: Sources,
    pub shuffle: Option<Shuffle>,
    /// Unused without a shuffle.
    pub seed: u64,
    /// As [`EpochOrder::repeats`].
    pub repeats: usize,
    pub shard: Shard,
    pub stated_budget: Option<usize>,
    /// The number of windows in a batch, or 0 without batches.
    pub batch_size: usize,
    /// What one window takes of a batch.
    pub sample_bytes: usize,
    pub reuses_between_epochs: bool,
}

/// How to go on from a position.
pub(crate) struct Resumption {
    /// The saved position, restated for this world size.
    pub position: Position,
    pub order: ResumedOrder,
}

pub(crate) enum ResumedOrder {
    Unchanged,
    /// This order holds for all epochs.
    Replaced(EpochOrder),
    /// This shard plays these windows in the position's epoch.
    ForOneEpoch(Vec<u32>),
}

impl OrderOptions {
    /// The extent of an epoch that is played from its start with these options.
    pub fn extent(&self) -> Extent {
        Extent {
            window_count: self.sources.lead().len(),
            step_count: self.step_count(),
            content: content_fingerprint(&self.channels, &self.sources),
            batch_size: self.batch_size,
            has_equal_shards: self.shard.is_equal,
            earlier_legs: Vec::new(),
        }
    }

    /// `order` and `fingerprints` are those of these options.
    pub fn resume(
        &self,
        position: &Position,
        order: &EpochOrder,
        fingerprints: Fingerprints,
    ) -> Result<Resumption> {
        let fingerprints = fingerprints.for_resuming(position, &self.channels);
        let earlier_sources = self.earlier_sources(position, fingerprints)?;
        let has_same_ranks = position.world_size == self.shard.world_size;
        if earlier_sources.is_some() || !has_same_ranks || !position.earlier_legs().is_empty() {
            let sources = earlier_sources.unwrap_or_else(|| self.sources.clone());
            return self.resume_changed(position, sources);
        }
        let order = match position.fingerprints.shuffle == order.fingerprint() {
            true => ResumedOrder::Unchanged,
            false => ResumedOrder::Replaced(self.saved_order(position).ok_or_else(other_shuffle)?),
        };
        check_passed(position.passed(), self.shard.range(self.sources.lead().len()).len())?;
        Ok(Resumption { position: position.clone(), order })
    }

    /// The windows that there were when the position was saved, if later files have arrived since.
    fn earlier_sources(&self, position: &Position, now: Fingerprints) -> Result<Option<Sources>> {
        let saved = position.fingerprints;
        if saved.series == now.series && saved.windows == now.windows {
            return Ok(None);
        }
        if let Some(extent) = &position.extent
            && extent.step_count < self.step_count()
            && extent.window_count <= self.sources.lead().len()
            && let sources = self.sources.truncated(extent.window_count)
            && content_fingerprint(&self.channels, &sources) == extent.content
        {
            return Ok(Some(sources));
        }
        Err(refusal(match saved.series == now.series {
            true => "it is for another choice of steps or windows",
            false => {
                "the series has changed, other than by later files: the channels have other files, steps \
                 or times; a file that is gone or was skipped at opening counts too"
            }
        }))
    }

    /// Rebuilds the order in which the epoch began, and divides what is left of it among the present ranks.
    fn resume_changed(&self, position: &Position, sources: Sources) -> Result<Resumption> {
        let mut extent = position.extent.clone().unwrap_or_else(|| self.extent());
        let mut resumed = position.clone();
        let mut had_equal_shards = extent.has_equal_shards;
        let first_world_size =
            extent.earlier_legs.first().map_or(position.world_size, |leg| leg.world_size);
        let order_with = |is_equal| {
            let shard = Shard { rank: 0, world_size: first_world_size, is_equal };
            let options = Self {
                sources: sources.clone(),
                shard,
                batch_size: extent.batch_size,
                ..self.clone()
            };
            (1..=MAX_WORLD_SIZE)
                .contains(&first_world_size)
                .then(|| options.saved_order(position))?
        };
        let first_order =
            order_with(true).or_else(|| order_with(false)).ok_or_else(other_shuffle)?;
        if extent.earlier_legs.is_empty() {
            had_equal_shards = first_order.shard.is_equal;
        }

        let world_size = self.shard.world_size;
        if position.world_size == world_size {
            if world_size > 1 && had_equal_shards != self.shard.is_equal {
                return Err(other_shuffle());
            }
        } else {
            let obstacle = if position.is_reversed {
                Some("in reverse play")
            } else {
                (position.world_size > 1 && !had_equal_shards)
                    .then_some("by one of several unequal shards")
            };
            if let Some(obstacle) = obstacle {
                return Err(refusal(&format!(
                    "it is for a world size of {}, not {world_size}, and was saved {obstacle}",
                    position.world_size
                )));
            }
            extent
                .earlier_legs
                .push(Leg { world_size: position.world_size, passed: position.passed() });
            extent.has_equal_shards = self.shard.is_equal;
            resumed.world_size = world_size;
            resumed.cursor = Cursor::start_of(position.epoch());
        }

        let windows = match &extent.earlier_legs[..] {
            [] => EpochOrder { shard: self.shard, ..first_order }.windows_of(position.epoch()),
            legs => {
                let remaining = remaining_windows(first_order, position.epoch(), legs)?;
                remaining[self.shard.range(remaining.len())].to_vec()
            }
        };
        check_passed(resumed.passed(), windows.len())?;
        resumed.extent = Some(extent);
        Ok(Resumption { position: resumed, order: ResumedOrder::ForOneEpoch(windows) })
    }

    /// The order of these options that the position was saved from, if there is one.
    fn saved_order(&self, position: &Position) -> Option<EpochOrder> {
        // Python's `shuffle=True` stood for `Blocks` in ncfeed 0.1.0, and stands for `Auto` now.
        let former_meaning = (self.shuffle == Some(Shuffle::Auto)).then_some(Some(Shuffle::Blocks));
        let shuffles = [self.shuffle].into_iter().chain(former_meaning);
        let mut orders = shuffles.filter_map(|shuffle| self.order_with(shuffle));
        orders.find(|order| order.fingerprint() == position.fingerprints.shuffle)
    }

    /// `None` if the budget is too small for the shuffle.
    fn order_with(&self, shuffle: Option<Shuffle>) -> Option<EpochOrder> {
        let groups = group_channels(&self.channels, &self.sources);
        let inputs = self.shuffle_inputs(&groups);
        let block_shuffle = match shuffle.map(|shuffle| ChosenShuffle::new(shuffle, &inputs)) {
            Some(ChosenShuffle::Blocks { default_budget }) => {
                Some(ShufflePlan::new(&inputs, default_budget).ok()?.shuffle)
            }
            _ => None,
        };
        Some(self.order(block_shuffle))
    }

    pub fn shuffle_inputs<'a>(&'a self, groups: &'a [ChannelGroup]) -> ShuffleInputs<'a> {
        ShuffleInputs {
            channels: &self.channels,
            groups,
            shard: self.shard,
            stated_budget: self.stated_budget,
            batch_size: self.batch_size,
            sample_bytes: self.sample_bytes,
            reuses_between_epochs: self.reuses_between_epochs,
        }
    }

    /// `block_shuffle` is `None` for any other order.
    pub fn order(&self, block_shuffle: Option<BlockShuffle>) -> EpochOrder {
        EpochOrder {
            window_count: self.sources.lead().len(),
            seed: self.shuffle.is_some().then_some(self.seed),
            block_shuffle,
            repeats: self.repeats,
            shard: self.shard,
        }
    }

    /// The steps of all sources, chosen or not.
    fn step_count(&self) -> usize {
        let counts =
            self.sources.iter().map(|source| self.channels[source.channels[0]].steps.len());
        counts.fold(0, usize::saturating_add)
    }
}

/// The windows of an epoch that no leg has passed. Those of one rank stay together and in their order, so
/// that a block-wise shuffle still loads each block about once.
fn remaining_windows(first_order: EpochOrder, epoch: u64, legs: &[Leg]) -> Result<Vec<u32>> {
    let mut windows = windows_of_all_ranks(first_order, epoch);
    for &Leg { world_size, passed } in legs {
        if !(1..=MAX_WORLD_SIZE).contains(&world_size) {
            return Err(refusal("it has been altered"));
        }
        let shard_len = windows.len() / world_size;
        check_passed(passed, shard_len)?;
        if passed == shard_len && passed > 0 {
            // The epoch had ended. The windows that the equal shards left out do not reopen it.
            return Ok(Vec::new());
        }
        let is_passed = |index: usize| index < shard_len * world_size && index % shard_len < passed;
        let left = windows.iter().enumerate().filter(|&(index, _)| !is_passed(index));
        windows = left.map(|(_, &window)| window).collect();
    }
    Ok(windows)
}

/// The windows of one equal shard after another, and then those that are in none.
fn windows_of_all_ranks(mut order: EpochOrder, epoch: u64) -> Vec<u32> {
    if order.block_shuffle.is_none() {
        order.shard = Shard { rank: 0, world_size: 1, is_equal: true };
        return order.windows_of(epoch);
    }
    let mut windows = Vec::with_capacity(order.window_count);
    for rank in 0..order.shard.world_size.min(order.window_count) {
        order.shard.rank = rank;
        windows.extend(order.windows_of(epoch));
    }
    let mut is_in_a_shard = vec![false; order.window_count];
    windows.iter().for_each(|&window| is_in_a_shard[window as usize] = true);
    windows
        .extend((0..order.window_count as u32).filter(|&window| !is_in_a_shard[window as usize]));
    windows
}

fn check_passed(passed: usize, epoch_len: usize) -> Result<()> {
    match passed <= epoch_len {
        true => Ok(()),
        false => Err(refusal(&format!("it lies outside the {epoch_len} windows of an epoch"))),
    }
}

fn other_shuffle() -> Error {
    refusal(
        "it is for another shuffle: the kind, the seed and `equal_shards` must be the same, and for a \
         block-wise one the memory budget and the size of frames and batches too",
    )
}

fn refusal(cause: &str) -> Error {
    Error::WrongPosition { cause: cause.into() }
}
