//! What [`Means`] hold, and the methods that read it.

use std::fmt;
use std::sync::Arc;

use super::groups::Group;
use crate::dataset::{ProbeSteps, ResolvedChannel};
use crate::{Dimension, Error, Geometry, Grouping, Result, Steps, Time, Weights};

/// The mean of each channel in each group of steps. [`FramesBuilder::mean`](crate::FramesBuilder::mean)
/// computes them.
///
/// Missing values are left out, and a mean of none is NaN. Only groups that have a chosen step are listed.
#[derive(Clone)]
pub struct Means {
    pub(super) grouping: Grouping,
    pub(super) weights: Option<Weights>,
    pub(super) has_time_bounds: bool,
    /// The channel whose steps were grouped.
    pub(super) lead: Arc<ResolvedChannel>,
    /// The steps at which coordinates are compared. They come from all shards, so each keeps the same coordinates.
    pub(super) probes: ProbeSteps,
    /// In the order of their keys.
    pub(super) groups: Vec<Group>,
    pub(super) channels: Vec<ChannelMeans>,
}

#[derive(Clone)]
pub(super) struct ChannelMeans {
    pub channel: Arc<ResolvedChannel>,
    /// How many of the frame's first dimensions remain. The others are averaged over.
    pub ndim: usize,
    /// Group after group.
    pub values: Vec<f64>,
    /// By group.
    pub weights: Vec<PointWeights>,
}

/// For each mean of a group, the sum of the weights of the steps that had a value.
#[derive(Clone)]
pub(super) enum PointWeights {
    Same(f64),
    Each(Vec<f64>),
}

impl PointWeights {
    pub fn at(&self, point: usize) -> f64 {
        match self {
            Self::Same(weight) => *weight,
            Self::Each(weights) => weights[point],
        }
    }
}

impl ChannelMeans {
    /// With zeros for the values and the weights.
    pub fn new(channel: &Arc<ResolvedChannel>, ndim: usize, group_count: usize) -> Result<Self> {
        let weights = vec![PointWeights::Same(0.0); group_count];
        let mut means = Self { channel: Arc::clone(channel), ndim, values: Vec::new(), weights };
        let len = means.group_len().saturating_mul(group_count);
        means.values = bytemuck::try_zeroed_vec(len)
            .map_err(|()| Error::out_of_host_memory(len.saturating_mul(size_of::<f64>())))?;
        Ok(means)
    }

    pub fn group_len(&self) -> usize {
        self.channel.frame_shape()[..self.ndim].iter().copied().fold(1, usize::saturating_mul)
    }

    pub fn group(&self, group: usize) -> &[f64] {
        &self.values[group * self.group_len()..][..self.group_len()]
    }

    pub fn group_mut(&mut self, group: usize) -> &mut [f64] {
        let len = self.group_len();
        &mut self.values[group * len..][..len]
    }

    /// Turns the sums of a group into means.
    pub fn divide(&mut self, group: usize, weights: PointWeights) {
        let divide = |(sum, weight): (&mut f64, &f64)| {
            let mean = *sum / weight;
            // Back ends differ in the bits of their NaNs.
            *sum = if mean.is_nan() { f64::NAN } else { mean };
        };
        let sums = self.group_mut(group).iter_mut();
        match &weights {
            PointWeights::Same(weight) => sums.for_each(|sum| divide((sum, weight))),
            PointWeights::Each(weights) => sums.zip(weights).for_each(divide),
        }
        self.weights[group] = weights;
    }
}

impl Means {
    /// Which steps were averaged together.
    pub fn grouping(&self) -> Grouping {
        self.grouping
    }

    /// The weights of the means over the grid, if those were taken.
    pub fn weights(&self) -> Option<&Weights> {
        self.weights.as_ref()
    }

    /// Whether the steps were dated and weighted by their time bounds.
    pub fn has_time_bounds(&self) -> bool {
        self.has_time_bounds
    }

    /// The [key](Grouping) of each group, ascending.
    pub fn keys(&self) -> Vec<i64> {
        self.groups.iter().map(|group| group.key).collect()
    }

