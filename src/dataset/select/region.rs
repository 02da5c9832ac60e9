//! Turns a channel's selections and flips into a region: the indices kept of each frame dimension.

use std::ops::Range;
use std::sync::Arc;

use super::by_coordinate::{indices_at, indices_between, indices_nearest};
use super::by_label::indices_of_labels;
use super::channel::{Channel, Selector};
use super::dimension::Dimension;
use super::nearest_cell::HorizontalGrid;
use super::station::{Station, StationCell};
use crate::dataset::catalog::FileVariable;
use crate::decode::PerAxis;
use crate::layout::{Indices, Selection, Slice};
use crate::{Error, Result};

/// Every load plans each box of a region separately, so their number is limited.
const MAX_BOXES: usize = 1 << 16;

/// The points that a channel keeps of its variable at each step.
#[derive(PartialEq)]
pub(super) struct Region {
    /// For each of the file's [frame axes](FileVariable::frame_axes).
    pub indices: PerAxis<Indices>,
    pub stations: Option<StationAxes>,
}

/// The frame axes that the dimension of stations replaces. Each has one index for each station.
#[derive(PartialEq)]
pub(super) struct StationAxes {
    /// Positions in [`Region::indices`], in ascending order.
    pub frame_axes: Vec<usize>,
    pub cells: Arc<[StationCell]>,
}

impl Region {
    fn station_axes(&self) -> &[usize] {
        self.stations.as_ref().map_or(&[], |stations| &stations.frame_axes)
    }

    /// The frame axes that are dimensions of the delivered frame. The stations follow them.
    pub fn kept_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.indices.len()).filter(|axis| !self.station_axes().contains(axis))
    }

    pub fn frame_shape(&self) -> Vec<usize> {
        let kept = self.kept_axes().map(|axis| self.indices[axis].len());
        kept.chain(self.stations.as_ref().map(|stations| stations.cells.len())).collect()
    }

    pub fn dimensions(&self, file: &FileVariable) -> Vec<Dimension> {
        let frame_axes = file.frame_axes();
        let along = |axis: usize| Dimension::new(file, frame_axes[axis], &self.indices[axis]);
        let stations = self.stations.as_ref().map(|StationAxes { frame_axes, cells }| {
            Dimension::of_stations(file, frame_axes.iter().copied().map(along).collect(), cells)
        });
        self.kept_axes().map(along).chain(stations).collect()
    }

    /// The part that has these points along each dimension of the delivered frame.
    pub fn part(&self, points: &[Range<usize>]) -> Self {
        let mut indices = self.indices.clone();
        let mut keep = |axis: usize, points: &Range<usize>| {
            if points.len() < indices[axis].len() {
                indices[axis] =
                    indices[axis].iter().skip(points.start).take(points.len()).collect();
            }
        };
        self.kept_axes().zip(points).for_each(|(axis, points)| keep(axis, points));
        let stations = self.stations.as_ref().zip(points.last()).map(|(stations, points)| {
            stations.frame_axes.iter().for_each(|&axis| keep(axis, points));
            let cells = stations.cells[points.clone()].into();
            StationAxes { frame_axes: stations.frame_axes.clone(), cells }
        });
        Self { indices, stations }
    }

    /// The boxes that fill `frame`, which has the delivered frame's dimensions. Each box has the file's
    /// frame axes, with the indices that the file stores.
    pub fn boxes(&self, file: &FileVariable, mut frame: Selection) -> Vec<Selection> {
        let frame_axes = file.frame_axes();
        let stored = |axis: usize| file.stored_indices(frame_axes[axis], &self.indices[axis]);
        let kept: PerAxis<Indices> = self.kept_axes().map(stored).collect();
        let Some(stations) = &self.stations else { return frame.boxes(&kept) };

        // The stations are the last dimension, so they lie next to each other.
        frame.slices.pop();
        frame.target_strides.pop();
        let mut boxes = Vec::new();
        for shared in frame.boxes(&kept) {
            let first = boxes.len();
            let at_station =
                |station: u64| Selection { target: shared.target + station, ..shared.clone() };
            boxes.extend((0..stations.cells.len() as u64).map(at_station));
            for &axis in &stations.frame_axes {
                for (part, index) in boxes[first..].iter_mut().zip(stored(axis).iter()) {
                    part.insert_axis(axis, index);
                }
            }
        }
        boxes
    }

    fn box_count(&self) -> usize {
        let station_count = self.stations.as_ref().map_or(1, |stations| stations.cells.len());
        let run_counts = self.kept_axes().map(|axis| self.indices[axis].runs().len());
        run_counts.fold(station_count, usize::saturating_mul)
    }
}

