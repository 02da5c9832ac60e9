//! Checks a buffer's options, and fits them to the memory budget.

use std::sync::Arc;

use super::GpuBuffer;
use super::budget::{Budget, Needs};
use super::layout::{BufferLayout, Ring, lead_channel, step_bytes};
use super::plan::{BufferPlan, STAGING_DIVISOR};
use crate::dataset::{OutputOptions, ResolvedChannel, resolve_channels};
use crate::error::check_count;
use crate::load::{LoaderOptions, Sizing, resident_spans};
use crate::store::Store;
use crate::util::cores::{CoreShare, MAX_THREADS};
use crate::{Channel, Device, Error, Inflate, Output, Placement, Result, Series, Transfer};

const DEFAULT_SLOTS: usize = 3;
/// With 2 MiB in each read, 32 reads carry 13 GB/s from storage that takes 5 ms to answer.
const DEFAULT_READS: usize = 32;
/// S3 gives each connection about 90 MB/s, for half of a request's time. So these carry about 23 GB/s.
const DEFAULT_REMOTE_REQUESTS: usize = 512;
const MAX_SLOTS: usize = 1 << 16;

/// Options for a [`GpuBuffer`].
#[derive(Debug, Clone)]
#[must_use]
pub struct GpuBufferBuilder {
    pub(crate) series: Series,
    channels: Vec<Channel>,
    pub(crate) output: Output,
    pub(crate) sentinel: Option<f64>,
    pub(crate) device: Option<Device>,
    slots: Option<usize>,
    slot_steps: Option<usize>,
    memory: Option<usize>,
    threads: Option<usize>,
    reads: Option<usize>,
    /// This buffer's share of the threads and reads, where a group's members divide them.
    pub(crate) share: CoreShare,
    /// This process's share of the machine. It changes only the defaults.
    node: CoreShare,
    inflate: Inflate,
    verifies_checksums: bool,
    /// Only frames set this, because a buffer's own loads have no steps to leave out.
    pub(crate) skips_absent: bool,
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
            verifies_checksums: true,
            skips_absent: false,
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
    /// By default the lesser of 4 GiB and a quarter of what is free; on the host, of this process's
    /// [share](Self::share_node) of what the machine and its cgroups have free. That default does not bind a
    /// ring whose [`Self::slots`] or [`Self::slot_steps`] are given. On a GPU, deflated chunks of
    /// over 85 MiB, or zstd chunks of over 36, raise the 4 GiB to as much as 8.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The number of threads that decompress, and of those that fetch from fast storage. By default one
    /// for each core that the process's affinity, its cgroup's quota and [`Self::placement`] leave, up to 64.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The most reads in flight, and never fewer than [`Self::threads`]. The extra reads are made only
    /// while reads have to wait for a disk or a network. Each takes a thread and a staging buffer,
    /// and there are fewer where a chunk for each would exceed 256 MiB.
    ///
    /// By default 32; or where `threads` are given, as many as those. For remote files it is the most
    /// requests in transit, which take neither a thread nor staging, and is 512 by default.
    pub fn reads(self, reads: usize) -> Self {
        Self { reads: Some(reads), ..self }
    }

    /// Takes the share of one of `ranks` processes that share this machine's cores. They divide the
    /// default threads and reads, and so the staging, and together pin at most 2 GiB. On the host back end
    /// they also divide the free memory, from which the default budget follows.
    pub fn share_node(self, rank: usize, ranks: usize) -> Self {
        Self { node: CoreShare { rank, count: ranks }, ..self }
    }

    /// Where deflated chunks are inflated. [`Inflate::Auto`] by default.
    pub fn inflate(self, inflate: Inflate) -> Self {
        Self { inflate, ..self }
    }

    /// Whether every deflated chunk is inflated to its end, where its checksums are. True by default.
    ///
    /// With `false`, inflating may stop after the last wanted value of a chunk, which is faster where
    /// only the front of a large chunk is wanted. Damage in such a chunk can then give wrong values
    /// with no error. A chunk that is inflated to its end is still verified.
    pub fn verify_checksums(self, verifies: bool) -> Self {
        Self { verifies_checksums: verifies, ..self }
    }

    /// How staged bytes get to the device. [`Transfer::Pinned`] by default.
    pub fn transfer(self, transfer: Transfer) -> Self {
        Self { transfer, ..self }
    }

