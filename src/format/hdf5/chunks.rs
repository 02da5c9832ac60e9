//! Looks chunks up in any of HDF5's kinds of chunk index, and checks what the index claims.

use std::sync::Arc;

use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::messages::layout::ChunkIndexing;
use hdf5_reader::storage::Storage;
use hdf5_reader::superblock::Superblock;

use super::btree::ChunkTree;
use super::bytes::{AddressSpace, MetadataBytes};
use super::failure::{Failure, unrecognised};
use crate::Error;
use crate::format::limits::MAX_CHUNKS_IN_LOAD;
use crate::layout::{ChunkRegion, ChunkTable, Corner, StoredChunk, Variable};
use crate::store::RangeReader;

pub(super) struct ChunkedDataset {
    pub variable: Arc<Variable>,
    pub superblock: Superblock,
    pub index_address: u64,
    /// `None` is the version 1 B-tree, which libnetcdf writes by default.
    pub indexing: Option<ChunkIndexing>,
    /// The present shape, which is larger than the variable's extent if the file was appended to.
    pub shape: Vec<u64>,
    pub max_shape: Option<Vec<u64>>,
    pub chunk_shape: Vec<usize>,
    pub element_bytes: u64,
}

impl ChunkedDataset {
    /// The written chunks of `region`.
    pub fn find_chunks(
        &self,
        bytes: &MetadataBytes,
        region: &ChunkRegion,
        range_reader: &dyn RangeReader,
    ) -> Result<ChunkTable, Failure> {
        let space = AddressSpace { bytes, base_address: self.superblock.base_address };
        let entries = match &self.indexing {
            None => self.search_btree(&space, region, range_reader)?,
            Some(indexing) => self.search_newer_index(&space, region, indexing)?,
        };
        let checked = entries.iter().map(|entry| self.check_entry(&space, entry));
        let mut table = checked.collect::<Result<ChunkTable, _>>()?;
        table.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        if !table.is_sorted_by(|(a, _), (b, _)| a < b) {
            return Err(damaged(bytes, &self.variable, "its chunk index has an entry twice"));
        }
        table.retain(|(corner, _)| region.contains(corner));
        Ok(table)
    }

    /// The indexes of HDF5 1.10 and later, which the `hdf5-reader` crate walks.
    fn search_newer_index(
        &self,
        space: &AddressSpace<'_>,
        region: &ChunkRegion,
        indexing: &ChunkIndexing,
    ) -> Result<Vec<ChunkEntry>, Failure> {
        // An array is asked for each chunk of the region in turn, however few are wanted or stored.
        let is_array = matches!(
            indexing,
            ChunkIndexing::FixedArray { .. } | ChunkIndexing::ExtensibleArray { .. }
        );
        if is_array && region.count > MAX_CHUNKS_IN_LOAD {
            return unrecognised(format!(
                "a load reaches over more than {MAX_CHUNKS_IN_LOAD} chunks"
            ));
        }
        let in_chunks = |corner: &[usize]| -> Vec<u64> {
            corner.iter().zip(&self.chunk_shape).map(|(index, len)| (index / len) as u64).collect()
        };
        let first = in_chunks(&region.first);
        let last = in_chunks(&region.last);
        let bounds = Some((&first[..], &last[..]));
        let Superblock { offset_size, length_size, .. } = self.superblock;
        let address = self.index_address;
        let chunk_shape: Vec<u32> = self.chunk_shape.iter().map(|&len| len as u32).collect();
        let ndim = chunk_shape.len();
        let max_shape = self.max_shape.as_deref();
        // An index of fixed size is laid out for the largest shape that the dataset may take.
        let largest_shape = max_shape.unwrap_or(&self.shape);
        Ok(match *indexing {
            ChunkIndexing::SingleChunk { filtered_size, filters } => {
                vec![chunk_index::single_chunk_entry(address, filtered_size, filters, ndim)]
            }
            ChunkIndexing::Implicit => chunk_index::collect_implicit_chunk_entries(
                address,
                largest_shape,
                &chunk_shape,
                self.element_bytes as usize,
                bounds,
                space.len(),
            )?,
            ChunkIndexing::FixedArray { .. } => collect_fixed_array_chunk_entries_storage(
                space,
                address,
                offset_size,
                length_size,
                largest_shape,
                &chunk_shape,
                bounds,
            )?,
            ChunkIndexing::ExtensibleArray { .. } => {
                collect_extensible_array_chunk_entries_storage(
                    space,
                    address,
                    offset_size,
                    length_size,
                    &self.shape,
                    max_shape,
                    &chunk_shape,
                    bounds,
                )?
            }
            ChunkIndexing::BTreeV2 => chunk_index::collect_v2_chunk_entries_storage(
                space,
                address,
                offset_size,
                length_size,
                ndim as u32,
                &chunk_shape,
                bounds,
            )?,
        })
    }

