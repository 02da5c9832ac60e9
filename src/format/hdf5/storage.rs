//! Finds the bytes of one dataset: its address, or the chunks that a selection touches.

use std::ops::Range;
use std::path::Path;

use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::fill_value::FillTime;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{Dataset, Hdf5File};

use super::{Failure, Parser, btree, decline, fail, is_char, numeric_type};
use crate::decode::dense_strides;
use crate::format::Refusal;
use crate::format::limits::CHUNKS_IN_A_LOAD;
use crate::layout::Variable;
use crate::layout::{ChunkTable, Storage, StoredChunk};
use crate::{DType, Error};

/// What the parser calls `H5D_FILL_TIME_NEVER`: it has the names of the fill times mixed up.
const FILL_NEVER: FillTime = FillTime::Always;

/// The storage of the dataset `name`, and whether it is big-endian.
pub(in crate::format) fn locate(
    parser: &Parser,
    name: &str,
    variable: &Variable,
    hull: &[Range<usize>],
) -> Result<(Storage, bool), Refusal> {
    let (path, len) = (&*parser.path, parser.len);
    let find = |file: &Hdf5File| {
        let dataset = file.dataset(name)?;
        let as_bytes = is_char(dataset.dtype()).then_some((DType::U8, false));
        let stored = numeric_type(dataset.dtype()).or(as_bytes);
        let Some((dtype, big_endian)) = stored.filter(|own| Some(own.0) == variable.stored_type())
        else {
            return fail(Error::Changed { path: path.into() });
        };
        if !variable.is_chars && !is_plain(dtype, &dataset.raw_datatype()?) {
            return decline("its type has an unusual bit layout");
        }
        let mut layout = None;
        let mut never_filled = false;
        for message in &file.get_or_parse_header(dataset.address())?.messages {
            match message {
                HdfMessage::DataLayout(found) => layout = Some(found.layout.clone()),
                HdfMessage::FillValue(fill) => never_filled |= fill.fill_time == FILL_NEVER,
                _ => {}
            }
        }
        // HDF5 fills with zeros unless told otherwise. Where it does not fill at all, it leaves the
        // value open, and the one that reads as missing is taken.
        let unwritten = match variable.stored_fill.is_some() || never_filled {
            true => variable.fill_bytes(dtype, big_endian),
            false => vec![0; dtype.size()],
        };
        let Some(layout) = layout else { return decline("it has no layout") };
        let locator = Locator { path, len, file, dataset, variable, width: dtype.size() as u64 };
        Ok((locator.storage(layout, unwritten, hull)?, big_endian))
    };
    parser.meter.pause(|| parser.run(find))
}

/// Refuses what libnetcdf is about to read, if the direct path can tell that it is damaged.
pub(in crate::format) fn vet(
    parser: &Parser,
    variable: &Variable,
    hull: &[Range<usize>],
) -> Result<(), Error> {
    match parser.dataset_of(variable).map(|name| locate(parser, &name, variable, hull)) {
        Some(Err(Refusal::Fault(error @ Error::Damaged { .. }))) => Err(error),
        _ => Ok(()),
    }
}

/// Whether a datatype message describes a whole-width integer or an IEEE float. The parser does
/// not look at these fields.
fn is_plain(dtype: DType, message: &[u8]) -> bool {
    let [_, flags, _, _, _, _, _, _, 0, 0, precision, 0, float @ ..] = message else {
        return false;
    };
    let vax_order = flags & 0x40 != 0;
    usize::from(*precision) == 8 * dtype.size()
        && match dtype {
            DType::F32 => !vax_order && float.starts_with(&[23, 8, 0, 23, 127, 0, 0, 0]),
            DType::F64 => !vax_order && float.starts_with(&[52, 11, 0, 52, 255, 3, 0, 0]),
            _ => true,
        }
}

/// In the box that has these two at its corners.
fn chunks_between(first: &[u64], last: &[u64]) -> u64 {
    first.iter().zip(last).fold(1, |all, (first, last)| all.saturating_mul(last - first + 1))
}

struct Locator<'a> {
    path: &'a Path,
    len: u64,
    file: &'a Hdf5File,
    dataset: Dataset,
    variable: &'a Variable,
    width: u64,
}

