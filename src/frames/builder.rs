//! [`FramesBuilder`]: the options as the caller gave them, and the methods that choose what is played.

use std::ops::RangeBounds;

use super::order::epoch::Shuffle;
use super::order::windows::{MAX_STEPS, WindowShape};
use super::periods::{Periods, StepSelection};
use super::prefetch::prefetcher::OnBadFile;
use crate::util::cores::CoreShare;
use crate::{
    Cache, Channel, GpuBuffer, GpuBufferBuilder, Member, Output, Result, Series, Span, Station,
    Time,
};

#[derive(Debug, Clone, Copy)]
pub(super) struct ShardOption {
    pub rank: usize,
    pub world_size: usize,
}

/// Options for [`Frames`](crate::Frames), [`Batches`](crate::Batches) and [`Samples`](crate::Samples).
#[derive(Debug, Clone)]
#[must_use]
pub struct FramesBuilder {
    pub(super) series: Series,
    pub(crate) buffer: GpuBufferBuilder,
    /// The region that is common to all channels, kept as a channel that names no variable.
    pub(super) region: Channel,
    pub(super) step_selection: StepSelection,
    pub(super) periods: Periods,
    pub(super) window_shape: WindowShape,
    pub(super) reverse: bool,
    pub(super) looping: bool,
    pub(super) follows: bool,
    pub(super) reuses_between_epochs: bool,
    pub(super) shuffle: Option<Shuffle>,
    /// Of the shuffle and of the crops.
    pub(super) seed: u64,
    pub(super) shard: Option<ShardOption>,
    pub(super) equal_shards: Option<bool>,
    pub(super) cache: Option<Cache>,
    pub(super) on_bad_file: OnBadFile,
    pub(super) drop_last: bool,
    pub(super) reserves_batches: bool,
    /// Each cropped dimension, with the length of the crop.
    pub(super) crop: Vec<(String, usize)>,
    pub(super) crops_per_frame: usize,
    pub(super) drawn_dimensions: Vec<String>,
    pub(super) member_names: Vec<String>,
}

/// What a frame holds.
impl FramesBuilder {
    pub(super) fn new(series: &Series) -> Self {
        Self {
            series: series.clone(),
            buffer: GpuBuffer::builder(series),
            region: Channel::new(""),
            step_selection: StepSelection::Span((..).into()),
            periods: Periods::default(),
            window_shape: WindowShape { len: 1, spacing: 1, hop: 1, skips_gaps: false },
            reverse: false,
            looping: false,
            follows: false,
            reuses_between_epochs: true,
            shuffle: None,
            seed: 0,
            shard: None,
            equal_shards: None,
            cache: None,
            on_bad_file: OnBadFile::Stop,
            drop_last: false,
            reserves_batches: true,
            crop: Vec::new(),
            crops_per_frame: 1,
            drawn_dimensions: Vec::new(),
            member_names: Vec::new(),
        }
    }

    /// Names of variables, or [`Channel`]s. They must have the same steps, or be static. By
    /// default, the series' one data variable.
    pub fn variables(self, variables: impl IntoIterator<Item = impl Into<Channel>>) -> Self {
        Self { buffer: self.buffer.variables(variables), ..self }
    }

    /// [`Channel::select`], for each channel that has the dimension and does not select from it itself.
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

    /// [`Channel::at_labels`], for the same channels as [`Self::select`].
    pub fn at_labels(
        self,
        dimension: impl Into<String>,
        labels: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { region: self.region.at_labels(dimension, labels), ..self }
    }

    /// [`Channel::nearest`], for the same channels as [`Self::select`].
    pub fn nearest(
        self,
        dimension: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        Self { region: self.region.nearest(dimension, values), ..self }
    }

    /// [`Channel::stations`], for each channel that has none of its own.
    pub fn stations(self, stations: impl IntoIterator<Item = Station>) -> Self {
        Self { region: self.region.stations(stations), ..self }
    }

    /// [`Channel::between`], for the same channels as [`Self::select`].
    pub fn between(self, dimension: impl Into<String>, from: f64, to: f64) -> Self {
        Self { region: self.region.between(dimension, from, to), ..self }
    }

    /// [`Channel::flip`], for each channel that has the dimension, whatever the channel selects.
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
        Self { step_selection: StepSelection::Span(steps.into()), ..self }
    }

    /// Chooses these steps in this order, in place of a range. Steps may repeat.
    pub fn step_list(self, steps: impl IntoIterator<Item = usize>) -> Self {
        Self {
            step_selection: StepSelection::List(steps.into_iter().take(MAX_STEPS + 1).collect()),
            ..self
        }
    }

    /// Keeps only the chosen steps whose times lie in a range.
    pub fn times(self, times: impl RangeBounds<Time>) -> Self {
        self.periods([times])
    }

    /// Keeps only the chosen steps whose times lie in any of several ranges, in place of [`Self::times`]. No
    /// window leaps over the steps between two of them.
    pub fn periods(self, periods: impl IntoIterator<Item = impl RangeBounds<Time>>) -> Self {
        Self { periods: Periods::new(periods), ..self }
    }

    /// The number of frames in a window. 1 by default. Windows slide over the chosen steps and never
    /// leave them. A step that several windows share is loaded once.
    pub fn window(self, frames: usize) -> Self {
        Self { window_shape: WindowShape { len: frames, ..self.window_shape }, ..self }
    }

    /// How many chosen steps one frame of a window is from the next. 1 by default; of hourly steps,
    /// a window of 3 with a spacing of 6 is t - 6 h, t and t + 6 h.
    pub fn spacing(self, spacing: usize) -> Self {
        Self { window_shape: WindowShape { spacing, ..self.window_shape }, ..self }
    }

    /// How many chosen steps one window starts after the last. 1 by default.
    pub fn hop(self, hop: usize) -> Self {
        Self { window_shape: WindowShape { hop, ..self.window_shape }, ..self }
    }

    /// Whether to leave out windows that cross a gap or a repeat in time, or a jump in the list of
    /// steps. Otherwise such windows are given, and one warning counts them.
    pub fn skip_gaps(self, skips_gaps: bool) -> Self {
        Self { window_shape: WindowShape { skips_gaps, ..self.window_shape }, ..self }
    }
}

