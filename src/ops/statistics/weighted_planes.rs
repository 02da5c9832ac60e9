//! The weighted summary of each plane of each frame.

use super::kernel::{Operation, launch};
use super::task::{SEGMENT_LEN, Task, TaskArgs};
use crate::dataset::PlaneSummary;
use crate::device::{Memory, queue_of};
use crate::ops::readback::{Launch, Readback};
use crate::ops::values::thread_blocks;
use crate::{DType, Error, Field, Result, Stream};

/// Summarises frames whose last dimensions are one grid. Once dropped, it has no work left on its stream.
pub(crate) struct WeightedPlanes {
    readback: Readback<PlanesLaunch>,
    /// One `f64` for each point of the grid.
    weights: Memory,
    frame_len: usize,
}

impl WeightedPlanes {
    /// `frame_len` is a multiple of the number of weights, and neither is 0.
    pub fn new(stream: Stream, weights: &[f64], frame_len: usize) -> Result<Self> {
        let weights = Memory::with_contents(stream.device(), bytemuck::cast_slice(weights))?;
        Ok(Self { readback: Readback::new(stream), weights, frame_len })
    }

    pub fn frame_len(&self) -> usize {
        self.frame_len
    }

    /// Queues the summaries of all frames of `field`, with one launch.
    pub fn start(&mut self, field: &Field<'_>) -> Result<()> {
        self.check(field)?;
        let plane_len = self.weights.len() / size_of::<f64>();
        let (frames, _) = field.frame_count_and_len();
        let planes_per_frame = self.frame_len / plane_len;
        let segments_per_plane = plane_len.div_ceil(SEGMENT_LEN);
        thread_blocks(field, planes_per_frame * segments_per_plane)?;
        let (memory, bytes) = field.memory_range();
        let planes = PlanesLaunch { frames, planes_per_frame, segments_per_plane };
        self.readback.start(planes, |summaries, stream| {
            let args = TaskArgs {
                values: (memory.address() + bytes.start) as u64,
                earlier: 0,
                weights: self.weights.address() as u64,
                target: summaries as u64,
                plane_len: plane_len as u64,
                first_segment: 0,
                segments_per_plane: segments_per_plane as u32,
            };
            let task =
                (frames > 0).then_some(Task { args, plane_count: frames * planes_per_frame });
            let queue = queue_of(field.device(), stream)?;
            // SAFETY: the field and the weights are lent, and the readback keeps a summary for each
            // segment, for this launch alone.
            let sum = || unsafe { launch(&*queue, Operation::Sum, field.dtype(), task.as_slice()) };
            Memory::lend_all(&[memory, &self.weights], &*queue, sum)?
        })
    }

    /// Waits, and gives the planes of each frame that was started.
    pub fn finish(&mut self) -> Result<Vec<Vec<PlaneSummary>>> {
        self.readback.finish()
    }

    /// The planes of each frame whose summaries have arrived.
    pub fn poll(&mut self) -> Result<Vec<Vec<PlaneSummary>>> {
        self.readback.poll()
    }

    fn check(&self, field: &Field<'_>) -> Result<()> {
        let (_, frame_len) = field.frame_count_and_len();
        let fault =
            if !matches!(field.dtype(), DType::F32 | DType::F64) || !field.sentinel().is_nan() {
                "weights need frames of f32 or f64, with NaN for missing values".into()
            } else if frame_len != self.frame_len {
                format!(
                    "its frames have {frame_len} values, and the weights are for {}",
                    self.frame_len
                )
            } else {
                return Ok(());
            };
        Err(Error::InvalidArgument(format!("{} cannot be weighted: {fault}", field.name())))
    }
}

impl Drop for WeightedPlanes {
    fn drop(&mut self) {
        self.readback.stream().queue().drain();
    }
}

struct PlanesLaunch {
    frames: usize,
    planes_per_frame: usize,
    segments_per_plane: usize,
}

impl Launch for PlanesLaunch {
    type Result = Vec<PlaneSummary>;

    fn bytes(&self) -> usize {
        self.frames * self.planes_per_frame * self.segments_per_plane * size_of::<PlaneSummary>()
    }

    fn add_results(&self, output: &[u8], results: &mut Vec<Self::Result>) {
        let plane_bytes = self.segments_per_plane * size_of::<PlaneSummary>();
        let merge_segments = |plane: &[u8]| {
            let segments =
                plane.chunks(size_of::<PlaneSummary>()).map(bytemuck::pod_read_unaligned);
            segments.fold(PlaneSummary::EMPTY, PlaneSummary::merge)
        };
        let frames = output.chunks(self.planes_per_frame * plane_bytes);
        results.extend(frames.map(|frame| frame.chunks(plane_bytes).map(merge_segments).collect()));
    }
}
