//! Device pointers, as a lending closure sees them.

use std::marker::PhantomData;
use std::ops::Deref;

use crate::Element;

/// A dense, C-ordered, read-only array on the device, lent to one stream.
///
/// The pointer is valid for the work queued on that stream before the lending closure returns.
#[derive(Debug, Clone, Copy)]
pub struct View<'a, T> {
    address: usize,
    shape: &'a [usize],
    element: PhantomData<&'a T>,
}

impl<'a, T: Element> View<'a, T> {
    pub(super) fn new(address: usize, shape: &'a [usize]) -> Self {
        Self { address, shape, element: PhantomData }
    }

    /// The first element: a device pointer on a GPU, an ordinary one on the host.
    pub fn ptr(&self) -> *const T {
        self.address as *const T
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// A [`View`] that the stream's work may also write.
#[derive(Debug)]
pub struct ViewMut<'a, T>(pub(super) View<'a, T>);

impl<T: Element> ViewMut<'_, T> {
    /// The first element.
    pub fn mut_ptr(&self) -> *mut T {
        self.0.ptr().cast_mut()
    }
}

impl<'a, T> Deref for ViewMut<'a, T> {
    type Target = View<'a, T>;

    fn deref(&self) -> &View<'a, T> {
        &self.0
    }
}
