//! What turns stored bytes into values: plain descriptors, and the CPU decoder.
//!
//! A [`Recipe`] says what a stored element means, and a [`Tile`] says where a box of elements
//! lies and where it goes. `kernels/decode.cuh` reads the same descriptors and gives the same bits
//! as [`cpu`].

mod block;
pub(crate) mod cpu;
mod dtype;
mod normalise;
mod recipe;

pub(crate) use block::{Block, BlockAxis, Tile, dense_strides};
pub use dtype::Output;
pub(crate) use dtype::{Number, with_stored_type};
pub(crate) use recipe::{Normalisation, Recipe, Unpacking};
