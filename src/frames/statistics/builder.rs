//! [`StatisticsBuilder`]: the options of statistics, beside those of their frames.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::pass::StatisticsPass;
use super::planes::PlaneLayout;
use super::sequence::Sequence;
use crate::buffer::lead_channel;
use crate::dataset::StatisticsData;
use crate::frames::builder::FramesBuilder;
use crate::frames::run_source::SourceOptions;
use crate::frames::sample::variants::{MEMBER_DIMENSION, channel_in_member, is_in_members};
use crate::{Channel, Error, Offset, Result, Statistics, Weights};

/// Options for [`Statistics`]. [`FramesBuilder::statistics`] gives them.
#[derive(Debug, Clone)]
#[must_use]
pub struct StatisticsBuilder {
    frames: FramesBuilder,
    tendency: Option<Offset>,
    weights: Option<Weights>,
    cancelled: Arc<AtomicBool>,
}

impl FramesBuilder {
    /// Goes on to the statistics of these channels, over the chosen steps of this shard.
    ///
    /// Each step counts once, so windows, the order and [`Self::equal_shards`] have no effect. Nor have
    /// the output type, the sentinel and the channels' normalisation. A clamp and `log1p` do. Crops are
    /// ignored. All members of an [ensemble](Self::ensemble), and all indices of a [drawn](Self::draw) dimension, are pooled.
    ///
    /// ```
    /// use ncfeed::{Frames, Offset, Series};
    ///
    /// let frames = Frames::builder(&Series::open("data/storm")?).variables(["T", "U"]);
    /// let statistics = frames.statistics().tendency(Offset::hours(6)).compute()?;
    /// assert_eq!(statistics.mean().len(), 12); // six levels of each
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn statistics(self) -> StatisticsBuilder {
        StatisticsBuilder { frames: self, tendency: None, weights: None, cancelled: Arc::default() }
    }
}

impl StatisticsBuilder {
    /// Also finds the standard deviation of `x(t + offset) - x(t)`, where both steps are chosen.
    ///
    /// A duration pairs the steps that are exactly that far apart. A number counts chosen steps, and
    /// leaves out the pairs that cross a gap or a repeat in time. A pair belongs to one shard, even if
    /// its steps lie in two.
    pub fn tendency(self, offset: impl Into<Offset>) -> Self {
        Self { tendency: Some(offset.into()), ..self }
    }

    /// Weights the means and the standard deviations: by `"area"`, or by the variable of this name.
    pub fn weights(self, weights: impl Into<Weights>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Once `flag` is set, the pass stops with [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: flag, ..self }
    }

    /// Makes the pass. The result has the same bits on any device, and with any budget and threads.
    pub fn compute(self) -> Result<Statistics> {
        let frames = &self.frames;
        let mut statistics = match frames.member_names.split_first() {
            None => self.clone().make_pass()?,
            Some((first, others)) => {
                let merge = |merged: Statistics, name: &String| {
                    merged.merge(&self.for_member(name)?.make_pass()?)
                };
                others.iter().try_fold(self.for_member(first)?.make_pass()?, merge)?
            }
        };
        let is_in_files =
            |name: &&String| frames.member_names.is_empty() || *name != MEMBER_DIMENSION;
        for name in frames.drawn_dimensions.iter().filter(is_in_files) {
            statistics = statistics.pooled_over(name).ok_or_else(|| {
                Error::InvalidArgument(format!(
                    "no channel has a dimension {name:?} before its grid to draw"
                ))
            })?;
        }
        Ok(statistics)
    }

    /// The same options, for the variables of one joined series.
    fn for_member(&self, name: &str) -> Result<Self> {
        let frames = &self.frames;
        let in_member = |channel: Channel| match is_in_members(
            &frames.series,
            &channel,
            &frames.member_names,
        ) {
            true => channel_in_member(&channel, name),
            false => channel,
        };
        let channels = frames.buffer.requested_channels()?.into_iter().map(in_member);
        Ok(Self { frames: frames.clone().variables(channels), ..self.clone() })
    }

    fn make_pass(self) -> Result<Statistics> {
        let options = SourceOptions::new(self.frames, self.cancelled)?;
        let steps = &lead_channel(options.channels()).steps;
        let sequence =
            Sequence::new(steps, options.chosen_steps()?, self.tendency, options.threads())?;
        let sequence = sequence.part_for(options.shard());
        let layout = PlaneLayout::new(&options, self.weights.as_ref())?;
        let totals = StatisticsPass::start(options, &layout, &sequence)?.run()?;
        Ok(Statistics::new(StatisticsData {
            channels: layout.entries,
            planes: totals.planes,
            weights: self.weights,
            tendency: self.tendency,
            step_count: totals.step_count as u64,
        }))
    }
}