    fn search_btree(
        &self,
        space: &AddressSpace<'_>,
        region: &ChunkRegion,
        range_reader: &dyn RangeReader,
    ) -> Result<Vec<ChunkEntry>, Failure> {
        let tree = ChunkTree {
            space,
            superblock: &self.superblock,
            root: self.index_address,
            ndim: self.chunk_shape.len(),
            range_reader,
        };
        let fault = |fault| damaged(space.bytes, &self.variable, fault);
        // An entry that is off the grid is kept if it falls into a wanted chunk, so that it is refused.
        let is_wanted = |entry: &ChunkEntry| {
            let indices = entry.offsets.iter().zip(&self.chunk_shape);
            region.contains(&Corner::from_iter(
                indices.map(|(&index, len)| index as usize / len * len),
            ))
        };
        // Only the wanted entries are kept, because the leaves may list millions of others.
        let walk = |region: Option<&ChunkRegion>| {
            let mut wanted = Vec::new();
            let mut first_address = None;
            let mut previous: Option<ChunkEntry> = None;
            let mut is_in_order = true;
            let is_tree = tree.visit_entries(region, |entry| {
                first_address.get_or_insert(entry.address);
                if region.is_some() {
                    return wanted.extend(is_wanted(&entry).then_some(entry));
                }
                is_in_order &= self.may_follow(previous.as_ref(), &entry);
                wanted.extend(is_wanted(&entry).then(|| entry.clone()));
                previous = Some(entry);
            })?;
            // A node that is taken for a chunk fails every codec but shuffle, which spares this read.
            let needs_check = self.variable.codecs.only_shuffles() || region.is_none();
            if !is_tree || needs_check && first_address.is_some_and(|at| tree.is_first_node(at)) {
                return Err(fault("its chunk index is no tree of chunks"));
            }
            is_in_order
                .then_some(wanted)
                .ok_or_else(|| fault("its chunk index has an entry out of place"))
        };

        let entries = walk(Some(region))?;
        // This index has no checksum, and a damaged key makes chunks look unwritten.
        if (entries.len() as u64) < region.count { walk(None) } else { Ok(entries) }
    }

    /// Whether the entry comes after the `previous` one, and lies within the dataset.
    fn may_follow(&self, previous: Option<&ChunkEntry>, entry: &ChunkEntry) -> bool {
        entry.offsets.iter().zip(&self.shape).all(|(index, len)| index < len)
            && previous.is_none_or(|previous| previous.offsets < entry.offsets)
    }

    /// The corner and the place of a chunk, if its entry is plausible.
    fn check_entry(
        &self,
        space: &AddressSpace<'_>,
        entry: &ChunkEntry,
    ) -> Result<(Corner, StoredChunk), Failure> {
        let fault = |fault| Err(damaged(space.bytes, &self.variable, fault));
        let is_newer_index = self.indexing.is_some();
        let chunk_bytes = bytes_in(&self.chunk_shape, self.element_bytes);
        // The newer indexes of a dataset without filters hold no sizes.
        let has_no_size = is_newer_index && self.variable.codecs.is_empty();
        let stored_len = if has_no_size { chunk_bytes } else { entry.size };
        let offset = offset_of_data(space, &self.variable, entry.address, stored_len)?;

        let corner: Corner = entry.offsets.iter().map(|&index| index as usize).collect();
        let axes = || corner.iter().zip(&self.chunk_shape);
        if corner.len() != self.chunk_shape.len() || axes().any(|(index, len)| index % len != 0) {
            return fault("its chunk index has an entry off the grid");
        }
        let codecs = self.variable.codecs.without(entry.filter_mask);
        if !codecs.could_store(chunk_bytes, stored_len) {
            return fault("its chunk index has an entry of the wrong size");
        }
        // A flag of the newer layouts leaves edge chunks unfiltered, and the parser drops that flag.
        let mut ends =
            axes().map(|(index, len)| index.saturating_add(*len) as u64).zip(&self.shape);
        let is_at_edge = ends.any(|(chunk_end, &dataset_end)| chunk_end > dataset_end);
        if is_newer_index && is_at_edge && stored_len == chunk_bytes && !codecs.is_empty() {
            return unrecognised("its edge chunks may be stored unfiltered");
        }
        Ok((corner, StoredChunk { offset, len: stored_len as usize, skip_mask: entry.filter_mask }))
    }
}

pub(super) fn bytes_in(shape: &[usize], element_bytes: u64) -> u64 {
    shape.iter().fold(element_bytes, |bytes, &len| bytes.saturating_mul(len as u64))
}

/// Where `len` bytes of a variable's data lie in the file, which must hold them all.
pub(super) fn offset_of_data(
    space: &AddressSpace<'_>,
    variable: &Variable,
    address: u64,
    len: u64,
) -> Result<u64, Failure> {
    let offset = space.file_offset(address);
    if offset.saturating_add(len) > space.bytes.len() {
        return Err(damaged(space.bytes, variable, "its data lies beyond the end of the file"));
    }
    Ok(offset)
}

pub(super) fn damaged(bytes: &MetadataBytes, variable: &Variable, fault: &str) -> Failure {
    Error::damaged(&bytes.path, format!("{}: {fault}", variable.name)).into()
}