    /// Where the loading threads run, and their staging lies. [`Placement::NearDevice`] by default.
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
        let fast = self.plan()?;
        let wanted_steps = self.wanted_steps(&fast.channels);
        let (plan, slot_steps) = match self.fit_slots(&fast, slots, wanted_steps) {
            Ok(steps) if steps == wanted_steps => (fast, steps),
            fast_steps => {
                let minimal = fast.minimal();
                let lean_steps = self.fit_slots(&minimal, slots, wanted_steps)?;
                // Speed is given up only where that lets all the steps fit, or any at all.
                match fast_steps {
                    Ok(steps) if lean_steps < wanted_steps => (fast, steps),
                    _ => (minimal, lean_steps),
                }
            }
        };
        let ring = Ring::new(&plan.channels, |_| true, slots, slot_steps);
        plan.start(vec![ring])
    }

    /// Checks the options, and decides everything but the slots.
    pub(crate) fn plan(&self) -> Result<BufferPlan> {
        self.plan_for(self.resolve_channels()?)
    }

    /// As [`Self::plan`], for channels that the caller has resolved.
    pub(crate) fn plan_for(&self, channels: Vec<Arc<ResolvedChannel>>) -> Result<BufferPlan> {
        self.threads.map_or(Ok(()), |threads| check_count("threads", threads, MAX_THREADS))?;
        self.reads.map_or(Ok(()), |reads| check_count("reads", reads, MAX_THREADS))?;
        check_count("ranks on a node", self.node.count, MAX_THREADS)?;
        if self.node.rank >= self.node.count {
            let CoreShare { rank, count } = self.node;
            let fault =
                format!("there is no rank {rank} on a node with {count}: they count from 0");
            return Err(Error::InvalidArgument(fault));
        }
        let machine_share = self.node.divided(self.share);
        let device = self.device.clone().map_or_else(Device::auto, Ok)?;
        self.transfer.check(&device)?;
        let cpus = self.placement.resolve(&device)?;
        let threads = match self.threads {
            Some(all) => self.share.threads(all),
            None => machine_share.default_threads(cpus.count()),
        };
        let reads = match self.reads.or(self.threads) {
            Some(all) => self.share.threads(all),
            None => machine_share.threads(DEFAULT_READS),
        };
        let remote_requests = match self.reads {
            Some(all) => self.share.threads(all),
            None => machine_share.threads(DEFAULT_REMOTE_REQUESTS),
        };
        let has_remote_files = channels.iter().any(|channel| channel.steps.has_remote_files());
        let bytes_for_chunks = Sizing::bytes_to_overlap_chunks(&channels, self.inflate)
            .saturating_mul(STAGING_DIVISOR);
        let needs = Needs { bytes_for_chunks, step_bytes: step_bytes(&channels), has_remote_files };
        let Budget { bytes: budget, ceiling, host_limits } =
            Budget::new(self.memory, &device, machine_share.count, needs)?;
        let options = LoaderOptions {
            threads,
            reads,
            remote_requests: has_remote_files.then_some(remote_requests),
            inflate: self.inflate,
            has_gpu: self.assumes_gpu || !device.is_host(),
            resident_spans: resident_spans(&device),
            loaders_on_node: machine_share.count,
            host_limits,
        };
        Ok(BufferPlan {
            sizing: Sizing::new(&channels, options, budget / STAGING_DIVISOR),
            max_loader_bytes: usize::MAX,
            channels,
            device,
            budget,
            stated_budget: self.memory,
            ceiling,
            transfer: self.transfer,
            cpus,
            cache: None,
            loaded_statics: Vec::new(),
            store: self.store.clone(),
        })
    }

    /// Whether both ask for the same threads, budget and way to the device. The device is not compared.
    pub(crate) fn has_same_resources(&self, other: &Self) -> bool {
        let store = |builder: &Self| builder.store.as_ref().map(|store| Arc::as_ptr(store).addr());
        (self.memory, self.threads, self.reads) == (other.memory, other.threads, other.reads)
            && (self.share, self.node) == (other.share, other.node)
            && (self.inflate, self.transfer) == (other.inflate, other.transfer)
            && self.placement == other.placement
            && store(self) == store(other)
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
        resolve_channels(&self.series, &channels, self.output_options(self.output, self.sentinel)?)
    }

    /// Fails unless the output type can hold the sentinel.
    pub(crate) fn output_options(
        &self,
        output: Output,
        sentinel: Option<f64>,
    ) -> Result<OutputOptions> {
        let options = OutputOptions {
            output,
            sentinel,
            verifies_checksums: self.verifies_checksums,
            skips_absent: self.skips_absent,
        };
        options.sentinel_bits().map(|_| options)
    }

    fn wanted_steps(&self, channels: &[Arc<ResolvedChannel>]) -> usize {
        let longest_file =
            lead_channel(channels).steps.by_file().map(|steps| steps.len()).max().unwrap_or(0);
        self.slot_steps.unwrap_or(longest_file).max(1)
    }

    /// How many steps a slot can have within the budget, up to `wanted`.
    fn fit_slots(&self, plan: &BufferPlan, slots: usize, wanted: usize) -> Result<usize> {
        let BufferPlan { channels, budget, .. } = plan;
        let budget = *budget;
        let overhead_bytes = plan.overhead_bytes();
        if self.memory.is_none() && (self.slots.is_some() || self.slot_steps.is_some()) {
            return Ok(wanted);
        }
        let step_bytes = step_bytes(channels).max(1);
        let padding = BufferLayout::padding(channels);
        let fitting =
            (budget.saturating_sub(overhead_bytes) / slots).saturating_sub(padding) / step_bytes;
        let min_steps = self.slot_steps.unwrap_or(1);
        if fitting < min_steps {
            let slot = step_bytes.saturating_mul(min_steps).saturating_add(padding);
            return Err(Error::OverBudget {
                what: format!(
                    "a ring of {slots} slots of {min_steps} step(s), with its staging and static variables,"
                ),
                needed: slot.saturating_mul(slots).saturating_add(overhead_bytes) as u64,
                limit: budget as u64,
                mend: "raise the memory budget, or select less",
            });
        }
        // Slots that end where chunks do let a pass decode each chunk once.
        let chunk_steps =
            channels.iter().map(|channel| channel.steps_per_chunk()).max().unwrap_or(1);
        Ok(match fitting {
            _ if fitting >= wanted => wanted,
            _ if fitting >= chunk_steps => fitting / chunk_steps * chunk_steps,
            _ => fitting,
        })
    }
}
