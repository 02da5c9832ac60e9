//! Averages each plane of each step over its grid on the device, and those means over time on the host.

use super::groups::{GroupedStep, StepGroups};
use super::record::{ChannelMeans, PointWeights};
use crate::dataset::{PlaneSummary, ResolvedChannel, WeightedGrid};
use crate::frames::run_source::SourceOptions;
use crate::ops::WeightedPlanes;
use crate::{Error, Result, Weights};

/// The means are fetched from the device once this many steps are waiting.
const MAX_PENDING_STEPS: usize = 4096;

pub(super) fn average(
    options: &SourceOptions,
    weights: &Weights,
    groups: &mut StepGroups,
    on_steps: &mut dyn FnMut(usize),
) -> Result<Vec<ChannelMeans>> {
    let mut channels = Vec::new();
    let mut weight_bytes = 0;
    for channel in options.channels() {
        let grid =
            WeightedGrid::new(options.series(), &channel.name, channel.dimensions(0), weights)?;
        check_keeps_levels(channel, &grid)?;
        weight_bytes += size_of_val(grid.weights.as_slice());
        let means = ChannelMeans::new(channel, grid.level_ndim, groups.groups.len())?;
        let stream = options.device().high_priority_stream()?;
        channels.push(ChannelSums {
            planes: WeightedPlanes::new(stream, &grid.weights, channel.frame_len())?,
            weights: vec![0.0; means.values.len()],
            means,
        });
    }

    let mut source = options.start(groups.step_numbers(), weight_bytes, 1)?;
    let mut pending: Vec<GroupedStep> = Vec::new();
    while let Some(run) = source.next()? {
        for (channel, field) in channels.iter_mut().zip(run.run.fields()) {
            channel.planes.start(&field)?;
        }
        pending.extend(&groups.steps[run.positions.clone()]);
        on_steps(run.positions.len());
        if pending.len() >= MAX_PENDING_STEPS {
            add_pending(&mut channels, &mut pending, groups)?;
        }
    }
    add_pending(&mut channels, &mut pending, groups)?;
    Ok(channels.into_iter().map(ChannelSums::into_means).collect())
}

/// A plane is contiguous, so it takes in every dimension after the first of the grid.
fn check_keeps_levels(channel: &ResolvedChannel, grid: &WeightedGrid) -> Result<()> {
    grid.inner_levels.as_ref().map_or(Ok(()), |levels| {
        Err(Error::InvalidArgument(format!(
            "{} cannot be averaged level by level, because {} comes after a dimension of its grid; select one of its points",
            channel.name,
            levels.name()
        )))
    })
}

fn add_pending(
    channels: &mut [ChannelSums],
    pending: &mut Vec<GroupedStep>,
    groups: &mut StepGroups,
) -> Result<()> {
    for channel in channels {
        let frames = channel.planes.finish()?;
        let is_static = channel.means.channel.is_static;
        for (number, step) in pending.iter().enumerate() {
            channel.add(step, &frames[if is_static { 0 } else { number }]);
        }
    }
    pending.drain(..).for_each(|step| groups.groups[step.group].step_count += 1);
    Ok(())
}

struct ChannelSums {
    planes: WeightedPlanes,
    /// Its values are sums until [`Self::into_means`].
    means: ChannelMeans,
    /// The sum of the weights of the steps behind each of those values.
    weights: Vec<f64>,
}

impl ChannelSums {
    fn add(&mut self, step: &GroupedStep, planes: &[PlaneSummary]) {
        let weights = &mut self.weights[step.group * planes.len()..];
        let totals = self.means.group_mut(step.group).iter_mut().zip(weights);
        for ((sum, weight), plane) in totals.zip(planes) {
            if !plane.values.is_empty() {
                *sum += step.weight * plane.values.mean();
                *weight += step.weight;
            }
        }
    }

    fn into_means(mut self) -> ChannelMeans {
        for (group, weights) in self.weights.chunks(self.means.group_len()).enumerate() {
            self.means.divide(group, PointWeights::Each(weights.into()));
        }
        self.means
    }
}
