//! Where the bytes of files come from. A store knows nothing of what the bytes mean.
//!
//! Every read of the direct path goes through a [`FileHandle`], so a test can delay, count or fail
//! reads with a [`Store`] of its own.

pub(crate) mod descriptors;
mod handle;
mod in_memory;
mod local;
mod metadata_pages;
mod reads;
pub(crate) mod retry;

pub(crate) use handle::{CacheTag, CancelFlag, FileHandle, FileVersion, Purpose, Store};
pub(crate) use in_memory::InMemoryFile;
pub(crate) use local::LocalStore;
pub(crate) use metadata_pages::{MetadataPages, SharedBytes};
pub(crate) use reads::{FileCursor, RangeReader, SerialReader, read_metadata};
