//! Turns stored bytes into values: the descriptors that both decoders read, and the CPU decoder.
//!
//! A [`Decoding`] says what a stored element means, and a [`Tile`] says where a box of elements
//! lies and where it goes. `kernels/decode.cuh` reads the same descriptors and gives the same bits
//! as [`cpu`].

pub(crate) mod cpu;
mod decoding;
mod dtype;
mod marks;
mod normalise;
mod quantisation;
mod stored;
mod strided_copy;
mod target;
mod transform;

pub(crate) use decoding::{Decoding, Normalisation, Unpacking};
pub use dtype::Output;
pub(crate) use dtype::{Number, with_stored_type};
pub(crate) use marks::{FrameMarks, Mark};
pub use quantisation::Quantisation;
pub(crate) use strided_copy::{
    CopyAxis, PerAxis, StridedCopy, Tile, dense_strides, strides_in_order,
};
pub(crate) use transform::Transform;
