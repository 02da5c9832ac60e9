//! Entry points for the targets in `fuzz/`, which all work on the calling thread. Not part of the public API.

use std::path::Path;

use crate::codec::Decompressor;
pub use crate::dataset::{decode_time, describe_index};
use crate::decode::Decoding;
use crate::format::{OpenFile, ScanOptions, Scanner, codec_of_filter, find_store, read_slices};
use crate::store::FileLocation;
use crate::{Error, Reader, Result, Span};

/// Undoes a chunk's filters into `out`. Each is its HDF5 number and its first parameter.
pub fn undo_filters(filters: &[(u16, u32)], stored: &[u8], out: &mut [u8]) -> Result<()> {
    let codecs = filters.iter().map(|&(id, first)| codec_of_filter(id, &[first])).collect();
    Decompressor::default()
        .decompress(&codecs, stored, out, |fault| Error::damaged("chunk".as_ref(), fault))
}

/// A file or a Zarr store whose header has been read.
pub struct Probe(OpenFile);

impl Probe {
    /// Reads the header.
    pub fn open(path: &Path, reader: Reader) -> Result<Self> {
        let options = ScanOptions::with_reader(reader);
        let location = FileLocation::local(path)?;
        let store = if path.is_dir() { find_store(&location, &options.cancel)? } else { None };
        Scanner::default().scan(&store.unwrap_or(location), &options).map(Self)
    }

    /// The name and shape of each variable.
    pub fn variables(&self) -> Vec<(&str, Vec<usize>)> {
        self.0
            .file
            .header
            .variables
            .iter()
            .map(|variable| (&*variable.name, variable.shape()))
            .collect()
    }

    /// The stored bytes of a variable, within one span for each of its dimensions.
    pub fn read(&self, index: usize, spans: &[Span]) -> Result<Vec<u8>> {
        let file = &self.0.file;
        let variable = &file.header.variables[index];
        file.check_route(variable)?;
        let slices = spans.iter().zip(variable.shape()).map(|(span, len)| span.resolve(len, "it"));
        let decoding = Decoding::raw(file.numeric_type(variable)?);
        read_slices(&self.0, index, &decoding, slices.collect::<Result<_>>()?)
    }
}
