//! Checks a buffer's options, and fits them to the memory budget.

use std::sync::Arc;

use super::GpuBuffer;
use super::prepared::{BufferPlan, DEFAULT_BUDGET, STAGING_SHARE};
use super::ring::{Layout, Ring, lead, step_bytes};
use crate::dataset::{OutputOptions, ResolvedChannel, resolve_channels};
use crate::error::check_count;
use crate::load::{LoaderOptions, Sizing};
use crate::store::Store;
use crate::util::cores::{CoreShare, MAX_THREADS};
use crate::{Channel, Device, Error, Inflate, Output, Placement, Result, Series, Transfer};

const DEFAULT_SLOTS: usize = 3;
/// With 2 MiB in each, these carry 13 GB/s from storage that takes 5 ms to answer.
const DEFAULT_READS: usize = 32;
const MAX_SLOTS: usize = 1 << 16;

/// Options for a [`GpuBuffer`].
#[derive(Debug, Clone)]
#[must_use]
pub struct GpuBufferBuilder {
    pub(crate) series: Series,
    channels: Vec<Channel>,
    output: Output,
    sentinel: Option<f64>,
    pub(crate) device: Option<Device>,
    slots: Option<usize>,
    slot_steps: Option<usize>,
    memory: Option<usize>,
    threads: Option<usize>,
    reads: Option<usize>,
    /// Its part of those threads and reads.
    pub(crate) share: CoreShare,
    /// This process's part of the machine, which bears on the defaults alone.
    node: CoreShare,
    inflate: Inflate,
    transfer: Transfer,
    placement: Placement,
    /// If given, files are read through this store rather than the one that scanned them.
    pub(crate) store: Option<Arc<dyn Store>>,
    /// Makes [`Inflate::Auto`] choose on the host back end as it would on a GPU.
    pub(crate) assumes_gpu: bool,
}

impl GpuBufferBuilder {
    pub(super) fn new(series: &Series) -> Self {
        Self {
            series: series.clone(),
            channels: Vec::new(),
            output: Output::F32,
            sentinel: None,
            device: None,
            slots: None,
            slot_steps: None,
            memory: None,
            threads: None,
            reads: None,
            share: CoreShare::WHOLE,
            node: CoreShare::WHOLE,
            inflate: Inflate::default(),
            transfer: Transfer::default(),
            placement: Placement::default(),
            store: None,
            assumes_gpu: false,
        }
    }

    /// What each slot holds: names of variables, or [`Channel`]s. They must have the same steps,
    /// or be static. By default, the series' one data variable.
    pub fn variables(mut self, variables: impl IntoIterator<Item = impl Into<Channel>>) -> Self {
        self.channels = variables.into_iter().map(Into::into).collect();
        self
    }

    /// The type of the frames. [`Output::F32`] by default.
    pub fn output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// What missing values become, in place of NaN. It is refused if the output type cannot hold
    /// it: `f16` has -9984 and -10000, but not -9999.
    pub fn sentinel(self, value: f64) -> Self {
        Self { sentinel: Some(value), ..self }
    }

