//! The launch of kernels/point_sums.cuh, and its equivalent on the host, which gives the same bits.

use std::convert::Infallible;
use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;

use crate::DType;
use crate::device::{Kernel, Pass, THREAD_BLOCK_SIZE};
use crate::util::parallel;

/// The most stretches in one launch, whose arguments list them.
pub(super) const MAX_STRETCHES: usize = 120;
/// On the host, the sums of 1,024 points stay in the first-level cache while frames are added to them.
const TILE_POINTS: usize = 1024;
/// On the host, adding fewer values takes less time than starting a thread for them.
const MIN_VALUES_PER_THREAD: usize = 1 << 19;

/// `Stretch` in kernels/point_sums.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StretchArgs {
    pub sums: u64,
    pub has_missing: u64,
    pub weight: f64,
    pub frames: u32,
    pub starts_group: u32,
}

/// `Args` in kernels/point_sums.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Args {
    pub stretches: [StretchArgs; MAX_STRETCHES],
    pub values: u64,
    pub frame_len: u64,
    pub frame_stride: u64,
    pub stretch_count: u32,
    pub dtype: u32,
}

const _: () = assert!(size_of::<Args>() == 3872);

pub(super) struct AddKernel {
    pub args: Args,
    /// The most threads that the host version may use.
    pub threads: usize,
}

impl Kernel for AddKernel {
    fn passes(&self) -> Vec<Pass> {
        let thread_blocks = self.args.frame_len.div_ceil(THREAD_BLOCK_SIZE as u64);
        vec![Pass::new("point_sums_add", thread_blocks as u32)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let args = &self.args;
        let frame_len = args.frame_len as usize;
        let frames: usize = args.stretches.iter().map(|stretch| stretch.frames as usize).sum();
        let threads = (frames * frame_len / MIN_VALUES_PER_THREAD).clamp(1, self.threads);
        let part_len = frame_len.div_ceil(threads).next_multiple_of(TILE_POINTS);
        let parts: Vec<_> = ranges(0..frame_len, part_len).collect();
        let add = |points: &Range<usize>, (): &mut ()| {
            for tile in ranges(points.clone(), TILE_POINTS) {
                // SAFETY: the caller's contract, and no two threads take the same points.
                unsafe {
                    match args.dtype == DType::F32 as u32 {
                        true => add_to_tile::<f32>(args, tile),
                        false => add_to_tile::<f64>(args, tile),
                    }
                }
            }
            Ok::<_, Infallible>(())
        };
        let Ok(_) = parallel::map(&parts, threads, add);
    }
}

fn ranges(whole: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let end = whole.end;
    whole.step_by(len).map(move |start| start..end.min(start + len))
}

/// # Safety
/// Every address of `args` must be host memory, and the sums of these points free of other access.
unsafe fn add_to_tile<F: Copy + Into<f64>>(args: &Args, points: Range<usize>) {
    let len = points.len();
    let mut frame_start = points.start;
    for stretch in &args.stretches[..args.stretch_count as usize] {
        // SAFETY: the same contract. A stretch's memory has a sum and then a weight for each point.
        let [sums, weights] = [0, args.frame_len as usize].map(|offset| unsafe {
            slice::from_raw_parts_mut((stretch.sums as *mut f64).add(offset + points.start), len)
        });
        if stretch.starts_group != 0 {
            sums.fill(0.0);
            weights.fill(0.0);
        }
        let mut has_missing = false;
        for _ in 0..stretch.frames {
            // SAFETY: the same contract.
            let values =
                unsafe { slice::from_raw_parts((args.values as *const F).add(frame_start), len) };
            has_missing |= add_frame(values, stretch.weight, sums, weights);
            frame_start += args.frame_stride as usize;
        }
        if has_missing {
            // SAFETY: the same contract. Other threads set the flag in this way too.
            unsafe { AtomicU32::from_ptr(stretch.has_missing as *mut u32) }
                .store(1, Ordering::Relaxed);
        }
    }
}

/// Returns whether a value is missing.
#[multiversion(targets("x86_64+avx2"))]
fn add_frame<F: Copy + Into<f64>>(
    values: &[F],
    frame_weight: f64,
    sums: &mut [f64],
    weights: &mut [f64],
) -> bool {
    let mut missing = 0u64;
    for ((&value, sum), weight) in values.iter().zip(sums).zip(weights) {
        let value: f64 = value.into();
        *sum += if value.is_nan() { 0.0 } else { frame_weight * value };
        *weight += if value.is_nan() { 0.0 } else { frame_weight };
        missing += u64::from(value.is_nan());
    }
    missing > 0
}
