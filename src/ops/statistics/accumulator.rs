//! Queues the summaries of frames, and merges them into a total for each plane.
//!
//! The segments of a plane are merged first, and then its frames in the order they were added. So the
//! totals do not depend on how frames are divided between calls.

use std::sync::Arc;

use super::kernel::{Operation, launch};
use super::task::{SEGMENT_LEN, Task, TaskArgs};
use crate::dataset::PlaneSummary;
use crate::device::{Event, HostMemory, Memory};
use crate::{DType, Device, Result, Stream};

const SUMMARY_BYTES: usize = size_of::<PlaneSummary>();
/// The summaries of 512 MiB of `f32`, or of 32768 small planes, are fetched at once.
const MAX_SUMMARIES: usize = 1 << 15;
/// Beyond those of one frame, the summaries take at most this share of the budget.
const BUDGET_DIVISOR: usize = 64;

/// How a channel's frames divide into planes. Neither number is 0.
#[derive(Clone, Copy)]
pub(crate) struct ChannelPlanes {
    pub count: usize,
    pub len: usize,
    /// The index of the channel's table of weights.
    pub weights: Option<usize>,
}

/// Consecutive frames of one channel, by their device addresses.
#[derive(Clone, Copy)]
pub(crate) struct FrameStretch {
    pub channel: usize,
    pub frames: usize,
    pub values: usize,
    /// As many frames, which are subtracted from the values for the tendency.
    pub earlier: Option<usize>,
}

/// A copy of consecutive frames of one channel, between device addresses.
pub(crate) struct FrameCopy {
    pub channel: usize,
    pub frames: usize,
    pub from: usize,
    pub to: usize,
}

/// Once dropped, it has no work left on its stream.
pub(crate) struct Accumulator {
    stream: Stream,
    dtype: DType,
    channels: Vec<ChannelPlanes>,
    weights: Vec<Memory>,
    /// The kernel writes its summaries here.
    on_device: Memory,
    /// What is queued, and the host memory that it will be copied to.
    filling: Download,
    /// The previous download. It is merged when the next is full, by when it has long arrived.
    in_flight: Download,
    /// By channel and plane.
    totals: Vec<Vec<PlaneSummary>>,
}

/// Summaries on their way to the host.
struct Download {
    on_host: HostMemory,
    stretches: Vec<FrameStretch>,
    summary_count: usize,
    arrival: Option<Arc<dyn Event>>,
}

impl ChannelPlanes {
    fn segments_per_plane(&self) -> usize {
        self.len.div_ceil(SEGMENT_LEN)
    }

    fn segments_per_frame(&self) -> usize {
        self.count.saturating_mul(self.segments_per_plane())
    }
}

impl Accumulator {
    /// The device memory for summaries, out of `budget`.
    pub fn summary_bytes(channels: &[ChannelPlanes], budget: usize) -> usize {
        let preferred = MAX_SUMMARIES.min(budget / BUDGET_DIVISOR / SUMMARY_BYTES);
        let count =
            channels.iter().map(ChannelPlanes::segments_per_frame).fold(preferred, usize::max);
        count.saturating_mul(SUMMARY_BYTES)
    }

    /// For frames of `dtype`, which is `f32` or `f64`, with NaN for missing values.
    pub fn new(
        device: &Device,
        dtype: DType,
        channels: &[ChannelPlanes],
        weights: &[Vec<f64>],
        summary_bytes: usize,
    ) -> Result<Self> {
        let upload = |table: &Vec<f64>| Memory::with_contents(device, bytemuck::cast_slice(table));
        let download = || -> Result<_> {
            let on_host = HostMemory::pinned_if_possible(device, summary_bytes)?;
            Ok(Download { on_host, stretches: Vec::new(), summary_count: 0, arrival: None })
        };
        Ok(Self {
            // At a lower priority than loading, these kernels would wait for its, and hold its slots.
            stream: device.high_priority_stream()?,
            dtype,
            weights: weights.iter().map(upload).collect::<Result<_>>()?,
            on_device: Memory::new(device, summary_bytes)?,
            filling: download()?,
            in_flight: download()?,
            totals: channels.iter().map(|planes| vec![PlaneSummary::EMPTY; planes.count]).collect(),
            channels: channels.into(),
        })
    }

