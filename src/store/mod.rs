//! Where the bytes of files come from. A store knows nothing of what the bytes mean.
//!
//! Every read of the direct path goes through a [`FileHandle`], so a test can delay, count or fail
//! reads with a [`Store`] of its own.
#![cfg_attr(not(feature = "remote"), allow(dead_code))]

pub(crate) mod descriptors;
mod fetch_window;
mod folder;
mod handle;
mod in_memory;
mod local;
mod location;
mod metadata_pages;
mod options;
mod reads;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
pub(crate) mod retry;
mod stores;

pub(crate) use fetch_window::{FetchWindow, WindowShare};
pub(crate) use handle::{
    Advice, CacheTag, CancelFlag, FileHandle, FileVersion, Folder, OpenOptions, Purpose, Store,
    advised,
};
pub(crate) use in_memory::InMemoryFile;
pub(crate) use local::LocalCopy;
#[cfg(any(test, feature = "testing"))]
pub(crate) use local::LocalStore;
pub(crate) use location::{FileLocation, Listed, is_url, without_file_scheme};
pub(crate) use metadata_pages::{MetadataPages, SharedBytes};
pub(crate) use options::SavedFor;
pub use options::{Credentials, StorageOptions};
pub(crate) use reads::{
    FileCursor, RangeReader, SerialReader, read_metadata, read_prefetched, read_whole,
};
pub(crate) use stores::Stores;
