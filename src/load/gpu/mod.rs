//! Decompresses deflate, zstd and LZ4 on the device. Chunks cross the bus compressed, as they lie in the file.
//!
//! ```text
//! fetch ─▶ CompressedUpload ─▶ InflateQueue ─▶ InflateWorker: gather and copy ─▶ inflate ─▶ decode
//! ```
//!
//! A launch lasts about a millisecond however little it inflates, and takes tens of megabytes to
//! fill the GPU. So a worker gathers the uploads of any files and loads into one launch.

mod arena;
pub(crate) mod job;
pub(crate) mod jobs;
pub(crate) mod kernel;
mod lz4;
mod queue;
mod scratch;
mod streams;
mod upload;
mod worker;
mod zstd;

pub(super) use self::arena::{Arena, Reservation};
pub(super) use self::queue::{ExpectedUpload, InflateQueue};
pub(super) use self::scratch::ScratchSize;
pub(super) use self::upload::CompressedUpload;
pub(super) use self::worker::InflateWorker;
