//! Checks a channel's transform, means and standard deviations against its region, and lays them out
//! by level.

use std::sync::Arc;

use super::channel::{Channel, GivenScaling, Scaling};
use super::dimension::Dimension;
use super::region::position_of;
use crate::dataset::catalog::FileVariable;
use crate::dataset::statistics::Statistics;
use crate::decode::{Normalisation, Transform};
use crate::{Error, Output, Result};

/// The mean and the deviation that change no value.
pub(super) const UNSCALED: [f64; 2] = [0.0, 1.0];

/// A mean and a deviation for each combination of the points of some neighbouring frame dimensions.
struct LevelTable {
    levels: Vec<[f64; 2]>,
    /// The position in the frame of the first dimension after those.
    inner_axis: usize,
}

/// Returns `None` if the channel is neither transformed nor normalised, or has no levels.
pub(super) fn resolve_normalisation(
    file: &FileVariable,
    channel: &Channel,
    dimensions: &[Dimension],
    output: Output,
) -> Result<Option<Arc<Normalisation>>> {
    let transform = checked_transform(channel, output)?;
    if channel.is_normalised() && output == Output::Raw {
        return Err(cannot_normalise(channel, "its frames are raw"));
    }
    let LevelTable { levels, inner_axis } = match &channel.scaling {
        Some(Scaling::Given(given)) => given_levels(file, channel, dimensions, given)?,
        Some(Scaling::Statistics(statistics)) => {
            levels_from_statistics(channel, dimensions, statistics)?
        }
        None if transform.is_some() => LevelTable { levels: vec![UNSCALED], inner_axis: 0 },
        None => return Ok(None),
    };
    for &[mean, std] in &levels {
        if !(mean.is_finite() && std.is_finite() && std > 0.0) {
            let problem = format!(
                "the mean {mean} must be finite, and the deviation {std} finite and positive"
            );
            return Err(cannot_normalise(channel, &problem));
        }
    }
    let inner_lens = dimensions[inner_axis..].iter().map(Dimension::len);
    let level_len = inner_lens.fold(1, usize::saturating_mul).max(1);
    Ok((!levels.is_empty()).then(|| Arc::new(Normalisation { levels, level_len, transform })))
}

fn cannot_normalise(channel: &Channel, problem: &str) -> Error {
    Error::InvalidArgument(format!("{} cannot be normalised: {problem}", channel.name()))
}

fn checked_transform(channel: &Channel, output: Output) -> Result<Option<Transform>> {
    let Transform { low, high, .. } = channel.transform;
    let name = channel.name();
    let is_range = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
    if !is_range {
        let fault = format!("{name} cannot be clamped: no number lies from {low} up to {high}");
        return Err(Error::InvalidArgument(fault));
    }
    let transform = Some(channel.transform).filter(|&transform| transform != Transform::IDENTITY);
    if transform.is_some() && output == Output::Raw {
        let fault = format!("{name} cannot take a clamp or log1p: its frames are raw");
        return Err(Error::InvalidArgument(fault));
    }
    Ok(transform)
}

fn given_levels(
    file: &FileVariable,
    channel: &Channel,
    dimensions: &[Dimension],
    GivenScaling { dimension, means, stds }: &GivenScaling,
) -> Result<LevelTable> {
    let level_axis =
        dimension.as_ref().map(|name| position_of(file, dimensions, name)).transpose()?;
    let level_count = level_axis.map_or(1, |axis| dimensions[axis].len());
    if means.len() != level_count || stds.len() != level_count {
        let problem = format!(
            "it has {level_count} level(s), but {} means and {} deviations",
            means.len(),
            stds.len()
        );
        return Err(cannot_normalise(channel, &problem));
    }
    let mut levels: Vec<_> = means.iter().zip(stds).map(|(&mean, &std)| [mean, std]).collect();
    if dimension.as_ref().is_some_and(|name| channel.flips.contains(name)) {
        levels.reverse();
    }
    Ok(LevelTable { levels, inner_axis: level_axis.map_or(0, |axis| axis + 1) })
}

fn levels_from_statistics(
    channel: &Channel,
    dimensions: &[Dimension],
    statistics: &Statistics,
) -> Result<LevelTable> {
    let refuse = |problem: String| cannot_normalise(channel, &problem);
    if statistics.step_count() == 0 {
        return Err(refuse("its statistics are of no steps".into()));
    }
    let (entry, planes) = statistics.find(channel.name()).map_err(refuse)?;
    if entry.transform.takes_log1p != channel.transform.takes_log1p {
        return Err(refuse("only one of the channel and its statistics takes log1p".into()));
    }

    // For each frame dimension that the statistics have, how far each point moves through their planes.
    let mut plane_offsets: Vec<Option<Vec<usize>>> = vec![None; dimensions.len()];
    let mut stride = planes.len();
    for known in &entry.levels {
        stride /= known.len();
        let name = &known.name;
        let axis = dimensions.iter().position(|dimension| dimension.name() == name);
        let axis = axis.ok_or_else(|| {
            refuse(format!("its statistics are by {name}, and it has no such dimension"))
        })?;
        let positions = known.positions_of(&dimensions[axis].as_levels()?).map_err(refuse)?;
        plane_offsets[axis] = Some(positions.iter().map(|position| position * stride).collect());
    }

    let first_axis = plane_offsets.iter().position(Option::is_some).unwrap_or(0);
    let inner_axis = plane_offsets.iter().rposition(Option::is_some).map_or(0, |axis| axis + 1);
    let mut plane_of_level = vec![0];
    for axis in first_axis..inner_axis {
        let offsets = plane_offsets[axis].take().unwrap_or_else(|| vec![0; dimensions[axis].len()]);
        let within = |&outer: &usize| offsets.iter().map(move |offset| outer + offset);
        plane_of_level = plane_of_level.iter().flat_map(within).collect();
    }
    let level = |&plane: &usize| match planes[plane].values {
        moments if moments.is_empty() => UNSCALED,
        moments if moments.std() == 0.0 => [moments.mean(), 1.0],
        moments => [moments.mean(), moments.std()],
    };
    Ok(LevelTable { levels: plane_of_level.iter().map(level).collect(), inner_axis })
}
