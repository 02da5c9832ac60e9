//! The operations that read device memory, which arrays, fields and batches share.

use std::marker::PhantomData;

use super::pending::{Operation, Pending};
use super::scalar::PinnedScalar;
use crate::device::{AsStream, HostBuffer, Memory, queue_of};
use crate::{Element, Error, Result};

/// A borrowed, dense array in device memory.
pub(crate) struct ReadableArray<'a, T> {
    pub(super) memory: &'a Memory,
    pub(super) address: usize,
    shape: &'a [usize],
    element: PhantomData<T>,
}

impl<'a, T: Element> ReadableArray<'a, T> {
    pub fn new(memory: &'a Memory, offset: usize, shape: &'a [usize]) -> Self {
        let array =
            Self { memory, address: memory.address() + offset, shape, element: PhantomData };
        assert!(offset + array.bytes() <= memory.len(), "an array lies outside its allocation");
        array
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    pub(super) fn read_operation(&self, name: &'static str, bytes: usize) -> Operation<'_> {
        let device = self.memory.device().clone();
        Operation { name, bytes, device, source: Some(self.memory), target: None }
    }

    pub fn download<H: HostBuffer<T>>(
        &self,
        mut into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        let values = into.as_mut();
        check_lengths(self.len(), values.len())?;
        let to = values.as_mut_ptr() as usize;
        let queue = queue_of(self.memory.device(), stream)?;
        // SAFETY: both ranges have the same length. The memory is lent, and the result owns the buffer.
        let copy = || unsafe { queue.copy(to, self.address, self.bytes()) };
        self.read_operation("download", self.bytes()).run(&*queue, copy, move || into)
    }

    pub fn get(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        let axes = index.iter().zip(self.shape);
        if index.len() != self.shape.len() || axes.clone().any(|(position, len)| position >= len) {
            let message = format!("there is no element {index:?} in a shape of {:?}", self.shape);
            return Err(Error::InvalidArgument(message));
        }
        let flat_index = axes.fold(0, |flat, (position, len)| flat * len + position);
        let from = self.address + flat_index * size_of::<T>();
        let queue = queue_of(self.memory.device(), stream)?;
        let scalar = PinnedScalar::take(self.memory.device())?;
        let to = scalar.address();
        // SAFETY: the scalar holds any element. The memory is lent, and the result owns the scalar.
        let copy = || unsafe { queue.copy(to, from, size_of::<T>()) };
        self.read_operation("read", size_of::<T>()).run(&*queue, copy, move || scalar.value())
    }
}

pub(super) fn check_lengths(source: usize, target: usize) -> Result<()> {
    match source == target {
        true => Ok(()),
        false => Err(Error::InvalidArgument(format!(
            "the source of the copy has {source} elements, but its target has {target}"
        ))),
    }
}
