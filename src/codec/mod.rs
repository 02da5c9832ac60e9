//! The codecs that a chunk was stored with, and how the CPU or the GPU undoes them.
//!
//! A file format turns its own description, such as HDF5's filter pipeline, into a [`CodecChain`].
//! Nothing here knows a file.

mod chain;
mod cpu;
mod fletcher32;
mod gpu;
mod shuffle;

pub(crate) use chain::{Codec, CodecChain};
pub(crate) use cpu::Decompressor;
pub(crate) use fletcher32::verify_fletcher32;
pub use gpu::Fletcher32;
pub(crate) use gpu::ZlibChunk;
pub(crate) use shuffle::unshuffle;
