//! Writes planes whose values follow from each point's latitude and longitude.

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Memory, Pass, Queue};
use crate::{Bf16, DType, Device, F16, Result};

/// Points for each thread block: `FORCING_SEGMENT` in kernels/forcing.cuh.
const SEGMENT_LEN: usize = 4096;
/// The most planes in one launch: `FORCING_MAX_PLANES` in kernels/forcing.cuh.
const MAX_PLANES: usize = 60;

/// The coefficients of an angle's sine and cosine, and a constant.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Harmonic {
    pub sin: f64,
    pub cos: f64,
    pub constant: f64,
}

impl Harmonic {
    pub const ONE: Self = Self { sin: 0.0, cos: 0.0, constant: 1.0 };
}

/// One plane to write: `ForcingPlane` in kernels/forcing.cuh. With `a` for `latitude` and `b` for
/// `longitude`, the value at a point (φ, λ) is
///
/// ```text
/// a.sin × sin φ + (a.cos × cos φ + a.constant) × (b.sin × sin λ + b.cos × cos λ + b.constant)
/// ```
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ForcingPlane {
    pub target: usize,
    /// The grid's row and column at which the crop starts.
    pub origin: [u32; 2],
    pub latitude: Harmonic,
    pub longitude: Harmonic,
}

/// The sine and cosine of a coordinate at each point of a grid, on the device.
pub(crate) struct AngleTable {
    pub memory: Memory,
    /// From row to row and from column to column. A stride is 0 where the coordinate does not vary.
    strides: [usize; 2],
}

impl AngleTable {
    pub fn new(device: &Device, radians: &[f64], strides: [usize; 2]) -> Result<Self> {
        let table: Vec<[f64; 2]> = radians.iter().map(|angle| angle.sin_cos().into()).collect();
        Ok(Self { memory: Memory::with_contents(device, bytemuck::cast_slice(&table))?, strides })
    }

    fn args(&self) -> AngleTableArgs {
        AngleTableArgs { address: self.memory.address(), strides: self.strides }
    }
}

/// What the planes of a launch have in common.
pub(crate) struct ForcingGrid {
    pub latitudes: AngleTable,
    pub longitudes: AngleTable,
    /// The rows and columns of the grid. A crop that passes the last goes on from the first.
    pub grid_shape: [usize; 2],
    /// The rows and columns that are written.
    pub crop_shape: [usize; 2],
    /// A floating type.
    pub dtype: DType,
    /// The bits that are written where a coordinate is missing.
    pub sentinel: u64,
}

/// Queues the writing of the planes.
///
/// # Safety
/// Until that work has run, the tables must stay allocated, and each target must be a plane on the
/// queue's device that nothing else uses.
pub(crate) unsafe fn write_forcing(
    grid: &ForcingGrid,
    planes: &[ForcingPlane],
    queue: &dyn Queue,
) -> Result<()> {
    let [rows, columns] = grid.crop_shape;
    let mut args = ForcingArgs {
        latitudes: grid.latitudes.args(),
        longitudes: grid.longitudes.args(),
        crop_shape: grid.crop_shape,
        grid_shape: grid.grid_shape,
        sentinel: grid.sentinel,
        dtype: grid.dtype as u32,
        segments_per_plane: (rows * columns).div_ceil(SEGMENT_LEN) as u32,
        planes: Zeroable::zeroed(),
    };
    for planes in planes.chunks(MAX_PLANES).filter(|_| rows * columns > 0) {
        args.planes[..planes.len()].copy_from_slice(planes);
        // SAFETY: the same contract.
        unsafe { queue.launch(Box::new(ForcingKernel { args, plane_count: planes.len() })) }?;
    }
    Ok(())
}

/// `AngleTable` in kernels/forcing.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AngleTableArgs {
    address: usize,
    strides: [usize; 2],
}

/// `ForcingArgs` in kernels/forcing.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ForcingArgs {
    latitudes: AngleTableArgs,
    longitudes: AngleTableArgs,
    crop_shape: [usize; 2],
    grid_shape: [usize; 2],
    sentinel: u64,
    dtype: u32,
    segments_per_plane: u32,
    planes: [ForcingPlane; MAX_PLANES],
}

struct ForcingKernel {
    args: ForcingArgs,
    plane_count: usize,
}

impl Kernel for ForcingKernel {
    fn passes(&self) -> Vec<Pass> {
        vec![Pass::new("forcing", self.plane_count as u32 * self.args.segments_per_plane)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let [rows, columns] = self.args.crop_shape;
        for plane in &self.args.planes[..self.plane_count] {
            for index in 0..rows * columns {
                // SAFETY: the same contract, for a point of the crop.
                unsafe {
                    let value = self.args.value_at(plane, [index / columns, index % columns]);
                    self.args.store(plane.target, index, value);
                }
            }
        }
    }
}

impl ForcingArgs {
    /// # Safety
    /// The tables must be in host memory.
    unsafe fn value_at(&self, plane: &ForcingPlane, point: [usize; 2]) -> f64 {
        let [row, column] =
            [0, 1].map(|axis| (plane.origin[axis] as usize + point[axis]) % self.grid_shape[axis]);
        // SAFETY: a table has an entry for each point of the grid.
        let sin_cos = |table: AngleTableArgs| unsafe {
            *(table.address as *const [f64; 2])
                .add(row * table.strides[0] + column * table.strides[1])
        };
        let [sin_latitude, cos_latitude] = sin_cos(self.latitudes);
        let [sin_longitude, cos_longitude] = sin_cos(self.longitudes);
        let ForcingPlane { latitude, longitude, .. } = plane;
        let zonal =
            longitude.sin * sin_longitude + (longitude.cos * cos_longitude + longitude.constant);
        let amplitude = latitude.cos * cos_latitude + latitude.constant;
        latitude.sin * sin_latitude + amplitude * zonal
    }

    /// # Safety
    /// `target` must be a plane in host memory that has this index, and that nothing else uses.
    unsafe fn store(&self, target: usize, index: usize, value: f64) {
        let single = value as f32;
        let (bits, element_bytes) = match self.dtype {
            dtype if dtype == DType::F64 as u32 => (value.to_bits(), 8),
            dtype if dtype == DType::F32 as u32 => (single.to_bits().into(), 4),
            dtype if dtype == DType::F16 as u32 => (F16::from_f32(single).to_bits().into(), 2),
            _ => (Bf16::from_f32(single).to_bits().into(), 2),
        };
        let bits = if value.is_nan() { self.sentinel } else { bits };
        let element = target + index * element_bytes;
        // SAFETY: the same contract.
        unsafe {
            match element_bytes {
                8 => *(element as *mut u64) = bits,
                4 => *(element as *mut u32) = bits as u32,
                _ => *(element as *mut u16) = bits as u16,
            }
        }
    }
}