    /// Where the slots are. [`Device::auto`] by default.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The number of slots. 3 by default: one in use, and two loading.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots: Some(slots), ..self }
    }

    /// The most steps that a slot can hold. By default those of the longest file, or as many as
    /// [`Self::memory`] allows.
    pub fn slot_steps(self, steps: usize) -> Self {
        Self { slot_steps: Some(steps), ..self }
    }

    /// Bytes of device memory for the ring, its staging and scratch, and static variables together.
    ///
    /// By default the lesser of 4 GiB and a quarter of what is free. That default does not bind a
    /// ring whose [`Self::slots`] or [`Self::slot_steps`] are given.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The number of readers, spares aside, and the most that inflate at once. By default one for each
    /// core that the process's affinity, its cgroup's quota and [`Self::placement`] leave them, up to 64.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The most reads in flight, and never fewer than [`Self::threads`]. More than those are made only
    /// while reads have to wait for a disk or a network. Each takes a thread and a staging buffer,
    /// and there are fewer where so many chunks would exceed 256 MiB.
    ///
    /// By default 32; or where `threads` are given, as many as those.
    pub fn reads(self, reads: usize) -> Self {
        Self { reads: Some(reads), ..self }
    }

    /// Takes the part of one of `ranks` processes that share this machine's cores. They divide the
    /// default threads and reads, and so the staging, and together pin at most 2 GiB.
    pub fn share_node(self, rank: usize, ranks: usize) -> Self {
        Self { node: CoreShare { rank, of: ranks }, ..self }
    }

    /// Where deflated chunks are inflated. [`Inflate::Auto`] by default.
    pub fn inflate(self, inflate: Inflate) -> Self {
        Self { inflate, ..self }
    }

    /// How what the readers have read gets to the device. [`Transfer::Pinned`] by default.
    pub fn transfer(self, transfer: Transfer) -> Self {
        Self { transfer, ..self }
    }

    /// Where the readers run, and their staging lies. [`Placement::NearDevice`] by default.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Allocates the ring, pins its staging, starts the threads, and loads any static variables.
    /// No load allocates device memory or pins any after this.
    pub fn build(self) -> Result<GpuBuffer> {
        let slots = self.slots.unwrap_or(DEFAULT_SLOTS);
        check_count("slots", slots, MAX_SLOTS)?;
        self.slot_steps
            .map_or(Ok(()), |steps| check_count("steps in a slot", steps, usize::MAX))?;
        let fast = self.prepare()?;
        let wanted = self.wanted_steps(&fast.channels);
        let (prepared, slot_steps) = match self.fit_slots(&fast, slots, wanted) {
            Ok(steps) if steps == wanted => (fast, steps),
            fitted => {
                let lean = fast.lean();
                match (fitted, self.fit_slots(&lean, slots, wanted)?) {
                    // Speed is given up only where that lets all the steps fit, or any.
                    (Ok(steps), most) if most < wanted => (fast, steps),
                    (_, most) => (lean, most),
                }
            }
        };
        let ring = Ring::new(&prepared.channels, |_| true, slots, slot_steps);
        prepared.start(vec![ring])
    }

    /// Does all that comes before the size of the slots is known.
    pub(crate) fn prepare(&self) -> Result<BufferPlan> {
        self.threads.map_or(Ok(()), |threads| check_count("threads", threads, MAX_THREADS))?;
        self.reads.map_or(Ok(()), |reads| check_count("reads", reads, MAX_THREADS))?;
        check_count("ranks on a node", self.node.of, MAX_THREADS)?;
        if self.node.rank >= self.node.of {
            let CoreShare { rank, of } = self.node;
            let fault = format!("there is no rank {rank} on a node with {of}: they count from 0");
            return Err(Error::InvalidArgument(fault));
        }
        let (channels, part) = (self.resolve_channels()?, self.node.divided(self.share));
        let device = self.device.clone().map_or_else(Device::auto, Ok)?;
        self.transfer.check(&device)?;
        let cpus = self.placement.resolve(&device)?;
        let threads = match self.threads {
            Some(all) => self.share.threads(all),
            None => part.default_threads(cpus.count()),
        };
        let reads = match self.reads.or(self.threads) {
            Some(all) => self.share.threads(all),
            None => part.threads(DEFAULT_READS),
        };
        let options = LoaderOptions {
            threads,
            reads,
            inflate: self.inflate,
            has_gpu: self.assumes_gpu || !device.is_host(),
            loaders_on_node: part.of,
        };
        let budget = match self.memory {
            Some(bytes) => bytes,
            None => DEFAULT_BUDGET.min(device.available_memory()? / 4),
        };
        Ok(BufferPlan {
            sizing: Sizing::new(&channels, options, budget / STAGING_SHARE),
            channels,
            device,
            budget,
            stated_budget: self.memory,
            transfer: self.transfer,
            cpus,
            cache: None,
            store: self.store.clone(),
        })
    }

    /// The channels that were named, or else the series' one data variable.
    pub(crate) fn requested_channels(&self) -> Result<Vec<Channel>> {
        match self.channels.is_empty() {
            true => Ok(vec![Channel::new(self.series.only_variable()?.name())]),
            false => Ok(self.channels.clone()),
        }
    }

    fn resolve_channels(&self) -> Result<Vec<Arc<ResolvedChannel>>> {
        let channels = self.requested_channels()?;
        let sentinel = self.sentinel.map(|value| {
            let fault = match self.output.decoded_type() {
                Some(dtype) => match dtype.sentinel_bits(value) {
                    Some(bits) => return Ok(bits),
                    None => format!("{dtype} cannot hold the sentinel {value:?}"),
                },
                None => "raw frames are not masked, so they cannot have a sentinel".into(),
            };
            Err(Error::InvalidArgument(fault))
        });
        resolve_channels(
            &self.series,
            &channels,
            OutputOptions { output: self.output, sentinel: sentinel.transpose()? },
        )
    }

    fn wanted_steps(&self, channels: &[Arc<ResolvedChannel>]) -> usize {
        let longest_file =
            lead(channels).steps.by_file().map(|steps| steps.len()).max().unwrap_or(0);
        self.slot_steps.unwrap_or(longest_file).max(1)
    }

    /// The steps in a slot.
    fn fit_slots(&self, prepared: &BufferPlan, slots: usize, wanted: usize) -> Result<usize> {
        let (channels, budget, beside) = (&prepared.channels, prepared.budget, prepared.beside());
        if self.memory.is_none() && (self.slots.is_some() || self.slot_steps.is_some()) {
            return Ok(wanted);
        }
        let (step_bytes, padding) = (step_bytes(channels).max(1), Layout::padding(channels));
        let fitting = (budget.saturating_sub(beside) / slots).saturating_sub(padding) / step_bytes;
        let least = self.slot_steps.unwrap_or(1);
        if fitting < least {
            let slot = step_bytes.saturating_mul(least).saturating_add(padding);
            return Err(Error::OverBudget {
                what: format!(
                    "a ring of {slots} slots of {least} step(s), with its staging and static variables,"
                ),
                needed: slot.saturating_mul(slots).saturating_add(beside) as u64,
                limit: budget as u64,
                mend: "raise the memory budget, or select less",
            });
        }
        // Slots that end where chunks do let a pass decode each chunk once.
        let depth = channels.iter().map(|channel| channel.chunk_depth()).max().unwrap_or(1);
        Ok(match fitting {
            _ if fitting >= wanted => wanted,
            _ if fitting >= depth => fitting / depth * depth,
            _ => fitting,
        })
    }
}
