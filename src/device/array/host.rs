//! The host buffers that an array is uploaded from and downloaded to.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::device::{Device, HostMemory};
use crate::{Element, Result};

/// An array in pinned host memory, which a GPU copies at full PCIe throughput and without the CPU. It
/// derefs to a slice.
///
/// Keep it for the next transfer: pinning is slow, and freeing it waits for all work on the GPU.
pub struct HostArray<T> {
    memory: HostMemory,
    /// Memory that one GPU has pinned is pinned for all GPUs.
    is_pinned_by_gpu: bool,
    element: PhantomData<T>,
}

impl<T: Element> HostArray<T> {
    /// `len` zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let memory = HostMemory::pinned(device, len.saturating_mul(size_of::<T>()))?;
        Ok(Self { memory, is_pinned_by_gpu: !device.backend().is_host(), element: PhantomData })
    }

    /// A copy of `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let mut array = Self::zeros(device, values.len())?;
        array.copy_from_slice(values);
        Ok(array)
    }

    pub(in crate::device) fn is_pinned_for(&self, device: &Device) -> bool {
        self.is_pinned_by_gpu || device.backend().is_host()
    }
}

impl<T: Element> Deref for HostArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.memory.bytes())
    }
}

impl<T: Element> DerefMut for HostArray<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.memory.bytes_mut())
    }
}

impl<T: Element> AsRef<[T]> for HostArray<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Element> AsMut<[T]> for HostArray<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Element> fmt::Debug for HostArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostArray({} [{}])", T::DTYPE, self.len())
    }
}

/// Host memory that a transfer can own: a [`HostArray`] or a `Vec`.
///
/// With a `Vec`, a GPU's driver blocks the calling thread until the copy is nearly done, and so
/// until the stream has reached the copy. A borrowed buffer is not accepted, since forgetting the
/// result would end the borrow while the copy runs:
///
/// ```compile_fail,E0277
/// # let device = ncfeed::Device::host();
/// # let stream = device.stream()?;
/// # let array = ncfeed::Array::<f32>::zeros(&device, 3)?;
/// let mut values = vec![0f32; 3];
/// std::mem::forget(array.download(&mut values, &stream)?);
/// drop(values);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub trait HostBuffer<T>: sealed::Sealed + AsRef<[T]> + AsMut<[T]> + Send + Sync + 'static {}

mod sealed {
    /// The elements stay where they are when the value moves.
    pub trait Sealed {}
}

impl<T> sealed::Sealed for Vec<T> {}
impl<T> sealed::Sealed for HostArray<T> {}
impl<T: Element> HostBuffer<T> for Vec<T> {}
impl<T: Element> HostBuffer<T> for HostArray<T> {}