/// The dimensions of the channel's frames in one file.
pub(crate) fn frame_dimensions(file: &FileVariable, channel: &Channel) -> Result<Vec<Dimension>> {
    Ok(resolve_region(file, channel)?.dimensions(file))
}

/// The indices that the channel keeps of each dimension but the step dimension.
pub(super) fn resolve_region(file: &FileVariable, channel: &Channel) -> Result<Region> {
    let dimensions = Dimension::of_whole_frame(file);
    for name in channel.dimension_names() {
        position_of(file, &dimensions, name)?;
    }
    let mut region = Region { indices: PerAxis::new(), stations: None };
    for dimension in &dimensions {
        let mut indices = match channel.selector(dimension.name()) {
            Some(selector) => select(file, dimension, selector)?,
            None => Slice::all(dimension.len()).into(),
        };
        if channel.flips.iter().any(|name| name == dimension.name()) {
            indices = indices.reversed();
        }
        region.indices.push(indices);
    }
    if let Some(stations) = &channel.stations {
        select_stations(file, channel, stations, &mut region)?;
    }
    let boxes = region.box_count();
    if boxes > MAX_BOXES {
        let hint = match region.stations {
            Some(_) => "each station is a box, so select fewer",
            None => "select ranges, or sort the lists",
        };
        return Err(Error::InvalidArgument(format!(
            "the region of {} falls into {boxes} evenly spaced boxes, but the limit is {MAX_BOXES}; {hint}",
            channel.name()
        )));
    }
    Ok(region)
}

/// The position of the named dimension among those of a frame.
pub(super) fn position_of(
    file: &FileVariable,
    dimensions: &[Dimension],
    name: &str,
) -> Result<usize> {
    dimensions.iter().position(|known| known.name() == name).ok_or_else(|| {
        let names: Vec<&str> = dimensions.iter().map(Dimension::name).collect();
        let step_dimension =
            file.stepping().step_axis.map(|axis| &file.variable().dimensions[axis]);
        let is_step_dimension = step_dimension.is_some_and(|dimension| dimension.name == name);
        let hint = if is_step_dimension { "; steps or times choose along that one" } else { "" };
        Error::InvalidArgument(format!(
            "a frame of {} has no dimension {name:?}; it has: {}{hint}",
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
        Selector::Nearest(ref values) => indices_nearest(&coordinate()?, values),
        Selector::Between(from, to) => indices_between(&coordinate()?, from, to),
        Selector::Labels(ref labels) => indices_of_labels(dimension, labels)?,
    };
    selected.map(Indices::from_iter).map_err(|problem| {
        Error::InvalidArgument(format!("{}: {name} {problem}", file.path().display()))
    })
}

/// Replaces the horizontal dimensions of `region` by the cells of the stations.
fn select_stations(
    file: &FileVariable,
    channel: &Channel,
    stations: &[Station],
    region: &mut Region,
) -> Result<()> {
    let refuse = |problem: String| {
        Err(Error::InvalidArgument(format!("{} is taken at stations, {problem}", channel.name())))
    };
    if stations.is_empty() {
        return refuse("but their list is empty".into());
    }
    let grid = HorizontalGrid::read(file, 0)?;
    let dimensions = Dimension::of_whole_frame(file);
    for name in grid.frame_axes.iter().map(|&axis| dimensions[axis].name()) {
        if channel.dimension_names().any(|selected| selected == name) {
            return refuse(format!("so its {name} cannot be selected from or flipped as well"));
        }
    }
    let found = grid.find_cells(file, stations)?;
    for (grid_axis, &frame_axis) in grid.frame_axes.iter().enumerate() {
        region.indices[frame_axis] = found.iter().map(|(_, indices)| indices[grid_axis]).collect();
    }
    let cells = found.into_iter().map(|(cell, _)| cell).collect();
    region.stations = Some(StationAxes { frame_axes: grid.frame_axes, cells });
    Ok(())
}
