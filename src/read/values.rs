//! [`Values`]: the array that a read gives.

use std::{fmt, slice};

use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::{DType, Device, Element, Error, Result};

/// A dense array in host memory, in C order. It owns its memory, which no other read touches.
///
/// To put it on a GPU, convert it into a [`Lease`](crate::Lease) and copy that.
pub struct Values {
    name: String,
    memory: Memory,
    dtype: DType,
    shape: Vec<usize>,
    steps: Vec<usize>,
}

impl Values {
    pub(super) fn zeroed(
        host: &Device,
        channel: &ResolvedChannel,
        steps: Vec<usize>,
    ) -> Result<Self> {
        Ok(Self {
            name: channel.name.clone(),
            memory: Memory::new(host, channel.frame_bytes().saturating_mul(steps.len()))?,
            dtype: channel.dtype,
            shape: [&[steps.len()], channel.frame_shape()].concat(),
            steps,
        })
    }

    /// For the one frame of a static variable.
    pub(super) fn without_step_axis(mut self) -> Self {
        self.shape.remove(0);
        self.steps.clear();
        self
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// `[steps, ...frame]`, or the shape of the frame if the variable is static.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step of each frame. A static variable has none.
    pub fn steps(&self) -> &[usize] {
        &self.steps
    }

    /// The elements. It is an error unless `T` is their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            let name = self.name.clone();
            return Err(Error::WrongType { name, actual: self.dtype, requested: T::DTYPE });
        }
        Ok(bytemuck::cast_slice(self.as_bytes()))
    }

    /// The bytes of the elements, in the machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the memory is on the host, was zeroed, and is written only through `as_bytes_mut`.
        unsafe { slice::from_raw_parts(self.memory.address() as *const u8, self.memory.len()) }
    }

    /// As [`Self::as_bytes`], to change them in place.
    #[doc(hidden)]
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `as_bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.memory.address() as *mut u8, self.memory.len()) }
    }

    pub(crate) fn into_memory(self) -> Memory {
        self.memory
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Values({} {} {:?})", self.name, self.dtype, self.shape)
    }
}
