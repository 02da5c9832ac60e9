//! Turns a channel's selections and flips into a region: the indices kept of each frame dimension.

use super::by_coordinate::{indices_at, indices_between};
use super::channel::{Channel, Selector};
use super::dimension::Dimension;
use crate::dataset::catalog::FileVariable;
use crate::layout::{Indices, Slice};
use crate::{Error, Result};

/// Every load plans each box of a region separately, so their number is limited.
const MAX_BOXES: usize = 1 << 16;

/// The dimensions of the channel's frames in one file.
pub(crate) fn frame_dimensions(file: &FileVariable, channel: &Channel) -> Result<Vec<Dimension>> {
    let region = resolve_region(file, channel)?;
    Ok(Dimension::of_frame(file, &region))
}

/// The indices that the channel keeps of each dimension but the step dimension.
pub(super) fn resolve_region(file: &FileVariable, channel: &Channel) -> Result<Vec<Indices>> {
    for name in channel.selections.iter().map(|(name, _)| name).chain(&channel.flips) {
        frame_axis(file, name)?;
    }
    let mut region = Vec::new();
    for frame_axis in file.frame_axes() {
        let dimension = &file.variable().dimensions[frame_axis.axis];
        let mut indices = Indices::from(Slice::all(dimension.len));
        if let Some(selector) = channel.selector(&dimension.name) {
            indices = select(file, &Dimension::new(file, frame_axis, &indices), selector)?;
        }
        if channel.flips.contains(&dimension.name) {
            indices = indices.reversed();
        }
        region.push(indices);
    }
    let boxes = region.iter().map(|indices| indices.runs().len()).fold(1, usize::saturating_mul);
    if boxes > MAX_BOXES {
        return Err(Error::InvalidArgument(format!(
            "the region of {} falls into {boxes} evenly spaced boxes, but the limit is {MAX_BOXES}; \
             select ranges, or sort the lists",
            channel.name()
        )));
    }
    Ok(region)
}

/// The position of the named dimension in a frame.
pub(super) fn frame_axis(file: &FileVariable, name: &str) -> Result<usize> {
    let names: Vec<&str> = file.frame_dimensions().map(|(_, dimension)| &*dimension.name).collect();
    names.iter().position(|known| *known == name).ok_or_else(|| {
        Error::InvalidArgument(format!(
            "a frame of {} has no dimension {name:?}; it has: {}",
            file.variable_name(),
            names.join(", ")
        ))
    })
}

/// Applies a selector to a dimension of which all indices are kept so far.
fn select(file: &FileVariable, dimension: &Dimension, selector: &Selector) -> Result<Indices> {
    let name = dimension.name();
    let len = dimension.len();
    let coordinate = || {
        dimension.coordinate()?.ok_or_else(|| {
            file.mismatch(format!("{name} has no coordinate to select by; select its indices"))
        })
    };
    let selected = match *selector {
        Selector::Span(span) => return span.resolve(len, name).map(Into::into),
        Selector::Indices(ref indices) => match indices.iter().find(|&&index| index >= len) {
            Some(index) => Err(format!("has no index {index}: it has {len}, numbered from 0")),
            None => Ok(indices.clone()),
        },
        Selector::Values(ref values) => indices_at(&coordinate()?, values),
        Selector::Between(from, to) => indices_between(&coordinate()?, from, to),
    };
    selected.map(Indices::from_iter).map_err(|problem| {
        Error::InvalidArgument(format!("{}: {name} {problem}", file.path().display()))
    })
}
