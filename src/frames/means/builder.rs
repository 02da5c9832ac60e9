//! [`MeansBuilder`]: the options of means, beside those of their frames.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::groups::{StepGroups, uses_time_bounds};
use super::record::Means;
use super::{by_plane, by_point};
use crate::buffer::lead_channel;
use crate::dataset::ProbeSteps;
use crate::frames::builder::FramesBuilder;
use crate::frames::order::shard::Shard;
use crate::frames::run_source::SourceOptions;
use crate::{Error, Grouping, Result, Weights};

/// Options for [`Means`]. [`FramesBuilder::mean`] gives them.
#[derive(Debug, Clone)]
#[must_use]
pub struct MeansBuilder {
    frames: FramesBuilder,
    grouping: Grouping,
    weights: Option<Weights>,
    reads_time_bounds: bool,
    cancelled: Arc<AtomicBool>,
}

impl FramesBuilder {
    /// Starts the options for the means over time of these channels, over the chosen steps of this shard.
    ///
    /// Each step counts once, so windows, the order and [`Self::equal_shards`] have no effect. Nor have
    /// the output type, the sentinel and the channels' normalisation. A clamp and `log1p` do.
    ///
    /// ```
    /// use ncfeed::{Frames, Grouping, Series};
    ///
    /// let frames = Frames::builder(&Series::open("data/storm")?).variables(["T"]);
    /// let means = frames.mean().by(Grouping::Hour).compute()?;
    /// assert_eq!(means.keys(), [1, 4, 7, 10, 13, 16, 19, 22]);
    /// assert_eq!(means.values("T")?.len(), 8 * 6 * 37 * 48);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn mean(self) -> MeansBuilder {
        MeansBuilder {
            frames: self,
            grouping: Grouping::All,
            weights: None,
            reads_time_bounds: true,
            cancelled: Arc::default(),
        }
    }
}

impl MeansBuilder {
    /// Which steps are averaged together. [`Grouping::All`] by default.
    pub fn by(self, grouping: Grouping) -> Self {
        Self { grouping, ..self }
    }

    /// First averages each level of each step over its grid, weighted by `"area"` or by the variable of
    /// this name.
    pub fn weights(self, weights: impl Into<Weights>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Whether a step that has time bounds is dated by the middle of that interval, and weighted by its length.
    /// True by default. Otherwise each step counts alike, at its own time.
    pub fn time_bounds(self, reads_time_bounds: bool) -> Self {
        Self { reads_time_bounds, ..self }
    }

    /// Once `flag` is set, the pass stops with [`Error::Cancelled`].
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: flag, ..self }
    }

    /// Makes the pass. The result has the same bits on any device, and with any budget and threads.
    pub fn compute(self) -> Result<Means> {
        self.compute_with_progress(|_| {})
    }

    /// As [`Self::compute`]. It calls `on_steps` with the number of steps that were read since the last call.
    pub fn compute_with_progress(self, mut on_steps: impl FnMut(usize)) -> Result<Means> {
        self.check()?;
        let options = SourceOptions::new(self.frames, self.cancelled)?;
        if let Some(channel) = options.channels().iter().find(|channel| channel.frame_len() == 0) {
            let fault = format!("{} has no mean: its frames are empty", channel.name);
            return Err(Error::InvalidArgument(fault));
        }
        let lead = Arc::clone(lead_channel(options.channels()));
        let mut chosen = options.chosen_steps()?;
        chosen.sort_unstable();
        chosen.dedup();
        if chosen.is_empty() {
            let fault = format!(
                "{} has no mean: none of its {} steps is selected",
                lead.name,
                lead.steps.len()
            );
            return Err(Error::InvalidArgument(fault));
        }
        // This looks at the steps of all shards, so that the shards agree and can be merged.
        // A mean by step needs no bounds, because each group is one step.
        let has_time_bounds = self.reads_time_bounds
            && self.grouping != Grouping::Step
            && uses_time_bounds(options.channels(), &chosen)?;
        let own = &chosen[Shard { is_equal: false, ..options.shard() }.range(chosen.len())];
        let mut groups =
            StepGroups::new(&lead.steps, own, self.grouping, has_time_bounds, options.threads())?;
        let channels = match &self.weights {
            Some(weights) => by_plane::average(&options, weights, &mut groups, &mut on_steps)?,
            None => by_point::average(&options, &mut groups, &mut on_steps)?,
        };
        Ok(Means {
            grouping: self.grouping,
            weights: self.weights,
            has_time_bounds,
            lead,
            probes: ProbeSteps::of(&chosen),
            groups: groups.groups,
            channels,
        })
    }

    fn check(&self) -> Result<()> {
        let fault = if self.grouping == Grouping::Step && self.weights.is_none() {
            "a mean by step needs weights, such as \"area\"; without them it would be the values themselves"
        } else if !self.frames.member_names.is_empty() || !self.frames.drawn_dimensions.is_empty() {
            "a mean takes neither members nor drawn dimensions; name each member's variable as a channel"
        } else {
            return Ok(());
        };
        Err(Error::InvalidArgument(fault.into()))
    }
}
