//! Reads the metadata of classic and HDF5 files and of Zarr stores: a header, and where each variable's bytes lie.
//!
//! The direct path parses headers and chunk indexes itself, and reads through a store. The library
//! path asks libnetcdf, and takes whatever the direct path does not positively recognise.

mod blosc_frames;
mod classic;
mod classic_encoder;
mod coalesce;
mod comparison;
mod file;
mod file_index;
mod filters;
mod hdf5;
mod libnetcdf;
pub(crate) mod limits;
mod locate;
mod open_file;
mod parsers;
mod reader;
mod refusal;
mod saved_tables;
mod scanner;
mod sniff;
mod texts;
mod values;
mod variable;
mod writer;
mod zarr;

pub(crate) use classic_encoder::{Contents, NewFile, NewVariable};
pub(crate) use coalesce::{CoalescedAxis, Coalescer};
pub(crate) use file::FileMetadata;
pub(crate) use file_index::FileIndex;
pub(crate) use filters::{codec_of_filter, filter_number};
pub(crate) use libnetcdf::{OutputFile, PlannedFile, PlannedValues, PlannedVariable};
pub(crate) use locate::{chunks_touched, split_for_locating};
pub(crate) use open_file::OpenFile;
pub use reader::Reader;
pub(crate) use saved_tables::SavedTables;
pub(crate) use scanner::{ScanOptions, Scanner};
pub(crate) use sniff::{has_netcdf_extension, is_known_netcdf, looks_like_netcdf};
pub(crate) use texts::STRING_ROW_BYTES;
pub(crate) use values::read_slices;
pub(crate) use variable::OpenVariable;
pub(crate) use zarr::{find_store, is_icechunk};
