//! The minimum, mean, maximum and missing count of each frame.

use std::{fmt, slice};

use bytemuck::{Pod, Zeroable};

use super::reduce_on_host::{Partial, SEGMENT_LEN, reduce_on_host};
use crate::device::{HostMemory, Kernel, Memory, Pass};
use crate::{DType, Element, Error, Field, Result, Stream};

/// Enough for the results of 4 GiB of `f32`, or of 32768 small frames, between two waits.
const MIN_PARTIALS: usize = 1 << 15;

/// Statistics of one frame. NaN and the buffer's sentinel count as missing, and are left out of
/// the other statistics.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summary {
    total: Partial,
    elements: u64,
}

impl Summary {
    /// The least value, unless all are missing.
    pub fn min(&self) -> Option<f64> {
        self.mean().map(|_| self.total.min)
    }

    /// The greatest value, unless all are missing.
    pub fn max(&self) -> Option<f64> {
        self.mean().map(|_| self.total.max)
    }

    /// The unweighted mean, unless all values are missing.
    pub fn mean(&self) -> Option<f64> {
        let present = self.elements - self.total.missing;
        (present > 0).then(|| self.total.sum / present as f64)
    }

    /// The sum, accumulated in `f64`.
    pub fn sum(&self) -> f64 {
        self.total.sum
    }

    /// How many values are missing.
    pub fn missing(&self) -> u64 {
        self.total.missing
    }
}

/// Summarises `f32` and `f64` fields on a stream. Keep one: it reuses its memory.
///
/// ```
/// # use ncfeed::{GpuBuffer, Series, ops::Reducer};
/// # let buffer = GpuBuffer::builder(&Series::open("data/storm")?).variables(["T"]).build()?;
/// let mut reducer = Reducer::new(buffer.device().stream()?);
/// let handle = buffer.load_file(0, 0)?.handle()?;
/// reducer.start(&handle.field("T")?)?;
/// drop(handle); // the slot may be loaded again at once
/// for summary in reducer.finish()? {
///     assert!(summary.min() < summary.max());
/// }
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Reducer {
    stream: Stream,
    /// `None` until the first reduction.
    partials: Option<PartialBuffers>,
    /// How many partials the queued reductions write.
    used: usize,
    queued: Vec<QueuedReduction>,
    /// The results of earlier reductions, which were collected to free the buffers.
    summaries: Vec<Summary>,
}

struct PartialBuffers {
    /// The kernels write here.
    on_device: Memory,
    on_host: HostMemory,
}

struct QueuedReduction {
    frames: usize,
    frame_len: usize,
}

impl Reducer {
    /// A reducer that runs on `stream`.
    pub fn new(stream: Stream) -> Self {
        Self { stream, partials: None, used: 0, queued: Vec::new(), summaries: Vec::new() }
    }

    /// The stream that the reducer runs on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Queues the reduction of each frame of `field`, with one launch. It waits for earlier reductions
    /// only when their results fill its memory.
    pub fn start(&mut self, field: &Field<'_>) -> Result<()> {
        match field.dtype() {
            DType::F64 => self.launch::<f64>(field),
            _ => self.launch::<f32>(field),
        }
    }

    fn launch<T: Element>(&mut self, field: &Field<'_>) -> Result<()> {
        let (frames, frame_len) = field.frame_count_and_len();
        let segments = frame_len.div_ceil(SEGMENT_LEN);
        let too_many = |_| {
            Error::InvalidArgument(format!("{} has too many steps to reduce at once", field.name()))
        };
        let thread_blocks = i32::try_from(frames * segments).map_err(too_many)? as u32;
        let partials = self.reserve(thread_blocks as usize)?;
        field.on::<T, _>(&self.stream, |view| {
            if thread_blocks == 0 {
                return Ok(());
            }
            let args = ReduceArgs {
                values: view.ptr() as u64,
                partials: partials as u64,
                frame_len: frame_len as u64,
                sentinel: field.sentinel(),
                segments_per_frame: segments as u32,
                dtype: T::DTYPE as u32,
            };
            // SAFETY: the field is lent to this stream, and the partials hold one entry for each
            // thread block and are freed only after the stream has drained.
            unsafe { self.stream.queue().launch(Box::new(ReduceKernel { args, thread_blocks })) }
        })??;
        self.used += thread_blocks as usize;
        self.queued.push(QueuedReduction { frames, frame_len });
        Ok(())
    }

