//! The minimum, mean, maximum and missing count, and the histogram, of each frame.

use std::ops::RangeInclusive;
use std::{fmt, slice};

use bytemuck::{Pod, Zeroable};

use super::histogram::{self, Histogram, HistogramLaunch};
use super::readback::{Launch, Readback};
use super::reduce_on_host::{Partial, SEGMENT_LEN, reduce_on_host};
use super::statistics::WeightedPlanes;
use super::values::{Values, ValuesArgs, launch_on, thread_blocks};
use crate::dataset::{PlaneSummary, WeightedGrid};
use crate::device::{Kernel, Pass};
use crate::{Channel, DType, Dimension, Field, Result, Series, Stream, Weights};

/// Statistics of one frame. NaN and the buffer's sentinel count as missing, and are left out of
/// the other statistics.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summary {
    total: Partial,
    elements: u64,
    mean: Option<f64>,
}

impl Summary {
    fn unweighted(total: Partial, elements: u64) -> Self {
        let present = elements - total.missing;
        Self { total, elements, mean: (present > 0).then(|| total.sum / present as f64) }
    }

    fn weighted(planes: Vec<PlaneSummary>, elements: u64) -> Self {
        let PlaneSummary { values, min, max, missing, .. } =
            planes.into_iter().fold(PlaneSummary::EMPTY, PlaneSummary::merge);
        let mean = (!values.is_empty()).then(|| values.mean());
        let sum = mean.unwrap_or(0.0) * values.weight;
        Self { total: Partial { min, max, sum, missing }, elements, mean }
    }

    /// The least value, unless all are missing.
    pub fn min(&self) -> Option<f64> {
        (self.total.missing < self.elements).then_some(self.total.min)
    }

    /// The greatest value, unless all are missing.
    pub fn max(&self) -> Option<f64> {
        (self.total.missing < self.elements).then_some(self.total.max)
    }

    /// The mean, unless no value counts. It is unweighted, unless the reducer is [weighted](Reducer::weighted).
    pub fn mean(&self) -> Option<f64> {
        self.mean
    }

    /// The sum, accumulated in `f64`, and weighted like the mean.
    pub fn sum(&self) -> f64 {
        self.total.sum
    }

    /// How many values are missing.
    pub fn missing(&self) -> u64 {
        self.total.missing
    }
}

/// Summarises fields of any type on a stream. Keep one: it reuses its memory.
///
/// The codes of a [quantised](crate::Quantisation) field count as the values that they stand for. Raw
/// elements count as they are stored, and only NaN is missing among them.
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
    summaries: Readback<ReduceLaunch>,
    /// In place of `summaries`, if there are weights.
    weighted: Option<WeightedPlanes>,
    histograms: Readback<HistogramLaunch>,
}

impl Reducer {
    /// A reducer that runs on `stream`.
    pub fn new(stream: Stream) -> Self {
        let summaries = Readback::new(stream.clone());
        Self { summaries, weighted: None, histograms: Readback::new(stream) }
    }

    /// A reducer whose means are weighted, by `"area"` or by the variable of this name. It takes only the
    /// frames of `channel`, as `f32` or `f64` with NaN for missing values. All levels count alike, and an
    /// infinite value makes the mean NaN.
    pub fn weighted(
        stream: Stream,
        series: &Series,
        channel: &Channel,
        weights: impl Into<Weights>,
    ) -> Result<Self> {
        let dimensions = series.dimensions(channel)?;
        let frame_len = dimensions.iter().map(Dimension::len).fold(1, usize::saturating_mul);
        let mut reducer = Self::new(stream.clone());
        // An empty frame has no mean, whatever the weights.
        if frame_len > 0 {
            let grid = WeightedGrid::new(series, channel.name(), dimensions, &weights.into())?;
            reducer.weighted = Some(WeightedPlanes::new(stream, &grid.weights, frame_len)?);
        }
        Ok(reducer)
    }

    /// The stream that the reducer runs on.
    pub fn stream(&self) -> &Stream {
        self.summaries.stream()
    }

    /// Queues the reduction of each frame of `field`, with one launch. It waits for earlier reductions
    /// only when their results fill its memory.
    pub fn start(&mut self, field: &Field<'_>) -> Result<()> {
        if let Some(weighted) = &mut self.weighted {
            return weighted.start(field);
        }
        let (frames, frame_len) = field.frame_count_and_len();
        let segments = frame_len.div_ceil(SEGMENT_LEN);
        let thread_blocks = thread_blocks(field, segments)?;
        self.summaries.start(ReduceLaunch { frames, frame_len }, |partials, stream| {
            let values = Values::of(field);
            let args = ReduceArgs {
                values: values.args(),
                partials: partials as u64,
                frame_len: frame_len as u64,
                segments_per_frame: segments as u32,
                padding: 0,
            };
            let kernel = ReduceKernel { args, values, thread_blocks };
            // SAFETY: the readback keeps one partial for each thread block, for this launch alone.
            unsafe { launch_on(field, stream, (thread_blocks > 0).then_some(kernel)) }
        })
    }

