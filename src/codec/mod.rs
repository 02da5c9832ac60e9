//! The codecs that a chunk was stored with, and how the CPU or the GPU undoes them.
//!
//! A file format turns its own description, such as HDF5's filter pipeline, into a [`CodecChain`].
//! Nothing here knows a file.

mod blosc;
mod chain;
mod compressors;
mod cpu;
mod fletcher32;
mod gpu;
mod shuffle;

pub(crate) use blosc::{BloscBlock, BloscFrame, USUAL_MAX_BLOSC_BLOCK_BYTES};
pub(crate) use chain::{Codec, CodecChain, max_compressed_len};
pub(crate) use cpu::{Decompressor, verify_crc32c};
pub(crate) use fletcher32::verify_fletcher32;
pub use gpu::{Fletcher32, StreamCompressor};
pub(crate) use gpu::{GpuChunk, GpuKernel, StreamsChunk, ZlibChunk};
pub(crate) use shuffle::unshuffle;
