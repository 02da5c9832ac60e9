//! One batch of windows, in one array.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::stack::Stack;
use crate::device::Memory;
use crate::runtime::ReadableArray;
use crate::{Array, AsStream, DType, Element, Error, HostBuffer, Pending, Result, Time, View};

/// A dense, C-ordered array of shape `[batch, window, channel, ...grid]`.
///
/// Drop it as soon as its kernels are queued: its memory is reused only after they have run.
pub struct Batch {
    /// Complete, and not written while this holds it.
    pub(crate) memory: Arc<Memory>,
    pub(super) stack: Arc<Stack>,
    pub(super) shape: Vec<usize>,
    /// Sample after sample.
    pub(super) steps: Vec<usize>,
    pub(super) times: Vec<Option<Time>>,
    pub(super) epoch: u64,
}

impl Batch {
    /// Samples, frames of each, planes of each, and then the grid.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.stack.dtype
    }

    /// The name of each channel, and where its levels lie along the third dimension. A static one
    /// is in every frame.
    pub fn channels(&self) -> impl ExactSizeIterator<Item = (&str, Range<usize>)> {
        self.stack.channels.iter().map(|(name, planes)| (&**name, planes.clone()))
    }

    /// The steps of each sample.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.steps.chunks(self.shape[1])
    }

    /// The times of each sample, where they are known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = &[Option<Time>]> {
        self.times.chunks(self.shape[1])
    }

    /// The epoch of all its samples.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Lends the device pointer, as [`Field::on`](crate::Field::on) does.
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.len_as::<T>()?;
        self.memory.lend(0, &self.shape, stream, launch)
    }

    /// The elements in place on the host back end, or `None` on a GPU.
    pub fn as_slice<T: Element>(&self) -> Result<Option<&[T]>> {
        // SAFETY: the batch is complete, and is not written while `self` holds it.
        self.len_as::<T>().map(|len| unsafe { self.memory.as_slice(0, len) })
    }

    /// Copies the elements to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        // SAFETY: the batch is complete, and is not written while `self` holds it.
        unsafe { self.memory.to_vec(0, self.len_as::<T>()?) }
    }

    /// Starts copying the elements to the host, as [`Field::download`](crate::Field::download) does.
    pub fn download<T: Element, H: HostBuffer<T>>(
        &self,
        into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        self.source()?.download(into, stream)
    }

    /// Starts reading one element, as [`Field::get`](crate::Field::get) does.
    pub fn get<T: Element>(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        self.source()?.get(index, stream)
    }

    /// Starts copying the elements into an array of the caller's, as [`Array::copy_to`] does.
    pub fn copy_to<T: Element>(
        &self,
        target: &mut Array<T>,
        stream: &impl AsStream,
    ) -> Result<Pending<()>> {
        self.source()?.copy_to(target, stream)
    }

    fn source<T: Element>(&self) -> Result<ReadableArray<'_, T>> {
        self.len_as::<T>().map(|_| ReadableArray::new(&self.memory, 0, &self.shape))
    }

    fn len_as<T: Element>(&self) -> Result<usize> {
        Error::check_type::<T>("the batch", self.dtype()).map(|()| self.shape.iter().product())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch({} {:?})", self.dtype(), self.shape)
    }
}
