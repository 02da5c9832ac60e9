//! A coarser level of detail: the means of boxes of a field.

use std::fmt;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::device::{Kernel, Memory, Pass, THREAD_BLOCK_SIZE, Volume};
use crate::interop::CopyTarget;
use crate::{AsStream, DType, Element, Error, Field, Result, Stream, View};

const MAX_DIMENSIONS: usize = 3;

/// Averages boxes of neighbouring values on the field's device, for a coarser level of detail.
///
/// A mean has the field's type. It leaves out missing values, and is missing only if all values of its box are.
/// Where a factor does not divide its dimension, the last box is smaller.
///
/// ```
/// # use ncfeed::{Frames, Series, ops::Coarsener};
/// # let mut frames = Frames::builder(&Series::open("data/storm")?).variables(["T"]).build()?;
/// let mut coarsener = Coarsener::new(frames.device().stream()?, &[1, 2, 2])?;
/// let window = frames.next().unwrap()?;
/// let coarse = coarsener.coarsen(&window[0].field("T")?)?;
/// assert_eq!(coarse.shape(), [6, 19, 24]);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Coarsener {
    stream: Stream,
    factors: Vec<usize>,
    /// It grows to the largest result so far.
    means: Memory,
}

impl Coarsener {
    /// A coarsener that runs on `stream`. `factors` are the sides of a box along a field's last one to three
    /// dimensions. Any earlier dimensions are kept as they are.
    pub fn new(stream: Stream, factors: &[usize]) -> Result<Self> {
        if !(1..=MAX_DIMENSIONS).contains(&factors.len()) || factors.contains(&0) {
            let fault = format!("coarsening needs 1 to 3 factors of at least 1, not {factors:?}");
            return Err(Error::InvalidArgument(fault));
        }
        let means = Memory::new(stream.device(), 0)?;
        Ok(Self { stream, factors: factors.into(), means })
    }

    /// Queues the averaging, and does not wait. The field may be dropped at once.
    pub fn coarsen(&mut self, field: &Field<'_>) -> Result<CoarseField<'_>> {
        field.device().check_stream(&self.stream)?;
        let (args, shape) = self.kernel_args(field)?;
        let bytes = shape.iter().product::<usize>() * field.dtype().size();
        if bytes > self.means.len() {
            self.means = Memory::new(field.device(), bytes)?;
        }
        let (source, range) = field.memory_range();
        let values = (source.address() + range.start) as u64;
        let kernel = CoarsenKernel {
            args: CoarsenArgs { values, means: self.means.address() as u64, ..args },
            dtype: field.dtype(),
        };
        if bytes > 0 {
            let queue = self.stream.queue();
            // SAFETY: the field and the means are lent to the stream, and are as large as the shapes say.
            let launch = || unsafe { queue.launch(Box::new(kernel)) };
            Memory::loan(&[source], Some(&mut self.means), queue, launch)?.0?;
        }
        Ok(CoarseField {
            name: field.name().into(),
            dtype: field.dtype(),
            shape,
            means: &self.means,
        })
    }

    /// Checks the request, and gives the arguments but for the addresses, and the shape of the result.
    fn kernel_args(&self, field: &Field<'_>) -> Result<(CoarsenArgs, Vec<usize>)> {
        let (name, shape) = (field.name(), field.shape());
        let Some(missing_bits) = field.sentinel_bits() else {
            let fault = format!(
                "{name} is raw, so its missing values are not known; coarsen another output"
            );
            return Err(Error::InvalidArgument(fault));
        };
        let Some(kept) = shape.len().checked_sub(self.factors.len()) else {
            let fault = format!(
                "{name} has the shape {shape:?}, which is too short for the factors {:?}",
                self.factors
            );
            return Err(Error::InvalidArgument(fault));
        };
        let mut coarse_shape = shape.to_vec();
        let mut args = CoarsenArgs {
            shape: [1; MAX_DIMENSIONS],
            factors: [1; MAX_DIMENSIONS],
            coarse_shape: [1; MAX_DIMENSIONS],
            missing_bits,
            dtype: field.dtype() as u32,
            ..CoarsenArgs::zeroed()
        };
        let first_axis = MAX_DIMENSIONS - self.factors.len();
        for (index, &factor) in self.factors.iter().enumerate() {
            let len = shape[kept + index];
            coarse_shape[kept + index] = len.div_ceil(factor);
            args.shape[first_axis + index] = len as u64;
            args.factors[first_axis + index] = factor.min(len) as u64;
            args.coarse_shape[first_axis + index] = coarse_shape[kept + index] as u64;
        }
        args.volumes = shape[..kept].iter().product::<usize>() as u64;
        Ok((args, coarse_shape))
    }
}

impl fmt::Debug for Coarsener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Coarsener({:?})", self.factors)
    }
}

