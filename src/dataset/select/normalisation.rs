//! Checks a channel's means and standard deviations against its region, and lays them out by level.

use std::sync::Arc;

use super::channel::{Channel, Statistics};
use super::region::frame_axis;
use crate::dataset::catalog::FileVariable;
use crate::decode::Normalisation;
use crate::layout::Indices;
use crate::{Error, Output, Result};

/// Returns `None` if the channel is not normalised, or has no levels.
pub(super) fn resolve_normalisation(
    file: &FileVariable,
    channel: &Channel,
    region: &[Indices],
    output: Output,
) -> Result<Option<Arc<Normalisation>>> {
    let Some(Statistics { dimension, means, stds }) = &channel.statistics else { return Ok(None) };
    let level_axis = dimension.as_ref().map(|name| frame_axis(file, name)).transpose()?;
    let level_count = level_axis.map_or(1, |axis| region[axis].len());
    let inner_region = level_axis.map_or(region, |axis| &region[axis + 1..]);

    let mut levels: Vec<_> = means.iter().zip(stds).map(|(&mean, &std)| [mean, std]).collect();
    if dimension.as_ref().is_some_and(|name| channel.flips.contains(name)) {
        levels.reverse();
    }

    let invalid = |problem: &str| {
        Err(Error::InvalidArgument(format!("{} cannot be normalised: {problem}", channel.name())))
    };
    if output == Output::Raw {
        return invalid("its frames are raw");
    }
    if means.len() != level_count || stds.len() != level_count {
        return invalid(&format!(
            "it has {level_count} level(s), but {} means and {} deviations",
            means.len(),
            stds.len()
        ));
    }
    for &[mean, std] in &levels {
        if !(mean.is_finite() && std.is_finite() && std > 0.0) {
            return invalid(&format!(
                "the mean {mean} must be finite, and the deviation {std} finite and positive"
            ));
        }
    }
    let level_len = inner_region.iter().map(Indices::len).fold(1, usize::saturating_mul).max(1);
    Ok((level_count > 0).then(|| Arc::new(Normalisation { levels, level_len })))
}
