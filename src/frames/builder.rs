//! The options of [`Frames`].

use std::ops::{Bound, RangeBounds};

use crate::frames::order::epoch::Shuffle;
use crate::frames::order::windows::{MAX_STEPS, WindowShape};
use crate::frames::{Batches, Frames, OnBadFile};
use crate::util::cores::CoreShare;
use crate::{
    Cache, Channel, Device, GpuBuffer, GpuBufferBuilder, Inflate, Member, Output, Placement,
    Result, Series, Span, Time, Transfer,
};

#[derive(Debug, Clone)]
pub(super) enum StepSelection {
    Span(Span),
    List(Vec<usize>),
}

/// Options for [`Frames`] and [`Batches`].
#[derive(Debug, Clone)]
#[must_use]
pub struct FramesBuilder {
    pub(super) series: Series,
    pub(crate) buffer: GpuBufferBuilder,
    /// The region of every channel. It names no variable.
    pub(super) region: Channel,
    pub(super) chosen: StepSelection,
    pub(super) times: Option<(Bound<Time>, Bound<Time>)>,
    pub(super) sliding: WindowShape,
    pub(super) reverse: bool,
    pub(super) looping: bool,
    pub(super) keeps_blocks: bool,
    pub(super) shuffle: Option<(Shuffle, u64)>,
    /// The rank and the world size.
    pub(super) shard: Option<(usize, usize)>,
    pub(super) equal_shards: Option<bool>,
    pub(super) cache: Option<Cache>,
    pub(super) on_bad_file: OnBadFile,
    pub(super) drop_last: bool,
}

/// What a frame holds.
impl FramesBuilder {
    pub(super) fn new(series: &Series) -> Self {
        Self {
            series: series.clone(),
            buffer: GpuBuffer::builder(series),
            region: Channel::new(""),
            chosen: StepSelection::Span((..).into()),
            times: None,
            sliding: WindowShape { len: 1, spacing: 1, hop: 1, skips_gaps: false },
            reverse: false,
            looping: false,
            keeps_blocks: true,
            shuffle: None,
            shard: None,
            equal_shards: None,
            cache: None,
            on_bad_file: OnBadFile::Stop,
            drop_last: false,
        }
    }

    /// Names of variables, or [`Channel`]s. They must have the same steps, or be static. By
    /// default, the series' one data variable.
    pub fn variables(self, variables: impl IntoIterator<Item = impl Into<Channel>>) -> Self {
        Self { buffer: self.buffer.variables(variables), ..self }
    }

    /// [`Channel::select`], for each channel that has the dimension and no selection of its own.
    pub fn select(self, dimension: impl Into<String>, indices: impl Into<Span>) -> Self {
        Self { region: self.region.select(dimension, indices), ..self }
    }

    /// [`Channel::pick`], for the same channels as [`Self::select`].
    pub fn pick(
        self,
        dimension: impl Into<String>,
        indices: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self { region: self.region.pick(dimension, indices), ..self }
    }

    /// [`Channel::at`], for the same channels as [`Self::select`].
    pub fn at(self, dimension: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        Self { region: self.region.at(dimension, values), ..self }
    }

    /// [`Channel::between`], for the same channels as [`Self::select`].
    pub fn between(self, dimension: impl Into<String>, from: f64, to: f64) -> Self {
        Self { region: self.region.between(dimension, from, to), ..self }
    }

    /// [`Channel::flip`], for each channel that has the dimension, whatever it selects itself.
    pub fn flip(self, dimension: impl Into<String>) -> Self {
        Self { region: self.region.flip(dimension), ..self }
    }

    /// The type of the frames. [`Output::F32`] by default.
    pub fn output(self, output: Output) -> Self {
        Self { buffer: self.buffer.output(output), ..self }
    }

    /// What missing values become, as for [`GpuBufferBuilder::sentinel`].
    pub fn sentinel(self, value: f64) -> Self {
        Self { buffer: self.buffer.sentinel(value), ..self }
    }
}

/// Which windows there are.
impl FramesBuilder {
    /// Chooses a range of steps, with a stride. All by default.
    pub fn steps(self, steps: impl Into<Span>) -> Self {
        Self { chosen: StepSelection::Span(steps.into()), ..self }
    }

    /// Chooses these steps in this order, in place of a range. They may repeat.
    pub fn step_list(self, steps: impl IntoIterator<Item = usize>) -> Self {
        Self {
            chosen: StepSelection::List(steps.into_iter().take(MAX_STEPS + 1).collect()),
            ..self
        }
    }

    /// Keeps only those of the chosen steps whose times lie in a range.
    pub fn times(self, times: impl RangeBounds<Time>) -> Self {
        Self { times: Some((times.start_bound().cloned(), times.end_bound().cloned())), ..self }
    }

    /// The frames in a window. 1 by default. Windows slide over the chosen steps and never leave
    /// them, and a step that they share is loaded once.
    pub fn window(self, frames: usize) -> Self {
        Self { sliding: WindowShape { len: frames, ..self.sliding }, ..self }
    }

    /// How many chosen steps one frame of a window is from the next. 1 by default; of hourly steps,
    /// a window of 3 with a spacing of 6 is t - 6 h, t and t + 6 h.
    pub fn spacing(self, spacing: usize) -> Self {
        Self { sliding: WindowShape { spacing, ..self.sliding }, ..self }
    }

    /// How many chosen steps one window starts after the last. 1 by default.
    pub fn hop(self, hop: usize) -> Self {
        Self { sliding: WindowShape { hop, ..self.sliding }, ..self }
    }

