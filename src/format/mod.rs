//! Where a variable's bytes lie, and how to get them. The only code that names NetCDF or HDF5.
//!
//! The direct path parses headers and chunk tables itself, and reads with `pread`. The library
//! path asks libnetcdf, and takes whatever the direct path does not positively recognise.

mod classic;
mod file;
mod filters;
mod hdf5;
mod input;
mod libnetcdf;
pub(crate) mod limits;
mod sniff;
mod source;
mod values;
mod writer;

pub use file::Reader;
pub(crate) use file::{FileMetadata, OpenFile, Scanner};
pub(crate) use filters::codec_of_filter;
pub(crate) use sniff::looks_like_netcdf;
pub(crate) use source::{Cost, Source};
pub(crate) use values::read_slices;

/// Why the direct path does not read something.
enum Refusal {
    /// The library path may well be able to.
    Unrecognised(String),
    /// Nothing can, and libnetcdf is better off not seeing the file.
    Fault(crate::Error),
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        Self::Fault(error)
    }
}

fn unrecognised<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Unrecognised(reason.into()))
}
