//! Finds where a selection of a variable lies, by the route that the scan chose for the variable.

use std::ops::Range;
use std::sync::Arc;

use super::blosc_frames::BloscFrameReader;
use super::classic::first_unwritten;
use super::hdf5::Dataset;
use super::limits::{self, MAX_CHUNKS_IN_LOAD};
use super::open_file::OpenFile;
use super::refusal::Refusal;
use super::saved_tables::{Located, SavedTables};
use super::variable::{LibraryPath, OpenVariable};
use super::zarr::ChunkLocator;
use crate::decode::dense_strides;
use crate::layout::{
    ChunkInterior, Format, Route, Selection, Slice, Storage, Variable, VariableLayout, chunk_count,
    split_by_chunks,
};
use crate::store::{RangeReader, SerialReader, WindowShare};
use crate::{Error, Result};

impl OpenFile {
    /// Opens the variable at `variable_index` of the header, and finds the bytes of `boxes`.
    /// `range_reader` reads the parts of the chunk index that no earlier load has read, and
    /// `share` limits the requests that open a Zarr array's objects.
    pub fn locate(
        &self,
        variable_index: usize,
        boxes: &[Selection],
        range_reader: &dyn RangeReader,
        share: Option<WindowShare<'_>>,
    ) -> Result<(OpenVariable, VariableLayout)> {
        let file = &self.file;
        let variable = &file.header.variables[variable_index];
        let dtype = variable.stored_type().map_or_else(|| file.numeric_type(variable), Ok)?;
        limits::check_variable(&file.path, variable)?;
        let bounds = Selection::bounding_box(boxes);
        limits::check_chunk_count(&file.path, &variable.name, chunks_touched(variable, boxes))?;

        let in_dataset =
            |name: &str| self.locate_in_dataset(variable_index, name, &bounds, range_reader);
        let mut handle = Arc::clone(&self.parsers.handle);
        let mut objects = None;
        let direct = match &variable.route {
            Route::Classic { offset, record_stride } => {
                let mut strides = dense_strides(&variable.extent, dtype.size() as u64);
                if let Some((first, record_stride)) = strides.first_mut().zip(*record_stride) {
                    *first = record_stride;
                }
                let offset = *offset;
                let storage = match first_unwritten(variable, self.version().len) {
                    Some(written @ 1..) => Storage::ShortRecords { offset, strides, written },
                    _ => Storage::Strided { offset, strides },
                };
                Ok(Located { storage, is_big_endian: true })
            }
            Route::Hdf5 { dataset } => in_dataset(dataset),
            Route::Zarr(array) => {
                let (Some(store), Format::Zarr(root)) = (&self.parsers.zarr, file.header.format)
                else {
                    unreachable!("only a Zarr store has Zarr arrays")
                };
                let locator = ChunkLocator {
                    store,
                    root,
                    header: &file.header,
                    variable,
                    array,
                    shard_indexes: &self.parsers.index.shards,
                    range_reader,
                    share,
                };
                let found = locator.locate(boxes)?;
                handle = found.handle;
                objects = Some(found.names);
                let storage = Storage::Chunked {
                    chunk_shape: variable.chunks.clone().unwrap_or_default(),
                    codecs: variable.codecs.clone(),
                    table: found.table,
                    unwritten: dtype.bytes_of(array.fill_bits, array.is_big_endian),
                    interior: ChunkInterior::with_axis_order(array.axis_order.clone()),
                };
                Ok(Located { storage, is_big_endian: array.is_big_endian })
            }
            Route::Slice(_) => unreachable!("a slice is read as a selection of its array"),
            Route::Unreadable { reason } => return Err(file.unreadable(variable, reason)),
            Route::Library { reason } => {
                // libnetcdf can crash on a damaged chunk index, so the direct path checks the index
                // first.
                match self.dataset_name(variable).map(|name| in_dataset(&name)) {
                    Some(Err(Refusal::Fault(error @ Error::Damaged { .. }))) => Err(error.into()),
                    _ => Err(Refusal::Unrecognised(reason.clone())),
                }
            }
        };

        let mut library = None;
        let Located { mut storage, is_big_endian } = match direct {
            Ok(located) => located,
            Err(Refusal::Fault(error)) => return Err(error),
            Err(Refusal::Unrecognised(reason)) => {
                file.check_library_path(variable, &reason)?;
                library = Some(LibraryPath { file: Arc::clone(self.parsers.library()?), reason });
                let storage = Storage::Hyperslabs { chunk_shape: variable.chunks.clone() };
                Located { storage, is_big_endian: cfg!(target_endian = "big") }
            }
        };
        let has_heads = matches!(&variable.route, Route::Zarr(array) if array.sharding.is_none());
        BloscFrameReader {
            file,
            handle: &handle,
            range_reader,
            element_bytes: dtype.size(),
            has_heads,
        }
        .read_into(&mut storage, boxes)?;
        let layout = VariableLayout {
            element_bytes: dtype.size(),
            extent: variable.extent.clone(),
            fill: variable.fill_bytes(dtype, is_big_endian),
            storage,
        };
        let opened = OpenVariable {
            file: Arc::clone(file),
            variable: Arc::clone(variable),
            handle,
            library,
            objects,
            is_big_endian,
        };
        Ok((opened, layout))
    }