    /// The number of steps that were counted in each group.
    pub fn step_counts(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group.step_count).collect()
    }

    /// For each group whose steps have times, the start of the earliest and the end of the latest.
    pub fn time_ranges(&self) -> Vec<Option<[Time; 2]>> {
        self.groups.iter().map(|group| group.times.map(|times| times.span)).collect()
    }

    /// All steps of the series, which the keys of [`Grouping::Step`] number.
    pub fn steps(&self) -> &Steps {
        &self.lead.steps
    }

    /// The names of the channels.
    pub fn channels(&self) -> impl ExactSizeIterator<Item = &str> {
        self.channels.iter().map(|means| &*means.channel.name)
    }

    /// The dimensions of one group of a channel: those of its frames, or with weights those before the grid.
    pub fn dimensions(&self, channel: &str) -> Result<Vec<Dimension>> {
        let means = self.find(channel)?;
        Ok(means.channel.dimensions(self.probes.first()).into_iter().take(means.ndim).collect())
    }

    /// Where a channel's points lie, at the first chosen step.
    pub fn geometry(&self, channel: &str) -> Result<Option<Geometry>> {
        self.find(channel).map(|means| means.channel.geometry(self.probes.first()))
    }

    /// The names of those coordinates of [`Self::geometry`] that differ between the chosen steps, and so
    /// describe no mean. It reads them at up to four steps.
    #[doc(hidden)]
    pub fn changing_coordinates(&self, channel: &str) -> Result<Vec<String>> {
        let resolved = &self.find(channel)?.channel;
        let mut names = Vec::new();
        for coordinate in self.geometry(channel)?.iter().flat_map(Geometry::coordinates) {
            if !self.probes.agree_on(resolved, &coordinate)? {
                names.push(coordinate.name().into());
            }
        }
        Ok(names)
    }

    /// A channel's means, with the shape `[groups, ...dimensions]`.
    pub fn values(&self, channel: &str) -> Result<&[f64]> {
        self.find(channel).map(|means| &*means.values)
    }

    /// The values of all channels, with no copy.
    #[doc(hidden)]
    pub fn into_values(self) -> Vec<Vec<f64>> {
        self.channels.into_iter().map(|means| means.values).collect()
    }

    /// For each of [`Self::values`], the number of steps that had a value, or with time bounds their seconds.
    #[doc(hidden)]
    pub fn counts(&self, channel: &str) -> Result<Vec<f64>> {
        let means = self.find(channel)?;
        let points = 0..means.group_len();
        let of_groups =
            means.weights.iter().map(|weights| points.clone().map(|point| weights.at(point)));
        Ok(of_groups.flatten().collect())
    }

    /// How a channel was averaged, as CF's attribute `cell_methods` says it. `time` names the step dimension.
    #[doc(hidden)]
    pub fn cell_methods(&self, channel: &str, time: &str) -> Result<String> {
        let means = self.find(channel)?;
        let attributes = means.channel.steps.attributes(0);
        let mut methods = Vec::from_iter(attributes.text("cell_methods").map(String::from));
        methods.extend(
            self.weights.as_ref().map(|weights| format!("area: mean (weighted by {weights})")),
        );
        let weighting = if self.has_time_bounds { "weighted by duration" } else { "unweighted" };
        let cycle = if self.grouping == Grouping::Hour { "days" } else { "years" };
        methods.extend(match self.grouping {
            Grouping::Step => None,
            grouping if grouping.is_cyclic() => {
                Some(format!("{time}: mean within {cycle} {time}: mean over {cycle} ({weighting})"))
            }
            _ => Some(format!("{time}: mean ({weighting})")),
        });
        Ok(methods.join(" "))
    }

    fn find(&self, channel: &str) -> Result<&ChannelMeans> {
        self.channels.iter().find(|means| means.channel.name == channel).ok_or_else(|| {
            let fault = format!(
                "the means have no channel {channel:?}; they have: {}",
                self.channel_names()
            );
            Error::InvalidArgument(fault)
        })
    }

    pub(super) fn channel_names(&self) -> String {
        self.channels().collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Debug for Means {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Means({} by {}, {} groups)",
            self.channel_names(),
            self.grouping,
            self.groups.len()
        )
    }
}
