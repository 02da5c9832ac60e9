//! [`SamplePlan`]: the array that each stack has for a window, and where its planes come from.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::frames::crop::crops::Crops;
use crate::frames::order::windows::Windows;
use crate::frames::stack::Forcing;
use crate::{DType, Dimension};

pub(crate) struct SamplePlan {
    /// Plain batches have one stack, which has no name.
    pub stacks: Vec<StackPlan>,
    pub crops: Arc<Crops>,
    pub numbering: WindowNumbering,
}

/// Windows are numbered by draw, then by anchor, and last by repeat. An *anchor* is a step that has a sample.
/// A *draw* is one index of each drawn dimension. The *repeats* differ only in their crops.
pub(crate) struct WindowNumbering {
    pub drawn: IndexGrid,
    pub anchor_count: usize,
    pub repeats: usize,
}

/// Some dimensions, whose combinations of indices are numbered in C order.
#[derive(Clone, Default)]
pub(crate) struct IndexGrid(pub Vec<IndexedDimension>);

/// A dimension that is taken one index at a time.
#[derive(Clone)]
pub(crate) struct IndexedDimension {
    pub name: String,
    /// For each index, its lead time in microseconds. All are 0 unless the coordinate is a duration.
    pub lead_micros: Vec<i128>,
}

pub(crate) struct StackPlan {
    pub name: String,
    pub dtype: DType,
    /// The bits that replace NaN.
    pub sentinel: Option<u64>,
    pub axes: IndexGrid,
    /// The name and the planes of each channel.
    pub channels: Vec<(String, Range<usize>)>,
    /// Before it is cropped.
    pub grid: Vec<Dimension>,
    /// A channel that has the grid.
    pub grid_channel: Arc<ResolvedChannel>,
    pub is_cropped: bool,
    /// The lengths of the grid's dimensions after cropping.
    pub crop_shape: Vec<usize>,
    /// The steps that a batch reports.
    pub steps: AnchoredSteps,
    /// The steps at whose times forcings are computed.
    pub forcing_steps: AnchoredSteps,
    /// What forcings add to those times, beside the lead times of axes and draws.
    pub lead_micros: i128,
    pub parts: Vec<Part>,
}

/// For each anchor, the step of each frame of a stack.
#[derive(Clone)]
pub(crate) struct AnchoredSteps {
    /// A channel that has these steps.
    pub channel: Arc<ResolvedChannel>,
    /// One window for each anchor.
    pub windows: Arc<Windows>,
}

/// The planes of one channel of a stack, at one index of the stack's axes.
pub(crate) struct Part {
    pub axis_index: usize,
    pub planes: Range<usize>,
    pub content: PartContent,
}

pub(crate) enum PartContent {
    Variable(VariablePart),
    Forcing(Forcing),
}

pub(crate) struct VariablePart {
    /// The index among the loaded channels.
    pub channel: usize,
    /// For each frame of the stack, the frame of the channel's windows. Empty for a static channel.
    pub frames: Vec<usize>,
    /// As [`StackedChannel::grid_axes`](super::layout::StackedChannel::grid_axes).
    pub grid_axes: Vec<Option<usize>>,
}

impl SamplePlan {
    /// The bytes of all stacks for one window.
    pub fn sample_bytes(&self) -> usize {
        self.stacks.iter().map(StackPlan::sample_bytes).fold(0, usize::saturating_add)
    }
}

impl WindowNumbering {
    pub fn anchor_of(&self, window: usize) -> usize {
        window / self.repeats % self.anchor_count
    }

    pub fn draw_of(&self, window: usize) -> usize {
        window / self.repeats / self.anchor_count
    }
}

impl IndexGrid {
    pub fn shape(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|dimension| dimension.lead_micros.len())
    }

    /// The number of combinations.
    pub fn count(&self) -> usize {
        self.shape().fold(1, usize::saturating_mul)
    }

    /// Each dimension, with its index in a combination.
    pub fn indices(&self, combination: usize) -> impl Iterator<Item = (&IndexedDimension, usize)> {
        let mut stride = self.count();
        self.0.iter().map(move |dimension| {
            stride /= dimension.lead_micros.len();
            (dimension, combination / stride % dimension.lead_micros.len())
        })
    }

    pub fn lead_micros(&self, combination: usize) -> i128 {
        self.indices(combination).map(|(dimension, index)| dimension.lead_micros[index]).sum()
    }
}

impl StackPlan {
    pub fn window_len(&self) -> usize {
        self.steps.windows.shape.len
    }

    pub fn plane_count(&self) -> usize {
        self.channels.last().map_or(0, |(_, planes)| planes.end)
    }

    /// `[...axes, window, channel, ...grid]`.
    pub fn sample_shape(&self) -> Vec<usize> {
        let window_and_planes = [self.window_len(), self.plane_count()];
        self.axes.shape().chain(window_and_planes).chain(self.crop_shape.iter().copied()).collect()
    }

    pub fn sample_bytes(&self) -> usize {
        self.sample_shape().into_iter().fold(self.dtype.size(), usize::saturating_mul)
    }
}
