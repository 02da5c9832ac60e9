//! The description of work that the statistics kernels and their host versions share.

use bytemuck::{Pod, Zeroable};

/// The elements of a plane that one warp takes. It decides the order of additions, and so the last bits
/// of the results.
pub(super) const SEGMENT_LEN: usize = 4096;
/// The threads of a warp.
pub(super) const LANES: usize = 32;
/// The most tasks in one launch, whose arguments list them.
pub(super) const MAX_TASKS: usize = 64;

/// Consecutive planes of one channel: `Task` in kernels/statistics.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TaskArgs {
    pub values: u64,
    /// What is subtracted from the values for the tendency, or 0.
    pub earlier: u64,
    /// One `f64` for each point of a plane, or 0.
    pub weights: u64,
    /// A summary for each segment, or a copy of the values.
    pub target: u64,
    pub plane_len: u64,
    /// The number in the launch of the task's first segment.
    pub first_segment: u32,
    pub segments_per_plane: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub args: TaskArgs,
    pub plane_count: usize,
}

impl Task {
    pub fn len(&self) -> usize {
        self.plane_count * self.args.plane_len as usize
    }

    pub fn segment_count(&self) -> usize {
        self.plane_count * self.args.segments_per_plane as usize
    }
}
