//! [`BufferPlan`]: all settings of a buffer but its rings. Given the rings, it starts the buffer.

use std::sync::Arc;

use super::block_cache::BlockCache;
use super::gpu_buffer::Resources;
use super::job::Contents;
use super::layout::{BufferLayout, Ring, static_bytes};
use super::slot_memory::SlotMemory;
use super::{GpuBuffer, statics, worker};
use crate::dataset::ResolvedChannel;
use crate::device::{Cpus, Memory};
use crate::load::{Counter, Counters, Loader, LoaderOptions, RequestPlanner, Sizing};
use crate::store::Store;
use crate::{Cache, Device, Inflate, Result, Transfer};

/// Staging and scratch take at most a quarter of the budget.
pub(super) const STAGING_DIVISOR: usize = 4;

#[derive(Clone)]
pub(crate) struct BufferPlan {
    pub channels: Vec<Arc<ResolvedChannel>>,
    pub device: Device,
    /// The device memory for slots, staging, scratch and static variables.
    pub budget: usize,
    /// The budget, if the caller gave one.
    pub stated_budget: Option<usize>,
    /// With no budget stated, the most that a plan may take if it needs more than `budget`: half of the
    /// free memory. The other half is left to the caller's own work.
    pub ceiling: Option<usize>,
    pub sizing: Sizing,
    /// A cap on staging and scratch, beside their share of the budget.
    pub(super) max_loader_bytes: usize,
    pub transfer: Transfer,
    pub cpus: Cpus,
    /// Only the blocks of `Frames` go through the cache.
    pub cache: Option<Cache>,
    /// By channel index, the static frames that need no load. It may be shorter than `channels`.
    pub(super) loaded_statics: Vec<Option<Arc<Memory>>>,
    pub(super) store: Option<Arc<dyn Store>>,
}

impl BufferPlan {
    /// The plan that this budget would give, had the caller stated it.
    pub fn with_budget(&self, budget: usize) -> Self {
        let sizing = Sizing::new(&self.channels, self.sizing.options, self.loader_share(budget));
        Self { budget, stated_budget: Some(budget), ceiling: None, sizing, ..self.clone() }
    }

    /// This plan with at most `max_loader_bytes` for staging and scratch.
    pub fn with_loader_within(self, max_loader_bytes: usize) -> Self {
        let mut plan = Self { max_loader_bytes, ..self };
        if plan.sizing.bytes() > max_loader_bytes {
            plan.sizing = Sizing::new(&plan.channels, plan.sizing.options, max_loader_bytes);
        }
        plan
    }

    fn loader_share(&self, budget: usize) -> usize {
        (budget / STAGING_DIVISOR).min(self.max_loader_bytes)
    }

    /// This plan with more bytes for slots, and the same staging.
    pub fn raised_to(&self, budget: usize) -> Self {
        Self { budget, ..self.clone() }
    }

    /// The plan that leaves the most memory for slots, for a ring that does not fit otherwise.
    pub fn minimal(&self) -> Self {
        Self {
            sizing: self.sizing.minimal(&self.channels, self.loader_share(self.budget)),
            ..self.clone()
        }
    }

    /// What staging, scratch and static variables take of the budget.
    pub fn overhead_bytes(&self) -> usize {
        self.sizing.bytes().saturating_add(static_bytes(&self.channels))
    }

    /// Allocates the rings, pins the staging, starts the threads, and loads any static variables.
    pub fn start(self, rings: Vec<Ring>) -> Result<GpuBuffer> {
        let layout = BufferLayout::new(self.device, self.channels, rings, &self.loaded_statics)?;
        let sizing = self.sizing;
        let memory = SlotMemory::default().reused_for(&layout, &[], 0)?;

        let counters = Arc::new(Counters::new(layout.device.is_host()));
        let data_bytes =
            layout.rings.iter().map(Ring::bytes).sum::<usize>() + static_bytes(&layout.channels);
        counters.add(Counter::DeviceBytes, data_bytes);
        let loader =
            Loader::new(&layout.device, sizing, self.transfer, &self.cpus, &counters, self.store)?;
        let planner = RequestPlanner::new(&layout.device, &layout.channels, sizing)?;
        let loaded_bytes = statics::load(&layout, &self.loaded_statics, &loader, &planner)?;
        counters.add(Counter::BytesDelivered, loaded_bytes);
        for Ring { slots, slot_steps, slot_bytes, .. } in &layout.rings {
            log::info!(
                "{slots} slots of {slot_steps} steps ({slot_bytes} bytes each) on {}",
                layout.device
            );
        }
        let LoaderOptions { threads, reads, inflate, .. } = sizing.options;
        let scratch = sizing.scratch_bytes();
        log::info!(
            "{threads} threads, {reads} reads at most, {} bytes of {} staging; inflate is {}, with {scratch} bytes of scratch",
            sizing.bytes() - scratch,
            self.transfer,
            sizing.inflate(),
        );
        if inflate == Inflate::Gpu && sizing.has_chunks_too_large_for_gpu(&layout.channels) {
            log::warn!(
                "some chunks are too large for the memory budget, so the CPU may inflate them"
            );
        }
        let layout = Arc::new(layout);
        let block_cache =
            self.cache.map(|cache| BlockCache::new(cache, &layout, &counters)).transpose()?;
        let loader = Arc::new(loader);
        let contents =
            Contents { layout: Arc::clone(&layout), planner, slot_memory: memory.slots.clone() };
        let resources = Resources {
            loader: Arc::downgrade(&loader),
            sizing,
            budget: self.budget,
            ceiling: self.ceiling,
            memory,
        };
        let (client, worker) = worker::start(contents, loader, counters)?;
        Ok(GpuBuffer::new(client, worker, layout, block_cache, resources))
    }
}
