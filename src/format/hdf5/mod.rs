//! The direct path's view of NetCDF-4, and the only code that names the `hdf5-reader` crate.
//!
//! That crate parses headers and chunk indexes. No values go through it, except strings that hold times.

mod attributes;
mod btree;
mod bytes;
mod chunks;
mod dataset;
mod failure;
mod header;
mod memo;
mod objects;
mod parser;
mod texts;
mod types;

pub(super) use bytes::MetadataBytes;
pub(super) use dataset::Dataset;
pub(super) use header::read_header;
pub(super) use objects::AttributeMemo;
pub(super) use parser::Parser;
pub(super) use texts::{read_root_attributes, read_string_rows};
