//! Reads Zarr stores, versions 2 and 3. A store is one file of a series, and its arrays are the variables.
//!
//! | module | job |
//! |---|---|
//! | [`detect`] | tells whether a folder is a store |
//! | [`store`] | reads the documents of groups and arrays |
//! | [`header`] | makes a header of the documents |
//! | [`array`], [`data_type`], [`codecs`] | one array's metadata, by the specifications |
//! | [`attributes`], [`anemoi`] | what xarray and anemoi add to the specifications |
//! | [`locate`], [`shard`] | find the chunks that a selection needs |
//! | [`objects`] | shows the objects of those chunks as one file, which the rest of ncfeed can read |

mod anemoi;
mod array;
mod attributes;
mod codecs;
mod data_type;
mod detect;
mod header;
mod json;
mod locate;
mod objects;
mod shard;
mod store;

pub(crate) use detect::{find_store, is_icechunk};
pub(super) use locate::{ChunkLocator, gives_same_values};
pub(super) use objects::ObjectNames;
pub(super) use shard::ShardIndexes;
pub(super) use store::OpenStore;
