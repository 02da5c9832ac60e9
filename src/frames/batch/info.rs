//! [`BatchInfo`]: all that is known of a batch but its values.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::frames::sample::plan::{SamplePlan, StackPlan};
use crate::{DType, Dimension, Steps, Time};

/// The shape of one stack's batch, and where each of its samples comes from.
#[derive(Clone)]
pub struct BatchInfo {
    plan: Arc<SamplePlan>,
    stack: usize,
    shape: Vec<usize>,
    /// The window of each sample.
    windows: Arc<[usize]>,
    epoch: u64,
    /// The step of each frame, sample after sample. `times` has the same order.
    steps: OnceLock<Vec<usize>>,
    times: OnceLock<Vec<Option<Time>>>,
}

impl BatchInfo {
    /// One for each stack.
    pub(super) fn of_stacks(
        plan: &Arc<SamplePlan>,
        windows: Arc<[usize]>,
        epoch: u64,
    ) -> Vec<Self> {
        let of_stack = |(stack, stack_plan): (usize, &StackPlan)| Self {
            plan: Arc::clone(plan),
            stack,
            shape: [vec![windows.len()], stack_plan.sample_shape()].concat(),
            windows: Arc::clone(&windows),
            epoch,
            steps: OnceLock::new(),
            times: OnceLock::new(),
        };
        plan.stacks.iter().enumerate().map(of_stack).collect()
    }

    /// The stack's name. It is empty for plain [`Batches`](crate::Batches).
    pub fn name(&self) -> &str {
        &self.stack().name
    }

    /// The number of samples, the length of each of the stack's [axes](Self::axes), the number of frames
    /// in a window and of planes in a frame, and then the grid.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.stack().dtype
    }

    /// The names of the dimensions between the samples and the frames. Usually there are none.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.stack().axes.0.iter().map(|dimension| &*dimension.name)
    }

    /// The name of each channel, and where its levels lie among the planes. A static channel is repeated
    /// in every frame.
    pub fn channels(&self) -> impl ExactSizeIterator<Item = (&str, Range<usize>)> {
        self.stack().channels.iter().map(|(name, planes)| (&**name, planes.clone()))
    }

    /// The dimensions of the grid, before it is cropped.
    pub fn grid(&self) -> &[Dimension] {
        &self.stack().grid
    }

    /// All steps of the stack's first channel that is not static, chosen or not.
    pub fn series_steps(&self) -> &Steps {
        &self.stack().steps.channel.steps
    }

    /// The steps of each sample, among [`Self::series_steps`].
    pub fn steps(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.all_steps().chunks(self.stack().window_len())
    }

    /// The times of those steps, where they are known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = &[Option<Time>]> {
        let time_of = |&step: &usize| self.series_steps().time(step);
        let times = self.times.get_or_init(|| self.all_steps().iter().map(time_of).collect());
        times.chunks(self.stack().window_len())
    }

    /// Each dimension that is cropped or drawn, with each sample's first index along it. The indices count
    /// the selected points. A crop that passes the last longitude goes on from the first.
    pub fn origins(&self) -> Vec<(&str, Vec<usize>)> {
        let SamplePlan { crops, numbering, .. } = &*self.plan;
        let mut origins = Vec::new();
        for (position, dimension) in numbering.drawn.0.iter().enumerate() {
            let index_of = |&window: &usize| {
                Some(numbering.drawn.indices(numbering.draw_of(window)).nth(position)?.1)
            };
            origins.push((&*dimension.name, self.windows.iter().filter_map(index_of).collect()));
        }
        for (axis, dimension) in self.grid().iter().enumerate() {
            if crops.len_along(self.stack, axis).is_some() {
                let origin_of =
                    |&window: &usize| crops.origin(self.stack, self.epoch, window)[axis];
                origins.push((dimension.name(), self.windows.iter().map(origin_of).collect()));
            }
        }
        origins
    }

    /// The epoch that all the samples belong to.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    fn stack(&self) -> &StackPlan {
        &self.plan.stacks[self.stack]
    }

    fn all_steps(&self) -> &[usize] {
        self.steps.get_or_init(|| {
            let anchored = &self.stack().steps.windows;
            let anchors = self.windows.iter().map(|&window| self.plan.numbering.anchor_of(window));
            anchors
                .flat_map(|anchor| {
                    (0..anchored.shape.len).map(move |frame| anchored.step(anchor, frame))
                })
                .collect()
        })
    }
}

impl fmt::Debug for BatchInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BatchInfo({} {:?})", self.dtype(), self.shape)
    }
}