impl Locator<'_> {
    fn storage(
        &self,
        layout: DataLayout,
        unwritten: Vec<u8>,
        hull: &[Range<usize>],
    ) -> Result<Storage, Failure> {
        let extent = &self.variable.extent;
        let bytes = self.bytes_in(extent);
        match layout {
            DataLayout::Contiguous { address, .. } | DataLayout::Chunked { address, .. }
                if Cursor::is_undefined_offset(address, self.file.superblock().offset_size) =>
            {
                Ok(Storage::Constant(unwritten))
            }
            DataLayout::Compact { data } if data.len() as u64 == bytes => Ok(Storage::Inline(data)),
            DataLayout::Contiguous { address, size } if size == bytes => {
                let strides = dense_strides(extent, self.width);
                Ok(Storage::Strided { offset: self.offset_of(address, size)?, strides })
            }
            DataLayout::Chunked { address, chunk_indexing, .. } => {
                let shape = self.variable.chunks.clone().unwrap_or_default();
                if shape.len() != extent.len() {
                    return self.damaged("its chunk shape is impossible");
                }
                let entries = self.entries(address, chunk_indexing.as_ref(), &shape, hull)?;
                let table = self.table(entries, &shape, chunk_indexing.is_some())?;
                Ok(Storage::Chunked {
                    shape,
                    codecs: self.variable.codecs.clone(),
                    table,
                    unwritten,
                })
            }
            _ => decline("its stated size does not match its shape"),
        }
    }

    /// The index entries within the box `hull`.
    fn entries(
        &self,
        address: u64,
        index: Option<&ChunkIndexing>,
        shape: &[usize],
        hull: &[Range<usize>],
    ) -> Result<Vec<ChunkEntry>, Failure> {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for ((range, &extent), chunk) in hull.iter().zip(&self.variable.extent).zip(shape) {
            let range = range.start..range.end.min(extent);
            if range.is_empty() {
                return Ok(Vec::new());
            }
            first.push((range.start / chunk) as u64);
            last.push(((range.end - 1) / chunk) as u64);
        }
        let bounds = Some((&first[..], &last[..]));
        let (storage, superblock) = (self.file.storage(), self.file.superblock());
        let (offsets, lengths) = (superblock.offset_size, superblock.length_size);
        let chunk: Vec<u32> = shape.iter().map(|&len| len as u32).collect();
        let (rank, current, max) = (shape.len(), self.dataset.shape(), self.dataset.max_dims());
        // Indexes of fixed size are laid out for the largest shape that the dataset may take.
        let largest = max.unwrap_or(current);
        // These are asked for each chunk of the box in turn, however few are wanted or stored.
        let is_array = matches!(
            index,
            Some(ChunkIndexing::FixedArray { .. } | ChunkIndexing::ExtensibleArray { .. })
        );
        if is_array && chunks_between(&first, &last) > CHUNKS_IN_A_LOAD {
            return decline(format!("a load reaches over more than {CHUNKS_IN_A_LOAD} chunks"));
        }
        Ok(match index {
            None => self.old_index_entries(address, shape, &first, &last)?,
            Some(&ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                vec![chunk_index::single_chunk_entry(address, filtered_size, filters, rank)]
            }
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                address,
                largest,
                &chunk,
                self.width as usize,
                bounds,
                storage.len(),
            )?,
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                storage, address, offsets, lengths, largest, &chunk, bounds,
            )?,
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                collect_extensible_array_chunk_entries_storage(
                    storage, address, offsets, lengths, current, max, &chunk, bounds,
                )?
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                rank as u32,
                &chunk,
                bounds,
            )?,
        })
    }

    /// From the B-tree that libnetcdf uses by default. `first` and `last` count chunks.
    fn old_index_entries(
        &self,
        address: u64,
        shape: &[usize],
        first: &[u64],
        last: &[u64],
    ) -> Result<Vec<ChunkEntry>, Failure> {
        // A node that is read as a chunk fails any filter but shuffle, so the check can be spared.
        let is_verified = !self.variable.codecs.only_shuffles();
        let walk = |corners: Option<_>| {
            let is_checked = !is_verified || corners.is_none();
            let is_node =
                |own: &ChunkEntry| is_checked && btree::is_first_node(self.file, own.address);
            match btree::entries(self.file, address, shape.len(), corners)? {
                Some(entries) if !entries.first().is_some_and(is_node) => Ok(entries),
                _ => self.damaged("its chunk index is no tree of chunks"),
            }
        };
        let corner = |chunk: &[u64]| -> Vec<u64> {
            chunk.iter().zip(shape).map(|(at, &len)| at * len as u64).collect()
        };
        let is_wanted = |entry: &ChunkEntry| {
            let chunk = entry.offsets.iter().zip(shape).map(|(at, &len)| at / len as u64);
            chunk
                .zip(first.iter().zip(last))
                .all(|(at, (&first, &last))| (first..=last).contains(&at))
        };
        let (from, to) = (corner(first), corner(last));
        let mut found = walk(Some([&from[..], &to[..]]))?;
        found.retain(is_wanted);
        // This index has no checksum, and a damaged key makes chunks look unwritten.
        if (found.len() as u64) < chunks_between(first, last) {
            found = walk(None)?;
            self.check_order(&found)?;
            found.retain(is_wanted);
        }
        Ok(found)
    }

    fn check_order(&self, all: &[ChunkEntry]) -> Result<(), Failure> {
        let is_inside = |entry: &ChunkEntry| {
            entry.offsets.iter().zip(self.dataset.shape()).all(|(at, len)| at < len)
        };
        match all.iter().all(is_inside) && all.is_sorted_by(|a, b| a.offsets < b.offsets) {
            true => Ok(()),
            false => self.damaged("its chunk index has an entry out of place"),
        }
    }

    fn table(
        &self,
        entries: Vec<ChunkEntry>,
        shape: &[usize],
        newer_index: bool,
    ) -> Result<ChunkTable, Failure> {
        let (whole, filters) = (self.bytes_in(shape), &self.variable.codecs);
        let mut table = Vec::with_capacity(entries.len());
        for entry in entries {
            // The newer indexes of a dataset without filters hold no sizes.
            let size = if filters.is_empty() && newer_index { whole } else { entry.size };
            let offset = self.offset_of(entry.address, size)?;
            let chunk = StoredChunk { offset, len: size as usize, skipped: entry.filter_mask };
            let corner: Vec<usize> = entry.offsets.iter().map(|&at| at as usize).collect();
            let along = || corner.iter().zip(shape);
            if corner.len() != shape.len() || along().any(|(at, len)| at % len != 0) {
                return self.damaged("its chunk index has an entry off the grid");
            }
            // Room for the chunk is made before it is inflated, so a few bytes must not claim much.
            let applied = filters.without(chunk.skipped);
            let most = applied.max_decompressed_len(size);
            let is_plain = applied.only_shuffles();
            if most < whole || (is_plain && size != whole) {
                return self.damaged("its chunk index has an entry of the wrong size");
            }
            // A flag of the newer layouts leaves edge chunks unfiltered, and the parser drops it.
            let at_edge = along()
                .zip(self.dataset.shape())
                .any(|((at, len), &end)| at.saturating_add(*len) as u64 > end);
            if newer_index && at_edge && size == whole && !applied.is_empty() {
                return decline("its edge chunks may be stored unfiltered");
            }
            table.push((corner, chunk));
        }
        table.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        match table.is_sorted_by(|a, b| a.0 < b.0) {
            true => Ok(table),
            false => self.damaged("its chunk index has an entry twice"),
        }
    }

    fn bytes_in(&self, shape: &[usize]) -> u64 {
        shape.iter().fold(self.width, |bytes, &len| bytes.saturating_mul(len as u64))
    }

    /// Where `size` bytes at an HDF5 address lie in the file, which may start with a user block.
    fn offset_of(&self, address: u64, size: u64) -> Result<u64, Failure> {
        let offset = address.saturating_add(self.file.superblock().base_address);
        match offset.saturating_add(size) <= self.len {
            true => Ok(offset),
            false => self.damaged("its data lies beyond the end of the file"),
        }
    }

    fn damaged<T>(&self, fault: &str) -> Result<T, Failure> {
        fail(Error::damaged(self.path, format!("{}: {fault}", self.variable.name)))
    }
}