/// What only batches and samples have.
impl FramesBuilder {
    /// Crops each sample to `len` points of a dimension of the grid, at a random place. The place follows from
    /// the seed, the epoch and the sample, and wraps around where the grid's longitudes do.
    ///
    /// `len` counts the points of the first stack that has the dimension. The other stacks are cropped to
    /// the same area, whatever their resolution.
    pub fn crop(mut self, dimension: impl Into<String>, len: usize) -> Self {
        let dimension = dimension.into();
        self.crop.retain(|(name, _)| *name != dimension);
        self.crop.push((dimension, len));
        self
    }

    /// How many samples an epoch takes from the same frames, each with another crop. 1 by default.
    pub fn crops_per_frame(self, count: usize) -> Self {
        Self { crops_per_frame: count, ..self }
    }

    /// Makes a separate sample of each index of a dimension, such as an ensemble's members or a forecast's
    /// lead times.
    pub fn draw(mut self, dimension: impl Into<String>) -> Self {
        self.drawn_dimensions.push(dimension.into());
        self
    }

    /// Names the [joined](Series::join) series that are the members of an ensemble. A variable that they
    /// have gains the dimension `member`. That is an [axis](crate::Stack::axis) unless it is [drawn](Self::draw).
    pub fn ensemble(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { member_names: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether an option of this section is set.
    pub(super) fn has_sample_options(&self) -> bool {
        !(self.crop.is_empty()
            && self.crops_per_frame == 1
            && self.drawn_dimensions.is_empty()
            && self.member_names.is_empty())
    }

    /// The channel with the part of the common region that applies to it: the dimensions that its variable
    /// has, and those that `is_forced`.
    pub(super) fn with_region(
        &self,
        channel: Channel,
        is_forced: impl Fn(&str) -> bool,
    ) -> Result<Channel> {
        let variable = self.series.variable(channel.variable())?;
        Ok(channel
            .within(&self.region, |name| variable.dimensions().contains(&name) || is_forced(name)))
    }
}

/// The order of the windows.
impl FramesBuilder {
    /// Whether play starts from the last window, and goes backwards.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// Whether each epoch is followed by the next, without end.
    pub fn looping(self, looping: bool) -> Self {
        Self { looping, ..self }
    }

    /// Whether play goes on with the steps that a running program adds, in new files or to the last one.
    /// At the last step, `next` waits for more and a poll is `Pending`. Play ends only at the end of
    /// [`Self::steps`] or [`Self::times`].
    ///
    /// A step is given once its writer has closed the file. No lock is taken. Open the series with
    /// [`SeriesBuilder::follow`](crate::SeriesBuilder::follow), so that an incomplete file does not fail that.
    pub fn follow(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    /// Shuffles each epoch. The order is the same on any machine and with any number of threads.
    /// The order of [`Shuffle::Blocks`] depends on [`Self::memory`], and on the size of frames and
    /// batches. So does that of [`Shuffle::Auto`].
    ///
    /// Do not pair the batches of two iterators by giving both one seed: other channels or windows give
    /// another order. Take inputs and targets as [stacks](Self::samples) of one iterator.
    pub fn shuffle(self, shuffle: Shuffle, seed: u64) -> Self {
        Self { shuffle: Some(shuffle), seed, ..self }
    }

    /// Sets the seed that [`Self::shuffle`] also sets, for crops without a shuffle. 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes one of `world_size` disjoint shards of each epoch.
    ///
    /// All shards have the same length, so up to `world_size - 1` windows are in none. Unless the shuffle is
    /// exact, a shard shares only the blocks at its two ends with other shards. A shard that skips an
    /// unreadable window substitutes another of its windows.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { shard: Some(ShardOption { rank, world_size }), ..self }
    }

    /// Takes the part of one member of a [`Group`](crate::Group): its device, a shard of each epoch,
    /// and its share of the decompress threads.
    ///
    /// Every window goes to one member, so the members' epochs may differ in length by one. With
    /// [`Self::shard`] too, all ranks must have groups of the same size, and all shards are equal.
    pub fn member(mut self, member: &Member) -> Self {
        self.buffer.share = CoreShare { rank: member.rank(), count: member.group_size() };
        self.device(member.device().clone())
    }

    /// Whether all shards have the same length, as synchronous training needs; or else together give
    /// every window once, as statistics need. By default shards are equal if [`Self::shard`] is given.
    pub fn equal_shards(self, are_equal: bool) -> Self {
        Self { equal_shards: Some(are_equal), ..self }
    }

    /// What to do about a file that cannot be read. [`OnBadFile::Stop`] by default.
    pub fn on_bad_file(self, on_bad_file: OnBadFile) -> Self {
        Self { on_bad_file, ..self }
    }

    /// Whether to leave out the windows that need a frame of a Zarr array that has no stored chunk at all.
    /// They are left out as [`OnBadFile::Skip`] does it. By default such a frame holds the fill value, with
    /// one warning for each channel.
    pub fn skip_absent(mut self, skips: bool) -> Self {
        self.buffer.skips_absent = skips;
        self
    }

    /// Whether [`Self::batches`] leaves out an epoch's last batch if that batch is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}