    /// Frees what locating has learnt about the chunks of a variable.
    pub(super) fn forget_chunks(&self, variable_index: usize) {
        self.parsers.index.datasets.lock().remove(&variable_index);
    }

    /// Where every variable of an HDF5 file lies, for an index. A variable whose chunks cannot be listed
    /// is left out, and a load of it says why.
    pub fn list_tables(&self) -> Result<SavedTables> {
        let mut tables = SavedTables::encoder();
        // The header describes only the version that was scanned.
        let variables = if self.differs_from_scan() { &[] } else { &*self.file.header.variables };
        for (variable_index, variable) in variables.iter().enumerate() {
            let Route::Hdf5 { dataset } = &variable.route else { continue };
            let whole =
                [Selection::dense(variable.extent.iter().map(|&len| Slice::all(len)).collect())];
            if variable.stored_type().is_none()
                || limits::check_variable(&self.file.path, variable).is_err()
                || chunks_touched(variable, &whole) > MAX_CHUNKS_IN_LOAD
            {
                continue;
            }
            let bounds: Vec<_> = variable.extent.iter().map(|&len| 0..len).collect();
            match self.locate_in_dataset(variable_index, dataset, &bounds, &SerialReader) {
                Ok(located) => tables.add(variable_index, variable, &located),
                Err(Refusal::Unrecognised(_)) => {}
                Err(Refusal::Fault(Error::Damaged { .. } | Error::Unsupported { .. })) => {}
                Err(Refusal::Fault(error)) => return Err(error),
            }
            self.forget_chunks(variable_index);
        }
        if self.parsers.handle.stat().ok() != Some(self.version()) {
            return Err(Error::Changed { path: self.file.path.clone() });
        }
        Ok(tables.finish(self.parsers.handle.cache_tag()))
    }

    /// What an index says of a variable, if the index is of this very version of the file.
    fn saved(&self, variable_index: usize) -> Option<Located> {
        let tables = self.file.saved_tables.get()?;
        let variable = &self.file.header.variables[variable_index];
        (tables.tag == self.parsers.handle.cache_tag())
            .then(|| tables.find(variable_index, variable))?
    }

    /// The HDF5 dataset of a variable on the library path, if the direct path can find it.
    fn dataset_name(&self, variable: &Variable) -> Option<String> {
        if self.file.header.format != Format::Netcdf4 {
            return None;
        }
        self.parsers.hdf5().ok()?.dataset_of(variable)
    }

    fn locate_in_dataset(
        &self,
        variable_index: usize,
        name: &str,
        bounds: &[Range<usize>],
        range_reader: &dyn RangeReader,
    ) -> Result<Located, Refusal> {
        let datasets = &self.parsers.index.datasets;
        let known = datasets.lock().get(&variable_index).cloned();
        let dataset = match known {
            Some(dataset) => dataset,
            None => {
                let variable = &self.file.header.variables[variable_index];
                let parsed = match self.saved(variable_index) {
                    Some(saved) => Dataset::listed(saved.storage, saved.is_big_endian),
                    None => Dataset::open(self.parsers.hdf5()?, name, variable)?,
                };
                Arc::clone(datasets.lock().entry(variable_index).or_insert(parsed.into()))
            }
        };
        let storage = dataset.storage(&self.parsers.hdf5_bytes(), bounds, range_reader)?;
        Ok(Located { storage, is_big_endian: dataset.is_big_endian })
    }
}

/// `boxes` of `variable`, in parts that each touch at most `max_chunks` chunks. Boxes that are over the
/// limit of one load stay whole, so that [`OpenFile::locate`] refuses them.
pub(crate) fn split_for_locating(
    variable: &Variable,
    boxes: Vec<Selection>,
    max_chunks: u64,
) -> Vec<Vec<Selection>> {
    let is_split =
        (max_chunks + 1..=MAX_CHUNKS_IN_LOAD).contains(&chunks_touched(variable, &boxes));
    match &variable.chunks {
        Some(chunk_shape) if is_split => split_by_chunks(boxes, chunk_shape, max_chunks),
        _ => vec![boxes],
    }
}

/// An upper bound on the chunks of `variable` that `boxes` touch.
pub(crate) fn chunks_touched(variable: &Variable, boxes: &[Selection]) -> u64 {
    variable.chunks.as_ref().map_or(0, |chunk_shape| chunk_count(boxes, chunk_shape))
}
