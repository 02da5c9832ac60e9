//! How the channels of one frame are stacked into an array of shape `[plane, ...grid]`.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use super::grid::grid_difference;
use crate::dataset::ResolvedChannel;
use crate::{DType, Dimension, Direction, Error, Result};

/// A *plane* is one grid of values: one level of one channel.
pub(crate) struct BatchLayout {
    pub dtype: DType,
    /// At most two dimensions.
    pub grid: Vec<Dimension>,
    /// A channel that has the whole grid.
    pub grid_channel: Arc<ResolvedChannel>,
    pub channels: Vec<StackedChannel>,
}

pub(crate) struct StackedChannel {
    pub name: String,
    pub planes: Range<usize>,
    /// For each dimension of the grid, its position in the channel's frames. `None` where the channel is
    /// repeated along that dimension.
    pub grid_axes: Vec<Option<usize>>,
}

impl BatchLayout {
    /// The grid is the last two dimensions, or fewer if a channel has fewer after its levels. All
    /// dimensions before the grid are flattened into planes. Where that would flatten a horizontal
    /// dimension, the layout is that of [`Self::broadcasting`].
    pub fn new(channels: &[Arc<ResolvedChannel>]) -> Result<Self> {
        let shapes: Vec<_> =
            channels.iter().map(|channel| ChannelShape::new(channel, &[])).collect();
        Self::with_grid_from(&shapes, 0)
            .or_else(|error| Self::broadcasting(channels, &[]).or(Err(error)))
    }

    /// The channels with the most dimensions, or with at least two, decide the grid. The others are repeated
    /// over it. The channels have a single point of each of `dropped_dimensions`, which are left out.
    pub fn broadcasting(
        channels: &[Arc<ResolvedChannel>],
        dropped_dimensions: &[String],
    ) -> Result<Self> {
        let shapes: Vec<_> =
            channels.iter().map(|channel| ChannelShape::new(channel, dropped_dimensions)).collect();
        let most_dimensions = shapes.iter().map(|shape| shape.dimensions.len()).fold(0, usize::max);
        Self::with_grid_from(&shapes, most_dimensions.min(2))
    }

    /// The channels with at least `min_ndim` dimensions decide the grid.
    fn with_grid_from(shapes: &[ChannelShape<'_>], min_ndim: usize) -> Result<Self> {
        let decides_grid = |shape: &&ChannelShape<'_>| shape.dimensions.len() >= min_ndim;
        let grid_ndim = shapes
            .iter()
            .filter(decides_grid)
            .map(ChannelShape::ndim_after_levels)
            .fold(2, usize::min);
        let reference = shapes.iter().find(decides_grid).unwrap_or(&shapes[0]);
        let grid = &reference.dimensions[reference.dimensions.len() - grid_ndim..];

        Self::stack(shapes, grid, reference.channel)
    }

    /// The channels repeated over the grid of another stack. `None` unless each has no dimension, or only one
    /// of the grid's two.
    pub fn on_grid_of(
        other: &Self,
        channels: &[Arc<ResolvedChannel>],
        dropped_dimensions: &[String],
    ) -> Option<Result<Self>> {
        let shapes: Vec<_> =
            channels.iter().map(|channel| ChannelShape::new(channel, dropped_dimensions)).collect();
        let is_of_grid =
            |own: &Dimension| other.grid.iter().any(|dimension| dimension.name() == own.name());
        let is_within_grid = |shape: &ChannelShape<'_>| {
            shape.dimensions.len() < other.grid.len() && shape.dimensions.iter().all(is_of_grid)
        };
        shapes
            .iter()
            .all(is_within_grid)
            .then(|| Self::stack(&shapes, &other.grid, &other.grid_channel))
    }

