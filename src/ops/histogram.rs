//! Counts the values of each frame in evenly spaced bins.

use std::ops::RangeInclusive;
use std::slice;

use bytemuck::{Pod, Zeroable};

use super::readback::{Launch, Readback};
use super::values::{Values, ValuesArgs, launch_on, thread_blocks};
use crate::device::{Kernel, Pass};
use crate::{Error, Field, Result};

// These are as in kernels/histogram.cuh.
const SEGMENT_LEN: usize = 32768;
const MISSING: usize = 0;
const BELOW: usize = 1;
const ABOVE: usize = 2;
const FIRST_BIN: usize = 3;

/// The counts of one frame's values, from [`Reducer::start_histogram`](super::Reducer::start_histogram).
///
/// A value from `low` to `high` is in bin `floor((value - low) * (bins / (high - low)))`, computed in
/// `f64`. The last bin includes `high`.
#[derive(Debug, Clone, PartialEq)]
pub struct Histogram {
    range: RangeInclusive<f64>,
    counters: Vec<u64>,
}

impl Histogram {
    /// The most bins that a histogram can have.
    pub const MAX_BINS: usize = 4096;

    /// The range that the bins divide.
    pub fn range(&self) -> RangeInclusive<f64> {
        self.range.clone()
    }

    /// How many values each bin has.
    pub fn counts(&self) -> &[u64] {
        &self.counters[FIRST_BIN..]
    }

    /// How many values are below the range.
    pub fn below(&self) -> u64 {
        self.counters[BELOW]
    }

    /// How many values are above the range.
    pub fn above(&self) -> u64 {
        self.counters[ABOVE]
    }

    /// How many values are missing.
    pub fn missing(&self) -> u64 {
        self.counters[MISSING]
    }
}

pub(super) struct HistogramLaunch {
    range: RangeInclusive<f64>,
    frames: usize,
    counters_per_frame: usize,
}

impl Launch for HistogramLaunch {
    type Result = Histogram;

    fn bytes(&self) -> usize {
        self.frames * self.counters_per_frame * size_of::<u64>()
    }

    fn add_results(&self, output: &[u8], results: &mut Vec<Histogram>) {
        results.extend(output.chunks(self.counters_per_frame * size_of::<u64>()).map(|counters| {
            Histogram {
                range: self.range.clone(),
                counters: bytemuck::cast_slice(counters).to_vec(),
            }
        }));
    }
}

pub(super) fn start(
    readback: &mut Readback<HistogramLaunch>,
    field: &Field<'_>,
    range: RangeInclusive<f64>,
    bins: usize,
) -> Result<()> {
    if !(1..=Histogram::MAX_BINS).contains(&bins) {
        let limit = Histogram::MAX_BINS;
        return Err(Error::InvalidArgument(format!(
            "a histogram has from 1 to {limit} bins, not {bins}"
        )));
    }
    let (low, high) = range.clone().into_inner();
    // The range of a constant frame is one value, which goes into the first bin.
    let bins_per_unit = if low == high { 0.0 } else { bins as f64 / (high - low) };
    if !(low <= high && (high - low).is_finite() && bins_per_unit.is_finite()) {
        return Err(Error::InvalidArgument(format!(
            "{low:?} to {high:?} is no range for a histogram"
        )));
    }
    let (frames, frame_len) = field.frame_count_and_len();
    // An empty frame has a segment too, so that its counters are cleared.
    let segments = frame_len.div_ceil(SEGMENT_LEN).max(1);
    let thread_blocks = thread_blocks(field, segments)?;
    let launch = HistogramLaunch { range, frames, counters_per_frame: FIRST_BIN + bins };
    readback.start(launch, |counters, stream| {
        let values = Values::of(field);
        let args = HistogramArgs {
            values: values.args(),
            counters: counters as u64,
            frame_len: frame_len as u64,
            low,
            high,
            bins_per_unit,
            bins: bins as u32,
            segments_per_frame: segments as u32,
        };
        let kernel = HistogramKernel { args, values, frames, thread_blocks };
        // SAFETY: the readback keeps the counters of all frames for this launch alone.
        unsafe { launch_on(field, stream, (frames > 0).then_some(kernel)) }
    })
}

/// `HistogramArgs` in kernels/histogram.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HistogramArgs {
    values: ValuesArgs,
    counters: u64,
    frame_len: u64,
    low: f64,
    high: f64,
    bins_per_unit: f64,
    bins: u32,
    segments_per_frame: u32,
}

const _: () = assert!(size_of::<HistogramArgs>() == 96);

impl HistogramArgs {
    fn counter_of(&self, value: f64) -> usize {
        match value {
            _ if value.is_nan() => MISSING,
            _ if value < self.low => BELOW,
            _ if value > self.high => ABOVE,
            _ => {
                FIRST_BIN
                    + (((value - self.low) * self.bins_per_unit) as u32).min(self.bins - 1) as usize
            }
        }
    }
}

struct HistogramKernel {
    args: HistogramArgs,
    values: Values,
    frames: usize,
    thread_blocks: u32,
}

impl Kernel for HistogramKernel {
    fn passes(&self) -> Vec<Pass> {
        vec![
            Pass::new("histogram_clear", self.frames as u32),
            Pass::new("histogram_count", self.thread_blocks),
        ]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let frame_len = self.args.frame_len as usize;
        let per_frame = FIRST_BIN + self.args.bins as usize;
        // SAFETY: the caller keeps the counters alive, and free of other access.
        let counters = unsafe {
            slice::from_raw_parts_mut(self.args.counters as *mut u64, self.frames * per_frame)
        };
        counters.fill(0);
        let mut segment = Vec::new();
        for (frame, counters) in counters.chunks_mut(per_frame).enumerate() {
            let end = (frame + 1) * frame_len;
            for start in (frame * frame_len..end).step_by(SEGMENT_LEN) {
                // SAFETY: the caller keeps the frames lent.
                unsafe { self.values.read(start..end.min(start + SEGMENT_LEN), &mut segment) };
                segment.iter().for_each(|&value| counters[self.args.counter_of(value)] += 1);
            }
        }
    }
}