    /// Whether windows are left out that cross a gap or a repeat in time, or a jump in the list of
    /// steps.
    pub fn skip_gaps(self, skips_gaps: bool) -> Self {
        Self { sliding: WindowShape { skips_gaps, ..self.sliding }, ..self }
    }
}

/// The order of the windows.
impl FramesBuilder {
    /// Whether play starts from the last window, and goes backwards.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// Whether the next epoch follows each, without end.
    pub fn looping(self, looping: bool) -> Self {
        Self { looping, ..self }
    }

    /// Shuffles each epoch. The order is the same on any machine and with any number of threads.
    /// That of [`Shuffle::Blocks`] depends on [`Self::memory`], and on the size of frames and
    /// batches.
    pub fn shuffle(self, shuffle: Shuffle, seed: u64) -> Self {
        Self { shuffle: Some((shuffle, seed)), ..self }
    }

    /// Takes one of `world_size` disjoint shards of each epoch.
    ///
    /// All have the same length, so up to `world_size - 1` windows are in none. Only the blocks at
    /// a shard's two ends are shared with another. A shard that skips a bad window gives another of
    /// its own in that place.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { shard: Some((rank, world_size)), ..self }
    }

    /// Takes the part of one member of a [`Group`](crate::Group): its device, a shard of each epoch,
    /// and its share of the reader threads.
    ///
    /// Every window goes to one member, so their lengths may differ by one. With [`Self::shard`]
    /// too, each rank's group has one size, and the shards of all members are equal.
    pub fn member(mut self, member: &Member) -> Self {
        self.buffer.share = CoreShare { rank: member.rank(), of: member.group_size() };
        self.device(member.device().clone())
    }

    /// Whether shards have one length, as steps that synchronise need; or else give every window
    /// once, as statistics do. By default they are equal where [`Self::shard`] is given.
    pub fn equal_shards(self, are_equal: bool) -> Self {
        Self { equal_shards: Some(are_equal), ..self }
    }

    /// What a file that cannot be read leads to. [`OnBadFile::Stop`] by default.
    pub fn on_bad_file(self, on_bad_file: OnBadFile) -> Self {
        Self { on_bad_file, ..self }
    }

    /// Whether [`Self::batches`] leaves out an epoch's last batch where that is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}

/// What it may use.
impl FramesBuilder {
    /// Where the frames are. [`Device::auto`] by default.
    pub fn device(self, device: Device) -> Self {
        Self { buffer: self.buffer.device(device), ..self }
    }

    /// Bytes of device memory for everything: blocks, staging, scratch, static variables and batches. It sets
    /// how far is read ahead.
    ///
    /// By default the lesser of 4 GiB and a quarter of what is free, of which a single pass in order
    /// takes only what keeps the readers busy. So that its order is the same everywhere, a
    /// block-wise shuffle is planned for 4 GiB, and takes what that plan needs however little is free.
    pub fn memory(self, bytes: usize) -> Self {
        Self { buffer: self.buffer.memory(bytes), ..self }
    }

    /// The number of reader threads. Its default is that of [`GpuBufferBuilder::threads`]. The
    /// [members](Self::member) of a group divide either between them.
    pub fn threads(self, threads: usize) -> Self {
        Self { buffer: self.buffer.threads(threads), ..self }
    }

    /// The most reads in flight, as for [`GpuBufferBuilder::reads`]. Members divide these too.
    pub fn reads(self, reads: usize) -> Self {
        Self { buffer: self.buffer.reads(reads), ..self }
    }

    /// As [`GpuBufferBuilder::share_node`]. It has no bearing on the order.
    pub fn share_node(self, rank: usize, ranks: usize) -> Self {
        Self { buffer: self.buffer.share_node(rank, ranks), ..self }
    }

    /// Where deflated chunks are inflated. [`Inflate::Auto`] by default.
    pub fn inflate(self, inflate: Inflate) -> Self {
        Self { buffer: self.buffer.inflate(inflate), ..self }
    }

    /// How what the readers have read gets to the device. [`Transfer::Pinned`] by default.
    pub fn transfer(self, transfer: Transfer) -> Self {
        Self { buffer: self.buffer.transfer(transfer), ..self }
    }

    /// Where the readers run, and their staging lies. [`Placement::NearDevice`] by default.
    pub fn placement(self, placement: Placement) -> Self {
        Self { buffer: self.buffer.placement(placement), ..self }
    }

    /// Keeps a copy of each block that is played in `cache`, and reads none that is there. The frames
    /// are on the cache's device, and the cache is not part of [`Self::memory`].
    ///
    /// Other frames of the same [`Series`] find those blocks too, where their channels, steps and
    /// blocks are the same.
    pub fn cache(self, cache: &Cache) -> Self {
        Self { cache: Some(cache.clone()), ..self }
    }

    /// Whether an epoch uses blocks that an earlier one left in the ring. It does by default; a
    /// benchmark should not.
    pub fn reuse_between_epochs(self, keeps_blocks: bool) -> Self {
        Self { keeps_blocks, ..self }
    }

    /// Allocates all that is needed, and starts reading ahead.
    pub fn build(self) -> Result<Frames> {
        let (prepared, windows) = self.prepare()?;
        self.start(prepared, windows, 0)
    }

    /// As [`Self::build`], for batches of `size` windows that are assembled on the device.
    pub fn batches(self, size: usize) -> Result<Batches> {
        Batches::new(&self, size)
    }
}
