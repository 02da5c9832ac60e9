//! How the channels of one frame are stacked into an array of shape `[plane, ...grid]`.

use std::ops::Range;
use std::sync::Arc;

use super::grid::grid_difference;
use crate::dataset::ResolvedChannel;
use crate::{DType, Dimension, Direction, Error, Result};

/// A *plane* is one grid of values: one level of one channel.
pub(crate) struct BatchLayout {
    pub dtype: DType,
    /// The number of planes, and then the grid.
    pub frame_shape: Vec<usize>,
    /// The bytes of all planes of one frame.
    pub frame_bytes: usize,
    pub channels: Vec<StackedChannel>,
}

pub(crate) struct StackedChannel {
    pub name: String,
    pub planes: Range<usize>,
}

impl BatchLayout {
    /// The grid is the last two dimensions, or fewer if a channel has fewer after its levels. All
    /// dimensions before the grid are flattened into planes.
    pub fn new(channels: &[Arc<ResolvedChannel>]) -> Result<Self> {
        let dimensions: Vec<Vec<Dimension>> =
            channels.iter().map(|channel| channel.dimensions(0)).collect();
        let grid_ndim = dimensions.iter().map(|all| ndim_after_levels(all)).fold(2, usize::min);
        let first = SplitChannel::new(&channels[0], &dimensions[0], grid_ndim);

        let mut stacked = Vec::new();
        let mut plane_count = 0usize;
        let mut frame_bytes = 0usize;
        for (channel, dimensions) in channels.iter().zip(&dimensions) {
            let split = SplitChannel::new(channel, dimensions, grid_ndim);
            if let Some(fault) = split.obstacle_to_stacking_on(&first)? {
                return Err(Error::InvalidArgument(format!(
                    "{} cannot be stacked into a batch: {fault}",
                    channel.name
                )));
            }
            let channel_planes =
                split.levels.iter().map(Dimension::len).fold(1, usize::saturating_mul);
            let planes = plane_count..plane_count.saturating_add(channel_planes);
            plane_count = planes.end;
            frame_bytes = frame_bytes.saturating_add(channel.frame_bytes());
            stacked.push(StackedChannel { name: channel.name.clone(), planes });
        }
        let mut frame_shape = vec![plane_count];
        frame_shape.extend(first.grid.iter().map(Dimension::len));
        Ok(Self { dtype: first.channel.dtype, frame_shape, frame_bytes, channels: stacked })
    }
}

/// The number of dimensions after the last vertical one.
fn ndim_after_levels(dimensions: &[Dimension]) -> usize {
    let is_vertical = |dimension: &Dimension| dimension.direction() == Some(Direction::Z);
    dimensions.iter().rev().take_while(|dimension| !is_vertical(dimension)).count()
}

/// A channel, with its dimensions split into the grid and those before the grid.
struct SplitChannel<'a> {
    channel: &'a ResolvedChannel,
    levels: &'a [Dimension],
    grid: &'a [Dimension],
}

impl<'a> SplitChannel<'a> {
    fn new(channel: &'a ResolvedChannel, dimensions: &'a [Dimension], grid_ndim: usize) -> Self {
        let (levels, grid) = dimensions.split_at(dimensions.len() - grid_ndim);
        Self { channel, levels, grid }
    }

    /// Says why this channel cannot share an array with the `first` channel, if it cannot.
    fn obstacle_to_stacking_on(&self, first: &Self) -> Result<Option<String>> {
        let ResolvedChannel { name: first_name, dtype: first_dtype, .. } = first.channel;
        let dtype = self.channel.dtype;
        if dtype != *first_dtype {
            return Ok(Some(format!("it is {dtype}, and {first_name} is {first_dtype}")));
        }
        let is_horizontal =
            |level: &&Dimension| matches!(level.direction(), Some(Direction::X | Direction::Y));
        if let Some(horizontal) = self.levels.iter().find(is_horizontal) {
            return Ok(Some(format!(
                "{} is not among the last {} dimensions, which are all that every channel has after its levels",
                horizontal.name(),
                self.grid.len()
            )));
        }
        let difference = grid_difference(self.grid, first.grid)?;
        Ok(difference.map(|difference| format!("{difference} in {first_name}")))
    }
}
