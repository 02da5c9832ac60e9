//! [`Slices`]: the combinations of host slices that a fold accepts.

use crate::device::{Device, HostArray, View};
use crate::{Element, Error, Result};

/// Host slices of one length: a `&[T]`, a `&Vec<T>` or a `&HostArray<T>`; or an array, a `Vec` or a
/// tuple of these. The elements of a tuple may differ in type.
pub trait Slices: sealed::Sealed {
    /// A [`View`] for each slice, arranged as the slices are.
    type Views<'chunk>;

    /// Appends a description of each slice.
    #[doc(hidden)]
    fn list(&self, device: &Device, infos: &mut Vec<SliceInfo>);

    /// Takes an address for each slice, in the order of [`Self::list`].
    #[doc(hidden)]
    fn views<'chunk>(
        &self,
        addresses: &mut dyn Iterator<Item = usize>,
        shape: &'chunk [usize],
    ) -> Self::Views<'chunk>;
}

mod sealed {
    pub trait Sealed {}
}

/// The address and size of one slice, with its element type erased.
pub struct SliceInfo {
    pub(crate) address: usize,
    pub(crate) len: usize,
    pub(crate) element_bytes: usize,
    pub(crate) is_pinned: bool,
}

/// The length that all the slices must share.
pub(crate) fn common_len(slices: &[SliceInfo]) -> Result<usize> {
    let lengths: Vec<usize> = slices.iter().map(|slice| slice.len).collect();
    let message = match lengths[..] {
        [first, ..] if lengths.iter().all(|&len| len == first) => return Ok(first),
        [] => "a fold needs at least one slice".into(),
        _ => format!("the slices of a fold must be of one length, but have {lengths:?} elements"),
    };
    Err(Error::InvalidArgument(message))
}

macro_rules! impl_single_slice {
    ($($owner:ty: $is_pinned:expr),*) => {$(
        impl<T> sealed::Sealed for &$owner {}

        impl<T: Element> Slices for &$owner {
            type Views<'chunk> = View<'chunk, T>;

            fn list(&self, device: &Device, infos: &mut Vec<SliceInfo>) {
                infos.push(SliceInfo {
                    address: self.as_ptr() as usize,
                    len: self.len(),
                    element_bytes: size_of::<T>(),
                    is_pinned: $is_pinned(*self, device),
                });
            }

            fn views<'chunk>(
                &self,
                addresses: &mut dyn Iterator<Item = usize>,
                shape: &'chunk [usize],
            ) -> View<'chunk, T> {
                View::new(addresses.next().expect("each slice has an address"), shape)
            }
        }
    )*};
}

impl_single_slice!([T]: |_, _| false, Vec<T>: |_, _| false, HostArray<T>: HostArray::is_pinned_for);

impl<S, const N: usize> sealed::Sealed for [S; N] {}

impl<S: Slices, const N: usize> Slices for [S; N] {
    type Views<'chunk> = [S::Views<'chunk>; N];

    fn list(&self, device: &Device, infos: &mut Vec<SliceInfo>) {
        self.iter().for_each(|slices| slices.list(device, infos));
    }

    fn views<'chunk>(
        &self,
        addresses: &mut dyn Iterator<Item = usize>,
        shape: &'chunk [usize],
    ) -> Self::Views<'chunk> {
        self.each_ref().map(|slices| slices.views(addresses, shape))
    }
}

impl<S> sealed::Sealed for Vec<S> {}

impl<S: Slices> Slices for Vec<S> {
    type Views<'chunk> = Vec<S::Views<'chunk>>;

    fn list(&self, device: &Device, infos: &mut Vec<SliceInfo>) {
        self.iter().for_each(|slices| slices.list(device, infos));
    }

    fn views<'chunk>(
        &self,
        addresses: &mut dyn Iterator<Item = usize>,
        shape: &'chunk [usize],
    ) -> Self::Views<'chunk> {
        self.iter().map(|slices| slices.views(addresses, shape)).collect()
    }
}

macro_rules! impl_tuples {
    ($(($($name:ident $index:tt),*)),*) => {$(
        impl<$($name),*> sealed::Sealed for ($($name,)*) {}

        impl<$($name: Slices),*> Slices for ($($name,)*) {
            type Views<'chunk> = ($($name::Views<'chunk>,)*);

            fn list(&self, device: &Device, infos: &mut Vec<SliceInfo>) {
                $(self.$index.list(device, infos);)*
            }

            fn views<'chunk>(
                &self,
                addresses: &mut dyn Iterator<Item = usize>,
                shape: &'chunk [usize],
            ) -> Self::Views<'chunk> {
                ($(self.$index.views(addresses, shape),)*)
            }
        }
    )*};
}

impl_tuples!((A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3));
