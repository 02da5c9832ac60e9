//! Gives a running buffer other channels and rings. It keeps its threads, its staging and its memory.

use std::sync::Arc;

use super::block_cache::BlockCache;
use super::job::{Contents, Job};
use super::layout::{BufferLayout, Ring, static_bytes};
use super::slot_memory::SlotMemory;
use super::{BufferPlan, GpuBuffer, statics};
use crate::load::{Counter, RequestPlanner};
use crate::{Error, Result};

/// All that a switch needs and that can fail. Dropping it leaves the buffer as it was.
pub(crate) struct PreparedSwitch {
    layout: Arc<BufferLayout>,
    planner: RequestPlanner,
    memory: SlotMemory,
    block_cache: Option<Arc<BlockCache>>,
    leased_slots: Vec<usize>,
}

impl GpuBuffer {
    /// Makes a plan for the same resources count on this buffer's budget, and on its loader if that will do.
    /// A default budget would otherwise shrink by what this buffer has taken.
    pub(crate) fn lend_resources(&self, plan: &mut BufferPlan) {
        let resources = &self.resources;
        plan.budget = plan.budget.max(resources.budget);
        plan.ceiling = plan.ceiling.max(resources.ceiling);
        if resources.sizing.covers(&plan.sizing) {
            plan.sizing = resources.sizing;
        }
    }

    /// Gives a plan for the same channels the static frames that this buffer has loaded.
    pub(crate) fn lend_statics(&self, plan: &mut BufferPlan) {
        let layout = &self.layout;
        let pairs = plan.channels.iter().zip(&layout.channels).zip(&layout.statics);
        let loaded = pairs.map(|((new, old), memory)| {
            let is_alike = new.is_static
                && new.name == old.name
                && new.dtype == old.dtype
                && new.frame_shape() == old.frame_shape();
            memory.clone().filter(|_| is_alike && plan.device == layout.device)
        });
        plan.loaded_statics = loaded.collect();
    }

    /// Whether this buffer's loader serves the plan, within the bytes that the plan has for one.
    pub(crate) fn can_switch_to(&self, plan: &BufferPlan) -> bool {
        let sizing = self.resources.sizing;
        sizing.covers(&plan.sizing) && sizing.bytes() <= plan.sizing.bytes()
    }

    /// Finds memory for the rings, and loads any static variables. `leased_slots` are the slots whose
    /// handles will outlive the switch.
    pub(crate) fn prepare_switch(
        &self,
        plan: BufferPlan,
        rings: Vec<Ring>,
        leased_slots: Vec<usize>,
    ) -> Result<PreparedSwitch> {
        let max_bytes = plan.budget.saturating_sub(plan.overhead_bytes());
        let layout =
            Arc::new(BufferLayout::new(plan.device, plan.channels, rings, &plan.loaded_statics)?);
        let memory = self.resources.memory.reused_for(&layout, &leased_slots, max_bytes)?;
        let planner = RequestPlanner::new(&layout.device, &layout.channels, self.resources.sizing)?;
        let loader = self.resources.loader.upgrade().ok_or(Error::WorkerGone)?;
        let loaded_bytes = statics::load(&layout, &plan.loaded_statics, &loader, &planner)?;
        let counters = &self.client.counters;
        counters.add(Counter::BytesDelivered, loaded_bytes);
        let block_cache =
            plan.cache.map(|cache| BlockCache::new(cache, &layout, counters)).transpose()?;
        Ok(PreparedSwitch { layout, planner, memory, block_cache, leased_slots })
    }

    /// Every load must have ended or been cancelled. This fails only if the IO worker has stopped.
    pub(crate) fn switch(&mut self, switch: PreparedSwitch) -> Result<()> {
        let PreparedSwitch { layout, planner, memory, block_cache, leased_slots } = switch;
        let contents =
            Contents { layout: Arc::clone(&layout), planner, slot_memory: memory.slots.clone() };
        let outcome = self.client.ask(|reply| Job::Switch { contents, leased_slots, reply });
        let earlier_bytes = self.resources.memory.bytes() + static_bytes(&self.layout.channels);
        self.counters().add(Counter::DeviceBytes, memory.bytes() + static_bytes(&layout.channels));
        self.counters().subtract(Counter::DeviceBytes, earlier_bytes);
        // What is not reused is freed here, since the IO worker must not wait for the device.
        self.resources.memory = memory;
        self.layout = layout;
        self.block_cache = block_cache;
        outcome
    }
}
