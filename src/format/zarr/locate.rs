//! Finds the chunks of an array that a selection needs.
//!
//! A store lists no chunks, and any of them may be written at any time. So each read asks for its objects
//! anew, and is then held to the versions that it has found.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::header::Describer;
use super::objects::{MAX_OBJECT_BYTES, ObjectNames, Objects};
use super::shard::{ShardIndex, ShardIndexes};
use super::store::{DOCUMENT_HEAD_BYTES, OpenStore, document_keys};
use crate::codec::{Codec, max_compressed_len};
use crate::format::blosc_frames;
use crate::format::limits::HeaderSize;
use crate::layout::{
    Attribute, ChunkTable, Corner, Header, PHONY_PREFIX, Route, Selection, Sharding, StoredChunk,
    Variable, ZarrArray, ZarrRoot, touched_corners,
};
use crate::store::{FileHandle, OpenOptions, RangeReader, WindowShare};
use crate::{Error, Result};

/// A remote chunk of up to this size is fetched with the request that opens it. A larger one takes a
/// second round trip, in which the fetch window limits its memory.
const MAX_WHOLE_HEAD_BYTES: usize = 1 << 20;
/// Whole chunks are fetched so early only if they take at most this many times the wanted bytes.
const MAX_WHOLE_HEAD_WASTE: u64 = 4;

pub(in crate::format) struct ChunkLocator<'a> {
    pub store: &'a OpenStore,
    pub root: ZarrRoot,
    /// As it was scanned.
    pub header: &'a Header,
    pub variable: &'a Variable,
    pub array: &'a ZarrArray,
    pub shard_indexes: &'a ShardIndexes,
    pub range_reader: &'a dyn RangeReader,
    pub share: Option<WindowShare<'a>>,
}

/// The stored chunks, and the file in which the table's offsets count.
pub(in crate::format) struct FoundChunks {
    pub table: ChunkTable,
    pub handle: Arc<dyn FileHandle>,
    pub names: ObjectNames,
}

/// An object that exists or cannot be asked for, with the wanted chunks that it may hold.
struct WantedObject {
    key: String,
    /// Where it starts among the [`Objects`], and its handle.
    opened: Result<(u64, Arc<dyn FileHandle>)>,
    corners: Vec<Corner>,
}

