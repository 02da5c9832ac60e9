//! What a dataset's object header says about where its values lie.

use std::ops::Range;
use std::sync::Arc;

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::dataspace::UNLIMITED;
use hdf5_reader::messages::layout::DataLayout;
use parking_lot::Mutex;

use super::bytes::{AddressSpace, MetadataBytes};
use super::chunks::{ChunkedDataset, bytes_in, damaged, offset_of_data};
use super::failure::{Failure, unrecognised};
use super::object::Object;
use super::parser::Parser;
use super::types::{NumericType, ValueType};
use crate::decode::dense_strides;
use crate::format::refusal::Refusal;
use crate::layout::{ChunkIndex, ChunkInterior, ChunkRegion, ChunkTable, Storage, Variable};
use crate::store::RangeReader;
use crate::{DType, Error};

/// It needs no parser once it is open, so loads can share it.
pub(in crate::format) struct Dataset {
    pub is_big_endian: bool,
    values: Values,
}

enum Values {
    /// Contiguous, in the header, or never written.
    Whole(Storage),
    /// Chunked, and an index has listed every chunk.
    Listed {
        chunks: ChunkTable,
        /// With an empty table.
        storage: Storage,
    },
    Chunked {
        dataset: Box<ChunkedDataset>,
        index: Mutex<ChunkIndex>,
        /// Every element of a chunk that was never written.
        unwritten: Vec<u8>,
    },
}

impl Dataset {
    /// Parses the dataset `name`, which must still be what the scan saw as `variable`.
    pub fn open(parser: &Parser, name: &str, variable: &Arc<Variable>) -> Result<Self, Refusal> {
        let Some(object) = parser.find(name)? else {
            return Err(Refusal::Unrecognised(format!("its dataset {name} cannot be found")));
        };
        parser.meter.guard(|| Self::new(parser, &object, variable))
    }

    /// A dataset whose whole storage is known, so that no metadata need be read.
    pub fn listed(mut storage: Storage, is_big_endian: bool) -> Self {
        let values = match &mut storage {
            Storage::Chunked { table, .. } => {
                Values::Listed { chunks: std::mem::take(table), storage }
            }
            _ => Values::Whole(storage),
        };
        Self { is_big_endian, values }
    }

    fn new(parser: &Parser, object: &Object, variable: &Arc<Variable>) -> Result<Self, Failure> {
        let bytes = &parser.meter.bytes;
        let (Some(space), Some(layout)) = (object.space.clone(), object.layout.clone()) else {
            return unrecognised("it has no shape or no layout");
        };
        let (dtype, is_big_endian) = match object.value_type {
            Some(ValueType::Number(NumericType { has_usual_bit_layout: false, .. })) => {
                return unrecognised("its type has an unusual bit layout");
            }
            Some(ValueType::Number(numeric)) => (Some(numeric.dtype), numeric.is_big_endian),
            other => (other.filter(|text| text.is_char()).map(|_| DType::U8), false),
        };
        let Some(dtype) = dtype.filter(|_| dtype == variable.stored_type()) else {
            return Err(Error::Changed { path: bytes.path.clone() }.into());
        };
        // HDF5 fills with zeros unless told otherwise. Where it does not fill at all, the value is
        // undefined, and ncfeed takes the one that reads as missing.
        let unwritten = match variable.stored_fill.is_some() || object.is_never_filled {
            true => variable.fill_bytes(dtype, is_big_endian),
            false => vec![0; dtype.size()],
        };

        let superblock = &parser.superblock;
        let element_bytes = dtype.size() as u64;
        let whole_bytes = bytes_in(&variable.extent, element_bytes);
        let values = match layout {
            DataLayout::Contiguous { address, .. } | DataLayout::Chunked { address, .. }
                if Cursor::is_undefined_offset(address, superblock.offset_size) =>
            {
                Values::Whole(Storage::Constant(unwritten))
            }
            DataLayout::Compact { data } if data.len() as u64 == whole_bytes => {
                Values::Whole(Storage::Inline(data))
            }
            DataLayout::Contiguous { address, size } if size == whole_bytes => {
                let space = AddressSpace { bytes, base_address: superblock.base_address };
                let offset = offset_of_data(&space, variable, address, size)?;
                let strides = dense_strides(&variable.extent, element_bytes);
                Values::Whole(Storage::Strided { offset, strides })
            }
            DataLayout::Chunked { address, chunk_indexing, .. } => {
                let chunk_shape = variable.chunks.clone().unwrap_or_default();
                if chunk_shape.len() != variable.extent.len() {
                    return Err(damaged(bytes, variable, "its chunk shape is impossible"));
                }
                // Unlimited is all ones, however few bytes a length has.
                let widen = |max| match Cursor::is_undefined_offset(max, superblock.length_size) {
                    true => UNLIMITED,
                    false => max,
                };
                let dataset = ChunkedDataset {
                    variable: Arc::clone(variable),
                    superblock: superblock.clone(),
                    index_address: address,
                    indexing: chunk_indexing,
                    shape: space.dims,
                    max_shape: space.max_dims.map(|max| max.into_iter().map(widen).collect()),
                    chunk_shape,
                    element_bytes,
                };
                Values::Chunked { dataset: dataset.into(), index: Mutex::default(), unwritten }
            }
            _ => return unrecognised("its stated size does not match its shape"),
        };
        Ok(Self { is_big_endian, values })
    }