/// The result of [`Coarsener::coarsen`], as a dense, C-ordered array. Whatever reads it waits for the averaging.
pub struct CoarseField<'a> {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    means: &'a Memory,
}

impl CoarseField<'_> {
    /// The type of the elements, which is the field's.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// As [`Field::copy_into`].
    pub fn copy_into(&self, target: &mut CopyTarget, stream: &impl AsStream) -> Result<()> {
        target.copy_from(self.means, 0, Volume::of(self.dtype, &self.shape), stream)
    }

    /// As [`Field::on`].
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        Error::check_type::<T>(&self.name, self.dtype)?;
        self.means.lend(0, &self.shape, stream, launch)
    }

    /// Copies the elements to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Error::check_type::<T>(&self.name, self.dtype)?;
        // SAFETY: only loans write the means, and the coarsener is borrowed.
        unsafe { self.means.to_vec(0, self.shape.iter().product()) }
    }
}

impl fmt::Debug for CoarseField<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CoarseField({}, {} {:?})", self.name, self.dtype, self.shape)
    }
}

/// `CoarsenArgs` in kernels/coarsen.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CoarsenArgs {
    values: u64,
    means: u64,
    /// How many volumes of `shape` follow one another.
    volumes: u64,
    shape: [u64; MAX_DIMENSIONS],
    factors: [u64; MAX_DIMENSIONS],
    coarse_shape: [u64; MAX_DIMENSIONS],
    missing_bits: u64,
    dtype: u32,
    unused: u32,
}

const _: () = assert!(size_of::<CoarsenArgs>() == 112);

struct CoarsenKernel {
    args: CoarsenArgs,
    dtype: DType,
}

impl CoarsenKernel {
    fn box_count(&self) -> u64 {
        self.args.volumes * self.args.coarse_shape.iter().product::<u64>()
    }

    /// The index of each value in a box, in the kernel's order.
    fn indices_in(&self, mut box_index: u64) -> impl Iterator<Item = u64> {
        let CoarsenArgs { shape, factors, coarse_shape, .. } = self.args;
        let [columns, rows, planes] = [2, 1, 0].map(|axis| -> Range<u64> {
            let start = box_index % coarse_shape[axis] * factors[axis];
            box_index /= coarse_shape[axis];
            start..shape[axis].min(start + factors[axis])
        });
        let planes = planes.map(move |plane| box_index * shape[0] + plane);
        let rows =
            planes.flat_map(move |plane| rows.clone().map(move |row| plane * shape[1] + row));
        rows.flat_map(move |row| columns.clone().map(move |column| row * shape[2] + column))
    }

    /// # Safety
    /// As for [`Kernel::run_on_host`]. `T` has the size of the field's type.
    unsafe fn average_on_host<T: Pod + Into<u64>>(
        &self,
        value_of: fn(T) -> f64,
        bits_of: fn(f64) -> T,
    ) {
        let missing: T =
            bytemuck::pod_read_unaligned(&self.args.missing_bits.to_le_bytes()[..size_of::<T>()]);
        for box_index in 0..self.box_count() {
            // SAFETY: the caller keeps the field alive, and the box lies inside it.
            let read =
                |index: u64| unsafe { (self.args.values as *const T).add(index as usize).read() };
            let present =
                self.indices_in(box_index).map(read).filter(|&bits| bits.into() != missing.into());
            let values = present.map(value_of).filter(|value| !value.is_nan());
            let (sum, count) =
                values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            let mean: f64 = sum / count;
            let bits = if mean.is_nan() { missing } else { bits_of(mean) };
            // SAFETY: the caller keeps the means alive, and free of other access.
            unsafe { (self.args.means as *mut T).add(box_index as usize).write(bits) };
        }
    }
}

impl Kernel for CoarsenKernel {
    fn passes(&self) -> Vec<Pass> {
        vec![Pass::new("coarsen", self.box_count().div_ceil(THREAD_BLOCK_SIZE as u64) as u32)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        // SAFETY: the same contract.
        unsafe {
            match self.dtype {
                DType::F64 => self.average_on_host(f64::from_bits, f64::to_bits),
                DType::F32 => self.average_on_host(
                    |bits| f32::from_bits(bits).into(),
                    |mean| (mean as f32).to_bits(),
                ),
                DType::F16 => self.average_on_host(
                    |bits| f16::from_bits(bits).into(),
                    |mean| f16::from_f32(mean as f32).to_bits(),
                ),
                DType::Bf16 => self.average_on_host(
                    |bits| bf16::from_bits(bits).into(),
                    |mean| bf16::from_f32(mean as f32).to_bits(),
                ),
                DType::U8 => {
                    self.average_on_host::<u8>(f64::from, |mean| mean.round_ties_even() as u8)
                }
                _ => self.average_on_host::<u16>(f64::from, |mean| mean.round_ties_even() as u16),
            }
        }
    }
}
