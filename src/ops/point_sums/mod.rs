//! Sums groups of frames point by point, on a stream.

mod kernel;

use bytemuck::Zeroable;

use self::kernel::{AddKernel, Args, MAX_STRETCHES, StretchArgs};
use crate::device::Memory;
use crate::{DType, Device, Result, Stream};

/// A sum and a weight.
pub(crate) const BYTES_PER_POINT: usize = 2 * size_of::<f64>();

/// Where the sums of one group lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct GroupSlot {
    pub group: usize,
    pub slot: usize,
}

/// Consecutive frames that have one weight, and belong to one group.
#[derive(Clone, Copy)]
pub(crate) struct GroupStretch {
    pub target: GroupSlot,
    pub frames: u32,
    pub weight: f64,
    /// Whether these are the first frames of the group, which replace what its slot holds.
    pub starts_group: bool,
}

/// The sums of one channel. A slot holds one group at a time. Once dropped, it has no work left on its stream.
pub(crate) struct PointSums {
    stream: Stream,
    dtype: DType,
    frame_len: usize,
    /// The distance from one frame to the next, in elements.
    frame_stride: usize,
    threads: usize,
    slots: Memory,
    /// A `u32` for each group: whether a value was missing. It is written only in loans of `slots`.
    missing_flags: Memory,
}

pub(crate) struct PointSumsOptions {
    /// `f32` or `f64`, with NaN for missing values.
    pub dtype: DType,
    pub frame_len: usize,
    /// Whether one frame stands for all steps.
    pub is_static: bool,
    pub slot_count: usize,
    pub group_count: usize,
    pub threads: usize,
}

impl PointSums {
    pub fn new(device: &Device, options: &PointSumsOptions) -> Result<Self> {
        let &PointSumsOptions { dtype, frame_len, slot_count, group_count, .. } = options;
        Ok(Self {
            // At a lower priority than loading, these kernels would wait for its, and hold its slots.
            stream: device.high_priority_stream()?,
            dtype,
            frame_len,
            frame_stride: if options.is_static { 0 } else { frame_len },
            threads: options.threads,
            slots: Memory::new(device, frame_len.saturating_mul(slot_count * BYTES_PER_POINT))?,
            missing_flags: Memory::with_contents(device, &vec![0; group_count * size_of::<u32>()])?,
        })
    }

    /// Queues the addition of the frames from `address` on, stretch by stretch.
    ///
    /// # Safety
    /// Those frames must lie in `memory`, and have been written. Each slot and group must exist.
    pub unsafe fn add(
        &mut self,
        memory: &Memory,
        mut address: usize,
        stretches: &[GroupStretch],
    ) -> Result<()> {
        let mut kernels = Vec::new();
        for stretches in stretches.chunks(MAX_STRETCHES) {
            kernels.push(AddKernel { args: self.args(address, stretches), threads: self.threads });
            let frames: usize = stretches.iter().map(|stretch| stretch.frames as usize).sum();
            address += frames * self.frame_stride * self.dtype.size();
        }
        let queue = self.stream.queue();
        // SAFETY: the caller vouches for the frames, and both memories are lent. `self` drains the
        // stream before it frees the flags.
        let launch =
            || kernels.into_iter().try_for_each(|kernel| unsafe { queue.launch(Box::new(kernel)) });
        Memory::loan(&[memory], Some(&mut self.slots), queue, launch)?.0
    }

    /// Waits for what was added, and copies a group's sums into `sums`. Returns the sum of the weights at
    /// each point, unless no value was missing. The slot is then free for another group.
    pub fn take(&self, source: GroupSlot, sums: &mut [f64]) -> Result<Option<Vec<f64>>> {
        let offset = self.slot_offset(source.slot);
        // SAFETY: all writes to both memories are in loans of the slots, for which the first read waits.
        unsafe {
            self.slots.read(offset, bytemuck::cast_slice_mut(sums))?;
            if self.missing_flags.to_vec::<u32>(source.group * size_of::<u32>(), 1)? == [0] {
                return Ok(None);
            }
            self.slots.to_vec(offset + size_of_val(sums), self.frame_len).map(Some)
        }
    }

    fn slot_offset(&self, slot: usize) -> usize {
        slot * self.frame_len * BYTES_PER_POINT
    }

    fn args(&self, values: usize, stretches: &[GroupStretch]) -> Args {
        let mut args = Args {
            values: values as u64,
            frame_len: self.frame_len as u64,
            frame_stride: self.frame_stride as u64,
            stretch_count: stretches.len() as u32,
            dtype: self.dtype as u32,
            ..Args::zeroed()
        };
        for (entry, stretch) in args.stretches.iter_mut().zip(stretches) {
            let GroupSlot { group, slot } = stretch.target;
            *entry = StretchArgs {
                sums: (self.slots.address() + self.slot_offset(slot)) as u64,
                has_missing: (self.missing_flags.address() + group * size_of::<u32>()) as u64,
                weight: stretch.weight,
                frames: stretch.frames,
                starts_group: stretch.starts_group.into(),
            };
        }
        args
    }
}

impl Drop for PointSums {
    fn drop(&mut self) {
        self.stream.queue().drain();
    }
}
