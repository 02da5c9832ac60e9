//! Draws a plane of a frame as indices into a palette.

use std::fmt;
use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Memory, Pass, THREAD_BLOCK_SIZE};
use crate::{DType, Element, Error, Field, Result, Stream};

const MAX_SIDE: usize = 1 << 15;

/// One direction of a picture, and the dimension of a field that runs along it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Side {
    axis: usize,
    pixels: usize,
    is_flipped: bool,
}

impl Side {
    /// The dimension at position `axis` of the field's shape, spread over `pixels`.
    pub fn new(axis: usize, pixels: usize) -> Self {
        Self { axis, pixels, is_flipped: false }
    }

    /// Whether the dimension's last point is at the left or the top, rather than its first.
    #[must_use]
    pub fn flipped(self, is_flipped: bool) -> Self {
        Self { is_flipped, ..self }
    }
}

/// Turns `f32` and `f64` fields into pictures with a palette, on the field's device.
///
/// ```
/// # use ncfeed::{Frames, Series, ops::{Painter, Side}};
/// # let mut frames = Frames::builder(&Series::open("data/packed")?).build()?;
/// let north_up = Side::new(0, 370);
/// let mut painter = Painter::new(frames.device().stream()?, Side::new(1, 600), north_up, 255)?;
/// let window = frames.next().unwrap()?;
/// let pixels = painter.paint(&window[0].field("msl")?, 94e3..=102e3)?;
/// assert_eq!(pixels.len(), 600 * 370);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Painter {
    stream: Stream,
    sides: [Side; 2],
    colours: u8,
    pixels: Memory,
}

impl Painter {
    /// A painter that runs on `stream`, and numbers its colours from 0 up to below `colours`.
    /// Missing values get the number `colours`.
    pub fn new(stream: Stream, across: Side, down: Side, colours: u8) -> Result<Self> {
        let sides = [across, down];
        if colours == 0
            || across.axis == down.axis
            || sides.iter().any(|side| !(1..=MAX_SIDE).contains(&side.pixels))
        {
            let message = format!(
                "a picture needs a colour, and two dimensions of 1 to {MAX_SIDE} pixels each"
            );
            return Err(Error::InvalidArgument(message));
        }
        let pixels = Memory::new(stream.device(), across.pixels * down.pixels)?;
        Ok(Self { stream, sides, colours, pixels })
    }

    /// Returns the pixels row after row, each from its nearest point. The colours divide `range` evenly, and
    /// values beyond it get the first or the last colour. Along any other dimension,
    /// index 0 is drawn.
    pub fn paint(&mut self, field: &Field<'_>, range: RangeInclusive<f64>) -> Result<Vec<u8>> {
        match field.dtype() {
            DType::F64 => self.launch::<f64>(field, range)?,
            _ => self.launch::<f32>(field, range)?,
        }
        self.stream.synchronize()?;
        // SAFETY: the only kernel that writes the pixels has ended.
        unsafe { self.pixels.to_vec(0, self.pixels.len()) }
    }

    /// Checks the request, and gives arguments whose strides stay inside `field`.
    fn kernel_args(&self, field: &Field<'_>, range: RangeInclusive<f64>) -> Result<ColourArgs> {
        let shape = field.shape();
        let (low, high) = range.into_inner();
        if self.sides.iter().any(|side| side.axis >= shape.len()) || shape.contains(&0) {
            let message =
                format!("{} has the shape {shape:?}, which lacks the plane to draw", field.name());
            return Err(Error::InvalidArgument(message));
        }
        if !(low.is_finite() && high.is_finite() && low < high) {
            return Err(Error::InvalidArgument(format!("{low} to {high} is no range for colours")));
        }
        let mut args = ColourArgs {
            pixels: self.pixels.address() as u64,
            low,
            colours_per_unit: f64::from(self.colours) / 2.0 / (high / 2.0 - low / 2.0),
            sentinel: field.sentinel(),
            colours: self.colours.into(),
            ..ColourArgs::zeroed()
        };
        for (direction, side) in self.sides.iter().enumerate() {
            let points = shape[side.axis];
            let stride = shape[side.axis + 1..].iter().product::<usize>() as i64;
            args.points[direction] = points as u64;
            args.size[direction] = side.pixels as u64;
            args.stride[direction] = if side.is_flipped { -stride } else { stride };
            args.origin += if side.is_flipped { (points as i64 - 1) * stride } else { 0 };
        }
        Ok(args)
    }

    fn launch<T: Element>(&mut self, field: &Field<'_>, range: RangeInclusive<f64>) -> Result<()> {
        let args = self.kernel_args(field, range)?;
        field.on::<T, _>(&self.stream, |view| {
            let kernel = ColourKernel(ColourArgs {
                values: view.ptr() as u64,
                dtype: T::DTYPE as u32,
                ..args
            });
            // SAFETY: the field and the pixels are lent to the stream, and the strides stay inside.
            Memory::lend_all(&[&self.pixels], self.stream.queue(), || unsafe {
                self.stream.queue().launch(Box::new(kernel))
            })?
        })?
    }
}

impl fmt::Debug for Painter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Painter({} x {} pixels)", self.sides[0].pixels, self.sides[1].pixels)
    }
}

/// `ColourArgs` in kernels/colour.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ColourArgs {
    values: u64,
    pixels: u64,
    /// The index of the element at the top left. The pairs below are across, then down.
    origin: i64,
    stride: [i64; 2],
    points: [u64; 2],
    size: [u64; 2],
    low: f64,
    colours_per_unit: f64,
    sentinel: f64,
    colours: u32,
    dtype: u32,
}

const _: () = assert!(size_of::<ColourArgs>() == 104);

struct ColourKernel(ColourArgs);

impl Kernel for ColourKernel {
    fn passes(&self) -> Vec<Pass> {
        let thread_blocks =
            (self.0.size[0] * self.0.size[1]).div_ceil(THREAD_BLOCK_SIZE as u64) as u32;
        vec![Pass::new("colour", thread_blocks)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.0)
    }

    unsafe fn run_on_host(&self) {
        let args = &self.0;
        // For each pixel along one direction, the offset of the point nearest to its centre.
        let offsets = |direction: usize| {
            let pixels = args.size[direction];
            (0..pixels).map(move |pixel| {
                let point = (2 * pixel + 1) * args.points[direction] / (2 * pixels);
                point as i64 * args.stride[direction]
            })
        };
        let columns: Vec<i64> = offsets(0).collect();
        let indices = offsets(1).flat_map(|row| {
            columns.iter().map(move |column| (args.origin + row + column) as usize)
        });
        for (pixel, index) in indices.enumerate() {
            // SAFETY: the caller keeps the field alive, and the strides stay inside it.
            let value = unsafe {
                match args.dtype == DType::F32 as u32 {
                    true => (args.values as *const f32).add(index).read().into(),
                    false => (args.values as *const f64).add(index).read(),
                }
            };
            let shade = (((value - args.low) * args.colours_per_unit) as u32).min(args.colours - 1);
            let is_missing = value.is_nan() || value == args.sentinel;
            let colour = if is_missing { args.colours } else { shade };
            // SAFETY: the caller keeps the pixels alive, and free of other access.
            unsafe { (args.pixels as *mut u8).add(pixel).write(colour as u8) };
        }
    }
}