impl ChunkLocator<'_> {
    /// A fault of one object is left to the reads of its chunks, so that it costs only their frames.
    pub fn locate(&self, boxes: &[Selection]) -> Result<FoundChunks> {
        let mut objects = Objects::new(&self.store.path, &self.store.root);
        let wanted = self.open_objects(boxes, &mut objects)?;
        let mut indexes = self.shard_indexes(&wanted, &objects)?.into_iter();
        let mut table = ChunkTable::new();
        for WantedObject { key, opened, corners } in wanted {
            let index = indexes.next();
            for corner in corners {
                let find = |(start, handle): &(u64, Arc<dyn FileHandle>)| {
                    let range = self.find_in_object(&key, &**handle, index.as_ref(), &corner)?;
                    Ok(range.map(|range| start + range.start..start + range.end))
                };
                let range = match opened.as_ref().map_err(Error::clone).and_then(find) {
                    Ok(Some(range)) => range,
                    Ok(None) => continue,
                    Err(fault) => {
                        let start = objects.add(&key, Err(fault));
                        start..start + 1
                    }
                };
                let len = (range.end - range.start) as usize;
                table.push((corner, StoredChunk { offset: range.start, len, skip_mask: 0 }));
            }
        }
        table.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(FoundChunks { table, names: objects.names(), handle: Arc::new(objects) })
    }

    fn chunk_shape(&self) -> &[usize] {
        self.variable.chunks.as_deref().expect("a Zarr array has chunks")
    }

    fn chunk_bytes(&self) -> usize {
        let element_bytes = self.variable.stored_type().map_or(1, |dtype| dtype.size());
        self.chunk_shape().iter().product::<usize>() * element_bytes
    }

    /// The numbers of a chunk in the array's grid.
    fn numbers_of(&self, corner: &Corner) -> Corner {
        corner.iter().zip(self.chunk_shape()).map(|(index, len)| index / len).collect()
    }

    /// Adds the objects that exist to `objects`, in the order of the grid.
    fn open_objects(
        &self,
        boxes: &[Selection],
        objects: &mut Objects,
    ) -> Result<Vec<WantedObject>> {
        let corners = touched_corners(boxes, self.chunk_shape());
        let head_bytes = self.head_bytes(boxes, corners.len());
        let mut by_object: BTreeMap<Corner, Vec<Corner>> = BTreeMap::new();
        for corner in corners {
            let mut numbers = self.numbers_of(&corner);
            let counts = self.array.sharding.iter().flat_map(|sharding| &sharding.chunk_counts);
            numbers.iter_mut().zip(counts).for_each(|(number, count)| *number /= count);
            by_object.entry(numbers).or_default().push(corner);
        }
        let keys: Vec<_> = by_object.keys().map(|numbers| self.array.key(numbers)).collect();
        let options = OpenOptions { head_bytes, cancel: &self.store.cancel, share: self.share };
        let opened = self.store.folder.open_all(&keys, options);

        let mut wanted = Vec::new();
        for ((key, corners), opened) in keys.iter().zip(by_object.into_values()).zip(opened) {
            let path = || self.store.path.join(key);
            let opened = match opened.map_err(|cause| Error::io(&path(), cause)) {
                Ok(None) => continue,
                Ok(Some(handle)) if handle.version().len >= MAX_OBJECT_BYTES => {
                    return Err(Error::unsupported(&path(), "it is over the limit of 1 TiB"));
                }
                Ok(Some(handle)) => Ok((objects.add(key, Ok(Arc::clone(&handle))), handle)),
                Err(error) if error.bad_file().is_some() => Err(error),
                Err(error) => return Err(error),
            };
            wanted.push(WantedObject { key: key.clone(), opened, corners });
        }
        // The metadata is checked last, so that a rewrite while the chunks were being opened is found.
        match self.root.is_consolidated() {
            true => self.check_root(options)?,
            false => self.check_own_documents(options)?,
        }
        Ok(wanted)
    }

    /// How many first bytes of each object are worth fetching with its version.
    fn head_bytes(&self, boxes: &[Selection], chunk_count: usize) -> u64 {
        let chunk_bytes = self.chunk_bytes();
        let chunk_elements = self.chunk_shape().iter().product::<usize>() as u64;
        let wanted_elements: u64 = boxes.iter().map(Selection::elements).sum();
        let wastes_little = chunk_elements.saturating_mul(chunk_count as u64)
            <= wanted_elements.saturating_mul(MAX_WHOLE_HEAD_WASTE);
        let bytes = match self.variable.codecs[..] {
            _ if self.array.sharding.is_some() => 0,
            _ if chunk_bytes <= MAX_WHOLE_HEAD_BYTES && wastes_little => {
                max_compressed_len(&self.variable.codecs, chunk_bytes)
            }
            [Codec::Blosc] => blosc_frames::head_bytes(chunk_bytes),
            _ => 0,
        };
        bytes as u64
    }

    /// If the root has been written to, the caller opens the store again, and compares it with the scan.
    fn check_root(&self, options: OpenOptions<'_>) -> Result<()> {
        let root =
            self.store.folder.open(self.store.root_key, OpenOptions { head_bytes: 0, ..options });
        match root.map_err(|cause| Error::io(&self.store.path, cause))? {
            Some(root) if root.version() == self.store.root.version() => Ok(()),
            _ => Err(Error::Changed { path: self.store.path.clone() }),
        }
    }

    /// Without consolidated metadata, an array can be replaced while the root stays as it is.
    fn check_own_documents(&self, options: OpenOptions<'_>) -> Result<()> {
        let folder = &self.array.folder;
        let keys = document_keys(self.root, std::slice::from_ref(folder));
        let options = OpenOptions { head_bytes: DOCUMENT_HEAD_BYTES, ..options };
        let mut documents = self.store.folder.open_all(&keys, options);
        let node =
            self.store.read_node(self.root, folder, &mut documents, &HeaderSize::default())?;
        let is_anemoi =
            self.header.variables.iter().any(|variable| matches!(variable.route, Route::Slice(_)));
        let describe =
            |node| Describer::new(self.store, self.root, is_anemoi).describe(folder, &node);
        match node.map(describe).transpose()?.flatten() {
            Some(now) if gives_same_values(self.variable, &now) => Ok(()),
            _ => Err(Error::Changed { path: self.store.path.join(folder) }),
        }
    }

    /// The index of each of the `wanted` objects, or nothing if the array has no shards.
    fn shard_indexes(
        &self,
        wanted: &[WantedObject],
        objects: &Objects,
    ) -> Result<Vec<Result<ShardIndex>>> {
        let Some(sharding) = &self.array.sharding else { return Ok(Vec::new()) };
        let lookups: Vec<_> =
            wanted.iter().map(|shard| self.look_up_index(sharding, shard)).collect();
        let unread = lookups.iter().filter_map(|lookup| match lookup {
            Ok(IndexLookup::Unread { range, .. }) => Some(range.clone()),
            _ => None,
        });
        let file: Arc<dyn FileHandle> = Arc::new(objects.clone());
        let stored = self.range_reader.read_ranges(&file, &unread.collect::<Vec<_>>());
        let mut stored = stored.map_err(|cause| Error::io(&self.store.path, cause))?.into_iter();

        let resolve = |(lookup, shard): (Result<IndexLookup>, &WantedObject)| match lookup? {
            IndexLookup::Cached(index) => Ok(index),
            IndexLookup::Unread { handle, .. } => {
                let index = ShardIndex::parse(sharding, &stored.next().expect("it has been read"));
                let index = index.map_err(|fault| self.damaged(&shard.key, fault))?;
                self.shard_indexes.insert(&shard.key, handle.cache_tag(), &index);
                Ok(index)
            }
        };
        Ok(lookups.into_iter().zip(wanted).map(resolve).collect())
    }

    fn look_up_index(&self, sharding: &Sharding, shard: &WantedObject) -> Result<IndexLookup> {
        let (start, handle) = shard.opened.clone()?;
        if let Some(index) = self.shard_indexes.get(&shard.key, handle.cache_tag()) {
            return Ok(IndexLookup::Cached(index));
        }
        let range = ShardIndex::range(sharding, handle.version().len);
        let range = range.map_err(|fault| self.damaged(&shard.key, fault))?;
        Ok(IndexLookup::Unread { range: start + range.start..start + range.end, handle })
    }

    /// Where a chunk lies in its object, unless it is absent from its shard.
    fn find_in_object(
        &self,
        key: &str,
        object: &dyn FileHandle,
        index: Option<&Result<ShardIndex>>,
        corner: &Corner,
    ) -> Result<Option<Range<u64>>> {
        let object_len = object.version().len;
        let range = match self.array.sharding.as_ref().zip(index) {
            None => Some(0..object_len),
            Some((sharding, index)) => {
                let index = index.as_ref().map_err(Error::clone)?;
                let found = index.find(sharding, &self.numbers_of(corner), object_len);
                found.map_err(|fault| self.damaged(key, fault))?
            }
        };
        let Some(stored_len) = range.as_ref().map(|range| range.end - range.start) else {
            return Ok(None);
        };
        let codecs = &self.variable.codecs;
        let chunk_bytes = self.chunk_bytes();
        if !codecs.could_store(chunk_bytes as u64, stored_len)
            || stored_len > max_compressed_len(codecs, chunk_bytes) as u64
        {
            let fault = format!("a chunk of {chunk_bytes} bytes cannot be stored in {stored_len}");
            return Err(self.damaged(key, fault));
        }
        Ok(range)
    }

    fn damaged(&self, key: &str, fault: String) -> Error {
        Error::damaged(&self.store.path.join(key), fault)
    }
}

enum IndexLookup {
    Cached(ShardIndex),
    /// `range` counts among the [`Objects`].
    Unread {
        range: Range<u64>,
        handle: Arc<dyn FileHandle>,
    },
}

/// Whether the elements of an array as it was `scanned` are stored, and mean, the same `now`.
pub(in crate::format) fn gives_same_values(scanned: &Variable, now: &Variable) -> bool {
    let has_only_grown = scanned.dimensions.len() == now.dimensions.len()
        && scanned.dimensions.iter().zip(&now.dimensions).all(|(before, now)| {
            // The numbers in these names depend on the other arrays.
            let are_unnamed = [before, now].iter().all(|dim| dim.name.starts_with(PHONY_PREFIX));
            before.len <= now.len && (before.name == now.name || are_unnamed)
        });
    let mut attributes =
        Attribute::MASKS_AND_PACKING.into_iter().chain(["_Unsigned", "units", "calendar"]);
    has_only_grown
        && scanned.dtype == now.dtype
        && scanned.chunks == now.chunks
        && scanned.codecs == now.codecs
        && scanned.route == now.route
        && attributes.all(|name| scanned.attribute(name) == now.attribute(name))
}