    /// Queues the summaries of `stretches`, and then `copies`.
    ///
    /// # Safety
    /// Every address must lie in one of `memories`, and hold whole frames of its channel. Those that are
    /// read must have been written. The targets of the copies must be used by this accumulator alone.
    pub unsafe fn add(
        &mut self,
        memories: &[&Memory],
        stretches: &[FrameStretch],
        copies: &[FrameCopy],
    ) -> Result<()> {
        let stream = self.stream.clone();
        Memory::lend_all(memories, stream.queue(), || {
            let copy = |copy: &FrameCopy| self.task(copy.channel, copy.frames, copy.from, copy.to);
            let copies: Vec<Task> = copies.iter().map(copy).collect();
            // SAFETY: the memories are lent to the stream, and the caller vouches for the addresses.
            unsafe {
                self.queue_summaries(stretches)?;
                launch(stream.queue(), Operation::Keep, self.dtype, &copies)
            }
        })?
    }

    /// Waits for all that was added. The totals are by channel and plane.
    pub fn finish(mut self) -> Result<Vec<Vec<PlaneSummary>>> {
        self.start_download()?;
        self.merge_download()?;
        Ok(std::mem::take(&mut self.totals))
    }

    /// # Safety
    /// The stretches must stay allocated, and unchanged, until the stream has summarised them.
    unsafe fn queue_summaries(&mut self, stretches: &[FrameStretch]) -> Result<()> {
        let capacity = self.on_device.len() / SUMMARY_BYTES;
        let mut tasks = Vec::new();
        for &(mut rest) in stretches {
            let planes = self.channels[rest.channel];
            while rest.frames > 0 {
                let fitting = (capacity - self.filling.summary_count) / planes.segments_per_frame();
                if fitting == 0 {
                    // SAFETY: the same contract, and `self` drains the stream before it frees its memory.
                    unsafe { launch(self.stream.queue(), Operation::Sum, self.dtype, &tasks) }?;
                    tasks.clear();
                    self.start_download()?;
                    continue;
                }
                let frames = fitting.min(rest.frames);
                tasks.push(self.reserve(FrameStretch { frames, ..rest }));
                let bytes = frames * planes.count * planes.len * self.dtype.size();
                rest.frames -= frames;
                rest.values += bytes;
                rest.earlier = rest.earlier.map(|address| address + bytes);
            }
        }
        // SAFETY: as above.
        unsafe { launch(self.stream.queue(), Operation::Sum, self.dtype, &tasks) }
    }

    /// The task that writes a stretch's summaries after those that are queued.
    fn reserve(&mut self, stretch: FrameStretch) -> Task {
        let target = self.on_device.address() + self.filling.summary_count * SUMMARY_BYTES;
        let mut task = self.task(stretch.channel, stretch.frames, stretch.values, target);
        task.args.earlier = stretch.earlier.unwrap_or(0) as u64;
        self.filling.summary_count += task.segment_count();
        self.filling.stretches.push(stretch);
        task
    }

    fn task(&self, channel: usize, frames: usize, values: usize, target: usize) -> Task {
        let planes = &self.channels[channel];
        let args = TaskArgs {
            values: values as u64,
            earlier: 0,
            weights: planes.weights.map_or(0, |table| self.weights[table].address() as u64),
            target: target as u64,
            plane_len: planes.len as u64,
            first_segment: 0,
            segments_per_plane: planes.segments_per_plane() as u32,
        };
        Task { args, plane_count: frames * planes.count }
    }

    /// Queues the copy of the summaries to the host, after which the kernel may overwrite them.
    fn start_download(&mut self) -> Result<()> {
        let queue = self.stream.queue();
        let bytes = self.filling.summary_count * SUMMARY_BYTES;
        if bytes > 0 {
            // SAFETY: both buffers hold `bytes` bytes, and are freed only after the stream has drained.
            unsafe { queue.copy(self.filling.on_host.address(), self.on_device.address(), bytes) }?;
            self.filling.arrival = Some(queue.record(false)?);
        }
        self.merge_download()?;
        std::mem::swap(&mut self.filling, &mut self.in_flight);
        Ok(())
    }

    /// Waits for the download that is in flight, and merges it into the totals.
    fn merge_download(&mut self) -> Result<()> {
        let download = &mut self.in_flight;
        let Some(arrival) = download.arrival.take() else { return Ok(()) };
        arrival.wait()?;
        let bytes = std::mem::take(&mut download.summary_count) * SUMMARY_BYTES;
        let mut summaries: &[PlaneSummary] =
            bytemuck::cast_slice(&download.on_host.bytes()[..bytes]);
        for FrameStretch { channel, frames, .. } in download.stretches.drain(..) {
            let segments_per_plane = self.channels[channel].segments_per_plane();
            for _ in 0..frames {
                for total in &mut self.totals[channel] {
                    let (segments, rest) = summaries.split_at(segments_per_plane);
                    let plane =
                        segments[1..].iter().copied().fold(segments[0], PlaneSummary::merge);
                    *total = total.merge(plane);
                    summaries = rest;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Accumulator {
    fn drop(&mut self) {
        self.stream.queue().drain();
    }
}
