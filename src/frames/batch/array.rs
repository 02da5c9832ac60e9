//! [`Batch`] and [`Sample`]: the windows of one batch, as one array and as one for each stack.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::info::BatchInfo;
use crate::device::Memory;
use crate::runtime::ReadableArray;
use crate::{Array, AsStream, DType, Element, Error, HostBuffer, Pending, Result, Time, View};

/// A dense, C-ordered array of shape `[batch, window, channel, ...grid]`.
///
/// Drop a batch as soon as its kernels are queued: the memory is reused only after they have run.
pub struct Batch {
    /// Fully written before the caller gets the batch, and not written again while the batch lives.
    pub(crate) memory: Arc<Memory>,
    pub(super) info: BatchInfo,
}

impl Batch {
    /// Everything but the values. It may outlive the batch.
    pub fn info(&self) -> &BatchInfo {
        &self.info
    }

    /// The number of samples, of frames in a sample and of planes in a frame, and then the grid. Any
    /// [axes](crate::Stack::axis) follow the samples.
    pub fn shape(&self) -> &[usize] {
        self.info.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.info.dtype()
    }

    /// As [`BatchInfo::channels`].
    pub fn channels(&self) -> impl ExactSizeIterator<Item = (&str, Range<usize>)> {
        self.info.channels()
    }

    /// The steps of each sample.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.info.steps()
    }

    /// The times of each sample, where they are known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = &[Option<Time>]> {
        self.info.times()
    }

    /// As [`BatchInfo::origins`].
    pub fn origins(&self) -> Vec<(&str, Vec<usize>)> {
        self.info.origins()
    }

    /// The epoch that all the samples belong to.
    pub fn epoch(&self) -> u64 {
        self.info.epoch()
    }

    /// Lends the device pointer, as [`Field::on`](crate::Field::on) does.
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.len_as::<T>()?;
        self.memory.lend(0, self.shape(), stream, launch)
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
        self.readable()?.download(into, stream)
    }

    /// Starts reading one element, as [`Field::get`](crate::Field::get) does.
    pub fn get<T: Element>(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        self.readable()?.get(index, stream)
    }

    /// Starts copying the elements into the caller's array, as [`Array::copy_to`] does.
    pub fn copy_to<T: Element>(
        &self,
        target: &mut Array<T>,
        stream: &impl AsStream,
    ) -> Result<Pending<()>> {
        self.readable()?.copy_to(target, stream)
    }

    fn readable<T: Element>(&self) -> Result<ReadableArray<'_, T>> {
        self.len_as::<T>().map(|_| ReadableArray::new(&self.memory, 0, self.shape()))
    }

    /// The number of elements, or an error unless they are of type `T`.
    fn len_as<T: Element>(&self) -> Result<usize> {
        Error::check_type::<T>("the batch", self.dtype()).map(|()| self.shape().iter().product())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch({} {:?})", self.dtype(), self.shape())
    }
}

/// One [`Batch`] for each stack, all of the same samples.
#[derive(Debug)]
pub struct Sample(Vec<Batch>);

impl Sample {
    pub(super) fn new(batches: Vec<Batch>) -> Self {
        Self(batches)
    }

    /// The batch of the stack with this name.
    pub fn batch(&self, name: &str) -> Result<&Batch> {
        self.0.iter().find(|batch| batch.info.name() == name).ok_or_else(|| {
            let names: Vec<&str> = self.0.iter().map(|batch| batch.info.name()).collect();
            Error::InvalidArgument(format!(
                "there is no stack {name:?}; there are: {}",
                names.join(", ")
            ))
        })
    }

    /// All batches, in the order of the stacks.
    pub fn batches(&self) -> &[Batch] {
        &self.0
    }

    /// All batches, in the order of the stacks. Each batch can be dropped without the others.
    pub fn into_batches(self) -> Vec<Batch> {
        self.0
    }

    pub(super) fn into_only_batch(mut self) -> Batch {
        self.0.swap_remove(0)
    }
}