    /// Where the values within `bounds` lie. Only chunks that the index lacks are looked up in `bytes`.
    pub fn storage(
        &self,
        bytes: &MetadataBytes,
        bounds: &[Range<usize>],
        range_reader: &dyn RangeReader,
    ) -> Result<Storage, Refusal> {
        let (dataset, index, unwritten) = match &self.values {
            Values::Whole(storage) => return Ok(storage.clone()),
            Values::Listed { chunks, storage } => {
                return Ok(listed_within(chunks, storage, bounds));
            }
            Values::Chunked { dataset, index, unwritten } => (dataset, index, unwritten),
        };
        let chunks_in = |region: ChunkRegion| -> Result<ChunkTable, Refusal> {
            if let Some(table) = index.lock().get(&region) {
                return Ok(table);
            }
            let table = bytes.guard(|| dataset.find_chunks(bytes, &region, range_reader))?;
            index.lock().insert(&region, &table);
            Ok(table)
        };
        let region = ChunkRegion::covering(bounds, &dataset.variable.extent, &dataset.chunk_shape);
        Ok(Storage::Chunked {
            table: region.map(chunks_in).transpose()?.unwrap_or_default(),
            chunk_shape: dataset.chunk_shape.clone(),
            codecs: dataset.variable.codecs.clone(),
            unwritten: unwritten.clone(),
            interior: ChunkInterior::default(),
        })
    }

    /// About the memory that the dataset takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.values {
                Values::Whole(Storage::Inline(data)) => data.len(),
                Values::Whole(_) => 0,
                Values::Listed { chunks, .. } => size_of_val(&chunks[..]),
                Values::Chunked { index, .. } => index.lock().bytes(),
            }
    }
}

/// `storage`, with those of all its `chunks` that `bounds` touch.
fn listed_within(chunks: &ChunkTable, storage: &Storage, bounds: &[Range<usize>]) -> Storage {
    let mut storage = storage.clone();
    let ends: Vec<usize> = bounds.iter().map(|range| range.end).collect();
    if let Storage::Chunked { table, chunk_shape, .. } = &mut storage
        && let Some(region) = ChunkRegion::covering(bounds, &ends, chunk_shape)
    {
        let from_first = &chunks[chunks.partition_point(|(corner, _)| *corner < region.first)..];
        let up_to_last = from_first.iter().take_while(|(corner, _)| *corner <= region.last);
        table.extend(up_to_last.filter(|(corner, _)| region.contains(corner)).cloned());
    }
    storage
}
