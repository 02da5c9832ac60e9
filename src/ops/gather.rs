//! Copies frames of one channel to their places in a batch: cropped, broadcast, and with the batch's sentinel.

use std::ops::BitAnd;
use std::slice;

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Pass, Queue};
use crate::{DType, Result};

/// Elements for each thread block: `GATHER_SEGMENT` in kernels/gather.cuh.
const SEGMENT_LEN: usize = 8192;
/// The most frames in one launch, whose arguments list them: `GATHER_MAX_FRAMES` in kernels/gather.cuh.
const MAX_FRAMES: usize = 160;

/// The rows or the columns of a plane: `GatherAxis` in kernels/gather.cuh.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct GatherAxis {
    /// The points that are written. Unless a whole frame is one row, they are fewer than 2^31.
    pub len: usize,
    /// The points of the source. A crop that passes the last goes on from the first.
    pub source_len: usize,
    /// In elements. It is 0 where the source lacks this axis, and else 1 for columns.
    pub source_stride: usize,
}

impl GatherAxis {
    pub const SINGLE: Self = Self::whole(1, 0);

    pub const fn whole(len: usize, source_stride: usize) -> Self {
        Self { len, source_len: len, source_stride }
    }

    fn source_element(&self, point: usize) -> usize {
        point % self.source_len * self.source_stride
    }
}

/// How each frame of a channel becomes a dense array of shape `[planes, rows, columns]`.
#[derive(Clone, Copy)]
pub(crate) struct GatherShape {
    pub planes: usize,
    /// In elements.
    pub source_plane_stride: usize,
    pub rows: GatherAxis,
    pub columns: GatherAxis,
    pub dtype: DType,
    /// The bits that replace NaN.
    pub sentinel: Option<u64>,
}

/// One frame to copy: `GatherFrame` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct GatherFrame {
    pub source: usize,
    pub target: usize,
    /// The source's row and column at which the crop starts.
    pub origin: [u32; 2],
}

/// Queues the copies.
///
/// # Safety
/// Each source and target must be an array of its shape on the queue's device. Until the copies have run,
/// the sources must keep their values, and nothing else may use the targets.
pub(crate) unsafe fn gather(
    shape: &GatherShape,
    frames: &[GatherFrame],
    queue: &dyn Queue,
) -> Result<()> {
    let GatherShape { planes, source_plane_stride, rows, columns, dtype, sentinel } = *shape;
    let segments_per_plane = (rows.len * columns.len).div_ceil(SEGMENT_LEN);
    if planes * segments_per_plane == 0 {
        return Ok(());
    }
    let magnitude_mask = u64::MAX >> (65 - 8 * dtype.size());
    let mut args = GatherArgs {
        planes,
        source_plane_stride,
        rows,
        columns,
        magnitude_mask: if sentinel.is_some() { magnitude_mask } else { 0 },
        infinity: dtype.infinity_bits(),
        sentinel: sentinel.unwrap_or(0),
        element_bytes: dtype.size() as u32,
        segments_per_plane: segments_per_plane as u32,
        ..Zeroable::zeroed()
    };
    let frames_per_launch =
        (i32::MAX as usize / (planes * segments_per_plane)).clamp(1, MAX_FRAMES);
    for frames in frames.chunks(frames_per_launch) {
        args.frames[..frames.len()].copy_from_slice(frames);
        // SAFETY: the same contract.
        unsafe { queue.launch(Box::new(GatherKernel { args, frame_count: frames.len() })) }?;
    }
    Ok(())
}

/// `GatherArgs` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GatherArgs {
    planes: usize,
    source_plane_stride: usize,
    rows: GatherAxis,
    columns: GatherAxis,
    /// An element is NaN if these of its bits exceed `infinity`. With 0, no element is replaced.
    magnitude_mask: u64,
    infinity: u64,
    sentinel: u64,
    element_bytes: u32,
    segments_per_plane: u32,
    frames: [GatherFrame; MAX_FRAMES],
}

struct GatherKernel {
    args: GatherArgs,
    frame_count: usize,
}

impl Kernel for GatherKernel {
    fn passes(&self) -> Vec<Pass> {
        let planes = (self.frame_count * self.args.planes) as u32;
        vec![Pass::new("gather", planes * self.args.segments_per_plane)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        for frame in &self.args.frames[..self.frame_count] {
            // SAFETY: the same contract.
            unsafe {
                match self.args.element_bytes {
                    1 => self.args.copy_frame(frame, |bits| bits as u8),
                    2 => self.args.copy_frame(frame, |bits| bits as u16),
                    4 => self.args.copy_frame(frame, |bits| bits as u32),
                    _ => self.args.copy_frame(frame, |bits| bits),
                }
            }
        }
    }
}

impl GatherArgs {
    /// # Safety
    /// As for [`gather`], in host memory, with elements of the size of `Bits`.
    unsafe fn copy_frame<Bits: Pod + Ord + BitAnd<Output = Bits>>(
        &self,
        frame: &GatherFrame,
        narrow: fn(u64) -> Bits,
    ) {
        let Self { planes, source_plane_stride, rows, columns, .. } = *self;
        let [magnitude_mask, infinity, sentinel] =
            [self.magnitude_mask, self.infinity, self.sentinel].map(narrow);
        let [first_row, first_column] = frame.origin.map(|point| point as usize);
        // SAFETY: the target is a dense array that nothing else uses.
        let target = unsafe {
            slice::from_raw_parts_mut(frame.target as *mut Bits, planes * rows.len * columns.len)
        };
        for (row_number, target_row) in target.chunks_mut(columns.len).enumerate() {
            let row_start = row_number / rows.len * source_plane_stride
                + rows.source_element(first_row + row_number % rows.len);
            let source_row_len = (columns.source_len - 1) * columns.source_stride + 1;
            // SAFETY: the row lies in the source, which nothing writes.
            let source_row = unsafe {
                slice::from_raw_parts((frame.source as *const Bits).add(row_start), source_row_len)
            };
            if columns.source_stride == 0 {
                target_row.fill(source_row[0]);
            } else {
                let len_to_end = columns.len.min(columns.source_len - first_column);
                let (to_end, wrapped) = target_row.split_at_mut(len_to_end);
                to_end.copy_from_slice(&source_row[first_column..][..len_to_end]);
                wrapped.copy_from_slice(&source_row[..wrapped.len()]);
            }
            if self.magnitude_mask != 0 {
                for bits in target_row {
                    *bits = if *bits & magnitude_mask > infinity { sentinel } else { *bits };
                }
            }
        }
    }
}
