//! The launches of the two statistics kernels.

use std::slice;

use bytemuck::{Pod, Zeroable};

use super::on_host::summarise_planes;
use super::task::{LANES, MAX_TASKS, Task, TaskArgs};
use crate::dataset::PlaneSummary;
use crate::device::{Kernel, Pass, Queue, THREAD_BLOCK_SIZE};
use crate::{DType, Result};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// Writes a summary of each segment.
    Sum,
    /// Copies the values.
    Keep,
}

/// Queues the tasks. Their values are of `dtype`, which is `f32` or `f64`.
///
/// # Safety
/// All that the tasks name must stay allocated until they have run, and their targets free of other access.
pub(super) unsafe fn launch(
    queue: &dyn Queue,
    operation: Operation,
    dtype: DType,
    tasks: &[Task],
) -> Result<()> {
    tasks.chunks(MAX_TASKS).try_for_each(|tasks| {
        let mut args =
            Args { task_count: tasks.len() as u32, dtype: dtype as u32, ..Args::zeroed() };
        for (entry, task) in args.tasks.iter_mut().zip(tasks) {
            *entry = TaskArgs { first_segment: args.segment_count, ..task.args };
            args.segment_count += task.segment_count() as u32;
        }
        let kernel = StatisticsKernel { args, operation, dtype, tasks: tasks.into() };
        // SAFETY: the same contract.
        unsafe { queue.launch(Box::new(kernel)) }
    })
}

/// `Args` in kernels/statistics.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Args {
    tasks: [TaskArgs; MAX_TASKS],
    task_count: u32,
    segment_count: u32,
    dtype: u32,
    padding: u32,
}

const _: () = assert!(size_of::<Args>() == 3088 && size_of::<PlaneSummary>() == 72);

struct StatisticsKernel {
    args: Args,
    operation: Operation,
    dtype: DType,
    tasks: Vec<Task>,
}

impl Kernel for StatisticsKernel {
    fn passes(&self) -> Vec<Pass> {
        let name = match self.operation {
            Operation::Sum => "statistics_sum",
            Operation::Keep => "statistics_keep",
        };
        vec![Pass::new(name, self.args.segment_count.div_ceil((THREAD_BLOCK_SIZE / LANES) as u32))]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        for task in &self.tasks {
            // SAFETY: the caller keeps all that the task names alive, and its target free of other access.
            unsafe {
                match self.operation {
                    Operation::Sum if self.dtype == DType::F32 => sum_on_host::<f32>(task),
                    Operation::Sum => sum_on_host::<f64>(task),
                    Operation::Keep => (task.args.target as *mut u8).copy_from_nonoverlapping(
                        task.args.values as *const u8,
                        task.len() * self.dtype.size(),
                    ),
                }
            }
        }
    }
}

/// # Safety
/// As for [`launch`], with every address being host memory, and the values of type `F`.
unsafe fn sum_on_host<F: Copy + Into<f64>>(task: &Task) {
    let TaskArgs { values, earlier, weights, target, plane_len, .. } = task.args;
    let plane_len = plane_len as usize;
    // SAFETY: the same contract.
    unsafe {
        summarise_planes(
            slice::from_raw_parts(values as *const F, task.len()),
            (earlier != 0).then(|| slice::from_raw_parts(earlier as *const F, task.len())),
            (weights != 0).then(|| slice::from_raw_parts(weights as *const f64, plane_len)),
            plane_len,
            slice::from_raw_parts_mut(target as *mut PlaneSummary, task.segment_count()),
        );
    }
}