    fn stack(
        shapes: &[ChannelShape<'_>],
        grid: &[Dimension],
        grid_channel: &Arc<ResolvedChannel>,
    ) -> Result<Self> {
        let first = shapes.first().map_or(grid_channel, |shape| shape.channel);
        let mut channels = Vec::new();
        let mut plane_count = 0usize;
        for shape in shapes {
            let ResolvedChannel { name, dtype, .. } = &**shape.channel;
            let refuse = |fault| {
                Error::InvalidArgument(format!("{name} cannot be stacked into a batch: {fault}"))
            };
            if *dtype != first.dtype {
                return Err(refuse(format!(
                    "it is {dtype}, and {} is {}",
                    first.name, first.dtype
                )));
            }
            let grid_axes = shape.place_on(grid, &grid_channel.name)?.map_err(refuse)?;
            let level_ndim = shape.dimensions.len() - grid_axes.iter().flatten().count();
            let levels = shape.dimensions[..level_ndim].iter().map(Dimension::len);
            let planes =
                plane_count..plane_count.saturating_add(levels.fold(1, usize::saturating_mul));
            plane_count = planes.end;
            channels.push(StackedChannel { name: name.clone(), planes, grid_axes });
        }
        Ok(Self {
            dtype: first.dtype,
            grid: grid.into(),
            grid_channel: Arc::clone(grid_channel),
            channels,
        })
    }
}

/// The dimensions of a channel's frames that count for its layout.
struct ChannelShape<'a> {
    channel: &'a Arc<ResolvedChannel>,
    dimensions: Vec<Dimension>,
    /// The position in the frames of each of `dimensions`.
    frame_axes: Vec<usize>,
}

impl<'a> ChannelShape<'a> {
    fn new(channel: &'a Arc<ResolvedChannel>, dropped_dimensions: &[String]) -> Self {
        let is_kept =
            |dimension: &Dimension| dropped_dimensions.iter().all(|name| name != dimension.name());
        let all = channel.dimensions(0).into_iter().enumerate();
        let (frame_axes, dimensions) = all.filter(|(_, dimension)| is_kept(dimension)).unzip();
        Self { channel, dimensions, frame_axes }
    }

    /// The number of dimensions after the last vertical one.
    fn ndim_after_levels(&self) -> usize {
        let is_vertical = |dimension: &Dimension| dimension.direction() == Some(Direction::Z);
        self.dimensions.iter().rev().take_while(|dimension| !is_vertical(dimension)).count()
    }

    /// The channel's [`StackedChannel::grid_axes`], or why it does not lie on the grid, which is that of the
    /// channel `reference_name`.
    fn place_on(
        &self,
        grid: &[Dimension],
        reference_name: &str,
    ) -> Result<Result<Vec<Option<usize>>, String>> {
        // The positions among `self.dimensions`.
        let own_axes: Vec<Option<usize>> = match self.dimensions.len().checked_sub(grid.len()) {
            Some(level_ndim) => (level_ndim..self.dimensions.len()).map(Some).collect(),
            None => {
                let named_like = |other: &Dimension| {
                    self.dimensions.iter().position(|own| own.name() == other.name())
                };
                grid.iter().map(named_like).collect()
            }
        };
        let (levels, own_grid) =
            self.dimensions.split_at(self.dimensions.len() - own_axes.iter().flatten().count());
        let is_horizontal =
            |level: &&Dimension| matches!(level.direction(), Some(Direction::X | Direction::Y));
        if let Some(horizontal) = levels.iter().find(is_horizontal) {
            let name = horizontal.name();
            return Ok(Err(match self.dimensions.len() < grid.len() {
                true => format!("the grid of {reference_name} has no {name}"),
                false => format!(
                    "{name} is not among the last {} dimensions, which are all that every channel has after its levels",
                    grid.len()
                ),
            }));
        }
        let shared_grid = match own_axes.iter().position(Option::is_some) {
            Some(axis) if own_grid.len() < grid.len() => slice::from_ref(&grid[axis]),
            _ => grid,
        };
        Ok(match grid_difference(own_grid, shared_grid)? {
            Some(difference) => Err(format!("{difference} in {reference_name}")),
            None => Ok(own_axes.into_iter().map(|axis| Some(self.frame_axes[axis?])).collect()),
        })
    }
}
