//! Reads the elements of a field of any type as the values that they stand for, as kernels/values.cuh does.

use std::ops::Range;
use std::slice;

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Memory};
use crate::{DType, Error, Field, Quantisation, Result, Stream};

/// `Values` in kernels/values.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ValuesArgs {
    elements: u64,
    sentinel: f64,
    low: f64,
    high: f64,
    spacing: f64,
    max_code: u32,
    dtype: u32,
}

const _: () = assert!(size_of::<ValuesArgs>() == 48);

/// Where a field's elements lie, and what they stand for.
#[derive(Clone, Copy)]
pub(super) struct Values {
    address: usize,
    pub dtype: DType,
    pub sentinel: f64,
    quantisation: Option<Quantisation>,
}

impl Values {
    pub fn of(field: &Field<'_>) -> Self {
        let (memory, bytes) = field.memory_range();
        Self {
            address: memory.address() + bytes.start,
            dtype: field.dtype(),
            sentinel: field.sentinel(),
            quantisation: field.quantisation(),
        }
    }

    pub fn args(&self) -> ValuesArgs {
        let mut args = ValuesArgs {
            elements: self.address as u64,
            sentinel: self.sentinel,
            dtype: self.dtype as u32,
            ..Zeroable::zeroed()
        };
        if let Some(quantisation) = self.quantisation {
            args.low = quantisation.low();
            args.high = quantisation.high();
            args.spacing = quantisation.spacing();
            args.max_code = quantisation.max_code().into();
        }
        args
    }

    /// # Safety
    /// The field must be in host memory, hold these elements of type `T`, and stay lent meanwhile.
    pub unsafe fn elements<T>(&self, range: Range<usize>) -> &[T] {
        // SAFETY: the same contract.
        unsafe { slice::from_raw_parts((self.address as *const T).add(range.start), range.len()) }
    }

    /// Replaces the contents of `out` with the values of some elements, with NaN for missing.
    ///
    /// # Safety
    /// The field must be in host memory, hold these elements, and stay lent meanwhile.
    pub unsafe fn read(&self, range: Range<usize>, out: &mut Vec<f64>) {
        macro_rules! extend {
            ($type:ty, $convert:expr) => {{
                // SAFETY: the same contract, and each use below names the type of its `dtype`.
                let elements = unsafe { self.elements::<$type>(range) };
                let masked = |value: f64| if value == self.sentinel { f64::NAN } else { value };
                match self.quantisation {
                    Some(codes) => out.extend(
                        elements
                            .iter()
                            .copied()
                            .map($convert)
                            .map(|code: f64| codes.value(code as u16)),
                    ),
                    None => out.extend(elements.iter().copied().map($convert).map(masked)),
                }
            }};
        }
        out.clear();
        match self.dtype {
            DType::I8 => extend!(i8, f64::from),
            DType::U8 => extend!(u8, f64::from),
            DType::I16 => extend!(i16, f64::from),
            DType::U16 => extend!(u16, f64::from),
            DType::I32 => extend!(i32, f64::from),
            DType::U32 => extend!(u32, f64::from),
            DType::I64 => extend!(i64, |element| element as f64),
            DType::U64 => extend!(u64, |element| element as f64),
            DType::F32 => extend!(f32, f64::from),
            DType::F64 => extend!(f64, f64::from),
            DType::F16 => extend!(half::f16, f64::from),
            DType::Bf16 => extend!(half::bf16, f64::from),
        }
    }
}

/// The size of a launch that has `per_frame` thread blocks for each frame of `field`.
pub(super) fn thread_blocks(field: &Field<'_>, per_frame: usize) -> Result<u32> {
    let (frames, _) = field.frame_count_and_len();
    let too_many = |_| {
        Error::InvalidArgument(format!("{} has too many steps to reduce at once", field.name()))
    };
    Ok(i32::try_from(frames * per_frame).map_err(too_many)? as u32)
}

/// Launches a kernel, if there is one, while the field is lent to `stream`.
///
/// # Safety
/// As for `Queue::launch`, for all memory but the field's, which the kernel may only read.
pub(super) unsafe fn launch_on(
    field: &Field<'_>,
    stream: &Stream,
    kernel: Option<impl Kernel + 'static>,
) -> Result<()> {
    let (memory, _) = field.memory_range();
    let queue = crate::device::queue_of(field.device(), stream)?;
    // SAFETY: the same contract, and the field is lent.
    let launch = || kernel.map_or(Ok(()), |kernel| unsafe { queue.launch(Box::new(kernel)) });
    Memory::lend_all(&[memory], &*queue, launch)?
}