    /// Waits for the reductions that were started, and gives a summary for each of their frames, in
    /// order. Each summary is given once, by this call or by [`Self::poll`].
    pub fn finish(&mut self) -> Result<Vec<Summary>> {
        self.results(Readback::finish, WeightedPlanes::finish)
    }

    /// The summaries that have reached the host, in order. It does not wait: one call queues the copy of
    /// what was started before it, and a later call gives the results.
    pub fn poll(&mut self) -> Result<Vec<Summary>> {
        self.results(Readback::poll, WeightedPlanes::poll)
    }

    fn results(
        &mut self,
        unweighted: impl FnOnce(&mut Readback<ReduceLaunch>) -> Result<Vec<Summary>>,
        weighted: impl FnOnce(&mut WeightedPlanes) -> Result<Vec<Vec<PlaneSummary>>>,
    ) -> Result<Vec<Summary>> {
        let Some(planes) = &mut self.weighted else { return unweighted(&mut self.summaries) };
        let elements = planes.frame_len() as u64;
        Ok(weighted(planes)?.into_iter().map(|frame| Summary::weighted(frame, elements)).collect())
    }

    /// As [`Self::start`], for a [`Histogram`] of each frame, whose `bins` divide `range` evenly.
    pub fn start_histogram(
        &mut self,
        field: &Field<'_>,
        range: RangeInclusive<f64>,
        bins: usize,
    ) -> Result<()> {
        histogram::start(&mut self.histograms, field, range, bins)
    }

    /// As [`Self::finish`], for histograms.
    pub fn finish_histograms(&mut self) -> Result<Vec<Histogram>> {
        self.histograms.finish()
    }

    /// As [`Self::poll`], for histograms.
    pub fn poll_histograms(&mut self) -> Result<Vec<Histogram>> {
        self.histograms.poll()
    }
}

impl Drop for Reducer {
    fn drop(&mut self) {
        self.stream().queue().drain();
    }
}

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reducer").field(self.stream()).finish()
    }
}

struct ReduceLaunch {
    frames: usize,
    frame_len: usize,
}

impl Launch for ReduceLaunch {
    type Result = Summary;

    fn bytes(&self) -> usize {
        self.frames * self.frame_len.div_ceil(SEGMENT_LEN) * size_of::<Partial>()
    }

    fn add_results(&self, output: &[u8], results: &mut Vec<Summary>) {
        let mut partials = output.chunks(size_of::<Partial>()).map(bytemuck::pod_read_unaligned);
        results.extend((0..self.frames).map(|_| {
            let of_frame = partials.by_ref().take(self.frame_len.div_ceil(SEGMENT_LEN));
            Summary::unweighted(
                of_frame.fold(Partial::EMPTY, Partial::merge),
                self.frame_len as u64,
            )
        }));
    }
}

/// `ReduceArgs` in kernels/reduce.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ReduceArgs {
    values: ValuesArgs,
    partials: u64,
    frame_len: u64,
    segments_per_frame: u32,
    padding: u32,
}

const _: () = assert!(size_of::<ReduceArgs>() == 72);

struct ReduceKernel {
    args: ReduceArgs,
    values: Values,
    thread_blocks: u32,
}

impl Kernel for ReduceKernel {
    fn passes(&self) -> Vec<Pass> {
        let is_wide_float = matches!(self.values.dtype, DType::F32 | DType::F64);
        vec![Pass::new(
            if is_wide_float { "reduce" } else { "reduce_any_type" },
            self.thread_blocks,
        )]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let Self { args, values, thread_blocks } = self;
        let frame_len = args.frame_len as usize;
        let segments = args.segments_per_frame as usize;
        let all = 0..*thread_blocks as usize / segments * frame_len;
        // SAFETY: the caller keeps all values and the partials alive, and the partials free of other access.
        unsafe {
            let partials =
                slice::from_raw_parts_mut(args.partials as *mut Partial, *thread_blocks as usize);
            match values.dtype {
                DType::F32 => reduce_on_host(
                    values.elements(all),
                    frame_len,
                    values.sentinel as f32,
                    partials,
                ),
                DType::F64 => {
                    reduce_on_host(values.elements(all), frame_len, values.sentinel, partials)
                }
                _ => {
                    let mut segment = Vec::new();
                    for (number, partial) in partials.chunks_mut(1).enumerate() {
                        let offset = number % segments * SEGMENT_LEN;
                        let start = number / segments * frame_len + offset;
                        let len = SEGMENT_LEN.min(frame_len - offset);
                        values.read(start..start + len, &mut segment);
                        reduce_on_host(&segment, len, f64::NAN, partial);
                    }
                }
            }
        }
    }
}
