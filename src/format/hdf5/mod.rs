//! The direct path's view of NetCDF-4 and plain HDF5, and the only code that names the `hdf5-reader` crate.
//!
//! That crate parses most messages, the B-trees and the chunk indexes. ncfeed itself walks object
//! headers, groups and heaps, where the crate has gaps. No values go through it, except strings that
//! hold times.

mod attributes;
mod btree;
mod bytes;
mod chunks;
mod dataset;
mod failure;
mod fractal_heap;
mod global_heap;
mod groups;
mod header;
mod memo;
mod messages;
mod meter;
mod object;
mod object_header;
mod objects;
mod parser;
mod phony;
mod plain;
mod scales;
mod source;
mod superblock;
mod texts;
mod types;

pub(super) use bytes::MetadataBytes;
pub(super) use dataset::Dataset;
pub(super) use header::{Description, UserDefinedVariable, read_header};
pub(super) use objects::HeaderMemo;
pub(super) use parser::Parser;
pub(super) use texts::{read_root_attributes, read_string_rows, read_strings};
