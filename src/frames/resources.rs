//! The resources that frames may use, and the calls that allocate those resources.

use super::batch::batches::Batches;
use super::batch::samples::Samples;
use super::builder::FramesBuilder;
use super::iterator::Frames;
use super::order::windows::WindowShape;
use super::sample::resolve::plan_single_stack;
use super::stack::Stack;
use crate::error::check_count;
use crate::{Cache, Device, Error, Inflate, Offset, Placement, Result, Transfer};

/// Resources, and building.
impl FramesBuilder {
    /// The device that holds the frames. [`Device::auto`] by default.
    pub fn device(self, device: Device) -> Self {
        Self { buffer: self.buffer.device(device), ..self }
    }

    /// Bytes of device memory for everything: blocks, staging, scratch, static variables and batches.
    /// The budget sets how far ahead blocks are prefetched.
    ///
    /// The default is the lesser of 4 GiB and a quarter of the free memory, of which a single pass in
    /// order takes only what keeps loading busy. On a GPU, deflated chunks of over 85 MiB, or zstd
    /// chunks of over 36, raise the 4 GiB to as much as 8. A job that needs more gets its need on top of
    /// that, up to half of the free memory.
    ///
    /// So that its order is the same everywhere, a block-wise shuffle is planned without regard to
    /// what is free. Where too little is, it keeps its order, and may read chunks more than once.
    pub fn memory(self, bytes: usize) -> Self {
        Self { buffer: self.buffer.memory(bytes), ..self }
    }

    /// The number of cores that loading may keep busy. The default is as for
    /// [`GpuBufferBuilder::threads`](crate::GpuBufferBuilder::threads). The
    /// [members](Self::member) of a group divide the threads between them.
    pub fn threads(self, threads: usize) -> Self {
        Self { buffer: self.buffer.threads(threads), ..self }
    }

    /// The most reads in flight, as for [`GpuBufferBuilder::reads`](crate::GpuBufferBuilder::reads).
    /// Members divide the reads too.
    pub fn reads(self, reads: usize) -> Self {
        Self { buffer: self.buffer.reads(reads), ..self }
    }

    /// As [`GpuBufferBuilder::share_node`](crate::GpuBufferBuilder::share_node).
    /// It has no effect on the order.
    pub fn share_node(self, rank: usize, ranks: usize) -> Self {
        Self { buffer: self.buffer.share_node(rank, ranks), ..self }
    }

    /// Where deflated chunks are inflated. [`Inflate::Auto`] by default.
    pub fn inflate(self, inflate: Inflate) -> Self {
        Self { buffer: self.buffer.inflate(inflate), ..self }
    }

    /// As [`GpuBufferBuilder::verify_checksums`](crate::GpuBufferBuilder::verify_checksums).
    /// True by default.
    pub fn verify_checksums(self, verifies: bool) -> Self {
        Self { buffer: self.buffer.verify_checksums(verifies), ..self }
    }

    /// How data gets from host memory to the device. [`Transfer::Pinned`] by default.
    pub fn transfer(self, transfer: Transfer) -> Self {
        Self { buffer: self.buffer.transfer(transfer), ..self }
    }

    /// Where the fetch and decompress threads run, and where their staging is allocated.
    /// [`Placement::NearDevice`] by default.
    pub fn placement(self, placement: Placement) -> Self {
        Self { buffer: self.buffer.placement(placement), ..self }
    }

    /// Copies each block that is played into `cache`, and does not load blocks that are cached. The
    /// frames are on the cache's device, and the cache is not part of [`Self::memory`].
    ///
    /// Other frames of the same [`Series`](crate::Series) find the cached blocks too, if their channels, steps,
    /// blocks and [`Self::verify_checksums`] are the same.
    pub fn cache(self, cache: &Cache) -> Self {
        Self { cache: Some(cache.clone()), ..self }
    }

    /// Whether an epoch reuses the blocks that an earlier epoch left in the ring. True by default; a
    /// benchmark should turn it off.
    pub fn reuse_between_epochs(self, reuses: bool) -> Self {
        Self { reuses_between_epochs: reuses, ..self }
    }

    /// Whether two batches are allocated at the start, within the budget. True by default. A caller of
    /// [`Samples::poll_into`] needs none. Without them, the first call that needs them allocates them.
    pub fn reserve_batches(self, reserves: bool) -> Self {
        Self { reserves_batches: reserves, ..self }
    }

    /// Allocates all the memory that is needed, and starts prefetching.
    pub fn build(self) -> Result<Frames> {
        if self.follows {
            return self.start_following();
        }
        self.start(self.resolve_frames()?, None)
    }

    /// As [`Self::build`], for batches of `size` windows that are assembled on the device.
    pub fn batches(self, size: usize) -> Result<Batches> {
        check_count("windows in a batch", size, usize::MAX)?;
        let (resolved, samples) = if self.has_sample_options() {
            self.check_window_shape()?;
            let WindowShape { len, spacing, .. } = self.window_shape;
            let offsets = (0..len).map(|frame| Offset::Steps((frame * spacing) as i64));
            let stack = Stack::new(self.buffer.requested_channels()?).window(offsets);
            self.resolve_stacks(&[(String::new(), stack)])?
        } else {
            let resolved = self.resolve()?;
            let samples = plan_single_stack(&resolved.buffer_plan.channels, &resolved.sources)?;
            (resolved, samples)
        };
        self.start_samples(resolved, samples, size).map(|samples| Batches { samples })
    }

    /// As [`Self::batches`], with one array for each named stack. The stacks take the place of
    /// [`Self::variables`], [`Self::window`] and [`Self::spacing`].
    ///
    /// Samples are counted along the first channel that is not static, leaving out stacks that
    /// [hold](Stack::hold) their last value. The options that choose steps apply to that channel.
    pub fn samples(
        self,
        stacks: impl IntoIterator<Item = (impl Into<String>, Stack)>,
        size: usize,
    ) -> Result<Samples> {
        check_count("samples in a batch", size, usize::MAX)?;
        if self.window_shape.len != 1 || self.window_shape.spacing != 1 {
            let fault = "with stacks, give each stack its window, and no common window or spacing";
            return Err(Error::InvalidArgument(fault.into()));
        }
        let stacks: Vec<_> = stacks.into_iter().map(|(name, stack)| (name.into(), stack)).collect();
        let (resolved, samples) = self.resolve_stacks(&stacks)?;
        self.start_samples(resolved, samples, size)
    }
}
