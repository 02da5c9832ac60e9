//! The second stage: reads a file's pieces into memory, with a limit on the bytes in flight.
//!
//! It decompresses nothing. Plain bytes, and chunks for the GPU, are read straight into staging. Chunks
//! for the CPU are read into ordinary memory, and count as in flight until they are decompressed.

mod fetcher;
mod job;
mod metadata;
mod parted_chunk;
mod parts;
mod submit;

pub(super) use self::fetcher::Fetcher;
pub(super) use self::job::{FetchJob, FetchQueue, LocateJob};
pub(super) use self::metadata::MetadataReader;