    /// The device address of `count` partials that no queued reduction writes.
    fn reserve(&mut self, count: usize) -> Result<usize> {
        let capacity = self
            .partials
            .as_ref()
            .map_or(0, |buffers| buffers.on_device.len() / size_of::<Partial>());
        if self.used + count > capacity {
            self.collect()?;
        }
        if count > capacity {
            let bytes = count.max(MIN_PARTIALS).next_power_of_two() * size_of::<Partial>();
            let device = self.stream.device();
            let on_host = HostMemory::pinned_if_possible(device, bytes)?;
            self.partials =
                Some(PartialBuffers { on_device: Memory::new(device, bytes)?, on_host });
        }
        let start = self.partials.as_ref().map_or(0, |buffers| buffers.on_device.address());
        Ok(start + self.used * size_of::<Partial>())
    }

    /// Waits for the reductions that were started since the last call, and gives a summary for each
    /// of their frames, in order.
    pub fn finish(&mut self) -> Result<Vec<Summary>> {
        self.collect().map(|()| std::mem::take(&mut self.summaries))
    }

    /// Turns the queued reductions into summaries.
    fn collect(&mut self) -> Result<()> {
        let mut partials: &[Partial] = &[];
        if let Some(PartialBuffers { on_device, on_host }) = &mut self.partials {
            let bytes = self.used * size_of::<Partial>();
            // SAFETY: both buffers hold `bytes` bytes, and are freed only after the stream has drained.
            unsafe { self.stream.queue().copy(on_host.address(), on_device.address(), bytes) }?;
            self.stream.synchronize()?;
            partials = bytemuck::cast_slice(&on_host.bytes()[..bytes]);
        }
        let mut partials = partials.iter().copied();
        for QueuedReduction { frames, frame_len } in self.queued.drain(..) {
            self.summaries.extend((0..frames).map(|_| {
                let of_frame = partials.by_ref().take(frame_len.div_ceil(SEGMENT_LEN));
                Summary {
                    total: of_frame.fold(Partial::EMPTY, Partial::merge),
                    elements: frame_len as u64,
                }
            }));
        }
        self.used = 0;
        Ok(())
    }
}

impl Drop for Reducer {
    fn drop(&mut self) {
        self.stream.queue().drain();
    }
}

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reducer").field(&self.stream).finish()
    }
}

/// `ReduceArgs` in kernels/reduce.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ReduceArgs {
    values: u64,
    partials: u64,
    frame_len: u64,
    sentinel: f64,
    segments_per_frame: u32,
    dtype: u32,
}

struct ReduceKernel {
    args: ReduceArgs,
    thread_blocks: u32,
}

impl Kernel for ReduceKernel {
    fn passes(&self) -> Vec<Pass> {
        vec![Pass::new("reduce", self.thread_blocks)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let ReduceArgs { values, partials, frame_len, sentinel, segments_per_frame, dtype } =
            self.args;
        let frame_len = frame_len as usize;
        let len = (self.thread_blocks / segments_per_frame) as usize * frame_len;
        // SAFETY: the caller keeps `len` values and the partials alive, and the partials free of
        // other access.
        unsafe {
            let partials =
                slice::from_raw_parts_mut(partials as *mut Partial, self.thread_blocks as usize);
            match dtype == DType::F32 as u32 {
                true => reduce_on_host(
                    slice::from_raw_parts(values as *const f32, len),
                    frame_len,
                    sentinel as f32,
                    partials,
                ),
                false => reduce_on_host(
                    slice::from_raw_parts(values as *const f64, len),
                    frame_len,
                    sentinel,
                    partials,
                ),
            }
        }
    }
}
