//! The operations that read device memory, which arrays, fields and batches share.

use std::marker::PhantomData;

use super::cell::Cell;
use super::pending::{Operation, Pending};
use crate::device::{AsStream, HostBuffer, Memory, queue_of};
use crate::{Element, Error, Result};

/// A dense array that lies in some memory.
pub(crate) struct ReadableArray<'a, T> {
    pub(super) memory: &'a Memory,
    pub(super) address: usize,
    shape: &'a [usize],
    element: PhantomData<T>,
}

impl<'a, T: Element> ReadableArray<'a, T> {
    pub fn new(memory: &'a Memory, offset: usize, shape: &'a [usize]) -> Self {
        let source =
            Self { memory, address: memory.address() + offset, shape, element: PhantomData };
        assert!(offset + source.bytes() <= memory.len(), "an array lies outside its allocation");
        source
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    pub(super) fn reading(&self, what: &'static str, bytes: usize) -> Operation<'_> {
        let device = self.memory.device().clone();
        Operation { what, bytes, device, source: Some(self.memory), target: None }
    }

    pub fn download<H: HostBuffer<T>>(
        &self,
        mut into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        let values = into.as_mut();
        check_lengths(self.len(), values.len())?;
        let (to, queue) = (values.as_mut_ptr() as usize, queue_of(self.memory.device(), stream)?);
        // SAFETY: both hold that many bytes. The memory is lent, and the result owns the buffer.
        let copy = || unsafe { queue.copy(to, self.address, self.bytes()) };
        self.reading("download", self.bytes()).run(&*queue, copy, move || into)
    }

    pub fn get(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        let axes = index.iter().zip(self.shape);
        if index.len() != self.shape.len() || axes.clone().any(|(at, len)| at >= len) {
            let fault = format!("there is no element {index:?} in a shape of {:?}", self.shape);
            return Err(Error::InvalidArgument(fault));
        }
        let from = self.address + size_of::<T>() * axes.fold(0, |flat, (at, len)| flat * len + at);
        let queue = queue_of(self.memory.device(), stream)?;
        let cell = Cell::take(self.memory.device())?;
        let to = cell.address();
        // SAFETY: a cell holds any element. The memory is lent, and the result owns the cell.
        let copy = || unsafe { queue.copy(to, from, size_of::<T>()) };
        self.reading("read", size_of::<T>()).run(&*queue, copy, move || cell.value())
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
