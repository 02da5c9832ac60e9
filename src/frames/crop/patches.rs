//! Works out the parts of a block's frames that an epoch's crops touch, so that only those are loaded.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::crops::Crops;
use crate::dataset::{Patch, ResolvedChannel};
use crate::frames::order::partition::Partition;
use crate::frames::order::sources::Sources;
use crate::load::Patches;

/// One stack's use of a loaded channel.
pub(crate) struct ChannelUse {
    pub stack: usize,
    /// The frames of the channel's windows that the stack takes.
    pub frames: Vec<usize>,
    /// For each axis of the stack's grid, its position in the channel's frames. Empty for a channel that
    /// is repeated over the grid.
    pub grid_axes: Vec<usize>,
}

pub(crate) struct PatchPlanner {
    crops: Arc<Crops>,
    channels: Vec<PatchedChannel>,
    /// By source and used index, each window that has the step, and its frame there.
    users: Vec<Vec<Vec<WindowFrame>>>,
}

#[derive(Clone, Copy)]
struct WindowFrame {
    window: u32,
    frame: u32,
}

/// A channel of which a crop can leave out some chunks.
struct PatchedChannel {
    index: usize,
    source: usize,
    frame_shape: Vec<usize>,
    /// The axes of the grid. A patch is a box of their cells.
    axes: Vec<CellAxis>,
    uses: Vec<ChannelUse>,
}

struct CellAxis {
    /// The position in the channel's frames.
    frame_axis: usize,
    cells: Partition,
}

impl PatchPlanner {
    /// `uses` is by channel. Returns `None` if every crop needs whole frames.
    pub fn new(
        crops: &Arc<Crops>,
        channels: &[Arc<ResolvedChannel>],
        uses: Vec<Vec<ChannelUse>>,
        sources: &Sources,
    ) -> Option<Self> {
        let patched = |(index, uses)| {
            PatchedChannel::new(index, sources.source_of(index)?, &channels[index], uses, crops)
        };
        let channels: Vec<_> = uses.into_iter().enumerate().filter_map(patched).collect();
        if channels.is_empty() {
            return None;
        }
        let mut users = Vec::new();
        for source in sources.iter() {
            let windows = &source.windows;
            let mut of_source = vec![Vec::new(); windows.used_steps.len()];
            for window in 0..windows.len() {
                for (frame, used_index) in windows.used_indices(window).enumerate() {
                    of_source[used_index]
                        .push(WindowFrame { window: window as u32, frame: frame as u32 });
                }
            }
            users.push(of_source);
        }
        Some(Self { crops: Arc::clone(crops), channels, users })
    }

    /// The patches of a block of one source, for those of its channels that are in `wanted_channels`.
    pub fn patches(
        &self,
        epoch: u64,
        used_indices: Range<usize>,
        wanted_channels: &[usize],
    ) -> Patches {
        let channels =
            self.channels.iter().filter(|channel| wanted_channels.contains(&channel.index));
        let patches_of = |channel: &PatchedChannel| {
            let frames = self.users[channel.source][used_indices.clone()].iter().enumerate();
            frames
                .flat_map(|(frame, users)| channel.patches(frame, users, epoch, &self.crops))
                .collect()
        };
        channels.map(|channel| (channel.index, patches_of(channel))).collect()
    }
}

impl PatchedChannel {
    fn new(
        index: usize,
        source: usize,
        channel: &ResolvedChannel,
        uses: Vec<ChannelUse>,
        crops: &Crops,
    ) -> Option<Self> {
        let grid_axes = &uses.first()?.grid_axes;
        let frame_shape = channel.frame_shape().to_vec();
        let cell_axis = |&frame_axis: &usize| CellAxis {
            frame_axis,
            cells: Partition::from_starts(channel.cell_starts(frame_axis), frame_shape[frame_axis]),
        };
        let axes: Vec<CellAxis> = grid_axes.iter().map(cell_axis).collect();
        let can_leave_out_cells = |used: &ChannelUse| {
            let is_cut = |(axis, CellAxis { cells, .. }): (usize, &CellAxis)| {
                let len = crops.len_along(used.stack, axis);
                cells.len() > 1 && len.is_some_and(|len| len < cells.total_steps())
            };
            used.grid_axes == *grid_axes && axes.iter().enumerate().any(is_cut)
        };
        let is_patched = channel.frame_len() > 0 && uses.iter().all(can_leave_out_cells);
        is_patched.then_some(Self { index, source, frame_shape, axes, uses })
    }

    /// The patches of the load's frame whose step these windows have.
    fn patches(
        &self,
        frame: usize,
        users: &[WindowFrame],
        epoch: u64,
        crops: &Crops,
    ) -> Vec<Patch> {
        // The cell along the first axis, and along the second if there is one.
        let mut touched: BTreeSet<[usize; 2]> = BTreeSet::new();
        for user in users {
            for used in self.uses.iter().filter(|used| used.frames.contains(&(user.frame as usize)))
            {
                let origin = crops.origin(used.stack, epoch, user.window as usize);
                let [rows, columns] = [0, 1].map(|axis| match self.axes.get(axis) {
                    Some(cell_axis) => {
                        cell_axis.touched(origin[axis], crops.len_along(used.stack, axis))
                    }
                    None => vec![0],
                });
                touched.extend(
                    rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column])),
                );
            }
        }
        let to_patch = |cells: [Range<usize>; 2]| {
            let mut patch =
                Patch { frame, points: self.frame_shape.iter().map(|&len| 0..len).collect() };
            for (axis, cells) in self.axes.iter().zip(cells) {
                patch.points[axis.frame_axis] =
                    axis.cells.range(cells.start).start..axis.cells.range(cells.end - 1).end;
            }
            patch
        };
        cover_with_boxes(touched).into_iter().map(to_patch).collect()
    }
}

impl CellAxis {
    /// The cells that a crop has points in. With no `len`, the axis is not cropped.
    fn touched(&self, origin: usize, len: Option<usize>) -> Vec<usize> {
        let point_count = self.cells.total_steps();
        let end = origin + len.unwrap_or(point_count);
        let wrapped = (end > point_count).then(|| self.cells.covering(0..end - point_count));
        self.cells
            .covering(origin..end.min(point_count))
            .chain(wrapped.unwrap_or_default())
            .collect()
    }
}

/// Disjoint boxes of rows and columns that together have exactly these cells.
fn cover_with_boxes(mut cells: BTreeSet<[usize; 2]>) -> Vec<[Range<usize>; 2]> {
    let mut boxes = Vec::new();
    while let Some(&[first_row, first_column]) = cells.first() {
        let width =
            (first_column..).take_while(|&column| cells.contains(&[first_row, column])).count();
        let columns = first_column..first_column + width;
        let mut row = first_row;
        while columns.clone().all(|column| cells.contains(&[row, column])) {
            for column in columns.clone() {
                cells.remove(&[row, column]);
            }
            row += 1;
        }
        boxes.push([first_row..row, columns]);
    }
    boxes
}
