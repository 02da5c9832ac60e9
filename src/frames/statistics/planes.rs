//! Divides the frames of each channel into planes, and finds the weights of their points.

use std::slice;
use std::sync::Arc;

use crate::dataset::{ChannelEntry, GridWeights, ResolvedChannel};
use crate::frames::run_source::SourceOptions;
use crate::frames::sample::layout::BatchLayout;
use crate::ops::ChannelPlanes;
use crate::{Dimension, Error, Result, Weights};

pub(super) struct PlaneLayout {
    /// By channel.
    pub entries: Vec<ChannelEntry>,
    /// By channel.
    pub planes: Vec<ChannelPlanes>,
    pub weight_tables: Vec<Vec<f64>>,
}

impl PlaneLayout {
    /// The planes are those of a batch. If the channels cannot be stacked, each has the planes that it
    /// would have in a batch of its own. One that fits no batch is a single plane.
    pub fn new(options: &SourceOptions, weights: Option<&Weights>) -> Result<Self> {
        let channels = options.channels();
        let common_grid_ndims = grid_ndims(channels);
        let mut layout =
            Self { entries: Vec::new(), planes: Vec::new(), weight_tables: Vec::new() };
        let mut grids = Vec::new();
        for (number, (channel, requested)) in
            channels.iter().zip(options.requested_channels()).enumerate()
        {
            if channel.frame_len() == 0 {
                let fault = format!("{} has no statistics: its frames are empty", channel.name);
                return Err(Error::InvalidArgument(fault));
            }
            let mut levels = channel.dimensions(0);
            let grid_ndim = match &common_grid_ndims {
                Some(ndims) => Some(ndims[number]),
                None => grid_ndims(slice::from_ref(channel)).map(|ndims| ndims[0]),
            };
            grids.push(levels.split_off(grid_ndim.map_or(0, |ndim| levels.len() - ndim)));
            let entry = ChannelEntry {
                name: channel.name.clone(),
                transform: requested.transform(),
                levels: levels.iter().map(Dimension::as_levels).collect::<Result<_>>()?,
            };
            let count = entry.plane_count();
            layout.planes.push(ChannelPlanes {
                count,
                len: channel.frame_len() / count,
                weights: None,
            });
            layout.entries.push(entry);
        }
        if let Some(weights) = weights {
            let names = channels.iter().map(|channel| &*channel.name);
            let grids: Vec<_> = names.zip(grids.iter().map(Vec::as_slice)).collect();
            let weights = GridWeights::new(options.series(), weights, &grids)?;
            for (planes, table) in layout.planes.iter_mut().zip(weights.table_of_channel) {
                planes.weights = Some(table);
            }
            layout.weight_tables = weights.tables;
        }
        Ok(layout)
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_tables.iter().map(|table| size_of_val(table.as_slice())).sum()
    }
}

/// How many of the grid's dimensions each channel has, if the channels can be stacked into a batch.
fn grid_ndims(channels: &[Arc<ResolvedChannel>]) -> Option<Vec<usize>> {
    let stacked = BatchLayout::new(channels).ok()?.channels;
    Some(stacked.iter().map(|channel| channel.grid_axes.iter().flatten().count()).collect())
}
